//! The results of a request: [`Outcome`] for a call that waits, and [`Progress`] for one that does
//! not. Each variant carries a [`Report`].

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Execution, ExecutionState, StateReason};
use crate::{Asked, Error, ErrorKind, NextStep, Origin, Result, VerifiedReceipt};

/// The result of a request, with its receipt verified wherever there should be one.
///
/// Only [`Succeeded`](Self::Succeeded) proves that the operation was applied.
/// [`AwaitingApproval`](Self::AwaitingApproval) and [`Unknown`](Self::Unknown) can still change,
/// and the other variants are final. [`next_step`](Self::next_step) says what to do in each case.
///
/// An outcome serializes as its [`Report`], with the variant's name under `outcome`. It cannot be
/// deserialized, because only a verifier can make a [`VerifiedReceipt`].
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
#[must_use = "a denial or failure is an outcome, not an error"]
pub enum Outcome {
    /// The operation was applied, and the receipt proves it.
    Succeeded(Report<VerifiedReceipt>),
    /// A person must approve first, and nothing has been written yet. Call
    /// [`resume`](crate::AgentClient::resume) later.
    AwaitingApproval(Report),
    /// The request was denied, so this execution wrote nothing and never will.
    /// [`Execution::state_reason`] says why.
    Denied(Report),
    /// The request was allowed, but the target system did not apply the write. There is a receipt
    /// unless the write was never sent.
    Failed(Report<Option<VerifiedReceipt>>),
    /// The write may have happened, so do not ask again. Mandaitor keeps reading the record back
    /// for about 41 hours to find out. Call [`resume`](crate::AgentClient::resume) later.
    Unknown(Report),
    /// A person ended an `UNKNOWN` execution by declaring it `SUCCEEDED` or `FAILED`, and
    /// [`Execution::state`] says which. There is no receipt.
    ResolvedByOperator(Report),
}

/// The current state of a request, from a call that does not wait for an [`Outcome`].
///
/// [`submit`](crate::AgentClient::submit) and [`poll`](crate::AgentClient::poll) return this.
#[derive(Clone, Debug)]
#[must_use = "a denial or failure is an outcome, not an error"]
pub enum Progress {
    /// The API accepted the request, and the execution is still in progress. Call
    /// [`poll`](crate::AgentClient::poll) or [`resume`](crate::AgentClient::resume) with its id.
    InFlight(Report),
    /// The execution is final, awaits an approval, or is `UNKNOWN`.
    AtRest(Outcome),
}

/// An execution, together with what the client knows about it.
///
/// `Receipt` is [`VerifiedReceipt`] where there is always a receipt, an `Option` of that where
/// there may be one, and `()` where there is none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report<Receipt = ()> {
    /// The execution, as the API returned it.
    pub execution: Execution,
    /// The verified receipt, in the outcomes that have one.
    pub receipt: Receipt,
    /// Whether this call made the execution, or found one that already existed.
    pub origin: Origin,
    /// What the caller should do next.
    pub next_step: NextStep,
    /// The request's arguments and time. This is `None` if the execution was read by its id and the
    /// journal does not have its request.
    pub asked: Option<Asked>,
    /// After a `PRECONDITION_FAILED` denial, this agent's own earlier success with the same tool
    /// and arguments, if the journal has one. It shows that the operation was denied because it had
    /// already been applied.
    pub earlier_success: Option<EarlierSuccess>,
}

/// An earlier execution, found in the journal, that applied the same operation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EarlierSuccess {
    /// The execution that applied the operation.
    pub execution_id: String,
    /// When that execution was requested.
    pub asked_at: Timestamp,
}

/// Evaluates `$body` with the report of any outcome. A function cannot do this, because the reports
/// differ in their type of receipt.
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
    /// Returns the execution, whichever variant this is.
    pub fn execution(&self) -> &Execution {
        with_report!(self, report => &report.execution)
    }

    /// Returns the verified receipt, if the outcome has one.
    pub fn receipt(&self) -> Option<&VerifiedReceipt> {
        match self {
            Self::Succeeded(report) => Some(&report.receipt),
            Self::Failed(report) => report.receipt.as_ref(),
            _ => None,
        }
    }

    /// Returns whether this call made the execution, or found one that already existed.
    pub fn origin(&self) -> Origin {
        with_report!(self, report => report.origin)
    }

    /// Returns what the caller should do next.
    pub fn next_step(&self) -> NextStep {
        with_report!(self, report => report.next_step)
    }

    /// Converts the outcome into its report, for code that treats all variants alike.
    pub fn into_report(self) -> Report<Option<VerifiedReceipt>> {
        let receipt = self.receipt().cloned();
        with_report!(self, report => report.with_receipt(receipt))
    }

    /// Chooses the variant for `report`. Its execution must be [at rest](Execution::is_at_rest),
    /// and it must have a verified receipt if the execution promises one.
    pub(crate) fn from_report(mut report: Report<Option<VerifiedReceipt>>) -> Self {
        let is_resolved_by_operator =
            report.execution.state_reason == StateReason::ResolvedByOperator;
        match (report.execution.state.clone(), report.receipt.take()) {
            (ExecutionState::Succeeded, Some(receipt)) => {
                Self::Succeeded(report.with_receipt(receipt))
            }
            (ExecutionState::Succeeded | ExecutionState::Failed, None)
                if is_resolved_by_operator =>
            {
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
    /// Converts the result of a call that waits, such as
    /// [`execute_with`](crate::AgentClient::execute_with), so that running out of time is not an
    /// error.
    ///
    /// An outcome becomes [`AtRest`](Self::AtRest), and a [`Timeout`](ErrorKind::Timeout) that has
    /// an execution becomes [`InFlight`](Self::InFlight). Any other error is returned unchanged.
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

    /// Reverses [`from_result`](Self::from_result): an execution in flight becomes a timeout.
    pub(crate) fn into_result(self) -> Result<Outcome> {
        match self {
            Self::AtRest(outcome) => Ok(outcome),
            Self::InFlight(Report { execution, origin, asked, .. }) => {
                Err(Error::timeout(execution).with_origin(origin, asked))
            }
        }
    }

    /// Returns the execution as it was last read.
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

    /// Converts the progress into its report, for code that treats both variants alike.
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
