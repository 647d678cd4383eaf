//! Sends the Lab page's request as the fixture's agent.
//!
//! The request is a real HTTP call to the API, so faults affect it and the call log shows it.

use axum::http::{HeaderMap, header};
use mandaitor_sdk::model::{ErrorCode, ToolRequest};
use mandaitor_sdk::{
    AgentClient, AgentCredentials, AgentKey, BaseUrl, Connection, Error, RetryPolicy,
};

use super::context::PageContext;
use super::form_data::FormData;
use super::widgets::tone_of;
use crate::FixtureAgent;
use crate::domain::{Refusal, Result, Tenant};
use crate::submissions::Notice;

pub(super) const NO_AGENT: &str = "This tenant was made empty, so the mock holds no agent's key. After \
    `mandaitor setup`, ask with `mandaitor request sap.purchase_requisition.release purchase_requisition=10000124`";

/// Requests the release of the form's requisition, and describes the result.
pub(super) async fn send(context: &PageContext, form: &FormData) -> Result<Notice> {
    let setup = context.tenant.read(|tenant| tenant.credentials.setup.clone())?;
    let agent = setup.ok_or_else(|| Refusal::conflict(NO_AGENT))?.agent;
    let mut request = ToolRequest::release(form.text("number"));
    if let Some(purpose) = form.get("purpose") {
        request = request.purpose(purpose);
    }
    let result = match client(context, &agent) {
        Ok(client) => client.request_execution(&request).await,
        Err(error) => Err(error),
    };
    context.tenant.run(|tenant| match &result {
        Ok(response) => {
            let row = tenant.execution(&response.execution.execution_id)?;
            let state = row.state();
            let tone = match tone_of(state.as_str()) {
                "" => "warn",
                tone => tone,
            };
            let message = format!(
                "{} is {state} ({}). Its page is under Executions.",
                row.requisition,
                row.state_reason()
            );
            Ok(Notice::new(tone, message))
        }
        Err(error) => Ok(Notice::new("bad", explain_error(tenant, error))),
    })
}

/// Returns a client that calls this server. It never retries, so that the user sees an armed fault.
fn client(context: &PageContext, agent: &FixtureAgent) -> mandaitor_sdk::Result<AgentClient> {
    let base_url = BaseUrl::danger_parse_allowing_http(&format!(
        "http://{}/v1",
        context.service.site.local_address
    ))?;
    // Behind a mapped port, the receipt and the email must name the address that the browser used.
    let headers = HeaderMap::from_iter(context.host.clone().map(|host| (header::HOST, host)));
    let connection = Connection::new(base_url)
        .retry(RetryPolicy::retries(0))
        .http(move |builder| builder.no_proxy().default_headers(headers.clone()));
    let key = AgentKey::parse(&agent.private_key).map_err(mandaitor_sdk::ConfigError::from)?;
    AgentClient::builder(AgentCredentials::new(&agent.did, &agent.key_id, key))
        .connection(connection)
        .build()
}

fn explain_error(tenant: &Tenant, error: &Error) -> String {
    let enabled = tenant.data.config.tool_policy.connector_id.as_deref();
    let has_expired = tenant.connectors().iter().any(|connector| {
        Some(connector.connector_id.as_str()) == enabled
            && connector.status.as_deref() == Some("EXPIRED")
    });
    match error.code() {
        Some(ErrorCode::ToolNotEnabled) if has_expired => {
            "The sandbox has expired, after its 30 days. Under Connectors, create another and run the tool there, or reset this tenant below.".to_owned()
        }
        _ if error.may_have_been_taken() => {
            format!("The call failed, and the request may have been accepted: {}. Executions shows whether it was.", error.kind())
        }
        _ => format!("The call failed: {}.", error.kind()),
    }
}
