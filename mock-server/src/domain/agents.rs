//! Registers agents, binds them to mandates, suspends them and rotates their keys.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, ParsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mandaitor_sdk::model::{Agent, MandateStatus, PublicJwk};
use serde::Deserialize;
use serde_json::{Value, json};

use super::caller::{Allowed, MandatesWrite};
use super::refusal::Problems;
use super::{Refusal, Result, Tenant, new_id};

pub(crate) use super::rows::AgentRow;

/// Returns the tenant id and the agent id in a DID that the mock issued.
pub(crate) fn parse_did(did: &str) -> Option<(String, String)> {
    let (tenant, agent) = did.strip_prefix("did:mandaitor:")?.split_once(':')?;
    Some((format!("tnt_{tenant}"), format!("agt_{agent}")))
}

/// Parses a JWK, and checks that it is a public key whose point lies on the curve P-256.
///
/// The error is the end of a sentence whose subject is the key.
pub(crate) fn parse_p256_public_key(jwk: &Value) -> Result<PublicJwk, &'static str> {
    if jwk.get("d").is_some() {
        return Err("holds a private key");
    }
    let key = match PublicJwk::deserialize(jwk) {
        Ok(key) if key.kty == "EC" && key.crv == "P-256" => key,
        _ => return Err("is not an EC P-256 JWK"),
    };
    let decode_coordinate =
        |text: &str| URL_SAFE_NO_PAD.decode(text).ok().filter(|bytes| bytes.len() == 32);
    let (Some(x), Some(y)) = (decode_coordinate(&key.x), decode_coordinate(&key.y)) else {
        return Err("needs coordinates of 32 bytes");
    };
    // In SEC 1, an uncompressed point is the byte 4 followed by the two coordinates.
    let point = [&[4], &x[..], &y[..]].concat();
    match ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point) {
        Ok(_) => Ok(key),
        Err(_) => Err("is not a point on P-256"),
    }
}

fn parse_public_key(jwk: &Value) -> Result<PublicJwk> {
    parse_p256_public_key(jwk)
        .map_err(|problem| Refusal::bad_request(format!("public_key {problem}")))
}

impl Tenant {
    pub fn agent(&self, agent_id: &str) -> Result<&AgentRow> {
        self.data.agents.get(agent_id).ok_or_else(|| Refusal::not_found("agent"))
    }

    pub fn register_agent(
        &mut self,
        by: &Allowed<MandatesWrite>,
        name: &str,
        jwk: &Value,
    ) -> Result<Agent> {
        let mut problems = Problems::default();
        problems.check_length("/name", Some(name), 1..=200);
        problems.into_result()?;
        let agent =
            AgentRow::new(&self.id, new_id("agt"), new_id("key"), name, parse_public_key(jwk)?);
        Ok(self.save_agent(by, "AGENT_REGISTERED", None, agent))
    }

    /// Binds an agent to a mandate that is delegated to it. Binding it again changes nothing.
    pub fn bind_agent(
        &mut self,
        by: &Allowed<MandatesWrite>,
        agent_id: &str,
        mandate_id: &str,
    ) -> Result<Agent> {
        let mut agent = self.agent(agent_id)?.clone();
        let mandate = self.mandate(mandate_id)?;
        if !mandate.is_delegated_to(&agent.did) {
            return Err(Refusal::bad_request("The mandate's delegate is not this agent's DID"));
        }
        if mandate.status == Some(MandateStatus::Revoked) {
            return Err(Refusal::conflict("The mandate is revoked"));
        }
        if agent.mandate_ids.contains(&mandate.mandate_id) {
            return Ok(agent.view());
        }
        agent.mandate_ids.push(mandate.mandate_id);
        Ok(self.save_agent(by, "AGENT_BOUND", Some(mandate_id), agent))
    }

    /// Suspends or reactivates an agent, and ends its sessions. A suspension also denies the
    /// agent's executions that have not been dispatched.
    pub fn set_agent_suspended(
        &mut self,
        by: &Allowed<MandatesWrite>,
        agent_id: &str,
        suspended: bool,
    ) -> Result<Agent> {
        let agent = self.agent(agent_id)?.clone();
        if agent.suspended == suspended {
            return Err(Refusal::conflict("The agent has that status already"));
        }
        self.end_sessions(|session| session.agent_id == agent_id);
        let event = if suspended { "AGENT_SUSPENDED" } else { "AGENT_REACTIVATED" };
        let saved = self.save_agent(by, event, None, AgentRow { suspended, ..agent });
        if suspended {
            self.deny_undispatched(Some(agent_id), &by.subject(), "its agent was suspended");
        }
        Ok(saved)
    }

    /// Replaces an agent's key, and ends its sessions.
    pub fn rotate_agent_key(
        &mut self,
        by: &Allowed<MandatesWrite>,
        agent_id: &str,
        jwk: &Value,
    ) -> Result<Agent> {
        let agent = self.agent(agent_id)?.clone();
        let agent = AgentRow { public_key: parse_public_key(jwk)?, key_id: new_id("key"), ..agent };
        self.end_sessions(|session| session.agent_id == agent_id);
        Ok(self.save_agent(by, "AGENT_KEY_ROTATED", None, agent))
    }

    /// Records `event` in the audit trail, stores the agent, and returns it as the API shows it.
    pub(super) fn save_agent(
        &mut self,
        by: &Allowed<MandatesWrite>,
        event: &str,
        mandate_id: Option<&str>,
        agent: AgentRow,
    ) -> Agent {
        let payload = json!({ "agent_id": agent.agent_id, "key_id": agent.key_id });
        self.record_event(event, mandate_id, by.subject(), payload);
        let view = agent.view();
        self.data.agents.put(agent);
        view
    }
}
