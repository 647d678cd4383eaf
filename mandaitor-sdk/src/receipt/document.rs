use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::rsa_key::RsaKey;
use super::{DidError, RECEIPT_KEY_FRAGMENT, ReceiptError};
use crate::files::MAX_TEXT_BYTES;
use crate::model::StrictObject;

const MOST_KEYS: usize = 32;

/// An issuer's DID document, with its receipt key parsed.
#[derive(Clone)]
pub struct DidDocument(Arc<Parsed>);

struct Parsed {
    id: String,
    json: Value,
    key: Result<RsaKey, ReceiptError>,
    /// The other RSA assertion methods, by their fragments. Only a Proof-of-Mandate needs them.
    other_keys: OnceLock<Vec<(String, RsaKey)>>,
}

impl DidDocument {
    /// Reads a document of up to 1 MiB. Keys other than the receipt key may be in any format.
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
        Ok(Self(Arc::new(Parsed { id, json, key, other_keys: OnceLock::new() })))
    }

    /// The issuer's DID.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The whole document, to save it.
    pub fn json(&self) -> &Value {
        &self.0.json
    }

    /// Why no receipt can verify under this document, if none can.
    pub fn key_problem(&self) -> Option<&ReceiptError> {
        self.0.key.as_ref().err()
    }

    pub(super) fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), ReceiptError> {
        let key = self.0.key.as_ref().map_err(Clone::clone)?;
        if key.verifies(message, signature) { Ok(()) } else { Err(ReceiptError::BadSignature) }
    }

    /// The key that `kid` names, unless that is the receipt key, which signs nothing else.
    pub(super) fn other_key(&self, kid: &str) -> Option<&RsaKey> {
        let Parsed { id, json, other_keys, .. } = &*self.0;
        let parse = || {
            let listed = json["assertionMethod"].as_array().into_iter().flatten().take(MOST_KEYS);
            let key = |entry: &Value| {
                let fragment = fragment(entry.get("id").unwrap_or(entry), id)?;
                let method = assertion_method(json, id, fragment)?;
                Some((fragment.to_owned(), RsaKey::from_jwk(&method["publicKeyJwk"])?))
            };
            listed.filter_map(key).filter(|(name, _)| name != RECEIPT_KEY_FRAGMENT).collect()
        };
        let wanted = kid.strip_prefix(id.as_str()).unwrap_or(kid);
        other_keys.get_or_init(parse).iter().find(|(name, _)| name == wanted).map(|(_, key)| key)
    }

    pub(super) fn is_same_copy(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for DidDocument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DidDocument({})", self.id())
    }
}

/// An assertion method is a reference or an embedded method, and ids may be relative
/// (DID Core §5.3.2, §3.2.2).
fn assertion_method<'a>(document: &'a Value, did: &str, wanted: &str) -> Option<&'a Value> {
    let is_wanted = |id: &Value| fragment(id, did) == Some(wanted);
    let list = |name: &str| document[name].as_array().into_iter().flatten();
    let defines_it = |method: &&Value| is_wanted(&method["id"]);
    let referenced = || {
        list("assertionMethod").find(|entry| is_wanted(entry))?;
        list("verificationMethod").find(defines_it)
    };
    list("assertionMethod").find(defines_it).or_else(referenced)
}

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
