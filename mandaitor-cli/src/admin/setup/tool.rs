//! The steps of `setup` that provide a sandbox and enable the release tool on it.
//!
//! Enabling a tool voids every waiting approval. So the tool is enabled only when it is known not
//! to run on a usable sandbox already.

use jiff::Timestamp;
use mandaitor_sdk::model::{Connector, RELEASE_TOOL, SAP_CONNECTOR};
use mandaitor_sdk::{ErrorKind, Result, TenantClient};

use crate::admin::connectors::has_expired;
use crate::ui;

/// Makes sure that the release tool runs on a sandbox that has not expired. If that cannot be done
/// safely, returns a sentence that tells the user what is left to do.
pub async fn enable(client: &TenantClient) -> Result<Option<String>> {
    let left_unchanged = |what: &str| {
        Ok(Some(format!(
            "It is not known {what}, so the tool was left as it is. If a request is refused with \
             TOOL_NOT_ENABLED, run `mandaitor connectors create` and `mandaitor connectors enable`."
        )))
    };
    let Some(tools) = client.execution_policy().await?.tools else {
        return left_unchanged("which tools are enabled");
    };
    let runs_on = match tools.into_iter().find(|tool| tool.id == RELEASE_TOOL) {
        Some(tool) if tool.connector_id.is_none() => {
            return left_unchanged("which sandbox the tool runs on");
        }
        enabled => enabled.and_then(|tool| tool.connector_id),
    };
    let mut usable = match client.connectors().await {
        Err(error) if is_listing_unsupported(&error) => {
            return left_unchanged("which sandboxes there are");
        }
        listed => listed?,
    };
    usable.retain(|connector| !has_expired(connector, Timestamp::now()));
    let in_use = runs_on.filter(|id| usable.iter().any(|connector| connector.connector_id == *id));
    let is_sap = |connector: &Connector| {
        connector.r#type.as_deref().is_none_or(|kind| kind == SAP_CONNECTOR)
    };
    let newest = usable.into_iter().rfind(is_sap).map(|newest| newest.connector_id);
    let connector_id = match in_use.clone().or(newest) {
        Some(connector_id) => connector_id,
        None => client.create_sandbox(SAP_CONNECTOR).await?.connector_id,
    };
    ui::note(&format!("Sandbox: {connector_id}."));
    let registered = client.tools().await?;
    let Some(tool) = registered.iter().find(|tool| tool.id == RELEASE_TOOL && tool.is_available())
    else {
        return Ok(Some(format!(
            "{RELEASE_TOOL} is not available at this service yet: run setup again once `mandaitor \
             tools` lists it as available."
        )));
    };
    if in_use.is_none() {
        // If the service states no version, version 1 is assumed, as in Mandaitor's guide.
        client.enable_tool(RELEASE_TOOL, tool.version.unwrap_or(1), &connector_id).await?;
    }
    ui::note(&format!("Tool: {RELEASE_TOOL} is enabled."));
    Ok(None)
}

/// Returns whether the error means that this service cannot list connectors. That route is not
/// documented, and may be absent.
fn is_listing_unsupported(error: &mandaitor_sdk::Error) -> bool {
    matches!(error.kind(), ErrorKind::Unreadable { .. })
        || error.api().is_some_and(|refusal| matches!(refusal.status, 404 | 405))
}
