//! [`AgentKey`]: generating, parsing and exporting a private key, and signing with it.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use p256::elliptic_curve::sec1::ToSec1Point;
use secrecy::SecretString;
use serde_json::Value;

use super::signer::{Es256Signature, SignFuture, Signer};
use crate::model::PublicJwk;
use crate::{KeyError, jws};

/// A private P-256 key in memory. For a key in a KMS or an HSM, implement [`Signer`] instead.
#[derive(Clone)]
pub struct AgentKey(Arc<EcdsaKeyPair>);

/// Key types that users supply by mistake, so that the error can name the type. Each has its name
/// in a JWK and its object identifier in DER.
const UNSUPPORTED_KEY_TYPES: [(&str, &[u8]); 5] = [
    ("RSA", b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01"),
    ("secp256k1", b"\x06\x05\x2b\x81\x04\x00\x0a"),
    ("P-384", b"\x06\x05\x2b\x81\x04\x00\x22"),
    ("P-521", b"\x06\x05\x2b\x81\x04\x00\x23"),
    ("Ed25519", b"\x06\x03\x2b\x65\x70"),
];

impl AgentKey {
    /// Generates a random key.
    pub fn generate() -> Result<Self, KeyError> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING);
        pair.map(|pair| Self(Arc::new(pair))).map_err(|_| KeyError::Cryptography)
    }

    /// Parses a private key from PEM (PKCS #8 or SEC1) or from a JWK.
    ///
    /// A literal `\n` counts as a line break, because environment variables often hold keys that
    /// way. Fails unless `text` has exactly one unencrypted private P-256 key.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let text = text.trim_start_matches('\u{feff}').replace("\\r", "").replace("\\n", "\n");
        match text.trim() {
            jwk if jwk.starts_with('{') => Self::from_jwk(jwk),
            pem => Self::from_pem(pem),
        }
    }

    /// Returns the public key, which is needed to register the agent.
    pub fn public_jwk(&self) -> PublicJwk {
        // An uncompressed point: a tag, then both coordinates at their full 32 bytes.
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        PublicJwk { crv: "P-256".into(), kty: "EC".into(), x: jws::encode(x), y: jws::encode(y) }
    }

    /// Exports the private key as PKCS #8 in PEM, which [`parse`](Self::parse) reads back.
    pub fn to_pem(&self) -> Result<SecretString, KeyError> {
        let der = self.0.to_pkcs8v1().map_err(|_| KeyError::Cryptography)?;
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        Ok(pem::encode_config(&pem::Pem::new("PRIVATE KEY", der.as_ref()), config).into())
    }

    pub(super) fn sign_sync(&self, message: &[u8]) -> Result<Es256Signature, KeyError> {
        let signature =
            self.0.sign(&SystemRandom::new(), message).map_err(|_| KeyError::Cryptography)?;
        let bytes = signature.as_ref().try_into().map_err(|_| KeyError::Cryptography)?;
        Ok(Es256Signature(bytes))
    }

    fn from_pem(text: &str) -> Result<Self, KeyError> {
        if text.contains("ENCRYPTED") {
            return Err(KeyError::Encrypted);
        }
        // Blank lines are removed, because the parser would treat one as the end of PEM headers.
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let blocks = pem::parse_many(lines.join("\n")).map_err(|_| KeyError::Damaged)?;
        let mut private = blocks.iter().filter(|block| block.tag().ends_with("PRIVATE KEY"));
        let block = match (private.next(), private.next()) {
            (Some(block), None) => block,
            (Some(_), Some(_)) => return Err(KeyError::Several),
            _ if text.contains("PRIVATE KEY") => return Err(KeyError::Damaged),
            _ if text.contains("PUBLIC KEY") || text.contains("CERTIFICATE") => {
                return Err(KeyError::Public);
            }
            _ => return Err(KeyError::NotAKey),
        };
        match block.tag() {
            "RSA PRIVATE KEY" => Err(KeyError::WrongType("RSA")),
            "OPENSSH PRIVATE KEY" => Err(KeyError::WrongType("an OpenSSH key")),
            _ => Self::from_der(block.contents()),
        }
    }

    fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        if let Ok(secret) = p256::SecretKey::from_der(der) {
            return Self::from_secret(&secret);
        }
        for (name, oid) in UNSUPPORTED_KEY_TYPES {
            // The algorithm's identifier is near the start, ahead of the key's random bytes.
            if der.windows(oid.len()).take(80).any(|window| window == oid) {
                return Err(KeyError::WrongType(name));
            }
        }
        Err(KeyError::Damaged)
    }

    fn from_jwk(text: &str) -> Result<Self, KeyError> {
        let jwk: Value = serde_json::from_str(text).map_err(|_| KeyError::Damaged)?;
        let kind = jwk["crv"].as_str().or(jwk["kty"].as_str()).ok_or(KeyError::NotAKey)?;
        if kind != "P-256" {
            let known = UNSUPPORTED_KEY_TYPES.iter().find(|(name, _)| *name == kind);
            return Err(KeyError::WrongType(known.map_or("of another type", |(name, _)| name)));
        }
        let scalar = jws::decode(jwk["d"].as_str().ok_or(KeyError::Public)?).unwrap_or_default();
        let secret = p256::SecretKey::from_slice(&scalar).map_err(|_| KeyError::Damaged)?;
        let key = Self::from_secret(&secret)?;
        let public = key.public_jwk();
        let agrees = |name: &str, derived: &str| jwk.get(name).is_none_or(|given| given == derived);
        if agrees("x", &public.x) && agrees("y", &public.y) {
            Ok(key)
        } else {
            Err(KeyError::Damaged)
        }
    }

    fn from_secret(secret: &p256::SecretKey) -> Result<Self, KeyError> {
        EcdsaKeyPair::from_private_key_and_public_key(
            &ECDSA_P256_SHA256_FIXED_SIGNING,
            &secret.to_bytes(),
            secret.public_key().to_sec1_point(false).as_bytes(),
        )
        .map(|pair| Self(Arc::new(pair)))
        .map_err(|_| KeyError::Damaged)
    }
}

impl Signer for AgentKey {
    fn sign<'a>(&'a self, message: &'a [u8]) -> SignFuture<'a> {
        Box::pin(async { Ok(self.sign_sync(message)?) })
    }
}

impl fmt::Debug for AgentKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AgentKey(thumbprint {})", self.public_jwk().thumbprint())
    }
}
