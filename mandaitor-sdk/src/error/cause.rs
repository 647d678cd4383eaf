//! Wrappers for errors that come from other crates or from the caller's own code.

use std::sync::Arc;

/// An underlying error of any type. It is in an `Arc` so that the errors that contain it can be
/// cloned.
pub(crate) type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// The error for a [`Signer`](crate::Signer) to return when its failure is temporary, as when a KMS
/// throttles it. The client then tries again, whereas any other error from a signer ends the call.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TransientSignerError(Box<dyn std::error::Error + Send + Sync>);

impl TransientSignerError {
    /// Marks `cause` as temporary.
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}
