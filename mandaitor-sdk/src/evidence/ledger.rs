//! Collects the events, mandates and tokens of a pack or an export, and groups them by execution.
//!
//! Problems that show during collection, such as a broken chain or another tenant's event, are
//! recorded here. `verdict.rs` then judges each execution.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::chain::HashChain;
use super::event::{EventMeaning, TrailEvent};
use super::execution::ExecutionEvidence;
use super::finding::Finding;
use super::finding_log::{FindingLog, Location};
use super::history::{ExecutionHistory, ExecutionStep, TrailPoint};
use super::mandate::{MandateChange, MandateHistory};
use super::signed::ProofEvidence;
use super::tokens::{TokenIndex, TokenType};
use crate::digest::Hash;
use crate::error::Check;
use crate::model::Mandate;

/// Where the evidence comes from, which decides how complete it must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EvidenceSource {
    /// An evidence pack: one mandate and its own events, which have gaps between them.
    Pack,
    /// An audit export: all of a tenant's mandates, and an unbroken part of its trail. `has_list`
    /// says whether it includes the tenant's list of executions.
    Export { has_list: bool },
}

/// All the evidence of one pack or export.
///
/// Add the mandates first and the events next, in their order. Then call
/// [`end_trail`](Self::end_trail), and add the listed executions and the tokens.
#[derive(Debug)]
pub(crate) struct Ledger {
    pub source: EvidenceSource,
    /// The tenant that all evidence must belong to. If the caller names none, it is the first
    /// tenant that the evidence names.
    pub tenant_id: Option<String>,
    pub mandates: BTreeMap<String, MandateHistory>,
    pub chain: HashChain,
    pub tokens: TokenIndex,
    pub findings: FindingLog,
    executions: Vec<ExecutionEvidence>,
    index_by_id: HashMap<String, usize>,
    /// The position of the latest event that could not be read.
    last_unreadable: Option<u64>,
    /// The line or index of the event that carries the token most recently added. An export must
    /// list its tokens in the order of their events.
    last_carrier: Option<u64>,
}

impl Ledger {
    pub fn new(source: EvidenceSource, tenant_id: Option<String>) -> Self {
        Self {
            source,
            tenant_id,
            mandates: BTreeMap::new(),
            chain: HashChain::default(),
            tokens: TokenIndex::default(),
            findings: FindingLog::default(),
            executions: Vec::new(),
            index_by_id: HashMap::new(),
            last_unreadable: None,
            last_carrier: None,
        }
    }

    pub fn add_mandate(&mut self, location: Location, mandate: Mandate) {
        self.note_tenant(location, "mandate", mandate.tenant_id.as_deref());
        self.mandates.insert(mandate.mandate_id.to_string(), MandateHistory::new(mandate));
    }

    /// Adds a change to a mandate that precedes the first event of an export's trail.
    pub fn add_earlier_event(&mut self, location: Location, event: TrailEvent) {
        self.chain.check_earlier(&event, location);
        self.note_tenant(location, "event", event.tenant_id.as_deref());
        if matches!(event.meaning, EventMeaning::MandateChange { .. }) {
            self.apply_event(location, event);
        } else {
            let why = "this event does not change a mandate";
            self.findings.add(location, Finding::Malformed(why.to_owned()));
        }
    }

    /// Adds the trail's next event. A duplicate is checked as a part of the chain, but not applied.
    pub fn add_event(&mut self, location: Location, event: TrailEvent) {
        let is_repeated = self.chain.contains(&event);
        match self.source {
            EvidenceSource::Pack => self.chain.add_after_gap(&event, location),
            EvidenceSource::Export { .. } => self.chain.add_next(&event, location),
        }
        if is_repeated {
            return;
        }
        self.note_tenant(location, "event", event.tenant_id.as_deref());
        if let Some(hash) = event.token_hash() {
            self.tokens.add_carried(hash, location);
        }
        self.apply_event(location, event);
    }

    /// Applies an event to the execution or the mandate that it concerns.
    fn apply_event(&mut self, location: Location, event: TrailEvent) {
        let TrailEvent { event_type, mandate_id, at, meaning, .. } = event;
        let position = self.chain.length;
        match (meaning, at) {
            (EventMeaning::Step { execution_id, step }, Some(at)) => {
                self.apply_step(execution_id, *step, TrailPoint { at, position });
            }
            (EventMeaning::MandateChange { is_active, by, reason }, Some(at)) => {
                let by = by.map(|subject| *subject);
                let change = MandateChange { event_type, at, by, reason, is_active, position };
                self.apply_mandate_change(location, mandate_id.unwrap_or_default(), change);
            }
            (EventMeaning::Unreadable { execution_id }, _) => {
                self.note_unreadable_event(format!(
                    "an event of the type {event_type:?} cannot be read, so it may hide a write"
                ));
                if let Some(execution_id) = execution_id {
                    self.execution(execution_id).may_have_unreadable_events = true;
                }
            }
            _ => {}
        }
    }

    fn apply_step(&mut self, execution_id: String, step: ExecutionStep, point: TrailPoint) {
        let last_unreadable = self.last_unreadable;
        let execution = self.execution(execution_id);
        let Some(history) = &mut execution.history else {
            execution.history = Some(Box::new(ExecutionHistory::beginning_with(step, point)));
            return;
        };
        if last_unreadable.is_some_and(|unread| unread >= history.began.position) {
            execution.may_have_unreadable_events = true;
        }
        let possible = history.check_next(&step);
        history.apply(step, point);
        // An event that could not be read may be the step that seems to be missing.
        if let Err(impossible) = possible
            && !execution.may_have_unreadable_events
        {
            execution.add_problem(impossible);
        }
    }

