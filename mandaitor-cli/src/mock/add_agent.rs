//! `mock agent`, which adds an agent to a running mock and prints the agent's variables.

use clap::Args;
use mandaitor_mock_server::{Fixture, NewAgent};
use mandaitor_sdk::reqwest::Method;

use super::client::ControlClient;
use super::environment::{CredentialArgs, ShellSyntax};
use crate::args::example;
use crate::failure::{Exit, Failure, Result};
use crate::ui::Output;
use crate::values;

/// Add an agent with its own limits, and print its variables as `mock env` does
#[derive(Args)]
#[command(after_help = example("mock agent --plant 2000 --approval-above 500 --max-amount 5000"))]
pub struct AddAgent {
    /// The agent's name, which approvers see
    #[arg(long, default_value = "Procurement agent")]
    name: String,
    /// A plant whose requisitions it may release; may be repeated
    #[arg(long, value_name = "PLANT", value_delimiter = ',', default_value = "1000")]
    plant: Vec<String>,
    /// Above this amount, the fixture's approver decides
    #[arg(long, value_name = "AMOUNT", default_value = "10000", value_parser = values::amount)]
    approval_above: String,
    /// Above this amount, nothing is released
    #[arg(long, value_name = "AMOUNT", default_value = "100000", value_parser = values::amount)]
    max_amount: String,
    /// The currency of both amounts
    #[arg(long, value_name = "CODE", default_value = "EUR")]
    currency: String,
    /// Make every release need an approval given with MFA
    #[arg(long)]
    require_mfa: bool,
    #[command(flatten)]
    credentials: CredentialArgs,
    /// The shell or file format to print the variables for
    #[arg(long, default_value = "sh")]
    shell: ShellSyntax,
}

impl AddAgent {
    pub async fn run(self, mock: &ControlClient, out: Output) -> Result<Exit> {
        let agent = NewAgent {
            name: self.name,
            plants: self.plant,
            approval_above: values::money(&self.currency, &self.approval_above)?,
            max_amount: values::money(&self.currency, &self.max_amount)?,
            require_mfa: self.require_mfa,
        };
        let fixture = mock.change(Method::POST, &["agents"], agent).await?;
        let fixture: Fixture = serde_json::from_value(fixture)
            .map_err(|error| Failure::io("that server is not a mock", &error))?;
        self.credentials.environment(&fixture).print(out, self.shell);
        Ok(Exit::Done)
    }
}
