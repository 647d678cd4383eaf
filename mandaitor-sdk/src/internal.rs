//! What the `mandaitor` command and the mock share with the SDK. It is no part of the public API
//! and may change in any release, which is why the three crates pin each other's exact version.

// The command and the SDK read the same settings and keep files in the same folders.
pub use crate::batch::WORK_FOLDER;
pub use crate::home::Folders;
pub use crate::settings::read_variable;

// The command checks a list's rows against a tool's schema, as the `llm` module does with a
// language model's arguments.
#[cfg(feature = "llm")]
pub use crate::llm::schema::{PURPOSE, Schema};

// Rules and wire shapes that the mock enforces, or that the command shows before it acts.
pub use crate::model::list::Page;
pub use crate::model::mandate::{
    KILL_SWITCH_REASON_PREFIX, parse_release_resource, release_resource,
};
pub use crate::model::mandate_rules::{
    first_matching_action, is_person_subject_id, unknown_fields, why_action_is_not_granted,
    why_not_valid_at,
};
pub use crate::model::problem::ErrorBody;
pub use crate::model::request::{is_valid_idempotency_key, normalize_requisition};
pub use crate::model::tenant_execution::ApprovalChoice;
pub use crate::receipt::did_web::issuer_of;

// `mandaitor login` asks each identity provider for the token that the SDK reads a subject id from.
pub use crate::tenant::provider::{
    AudienceParameter, IdentityProvider, OTHER_PROVIDER, PROVIDERS, TokenKind,
};

// Helpers that must behave alike in all three crates.
pub use crate::parallel::map_in_order;
pub use crate::text::escape::visible_json;
pub use crate::text::value::{format_money, format_value};
pub use crate::transport::base_url::is_loopback;
pub use crate::transport::connection::http_client;

/// Outcomes and next steps as sentences, which the command and the `llm` module both show.
pub mod advice {
    pub use crate::advice::{
        StepPhrases, at_time_or, error_with_root_cause, origin_note, outcome_summary,
    };
}

/// Atomic, private and durable files.
pub mod files {
    pub use crate::files::{
        create_private, create_private_dir, is_os_metadata_file, lock, read_text, replace_private,
        sync, sync_folder_of,
    };
}

/// Parsers that the fuzz targets call directly.
pub mod fuzzing {
    pub use crate::model::pattern::pattern_covers;
    pub use crate::receipt::did_web::did_web_url;
}

/// Splitting and assembling signed tokens.
pub mod jws {
    pub use crate::jws::{UnsignedToken, sha256_base64url, unverified_claims, unverified_header};
}

/// Removes the chosen journal entries together with their deliveries, for a mock tenant that starts
/// afresh.
pub async fn erase_entries(
    journal: &crate::Journal,
    chosen: impl Fn(&crate::Entry) -> bool,
) -> Result<usize, crate::JournalError> {
    journal.erase(chosen).await
}

/// Returns every check that a pack cannot make for one of its receipts, each with the reason.
/// `ReceiptVerifier::verify_evidence` reports only the first.
pub async fn unchecked_in_pack(
    pack: &crate::evidence::Pack,
    token: &str,
    receipt: &crate::VerifiedReceipt,
    verifier: &crate::ReceiptVerifier,
) -> Result<Vec<(crate::error::Check, String)>, crate::ReceiptError> {
    pack.unchecked_for(token, receipt, verifier).await
}
