//! Parses and verifies Proofs-of-Mandate, which are SD-JWTs (RFC 9901).
//!
//! An SD-JWT is a signed JWT followed by *disclosures*, separated by `~`. Each disclosure reveals
//! one claim whose digest the JWT signs.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::claims::{RECEIPT_KEY_FRAGMENT, RECEIPT_TYPE};
use super::{Check, MAX_TOKEN_BYTES, ReceiptError, ReceiptVerifier};
use crate::digest::{self, Hash};
use crate::jws::{self, TokenParts};
use crate::model::StrictObject;

/// The claims of a Proof-of-Mandate. Trust them only if they come from a [`VerifiedProof`].
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ProofClaims {
    pub iat: f64,
    pub exp: f64,
    pub decision: String,
    pub delegate_subject_id: String,
    pub requested_action: String,
    pub requested_resource: String,
    pub mandate_id: Option<String>,
}

/// A Proof-of-Mandate that a trusted issuer signed. Only [`ReceiptVerifier::verify_proof`]
/// constructs it.
#[derive(Clone, Debug)]
pub(crate) struct VerifiedProof {
    claims: ProofClaims,
    hash: Hash,
}

impl VerifiedProof {
    pub fn claims(&self) -> &ProofClaims {
        &self.claims
    }

    /// Returns the hash of the token, by which a receipt cites the proof.
    pub fn hash(&self) -> Hash {
        self.hash
    }
}

#[derive(Deserialize)]
struct ProofHeader {
    typ: Option<String>,
    alg: Option<String>,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

/// A parsed token that has the form of a Proof-of-Mandate. Its signature has not been checked.
pub(crate) struct ProofToken<'a> {
    parts: TokenParts<'a>,
    header: ProofHeader,
    claims: Map<String, Value>,
    hash: Hash,
}

impl<'a> ProofToken<'a> {
    /// Parses a token and merges its disclosures into its claims.
    ///
    /// Returns `None` unless the token is clearly a Proof-of-Mandate. After `None`, the caller must
    /// verify the token as a receipt.
    pub fn parse(token: &'a str) -> Option<Self> {
        if token.len() > MAX_TOKEN_BYTES {
            return None;
        }
        let mut pieces = token.split('~');
        let signed = pieces.next()?;
        let header: ProofHeader = jws::unverified_header(signed)?;
        if header.typ.as_deref() == Some(RECEIPT_TYPE) {
            return None;
        }
        let mut claims = Map::from(jws::unverified_claims::<StrictObject>(signed)?);
        // A proof has a credential type (`vct`), and only a receipt has a `contract`.
        if !claims.contains_key("vct") || claims.contains_key("contract") {
            return None;
        }
        if let Some(Value::Array(digests)) = claims.remove("_sd") {
            for (name, value) in pieces.filter_map(|piece| disclosed(piece, &digests)) {
                claims.entry(name).or_insert(value);
            }
        }
        let hash = digest::hash(token.as_bytes());
        Some(Self { parts: TokenParts::split(signed)?, header, claims, hash })
    }

    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// Returns the unverified claims, or [`ReceiptError::Unrecognized`] if they have another shape.
    pub fn claims(&self) -> Result<ProofClaims, ReceiptError> {
        ProofClaims::deserialize(&self.claims)
            .map_err(|error| unrecognized(&format!("other claims than expected ({error})")))
    }
}

/// Returns the name and the value of a disclosed claim, but only if the signed `digests` include
/// the disclosure's digest (RFC 9901 §7.1).
fn disclosed(disclosure: &str, digests: &[Value]) -> Option<(String, Value)> {
    let digest = jws::sha256_base64url(disclosure.as_bytes());
    if !digests.iter().any(|listed| *listed == digest) {
        return None;
    }
    let (_salt, name, value): (IgnoredAny, _, _) =
        serde_json::from_slice(&jws::decode(disclosure).ok()?).ok()?;
    Some((name, value))
}

impl ReceiptVerifier {
    /// Checks that a trusted issuer signed the Proof-of-Mandate.
    ///
    /// An unknown algorithm, key or set of claims is [`ReceiptError::Unrecognized`], because the
    /// hosted service may sign proofs in another way than is assumed.
    pub(crate) async fn verify_proof(
        &self,
        token: &ProofToken<'_>,
    ) -> Result<VerifiedProof, ReceiptError> {
        let ProofToken { parts, header, claims, hash } = token;
        let issuer =
            claims.get("iss").and_then(Value::as_str).ok_or_else(|| unrecognized("no iss"))?;
        let documents = self.documents(issuer).await?;
        let forged = |why| {
            ReceiptError::inconsistent("BAD_SIGNATURE", format!("the Proof-of-Mandate {why}"))
        };
        let kid = header.kid.as_deref().unwrap_or_default();
        if header.alg.as_deref().is_none_or(|alg| alg.eq_ignore_ascii_case("none")) {
            return Err(forged("is not signed"));
        }
        if kid.ends_with(RECEIPT_KEY_FRAGMENT) {
            return Err(forged("names the key that signs only receipts"));
        }
        if header.alg.as_deref() != Some("PS256") || header.crit.is_some() {
            return Err(unrecognized("a signature other than plain PS256"));
        }
        let mut keys = documents.iter().filter_map(|document| document.proof_key(kid)).peekable();
        if keys.peek().is_none() {
            return Err(unrecognized(&format!(
                "the kid {kid:?}, which is no RSA key of its issuer"
            )));
        }
        let signature = jws::decode(parts.signature).unwrap_or_default();
        if keys.any(|key| key.verifies(parts.signing_input.as_bytes(), &signature)) {
            return Ok(VerifiedProof { claims: token.claims()?, hash: *hash });
        }
        Err(forged("has a signature that is not its issuer's"))
    }
}

fn unrecognized(what: &str) -> ReceiptError {
    ReceiptError::unrecognized(Check::Proofs, format!("a Proof-of-Mandate has {what}"))
}
