//! Where a request stands, with its receipt checked.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Execution, ExecutionState, StateReason};
use crate::{Asked, Error, ErrorKind, NextStep, Origin, Result, VerifiedReceipt};

/// Where a request came to rest, with its receipt checked wherever one is promised.
///
/// It serializes as its [`Report`], with the variant's name under `outcome`. It cannot be read
/// back, because only a verifier makes a [`VerifiedReceipt`].
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[must_use = "a denial or failure is an outcome, not an error"]
pub enum Outcome {
    /// The operation was applied, and the receipt proves it.
    Succeeded(Report<VerifiedReceipt>),
    /// A person must approve. Call [`resume`](crate::AgentClient::resume) later.
    AwaitingApproval(Report),
    /// This execution wrote nothing, and never will.
    Denied(Report),
    /// The target did not apply this execution's write. There is a receipt unless the write was
    /// never sent.
    Failed(Report<Option<VerifiedReceipt>>),
    /// The write may have happened. Do not ask again: Mandaitor reads it back for about 41 hours.
    Unknown(Report),
    /// A person declared it `SUCCEEDED` or `FAILED`. Nothing signed supports that.
    ResolvedByOperator(Report),
}

/// Where a request stands now, for a caller who does not wait for it to come to rest.
#[derive(Clone, Debug)]
#[must_use = "a denial or failure is an outcome, not an error"]
pub enum Progress {
    /// It was taken, and is still under way. Call [`poll`](crate::AgentClient::poll) or
    /// [`resume`](crate::AgentClient::resume) with its id.
    InFlight(Report),
    /// It has come to rest.
    AtRest(Outcome),
}

/// An execution, and what the client knows about it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report<Receipt = ()> {
    /// The execution, as the API gave it.
    pub execution: Execution,
    /// Its verified receipt, in the outcomes that have one.
    pub receipt: Receipt,
    /// Whether this call made it.
    pub origin: Origin,
    /// What to do now.
    pub next_step: NextStep,
    /// What was asked for, unless it was read by its id and the journal does not have it.
    pub asked: Option<Asked>,
    /// With a `PRECONDITION_FAILED` denial: this agent's own earlier success for the same intent,
    /// if the journal has one.
    pub earlier_success: Option<EarlierSuccess>,
}

/// A success in the journal's history.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EarlierSuccess {
    /// The execution that applied the operation.
    pub execution_id: String,
    /// When it was asked for.
    pub asked_at: Timestamp,
}

/// Gives `$body` the report of any outcome, whatever the type of its receipt.
macro_rules! with_report {
    ($outcome:expr, $report:ident => $body:expr) => {
        match $outcome {
            Outcome::Succeeded($report) => $body,
            Outcome::Failed($report) => $body,
            Outcome::AwaitingApproval($report)
            | Outcome::Denied($report)
            | Outcome::Unknown($report)
            | Outcome::ResolvedByOperator($report) => $body,
        }
    };
}

impl Outcome {
    /// The execution, whatever became of it.
    pub fn execution(&self) -> &Execution {
        with_report!(self, report => &report.execution)
    }

    /// The verified receipt, if the outcome has one.
    pub fn receipt(&self) -> Option<&VerifiedReceipt> {
        match self {
            Self::Succeeded(report) => Some(&report.receipt),
            Self::Failed(report) => report.receipt.as_ref(),
            _ => None,
        }
    }

    /// Whether this call made the execution.
    pub fn origin(&self) -> Origin {
        with_report!(self, report => report.origin)
    }

    /// What to do now.
    pub fn next_step(&self) -> NextStep {
        with_report!(self, report => report.next_step)
    }

    /// The report of any variant, for code that treats them alike.
    pub fn into_report(self) -> Report<Option<VerifiedReceipt>> {
        let receipt = self.receipt().cloned();
        with_report!(self, report => report.with_receipt(receipt))
    }

    /// `report` is of an execution at rest, with the receipt that it is promised.
    pub(crate) fn of(mut report: Report<Option<VerifiedReceipt>>) -> Self {
        let is_declared = report.execution.state_reason == StateReason::ResolvedByOperator;
        match (report.execution.state.clone(), report.receipt.take()) {
            (ExecutionState::Succeeded, Some(receipt)) => {
                Self::Succeeded(report.with_receipt(receipt))
            }
            (ExecutionState::Succeeded | ExecutionState::Failed, None) if is_declared => {
                Self::ResolvedByOperator(report.with_receipt(()))
            }
            (ExecutionState::Failed, receipt) => Self::Failed(report.with_receipt(receipt)),
            (ExecutionState::Denied, _) => Self::Denied(report.with_receipt(())),
            (ExecutionState::AwaitingApproval, _) => {
                Self::AwaitingApproval(report.with_receipt(()))
            }
            _ => Self::Unknown(report.with_receipt(())),
        }
    }
}

impl Progress {
    /// Takes the result of any call that waits, and makes a value of its timeout.
    pub fn from_result(result: Result<Outcome>) -> Result<Self> {
        let error = match result {
            Ok(outcome) => return Ok(Self::AtRest(outcome)),
            Err(error) => error,
        };
        let (ErrorKind::Timeout, Some(execution)) = (error.kind(), error.execution()) else {
            return Err(error);
        };
        Ok(Self::InFlight(Report {
            execution: execution.clone(),
            receipt: (),
            origin: error.origin().unwrap_or(Origin::Read),
            next_step: error.next_step(),
            asked: error.asked().cloned(),
            earlier_success: None,
        }))
    }

    /// The reverse of [`from_result`](Self::from_result).
    pub(crate) fn into_result(self) -> Result<Outcome> {
        match self {
            Self::AtRest(outcome) => Ok(outcome),
            Self::InFlight(Report { execution, origin, asked, .. }) => {
                let timeout = Error::from(ErrorKind::Timeout).with_execution(execution);
                Err(timeout.with_origin(origin, asked))
            }
        }
    }

    /// The execution as it was last read.
    pub fn execution(&self) -> &Execution {
        match self {
            Self::InFlight(report) => &report.execution,
            Self::AtRest(outcome) => outcome.execution(),
        }
    }

    pub(crate) fn origin(&self) -> Origin {
        match self {
            Self::InFlight(report) => report.origin,
            Self::AtRest(outcome) => outcome.origin(),
        }
    }

    /// The report of either variant, for code that treats them alike.
    pub fn into_report(self) -> Report<Option<VerifiedReceipt>> {
        match self {
            Self::InFlight(report) => report.with_receipt(None),
            Self::AtRest(outcome) => outcome.into_report(),
        }
    }
}

impl<Receipt> Report<Receipt> {
    pub(crate) fn with_receipt<Other>(self, receipt: Other) -> Report<Other> {
        let Self { execution, origin, next_step, asked, earlier_success, .. } = self;
        Report { execution, receipt, origin, next_step, asked, earlier_success }
    }
}
