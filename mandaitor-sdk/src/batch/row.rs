//! The content of a row's file, which records one intent of a batch. This is format 1.
//!
//! The file is the JSON of the row's latest execution, so that a verifier can read it like any
//! other, with two more fields: `arguments`, as in the tenant's view of an execution, and `batch`.
//! A row without an execution has only those two.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::journal::{Acceptance, Attempt, Intent};
use crate::model::{Execution, StrictObject, ToolRequest};

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq)]
pub(super) struct RowContents {
    pub arguments: Map<String, Value>,
    pub batch: BatchSection,
}

/// The `batch` object of a row's file. It is serialized, so its field names must not change.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct BatchSection {
    format: u32,
    pub base_url: String,
    pub agent_did: String,
    pub tool: String,
    /// When the run that created the file began.
    pub listed_at: Timestamp,
    /// The attempts, in the journal's format. The last one is the row's current attempt.
    pub attempts: Vec<Attempt>,
}

pub(super) enum RowParseError {
    Damaged,
    NewerFormat(u32),
}

/// The layout in which a row's file is written.
#[derive(Serialize)]
struct RowJson<'a> {
    #[serde(flatten)]
    execution: Option<Execution>,
    arguments: &'a Map<String, Value>,
    batch: BatchSection,
}

impl RowContents {
    pub fn new(
        base_url: &str,
        agent_did: &str,
        request: &ToolRequest,
        listed_at: Timestamp,
    ) -> Self {
        let batch = BatchSection {
            format: FORMAT,
            base_url: base_url.to_owned(),
            agent_did: agent_did.to_owned(),
            tool: request.tool().to_owned(),
            listed_at,
            attempts: Vec::new(),
        };
        Self { arguments: request.arguments().clone(), batch }
    }

    /// Updates the attempts from the journal's `intent`, in which `own_key` names the row's
    /// attempt.
    ///
    /// The row keeps that attempt, every other execution that may still write, and its own earlier
    /// outcomes for their receipts. Earlier denials by a rule are dropped, because they have no
    /// receipt and a row may be denied day after day.
    pub fn update(&mut self, intent: &Intent, own_key: &str) {
        let mut attempts = Vec::new();
        for earlier in &self.batch.attempts {
            if earlier.reported_outcome().is_some() && !earlier.is_denied_by_rule() {
                attempts.push(earlier.clone());
            }
        }
        for other in &intent.attempts {
            let is_kept = attempts.iter().any(|kept| kept.key() == other.key());
            if other.accepted().is_some() && !other.has_ended() && !is_kept {
                attempts.push(other.clone());
            }
        }
        if let Some(own) = intent.attempt(own_key) {
            attempts.retain(|other| other.key() != own_key);
            attempts.push(own.clone());
        }
        self.batch.attempts = attempts;
    }

    /// Serializes the row. The last attempt's execution is moved to the top level of the JSON.
    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let mut batch = self.batch.clone();
        let mut execution = latest_execution_mut(&mut batch).and_then(Option::take);
        if let Some(execution) = &mut execution {
            // Unknown fields from the API must not collide with the file's own two.
            let mut extra = Map::from(std::mem::take(&mut execution.extra));
            extra.retain(|name, _| name != "arguments" && name != "batch");
            execution.extra = extra.into();
        }
        let mut json =
            serde_json::to_vec(&RowJson { execution, arguments: &self.arguments, batch })?;
        json.push(b'\n');
        Ok(json)
    }

    /// Parses a row's file, and moves the top-level execution back into the last attempt. The file
    /// counts as damaged if those two disagree on the execution's id or state.
    pub fn from_json(json: &str) -> Result<Self, RowParseError> {
        let damaged = |_| RowParseError::Damaged;
        let mut fields = Map::from(serde_json::from_str::<StrictObject>(json).map_err(damaged)?);
        let arguments = fields.remove("arguments").unwrap_or_default();
        let batch = fields.remove("batch").unwrap_or_default();
        match u32::deserialize(&batch["format"]).map_err(damaged)? {
            FORMAT => {}
            0 => return Err(RowParseError::Damaged),
            newer => return Err(RowParseError::NewerFormat(newer)),
        }
        let mut batch = BatchSection::deserialize(batch).map_err(damaged)?;
        if !fields.is_empty() {
            let execution = Execution::deserialize(fields).map_err(damaged)?;
            let latest = batch.attempts.last().ok_or(RowParseError::Damaged)?;
            if latest.execution_id() != Some(&execution.execution_id)
                || latest.state() != Some(&execution.state)
            {
                return Err(RowParseError::Damaged);
            }
            let slot = latest_execution_mut(&mut batch).ok_or(RowParseError::Damaged)?;
            *slot = Some(execution);
        }
        Ok(Self { arguments: Map::deserialize(arguments).map_err(damaged)?, batch })
    }
}

/// Returns the `execution` field of the last attempt, if the API has accepted that attempt.
fn latest_execution_mut(batch: &mut BatchSection) -> Option<&mut Option<Execution>> {
    match &mut batch.attempts.last_mut()?.acceptance {
        Acceptance::Taken(accepted) => Some(&mut accepted.execution),
        Acceptance::InDoubt(_) => None,
    }
}
