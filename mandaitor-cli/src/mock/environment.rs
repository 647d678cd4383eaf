//! The variables that point a program at a mock.

use clap::{Args, ValueEnum};
use mandaitor_mock_server::Fixture;
use mandaitor_sdk::{BaseUrl, variables};
use serde_json::Value;

use crate::ui::Output;

#[derive(Args)]
pub struct Credentials {
    /// Add this credential to the agent's
    #[arg(long = "as", value_name = "WHO")]
    who: Option<Who>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Who {
    Approver,
    Admin,
    ApiKey,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Syntax {
    Sh,
    Fish,
    Powershell,
    Dotenv,
}

/// Every variable, with `None` for those that must not carry over from another service.
pub struct Environment(pub [(&'static str, Option<String>); 13]);

impl Credentials {
    pub fn environment(&self, fixture: &Fixture) -> Environment {
        let agent = fixture.agent.as_ref();
        let token = match self.who {
            Some(Who::Approver) => Some(&fixture.approver.token),
            Some(Who::Admin) => Some(&fixture.admin.token),
            _ => None,
        };
        Environment([
            (variables::BASE_URL, Some(fixture.base_url.clone())),
            (variables::ALLOW_HTTP, needs_allow_http(fixture).then(|| "1".to_owned())),
            (variables::TENANT_ID, Some(fixture.tenant_id.clone())),
            (variables::AGENT_DID, agent.map(|agent| agent.did.to_string())),
            (variables::AGENT_KEY_ID, agent.map(|agent| agent.key_id.to_string())),
            (variables::AGENT_KEY, agent.map(|agent| agent.private_key.clone())),
            (variables::TOKEN, token.cloned()),
            (variables::API_KEY, (self.who == Some(Who::ApiKey)).then(|| fixture.api_key.clone())),
            (variables::AGENT_KEY_FILE, None),
            (variables::TOKEN_AUDIENCE, None),
            (variables::MANDATE_IDS, None),
            (variables::ISSUER, None),
            (variables::DID_DOCUMENT, None),
        ])
    }
}

impl Environment {
    /// The values come from a server and are meant for `eval`, so each is quoted whole.
    pub fn print(&self, out: Output, syntax: Syntax) {
        if out.is_json() {
            return out.json(&Value::from_iter(
                self.0.iter().filter_map(|(name, value)| Some((*name, value.clone()?))),
            ));
        }
        let line = |(name, value): &(&str, Option<String>)| match (syntax, value) {
            (Syntax::Sh, Some(value)) => {
                Some(format!("export {name}='{}'", value.replace('\'', r"'\''")))
            }
            (Syntax::Fish, Some(value)) => Some(format!(
                "set -gx {name} '{}'",
                value.replace('\\', r"\\").replace('\'', r"\'")
            )),
            (Syntax::Powershell, Some(value)) => Some(format!(
                "$env:{name} = '{}'",
                one_line(value).replace(['\'', '‘', '’', '‚', '‛'], "''")
            )),
            (Syntax::Dotenv, Some(value)) => Some(format!("{name}={}", one_line(value))),
            (_, None) if std::env::var_os(name).is_none() => None,
            (Syntax::Sh, None) => Some(format!("unset {name}")),
            (Syntax::Fish, None) => Some(format!("set -e {name}")),
            (Syntax::Powershell, None) => Some(format!("$env:{name} = $null")),
            (Syntax::Dotenv, None) => Some(format!("{name}=")),
        };
        out.lines(&self.0.iter().filter_map(line).collect::<Vec<_>>());
    }
}

fn one_line(value: &str) -> String {
    value.lines().collect::<Vec<_>>().join(r"\n")
}

/// Whether the mock is reached by plain HTTP beyond loopback.
pub fn needs_allow_http(fixture: &Fixture) -> bool {
    BaseUrl::parse(&fixture.base_url).is_err()
}
