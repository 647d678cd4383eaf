//! Checks that writes can go through: the release tool is enabled on a sandbox that has not
//! expired, and no execution is `UNKNOWN`.

use futures_util::{StreamExt, TryStreamExt};
use jiff::SignedDuration;
use mandaitor_sdk::model::{RELEASE_TOOL, Time, Tool};
use mandaitor_sdk::{ExecutionState, TenantClient};

use super::authority::expires_in;
use super::report::{CheckStatus, DoctorReport};
use crate::admin::connectors::has_expired;

/// How long before its expiry a sandbox causes a warning.
const SANDBOX_NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_UNKNOWN_SHOWN: usize = 5;

impl DoctorReport {
    /// Checks the release tool and its sandbox. `tools` is `None` if the list could not be read.
    pub async fn check_tool(&mut self, tools: Option<Vec<Tool>>, reader: Option<&TenantClient>) {
        let (status, state) = self.state_of_tool(tools, reader).await;
        self.add("tool", status, &format!("{RELEASE_TOOL} {state}"));
    }

    /// Returns the check's status, and the rest of a sentence that begins with the tool's id.
    async fn state_of_tool(
        &self,
        tools: Option<Vec<Tool>>,
        reader: Option<&TenantClient>,
    ) -> (CheckStatus, String) {
        let found = |status, state: &str| (status, state.to_owned());
        let Some(tools) = tools else {
            return found(
                CheckStatus::Skipped,
                "is not known, because the list of tools cannot be read",
            );
        };
        let Some(tool) = tools.iter().find(|tool| tool.id == RELEASE_TOOL && tool.is_available())
        else {
            return found(
                CheckStatus::Problem,
                "is unavailable at this service, so every request is refused",
            );
        };
        let not_known = "is listed, but it is not known whether it is enabled";
        let Some(reader) = reader.filter(|reader| reader.credential().identity().is_some()) else {
            if tool.available.is_none() {
                return found(CheckStatus::Skipped, not_known);
            }
            return found(
                if self.is_strict { CheckStatus::NotAllowed } else { CheckStatus::Ok },
                "is available; only a person can read whether it is enabled, and when its sandbox expires",
            );
        };
        let policy = match reader.execution_policy().await {
            Ok(policy) => policy,
            Err(error) => return found(CheckStatus::from_read_error(&error), not_known),
        };
        let Some(enabled) = policy.tools else {
            return found(CheckStatus::Skipped, not_known);
        };
        let Some(enabled) = enabled.into_iter().find(|tool| tool.id == RELEASE_TOOL) else {
            return found(CheckStatus::Problem, "is not enabled: run `mandaitor setup`");
        };
        let connectors = reader.connectors().await.unwrap_or_default();
        let sandbox = connectors
            .iter()
            .find(|connector| Some(&connector.connector_id) == enabled.connector_id.as_ref());
        if sandbox.is_some_and(|sandbox| has_expired(sandbox, self.now)) {
            return found(
                CheckStatus::Problem,
                "runs on a sandbox that has expired: run `mandaitor setup` again",
            );
        }
        match sandbox.and_then(|sandbox| sandbox.expires_at.as_ref()).and_then(Time::timestamp) {
            Some(end) if end.duration_since(self.now) < SANDBOX_NOTICE => {
                let remedy = "run `mandaitor connectors create`, and then `mandaitor connectors enable` when no approval waits";
                (
                    CheckStatus::Warning,
                    format!("runs on a sandbox that {}: {remedy}", expires_in(self.now, end)),
                )
            }
            None => found(
                CheckStatus::Skipped,
                "is enabled, but it is not known when its sandbox expires",
            ),
            Some(_) if tool.available.is_none() => found(
                CheckStatus::Skipped,
                "is enabled, but it is not known whether it is available",
            ),
            Some(_) => found(CheckStatus::Ok, "is available and enabled"),
        }
    }

    /// Warns of executions that are `UNKNOWN`, and names the first few.
    pub async fn check_unknown_executions(&mut self, reader: &TenantClient) {
        let unknown = reader.executions(Some(ExecutionState::Unknown)).take(MAX_UNKNOWN_SHOWN + 1);
        let ids =
            unknown.map_ok(|found| found.execution.execution_id).try_collect::<Vec<_>>().await;
        let (status, message) = match ids {
            Err(error) => (
                CheckStatus::from_read_error(&error),
                format!("it is not known whether an execution is UNKNOWN: {error}"),
            ),
            Ok(ids) if ids.is_empty() => (CheckStatus::Ok, "no execution is UNKNOWN".to_owned()),
            Ok(ids) => {
                let more = if ids.len() > MAX_UNKNOWN_SHOWN { " and more" } else { "" };
                let named = ids[..ids.len().min(MAX_UNKNOWN_SHOWN)].join(", ");
                let remedy = "Look in the target system, and run `mandaitor executions resolve` for any that no read-back settles";
                (
                    CheckStatus::Warning,
                    format!("UNKNOWN, so the write may have happened: {named}{more}. {remedy}"),
                )
            }
        };
        self.add("writes", status, &message);
    }
}
