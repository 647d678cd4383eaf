//! Creates, loads and rotates agents' key files, and keeps the profiles that name them up to date.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use mandaitor_sdk::model::Agent;
use mandaitor_sdk::secrecy::ExposeSecret;
use mandaitor_sdk::{AgentKey, ConfigError, Settings, TenantClient};

use crate::config::{Context, Home, Profile};
use crate::failure::{Failure, Result};
use crate::ui;

/// Generates a key and writes it to `path`, so that the key is on disk before anything is
/// registered with it. Fails if the file exists.
pub fn create_key(path: &Path) -> Result<AgentKey> {
    let key = AgentKey::generate().map_err(ConfigError::from)?;
    let pem = key.to_pem().map_err(ConfigError::from)?;
    mandaitor_sdk::internal::files::create_private(path, pem.expose_secret().as_bytes())
        .map_err(|error| Failure::cannot_write(path, &error))?;
    ui::note(&format!("Made a new key in {}.", path.display()));
    Ok(key)
}

/// Loads a private key, with the same checks and errors as for `MANDAITOR_AGENT_KEY_FILE`.
pub fn load_key(path: PathBuf) -> Result<AgentKey> {
    let mut settings = Settings::default();
    settings.agent_key_file = Some(path);
    Ok(settings.load_agent_key()?)
}

/// Points this machine's profiles of the agent at its new key, and tells the user what to set
/// wherever else the agent runs. The profiles stay as they are if `key_file` has no private key.
pub fn update_profiles(context: &Context, agent: &Agent, key_file: &Path) -> Result<()> {
    let has_private_key = key_file != Path::new("-") && load_key(key_file.to_owned()).is_ok();
    if has_private_key
        && let Some(did) = &agent.did
        && let Some(key_id) = &agent.key_id
        && let Ok(home) = Home::find()
    {
        for name in home.profile_names() {
            let Ok(stored) = home.profile(&name) else { continue };
            let Ok(Some(profile)) = stored.load() else { continue };
            if profile.agent_did.as_deref() == Some(did)
                && profile.is_for(&context.base_url().to_string())
            {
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
        ui::or_not_known(agent.key_id.as_ref())
    ));
    Ok(())
}

/// Returns the path for a new key, in the folder of the `old` one. The name has the time in it, so
/// that the old key is never overwritten.
pub fn next_key_file(old: &Path) -> PathBuf {
    old.with_file_name(format!("key-{}.pem", Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f")))
}

/// Creates a key in `key_file`, registers it as the agent's key, and updates this machine's
/// profiles.
///
/// `hint_if_in_doubt` becomes the failure's hint if the service may have accepted the key although
/// the call failed.
pub async fn rotate(
    context: &Context,
    client: &TenantClient,
    agent: &Agent,
    key_file: &Path,
    hint_if_in_doubt: &str,
) -> Result<Agent> {
    let key = create_key(key_file)?;
    let rotated = client.rotate_agent_key(&agent.agent_id, &key.public_jwk()).await;
    let mut rotated = rotated.map_err(|error| {
        if !error.may_have_been_taken() {
            return Failure::from(error);
        }
        Failure::from(error).hint(hint_if_in_doubt)
    })?;
    rotated.did = rotated.did.or(agent.did.clone());
    update_profiles(context, &rotated, key_file)?;
    Ok(rotated)
}
