//! The commands that control a running mock. Most of them call one control route and print its
//! response.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use mandaitor_mock_server::{Behavior, FaultKind, Fixture, NewPerson, RequisitionEdit, Role};
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{Entry, Journal};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::add_agent::AddAgent;
use super::client::ControlClient;
use super::environment::{CredentialArgs, ShellSyntax};
use crate::args::{GlobalFlags, example};
use crate::failure::{Exit, Result, error_with_root_cause};
use crate::ui::{self, Columns, Output};
use crate::values;

const FAULT_COLUMNS: Columns = &[("ARMED", "/kind"), ("TIMES", "/times")];
const REQUISITION_COLUMNS: Columns = &[
    ("REQUISITION", "/purchase_requisition"),
    ("PLANT", "/plant"),
    ("AMOUNT", "/amount"),
    ("RELEASED", "/released"),
    ("VERSION", "/version"),
    ("BEHAVIOR", "/behavior"),
];
const WRITE_COLUMNS: Columns = &[
    ("EXECUTION", "/execution_id"),
    ("REQUISITION", "/purchase_requisition"),
    ("APPLIED", "/applied"),
];
const MAIL_COLUMNS: Columns = &[("TO", "/to"), ("LINK", "/link")];
const LOG_COLUMNS: Columns = &[
    ("METHOD", "/method"),
    ("PATH", "/path"),
    ("STATUS", "/status"),
    ("ERROR", "/error"),
    ("REASON", "/reason"),
];

#[derive(Subcommand)]
pub enum Control {
    /// Print the variables that point programs at the running mock
    #[command(after_help = example("mock env --as approver"))]
    Env {
        #[command(flatten)]
        credentials: CredentialArgs,
        /// The shell or file format to print them for
        #[arg(long, default_value = "sh")]
        shell: ShellSyntax,
    },
    /// Exit with 0 if the mock serves, as a container's health check
    #[command(after_help = example("mock health"))]
    Health,
    /// Print a tenant's ids and credentials as JSON
    #[command(after_help = example("mock fixture"))]
    Fixture,
    /// Create a tenant, and print its fixture as JSON
    #[command(after_help = example("mock tenant --empty"))]
    Tenant {
        /// Give the tenant only its people and its API key
        #[arg(long)]
        empty: bool,
    },
    /// Put the tenant back to its fixture, and clear its journal entries
    #[command(after_help = example("mock reset"))]
    Reset,
    Person(AddPerson),
    Agent(AddAgent),
    /// Approve a waiting execution as its approver, with no sign-in and no card
    #[command(after_help = example("mock approve exe_01J9"))]
    Approve {
        /// The execution's id
        id: String,
    },
    /// Reject a waiting execution as its approver, with no sign-in and no card
    #[command(after_help = example("mock reject exe_01J9"))]
    Reject {
        /// The execution's id
        id: String,
    },
    /// Move the tenant's clock on, and run all that falls due
    #[command(after_help = example("mock advance 24h"))]
    Advance {
        /// How far to move the clock
        #[arg(value_parser = values::duration)]
        duration: Duration,
    },
    /// List the sandbox's requisitions
    #[command(after_help = example("mock requisitions"))]
    Requisitions,
    Requisition(EditRequisition),
    /// Show the tenant's settings, or change some
    #[command(after_help = example("mock settings hold_writes=true rate_limit_per_minute=null"))]
    Settings {
        /// The settings to change, with their new values
        #[arg(value_name = "NAME=VALUE", value_parser = |text: &str| values::assignment(&text.replacen('=', ":=", 1)))]
        changes: Vec<(String, Value)>,
    },
    /// Arm a fault, which then strikes the next calls
    #[command(after_help = example("mock fault drop_response --times 2"))]
    Fault {
        /// The kind of fault
        #[arg(value_parser = one_of(FaultKind::ALL))]
        kind: FaultKind,
        /// How many calls it strikes; 0 clears it
        #[arg(long, value_name = "N", default_value = "1")]
        times: u32,
        /// Strike only calls that change something
        #[arg(long)]
        changes_only: bool,
    },
    /// List every write that the target received
    #[command(after_help = example("mock writes"))]
    Writes,
    /// List the emails that were sent to approvers
    #[command(after_help = example("mock mail"))]
    Mail,
    /// List recent calls, with the exact reason for each refusal
    #[command(after_help = example("mock log"))]
    Log,
}

