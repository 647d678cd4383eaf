//! `mandaitor request`, `get` and `wait`, which each report on one execution.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use mandaitor_sdk::{ExecutionState, Outcome, Progress, ToolRequest, Wait};
use serde_json::Value;

use super::batch::ListFlags;
use super::enqueue::enqueue;
use super::progress::{show_rate_limit_pauses, show_reads};
use super::save;
use crate::args::example;
use crate::config::{Context, TrustFlags};
use crate::execution_text;
use crate::failure::{Exit, Result};
use crate::mock::agent_on_tenant_clock;
use crate::next_step::AT_A_SHELL;
use crate::report::{self, Report};
use crate::ui::{self, Output};
use crate::{files, values};

/// The flags that `--enqueue` cannot be combined with. `--send-within` must name them too, because
/// clap waives its need for `--enqueue` when one of them is present.
const NOT_WITH_A_QUEUE: [&str; 6] =
    ["new", "no_wait", "wait_for_approval", "timeout", "out", "from"];

/// Ask for an operation or a list of them, wait, and verify the receipts
///
/// Asking again for the same thing resumes the same execution, from any process, so a crash or a
/// retry cannot write twice.
#[derive(Args)]
#[command(after_help = example("request sap.purchase_requisition.release purchase_requisition=10000123 --purpose 'Spare parts'"))]
pub struct RequestCommand {
    /// The tool's id
    tool: String,
    /// The tool's arguments, as KEY=TEXT or KEY:=JSON
    #[arg(value_name = "KEY=VALUE", value_parser = values::assignment)]
    arguments: Vec<(String, Value)>,
    /// Why you ask, for the person who may have to approve
    #[arg(long, value_name = "TEXT")]
    purpose: Option<String>,
    /// Your own idempotency key, of 8 to 128 characters. The same key gets the same execution for 90 days
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The mandate that should cover the request. If it does not, the request is denied
    #[arg(long, value_name = "ID")]
    mandate: Option<String>,
    /// Pin the tool's version
    #[arg(long, value_name = "N")]
    tool_version: Option<u32>,
    /// Make a new request, whatever the journal holds. This can write a second time
    #[arg(long)]
    new: bool,
    /// Return as soon as the API has accepted the request
    #[arg(long, conflicts_with = "wait_for_approval")]
    no_wait: bool,
    /// Only store the request, for `mandaitor listen` to send, and exit with 8
    #[arg(long, conflicts_with_all = NOT_WITH_A_QUEUE)]
    enqueue: bool,
    /// Never send an enqueued request after this long; 24h unless set
    #[arg(long, value_name = "DURATION", requires = "enqueue", conflicts_with_all = NOT_WITH_A_QUEUE, value_parser = values::duration)]
    send_within: Option<Duration>,
    #[command(flatten)]
    wait_flags: WaitFlags,
    #[command(flatten)]
    report_flags: ReportFlags,
    #[command(flatten)]
    list: ListFlags,
}

/// Read an execution once, and verify its receipt
#[derive(Args)]
#[command(after_help = example("get exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --out execution.json"))]
pub struct GetCommand {
    /// The execution's id
    id: String,
    #[command(flatten)]
    report_flags: ReportFlags,
}

/// Wait for an execution, and verify its receipt
#[derive(Args)]
#[command(after_help = example("wait exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --wait-for-approval"))]
pub struct WaitCommand {
    /// The execution's id
    id: String,
    #[command(flatten)]
    wait_flags: WaitFlags,
    #[command(flatten)]
    report_flags: ReportFlags,
}

#[derive(Args)]
struct WaitFlags {
    /// Also wait for a person's decision, until the approval expires
    #[arg(long)]
    wait_for_approval: bool,
    /// Give up after this long. Unless set: 60s, plus any wait for the rate limit or an approval
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
}

#[derive(Args)]
struct ReportFlags {
    /// Also save the execution, for `mandaitor verify`. A receipt in the file is never lost
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    trust: TrustFlags,
}

