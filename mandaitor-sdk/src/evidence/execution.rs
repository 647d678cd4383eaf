//! Holds everything that the trail, the list and the tokens state about one execution.

use jiff::Timestamp;

use super::facts::{DecisionFacts, DispatchFacts, ExecutionFacts};
use super::finding::Finding;
use super::history::ExecutionHistory;
use super::listed::ListedExecution;
use super::signed::{ProofEvidence, SignedReceipt};
use crate::digest::Hash;

/// The evidence of one execution. The parts are boxed, because an audit can hold a hundred thousand
/// of these in one vector.
#[derive(Clone, Debug)]
pub(crate) struct ExecutionEvidence {
    pub execution_id: String,
    /// What the readable events state about the execution.
    pub history: Option<Box<ExecutionHistory>>,
    /// Whether an event that could not be read may belong to this execution.
    pub may_have_unreadable_events: bool,
    /// The execution's item in the tenant's list of executions.
    pub listed: Option<Box<ListedExecution>>,
    /// The verified receipt that names this execution.
    pub receipt: Option<Box<SignedReceipt>>,
    /// The Proof-of-Mandate for [`proof_hash`](Self::proof_hash). It is set just before judging.
    pub proof: Option<ProofEvidence>,
    /// The first problem that was found while the evidence was being collected.
    pub problem: Option<Box<Finding>>,
}

impl ExecutionEvidence {
    pub fn new(execution_id: String) -> Self {
        Self {
            execution_id,
            history: None,
            may_have_unreadable_events: false,
            listed: None,
            receipt: None,
            proof: None,
            problem: None,
        }
    }

    /// Records a problem, unless there is one already.
    pub fn add_problem(&mut self, problem: Finding) {
        self.problem.get_or_insert_with(|| Box::new(problem));
    }

    pub fn add_listed(&mut self, mut listed: ListedExecution) {
        // The list usually repeats the trail, and sharing equal facts saves a quarter of the
        // memory.
        if let Some(history) = &self.history
            && history.facts == listed.facts
        {
            listed.facts = history.facts.clone();
        }
        self.listed = Some(Box::new(listed));
    }

    pub fn add_receipt(&mut self, receipt: SignedReceipt) {
        match &self.receipt {
            None => self.receipt = Some(Box::new(receipt)),
            Some(first) if first.hash == receipt.hash => {}
            Some(_) => self.add_problem(Finding::Contradicted("it has two receipts".to_owned())),
        }
    }

    /// Returns the hash of the Proof-of-Mandate that the receipt cites, or else of the proof that
    /// the dispatch event carries.
    pub fn proof_hash(&self) -> Option<Hash> {
        let cited = self.receipt.as_ref().and_then(|receipt| receipt.proof);
        cited.or_else(|| self.history.as_ref()?.proof)
    }

    /// Returns the time of the dispatch from the receipt, or else from the trail.
    pub fn dispatched_at(&self) -> Option<Timestamp> {
        let signed = self.receipt.as_ref().and_then(|receipt| receipt.dispatched_at);
        signed.or_else(|| Some(self.history.as_ref()?.dispatched?.at))
    }

    /// Returns the trail's facts and then the list's, as far as they exist.
    pub fn unsigned_facts(&self) -> impl Iterator<Item = &ExecutionFacts> {
        let by_trail = self.history.iter().map(|history| &*history.facts);
        by_trail.chain(self.listed.iter().map(|listed| &*listed.facts))
    }

    pub fn decision(&self) -> Option<&DecisionFacts> {
        self.unsigned_facts().find_map(|facts| facts.decision.as_ref())
    }

    pub fn dispatch(&self) -> Option<&DispatchFacts> {
        self.unsigned_facts().find_map(|facts| facts.dispatch.as_ref())
    }
}
