//! Assembles and splits tokens in the compact form of a JSON Web Signature (RFC 7515 §7.1). Signing
//! and verifying are left to the callers.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

/// A token that has its header and payload, and still needs its signature.
#[derive(Debug)]
pub struct UnsignedToken(String);

impl UnsignedToken {
    /// Encodes the header and the payload, which must serialize as JSON objects with string keys.
    pub fn new(header: &impl Serialize, payload: &impl Serialize) -> serde_json::Result<Self> {
        let mut text = URL_SAFE_NO_PAD.encode(serde_json::to_vec(header)?) + ".";
        URL_SAFE_NO_PAD.encode_string(serde_json::to_vec(payload)?, &mut text);
        Ok(Self(text))
    }

    /// Returns the bytes to sign.
    pub fn signing_input(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// Appends the signature, and returns the finished token.
    pub fn with_signature(self, signature: &[u8]) -> String {
        let mut token = self.0 + ".";
        URL_SAFE_NO_PAD.encode_string(signature, &mut token);
        token
    }
}

/// The three parts of a token, still encoded. Nothing in them has been verified.
#[derive(Clone, Copy)]
pub(crate) struct TokenParts<'a> {
    /// The protected header.
    pub header: &'a str,
    /// The claims.
    pub payload: &'a str,
    /// The signature.
    pub signature: &'a str,
    /// The text that the signature covers: the header, a dot and the payload.
    pub signing_input: &'a str,
}

impl<'a> TokenParts<'a> {
    /// Splits a token at its first and last dot. Returns `None` if it has fewer than two.
    pub fn split(token: &'a str) -> Option<Self> {
        let (signing_input, signature) = token.rsplit_once('.')?;
        let (header, payload) = signing_input.split_once('.')?;
        Some(Self { header, payload, signature, signing_input })
    }
}

/// Parses a token's header without verifying its signature.
pub fn unverified_header<T: DeserializeOwned>(token: &str) -> Option<T> {
    decode_json(TokenParts::split(token)?.header)
}

/// Parses a token's claims without verifying its signature.
pub fn unverified_claims<T: DeserializeOwned>(token: &str) -> Option<T> {
    decode_json(TokenParts::split(token)?.payload)
}

fn decode_json<T: DeserializeOwned>(part: &str) -> Option<T> {
    let json = decode(part).ok()?;
    serde_json::from_slice(&json).ok()
}

/// Returns the SHA-256 hash of `bytes` in unpadded base64url, as JOSE writes hashes.
pub fn sha256_base64url(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(bytes))
}

/// Decodes base64url. Padding and stray trailing bits are errors, so that a token has only one
/// valid encoding.
pub(crate) fn decode(part: &str) -> Result<Vec<u8>, base64::DecodeError> {
    #[cfg(target_arch = "x86_64")]
    static ENGINE: std::sync::LazyLock<base64::engine::Simd> = std::sync::LazyLock::new(|| {
        base64::engine::Simd::url_safe(base64::engine::general_purpose::NO_PAD)
    });
    #[cfg(not(target_arch = "x86_64"))]
    static ENGINE: base64::engine::GeneralPurpose = URL_SAFE_NO_PAD;
    ENGINE.decode(part)
}

pub(crate) fn encode(bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
