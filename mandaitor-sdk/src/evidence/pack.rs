//! Reads a mandate's evidence pack, and judges the writes in it.
//!
//! A pack's receipts are verified one by one, like any others, so [`Pack::read`] checks no
//! signature. It reports the *gaps*, which are the problems that belong to no receipt. It keeps the
//! remaining evidence for [`Pack::check`], which runs after each receipt is verified.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::event::TrailEvent;
use super::execution::ExecutionEvidence;
use super::finding::Finding;
use super::finding_log::Location;
use super::ledger::{EvidenceSource, Ledger};
use super::mandate::without_repeated_keys;
use super::signed::{ProofEvidence, SignedReceipt};
use super::tokens::TokenType;
use super::verdict::{JudgedExecution, Verdict, judge, no_receipt};
use crate::digest::{self, Hash};
use crate::error::{Check, ReceiptError};
use crate::jws;
use crate::model::Mandate;
use crate::receipt::proof::ProofToken;
use crate::receipt::{
    MAX_OBJECT_BYTES, MAX_TOKEN_BYTES, ReceiptClaims, ReceiptVerifier, VerifiedReceipt,
};

/// The events, the mandate and the Proofs-of-Mandate that accompany the receipts of an evidence
/// pack.
///
/// An [`InputReader`](crate::receipt::InputReader) attaches it to each of the pack's receipts, and
/// [`ReceiptVerifier::verify_evidence`] checks the receipt against it.
#[derive(Debug)]
pub struct Pack {
    ledger: Ledger,
    /// The executions that have a receipt in the pack, by their ids.
    receipted: HashMap<String, ExecutionEvidence>,
    /// The Proofs-of-Mandate, each by the id of the first execution that cites it.
    proofs: HashMap<String, String>,
    /// The evidence to use for a write whose Proof-of-Mandate is not in `proofs`.
    absent_proof: ProofEvidence,
}

/// The unparsed fields of a pack. An array field is `None` if it is absent or not an array.
pub(crate) struct PackParts<'a> {
    pub mandate: Option<&'a RawValue>,
    pub events: Option<Vec<&'a RawValue>>,
    pub tokens: Option<Vec<&'a RawValue>>,
}

/// The result of [`Pack::read`].
pub(crate) struct ParsedPack {
    pub pack: Pack,
    /// The indexes of the tokens that must verify as receipts.
    pub receipts: Vec<usize>,
    /// The problems that belong to no receipt, each with the execution id or the part of the pack
    /// that it concerns.
    pub gaps: Vec<(String, Finding)>,
}

/// A pack's tokens, grouped by what they claim to be. No signature has been checked.
#[derive(Default)]
struct PackTokens {
    /// Whether some tokens are in a form that cannot be read.
    has_unreadable: bool,
    proofs: HashMap<Hash, String>,
    /// The indexes of the tokens that must verify as receipts.
    receipts: Vec<usize>,
    /// The ids of the executions that the receipts name, each with the hash of the
    /// Proof-of-Mandate that its first receipt cites.
    receipted: HashMap<String, Option<Hash>>,
}

const UNREADABLE_TOKENS: &str = "the pack's proof_tokens are not an array of compact tokens";

