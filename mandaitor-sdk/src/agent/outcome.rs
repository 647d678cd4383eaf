use jiff::Timestamp;

use crate::VerifiedReceipt;
use crate::model::Execution;

/// Where a request came to rest, with its receipt checked wherever one is promised.
#[derive(Clone, Debug)]
#[must_use = "a denial or failure is an outcome, not an error"]
pub enum Outcome {
    /// The operation was applied, and the receipt proves it.
    Succeeded(Report<VerifiedReceipt>),
    /// A person must approve. Call [`resume`](crate::AgentClient::resume) later.
    AwaitingApproval(Report),
    /// Nothing was written, and nothing will be.
    Denied(Report),
    /// The target did not apply it. There is a receipt unless the write was never sent.
    Failed(Report<Option<VerifiedReceipt>>),
    /// The write may have happened. Do not ask again: Mandaitor reads it back for about 41 hours.
    Unknown(Report),
    /// A person declared it `SUCCEEDED` or `FAILED`. Nothing signed supports that.
    ResolvedByOperator(Report),
}

/// An execution at rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report<Receipt = ()> {
    /// The execution, as the API gave it.
    pub execution: Execution,
    /// Its verified receipt, in the outcomes that have one.
    pub receipt: Receipt,
    /// Whether this call made it.
    pub origin: Origin,
}

/// How a call came by its execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// This call asked for it.
    New,
    /// It was read by its id.
    Read,
    /// The API knew the idempotency key already.
    KnownKey,
    /// The journal held the same intent, still open.
    Resumed {
        /// When it was first asked for.
        asked_at: Timestamp,
    },
    /// The journal held the same intent's success or rejection, from the last 24 hours.
    Replayed {
        /// When that outcome was first reported.
        ended_at: Timestamp,
    },
}

impl Outcome {
    /// The execution, whatever became of it.
    pub fn execution(&self) -> &Execution {
        self.parts().0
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
        self.parts().1
    }

    fn parts(&self) -> (&Execution, Origin) {
        match self {
            Self::Succeeded(Report { execution, origin, .. })
            | Self::Failed(Report { execution, origin, .. })
            | Self::AwaitingApproval(Report { execution, origin, .. })
            | Self::Denied(Report { execution, origin, .. })
            | Self::Unknown(Report { execution, origin, .. })
            | Self::ResolvedByOperator(Report { execution, origin, .. }) => (execution, *origin),
        }
    }
}
