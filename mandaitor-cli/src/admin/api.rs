use clap::{Args, ValueEnum};
use mandaitor_sdk::reqwest::Method;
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
        let body = match self.data.as_deref().map(|data| (data.strip_prefix('@'), data)) {
            Some((Some(path), _)) => Some(files::read_json(path.as_ref())?),
            Some((None, json)) => Some(Value::Object(values::json_object(json, "--data")?)),
            None => None,
        };
        let url = context.base_url().below(&self.path)?;
        let route = url
            .path()
            .strip_prefix(context.base_url().url().path())
            .unwrap_or_default()
            .trim_matches('/');
        let decides =
            !self.method.is_safe() && (route.ends_with("/approval") || route.ends_with("/resolve"));
        let is_agents_route =
            !decides && (route.starts_with("executions") || route.starts_with("mcp/"));
        let tenant_client = match self.caller {
            Some(Caller::Agent) => None,
            None if is_agents_route => None,
            // No card is shown here, so the stored sign-in never counts.
            _ if decides && context.settings.token.is_none() => {
                let refusal = Failure::no_credential(
                    "deciding through `api` takes the approver's token from MANDAITOR_TOKEN alone",
                );
                return Err(refusal.hint("`mandaitor approve` shows the card and asks."));
            }
            _ => match context.administrator().await {
                Err(failure) if failure.error == WRONG_TENANT => return Err(failure),
                Err(_) if self.caller.is_none() && context.settings.agent_did.is_some() => None,
                client => Some(client?),
            },
        };
        let answer = match tenant_client {
            Some(client) if self.path.contains("{tenant}") => {
                client
                    .raw(
                        self.method,
                        &self.path.replace("{tenant}", client.tenant_id()?),
                        body.as_ref(),
                    )
                    .await?
            }
            Some(client) => client.raw(self.method, &self.path, body.as_ref()).await?,
            None => {
                context
                    .agent_builder()?
                    .build()?
                    .raw(self.method, &self.path, body.as_ref())
                    .await?
            }
        };
        if context.out.is_json() {
            context.out.json(&answer)
        } else {
            context.out.pretty(&answer)
        }
        Ok(Exit::Done)
    }
}
