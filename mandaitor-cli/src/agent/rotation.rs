//! Letting a command that runs for long take up a new key without a restart.

use mandaitor_sdk::AgentClient;
use mandaitor_sdk::model::KeyId;

use crate::args::GlobalFlags;
use crate::config::Context;
use crate::ui::Output;

/// When the API refuses the agent's key, the agent gets the one that the profile and the key file
/// hold then, unless they now name another agent.
pub fn follow_key_rotations(agent: &AgentClient, global: &GlobalFlags) {
    let (did, global) = (agent.did().to_owned(), global.clone());
    agent.on_refused_key(move || {
        let Context { settings, .. } = Context::load(&global, Output::new(true)).ok()?;
        if settings.agent_did.as_ref() != Some(&did) {
            return None;
        }
        Some((KeyId::new(settings.agent_key_id.as_ref()?), settings.load_agent_key().ok()?))
    });
}
