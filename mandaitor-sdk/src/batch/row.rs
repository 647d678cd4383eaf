//! What a batch records of one intent. This is format 1.
//!
//! The file is the row's latest execution with two more fields, so that a verifier reads it as it
//! is: `arguments`, as in the tenant's view, and `batch`. Without an execution it has only those.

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

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct BatchSection {
    format: u32,
    pub base_url: String,
    pub agent_did: String,
    pub tool: String,
    pub listed_at: Timestamp,
    /// As the journal has them. The last one is the row's own.
    pub attempts: Vec<Attempt>,
}

pub(super) enum RowParseError {
    Damaged,
    NewerFormat(u32),
}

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

    /// Takes in the intent as the journal now has it, where `own_key` names the row's attempt.
    ///
    /// The row keeps that attempt, every other execution that may still write, and its own earlier
    /// outcomes for their receipts. A denial has no receipt, and a row may be denied day after day.
    pub fn update(&mut self, intent: &Intent, own_key: &str) {
        let mut attempts = Vec::new();
        for earlier in &self.batch.attempts {
            if earlier.ending().is_some() && !earlier.is_denied_by_rule() {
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

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let mut batch = self.batch.clone();
        let mut execution = latest_execution_mut(&mut batch).and_then(Option::take);
        if let Some(execution) = &mut execution {
            let mut extra = Map::from(std::mem::take(&mut execution.extra));
            extra.retain(|name, _| name != "arguments" && name != "batch");
            execution.extra = extra.into();
        }
        let mut json =
            serde_json::to_vec(&RowJson { execution, arguments: &self.arguments, batch })?;
        json.push(b'\n');
        Ok(json)
    }

    pub fn from_json(json: &str) -> Result<Self, RowParseError> {
        let damaged = |_| RowParseError::Damaged;
        let mut fields = Map::from(serde_json::from_str::<StrictObject>(json).map_err(damaged)?);
        let mut take = |name| fields.remove(name).unwrap_or_default();
        let (arguments, batch) = (take("arguments"), take("batch"));
        match u32::deserialize(&batch["format"]).map_err(damaged)? {
            FORMAT => {}
            0 => return Err(RowParseError::Damaged),
            newer => return Err(RowParseError::NewerFormat(newer)),
        }
        let mut batch = BatchSection::deserialize(batch).map_err(damaged)?;
        let execution_id = batch.attempts.last().and_then(Attempt::execution_id);
        if !fields.is_empty() {
            let execution = Execution::deserialize(fields).map_err(damaged)?;
            let state = batch.attempts.last().and_then(Attempt::state);
            if (execution_id, state) != (Some(&execution.execution_id), Some(&execution.state)) {
                return Err(RowParseError::Damaged);
            }
            *latest_execution_mut(&mut batch).ok_or(RowParseError::Damaged)? = Some(execution);
        }
        Ok(Self { arguments: Map::deserialize(arguments).map_err(damaged)?, batch })
    }
}

fn latest_execution_mut(batch: &mut BatchSection) -> Option<&mut Option<Execution>> {
    match &mut batch.attempts.last_mut()?.acceptance {
        Acceptance::Taken(accepted) => Some(&mut accepted.execution),
        Acceptance::InDoubt(_) => None,
    }
}
