//! The marks that this program leaves in a mandate's metadata and in the reason for a revocation.
//!
//! There is no state file. These marks are how a later run recognizes an unfinished replacement,
//! and tells a routine revocation from an emergency.

use mandaitor_sdk::model::Mandate;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The key in a replacement's metadata that names the mandate which it replaces.
pub const REPLACES: &str = "replaces";
/// The key in the metadata of a mandate that `tenant apply` made.
pub const TENANT_FILE: &str = "tenant_file";
/// How the reason begins when `mandates replace` revokes a mandate. The new one's id follows.
pub const REPLACED_BY: &str = "Replaced by ";
/// How the reason begins when `tenant apply` revokes a mandate.
pub const APPLIED: &str = "mandaitor tenant apply: ";
const MAX_REASON_CHARS: usize = 2000;

/// The value under [`TENANT_FILE`] in a mandate's metadata.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TenantFileMark {
    /// The name that the tenant file gives the approver.
    pub approver: String,
    /// The ids of the revoked or expired mandates that made the agent count as stopped when
    /// `--restore` created this one. `tenant::stop` ignores those mandates from then on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restores: Vec<String>,
}

/// Returns the id of the mandate that `new` was created to replace.
pub fn replaced_mandate_id(new: &Mandate) -> Option<&str> {
    new.metadata.as_ref()?.get(REPLACES)?.as_str()
}

/// Returns the mark that `tenant apply` left on the mandate, or `None` if it has no such mark.
pub fn tenant_file_mark(mandate: &Mandate) -> Option<TenantFileMark> {
    TenantFileMark::deserialize(mandate.metadata.as_ref()?.get(TENANT_FILE)?).ok()
}

/// Returns the command that finishes the replacement for which `new` was created, or `None` if
/// `new` replaces nothing.
pub fn command_that_finishes(new: &Mandate) -> Option<String> {
    let old = replaced_mandate_id(new)?;
    Some(match tenant_file_mark(new) {
        Some(_) => "`mandaitor tenant apply FILE`".to_owned(),
        None => format!("`mandaitor mandates replace {old}`"),
    })
}

/// Returns the metadata without this program's marks, so that a copy of the mandate can keep it.
pub fn foreign_metadata(metadata: Option<&Value>) -> Map<String, Value> {
    let mut metadata = metadata.and_then(Value::as_object).cloned().unwrap_or_default();
    metadata.remove(REPLACES);
    metadata.remove(TENANT_FILE);
    metadata
}

/// Cuts a reason to the length that the API accepts. The prefix that this program adds can push a
/// user's text over that limit.
pub fn truncate_reason(reason: &str) -> String {
    reason.chars().take(MAX_REASON_CHARS).collect()
}
