//! The SHA-256 digests that receipts carry, in the form `sha-256:BASE64URL`.
//!
//! Use these functions to compare a digest in a receipt with data of your own.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

const PREFIX: &str = "sha-256:";
/// The length of a digest as text: the prefix, and 32 bytes in unpadded base64url.
const TEXT_LENGTH: usize = PREFIX.len() + 43;

/// Returns the digest of `bytes`: `sha-256:`, followed by their SHA-256 hash in unpadded base64url.
pub fn of_bytes(bytes: &[u8]) -> String {
    to_text(&hash(bytes))
}

/// A SHA-256 hash as bytes, which take less memory than its text.
pub(crate) type Hash = [u8; 32];

pub(crate) fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

pub(crate) fn to_text(hash: &Hash) -> String {
    let mut text = String::with_capacity(TEXT_LENGTH) + PREFIX;
    URL_SAFE_NO_PAD.encode_string(hash, &mut text);
    text
}

/// Parses a digest in the form that [`to_text`] writes.
pub(crate) fn from_text(text: &str) -> Option<Hash> {
    let encoded = text.strip_prefix(PREFIX)?;
    let bytes = URL_SAFE_NO_PAD.decode(encoded).ok()?;
    bytes.try_into().ok()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns the digest of a JSON value, in the same form as [`of_bytes`].
///
/// The value is first serialized by the JSON Canonicalization Scheme (RFC 8785), so the order of
/// its keys makes no difference.
pub fn of_json(value: &Value) -> String {
    of_bytes(&canonical_json(value))
}

/// Returns the first 128 bits of the SHA-256 hash of `bytes`, in hex. Unlike base64, that is a safe
/// file name even on a file system that ignores case.
pub(crate) fn short_hex(bytes: &[u8]) -> String {
    hex(&hash(bytes)[..16])
}

/// Serializes `value` by the JSON Canonicalization Scheme (RFC 8785).
///
/// Panics unless its keys are strings and its numbers are finite, which is why it is not public.
pub(crate) fn canonical_json(value: &impl Serialize) -> Vec<u8> {
    serde_jcs::to_vec(value).expect("parsed JSON has string keys and finite numbers")
}
