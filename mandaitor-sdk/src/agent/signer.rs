//! The agent's credentials, and the [`Signer`] trait that lets its key live outside the process.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use crate::KeyError;
use crate::model::{AgentDid, KeyId};

/// The future that [`Signer::sign`] returns.
pub type SignFuture<'a> = Pin<
    Box<
        dyn Future<Output = Result<Es256Signature, Box<dyn std::error::Error + Send + Sync>>>
            + Send
            + 'a,
    >,
>;

/// Signs with the agent's registered key. Implement this trait to keep the key in a KMS or an HSM.
///
/// The signer is called only to open a session. The DPoP proof on each request is signed with a
/// separate key in memory.
pub trait Signer: Send + Sync + 'static {
    /// Signs `message` with ECDSA on P-256 over SHA-256. `message` is not hashed yet.
    ///
    /// The client tries again if this returns a
    /// [`TransientSignerError`](crate::TransientSignerError) or exceeds the timeout for one
    /// attempt. Any other error fails the call that needed the session.
    fn sign<'a>(&'a self, message: &'a [u8]) -> SignFuture<'a>;
}

/// An ES256 signature: `r`, then `s`, 32 bytes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Es256Signature(pub [u8; 64]);

impl Es256Signature {
    /// Parses a signature in ASN.1 DER, the form that most KMSs return.
    pub fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        let signature =
            p256::ecdsa::Signature::from_der(der).map_err(|_| KeyError::Cryptography)?;
        Ok(Self(signature.to_bytes().into()))
    }
}

/// What an agent authenticates with: its DID, the id of its registered key, and a signer for that
/// key.
#[derive(Clone)]
pub struct AgentCredentials {
    pub(super) did: String,
    pub(super) key: RegisteredKey,
}

#[derive(Clone)]
pub(super) struct RegisteredKey {
    pub id: String,
    pub signer: Arc<dyn Signer>,
}

impl AgentCredentials {
    /// Creates the credentials. `signer` is an [`AgentKey`](crate::AgentKey) or your own
    /// [`Signer`].
    pub fn new(did: &AgentDid, key_id: &KeyId, signer: impl Signer) -> Self {
        Self { did: did.into(), key: RegisteredKey { id: key_id.into(), signer: Arc::new(signer) } }
    }
}

impl fmt::Debug for AgentCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentCredentials")
            .field("did", &self.did)
            .field("key_id", &self.key.id)
            .finish_non_exhaustive()
    }
}
