//! Agents' key files, and the profiles that name them.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use mandaitor_sdk::model::Agent;
use mandaitor_sdk::secrecy::ExposeSecret;
use mandaitor_sdk::{AgentKey, ConfigError, Settings, TenantClient};

use crate::config::{Context, Home, Profile};
use crate::failure::{Failure, Result};
use crate::ui;

/// It is on disk before anything is registered with it, and never takes the place of a file.
pub fn create_key(path: &Path) -> Result<AgentKey> {
    let key = AgentKey::generate().map_err(ConfigError::from)?;
    let pem = key.to_pem().map_err(ConfigError::from)?;
    mandaitor_sdk::internal::files::create_private(path, pem.expose_secret().as_bytes())
        .map_err(|error| Failure::cannot_write(path, &error))?;
    ui::note(&format!("Made a new key in {}.", path.display()));
    Ok(key)
}

pub fn load_key(path: PathBuf) -> Result<AgentKey> {
    let mut settings = Settings::default();
    settings.agent_key_file = Some(path);
    Ok(settings.load_agent_key()?)
}

/// Points each profile of this agent at its new key, or says what is left to do.
pub fn update_profiles(context: &Context, agent: &Agent, key_file: &Path) -> Result<()> {
    let has_private_key = key_file != Path::new("-") && load_key(key_file.to_owned()).is_ok();
    if let (Some(did), Some(key_id), true, Ok(home)) =
        (&agent.did, &agent.key_id, has_private_key, Home::find())
    {
        for name in home.profile_names() {
            let Ok(stored) = home.profile(&name) else { continue };
            let is_this_agents = |profile: &Profile| {
                profile.agent_did.as_deref() == Some(did)
                    && profile.is_for(&context.base_url().to_string())
            };
            if let Some(profile) = stored.load().ok().flatten().filter(is_this_agents) {
                stored.save(&Profile {
                    agent_key_id: Some(key_id.into()),
                    agent_key_file: Some(
                        std::path::absolute(key_file).unwrap_or(key_file.to_owned()),
                    ),
                    ..profile
                })?;
                ui::note(&format!(
                    "The profile {name} now uses the key in {}.",
                    key_file.display()
                ));
            }
        }
    }
    ui::note(&format!(
        "Wherever else the agent runs, set MANDAITOR_AGENT_KEY_FILE to that private key, and \
         MANDAITOR_AGENT_KEY_ID to its id ({}). In a profile, these are agent_key_file and agent_key_id.",
        ui::known(agent.key_id.as_ref())
    ));
    Ok(())
}

/// A new name beside the old key, which is never overwritten.
pub fn next_key_file(old: &Path) -> PathBuf {
    old.with_file_name(format!("key-{}.pem", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f")))
}

/// Makes a key in `key_file`, registers it, and points this machine's profiles at it. `if_in_doubt`
/// says what to do if the answer is lost.
pub async fn rotate(
    context: &Context,
    client: &TenantClient,
    agent: &Agent,
    key_file: &Path,
    if_in_doubt: &str,
) -> Result<Agent> {
    let key = create_key(key_file)?;
    let rotated = client.rotate_agent_key(&agent.agent_id, &key.public_jwk()).await;
    let mut rotated = rotated.map_err(|error| {
        if !error.may_have_been_taken() {
            return Failure::from(error);
        }
        Failure::from(error).hint(if_in_doubt)
    })?;
    rotated.did = rotated.did.or(agent.did.clone());
    update_profiles(context, &rotated, key_file)?;
    Ok(rotated)
}
