//! The commands that control a running mock.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use mandaitor_mock_server::{Behavior, FaultKind, Fixture, NewPerson, RequisitionEdit, Role};
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{Entry, Journal};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::add_agent::AddAgent;
use super::environment::{Credentials, Syntax};
use super::remote::Remote;
use crate::args::{GlobalFlags, example};
use crate::failure::{Exit, Result, explain};
use crate::ui::{self, Columns, Output};
use crate::values;

#[derive(Subcommand)]
pub enum Control {
    /// Print the variables that point programs at the running mock
    #[command(after_help = example("mock env --as approver"))]
    Env {
        #[command(flatten)]
        credentials: Credentials,
        /// The shell or file format to print them for
        #[arg(long, default_value = "sh")]
        shell: Syntax,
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
    Person(Person),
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
    Requisition(Edit),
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
pub struct Person {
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
pub struct Edit {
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
        let mock = Remote::find(global, out)?;
        match self {
            Self::Env { credentials, shell } => {
                let is_tenant_chosen = global.tenant.is_some() || global.profile.is_some();
                let fixture = match mock.fixture().await {
                    // The variable still names a tenant from before the mock was restarted.
                    Err(failure) if failure.error == "NOT_FOUND" && !is_tenant_chosen => {
                        let fixture = mock.in_default_tenant().fixture().await?;
                        crate::ui::note(&format!(
                            "The mock has no tenant with the id in MANDAITOR_TENANT_ID, so these are for {}.",
                            fixture.tenant_id
                        ));
                        fixture
                    }
                    fixture => fixture?,
                };
                credentials.environment(&fixture).print(out, shell)
            }
            Self::Health => {
                return out
                    .done(&mock.call(Method::GET, &["health"], None).await?, "The mock serves.");
            }
            Self::Fixture => out.json(&mock.fixture().await?),
            Self::Tenant { empty } => out.json(
                &mock.call(Method::POST, &["tenants"], Some(json!({ "empty": empty }))).await?,
            ),
            Self::Reset => {
                let fixture = mock.fixture().await?;
                let reset = mock.change(Method::POST, &["reset"], json!({})).await?;
                forget_journal_entries(&fixture).await;
                return out.done(&reset, &format!("{} is back at its fixture.", fixture.tenant_id));
            }
            Self::Person(Person { role, mfa, subject_id, email, email_verified, role_email }) => {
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
            }
            Self::Agent(agent) => agent.run(&mock, out).await?,
            Self::Approve { id } => return decide(&mock, &id, "approve", out).await,
            Self::Reject { id } => return decide(&mock, &id, "reject", out).await,
            Self::Advance { duration } => {
                let clock = mock
                    .change(
                        Method::POST,
                        &["clock"],
                        json!({ "advance_seconds": duration.as_secs_f64() }),
                    )
                    .await?;
                return out.done(
                    &clock,
                    &format!(
                        "The tenant's time is now {}.",
                        clock["now"].as_str().unwrap_or_default()
                    ),
                );
            }
            Self::Requisition(Edit { number, plant, amount, currency, released, behavior }) => {
                let amount = amount.map(|amount| values::money(&currency, &amount)).transpose()?;
                return out.object(
                    &mock
                        .change(
                            Method::PUT,
                            &["requisitions", &number],
                            RequisitionEdit { plant, amount, released, behavior },
                        )
                        .await?,
                );
            }
            Self::Settings { changes } => {
                let changes: Map<_, _> = values::object_of(changes)?;
                return out.object(&mock.change(Method::PATCH, &["settings"], changes).await?);
            }
            Self::Fault { kind, times, changes_only } => {
                let armed = mock
                    .change(
                        Method::POST,
                        &["faults"],
                        json!({ "kind": kind, "times": times, "changes_only": changes_only }),
                    )
                    .await?;
                return list(out, &armed, &[("ARMED", "/kind"), ("TIMES", "/times")]);
            }
            Self::Requisitions => {
                let columns = &[
                    ("REQUISITION", "/purchase_requisition"),
                    ("PLANT", "/plant"),
                    ("AMOUNT", "/amount"),
                    ("RELEASED", "/released"),
                    ("VERSION", "/version"),
                    ("BEHAVIOR", "/behavior"),
                ];
                return list(out, &mock.read("requisitions").await?, columns);
            }
            Self::Writes => {
                return list(
                    out,
                    &mock.read("writes").await?,
                    &[
                        ("EXECUTION", "/execution_id"),
                        ("REQUISITION", "/purchase_requisition"),
                        ("APPLIED", "/applied"),
                    ],
                );
            }
            Self::Mail => {
                return list(out, &mock.read("mail").await?, &[("TO", "/to"), ("LINK", "/link")]);
            }
            Self::Log => {
                let columns = &[
                    ("METHOD", "/method"),
                    ("PATH", "/path"),
                    ("STATUS", "/status"),
                    ("ERROR", "/error"),
                    ("REASON", "/reason"),
                ];
                return list(out, &mock.read("log").await?, columns);
            }
        }
        Ok(Exit::Done)
    }
}

async fn decide(mock: &Remote, execution_id: &str, decision: &str, out: Output) -> Result<Exit> {
    let path = ["executions", execution_id, decision];
    let execution = mock.change(Method::POST, &path, json!({})).await?;
    let state = execution["state"].as_str().unwrap_or_default();
    out.done(&execution, &format!("{execution_id} is now {state}."))
}

/// The open ones go too, because their executions are gone.
async fn forget_journal_entries(fixture: &Fixture) {
    let journal = Journal::from_env();
    let is_the_tenants = |entry: &Entry| fixture.owns_agent(&entry.agent_did);
    let cleared = mandaitor_sdk::internal::erase_entries(&journal, is_the_tenants).await;
    if let Err(error) = cleared {
        ui::warn(&format!("this mock's journal entries stay: {}", explain(&error)));
    }
}

fn list(out: Output, answer: &Value, columns: Columns) -> Result<Exit> {
    out.list(answer["items"].as_array().map_or(&[], Vec::as_slice), columns)
}

/// One of the mock's own values, by its name in JSON.
fn one_of<T: Copy + Serialize + Send + Sync + 'static, const N: usize>(
    all: [T; N],
) -> impl TypedValueParser<Value = T> {
    let name = |value: &T| json!(value).as_str().unwrap_or_default().to_owned();
    PossibleValuesParser::new(all.each_ref().map(name)).try_map(move |given| {
        all.into_iter().find(|value| name(value) == given).ok_or("not one of these")
    })
}