/// Add a person, or sign a known one in again, and print their token
#[derive(Args)]
#[command(after_help = example("mock person --role viewer --email viewer@example.com"))]
pub struct AddPerson {
    /// The person's role; member for a new person
    #[arg(long, value_parser = one_of([Role::TenantAdmin, Role::Member, Role::Viewer]))]
    role: Option<Role>,
    /// Sign the person in with MFA
    #[arg(long)]
    mfa: bool,
    /// The person's subject id
    #[arg(long, value_name = "ID")]
    subject_id: Option<String>,
    /// The email address that the person signs in with
    #[arg(long, value_name = "ADDRESS")]
    email: Option<String>,
    /// Whether that address is verified
    #[arg(long, value_name = "BOOL")]
    email_verified: Option<bool>,
    /// The email address on the person's role assignment
    #[arg(long, value_name = "ADDRESS")]
    role_email: Option<String>,
}

/// Create or edit a requisition, as someone in SAP would
#[derive(Args)]
#[command(after_help = example("mock requisition 10000124 --amount 42000.00"))]
pub struct EditRequisition {
    /// The requisition's number
    number: String,
    /// The plant that the requisition is for
    #[arg(long)]
    plant: Option<String>,
    /// The requisition's total amount
    #[arg(long, value_parser = values::amount)]
    amount: Option<String>,
    /// The currency of --amount
    #[arg(long, value_name = "CODE", default_value = "EUR", requires = "amount")]
    currency: String,
    /// Mark the requisition as released by hand, or as not released
    #[arg(long, value_name = "BOOL")]
    released: Option<bool>,
    /// How the target system treats a write to this requisition
    #[arg(long, value_parser = one_of(Behavior::ALL))]
    behavior: Option<Behavior>,
}

impl Control {
    pub async fn run(self, global: &GlobalFlags, out: Output) -> Result<Exit> {
        let mock = ControlClient::find(global, out)?;
        match self {
            Self::Env { credentials, shell } => {
                let fixture = fixture_for_env(mock, global).await?;
                credentials.environment(&fixture).print(out, shell);
                Ok(Exit::Done)
            }
            Self::Health => {
                let health = mock.call(Method::GET, &["health"], None).await?;
                out.done(&health, "The mock serves.")
            }
            Self::Fixture => {
                out.json(&mock.fixture().await?);
                Ok(Exit::Done)
            }
            Self::Tenant { empty } => {
                let body = json!({ "empty": empty });
                out.json(&mock.call(Method::POST, &["tenants"], Some(body)).await?);
                Ok(Exit::Done)
            }
            Self::Reset => reset(&mock, out).await,
            Self::Person(command) => command.run(&mock, out).await,
            Self::Agent(command) => command.run(&mock, out).await,
            Self::Approve { id } => decide(&mock, &id, "approve", out).await,
            Self::Reject { id } => decide(&mock, &id, "reject", out).await,
            Self::Advance { duration } => advance(&mock, duration, out).await,
            Self::Requisition(command) => command.run(&mock, out).await,
            Self::Settings { changes } => {
                let changes: Map<_, _> = values::assignments_to_object(changes)?;
                out.object(&mock.change(Method::PATCH, &["settings"], changes).await?)
            }
            Self::Fault { kind, times, changes_only } => {
                let fault = json!({ "kind": kind, "times": times, "changes_only": changes_only });
                let armed = mock.change(Method::POST, &["faults"], fault).await?;
                list(out, &armed, FAULT_COLUMNS)
            }
            Self::Requisitions => list(out, &mock.read("requisitions").await?, REQUISITION_COLUMNS),
            Self::Writes => list(out, &mock.read("writes").await?, WRITE_COLUMNS),
            Self::Mail => list(out, &mock.read("mail").await?, MAIL_COLUMNS),
            Self::Log => list(out, &mock.read("log").await?, LOG_COLUMNS),
        }
    }
}

