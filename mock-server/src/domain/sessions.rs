//! Opens, finds and ends agents' sessions. Sessions expire in real time, whatever the tenant's
//! clock says.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::internal::jws::sha256_base64url;
use mandaitor_sdk::model::{ErrorCode, MandateStatus};
use serde::Serialize;
use utoipa::ToSchema;

use super::rows::{AgentRow, FaultKind};
use super::{Refusal, Result, Tenant};
use crate::keys::random_secret;

pub(crate) use super::rows::Session;

#[derive(Serialize, ToSchema)]
#[schema(as = Grant)]
pub(crate) struct TokenGrant {
    access_token: String,
    token_type: &'static str,
    expires_in: u32,
    mandate_ids: Vec<String>,
}

/// Returns the tenant id in a session token. The token is not verified.
pub(crate) fn tenant_id_in_token(token: &str) -> Option<&str> {
    Some(token.strip_prefix("mcp_")?.split_once('.')?.0)
}

impl Tenant {
    /// Opens a session for an agent that the caller has already authenticated.
    pub fn open_session(
        &mut self,
        agent: &AgentRow,
        mandate_ids: Option<Vec<String>>,
        key_thumbprint: Option<String>,
        alias_origin: Option<Box<str>>,
    ) -> Result<TokenGrant> {
        let is_active = |id: &String| {
            self.mandate(id).is_ok_and(|mandate| mandate.status == Some(MandateStatus::Active))
        };
        let active_mandate_ids: Vec<_> =
            agent.mandate_ids.iter().map(String::from).filter(is_active).collect();
        let invalid_grant = |message| Refusal::new(400, ErrorCode::InvalidGrant, message);
        if agent.suspended {
            return Err(Refusal::new(401, ErrorCode::InvalidClient, "The agent is suspended"));
        }
        // The mandate need not be active, so that an agent can still read its executions after a
        // revocation.
        if agent.mandate_ids.is_empty() {
            return Err(invalid_grant("The agent is bound to no mandate"));
        }
        let is_bound = |id: &String| agent.mandate_ids.iter().any(|bound| bound.as_str() == id);
        if !mandate_ids.iter().flatten().all(is_bound) {
            let message = "mandate_ids names a mandate that the agent is not bound to";
            return Err(invalid_grant(message));
        }
        self.remove_expired_sessions();
        let access_token = format!("mcp_{}.{}", self.id, random_secret());
        let expires_in = self.settings().session_ttl_seconds;
        let token_type = if key_thumbprint.is_some() { "DPoP" } else { "Bearer" };
        let session = Session {
            token_hash: sha256_base64url(access_token.as_bytes()),
            agent_id: agent.agent_id.clone(),
            agent_did: agent.did.clone(),
            mandate_ids: mandate_ids.clone(),
            key_thumbprint,
            alias_origin,
            expires_at: Timestamp::now() + SignedDuration::from_secs(expires_in.into()),
        };
        self.sessions.put(session);
        Ok(TokenGrant {
            access_token,
            token_type,
            expires_in,
            mandate_ids: mandate_ids.unwrap_or(active_mandate_ids),
        })
    }

    /// Returns the unexpired session that `token` belongs to. The fault `EndSessions` is triggered
    /// here.
    pub fn session(&mut self, token: &str, is_change: bool) -> Option<Session> {
        let session = self.sessions.get(&sha256_base64url(token.as_bytes()))?.clone();
        if self.consume_fault_for_call(FaultKind::EndSessions, is_change) {
            self.sessions.clear();
            return None;
        }
        (Timestamp::now() < session.expires_at).then_some(session)
    }

    pub fn end_sessions(&mut self, should_end: impl Fn(&Session) -> bool) {
        let hashes: Vec<_> = self
            .sessions
            .iter()
            .filter(|session| should_end(session))
            .map(|session| session.token_hash.clone())
            .collect();
        for hash in hashes {
            self.sessions.remove(&hash);
        }
    }

    /// Removes expired sessions, from the oldest up to the first that has not expired. Stopping
    /// there keeps the cost of opening a session independent of how many there are.
    fn remove_expired_sessions(&mut self) {
        let now = Timestamp::now();
        let expired = self.sessions.iter().take_while(|session| session.expires_at <= now);
        let hashes: Vec<_> = expired.map(|session| session.token_hash.clone()).collect();
        for hash in hashes {
            self.sessions.remove(&hash);
        }
    }
}