impl RequestCommand {
    pub async fn run(self, context: Context) -> Result<Exit> {
        let mut request = ToolRequest::new(self.tool);
        for (name, value) in values::assignments_to_object(self.arguments)? {
            request = request.argument(name, value);
        }
        if let Some(purpose) = self.purpose {
            request = request.purpose(purpose);
        }
        if let Some(mandate_id) = self.mandate {
            request = request.mandate_id(mandate_id);
        }
        if let Some(version) = self.tool_version {
            request = request.tool_version(version);
        }
        if let Some(key) = self.idempotency_key {
            request = request.idempotency_key(key);
        }
        if self.enqueue {
            return enqueue(&context, &request, self.send_within).await;
        }
        let wait = self.wait_flags.wait(self.no_wait);
        if self.list.from.is_some() {
            return self
                .list
                .run(
                    &context.with_trust_flags(self.report_flags.trust),
                    &request,
                    wait,
                    self.wait_flags.timeout,
                )
                .await;
        }
        self.report_flags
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

impl GetCommand {
    pub async fn run(self, context: Context) -> Result<Exit> {
        self.report_flags
            .report(context, Wait::not_at_all(), async |agent, wait| {
                agent.resume_with(&self.id, wait).await
            })
            .await
    }
}

impl WaitCommand {
    pub async fn run(self, context: Context) -> Result<Exit> {
        self.report_flags
            .report(context, self.wait_flags.wait(false), async |agent, wait| {
                agent.resume_with(&self.id, wait).await
            })
            .await
    }
}

impl WaitFlags {
    fn wait(&self, no_wait: bool) -> Wait {
        let wait = if no_wait {
            Wait::not_at_all()
        } else if self.wait_for_approval {
            Wait::for_approval()
        } else {
            Wait::default()
        };
        match self.timeout {
            Some(timeout) => wait.timeout(timeout),
            None => wait,
        }
    }
}

impl ReportFlags {
    /// Runs `ask` with the agent's client, prints the outcome, and saves the execution if `--out`
    /// is given.
    async fn report(
        self,
        context: Context,
        wait: Wait,
        ask: impl AsyncFnOnce(&mandaitor_sdk::AgentClient, &Wait) -> mandaitor_sdk::Result<Outcome>,
    ) -> Result<Exit> {
        let out = context.out;
        let tenant = context.settings.tenant().map(str::to_owned);
        let context = context.with_trust_flags(self.trust);
        let (agent, _) = agent_on_tenant_clock(&context).await?;
        if let Some(path) = &self.out {
            files::check_writable(path)?;
        }
        let spinner = ui::spinner("Asking");
        let wait = show_rate_limit_pauses(show_reads(wait, &spinner), &spinner);
        let asked = ask(&agent, &wait).await;
        spinner.finish_and_clear();

        let report = Progress::from_result(asked)?.into_report();
        if let Some(receipt) = &report.receipt
            && let Some(configured) = tenant
            && receipt.claims().tenant_id != configured
        {
            ui::warn(&format!(
                "this agent acts in {}, and not in {configured}, which the settings name",
                receipt.claims().tenant_id
            ));
        }
        let exit = show(out, &report);
        if let Some(path) = &self.out {
            save::execution(path, &report).map_err(|failure| {
                failure.with_execution_id(Some(&report.execution.execution_id))
            })?;
        }
        Ok(exit)
    }
}

/// Prints the report, and then what to do next unless the request succeeded.
fn show(out: Output, report: &Report) -> Exit {
    if let Some(note) = execution_text::origin_note(report.origin) {
        ui::note(&note);
    }
    let exit = report::show(out, report);
    if exit != Exit::Done {
        ui::note(&format!(
            "{} {}",
            execution_text::outcome_summary(report),
            AT_A_SHELL.after_outcome(report.next_step)
        ));
    }
    let execution = &report.execution;
    if !execution.state.is_final() {
        let awaits_approval = execution.state == ExecutionState::AwaitingApproval;
        let flag = if awaits_approval { " --wait-for-approval" } else { "" };
        ui::note(&format!("  mandaitor wait {}{flag}", execution.execution_id));
    }
    exit
}
