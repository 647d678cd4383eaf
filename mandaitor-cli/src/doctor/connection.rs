//! The checks that need no credential for the tenant: the service's address, the clock, the agent's
//! key, journal and session, and the key that signs receipts.

use std::time::Duration;

use jiff::Timestamp;
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::{AgentClient, AgentKey, Journal, reqwest};

use super::report::{CheckStatus, DoctorReport};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result, error_with_root_cause};

/// How far servers commonly allow the time in a DPoP proof to differ from their own.
const MAX_SKEW_SECONDS: i64 = 60;

impl DoctorReport {
    /// Checks that the service answers, and compares its clock with this machine's. Returns whether
    /// it answered.
    pub async fn check_service(&mut self, context: &Context) -> bool {
        let answer = read_server_time(context).await;
        let describe = |_: &_| format!("{} answers", context.base_url());
        let Some(server_time) = self.check("reach", answer, describe) else { return false };
        self.check_clock(server_time);
        true
    }

    fn check_clock(&mut self, server_time: Option<Timestamp>) {
        let Some(server_time) = server_time else {
            self.add("clock", CheckStatus::Skipped, "the service sends no Date");
            return;
        };
        let skew = (Timestamp::now().as_second() - server_time.as_second()).abs();
        if skew <= MAX_SKEW_SECONDS {
            let message = format!("within {} s of the service's", skew.max(1));
            self.add("clock", CheckStatus::Ok, &message);
        } else {
            let message = format!(
                "{skew} s off the service's. This program makes up for that, others may not: set \
                 the clock"
            );
            self.add("clock", CheckStatus::Warning, &message);
        }
    }

    /// Checks the agent's settings and key, and then its journal. Returns the agent's client and
    /// key if they could be loaded.
    pub async fn check_key_and_journal(
        &mut self,
        context: &Context,
    ) -> Option<(AgentClient, AgentKey)> {
        let agent = self.check("key", load_agent(context), |(_, key)| {
            format!("P-256, thumbprint {}", key.public_jwk().thumbprint())
        })?;
        self.check("journal", probe_journal().await, |()| "requests can be recorded".to_owned());
        Some(agent)
    }

    /// Checks that the agent can open a session, and returns whether it can. A session that is
    /// known to have no mandate counts as a failure.
    pub async fn check_session(&mut self, context: &Context, agent: &AgentClient) -> bool {
        let session = match agent.session().await {
            Err(error) => Err(refused_session(context, error)),
            Ok(session) if session.mandate_ids.as_ref().is_some_and(|ids| ids.is_empty()) => {
                Err(Failure::no_credential("it opens, but the agent is bound to no ACTIVE mandate"))
            }
            Ok(session) => Ok(session),
        };
        let opened = self.check("session", session, |session| {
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
        opened.is_some()
    }

    /// Checks that each trusted issuer has a usable key for receipts.
    pub async fn check_issuers(&mut self, context: &Context) {
        let issuers = probe_issuers(context).await;
        self.check("issuer", issuers, |issuers| format!("{issuers} has a receipt key"));
    }
}

/// Calls the service, and returns the time in its `Date` header if there is one. Any HTTP status
/// counts as an answer.
async fn read_server_time(context: &Context) -> Result<Option<Timestamp>> {
    let url = context.base_url().join(&["did.json"])?;
    let answer = http_client(&context.connection, &url)?
        .get(url.clone())
        .timeout(Duration::from_secs(10))
        .send()
        .await;
    let unreachable = |error| {
        Failure::new(Exit::Unreachable, "UNREACHABLE", error_with_root_cause(&error))
            .hint("Check the base URL, the network and any proxy")
    };
    let date = answer.map_err(unreachable)?.headers().get(reqwest::header::DATE).cloned();
    Ok(date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()))
}

fn load_agent(context: &Context) -> Result<(AgentClient, AgentKey)> {
    let client = context.agent_builder()?.build()?;
    let key = context.settings.load_agent_key()?;
    Ok((client, key))
}

async fn probe_journal() -> Result<()> {
    Ok(Journal::from_env().check().await?)
}

/// Loads each trusted issuer's DID document, and returns the issuers as a comma-separated list.
async fn probe_issuers(context: &Context) -> Result<String> {
    let verifier = context.verifier()?;
    for issuer in verifier.issuers() {
        if let Some(problem) = verifier.document(issuer).await?.key_problem() {
            return Err(problem.clone().into());
        }
    }
    Ok(Vec::from_iter(verifier.issuers()).join(", "))
}

/// Converts the error of a refused session. The usual hint is to run `doctor`, so it is replaced by
/// the optional settings that may have caused the refusal.
fn refused_session(context: &Context, error: mandaitor_sdk::Error) -> Failure {
    let mut suspects = Vec::new();
    if let Some(audience) = &context.settings.token_audience {
        suspects.push(format!("MANDAITOR_TOKEN_AUDIENCE is {audience}"));
    }
    let mandate_ids = context.settings.mandate_ids.join(",");
    if !mandate_ids.is_empty() {
        suspects.push(format!("MANDAITOR_MANDATE_IDS is {mandate_ids}"));
    }
    let failure = Failure::from(error).without_hint();
    if suspects.is_empty() {
        return failure;
    }
    failure.hint(format!("In the environment or the profile, {}.", suspects.join(" and ")))
}
