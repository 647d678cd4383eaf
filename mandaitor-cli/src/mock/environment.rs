//! The environment variables that point a program at a mock, and how each shell sets them.

use clap::{Args, ValueEnum};
use mandaitor_mock_server::Fixture;
use mandaitor_sdk::{BaseUrl, variables};
use serde_json::Value;

use crate::ui::Output;

#[derive(Args)]
pub struct CredentialArgs {
    /// Add this credential to the agent's
    #[arg(long = "as", value_name = "WHO")]
    who: Option<ExtraCredential>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ExtraCredential {
    Approver,
    Admin,
    ApiKey,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ShellSyntax {
    Sh,
    Fish,
    Powershell,
    Dotenv,
}

/// Each variable with its value. `None` means that the variable must be unset, so that a value for
/// another service does not carry over.
pub struct Environment(pub [(&'static str, Option<String>); 13]);

impl CredentialArgs {
    /// Returns the variables for the fixture's agent, with the credential that `--as` chose.
    pub fn environment(&self, fixture: &Fixture) -> Environment {
        let agent = fixture.agent.as_ref();
        let token = match self.who {
            Some(ExtraCredential::Approver) => Some(&fixture.approver.token),
            Some(ExtraCredential::Admin) => Some(&fixture.admin.token),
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
            (
                variables::API_KEY,
                (self.who == Some(ExtraCredential::ApiKey)).then(|| fixture.api_key.clone()),
            ),
            (variables::AGENT_KEY_FILE, None),
            (variables::TOKEN_AUDIENCE, None),
            (variables::MANDATE_IDS, None),
            (variables::ISSUER, None),
            (variables::DID_DOCUMENT, None),
        ])
    }
}

impl Environment {
    /// Prints the commands that set the variables or, with `--json`, an object of those that have a
    /// value. A variable with no value is unset only if it is currently set.
    pub fn print(&self, out: Output, syntax: ShellSyntax) {
        if out.is_json() {
            let values: Value =
                self.0.iter().filter_map(|(name, value)| Some((*name, value.clone()?))).collect();
            out.json(&values);
            return;
        }
        let mut lines = Vec::new();
        for (name, value) in &self.0 {
            match value {
                Some(value) => lines.push(syntax.set_command(name, value)),
                None if std::env::var_os(name).is_some() => lines.push(syntax.unset_command(name)),
                None => {}
            }
        }
        out.lines(&lines);
    }
}

impl ShellSyntax {
    /// Returns the line that sets a variable. For a shell, the value is quoted, because it comes
    /// from a server and the shell will evaluate the line. A dotenv value is not quoted.
    fn set_command(self, name: &str, value: &str) -> String {
        match self {
            Self::Sh => format!("export {name}='{}'", value.replace('\'', r"'\''")),
            Self::Fish => {
                format!("set -gx {name} '{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
            }
            // PowerShell also treats typographic single quotes as quotes.
            Self::Powershell => format!(
                "$env:{name} = '{}'",
                escape_newlines(value).replace(['\'', '‘', '’', '‚', '‛'], "''")
            ),
            Self::Dotenv => format!("{name}={}", escape_newlines(value)),
        }
    }

    fn unset_command(self, name: &str) -> String {
        match self {
            Self::Sh => format!("unset {name}"),
            Self::Fish => format!("set -e {name}"),
            Self::Powershell => format!("$env:{name} = $null"),
            Self::Dotenv => format!("{name}="),
        }
    }
}

fn escape_newlines(value: &str) -> String {
    value.lines().collect::<Vec<_>>().join(r"\n")
}

/// Returns whether the mock's URL is plain HTTP beyond loopback, which clients refuse by default.
pub fn needs_allow_http(fixture: &Fixture) -> bool {
    BaseUrl::parse(&fixture.base_url).is_err()
}