impl Pack {
    pub(crate) fn read(parts: &PackParts<'_>) -> ParsedPack {
        let events = parts.events.as_deref().unwrap_or_default();
        let first_event = events.first().and_then(|json| read_event(json).ok());
        let mut ledger =
            Ledger::new(EvidenceSource::Pack, first_event.and_then(|event| event.tenant_id));
        if let Some(mandate) = parts.mandate {
            read_mandate(&mut ledger, mandate);
        }
        read_events(&mut ledger, events);
        let mut tokens = classify_tokens(&mut ledger, parts.tokens.as_deref());
        let executions = ledger.take_executions();
        let absent_proof = if tokens.has_unreadable {
            ledger.findings.add_unchecked(Check::Proofs, UNREADABLE_TOKENS);
            ProofEvidence::unusable(Finding::unrecognized(Check::Proofs, UNREADABLE_TOKENS))
        } else {
            let carried = executions.iter().filter_map(ExecutionEvidence::proof_hash);
            ledger.absent_proof(carried.chain(tokens.receipted.values().flatten().copied()))
        };
        let has_writes = !tokens.receipted.is_empty()
            || executions.iter().any(|execution| execution.dispatch().is_some());
        if has_writes {
            note_unreadable_mandate(&mut ledger);
        }

        let mut pack =
            Self { ledger, receipted: HashMap::new(), proofs: HashMap::new(), absent_proof };
        let mut gaps = Vec::new();
        for execution in executions {
            pack.ledger.stop_expecting_tokens_of(&execution);
            let execution_id = execution.execution_id.clone();
            let cited = tokens.receipted.get(&execution_id).copied().flatten();
            // The proof is removed, so a second execution that cites it does not find it.
            if let Some(hash) = cited.or(execution.proof_hash())
                && let Some(proof) = tokens.proofs.remove(&hash)
            {
                pack.proofs.insert(execution_id.clone(), proof);
            }
            if tokens.receipted.contains_key(&execution_id) {
                pack.receipted.insert(execution_id, execution);
                continue;
            }
            match pack.finding_without_receipt(execution) {
                // The execution's receipt may be among the tokens that cannot be read.
                Some(Finding::NoReceipt { .. }) if tokens.has_unreadable => {}
                Some(finding) => gaps.push((execution_id, finding)),
                None => {}
            }
        }
        if !tokens.has_unreadable {
            pack.ledger.note_missing_tokens();
        }
        pack.append_ledger_gaps(&mut gaps);
        ParsedPack { pack, receipts: tokens.receipts, gaps }
    }

    /// Moves the ledger's findings to `gaps`, and adds the checks that could not be made.
    fn append_ledger_gaps(&mut self, gaps: &mut Vec<(String, Finding)>) {
        for (location, finding) in self.ledger.findings.take() {
            gaps.push((location.format_with('/'), finding));
        }
        for (check, why) in &self.ledger.findings.unchecked {
            gaps.push((check.name().to_owned(), Finding::unrecognized(*check, why)));
        }
    }

    /// Returns the finding to report for an execution that has no receipt in the pack, if any.
    fn finding_without_receipt(&self, mut execution: ExecutionEvidence) -> Option<Finding> {
        execution.proof = Some(match self.proof_of(&execution).map(|token| token.claims()) {
            Some(Ok(claims)) => ProofEvidence::Unverified(Box::new(claims)),
            Some(Err(error)) => ProofEvidence::unusable(error),
            None => self.absent_proof.clone(),
        });
        if let Verdict::Exception(finding) = self.judge(&execution).verdict {
            return Some(finding);
        }
        // Any dispatch without a receipt is reported, even a pending one, just as `mandaitor
        // verify` reports it for an item of the tenant's list.
        let history = execution.history.filter(|history| history.dispatched.is_some())?;
        Some(no_receipt(&history.facts))
    }

    /// Judges the write that `receipt` covers. `receipt` must be the result of verifying `token`.
    ///
    /// `Ok` does not mean that every check was made: a check that is already reported as a gap of
    /// the whole pack does not fail each receipt as well.
    pub(crate) async fn check(
        &self,
        token: &str,
        receipt: &VerifiedReceipt,
        verifier: &ReceiptVerifier,
    ) -> Result<(), ReceiptError> {
        match self.unchecked_for(token, receipt, verifier).await?.into_iter().next() {
            Some((check, why)) => Err(ReceiptError::Unrecognized { check, why }),
            None => Ok(()),
        }
    }

    /// Like [`check`](Self::check), but fails only if a check failed. Returns every check that
    /// could not be made for this write, each with the reason.
    pub(crate) async fn unchecked_for(
        &self,
        token: &str,
        receipt: &VerifiedReceipt,
        verifier: &ReceiptVerifier,
    ) -> Result<Vec<(Check, String)>, ReceiptError> {
        let known = self.receipted.get(&receipt.claims().execution_id);
        let mut execution = known.ok_or(ReceiptError::ProofMissing)?.clone();
        execution
            .add_receipt(SignedReceipt::from_verified(receipt, digest::hash(token.as_bytes())));
        execution.proof = Some(match self.proof_of(&execution) {
            Some(token) => match verifier.verify_proof(&token).await {
                Ok(proof) => ProofEvidence::Verified(Box::new(proof)),
                Err(error) => ProofEvidence::unusable(error),
            },
            None => self.absent_proof.clone(),
        });
        let JudgedExecution { verdict, mut unchecked } = self.judge(&execution);
        match verdict {
            Verdict::Verified(_) => Ok(Vec::new()),
            Verdict::Exception(finding) => Err(finding.into()),
            Verdict::NotWritten | Verdict::Pending => Err(ReceiptError::ProofMissing),
            Verdict::Unchecked => {
                let reported = &self.ledger.findings.unchecked;
                unchecked.retain(|(check, _)| !reported.contains_key(check));
                Ok(unchecked)
            }
        }
    }

