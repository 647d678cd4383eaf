//! The server's signing keys, and helpers for secrets.
//!
//! One RSA key signs receipts and another signs Proofs-of-Mandate. A P-256 key signs the tokens of
//! the mock's identity provider.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair as RsaKeyPair, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PSS_SHA256,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mandaitor_sdk::internal::jws::UnsignedToken;
use mandaitor_sdk::model::PublicJwk;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::MockError;

pub(crate) const PROVIDER_KEY_ID: &str = "sign-in-1";
const MAX_KEYGEN_THREADS: usize = 4;
const SIGNING_CANNOT_FAIL: &str =
    "signing JSON with a valid key fails only without system randomness";

pub(crate) struct Keys {
    pub receipt: RsaKey,
    pub proof_of_mandate: RsaKey,
    /// Signs people's tokens.
    sign_in: EcdsaKeyPair,
}

pub(crate) struct RsaKey(RsaKeyPair);

/// The keys as the data folder stores them: PKCS #8, in base64url.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredKeys {
    receipt: String,
    proof_of_mandate: String,
    sign_in: String,
}

impl Keys {
    /// Returns the keys that all in-memory servers of this process share, because RSA keys are slow
    /// to generate.
    pub fn shared() -> Result<Arc<Self>, MockError> {
        static KEYS: OnceLock<Option<Arc<Keys>>> = OnceLock::new();
        KEYS.get_or_init(|| Self::generate().ok()).clone().ok_or(MockError::Keys)
    }

    /// Generates new keys.
    ///
    /// The time that an RSA key takes varies widely, so several threads generate keys at once and
    /// the first two results are used.
    pub fn generate() -> Result<Arc<Self>, MockError> {
        let (sender, receiver) = mpsc::channel();
        let is_done = Arc::new(AtomicBool::new(false));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for _ in 0..cores.min(MAX_KEYGEN_THREADS) {
            let sender = sender.clone();
            let is_done = is_done.clone();
            let search = move || {
                while !is_done.load(Ordering::Relaxed) {
                    sender.send(RsaKeyPair::generate(KeySize::Rsa2048).ok().map(RsaKey)).ok();
                }
            };
            std::thread::Builder::new().spawn(search).ok();
        }
        // Without this, `recv` would block for ever if no thread could be started.
        drop(sender);
        let generate = || {
            let receipt = receiver.recv().ok()??;
            let proof_of_mandate = receiver.recv().ok()??;
            let sign_in = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).ok()?;
            Some(Arc::new(Self { receipt, proof_of_mandate, sign_in }))
        };
        let generated = generate();
        is_done.store(true, Ordering::Relaxed);
        generated.ok_or(MockError::Keys)
    }

    pub fn restore(stored: &StoredKeys) -> Result<Arc<Self>, MockError> {
        let der = |text: &str| URL_SAFE_NO_PAD.decode(text).ok();
        let rsa = |text| RsaKeyPair::from_pkcs8(&der(text)?).ok().map(RsaKey);
        let restore = || {
            let sign_in = der(&stored.sign_in)?;
            Some(Arc::new(Self {
                receipt: rsa(&stored.receipt)?,
                proof_of_mandate: rsa(&stored.proof_of_mandate)?,
                sign_in: EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &sign_in)
                    .ok()?,
            }))
        };
        restore().ok_or(MockError::Keys)
    }

    pub fn to_stored(&self) -> Result<StoredKeys, MockError> {
        let rsa = |key: &RsaKey| Some(URL_SAFE_NO_PAD.encode(key.0.as_der().ok()?.as_ref()));
        let store = || {
            Some(StoredKeys {
                receipt: rsa(&self.receipt)?,
                proof_of_mandate: rsa(&self.proof_of_mandate)?,
                sign_in: URL_SAFE_NO_PAD.encode(self.sign_in.to_pkcs8v1().ok()?),
            })
        };
        store().ok_or(MockError::Keys)
    }

    /// Signs `claims` as an ES256 JWT of the mock's identity provider.
    pub fn sign_as_provider(&self, typ: &str, claims: &impl Serialize) -> String {
        let header = json!({ "alg": "ES256", "typ": typ, "kid": PROVIDER_KEY_ID });
        let unsigned = UnsignedToken::new(&header, claims).expect(SIGNING_CANNOT_FAIL);
        let signature = self.sign_in.sign(&SystemRandom::new(), unsigned.signing_input());
        unsigned.with_signature(signature.expect(SIGNING_CANNOT_FAIL).as_ref())
    }

    pub fn provider_jwk(&self) -> PublicJwk {
        // An uncompressed point is one tag byte, followed by the two coordinates.
        let (x, y) = self.sign_in.public_key().as_ref()[1..].split_at(32);
        let x = URL_SAFE_NO_PAD.encode(x);
        let y = URL_SAFE_NO_PAD.encode(y);
        PublicJwk { crv: "P-256".into(), kty: "EC".into(), x, y }
    }
}

impl RsaKey {
    /// Signs `claims` as a PS256 JWT.
    pub fn sign(&self, typ: &str, kid: &str, claims: &impl Serialize) -> String {
        let header = json!({ "alg": "PS256", "typ": typ, "kid": kid });
        let unsigned = UnsignedToken::new(&header, claims).expect(SIGNING_CANNOT_FAIL);
        let mut signature = vec![0; self.0.public_modulus_len()];
        self.0
            .sign(&RSA_PSS_SHA256, &SystemRandom::new(), unsigned.signing_input(), &mut signature)
            .expect(SIGNING_CANNOT_FAIL);
        unsigned.with_signature(&signature)
    }

    pub fn public_jwk(&self) -> Value {
        let public = self.0.public_key();
        json!({
            "kty": "RSA",
            "alg": "PS256",
            "n": URL_SAFE_NO_PAD.encode(public.modulus().big_endian_without_leading_zero()),
            "e": URL_SAFE_NO_PAD.encode(public.exponent().big_endian_without_leading_zero()),
        })
    }
}

/// Returns 192 random bits in base64url.
pub(crate) fn random_secret() -> String {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    URL_SAFE_NO_PAD.encode(bytes)
}

/// Compares two secrets in constant time.
pub(crate) fn same_secret(given: &str, expected: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
}
