use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mandaitor_sdk::{ErrorKind, Execution, ExecutionState, Origin, Outcome, ToolRequest, Wait};
use serde_json::Value;

use super::outcome;
use crate::cli::example;
use crate::config::{Context, Trust};
use crate::failure::{Exit, Result};
use crate::ui::{self, Out, values};

/// Ask for an operation, wait for it, and verify its receipt
///
/// Asking again for the same thing resumes the same execution, from any process, so a crash or a
/// retry cannot write twice.
#[derive(Args)]
#[command(after_help = example("request sap.purchase_requisition.release purchase_requisition=10000123 --purpose 'Spare parts'"))]
pub struct Request {
    /// The tool's id
    tool: String,
    /// Its arguments, as KEY=TEXT or KEY:=JSON
    #[arg(value_name = "KEY=VALUE", value_parser = values::assignment)]
    arguments: Vec<(String, Value)>,
    /// Text for the approver
    #[arg(long, value_name = "TEXT")]
    purpose: Option<String>,
    /// Your own key, which bypasses the journal
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The mandate that should cover it
    #[arg(long, value_name = "ID")]
    mandate: Option<String>,
    /// Pin the tool's version
    #[arg(long, value_name = "N")]
    tool_version: Option<u32>,
    /// Make a new request, whatever the journal holds. This can write a second time
    #[arg(long, conflicts_with = "idempotency_key")]
    new: bool,
    /// Stop at the first answer
    #[arg(long, conflicts_with = "wait_for_approval")]
    no_wait: bool,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reporting: Reporting,
}

/// Read an execution once, and verify its receipt
#[derive(Args)]
#[command(after_help = example("get exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --out execution.json"))]
pub struct Get {
    /// The execution
    id: String,
    #[command(flatten)]
    reporting: Reporting,
}

/// Wait for an execution, and verify its receipt
#[derive(Args)]
#[command(after_help = example("wait exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --wait-for-approval"))]
pub struct WaitFor {
    /// The execution
    id: String,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Args)]
struct Waiting {
    /// Also wait for a person's decision, until the approval expires
    #[arg(long)]
    wait_for_approval: bool,
    /// Give up after this long; 60s unless it waits for an approval
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
}

#[derive(Args)]
struct Reporting {
    /// Also save the execution, for `mandaitor verify`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    trust: Trust,
}

impl Request {
    pub async fn run(self, context: Context) -> Result<Exit> {
        let mut request = ToolRequest::new(self.tool);
        for (name, value) in values::object_of(self.arguments)? {
            request = request.argument(name, value);
        }
        let request = self.purpose.into_iter().fold(request, ToolRequest::purpose);
        let request = self.mandate.into_iter().fold(request, ToolRequest::mandate_id);
        let request = self.tool_version.into_iter().fold(request, ToolRequest::tool_version);
        let request = self.idempotency_key.into_iter().fold(request, ToolRequest::idempotency_key);
        let wait = self.waiting.wait(self.no_wait);
        self.reporting
            .report(context, wait, async |agent, wait| {
                if self.new {
                    agent.execute_afresh(&request, wait).await
                } else {
                    agent.execute_with(&request, wait).await
                }
            })
            .await
    }
}

impl Get {
    pub async fn run(self, context: Context) -> Result<Exit> {
        self.reporting
            .report(context, Wait::not_at_all(), async |agent, wait| {
                agent.resume_with(&self.id, wait).await
            })
            .await
    }
}

impl WaitFor {
    pub async fn run(self, context: Context) -> Result<Exit> {
        self.reporting
            .report(context, self.waiting.wait(false), async |agent, wait| {
                agent.resume_with(&self.id, wait).await
            })
            .await
    }
}

impl Waiting {
    fn wait(&self, no_wait: bool) -> Wait {
        let wait = match (no_wait, self.wait_for_approval) {
            (true, _) => Wait::not_at_all(),
            (_, true) => Wait::for_approval(),
            _ => Wait::default(),
        };
        self.timeout.into_iter().fold(wait, Wait::timeout)
    }
}

impl Reporting {
    async fn report(
        self,
        context: Context,
        wait: Wait,
        ask: impl AsyncFnOnce(&mandaitor_sdk::AgentClient, &Wait) -> mandaitor_sdk::Result<Outcome>,
    ) -> Result<Exit> {
        let (out, tenant) = (context.out, context.settings.tenant().map(str::to_owned));
        let agent = context.trusting(self.trust).agent()?;
        self.out.as_deref().map_or(Ok(()), values::check_writable)?;
        let spinner = ui::spinner("Asking");
        let shown = spinner.clone();
        let wait = wait.on_read(move |it| {
            shown.set_message(
                mandaitor_sdk::text::visible(&format!("{} is {}", it.execution_id, it.state))
                    .into_owned(),
            )
        });
        let asked = ask(&agent, &wait).await;
        spinner.finish_and_clear();

        let (execution, receipt, origin) = match &asked {
            Ok(outcome) => (outcome.execution(), outcome.receipt(), Some(outcome.origin())),
            Err(error) => {
                match error.execution().filter(|_| matches!(error.kind(), ErrorKind::Timeout)) {
                    Some(in_flight) => (in_flight, None, error.origin()),
                    None => return Err(error.clone().into()),
                }
            }
        };
        if let Some((claims, set)) = receipt
            .map(|it| it.claims())
            .zip(tenant)
            .filter(|(claims, set)| claims.tenant_id != *set)
        {
            ui::warn(&format!(
                "this agent acts in {}, and not in {set}, which the settings name",
                claims.tenant_id
            ));
        }
        let exit = show(out, execution, receipt, origin);
        if let Some(path) = &self.out {
            let json = serde_json::to_string(execution).unwrap_or_default() + "\n";
            values::write_file(path, json)
                .map_err(|failure| failure.about(Some(&execution.execution_id)))?;
        }
        Ok(exit)
    }
}

fn show(
    out: Out,
    execution: &Execution,
    receipt: Option<&mandaitor_sdk::VerifiedReceipt>,
    origin: Option<Origin>,
) -> Exit {
    if let Some(note) = origin.and_then(outcome::origin_note) {
        ui::note(&note);
    }
    let exit = outcome::show(out, execution, receipt);
    if exit != Exit::Done {
        ui::note(outcome::meaning(execution, receipt.is_some()).1);
    }
    if !execution.state.is_final() {
        let flag = if execution.state == ExecutionState::AwaitingApproval {
            " --wait-for-approval"
        } else {
            ""
        };
        ui::note(&format!("  mandaitor wait {}{flag}", execution.execution_id));
    }
    exit
}
