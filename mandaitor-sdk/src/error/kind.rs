use super::api::join_problems;
use super::{ApiError, BatchError, Cause, ConfigError, JournalError, ReceiptError};
use crate::model::Problem;

/// The cause of an [`Error`](crate::Error).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is missing or wrong. This call sent nothing.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The request failed the local checks. This call sent nothing.
    #[error("the request is not valid: {}", join_problems(.0))]
    InvalidRequest(Vec<Problem>),
    /// The agent's signer failed, or gave no signature in time.
    #[error("the agent's signer could not sign")]
    Signing(#[source] Cause),
    /// The API, or a gateway before it, answered with an error status.
    #[error(transparent)]
    Api(#[from] Box<ApiError>),
    /// No connection, or no answer on it in time.
    #[error("no answer from {url}")]
    NoAnswer {
        /// The URL that was called.
        url: String,
        /// What the connection did.
        source: Cause,
    },
    /// Redirects are not followed, because credentials would go with them.
    #[error("{url} redirects to {location:?}, which is not followed: check the base URL")]
    Redirect {
        /// The URL that was called.
        url: String,
        /// The `Location` that the redirect names.
        location: String,
    },
    /// The answer is not what the API documents.
    #[error("could not read the answer from {url}: {problem}")]
    Unreadable {
        /// The URL that was called.
        url: String,
        /// What is wrong, and where in the answer.
        problem: Problem,
    },
    /// The wait ended first. [`Error::execution`](crate::Error::execution) is the last state read; resume it by its id.
    #[error("the execution has not finished yet")]
    Timeout,
    /// One of many calls was not made, because the run had stopped or only reads.
    #[error("this run did not send it")]
    NotSent,
    /// The receipt is bad, missing or could not be checked. This is never a reason to ask again:
    /// the write may well have happened.
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    /// The journal stopped the request.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// A batch's folder stopped the request.
    #[error(transparent)]
    Batch(#[from] BatchError),
}
