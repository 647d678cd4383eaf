//! Whether an execution's write is accounted for and was authorized.

use super::account::Account;
use super::field::Field;
use super::{LEEWAY, Ledger, mandate_missing, statements};
use crate::model::mandate::{plant_and_requisition, release_resource};
use crate::model::{ExecutionState, RELEASE_ACTION};
use crate::receipt::proof::Proof;
use crate::receipt::{Check, ReceiptError};

impl Ledger {
    /// Hands out the executions, in the order in which they first stood.
    pub fn take_accounts(&mut self) -> impl ExactSizeIterator<Item = Account> + use<> {
        self.by_id = Default::default();
        let is_found = |hash| self.proofs.contains_key(&hash);
        // Then a receipt names its proof by a digest that is made in another way.
        let are_unmatched = self.unread_events > 0
            && !self.proofs.is_empty()
            && !self.accounts.iter().filter_map(|account| account.proof).any(is_found);
        if are_unmatched && self.accounts.iter().any(|account| account.receipt.is_some()) {
            let why = "no receipt's pom_digest is the digest of a Proof-of-Mandate";
            self.unchecked.insert(Check::Proofs, why.to_owned());
            self.has_unread_tokens = true;
        }
        std::mem::take(&mut self.accounts).into_iter().map(|account| *account)
    }

    /// Leaves what is wrong in the account. Gives the first check that could not be made of it.
    pub fn judge(&mut self, account: &mut Account) -> Option<ReceiptError> {
        let story = account.story.as_ref();
        // Their absence is told of the execution, and not once more of the event.
        for token in [account.proof, story.and_then(|story| story.receipt)].into_iter().flatten() {
            self.tokens.entry(token).and_modify(|token| token.event = None);
        }
        let was_dispatched = story.is_some_and(|story| story.was_dispatched);
        let shows_approval = story.is_some_and(|story| story.was_approved);
        if let Err(problem) = self.check_outcome_token(account) {
            account.fault(problem);
        }
        if !was_dispatched && account.receipt.is_none() {
            return None;
        }
        if !was_dispatched && !account.is_in_doubt {
            account.fault(ReceiptError::inconsistent(
                "NOT_ON_TRAIL",
                "it has a receipt, and the trail has no dispatch of it",
            ));
        }
        let was_approved = account.facts.text(Field::DecidedBy).is_some();
        if was_approved && !shows_approval && !account.is_in_doubt {
            let message = "it was approved, and the trail has no approval of it";
            account.fault(ReceiptError::inconsistent("NOT_ON_TRAIL", message));
        }
        if was_approved && account.facts.differ(Field::DecidedAmount, Field::Amount) {
            let message = "the amount that was released is not the one that was approved";
            account.fault(ReceiptError::inconsistent("CONTRADICTED", message));
        }
        let proof = self.take_proof(account);
        let allowed = proof.as_ref().map_err(Clone::clone).and_then(|proof| allows(proof, account));
        let covered = self.check_mandate(account, proof.as_ref().ok());
        let mut unchecked = None;
        for problem in [allowed, covered].into_iter().filter_map(Result::err) {
            if let ReceiptError::Unrecognized { .. } = problem {
                self.note(account.place, problem.clone());
                unchecked.get_or_insert(problem);
            } else {
                account.fault(problem);
            }
        }
        unchecked
    }

    /// Notes each token that an event carries and the list of tokens lacks.
    pub fn note_missing_tokens(&mut self) {
        let absent =
            std::mem::take(&mut self.tokens).into_values().filter(|token| !token.is_present);
        let mut events = Vec::from_iter(absent.filter_map(|token| token.event));
        events.sort_by_key(|place| place.1);
        for event in events {
            let message = "the token that this event carries is not among the proofs";
            self.note(event, ReceiptError::inconsistent("PROOF_MISSING", message));
        }
    }

