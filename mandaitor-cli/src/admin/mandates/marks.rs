//! What this program writes into a mandate's metadata and into the reason for a revocation, so that a
//! later run knows who did what. There is no other state.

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

/// What stands under [`TENANT_FILE`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TenantFileMark {
    /// The file's name for the approver.
    pub approver: String,
    /// The revoked mandates in spite of which `--restore` made this one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restores: Vec<String>,
}

/// The id of the mandate that `new` was made to replace.
pub fn replaced_mandate_id(new: &Mandate) -> Option<&str> {
    new.metadata.as_ref()?.get(REPLACES)?.as_str()
}

/// `None` unless `tenant apply` made the mandate.
pub fn tenant_file_mark(mandate: &Mandate) -> Option<TenantFileMark> {
    TenantFileMark::deserialize(mandate.metadata.as_ref()?.get(TENANT_FILE)?).ok()
}

/// The command that goes on with the replacement for which `new` was made, if it was made for one.
pub fn command_that_finishes(new: &Mandate) -> Option<String> {
    let old = replaced_mandate_id(new)?;
    Some(match tenant_file_mark(new) {
        Some(_) => "`mandaitor tenant apply FILE`".to_owned(),
        None => format!("`mandaitor mandates replace {old}`"),
    })
}

/// The metadata that other programs have put on a mandate, for its copy.
pub fn foreign_metadata(metadata: Option<&Value>) -> Map<String, Value> {
    let mut metadata = metadata.and_then(Value::as_object).cloned().unwrap_or_default();
    metadata.remove(REPLACES);
    metadata.remove(TENANT_FILE);
    metadata
}

/// The API refuses a longer reason, and what this program puts before a person's words counts too.
pub fn truncate_reason(reason: &str) -> String {
    reason.chars().take(MAX_REASON_CHARS).collect()
}
