//! What happened to an execution, in order. The console draws all that it shows from this.

use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, ConsentStatus, Notification, Time};

use crate::domain::Tenant;
use crate::domain::decision::{Ruling, Verdict};
use crate::domain::rows::{Assessment, Dispatch, ExecutionRow, Phase};
use crate::sandbox::{ReadBack, RecordSnapshot};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DecisionPoint {
    Request,
    Approval,
    Write,
}

#[derive(Clone, Copy)]
pub(crate) struct Decision<'a> {
    pub occasion: DecisionPoint,
    pub at: Timestamp,
    pub reading: Option<&'a RecordSnapshot>,
    pub verdict: &'a Verdict,
    consent_id: Option<&'a str>,
}

pub(crate) enum HistoryEntry<'a> {
    Requested,
    /// Release 0.1.0 kept only the latest decision.
    NotKept,
    Decided(Decision<'a>),
    /// The agent had its response to the request.
    Answered,
    CardRaised(&'a Consent),
    Email(&'a Notification),
    CardClosed(&'a Consent),
    Dispatched(&'a Dispatch),
    ReadBack(ReadBack),
    /// It was denied by something other than a decision.
    Denied(&'a str),
    /// How it ended, or what it waits for.
    Now(&'a Phase),
}

impl Assessment {
    fn as_decision(&self, occasion: DecisionPoint) -> Decision<'_> {
        let Self { at, reading, verdict, consent_id } = self;
        Decision {
            occasion,
            at: *at,
            reading: reading.as_ref(),
            verdict,
            consent_id: consent_id.as_deref(),
        }
    }
}

impl ExecutionRow {
    /// Its own reading and verdict, as they would be kept.
    pub(super) fn assessment(&self, at: Timestamp) -> Assessment {
        let consent_id = self.current_consent_id().map(str::to_owned);
        Assessment { at, reading: self.reading.clone(), verdict: self.verdict.clone(), consent_id }
    }

    /// The consent request that its own verdict raised.
    fn current_consent_id(&self) -> Option<&str> {
        let is_asked = matches!(self.verdict.ruling, Ruling::Ask(_));
        Some(&self.approval.as_ref().filter(|_| is_asked)?.consent_id)
    }

    /// Oldest first. There is at least one.
    pub fn decisions(&self) -> Vec<Decision<'_>> {
        let mut decisions =
            Vec::from_iter(self.replaced.iter().map(|it| it.as_decision(DecisionPoint::Approval)));
        let own = Decision {
            occasion: DecisionPoint::Approval,
            at: self.decided_at,
            reading: self.reading.as_ref(),
            verdict: &self.verdict,
            consent_id: self.current_consent_id(),
        };
        decisions.push(own);
        if decisions[0].at == self.created_at {
            decisions[0].occasion = DecisionPoint::Request;
        }
        let before_the_write = match (&self.before_the_write, self.phase.attempt()) {
            (Some(differing), _) => Some(differing.as_decision(DecisionPoint::Write)),
            (None, Some(attempt)) if self.reading.as_ref() == Some(&attempt.reading) => {
                Some(Decision { occasion: DecisionPoint::Write, at: attempt.dispatched_at, ..own })
            }
            _ => None,
        };
        decisions.extend(before_the_write.map(|it| Decision { consent_id: None, ..it }));
        decisions
    }

    /// What was written, or else what was last decided on.
    pub fn latest_reading(&self) -> Option<&RecordSnapshot> {
        match self.phase.attempt() {
            Some(attempt) => Some(&attempt.reading),
            None => self.decisions().last()?.reading,
        }
    }
}

impl Tenant {
    pub fn history<'a>(
        &'a self,
        row: &'a ExecutionRow,
    ) -> Vec<(Option<Timestamp>, HistoryEntry<'a>)> {
        let time = |at: &Option<Time>| at.as_ref().and_then(Time::timestamp);
        let mut history = vec![(Some(row.created_at), HistoryEntry::Requested)];
        let decisions = row.decisions();
        if decisions[0].occasion != DecisionPoint::Request {
            history.push((None, HistoryEntry::NotKept));
        }
        for (index, decision) in decisions.iter().enumerate() {
            history.push((Some(decision.at), HistoryEntry::Decided(*decision)));
            let card = decision.consent_id.and_then(|id| self.consent(id).ok());
            history.extend(card.map(|card| (Some(decision.at), HistoryEntry::CardRaised(card))));
            if decision.occasion == DecisionPoint::Request {
                history.push((Some(decision.at), HistoryEntry::Answered));
            }
            let Some(card) = card else { continue };
            history
                .extend(card.notification.iter().map(|it| (time(&it.at), HistoryEntry::Email(it))));
            if card.status != Some(ConsentStatus::Pending) {
                let next = decisions.get(index + 1).map_or(row.updated_at, |next| next.at);
                history
                    .push((time(&card.decided_at).or(Some(next)), HistoryEntry::CardClosed(card)));
            }
        }
        if let Some(attempt) = row.phase.attempt() {
            history.push((Some(attempt.dispatched_at), HistoryEntry::Dispatched(attempt)));
            history.extend(
                attempt
                    .read_backs
                    .iter()
                    .map(|(at, seen)| (Some(*at), HistoryEntry::ReadBack(*seen))),
            );
        }
        let is_denied_by_decision =
            decisions.last().is_some_and(|it| matches!(it.verdict.ruling, Ruling::Deny(_)));
        if let (Phase::Denied { detail, .. }, false) = (&row.phase, is_denied_by_decision) {
            history.push((Some(row.updated_at), HistoryEntry::Denied(detail)));
        }
        history.push((
            row.state().is_final().then_some(row.updated_at),
            HistoryEntry::Now(&row.phase),
        ));
        history
    }
}
