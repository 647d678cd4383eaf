//! Checks that the trail agrees with the tenant's list and with the receipt, wherever two of them
//! state the same fact.
//!
//! The list is compared with its receipt in `receipt/binding.rs`, and a Proof-of-Mandate is
//! compared with its write in `write.rs`.

use std::cell::Cell;
use std::fmt::Display;

use jiff::Timestamp;

use super::chain::MAX_CLOCK_SKEW;
use super::facts::{ApprovalFacts, ExecutionFacts, RecordSnapshot};
use super::finding::{Finding, Party};
use super::history::ExecutionHistory;
use super::listed::ListedExecution;
use super::signed::SignedReceipt;
use crate::digest::{self, Hash};
use crate::model::ExecutionState;

type Agreement = Result<(), Finding>;

/// Compares what two sources state. Each method takes the name of the fact for the message, then
/// the first source's value, and then the second's. The methods differ in how they treat `None`.
pub(super) struct Comparison {
    parties: (Party, Party),
    /// The first fact that the first source states and the second omits.
    first_omitted: Cell<Option<&'static str>>,
}

impl Comparison {
    pub fn between(first: Party, second: Party) -> Self {
        Self { parties: (first, second), first_omitted: Cell::new(None) }
    }

    /// Requires equal values. `None` means "there is no such thing", and so agrees only with
    /// `None`.
    pub fn same<T>(&self, fact: &'static str, first: Option<&T>, second: Option<&T>) -> Agreement
    where
        T: PartialEq + Display + ?Sized,
    {
        if first == second {
            return Ok(());
        }
        let values = (first.map(T::to_string), second.map(T::to_string));
        Err(Finding::Disagreement { fact, parties: self.parties, values })
    }

    /// Requires equal values if both sources state one. `None` agrees with any value.
    pub fn same_if_stated<T>(
        &self,
        fact: &'static str,
        first: Option<&T>,
        second: Option<&T>,
    ) -> Agreement
    where
        T: PartialEq + Display + ?Sized,
    {
        match first {
            Some(_) => self.same_unless_omitted(fact, first, second),
            None => Ok(()),
        }
    }

    /// Like [`same`](Self::same), except that a value which only the second source omits is
    /// recorded in `first_omitted` and is not a disagreement.
    fn same_unless_omitted<T>(
        &self,
        fact: &'static str,
        first: Option<&T>,
        second: Option<&T>,
    ) -> Agreement
    where
        T: PartialEq + Display + ?Sized,
    {
        if first.is_some() && second.is_none() {
            self.note_omitted(fact);
            return Ok(());
        }
        self.same(fact, first, second)
    }

    fn same_value<T: PartialEq + Display>(
        &self,
        fact: &'static str,
        first: &T,
        second: &T,
    ) -> Agreement {
        self.same(fact, Some(first), Some(second))
    }

    fn same_token_hash(
        &self,
        fact: &'static str,
        first: Option<Hash>,
        second: Option<Hash>,
    ) -> Agreement {
        if first == second {
            return Ok(());
        }
        let first = first.as_ref().map(digest::to_text);
        let second = second.as_ref().map(digest::to_text);
        self.same(fact, first.as_ref(), second.as_ref())
    }

    /// Requires that `second` is present and within [`MAX_CLOCK_SKEW`] of `first`.
    fn same_time(
        &self,
        fact: &'static str,
        first: Timestamp,
        second: Option<Timestamp>,
    ) -> Agreement {
        match second {
            Some(second) if first.duration_since(second).abs() <= MAX_CLOCK_SKEW => Ok(()),
            _ => self.same(fact, Some(&first), second.as_ref()),
        }
    }

    /// Compares the version, the amount and the plant, where both sources state them. `facts` are
    /// the names that a message uses for those three.
    fn same_snapshot(
        &self,
        facts: [&'static str; 3],
        first: &RecordSnapshot,
        second: &RecordSnapshot,
    ) -> Agreement {
        let [version, amount, plant] = facts;
        self.same_if_stated(version, first.version.as_ref(), second.version.as_ref())?;
        self.same_if_stated(amount, first.amount.as_ref(), second.amount.as_ref())?;
        self.same_if_stated(plant, first.plant.as_ref(), second.plant.as_ref())
    }

    fn note_omitted(&self, fact: &'static str) {
        if self.first_omitted.get().is_none() {
            self.first_omitted.set(Some(fact));
        }
    }
}

/// Checks that the trail and the list agree, and returns the first fact that the trail states and
/// the list omits.
///
/// `is_up_to_date` is false if the execution may have advanced since its last readable event. Then
/// only the facts that never change are compared, and no omission is returned.
pub(super) fn trail_with_list(
    history: &ExecutionHistory,
    listed: &ListedExecution,
    is_up_to_date: bool,
) -> Result<Option<&'static str>, Finding> {
    let compare = Comparison::between(Party::Trail, Party::List);
    if history.has_beginning {
        compare.same_time("when it was asked for", history.began.at, listed.created_at)?;
    }
    compare_immutable_facts(&compare, &history.facts, listed)?;
    if !is_up_to_date {
        return Ok(None);
    }
    compare_latest_decision(&compare, &history.facts, &listed.facts)?;
    compare_approval(
        &compare,
        history.facts.approval.as_deref(),
        listed.facts.approval.as_deref(),
    )?;
    compare_state(&compare, &history.facts, &listed.facts)?;
    Ok(compare.first_omitted.get())
}

/// Compares the facts that never change once they are set.
fn compare_immutable_facts(
    compare: &Comparison,
    trail: &ExecutionFacts,
    listed: &ListedExecution,
) -> Agreement {
    if let (Some(trail), Some(list)) = (&trail.decision, &listed.facts.decision) {
        compare.same_if_stated("the agent", trail.agent.as_ref(), list.agent.as_ref())?;
        compare.same_value("the request's digest", &trail.request_digest, &list.request_digest)?;
        let record = trail.record.as_ref();
        compare.same_if_stated("the record", record, list.record.as_ref())?;
        compare.same_if_stated(
            "the record that was asked for",
            record,
            listed.asked_record.as_ref(),
        )?;
    }
    match (&trail.dispatch, &listed.facts.dispatch) {
        (Some(trail), Some(list)) => {
            compare.same_if_stated(
                "the dispatch event",
                trail.event_id.as_ref(),
                list.event_id.as_ref(),
            )?;
            compare.same_if_stated(
                "the mandate",
                trail.mandate_id.as_ref(),
                list.mandate_id.as_ref(),
            )?;
            let facts = ["the record's version at the dispatch", "the amount", "the plant"];
            compare.same_snapshot(facts, &trail.snapshot, &list.snapshot)?;
        }
        (Some(_), None) => compare.note_omitted("the dispatch"),
        (None, _) => {}
    }
    Ok(())
}

fn compare_latest_decision(
    compare: &Comparison,
    trail: &ExecutionFacts,
    list: &ExecutionFacts,
) -> Agreement {
    let (Some(trail), Some(list)) = (&trail.decision, &list.decision) else { return Ok(()) };
    compare.same_value("the decision's event", &trail.event_id, &list.event_id)?;
    compare.same_value("the decision", &trail.outcome, &list.outcome)?;
    compare.same_if_stated("the decision's reason", trail.reason.as_ref(), list.reason.as_ref())?;
    compare.same(
        "the mandate that decided",
        trail.mandate_id.as_ref(),
        list.mandate_id.as_ref(),
    )?;
    let facts = [
        "the record's version at the decision",
        "the amount at the decision",
        "the plant at the decision",
    ];
    compare.same_snapshot(facts, &trail.snapshot, &list.snapshot)
}

fn compare_approval(
    compare: &Comparison,
    trail: Option<&ApprovalFacts>,
    list: Option<&ApprovalFacts>,
) -> Agreement {
    compare.same(
        "the consent request",
        trail.map(|approval| &approval.consent_id),
        list.map(|approval| &approval.consent_id),
    )?;
    let (Some(trail), Some(list)) = (trail, list) else { return Ok(()) };
    compare.same_value("the approval's digest", &trail.digest, &list.digest)?;
    compare.same_unless_omitted(
        "the person who decided",
        trail.decided_by.as_ref(),
        list.decided_by.as_ref(),
    )?;
    compare.same_unless_omitted(
        "the approver's comment",
        trail.comment.as_ref(),
        list.comment.as_ref(),
    )?;
    if trail.is_approved && !list.is_approved {
        compare.note_omitted("when it was approved");
        return Ok(());
    }
    compare.same_value("whether it was approved", &trail.is_approved, &list.is_approved)
}

fn compare_state(compare: &Comparison, trail: &ExecutionFacts, list: &ExecutionFacts) -> Agreement {
    compare.same_value("the state", &trail.state, &list.state)?;
    // The event of a denial need not state its reason.
    if trail.state != ExecutionState::Denied || trail.state_reason.is_some() {
        compare.same(
            "the reason for the state",
            trail.state_reason.as_ref(),
            list.state_reason.as_ref(),
        )?;
    }
    compare.same_token_hash("the receipt", trail.receipt, list.receipt)
}

/// Checks that the trail and the receipt agree.
///
/// `is_complete` is false if an event that could not be read may belong to the execution. Then only
/// the facts that never change are compared.
pub(super) fn trail_with_receipt(
    history: &ExecutionHistory,
    receipt: &SignedReceipt,
    is_complete: bool,
) -> Agreement {
    let compare = Comparison::between(Party::Trail, Party::Receipt);
    let trail = &history.facts;
    if let Some(decision) = &trail.decision {
        compare.same_if_stated("the agent", decision.agent.as_ref(), Some(&receipt.agent))?;
        compare.same_value(
            "the request's digest",
            &decision.request_digest,
            &receipt.request_digest,
        )?;
        compare.same_if_stated("the record", decision.record.as_ref(), receipt.record.as_ref())?;
    }
    if let (Some(dispatch), Some(dispatched)) = (&trail.dispatch, history.dispatched) {
        compare.same_if_stated(
            "the dispatch event",
            dispatch.event_id.as_ref(),
            receipt.dispatch_event_id.as_ref(),
        )?;
        compare.same_if_stated(
            "the mandate",
            dispatch.mandate_id.as_ref(),
            receipt.mandate_id.as_ref(),
        )?;
        compare.same_if_stated(
            "the record's version at the dispatch",
            dispatch.snapshot.version.as_ref(),
            receipt.record_version.as_ref(),
        )?;
        if receipt.proof.is_some() {
            compare.same_token_hash("the Proof-of-Mandate", history.proof, receipt.proof)?;
        }
        if receipt.dispatched_at.is_some() {
            compare.same_time("when it was dispatched", dispatched.at, receipt.dispatched_at)?;
        }
    }
    if !is_complete {
        return Ok(());
    }

    if trail.dispatch.is_none() {
        return Err(Finding::NotOnTrail("it has a receipt, and the trail has no dispatch of it"));
    }
    compare.same_value("the state", &trail.state, &receipt.state)?;
    compare.same_token_hash("the receipt", trail.receipt, Some(receipt.hash))?;
    if receipt.approval.is_some() && trail.approved_by().is_none() {
        return Err(Finding::NotOnTrail("it was approved, and the trail has no approval of it"));
    }
    let on_trail = trail.approval.as_ref();
    let signed = receipt.approval.as_ref();
    compare.same(
        "the consent request",
        on_trail.map(|approval| &approval.consent_id),
        signed.map(|approval| &approval.consent_id),
    )?;
    compare.same(
        "the approval's digest",
        on_trail.map(|approval| &approval.digest),
        signed.map(|approval| &approval.digest),
    )?;
    compare.same("the person who decided", trail.approved_by(), receipt.approved_by())
}
