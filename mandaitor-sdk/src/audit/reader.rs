//! Reads an export's files into a [`Ledger`], verifying each token's signature and computing the
//! export's digest on the way. `auditor.rs` then judges what was read.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use futures_util::FutureExt;

use super::files::{
    EVENTS, EXECUTIONS, ExportDigest, FileDigest, ISSUER, MANDATE_EVENTS, MANDATES, MANIFEST,
    PROOFS,
};
use super::{Manifest, lines};
use crate::digest::{self, Hash};
use crate::evidence::{
    EvidenceSource, Finding, Ledger, ListedExecution, Location, ProofEvidence, SignedReceipt,
    TokenType, TrailEvent, without_repeated_keys,
};
use crate::input::parse_execution;
use crate::model::json::BorrowedText;
use crate::model::{EXECUTION_CONTRACT, Mandate};
use crate::receipt::proof::ProofToken;
use crate::receipt::{ReceiptError, ReceiptVerifier};

/// Opens one of an export's files by its name.
pub(super) type OpenFile<'a> = &'a dyn Fn(&str) -> io::Result<Box<dyn Read + Send>>;

/// Everything that was read from an export.
pub(super) struct ExportContents {
    pub manifest: Manifest,
    pub digest: String,
    pub ledger: Ledger,
    /// Each Proof-of-Mandate, by its hash.
    pub proofs: HashMap<Hash, ProofEvidence>,
}

struct ExportReader<'a> {
    open: OpenFile<'a>,
    on_read: &'a (dyn Fn(u64) + Sync),
    /// Must have pinned documents, because it is used on threads that cannot wait for a fetch.
    verifier: &'a ReceiptVerifier,
    ledger: Ledger,
    digest: ExportDigest,
}

/// A parsed line of `executions.jsonl`, with the result of verifying its receipt if it has one.
struct ListItem {
    execution_id: String,
    listed: ListedExecution,
    receipt: Option<Result<SignedReceipt, ReceiptError>>,
}

/// A parsed line of `proofs.jsonl`.
enum TokenLine {
    /// A receipt that was already verified with the list of executions.
    KnownReceipt,
    Receipt(Box<SignedReceipt>),
    Proof(ProofEvidence),
}

/// Reads a whole export. Fails only if its manifest cannot be used. Any other problem becomes a
/// finding in the ledger.
pub(super) fn read(
    open: OpenFile<'_>,
    verifier: &ReceiptVerifier,
    on_read: &(dyn Fn(u64) + Sync),
) -> Result<ExportContents, ReceiptError> {
    let (manifest, manifest_digest) = read_manifest(open)?;
    let source = EvidenceSource::Export { has_list: manifest.lists_executions };
    let ledger = Ledger::new(source, Some(manifest.tenant_id.clone()));
    let mut reader =
        ExportReader { open, on_read, verifier, ledger, digest: ExportDigest::default() };
    reader.digest.add(MANIFEST, manifest_digest);
    // The export's own copy of the issuer's document is read only for the digest, and is never
    // trusted.
    reader.read_file(ISSUER, |_| Ok(()), |_, _, ()| {});
    reader.read_mandates();
    if manifest.has_mandate_history() {
        reader.read_file(MANDATE_EVENTS, TrailEvent::parse, Ledger::add_earlier_event);
    }
    reader.read_file(EVENTS, TrailEvent::parse, Ledger::add_event);
    reader.ledger.end_trail();
    let mut known_receipts = HashSet::new();
    if manifest.lists_executions || open(EXECUTIONS).is_ok() {
        known_receipts = reader.read_executions();
    }
    let proofs = reader.read_tokens(&known_receipts);
    Ok(ExportContents { manifest, digest: reader.digest.finish(), ledger: reader.ledger, proofs })
}

pub(super) fn read_manifest(open: OpenFile<'_>) -> Result<(Manifest, FileDigest), ReceiptError> {
    let text = open(MANIFEST).and_then(crate::files::read_text).map_err(|error| {
        let why = format!("this is no audit export, since its {MANIFEST} cannot be read: {error}");
        ReceiptError::inconsistent("UNREADABLE", why)
    })?;
    let mut digest = FileDigest::default();
    for line in text.lines() {
        digest.add_line(line.as_bytes());
    }
    Ok((Manifest::parse(&text)?, digest))
}

