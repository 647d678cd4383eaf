//! `mandaitor api`: calls any route of the API with the configured credentials, and prints the
//! answer.

use clap::{Args, ValueEnum};
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::reqwest::Method;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result, WRONG_TENANT};
use crate::{files, values};

/// Call any path under the base URL, and print the answer
#[derive(Args)]
#[command(after_help = example("api GET '/mandates?limit=5'\napi POST /consents --data @consent.json"))]
pub struct Api {
    /// The HTTP method
    #[arg(value_parser = |text: &str| text.to_uppercase().parse::<Method>())]
    method: Method,
    /// The path, with any query. {tenant} stands for the tenant
    path: String,
    /// The body: JSON, @FILE, or @- for stdin
    #[arg(long, short, value_name = "JSON")]
    data: Option<String>,
    /// Who calls; the agent on its own routes, and else you or the API key
    #[arg(long = "as", value_name = "WHO")]
    caller: Option<Caller>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Caller {
    Agent,
    Tenant,
}

impl Api {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let body = self.read_body()?;
        let answer = match self.tenant_client(context).await? {
            Some(client) => {
                let mut path = self.path;
                if path.contains("{tenant}") {
                    path = path.replace("{tenant}", client.tenant_id()?);
                }
                client.raw(self.method, &path, body.as_ref()).await?
            }
            None => {
                let agent = context.agent_builder()?.build()?;
                agent.raw(self.method, &self.path, body.as_ref()).await?
            }
        };
        if context.out.is_json() {
            context.out.json(&answer);
        } else {
            context.out.pretty(&answer);
        }
        Ok(Exit::Done)
    }

    fn read_body(&self) -> Result<Option<Value>> {
        let Some(data) = &self.data else { return Ok(None) };
        let body = match data.strip_prefix('@') {
            Some(path) => files::read_json(path.as_ref())?,
            None => Value::Object(values::json_object(data, "--data")?),
        };
        Ok(Some(body))
    }

    /// Returns the client of the person or API key that makes the call, or `None` if the agent
    /// makes it.
    async fn tenant_client(&self, context: &Context) -> Result<Option<TenantClient>> {
        let url = context.base_url().below(&self.path)?;
        // A service may decode the path before it routes it, so `%61pproval` counts as `approval`.
        let path = url.path().strip_prefix(context.base_url().url().path()).unwrap_or_default();
        let path = percent_decode_str(path).decode_utf8_lossy();
        let route = path.trim_matches('/');
        let is_decision =
            !self.method.is_safe() && (route.ends_with("/approval") || route.ends_with("/resolve"));
        let is_agents_route =
            !is_decision && (route.starts_with("executions") || route.starts_with("mcp/"));
        let tenant_client = match self.caller {
            Some(Caller::Agent) => None,
            None if is_agents_route => None,
            // This command shows no card, so it must not decide a consent request with a sign-in
            // that merely happens to be stored on this machine.
            _ if is_decision && context.settings.token.is_none() => {
                let refusal = Failure::no_credential(
                    "deciding through `api` takes the approver's token from MANDAITOR_TOKEN alone",
                );
                return Err(refusal.hint("`mandaitor approve` shows the card and asks."));
            }
            _ => match context.administrator().await {
                Err(failure) if failure.error == WRONG_TENANT => return Err(failure),
                // With no usable credential for the tenant and no `--as`, fall back to the agent.
                Err(_) if self.caller.is_none() && context.settings.agent_did.is_some() => None,
                client => Some(client?),
            },
        };
        Ok(tenant_client)
    }
}
