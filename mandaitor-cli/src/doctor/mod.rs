//! `mandaitor doctor`: finds out why an agent cannot act. It changes nothing, on this machine or at
//! the service.
//!
//! This file runs the checks in order. They are methods of [`DoctorReport`], in `connection`,
//! `operations`, `authority` and `approvals`. `credential` chooses who reads the tenant.
//! `compatibility` is the separate `--compatibility` mode.

mod approvals;
mod authority;
mod compatibility;
mod connection;
mod credential;
mod operations;
mod report;

use clap::Args;
use mandaitor_sdk::TenantClient;

use self::authority::OwnAgent;
use self::credential::{has_tenant_credential, operator_context, reading_client};
use self::report::{CheckStatus, DoctorReport};
use crate::args::{GlobalFlags, example};
use crate::config::Context;
use crate::failure::{Exit, Result, WRONG_TENANT};
use crate::mock;

/// Find out why an agent cannot act, or soon will not. It changes nothing
///
/// With no agent in the settings, it checks every agent of the tenant.
#[derive(Args)]
#[command(after_help = example("doctor\ndoctor --strict\ndoctor --compatibility --json"))]
pub struct Doctor {
    /// Instead, compare what this toolkit assumes of the API with this service's answers. With
    /// --json the report has their shapes and none of their values
    #[arg(long)]
    compatibility: bool,
    /// Exit 13 for any warning, and fail if a check within the credential's rights cannot be made
    #[arg(long, conflicts_with = "compatibility")]
    strict: bool,
}

impl Doctor {
    pub async fn run(self, global: &GlobalFlags, context: &Context) -> Result<Exit> {
        if self.compatibility {
            compatibility::run(context, reading_client(context).await?).await
        } else {
            run_checks(global, context, self.strict).await
        }
    }
}

async fn run_checks(global: &GlobalFlags, context: &Context, is_strict: bool) -> Result<Exit> {
    let mut report = DoctorReport::new(context.out, is_strict);
    let is_reachable = report.check_service(context).await;
    let settings = &context.settings;
    let has_agent_settings = settings.agent_did.is_some()
        || settings.agent_key.is_some()
        || settings.agent_key_file.is_some();
    let is_for_whole_tenant = !has_agent_settings && has_tenant_credential(context);
    let mut agent = None;
    if !is_for_whole_tenant {
        agent = report.check_key_and_journal(context).await;
    }
    if !is_reachable {
        return Ok(report.exit);
    }

    let operator = operator_context(global, context);
    let reader = match reading_client(operator.as_ref().unwrap_or(context)).await {
        Ok(reader) => reader,
        Err(failure) => {
            // One agent can be checked without this credential, so a failure need not be a problem.
            if failure.error == WRONG_TENANT || is_strict || is_for_whole_tenant {
                report.add_failure("tenant", &failure);
            }
            None
        }
    };
    if let Some(reader) = &reader {
        report.now = mock::tenant_time(context, reader).await;
    }
    let mut tools = None;
    if let Some((agent, _)) = &agent
        && report.check_session(context, agent).await
    {
        tools = agent.tools().await.ok();
    }
    report.check_issuers(context).await;
    if tools.is_none()
        && let Some(reader) = &reader
    {
        tools = reader.tools().await.ok();
    }
    report.check_tool(tools, reader.as_ref()).await;

    let Some(reader) = &reader else {
        let why = "reading them needs an API key or `mandaitor login`";
        report.add("mandates", CheckStatus::NotAllowed, why);
        report.add_not_allowed(&["approvals", "writes"], why);
        return Ok(report.exit);
    };
    let own = agent.as_ref().map(|(agent, key)| OwnAgent {
        did: agent.did(),
        key,
        key_id: settings.agent_key_id.as_deref(),
    });
    check_tenant(&mut report, reader, own, is_for_whole_tenant).await;
    Ok(report.exit)
}

/// Runs the checks that read the tenant: agents, mandates, waiting approvals and `UNKNOWN`
/// executions.
async fn check_tenant(
    report: &mut DoctorReport,
    reader: &TenantClient,
    own: Option<OwnAgent<'_>>,
    is_for_whole_tenant: bool,
) {
    let mut mandates = None;
    if own.is_some() || is_for_whole_tenant {
        mandates = report.check_authority(own, reader).await;
    } else {
        let why = "they can be checked only for an agent whose settings can be read";
        report.add("mandates", CheckStatus::Skipped, why);
    }
    report.check_approvals(reader, mandates.as_deref()).await;
    if reader.credential().identity().is_some() {
        report.check_unknown_executions(reader).await;
    } else {
        report
            .add_not_allowed(&["writes"], "only a person can read whether an execution is UNKNOWN");
    }
}