    fn apply_mandate_change(
        &mut self,
        location: Location,
        mandate_id: String,
        change: MandateChange,
    ) {
        match self.mandates.get_mut(&mandate_id) {
            Some(mandate) => mandate.changes.push(change),
            None if self.source == EvidenceSource::Pack => {}
            None => self.findings.add(location, Finding::MandateMissing(mandate_id)),
        }
    }

    /// Records that an event could not be read, which leaves the `events` check unchecked.
    pub fn note_unreadable_event(&mut self, why: impl Into<String>) {
        self.last_unreadable = Some(self.chain.length);
        self.findings.add_unchecked(Check::Events, why);
    }

    /// Reports the chain's breaks, or that the chain cannot be checked. Call it after the last
    /// event.
    pub fn end_trail(&mut self) {
        self.chain.finish();
        if self.chain.is_checkable {
            self.findings.append(&mut self.chain.breaks);
        } else if self.chain.length == 0 {
            self.note_unreadable_event("there are no events to account for the writes by");
        } else {
            let why = "no event's hash recomputes, so the hashes are made in an unknown way";
            self.findings.add_unchecked(Check::Chain, why);
        }
    }

    /// Returns the time of the trail's last event.
    pub fn head_time(&self) -> Option<Timestamp> {
        self.chain.last.as_ref()?.at
    }

    /// Adds the next entry of the list of tokens, and checks that an event carries the same token.
    pub fn add_token(&mut self, location: Location, hash: Hash, token_type: TokenType) {
        self.tokens.add_listed(hash, token_type);
        match self.tokens.carrier_of(&hash) {
            Some(event) => {
                if self.source != EvidenceSource::Pack && event.number < self.last_carrier {
                    let why = "this token is not in the place that it has on the trail";
                    self.findings.add(location, Finding::OutOfOrder(why.to_owned()));
                }
                self.last_carrier = event.number;
            }
            // An event that could not be read may carry the token.
            None if self.last_unreadable.is_some() => {}
            None => self.findings.add(location, Finding::NotOnTrail("no event carries this token")),
        }
    }

    /// Returns the evidence of an execution, creating an empty entry for a new id.
    pub fn execution(&mut self, execution_id: String) -> &mut ExecutionEvidence {
        let index = *self.index_by_id.entry(execution_id).or_insert_with_key(|execution_id| {
            self.executions.push(ExecutionEvidence::new(execution_id.clone()));
            self.executions.len() - 1
        });
        &mut self.executions[index]
    }

    /// Removes and returns the executions, in the order in which they first appeared.
    ///
    /// If any event could not be read, each execution that lacks its first or last step is marked,
    /// because that event may be the missing step.
    pub fn take_executions(&mut self) -> Vec<ExecutionEvidence> {
        self.index_by_id = HashMap::new();
        let mut executions = std::mem::take(&mut self.executions);
        if self.last_unreadable.is_some() {
            for execution in &mut executions {
                if !execution.history.as_ref().is_some_and(|history| history.is_start_to_end()) {
                    execution.may_have_unreadable_events = true;
                }
            }
        }
        executions
    }

    /// Returns the evidence to use for any write whose Proof-of-Mandate is not found.
    ///
    /// The proof normally counts as missing. It counts as unchecked instead if the service seems to
    /// hash proofs in an unknown way. That is assumed if some event could not be read, and the list
    /// of tokens has proofs but none whose hash is in `cited`. `cited` has the hashes by which the
    /// writes refer to their proofs.
    pub fn absent_proof(&self, mut cited: impl Iterator<Item = Hash>) -> ProofEvidence {
        let is_proof = |hash| self.tokens.type_of(&hash) == Some(TokenType::Proof);
        if self.last_unreadable.is_some() && self.tokens.has_a_proof() && !cited.any(is_proof) {
            let why = "no receipt's pom_digest is the digest of a Proof-of-Mandate";
            return ProofEvidence::unusable(Finding::unrecognized(Check::Proofs, why));
        }
        ProofEvidence::unusable(Finding::ProofMissing)
    }

    /// Excludes an execution's tokens from [`note_missing_tokens`](Self::note_missing_tokens),
    /// because the execution's own verdict reports a missing token.
    pub fn stop_expecting_tokens_of(&mut self, execution: &ExecutionEvidence) {
        if let Some(history) = &execution.history {
            for hash in history.proof.iter().chain(&history.facts.receipt) {
                self.tokens.stop_expecting(hash);
            }
        }
    }

    /// Adds a finding for each event whose token is not in the list of tokens.
    pub fn note_missing_tokens(&mut self) {
        for event in self.tokens.events_without_their_token() {
            self.findings.add(event, Finding::TokenMissing);
        }
    }

    /// Fails if `named` is not the ledger's tenant. `what` is the kind of evidence, for the
    /// message.
    pub fn check_tenant(&self, what: &'static str, named: &str) -> Result<(), Finding> {
        match &self.tenant_id {
            Some(own) if own != named => {
                Err(Finding::WrongTenant { what, found: named.to_owned(), required: own.clone() })
            }
            _ => Ok(()),
        }
    }

    /// Adopts `named` as the ledger's tenant if there is none yet, and records a mismatch.
    fn note_tenant(&mut self, location: Location, what: &'static str, named: Option<&str>) {
        let Some(named) = named else { return };
        self.tenant_id.get_or_insert_with(|| named.to_owned());
        if let Err(finding) = self.check_tenant(what, named) {
            self.findings.add(location, finding);
        }
    }
}
