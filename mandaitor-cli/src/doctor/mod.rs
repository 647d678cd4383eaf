//! Finding out why an agent cannot act. Nothing is written, here or at the service.

mod approvals;
mod authority;
mod compatibility;
mod operations;
mod report;

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::{Journal, TenantClient, reqwest};

use self::authority::OwnAgent;
use self::report::{CheckStatus, DoctorReport};
use crate::args::{GlobalFlags, example};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result, WRONG_TENANT, explain};
use crate::{auth, mock};

/// What servers commonly allow for a proof's time.
const MAX_SKEW_SECONDS: i64 = 60;

/// Find out why an agent cannot act, or soon will not. It changes nothing
///
/// With no agent in the settings, it checks every agent of the tenant.
#[derive(Args)]
#[command(after_help = example("doctor\ndoctor --strict\ndoctor --compatibility --json"))]
pub struct Doctor {
    /// Instead, compare what this toolkit assumes of the API with this service's answers. With
    /// --json the report has their shapes and none of their values
    #[arg(long)]
    compatibility: bool,
    /// Exit 13 for any warning, and fail if a check within the credential's rights cannot be made
    #[arg(long, conflicts_with = "compatibility")]
    strict: bool,
}

impl Doctor {
    pub async fn run(self, global: &GlobalFlags, context: &Context) -> Result<Exit> {
        if self.compatibility {
            compatibility::run(context, reading_client(context).await?).await
        } else {
            run_checks(global, context, self.strict).await
        }
    }
}

async fn run_checks(global: &GlobalFlags, context: &Context, is_strict: bool) -> Result<Exit> {
    let mut report =
        DoctorReport { out: context.out, exit: Exit::Done, is_strict, now: Timestamp::now() };
    let server_time = report.check("reach", read_server_time(context).await, |_| {
        format!("{} answers", context.base_url())
    });
    if let Some(time) = server_time {
        report.check_clock(time);
    }
    let Context { settings, .. } = context;
    let has_some_agent = settings.agent_did.is_some()
        || settings.agent_key.is_some()
        || settings.agent_key_file.is_some();
    let is_for_the_tenant = !has_some_agent && has_tenant_credential(context);
    let mut agent = None;
    if !is_for_the_tenant {
        let key = context
            .agent_builder()
            .and_then(|builder| Ok((builder.build()?, settings.load_agent_key()?)));
        agent = report.check("key", key, |(_, key)| {
            format!("P-256, thumbprint {}", key.public_jwk().thumbprint())
        });
    }
    if agent.is_some() {
        report.check("journal", check_journal().await, |()| "requests can be recorded".to_owned());
    }
    if server_time.is_none() {
        return Ok(report.exit);
    }

    let operator = operator_context(global, context);
    let reader = match reading_client(operator.as_ref().unwrap_or(context)).await {
        Err(failure) if failure.error == WRONG_TENANT || is_strict || is_for_the_tenant => {
            report.check("tenant", Err(failure), |_: &TenantClient| String::new())
        }
        reader => reader.unwrap_or_default(),
    };
    if let Some(reader) = &reader {
        report.now = mock::tenant_time(context, reader).await;
    }
    let mut tools = None;
    if let Some((agent, _)) = &agent {
        let session = agent.session().await.map_err(|error| refused_session(context, error));
        let session = session.and_then(|session| match &session.mandate_ids {
            Some(ids) if ids.is_empty() => {
                Err(Failure::no_credential("it opens, but the agent is bound to no ACTIVE mandate"))
            }
            _ => Ok(session),
        });
        let opened = report.check("session", session, |session| {
            let binding = if session.bound {
                "bound to this client's key (DPoP)"
            } else {
                "a plain bearer token"
            };
            format!(
                "{binding}; mandates: {}",
                session.mandate_ids.as_ref().map_or("not known".to_owned(), |ids| ids.join(", "))
            )
        });
        if opened.is_some() {
            tools = agent.tools().await.ok();
        }
    }
    report.check("issuer", check_issuers(context).await, |issuers| {
        format!("{issuers} has a receipt key")
    });
    if let (None, Some(reader)) = (&tools, &reader) {
        tools = reader.tools().await.ok();
    }
    report.check_tool(tools, reader.as_ref()).await;
    let Some(reader) = &reader else {
        let why = "reading them needs an API key or `mandaitor login`";
        report.add("mandates", CheckStatus::NotAllowed, why);
        report.add_not_allowed(&["approvals", "writes"], why);
        return Ok(report.exit);
    };
    let own = agent.as_ref().map(|(agent, key)| OwnAgent {
        did: agent.did(),
        key,
        key_id: settings.agent_key_id.as_deref(),
    });
    let mut mandates = None;
    if own.is_some() || is_for_the_tenant {
        mandates = report.check_authority(own, reader).await;
    } else {
        let why = "they can be checked only for an agent whose settings can be read";
        report.add("mandates", CheckStatus::Skipped, why);
    }
    report.check_approvals(reader, mandates.as_deref()).await;
    if reader.credential().identity().is_some() {
        report.check_unknown_executions(reader).await;
    } else {
        report
            .add_not_allowed(&["writes"], "only a person can read whether an execution is UNKNOWN");
    }
    Ok(report.exit)
}

