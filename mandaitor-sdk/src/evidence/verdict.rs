//! Decides the verdict on one execution.
//!
//! A write is verified only if a [`VerifiedWrite`] can be built for it. That requires its verified
//! receipt, the verified Proof-of-Mandate that this receipt cites, and a mandate that covered it,
//! with the approval if one was needed. The other checks can only keep a write from being verified.

use jiff::{SignedDuration, Timestamp};

use super::chain::MAX_CLOCK_SKEW;
use super::compare;
use super::execution::ExecutionEvidence;
use super::facts::ExecutionFacts;
use super::finding::Finding;
use super::history::ExecutionHistory;
use super::ledger::{EvidenceSource, Ledger};
use super::mandate::{MandateCoverage, MandateHistory};
use super::signed::{ProofEvidence, SignedReceipt};
use super::tokens::TokenType;
use super::write::SapWrite;
use crate::error::Check;
use crate::receipt::proof::{ProofClaims, VerifiedProof};

/// How long a dispatch may stay without an outcome. A write normally takes seconds, after which it
/// has an outcome or is `UNKNOWN`.
const MAX_WRITE_DURATION: SignedDuration = SignedDuration::from_hours(1);
const CITES_NO_PROOF: &str = "a receipt cites no Proof-of-Mandate";

/// The result of [`judge`].
pub(crate) struct JudgedExecution<'a> {
    pub verdict: Verdict<'a>,
    /// The checks that could not be made for the execution, each with the reason.
    pub unchecked: Vec<(Check, String)>,
}

pub(crate) enum Verdict<'a> {
    Verified(VerifiedWrite<'a>),
    /// The execution was denied, or its write was never sent.
    NotWritten,
    /// The execution had not ended at the trail's last event.
    Pending,
    /// Nothing is known to be wrong, but a check could not be made.
    Unchecked,
    /// A check failed.
    Exception(Finding),
}

/// A write that is proved to have been authorized. Its receipt says whether it succeeded or failed.
pub(crate) struct VerifiedWrite<'a> {
    pub receipt: &'a SignedReceipt,
    pub proof: &'a VerifiedProof,
    pub mandate: MandateCoverage<'a>,
}

/// Judges one execution. `now` is the latest time that the evidence covers.
pub(crate) fn judge<'a>(
    execution: &'a ExecutionEvidence,
    ledger: &'a Ledger,
    now: Option<Timestamp>,
) -> JudgedExecution<'a> {
    let mut judge = ExecutionJudge { execution, ledger, now, unchecked: Vec::new() };
    let verdict = judge.verdict().unwrap_or_else(Verdict::Exception);
    JudgedExecution { verdict, unchecked: judge.unchecked }
}

/// Runs the checks on one execution, and collects those that could not be made.
struct ExecutionJudge<'a> {
    execution: &'a ExecutionEvidence,
    ledger: &'a Ledger,
    now: Option<Timestamp>,
    unchecked: Vec<(Check, String)>,
}