    /// What the tenant's list gives for a write that has no receipt here.
    pub fn lack_of_receipt(&self, account: &Account) -> Option<ReceiptError> {
        let story = account.story.as_ref()?;
        let is_present = |hash| self.tokens.get(&hash).is_some_and(|token| token.is_present);
        let has_written =
            story.was_dispatched || story.state.is_final() && story.state != ExecutionState::Denied;
        if !has_written || story.receipt.or(account.receipt).is_some_and(is_present) {
            return None;
        }
        Some(ReceiptError::missing(&story.as_execution()))
    }

    /// The token that an outcome's event carries must be the receipt of that very execution. Any
    /// other token has a valid signature too, and proves nothing about this write.
    fn check_outcome_token(&self, account: &Account) -> Result<(), ReceiptError> {
        let Some(hash) = account.story.as_ref().and_then(|story| story.receipt) else {
            return Ok(());
        };
        match self.tokens.get(&hash) {
            Some(token) if token.is_proof => Err(ReceiptError::inconsistent(
                "NOT_A_RECEIPT",
                "its outcome carries a Proof-of-Mandate in the place of a receipt",
            )),
            Some(token) if token.is_present && account.receipt != Some(hash) => {
                let message = "its outcome carries a token that is not its receipt";
                Err(ReceiptError::inconsistent("CONTRADICTED", message))
            }
            _ => Ok(()),
        }
    }

    fn take_proof(&mut self, account: &Account) -> Result<Proof, ReceiptError> {
        match account.proof.and_then(|hash| self.proofs.remove(&hash)) {
            Some(proof) => proof.map_err(|problem| *problem),
            None if self.has_unread_tokens => Err(ReceiptError::unrecognized(
                Check::Proofs,
                "a write's Proof-of-Mandate cannot be found",
            )),
            None => Err(ReceiptError::ProofMissing),
        }
    }

    fn check_mandate(&self, account: &Account, proof: Option<&Proof>) -> Result<(), ReceiptError> {
        let facts = &account.facts;
        let mandate_id = facts.text(Field::Mandate).unwrap_or("that it names");
        let terms = match self.mandates.get(mandate_id) {
            Some(terms) => terms,
            None if self.is_unbroken => return Err(mandate_missing(mandate_id)),
            None if self.mandates.is_empty() => {
                return Err(ReceiptError::unrecognized(
                    Check::Mandates,
                    "the pack has no mandate that can be read",
                ));
            }
            None => {
                let message =
                    format!("it relied on the mandate {mandate_id}, and the pack is of another");
                return Err(ReceiptError::inconsistent("CONTRADICTED", message));
            }
        };
        match proof {
            Some(proof) => {
                terms.cover(account, &proof.requested_action, Some(&proof.requested_resource))
            }
            None => {
                let record = facts.text(Field::Plant).zip(facts.text(Field::Record));
                let resource = record.map(|(plant, number)| release_resource(plant, number));
                terms.cover(account, RELEASE_ACTION, resource.as_deref())
            }
        }
    }
}

fn allows(proof: &Proof, account: &mut Account) -> Result<(), ReceiptError> {
    let refuses = |why: String| {
        Err(ReceiptError::inconsistent("PROOF_INVALID", format!("its Proof-of-Mandate {why}")))
    };
    if &*proof.decision != "ALLOW" {
        return refuses(format!("says {}, and not ALLOW", proof.decision));
    }
    account.compare(statements::of_proof(proof));
    if account.is_of_a_release && &*proof.requested_action != RELEASE_ACTION {
        return refuses(format!("is for the action {}", proof.requested_action));
    }
    let unchecked = |why| Err(ReceiptError::unrecognized(Check::Proofs, why));
    let Some(dispatched_at) = account.dispatched_at else {
        return unchecked(
            "the time of a dispatch is not known, so neither is whether its proof was in force",
        );
    };
    let second = dispatched_at.as_second() as f64;
    if second < proof.iat - LEEWAY.as_secs_f64() || second > proof.exp {
        return refuses(format!("was not in force at the dispatch, at {dispatched_at:.0}"));
    }
    if plant_and_requisition(&proof.requested_resource).is_none() {
        return unchecked("a Proof-of-Mandate names its record in an unknown way");
    }
    Ok(())
}