    fn proof_of(&self, execution: &ExecutionEvidence) -> Option<ProofToken<'_>> {
        ProofToken::parse(self.proofs.get(&execution.execution_id)?)
    }

    fn judge<'a>(&'a self, execution: &'a ExecutionEvidence) -> JudgedExecution<'a> {
        judge(execution, &self.ledger, self.ledger.head_time())
    }
}

fn read_events(ledger: &mut Ledger, events: &[&RawValue]) {
    for (index, event) in (0..).zip(events) {
        let location = Location::at("events", index);
        if !event.get().starts_with('{') {
            ledger.note_unreadable_event("the pack's events are not objects");
            continue;
        }
        match read_event(event) {
            Ok(event) => ledger.add_event(location, event),
            Err(finding) => ledger.findings.add(location, finding),
        }
    }
    ledger.end_trail();
}

fn read_event(json: &RawValue) -> Result<TrailEvent, Finding> {
    TrailEvent::parse(within_limit(json)?)
}

fn read_mandate(ledger: &mut Ledger, json: &RawValue) {
    let location = Location::whole("mandate");
    match within_limit(json).and_then(without_repeated_keys).map(serde_json::from_str::<Mandate>) {
        Ok(Ok(mandate)) => ledger.add_mandate(location, mandate),
        // `note_unreadable_mandate` reports the mandate as unchecked if the pack has a write.
        Ok(Err(_)) => {}
        Err(finding) => ledger.findings.add(location, finding),
    }
}

/// Leaves the `mandates` check unchecked if the mandate is missing or a term cannot be read.
fn note_unreadable_mandate(ledger: &mut Ledger) {
    let readable = match ledger.mandates.values().next() {
        Some(mandate) => mandate.check_readable(),
        None => {
            Err(Finding::unrecognized(Check::Mandates, "the pack has no mandate that can be read"))
        }
    };
    if let Err(finding) = readable {
        ledger.findings.add(Location::whole("mandate"), finding);
    }
}

/// Separates Proofs-of-Mandate from receipts, and adds both to the ledger.
fn classify_tokens(ledger: &mut Ledger, items: Option<&[&RawValue]>) -> PackTokens {
    let mut tokens = PackTokens { has_unreadable: items.is_none(), ..PackTokens::default() };
    for (index, item) in items.unwrap_or_default().iter().enumerate() {
        if item.get().starts_with('{') {
            tokens.has_unreadable = true;
            continue;
        }
        let location = Location::at("proof_tokens", index as u64);
        let token = serde_json::from_str::<String>(item.get()).unwrap_or_default();
        if let Some(hash) = ProofToken::parse(&token).map(|proof| proof.hash()) {
            ledger.add_token(location, hash, TokenType::Proof);
            tokens.proofs.insert(hash, token);
            continue;
        }
        // Any other token must verify as a receipt, and its verification reports what is wrong.
        tokens.receipts.push(index);
        if token.len() <= MAX_TOKEN_BYTES
            && let Some(claims) = jws::unverified_claims::<ReceiptClaims>(&token)
        {
            ledger.add_token(location, digest::hash(token.as_bytes()), TokenType::Receipt);
            ledger.tenant_id.get_or_insert(claims.tenant_id);
            ledger.execution(claims.execution_id.clone());
            let cited =
                claims.authorization.and_then(|signed| digest::from_text(&signed.pom_digest));
            tokens.receipted.entry(claims.execution_id).or_insert(cited);
        }
    }
    tokens
}

/// Returns the JSON text unless it is too large to parse. Parsed JSON can take a hundred times the
/// memory of its text.
fn within_limit(json: &RawValue) -> Result<&str, Finding> {
    if json.get().len() > MAX_OBJECT_BYTES {
        return Err(ReceiptError::TooLarge("it is larger than 1 MiB").into());
    }
    Ok(json.get())
}