impl<'a> ExecutionJudge<'a> {
    /// Returns the verdict, or the first failed check as an error.
    fn verdict(&mut self) -> Result<Verdict<'a>, Finding> {
        if let Some(problem) = &self.execution.problem {
            return Err((**problem).clone());
        }
        self.check_is_on_trail_and_list()?;
        self.check_list()?;
        self.check_token_of_outcome()?;
        match self.receipt() {
            Some(receipt) => self.verdict_with(receipt),
            None => self.verdict_without_receipt(),
        }
    }

    fn verdict_with(&mut self, receipt: &'a SignedReceipt) -> Result<Verdict<'a>, Finding> {
        self.ledger.check_tenant("receipt", &receipt.tenant_id)?;
        if let Some(history) = &self.execution.history {
            compare::trail_with_receipt(history, receipt, self.complete_history().is_some())?;
        }
        let Some(write) = SapWrite::signed_by(receipt, self.execution) else {
            self.unchecked.push((Check::Proofs, CITES_NO_PROOF.to_owned()));
            return Ok(self.unchecked_because(Check::Mandates, "a receipt names no mandate"));
        };
        let Some(cited) = receipt.proof else {
            self.unchecked.push((Check::Proofs, CITES_NO_PROOF.to_owned()));
            self.check_amount_is_as_approved(&write)?;
            self.check_mandate(&write, None)?;
            return Ok(Verdict::Unchecked);
        };
        let (proof, mandate) = self.check_authority(&write)?;
        if self.complete_history().is_none() {
            return Ok(self.unchecked_because(Check::Events, "its events cannot all be read"));
        }
        // The receipt may have come from the list of executions. The list of tokens must have it
        // too.
        if self.ledger.tokens.type_of(&receipt.hash).is_none() {
            return Err(Finding::NoReceipt { state: receipt.state.clone(), reason: None });
        }
        match (proof, mandate) {
            (Some(proof), _) if proof.hash() != cited => Err(Finding::ProofMissing),
            (Some(proof), Some(mandate)) => {
                Ok(Verdict::Verified(VerifiedWrite { receipt, proof, mandate }))
            }
            _ => Ok(Verdict::Unchecked),
        }
    }

    fn verdict_without_receipt(&mut self) -> Result<Verdict<'a>, Finding> {
        let Some(history) = self.complete_history() else {
            if let Some(facts) = self.execution.unsigned_facts().find(|facts| facts.shows_a_write())
            {
                return Err(no_receipt(facts));
            }
            return Ok(self.unchecked_because(Check::Events, "its events cannot all be read"));
        };
        if let Some(write) = SapWrite::on_trail(self.execution) {
            self.check_authority(&write)?;
        }
        // There is a receipt that `Self::receipt` ignored because it is newer than the trail.
        if self.execution.receipt.is_some() {
            return Ok(Verdict::Pending);
        }
        if history.facts.shows_a_write() {
            return Err(no_receipt(&history.facts));
        }
        if history.facts.state.is_final() {
            return Ok(Verdict::NotWritten);
        }
        if let (Some(dispatched), Some(now)) = (history.dispatched, self.now)
            && now.duration_since(dispatched.at) > MAX_WRITE_DURATION
        {
            return Err(Finding::NoOutcome);
        }
        Ok(Verdict::Pending)
    }

    /// Checks a write against its Proof-of-Mandate and its mandate, and returns both.
    ///
    /// Each is `None` if its check could not be made. The proof is also `None` if its signature was
    /// not verified.
    fn check_authority(
        &mut self,
        write: &SapWrite<'a>,
    ) -> Result<(Option<&'a VerifiedProof>, Option<MandateCoverage<'a>>), Finding> {
        self.check_amount_is_as_approved(write)?;
        let (claims, verified) = match &self.execution.proof {
            Some(ProofEvidence::Verified(proof)) => (Ok(proof.claims()), Some(&**proof)),
            Some(ProofEvidence::Unverified(claims)) => (Ok(&**claims), None),
            Some(ProofEvidence::Unusable(why)) => (Err((**why).clone()), None),
            None => (Err(Finding::ProofMissing), None),
        };
        let claims = self.unless_unrecognized(claims)?;
        let mut proof = None;
        if let Some(claims) = claims
            && self.unless_unrecognized(write.check_allowed_by(claims))?.is_some()
        {
            proof = verified;
        }
        Ok((proof, self.check_mandate(write, claims)?))
    }

    /// Checks that the write's mandate covered it. Returns `None` if that could not be checked.
    fn check_mandate(
        &mut self,
        write: &SapWrite<'a>,
        proof: Option<&ProofClaims>,
    ) -> Result<Option<MandateCoverage<'a>>, Finding> {
        let covered =
            self.mandate(write.mandate_id).and_then(|mandate| mandate.cover(write, proof));
        self.unless_unrecognized(covered)
    }

    fn mandate(&self, mandate_id: &str) -> Result<&'a MandateHistory, Finding> {
        match self.ledger.mandates.get(mandate_id) {
            Some(mandate) => Ok(mandate),
            None if self.ledger.source != EvidenceSource::Pack => {
                Err(Finding::MandateMissing(mandate_id.to_owned()))
            }
            None if self.ledger.mandates.is_empty() => {
                Err(Finding::unrecognized(Check::Mandates, "the mandate cannot be read"))
            }
            None => Err(Finding::Contradicted(format!(
                "it relied on the mandate {mandate_id}, and the pack is of another"
            ))),
        }
    }

    fn check_amount_is_as_approved(&self, write: &SapWrite<'_>) -> Result<(), Finding> {
        // An event that could not be read may be a later decision, on another amount.
        if write.approved_by.is_some()
            && let Some(history) = self.complete_history()
            && let Some(decision) = &history.facts.decision
            && let (Some(approved), Some(released)) = (&decision.snapshot.amount, write.amount)
            && approved != released
        {
            let why = "the amount that was released is not the one that was approved";
            return Err(Finding::Contradicted(why.to_owned()));
        }
        Ok(())
    }

    /// Checks that the execution is on the trail. In an export, its first event must be there too,
    /// and the execution must be in the tenant's list if the export has that list.
    fn check_is_on_trail_and_list(&self) -> Result<(), Finding> {
        if self.execution.may_have_unreadable_events {
            return Ok(());
        }
        let Some(history) = &self.execution.history else {
            return Err(Finding::NotOnTrail("the trail has no event of it"));
        };
        match self.ledger.source {
            // The first decision may have used another mandate, and so be in another pack.
            EvidenceSource::Pack => Ok(()),
            EvidenceSource::Export { .. } if !history.has_beginning => {
                Err(Finding::TrailCut("the trail lacks its first event"))
            }
            EvidenceSource::Export { has_list: true } if self.execution.listed.is_none() => {
                Err(Finding::NotListed)
            }
            EvidenceSource::Export { .. } => Ok(()),
        }
    }

    /// Checks the execution's item in the tenant's list, by itself and against the trail.
    fn check_list(&mut self) -> Result<(), Finding> {
        let Some(listed) = &self.execution.listed else { return Ok(()) };
        if let Some(problem) = &listed.problem {
            return Err((**problem).clone());
        }
        let Some(history) = &self.execution.history else { return Ok(()) };
        let is_up_to_date = !self.execution.may_have_unreadable_events && !self.list_is_newer();
        if let Some(fact) = compare::trail_with_list(history, listed, is_up_to_date)? {
            let why = format!("an item of the list of executions does not state {fact}");
            self.unchecked.push((Check::List, why));
        }
        Ok(())
    }

    /// Checks that the token in the outcome's event is this execution's receipt. A signature check
    /// cannot show that, because Proofs-of-Mandate and other receipts are validly signed too.
    fn check_token_of_outcome(&self) -> Result<(), Finding> {
        let carried = self.execution.history.as_ref().and_then(|history| history.facts.receipt);
        let own = self.execution.receipt.as_ref().map(|receipt| receipt.hash);
        match carried.and_then(|hash| self.ledger.tokens.type_of(&hash)) {
            Some(TokenType::Proof) => Err(Finding::NotAReceipt),
            Some(TokenType::Receipt) if carried != own => Err(Finding::Contradicted(
                "its outcome carries a token that is not its receipt".to_owned(),
            )),
            _ => Ok(()),
        }
    }

    /// Returns the execution's receipt, unless it was signed after the trail was read and so
    /// appears only in the list of executions.
    fn receipt(&self) -> Option<&'a SignedReceipt> {
        let receipt = self.execution.receipt.as_deref()?;
        let is_only_in_list = self.ledger.tokens.type_of(&receipt.hash).is_none();
        if is_only_in_list && self.list_is_newer() { None } else { Some(receipt) }
    }

    /// Whether the list may show a later state than the trail. An export reads the list after the
    /// trail, and an unfinished execution can advance in between.
    fn list_is_newer(&self) -> bool {
        let (Some(history), Some(listed)) = (self.complete_history(), &self.execution.listed)
        else {
            return false;
        };
        let is_recent = match (self.ledger.head_time(), listed.updated_at) {
            (Some(head), Some(updated_at)) => head.duration_since(updated_at) < MAX_CLOCK_SKEW,
            _ => true,
        };
        is_recent && !history.facts.state.is_final()
    }

    /// Returns the execution's history, unless an event that could not be read may belong to it.
    fn complete_history(&self) -> Option<&'a ExecutionHistory> {
        if self.execution.may_have_unreadable_events {
            return None;
        }
        self.execution.history.as_deref()
    }

    /// Records a [`Finding::Unrecognized`] as unchecked and turns it into `Ok(None)`, so that the
    /// remaining checks still run. Any other finding stays an error.
    fn unless_unrecognized<T>(
        &mut self,
        checked: Result<T, Finding>,
    ) -> Result<Option<T>, Finding> {
        match checked {
            Ok(value) => Ok(Some(value)),
            Err(Finding::Unrecognized { check, why }) => {
                self.unchecked.push((check, why));
                Ok(None)
            }
            Err(finding) => Err(finding),
        }
    }

    fn unchecked_because(&mut self, check: Check, why: &str) -> Verdict<'a> {
        self.unchecked.push((check, why.to_owned()));
        Verdict::Unchecked
    }
}

/// Returns the finding for a write that no receipt covers.
pub(super) fn no_receipt(facts: &ExecutionFacts) -> Finding {
    Finding::NoReceipt { state: facts.state.clone(), reason: facts.state_reason.clone() }
}
