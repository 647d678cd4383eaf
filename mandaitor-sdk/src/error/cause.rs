use std::sync::Arc;

pub(crate) type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// What a [`Signer`](crate::Signer) returns for a failure that may pass, such as a throttled KMS.
/// The call is then tried again.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct TransientSignerError(Box<dyn std::error::Error + Send + Sync>);

impl TransientSignerError {
    /// Marks `cause` as one that may pass.
    pub fn new(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}
