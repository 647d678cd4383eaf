//! Parses an issuer's RSA public key from a JWK, and checks PS256 signatures with it.

use aws_lc_rs::signature::{ParsedPublicKey, RSA_PSS_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::Value;
use thread_local::ThreadLocal;

use crate::jws;

pub(super) struct RsaKey {
    components: RsaPublicKeyComponents<Vec<u8>>,
    /// One parsed key for each thread. Every use of a parsed key writes to its lock and reference
    /// counts, so threads that shared one would slow each other down.
    parsed: ThreadLocal<ParsedPublicKey>,
}

impl RsaKey {
    /// Returns `None` unless `jwk` is an RSA key that may be used to check PS256 signatures.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        let allows = |name: &str, wanted: &str| jwk.get(name).is_none_or(|value| value == wanted);
        if jwk["kty"] != "RSA" || !allows("alg", "PS256") || !allows("use", "sig") {
            return None;
        }
        // Some libraries write a sign byte before the modulus (RFC 7518 §6.3.1.1).
        let number = |name: &str| {
            let bytes = jws::decode(jwk[name].as_str()?).ok()?;
            Some(bytes.into_iter().skip_while(|&byte| byte == 0).collect::<Vec<u8>>())
        };
        let components = RsaPublicKeyComponents { n: number("n")?, e: number("e")? };
        let key = Self { components, parsed: ThreadLocal::new() };
        key.parsed()?;
        Some(key)
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        self.parsed().is_some_and(|key| key.verify_sig(message, signature).is_ok())
    }

    fn parsed(&self) -> Option<&ParsedPublicKey> {
        let parse = || self.components.to_parsed_public_key(&RSA_PSS_2048_8192_SHA256);
        self.parsed.get_or_try(parse).ok()
    }
}
