//! Replays the trail's events for one execution, and checks that their order is possible.

use std::sync::Arc;

use jiff::Timestamp;

use super::facts::{ApprovalFacts, DecisionFacts, DispatchFacts, ExecutionFacts};
use super::finding::Finding;
use crate::digest::Hash;
use crate::model::{ExecutionState, StateReason};

/// The change that one event makes to an execution.
pub(crate) enum ExecutionStep {
    Decided {
        decision: DecisionFacts,
        state: ExecutionState,
        state_reason: Option<StateReason>,
    },
    /// An approval is requested, granted or rejected.
    Approval(ApprovalFacts),
    Denied {
        reason: Option<StateReason>,
        detail: Option<String>,
    },
    Dispatched {
        dispatch: DispatchFacts,
        proof: Hash,
    },
    /// The write was sent, and its outcome is not known.
    Unknown,
    /// The write succeeded or failed.
    Ended {
        state: ExecutionState,
        receipt: Option<Hash>,
        why_no_receipt: Option<StateReason>,
    },
}

/// When an event happened, and its position in the trail, counted from 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TrailPoint {
    pub at: Timestamp,
    pub position: u64,
}

/// What the trail states about one execution.
#[derive(Clone, Debug)]
pub(crate) struct ExecutionHistory {
    /// The facts after the latest step. If the tenant's list states the same facts, its item shares
    /// this allocation.
    pub facts: Arc<ExecutionFacts>,
    /// Whether the earliest event seen is a decision. Every execution starts with a decision, so
    /// otherwise its first events are missing.
    pub has_beginning: bool,
    /// The earliest event seen.
    pub began: TrailPoint,
    pub ended_at: Option<Timestamp>,
    pub dispatched: Option<TrailPoint>,
    /// The hash of the Proof-of-Mandate that the dispatch event carries.
    pub proof: Option<Hash>,
    /// Why the execution was denied, as text.
    pub denial: Option<String>,
}

impl ExecutionStep {
    /// Whether the execution can have no further step.
    pub fn is_last(&self) -> bool {
        match self {
            Self::Decided { state, .. } => state.is_final(),
            Self::Denied { .. } | Self::Ended { .. } => true,
            _ => false,
        }
    }
}

impl ExecutionHistory {
    pub fn beginning_with(step: ExecutionStep, point: TrailPoint) -> Self {
        let mut history = Self {
            facts: Arc::new(ExecutionFacts::in_state(ExecutionState::AuthorizedNotExecuted)),
            has_beginning: matches!(step, ExecutionStep::Decided { .. }),
            began: point,
            ended_at: None,
            dispatched: None,
            proof: None,
            denial: None,
        };
        history.apply(step, point);
        history
    }

    /// Checks that `step` can follow the steps applied so far.
    pub fn check_next(&self, step: &ExecutionStep) -> Result<(), Finding> {
        let was_dispatched = self.dispatched.is_some();
        let out_of_order = |why: &str| Err(Finding::OutOfOrder(why.to_owned()));
        match step {
            ExecutionStep::Dispatched { .. } if was_dispatched => Err(Finding::WrittenTwice),
            ExecutionStep::Dispatched { .. }
                if self.facts.state == ExecutionState::AwaitingApproval =>
            {
                Err(Finding::NotApproved("it awaited an approval at its dispatch".to_owned()))
            }
            _ if self.facts.state.is_final() => out_of_order("it has an event after its end"),
            ExecutionStep::Unknown | ExecutionStep::Ended { .. } if was_dispatched => Ok(()),
            ExecutionStep::Unknown | ExecutionStep::Ended { .. } => {
                Err(Finding::NotOnTrail("it has an outcome, and no dispatch"))
            }
            _ if was_dispatched => out_of_order("it has an event that cannot follow its dispatch"),
            _ => Ok(()),
        }
    }

    /// Updates the history with `step`, whether or not the step is possible.
    pub fn apply(&mut self, step: ExecutionStep, point: TrailPoint) {
        if step.is_last() {
            self.ended_at = Some(point.at);
        }
        let facts = Arc::make_mut(&mut self.facts);
        match step {
            ExecutionStep::Decided { decision, state, state_reason } => {
                if state == ExecutionState::Denied {
                    facts.state_reason = state_reason;
                    self.denial = decision.reason.clone();
                }
                facts.state = state;
                facts.decision = Some(decision);
            }
            ExecutionStep::Approval(approval) => {
                // A rejected execution keeps waiting until a separate event denies it.
                facts.state = if approval.is_approved {
                    ExecutionState::AuthorizedNotExecuted
                } else {
                    ExecutionState::AwaitingApproval
                };
                facts.approval = Some(Box::new(approval));
            }
            ExecutionStep::Denied { reason, detail } => {
                facts.state = ExecutionState::Denied;
                facts.state_reason = reason;
                self.denial = detail;
            }
            ExecutionStep::Dispatched { dispatch, proof } => {
                facts.state = ExecutionState::Executing;
                facts.dispatch = Some(dispatch);
                self.dispatched = Some(point);
                self.proof = Some(proof);
            }
            ExecutionStep::Unknown => facts.state = ExecutionState::Unknown,
            ExecutionStep::Ended { state, receipt, why_no_receipt } => {
                facts.state = state;
                facts.state_reason = why_no_receipt;
                facts.receipt = receipt;
            }
        }
    }

    /// Whether the trail has both the execution's first step and its last.
    pub fn is_start_to_end(&self) -> bool {
        self.has_beginning && self.facts.state.is_final()
    }
}