fn has_tenant_credential(context: &Context) -> bool {
    let settings = &context.settings;
    settings.token.is_some()
        || settings.api_key.is_some()
        || auth::token_on_disk(context).is_ok_and(|token| token.is_some())
}

/// An agent's profile has nothing that can read its mandates. The variables or the default profile
/// may have, and are used only if they are for the same service and tenant.
fn operator_context(global: &GlobalFlags, context: &Context) -> Option<Context> {
    if global.profile.is_none() || has_tenant_credential(context) {
        return None;
    }
    let mut operator =
        Context::load(&GlobalFlags { profile: None, ..global.clone() }, context.out).ok()?;
    let tenant = context.settings.tenant()?;
    let is_same_tenant = operator.settings.tenant().is_none_or(|own| own == tenant);
    if operator.base_url() != context.base_url() || !is_same_tenant {
        return None;
    }
    operator.settings.tenant_id = Some(tenant.to_owned());
    Some(operator)
}

impl DoctorReport {
    /// A job that nobody watches must not seem to cover more than it does.
    fn add_not_allowed(&mut self, checks: &[&str], why: &str) {
        if self.is_strict {
            for check in checks {
                self.add(check, CheckStatus::NotAllowed, why);
            }
        }
    }

    fn check_clock(&mut self, server_time: Option<Timestamp>) {
        match server_time.map(|time| Timestamp::now().as_second() - time.as_second()) {
            None => self.add("clock", CheckStatus::Skipped, "the service sends no Date"),
            Some(off) if off.abs() <= MAX_SKEW_SECONDS => self.add(
                "clock",
                CheckStatus::Ok,
                &format!("within {} s of the service's", off.abs().max(1)),
            ),
            Some(off) => {
                let message = format!(
                    "{} s off the service's. This program makes up for that, others may not: set \
                     the clock",
                    off.abs()
                );
                self.add("clock", CheckStatus::Warning, &message);
            }
        }
    }
}

/// Any answer will do. Gives the service's time.
async fn read_server_time(context: &Context) -> Result<Option<Timestamp>> {
    let url = context.base_url().join(&["did.json"])?;
    let answer = http_client(&context.connection, &url)?
        .get(url.clone())
        .timeout(Duration::from_secs(10))
        .send()
        .await;
    let unreachable = |error| {
        Failure::new(Exit::Unreachable, "UNREACHABLE", explain(&error))
            .hint("Check the base URL, the network and any proxy")
    };
    let date = answer.map_err(unreachable)?.headers().get(reqwest::header::DATE).cloned();
    Ok(date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()))
}

async fn check_journal() -> Result<()> {
    Ok(Journal::from_env().check().await?)
}

async fn check_issuers(context: &Context) -> Result<String> {
    let verifier = context.verifier()?;
    for issuer in verifier.issuers() {
        if let Some(problem) = verifier.document(issuer).await?.key_problem() {
            return Err(problem.clone().into());
        }
    }
    Ok(Vec::from_iter(verifier.issuers()).join(", "))
}

/// Renewing a sign-in would write, so the stored token is used as it is.
async fn reading_client(context: &Context) -> Result<Option<TenantClient>> {
    let client = if context.settings.token.is_some() || context.settings.api_key.is_some() {
        context.settings.tenant_client()?
    } else if let Some(token) = auth::token_on_disk(context)? {
        context.client_for(&token)?
    } else {
        return Ok(None);
    };
    context.with_checked_tenant(client).await.map(Some)
}

/// The usual hint would send the reader to this very command.
fn refused_session(context: &Context, error: mandaitor_sdk::Error) -> Failure {
    let Context { settings, .. } = context;
    let audience =
        settings.token_audience.as_ref().map(|it| format!("MANDAITOR_TOKEN_AUDIENCE is {it}"));
    let ids = Some(settings.mandate_ids.join(",")).filter(|ids| !ids.is_empty());
    let chosen = Vec::from_iter(
        audience.into_iter().chain(ids.map(|it| format!("MANDAITOR_MANDATE_IDS is {it}"))),
    );
    let failure = Failure::from(error).without_hint();
    if chosen.is_empty() {
        return failure;
    }
    failure.hint(format!("In the environment or the profile, {}.", chosen.join(" and ")))
}
