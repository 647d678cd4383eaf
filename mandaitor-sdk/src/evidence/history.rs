//! What the trail tells of one execution, step by step.

use std::sync::Arc;

use jiff::Timestamp;

use super::facts::{Approval, Decision, Dispatch, Facts};
use super::finding::Finding;
use crate::digest::Hash;
use crate::model::{ExecutionState, StateReason};

/// What one event does to an execution.
pub(crate) enum Step {
    Decided {
        decision: Decision,
        state: ExecutionState,
        state_reason: Option<StateReason>,
    },
    /// An approval is asked for, given or refused.
    Approval(Approval),
    Denied {
        reason: Option<StateReason>,
        detail: Option<String>,
    },
    Dispatched {
        dispatch: Dispatch,
        proof: Hash,
    },
    Unknown,
    Ended {
        state: ExecutionState,
        receipt: Option<Hash>,
        why_no_receipt: Option<StateReason>,
    },
}

/// When an event happened, and its place in the order of the trail.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub at: Timestamp,
    pub position: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct History {
    pub facts: Arc<Facts>,
    /// Whether its first event here is a decision, as the first event of an execution always is.
    pub has_beginning: bool,
    pub began: Moment,
    pub ended_at: Option<Timestamp>,
    pub dispatched: Option<Moment>,
    /// The hash of the token that its dispatch carries.
    pub proof: Option<Hash>,
    /// Why it was denied, in words.
    pub denial: Option<String>,
}

impl Step {
    /// Whether the execution can have no further step.
    pub fn is_last(&self) -> bool {
        match self {
            Self::Decided { state, .. } => state.is_final(),
            Self::Denied { .. } | Self::Ended { .. } => true,
            _ => false,
        }
    }
}

impl History {
    pub fn beginning_with(step: Step, moment: Moment) -> Self {
        let mut history = Self {
            facts: Arc::new(Facts::in_state(ExecutionState::AuthorizedNotExecuted)),
            has_beginning: matches!(step, Step::Decided { .. }),
            began: moment,
            ended_at: None,
            dispatched: None,
            proof: None,
            denial: None,
        };
        history.take(step, moment);
        history
    }

    /// Checks that `step` can follow the steps that have been taken.
    pub fn check_next(&self, step: &Step) -> Result<(), Finding> {
        let was_dispatched = self.dispatched.is_some();
        let out_of_order = |why: &str| Err(Finding::OutOfOrder(why.to_owned()));
        match step {
            Step::Dispatched { .. } if was_dispatched => Err(Finding::WrittenTwice),
            Step::Dispatched { .. } if self.facts.state == ExecutionState::AwaitingApproval => {
                Err(Finding::NotApproved("it awaited an approval at its dispatch".to_owned()))
            }
            _ if self.facts.state.is_final() => out_of_order("it has an event after its end"),
            Step::Unknown | Step::Ended { .. } if was_dispatched => Ok(()),
            Step::Unknown | Step::Ended { .. } => {
                Err(Finding::NotOnTrail("it has an outcome, and no dispatch"))
            }
            _ if was_dispatched => out_of_order("it has an event that cannot follow its dispatch"),
            _ => Ok(()),
        }
    }

    pub fn take(&mut self, step: Step, moment: Moment) {
        if step.is_last() {
            self.ended_at = Some(moment.at);
        }
        let facts = Arc::make_mut(&mut self.facts);
        match step {
            Step::Decided { decision, state, state_reason } => {
                if state == ExecutionState::Denied {
                    facts.state_reason = state_reason;
                    self.denial = decision.reason.clone();
                }
                facts.state = state;
                facts.decision = Some(decision);
            }
            Step::Approval(approval) => {
                // After a rejection it goes on waiting, until an event of its own denies it.
                facts.state = if approval.is_approved {
                    ExecutionState::AuthorizedNotExecuted
                } else {
                    ExecutionState::AwaitingApproval
                };
                facts.approval = Some(Box::new(approval));
            }
            Step::Denied { reason, detail } => {
                facts.state = ExecutionState::Denied;
                facts.state_reason = reason;
                self.denial = detail;
            }
            Step::Dispatched { dispatch, proof } => {
                facts.state = ExecutionState::Executing;
                facts.dispatch = Some(dispatch);
                self.dispatched = Some(moment);
                self.proof = Some(proof);
            }
            Step::Unknown => facts.state = ExecutionState::Unknown,
            Step::Ended { state, receipt, why_no_receipt } => {
                facts.state = state;
                facts.state_reason = why_no_receipt;
                facts.receipt = receipt;
            }
        }
    }

    /// Whether the trail has both its first step and its last.
    pub fn is_whole(&self) -> bool {
        self.has_beginning && self.facts.state.is_final()
    }
}
