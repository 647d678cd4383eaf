//! Parses an issuer's DID document, and finds the keys in it that sign receipts and
//! Proofs-of-Mandate.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::claims::RECEIPT_KEY_FRAGMENT;
use super::rsa_key::RsaKey;
use super::{DidError, ReceiptError};
use crate::files::MAX_TEXT_BYTES;
use crate::model::StrictObject;

/// The most entries of `assertionMethod` that are searched for the key of a Proof-of-Mandate.
const MAX_KEYS: usize = 32;

/// An issuer's DID document, which contains the public key that verifies its receipts.
///
/// Pass it to [`ReceiptVerifierBuilder::pin`](super::ReceiptVerifierBuilder::pin) to verify without
/// a network. Clones are cheap.
#[derive(Clone)]
pub struct DidDocument(Arc<ParsedDocument>);

struct ParsedDocument {
    id: String,
    json: Value,
    /// The receipt key, or the reason why the document has no usable one.
    key: Result<RsaKey, ReceiptError>,
    /// The other RSA assertion methods, by their fragments. They are parsed on first use, because
    /// only a Proof-of-Mandate needs them.
    other_keys: OnceLock<Vec<(String, RsaKey)>>,
}

impl DidDocument {
    /// Parses a document. Keys other than the receipt key may be in any format.
    ///
    /// Fails if the text is larger than 1 MiB, is not a JSON object, repeats a field's name, or has
    /// no DID as its `id`. A missing or unusable receipt key is not an error here: see
    /// [`key_problem`](Self::key_problem).
    pub fn parse(text: &str) -> Result<Self, DidError> {
        let invalid = |why: &str| DidError::NotADocument(why.to_owned());
        if text.len() as u64 > MAX_TEXT_BYTES {
            return Err(invalid("it is larger than 1 MiB"));
        }
        let object: StrictObject =
            serde_json::from_str(text).map_err(|error| invalid(&error.to_string()))?;
        let json = Value::Object(object.into());
        let id = json["id"].as_str().filter(|id| id.starts_with("did:"));
        let id = id.ok_or_else(|| invalid("its id is not a DID"))?.to_owned();
        let key = receipt_key(&json, &id);
        Ok(Self(Arc::new(ParsedDocument { id, json, key, other_keys: OnceLock::new() })))
    }

    /// Returns the issuer's DID.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Returns the whole document, for example to save it.
    pub fn json(&self) -> &Value {
        &self.0.json
    }

    /// Returns why the document cannot verify any receipt, or `None` if its receipt key is usable.
    pub fn key_problem(&self) -> Option<&ReceiptError> {
        self.0.key.as_ref().err()
    }

    /// Checks a signature with the receipt key.
    pub(super) fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), ReceiptError> {
        let key = self.0.key.as_ref().map_err(Clone::clone)?;
        if key.verifies(message, signature) { Ok(()) } else { Err(ReceiptError::BadSignature) }
    }

    /// Returns the key that `kid` names. The receipt key is never returned, because it signs only
    /// receipts.
    pub(super) fn proof_key(&self, kid: &str) -> Option<&RsaKey> {
        let ParsedDocument { id, json, other_keys, .. } = &*self.0;
        let keys = other_keys.get_or_init(|| parse_other_keys(json, id));
        let wanted = kid.strip_prefix(id.as_str()).unwrap_or(kid);
        keys.iter().find(|(name, _)| name == wanted).map(|(_, key)| key)
    }

    /// Whether both are clones of one parsed document, as opposed to two fetches with equal
    /// contents.
    pub(super) fn is_same_copy(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for DidDocument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DidDocument({})", self.id())
    }
}

/// Returns the RSA assertion methods other than the receipt key, each with its fragment.
fn parse_other_keys(document: &Value, did: &str) -> Vec<(String, RsaKey)> {
    let mut keys = Vec::new();
    for entry in array_items(document, "assertionMethod").take(MAX_KEYS) {
        let id = entry.get("id").unwrap_or(entry);
        if let Some(fragment) = fragment(id, did)
            && fragment != RECEIPT_KEY_FRAGMENT
            && let Some(method) = assertion_method(document, did, fragment)
            && let Some(key) = RsaKey::from_jwk(&method["publicKeyJwk"])
        {
            keys.push((fragment.to_owned(), key));
        }
    }
    keys
}

/// Finds the assertion method with the fragment `wanted`. It is either embedded in
/// `assertionMethod`, or referenced there and defined in `verificationMethod` (DID Core §5.3.2).
fn assertion_method<'a>(document: &'a Value, did: &str, wanted: &str) -> Option<&'a Value> {
    let is_wanted = |id: &Value| fragment(id, did) == Some(wanted);
    let defined_in = |list| array_items(document, list).find(|method| is_wanted(&method["id"]));
    if let Some(embedded) = defined_in("assertionMethod") {
        return Some(embedded);
    }
    let is_referenced = array_items(document, "assertionMethod").any(is_wanted);
    if is_referenced { defined_in("verificationMethod") } else { None }
}

/// Iterates over the array in a field. Anything but an array counts as empty.
fn array_items<'a>(document: &'a Value, field: &'static str) -> impl Iterator<Item = &'a Value> {
    document[field].as_array().into_iter().flatten()
}

/// Returns a method's id relative to `did`, such as `#key-1`. An id may be written in either form
/// (DID Core §3.2.2).
fn fragment<'a>(id: &'a Value, did: &str) -> Option<&'a str> {
    id.as_str().map(|id| id.strip_prefix(did).unwrap_or(id))
}

fn receipt_key(document: &Value, did: &str) -> Result<RsaKey, ReceiptError> {
    let method = assertion_method(document, did, RECEIPT_KEY_FRAGMENT);
    let jwk = &method.ok_or(ReceiptError::KeyNotListed)?["publicKeyJwk"];
    RsaKey::from_jwk(jwk).ok_or_else(|| ReceiptError::IssuerUnavailable {
        issuer: did.to_owned(),
        cause: "its receipt key is not an RSA publicKeyJwk for PS256".to_owned(),
    })
}
