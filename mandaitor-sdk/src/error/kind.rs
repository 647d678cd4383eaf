//! The causes that an [`Error`](crate::Error) can have.

use super::api::join_problems;
use super::{ApiError, BatchError, Cause, ConfigError, JournalError, ReceiptError};
use crate::model::Problem;

/// The cause of an [`Error`](crate::Error).
///
/// The cause alone does not say whether the request was accepted. Use
/// [`Error::next_step`](crate::Error::next_step) to decide what to do.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is missing or wrong. This call sent no request or change, although a read may have
    /// been needed to find that the tenant is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The request failed the SDK's own checks. This call sent nothing.
    #[error("the request is not valid: {}", join_problems(.0))]
    InvalidRequest(Vec<Problem>),
    /// The agent's [`Signer`](crate::Signer) failed, or returned no signature in time.
    #[error("the agent's signer could not sign")]
    Signing(#[source] Cause),
    /// The API, or a gateway in front of it, responded with an error status.
    #[error(transparent)]
    Api(#[from] Box<ApiError>),
    /// The connection failed, or no response arrived in time.
    #[error("no answer from {url}")]
    NoAnswer {
        /// The URL that was called.
        url: String,
        /// The underlying error.
        source: Cause,
    },
    /// The response was a redirect. The SDK follows none, because that would send credentials to
    /// another address.
    #[error("{url} redirects to {location:?}, which is not followed: check the base URL")]
    Redirect {
        /// The URL that was called.
        url: String,
        /// The `Location` that the redirect names.
        location: String,
    },
    /// The response does not have the form that the API documents.
    #[error("could not read the answer from {url}: {problem}")]
    Unreadable {
        /// The URL that was called.
        url: String,
        /// What is wrong, and where in the response.
        problem: Problem,
    },
    /// The wait ended while the execution was still in progress, which does not cancel it.
    /// [`Error::execution`](crate::Error::execution) returns it as it was last read. Pass its id to
    /// [`resume`](crate::AgentClient::resume).
    #[error("the execution has not finished yet")]
    Timeout,
    /// A call that handles many requests did not send this one, because it had stopped or because
    /// it only reads. An earlier call may have sent the request.
    #[error("this run did not send it")]
    NotSent,
    /// The receipt is invalid or missing, or could not be checked. This is never a reason to ask
    /// again: the write may well have happened.
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    /// The journal could not be used, or stopped the request to prevent a second write.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// The folder of a [`Batch`](crate::Batch) could not be used.
    #[error(transparent)]
    Batch(#[from] BatchError),
}