impl ExportReader<'_> {
    /// Reads one file and adds it to the digest. Runs `parse` on several threads, and passes the
    /// results to `take` in the order of the lines. Errors become findings.
    fn read_file<T: Send>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, Finding> + Sync,
        mut take: impl FnMut(&mut Ledger, Location, T),
    ) {
        let ledger = &mut self.ledger;
        let take = |line, parsed| match parsed {
            Ok(item) => take(ledger, Location::at(name, line), item),
            Err(finding) => ledger.findings.add(Location::at(name, line), finding),
        };
        match (self.open)(name).and_then(|file| lines::read(file, self.on_read, parse, take)) {
            Ok(digest) => self.digest.add(name, digest),
            Err(error) => {
                let finding = Finding::Unreadable(error.to_string());
                self.ledger.findings.add(Location::whole(name), finding);
            }
        }
    }

    fn read_mandates(&mut self) {
        let parse = |line: &str| {
            serde_json::from_str::<Mandate>(without_repeated_keys(line)?)
                .map_err(|error| Finding::Malformed(format!("not a mandate: {error}")))
        };
        let mut last_id = None;
        self.read_file(MANDATES, parse, |ledger, location, mandate| {
            check_order(ledger, location, &mut last_id, &mandate.mandate_id);
            ledger.add_mandate(location, mandate);
        });
    }

    /// Reads the list of executions, and returns the hashes of the receipts that verified.
    fn read_executions(&mut self) -> HashSet<Hash> {
        let verifier = self.verifier;
        let mut verified = HashSet::new();
        let mut last_id = None;
        self.read_file(
            EXECUTIONS,
            |line| read_list_item(line, verifier),
            |ledger, location, item| {
                check_order(ledger, location, &mut last_id, &item.execution_id);
                let execution = ledger.execution(item.execution_id);
                execution.add_listed(item.listed);
                match item.receipt {
                    Some(Ok(receipt)) => {
                        verified.insert(receipt.hash);
                        execution.add_receipt(receipt);
                    }
                    Some(Err(error)) => execution.add_problem(error.into()),
                    None => {}
                }
            },
        );
        verified
    }

    /// Reads the list of tokens, and returns the Proofs-of-Mandate. Each receipt is added to the
    /// execution that it names.
    fn read_tokens(&mut self, known_receipts: &HashSet<Hash>) -> HashMap<Hash, ProofEvidence> {
        let verifier = self.verifier;
        let mut proofs = HashMap::new();
        let parse = |line: &str| read_token(line, verifier, known_receipts);
        self.read_file(PROOFS, parse, |ledger, location, (hash, token)| {
            if ledger.tokens.type_of(&hash).is_some() {
                ledger.findings.add(location, Finding::Duplicate("this token".to_owned()));
                return;
            }
            match token {
                TokenLine::KnownReceipt => ledger.add_token(location, hash, TokenType::Receipt),
                TokenLine::Receipt(receipt) => {
                    ledger.add_token(location, hash, TokenType::Receipt);
                    ledger.execution(receipt.execution_id.clone()).add_receipt(*receipt);
                }
                TokenLine::Proof(proof) => {
                    ledger.add_token(location, hash, TokenType::Proof);
                    proofs.insert(hash, proof);
                }
            }
        });
        proofs
    }
}

fn read_list_item(line: &str, verifier: &ReceiptVerifier) -> Result<ListItem, Finding> {
    let execution = parse_execution(line.as_bytes())?;
    if execution.contract != EXECUTION_CONTRACT {
        return Err(Finding::Malformed(format!("its contract is not {EXECUTION_CONTRACT}")));
    }
    let listed = ListedExecution::from_execution(&execution);
    let receipt = listed.facts.receipt.map(|hash| {
        let verified =
            without_waiting(verifier.verify_parsed_execution(&execution, line.as_bytes()))?;
        Ok(SignedReceipt::from_verified(&verified, hash))
    });
    Ok(ListItem { execution_id: execution.execution_id, listed, receipt })
}

fn read_token(
    line: &str,
    verifier: &ReceiptVerifier,
    known_receipts: &HashSet<Hash>,
) -> Result<(Hash, TokenLine), Finding> {
    let BorrowedText(token) = serde_json::from_str(line)
        .map_err(|error| Finding::Malformed(format!("not a token in quotes: {error}")))?;
    if let Some(token) = ProofToken::parse(&token) {
        let proof = match without_waiting(verifier.verify_proof(&token)) {
            Ok(proof) => ProofEvidence::Verified(Box::new(proof)),
            // A proof of an unknown shape matters only if a write relies on it.
            Err(error @ ReceiptError::Unrecognized { .. }) => ProofEvidence::unusable(error),
            Err(error) => return Err(error.into()),
        };
        return Ok((token.hash(), TokenLine::Proof(proof)));
    }
    let hash = digest::hash(token.as_bytes());
    if known_receipts.contains(&hash) {
        return Ok((hash, TokenLine::KnownReceipt));
    }
    let verified = without_waiting(verifier.verify(&token))?;
    Ok((hash, TokenLine::Receipt(Box::new(SignedReceipt::from_verified(&verified, hash)))))
}

/// Adds a finding unless `id` sorts after `last_id`, and then stores `id` there. An export's
/// executions and mandates are sorted by id.
fn check_order(ledger: &mut Ledger, location: Location, last_id: &mut Option<String>, id: &str) {
    let finding = match last_id.replace(id.to_owned()) {
        Some(last) if last == id => Finding::Duplicate(last),
        Some(last) if *last > *id => {
            Finding::OutOfOrder(format!("{id} is out of order, or appears twice"))
        }
        _ => return,
    };
    ledger.findings.add(location, finding);
}

/// Runs a check of a verifier with pinned documents, which completes on its first poll.
fn without_waiting<T>(check: impl Future<Output = T>) -> T {
    check.now_or_never().expect("a verifier whose documents are pinned never waits")
}
