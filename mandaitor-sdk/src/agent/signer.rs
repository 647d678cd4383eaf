use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use crate::KeyError;
use crate::model::{AgentDid, KeyId};

/// What [`Signer::sign`] returns.
pub type SignFuture<'a> = Pin<
    Box<
        dyn Future<Output = Result<Es256Signature, Box<dyn std::error::Error + Send + Sync>>>
            + Send
            + 'a,
    >,
>;

/// Signs with the agent's registered key, wherever that lives: implement it for a KMS or an HSM.
///
/// It is called once a session. The proofs on each request use a separate key in memory.
pub trait Signer: Send + Sync + 'static {
    /// Signs `message` with ECDSA on P-256 over SHA-256. `message` is not hashed yet.
    ///
    /// After a [`TransientSignerError`](crate::TransientSignerError), or when it takes longer than
    /// one attempt of a call may, it is called again. Any other error ends the call.
    fn sign<'a>(&'a self, message: &'a [u8]) -> SignFuture<'a>;
}

/// An ES256 signature: `r`, then `s`, 32 bytes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Es256Signature(pub [u8; 64]);

impl Es256Signature {
    /// Reads the ASN.1 DER form that most KMSs return.
    pub fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        let signature =
            p256::ecdsa::Signature::from_der(der).map_err(|_| KeyError::Cryptography)?;
        Ok(Self(signature.to_bytes().into()))
    }
}

/// The agent as it registered: its DID, its key's id, and what signs with that key.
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
    /// `signer` is an [`AgentKey`], or your own [`Signer`].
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