impl AddPerson {
    async fn run(self, mock: &ControlClient, out: Output) -> Result<Exit> {
        let Self { role, mfa, subject_id, email, email_verified, role_email } = self;
        let person = NewPerson {
            role,
            mfa,
            subject_id,
            email,
            email_verified,
            role_email,
            token_ttl_seconds: None,
        };
        out.json(&mock.change(Method::POST, &["people"], person).await?);
        Ok(Exit::Done)
    }
}

impl EditRequisition {
    async fn run(self, mock: &ControlClient, out: Output) -> Result<Exit> {
        let Self { number, plant, amount, currency, released, behavior } = self;
        let amount = amount.map(|amount| values::money(&currency, &amount)).transpose()?;
        let edit = RequisitionEdit { plant, amount, released, behavior };
        out.object(&mock.change(Method::PUT, &["requisitions", &number], edit).await?)
    }
}

/// Returns the fixture whose variables `mock env` prints.
///
/// After a restart of the mock, `MANDAITOR_TENANT_ID` may name a tenant that is gone. The default
/// tenant is then used, unless a flag chose the tenant.
async fn fixture_for_env(mock: ControlClient, global: &GlobalFlags) -> Result<Fixture> {
    let is_tenant_chosen = global.tenant.is_some() || global.profile.is_some();
    match mock.fixture().await {
        Err(failure) if failure.error == "NOT_FOUND" && !is_tenant_chosen => {
            let fixture = mock.for_default_tenant().fixture().await?;
            ui::note(&format!(
                "The mock has no tenant with the id in MANDAITOR_TENANT_ID, so these are for {}.",
                fixture.tenant_id
            ));
            Ok(fixture)
        }
        result => result,
    }
}

async fn reset(mock: &ControlClient, out: Output) -> Result<Exit> {
    let fixture = mock.fixture().await?;
    let response = mock.change(Method::POST, &["reset"], json!({})).await?;
    forget_journal_entries(&fixture).await;
    out.done(&response, &format!("{} is back at its fixture.", fixture.tenant_id))
}

async fn advance(mock: &ControlClient, duration: Duration, out: Output) -> Result<Exit> {
    let body = json!({ "advance_seconds": duration.as_secs_f64() });
    let clock = mock.change(Method::POST, &["clock"], body).await?;
    let now = clock["now"].as_str().unwrap_or_default();
    out.done(&clock, &format!("The tenant's time is now {now}."))
}

async fn decide(
    mock: &ControlClient,
    execution_id: &str,
    decision: &str,
    out: Output,
) -> Result<Exit> {
    let path = ["executions", execution_id, decision];
    let execution = mock.change(Method::POST, &path, json!({})).await?;
    let state = execution["state"].as_str().unwrap_or_default();
    out.done(&execution, &format!("{execution_id} is now {state}."))
}

/// Removes the journal entries of the tenant's agents. Open entries are removed too, because the
/// reset has deleted their executions.
async fn forget_journal_entries(fixture: &Fixture) {
    let journal = Journal::from_env();
    let belongs_to_tenant = |entry: &Entry| fixture.owns_agent(&entry.agent_did);
    let cleared = mandaitor_sdk::internal::erase_entries(&journal, belongs_to_tenant).await;
    if let Err(error) = cleared {
        ui::warn(&format!("this mock's journal entries stay: {}", error_with_root_cause(&error)));
    }
}

fn list(out: Output, answer: &Value, columns: Columns) -> Result<Exit> {
    out.list(answer["items"].as_array().map_or(&[], Vec::as_slice), columns)
}

/// Returns a parser that accepts each value in `all` by its name in JSON.
fn one_of<T: Copy + Serialize + Send + Sync + 'static, const N: usize>(
    all: [T; N],
) -> impl TypedValueParser<Value = T> {
    let name = |value: &T| json!(value).as_str().unwrap_or_default().to_owned();
    PossibleValuesParser::new(all.each_ref().map(name)).try_map(move |given| {
        all.into_iter().find(|value| name(value) == given).ok_or("not one of these")
    })
}
