//! Lets a long-running command pick up a rotated key without a restart.

use mandaitor_sdk::AgentClient;
use mandaitor_sdk::model::KeyId;

use crate::args::GlobalFlags;
use crate::config::Context;
use crate::ui::Output;

/// Makes the agent read its settings and its key file again whenever the API refuses its key. The
/// new key is not used if the settings have come to name another agent.
pub fn follow_key_rotations(agent: &AgentClient, global: &GlobalFlags) {
    let did = agent.did().to_owned();
    let global = global.clone();
    agent.on_refused_key(move || {
        let Context { settings, .. } = Context::load(&global, Output::new(true)).ok()?;
        if settings.agent_did.as_ref() != Some(&did) {
            return None;
        }
        Some((KeyId::new(settings.agent_key_id.as_ref()?), settings.load_agent_key().ok()?))
    });
}
