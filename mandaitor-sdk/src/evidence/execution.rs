//! All the evidence of one execution.

use jiff::Timestamp;

use super::facts::{Decision, Dispatch, Facts};
use super::finding::Finding;
use super::history::History;
use super::listed::Listed;
use super::signed::{ProofEvidence, SignedReceipt};
use crate::digest::Hash;

/// The parts are boxed, because an audit holds a hundred thousand of these in one vector.
#[derive(Clone, Debug)]
pub(crate) struct ExecutionEvidence {
    pub execution_id: String,
    /// What the events that could be read tell of it.
    pub history: Option<Box<History>>,
    /// Whether an event that could not be read may be one of its own.
    pub may_have_unread_events: bool,
    /// Its item in the tenant's list of executions.
    pub listed: Option<Box<Listed>>,
    /// The verified receipt that names it.
    pub receipt: Option<Box<SignedReceipt>>,
    /// The Proof-of-Mandate with the hash that [`proof_hash`](Self::proof_hash) gives.
    pub proof: Option<ProofEvidence>,
    /// The first thing that was found wrong while its evidence was being collected.
    pub problem: Option<Box<Finding>>,
}

impl ExecutionEvidence {
    pub fn new(execution_id: String) -> Self {
        Self {
            execution_id,
            history: None,
            may_have_unread_events: false,
            listed: None,
            receipt: None,
            proof: None,
            problem: None,
        }
    }

    pub fn add_problem(&mut self, problem: Finding) {
        self.problem.get_or_insert_with(|| Box::new(problem));
    }

    pub fn add_listed(&mut self, mut listed: Listed) {
        // The list usually repeats the trail, and keeping equal facts once saves a quarter of the memory.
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

    /// The Proof-of-Mandate that its receipt cites, or else the one that its dispatch carries.
    pub fn proof_hash(&self) -> Option<Hash> {
        let cited = self.receipt.as_ref().and_then(|receipt| receipt.proof);
        cited.or_else(|| self.history.as_ref()?.proof)
    }

    /// The signed time if there is one, and else the trail's.
    pub fn dispatched_at(&self) -> Option<Timestamp> {
        let signed = self.receipt.as_ref().and_then(|receipt| receipt.dispatched_at);
        signed.or_else(|| Some(self.history.as_ref()?.dispatched?.at))
    }

    /// The unsigned facts, as the trail states them and then as the list does.
    pub fn unsigned(&self) -> impl Iterator<Item = &Facts> {
        let by_trail = self.history.iter().map(|history| &*history.facts);
        by_trail.chain(self.listed.iter().map(|listed| &*listed.facts))
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.unsigned().find_map(|facts| facts.decision.as_ref())
    }

    pub fn dispatch(&self) -> Option<&Dispatch> {
        self.unsigned().find_map(|facts| facts.dispatch.as_ref())
    }
}
