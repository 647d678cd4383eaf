//! Validates and applies changes to a tenant's settings.

use serde_json::{Map, Value, json};

use super::refusal::Problems;
use super::{Refusal, Result, Tenant};

pub use super::rows::TenantSettings;

impl Tenant {
    fn set_settings(&mut self, settings: TenantSettings) -> Result<TenantSettings> {
        let mut problems = Problems::default();
        problems.require(
            settings.session_ttl_seconds > 0,
            "/session_ttl_seconds",
            "must be 1 or more",
        );
        problems.into_result()?;
        let stops_holding_writes = self.settings().hold_writes && !settings.hold_writes;
        self.data.config.settings = settings.clone();
        if stops_holding_writes {
            self.release_held_writes();
        }
        Ok(settings)
    }

    /// Merges `changes` into the settings, and returns the result.
    pub fn patch_settings(&mut self, changes: Map<String, Value>) -> Result<TenantSettings> {
        let mut merged = json!(self.settings());
        for (name, value) in changes {
            merged[name] = value;
        }
        let settings = serde_path_to_error::deserialize(merged);
        self.set_settings(settings.map_err(|error| Refusal::bad_request(error.to_string()))?)
    }
}
