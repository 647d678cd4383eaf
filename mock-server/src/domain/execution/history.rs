//! Reconstructs what happened to an execution, in order, for the console's timeline.

use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, ConsentStatus, Notification, Time};

use crate::domain::Tenant;
use crate::domain::decision::{Ruling, Verdict};
use crate::domain::rows::{Assessment, Dispatch, ExecutionRow, Phase};
use crate::sandbox::{ReadBack, RecordSnapshot};

/// The step at which an execution was decided.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DecisionPoint {
    Request,
    Approval,
    Write,
}

/// One of an execution's decisions, borrowed from its row.
#[derive(Clone, Copy)]
pub(crate) struct Decision<'a> {
    pub point: DecisionPoint,
    pub at: Timestamp,
    pub reading: Option<&'a RecordSnapshot>,
    pub verdict: &'a Verdict,
    /// The consent request that this decision raised, if any.
    consent_id: Option<&'a str>,
}

/// One step in an execution's history.
pub(crate) enum HistoryEntry<'a> {
    Requested,
    /// The decision on the request is missing, because release 0.1.0 stored only the latest
    /// decision.
    DecisionNotStored,
    Decided(Decision<'a>),
    /// The request was answered with the first decision. The agent may not have received it.
    Answered,
    CardRaised(&'a Consent),
    Email(&'a Notification),
    CardClosed(&'a Consent),
    Dispatched(&'a Dispatch),
    ReadBack(ReadBack),
    /// The execution was denied for this reason by something other than a decision, such as a
    /// rejection.
    Denied(&'a str),
    /// The current phase: how the execution ended, or what it waits for.
    CurrentPhase(&'a Phase),
}

impl Assessment {
    fn as_decision(&self, point: DecisionPoint) -> Decision<'_> {
        let Self { at, reading, verdict, consent_id } = self;
        Decision {
            point,
            at: *at,
            reading: reading.as_ref(),
            verdict,
            consent_id: consent_id.as_deref(),
        }
    }
}

impl ExecutionRow {
    /// Returns a copy of the current reading and verdict, to be kept in the history.
    pub(super) fn assessment(&self, at: Timestamp) -> Assessment {
        let consent_id = self.current_consent_id().map(str::to_owned);
        Assessment { at, reading: self.reading.clone(), verdict: self.verdict.clone(), consent_id }
    }

    /// Returns the id of the consent request that the current verdict raised, if it raised one.
    fn current_consent_id(&self) -> Option<&str> {
        match (&self.verdict.ruling, &self.approval) {
            (Ruling::Ask(_), Some(approval)) => Some(&approval.consent_id),
            _ => None,
        }
    }

    /// Returns the execution's decisions, oldest first. There is always at least one.
    pub fn decisions(&self) -> Vec<Decision<'_>> {
        let mut decisions: Vec<_> = self
            .replaced
            .iter()
            .map(|earlier| earlier.as_decision(DecisionPoint::Approval))
            .collect();
        let current = Decision {
            point: DecisionPoint::Approval,
            at: self.decided_at,
            reading: self.reading.as_ref(),
            verdict: &self.verdict,
            consent_id: self.current_consent_id(),
        };
        decisions.push(current);
        if decisions[0].at == self.created_at {
            decisions[0].point = DecisionPoint::Request;
        }
        let before_the_write = match (&self.before_the_write, self.phase.dispatch()) {
            (Some(differing), _) => Some(differing.as_decision(DecisionPoint::Write)),
            (None, Some(attempt)) if self.reading.as_ref() == Some(&attempt.reading) => {
                Some(Decision { point: DecisionPoint::Write, at: attempt.dispatched_at, ..current })
            }
            _ => None,
        };
        if let Some(decision) = before_the_write {
            decisions.push(Decision { consent_id: None, ..decision });
        }
        decisions
    }

    /// Returns the record as it was read for the write, or else for the latest decision.
    pub fn latest_reading(&self) -> Option<&RecordSnapshot> {
        match self.phase.dispatch() {
            Some(attempt) => Some(&attempt.reading),
            None => self.decisions().last()?.reading,
        }
    }
}

impl Tenant {
    /// Returns the steps of an execution in order, each with its time if it has one.
    pub fn history<'a>(
        &'a self,
        row: &'a ExecutionRow,
    ) -> Vec<(Option<Timestamp>, HistoryEntry<'a>)> {
        let time = |at: &Option<Time>| at.as_ref().and_then(Time::timestamp);
        let mut history = vec![(Some(row.created_at), HistoryEntry::Requested)];
        let decisions = row.decisions();
        if decisions[0].point != DecisionPoint::Request {
            history.push((None, HistoryEntry::DecisionNotStored));
        }
        for (index, decision) in decisions.iter().enumerate() {
            history.push((Some(decision.at), HistoryEntry::Decided(*decision)));
            let card = decision.consent_id.and_then(|id| self.consent(id).ok());
            if let Some(card) = card {
                history.push((Some(decision.at), HistoryEntry::CardRaised(card)));
            }
            if decision.point == DecisionPoint::Request {
                history.push((Some(decision.at), HistoryEntry::Answered));
            }
            let Some(card) = card else { continue };
            if let Some(email) = &card.notification {
                history.push((time(&email.at), HistoryEntry::Email(email)));
            }
            if card.status != Some(ConsentStatus::Pending) {
                // A card that expired or was superseded has no `decided_at`. It is shown as closed
                // at the next decision, or else at the execution's last update.
                let next_change = decisions.get(index + 1).map_or(row.updated_at, |next| next.at);
                let closed_at = time(&card.decided_at).unwrap_or(next_change);
                history.push((Some(closed_at), HistoryEntry::CardClosed(card)));
            }
        }
        if let Some(attempt) = row.phase.dispatch() {
            history.push((Some(attempt.dispatched_at), HistoryEntry::Dispatched(attempt)));
            for &(at, seen) in &attempt.read_backs {
                history.push((Some(at), HistoryEntry::ReadBack(seen)));
            }
        }
        let is_denied_by_decision =
            decisions.last().is_some_and(|last| matches!(last.verdict.ruling, Ruling::Deny(_)));
        if let Phase::Denied { detail, .. } = &row.phase
            && !is_denied_by_decision
        {
            history.push((Some(row.updated_at), HistoryEntry::Denied(detail)));
        }
        let ended_at = row.state().is_final().then_some(row.updated_at);
        history.push((ended_at, HistoryEntry::CurrentPhase(&row.phase)));
        history
    }
}
