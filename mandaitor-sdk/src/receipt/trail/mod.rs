//! Holding events, mandates, proofs, receipts and executions against each other. An evidence pack
//! and an audit export go through the same [`Ledger`].
//!
//! Signatures are the caller's part. What has a shape that is not known is noted as unchecked, and
//! nothing is called wrong that such a thing could explain.

mod account;
mod chain;
pub(crate) mod event;
mod facts;
mod field;
mod judge;
pub(crate) mod statements;
mod terms;

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};

pub(crate) use self::account::{Account, Story};
use self::chain::Chain;
use self::event::{Event, Meaning, Step};
pub(crate) use self::field::Field;
use self::statements::{Listed, Receipt};
use self::terms::Terms;
use super::proof::Proof;
use super::{Check, ReceiptError};
use crate::digest::Hash;
use crate::model::Mandate;

/// How far apart the service's parts may date one thing.
pub(crate) const LEEWAY: SignedDuration = SignedDuration::from_mins(1);
/// So that memory stays bounded however much is wrong.
const MOST_FINDINGS: usize = 1000;

/// A line of an export's file, or an item of a pack's array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place(pub &'static str, pub u64);

pub(crate) struct Finding {
    pub place: Place,
    pub problem: ReceiptError,
}

#[derive(Default)]
pub(crate) struct Findings {
    first: Vec<Finding>,
    /// Where those that were not kept begin, and how many they are.
    more: Option<(Place, u64)>,
}

/// Give it an export's mandates, then the events in order, then call
/// [`end_trail`](Self::end_trail), and then give it the rest.
#[derive(Default)]
pub(crate) struct Ledger {
    /// Whether the events are a tenant's whole trail between two of them.
    is_unbroken: bool,
    tenant_id: Option<String>,
    mandates: HashMap<String, Terms>,
    /// The mandates that the trail has shown so far, and whether each is in force.
    statuses: HashMap<String, bool>,
    pub chain: Chain,
    unread_events: u64,
    has_trail_ended: bool,
    /// Boxed, so that each is freed as soon as it has been judged.
    #[expect(clippy::vec_box)]
    accounts: Vec<Box<Account>>,
    by_id: HashMap<String, usize>,
    tokens: HashMap<Hash, Token>,
    /// Where the latest token that was given stands on the trail.
    latest_token: u64,
    proofs: HashMap<Hash, Result<Proof, Box<ReceiptError>>>,
    /// Whether some tokens are in a form that cannot be read.
    pub has_unread_tokens: bool,
    pub findings: Findings,
    /// For each check, the first reason why it could not be made.
    pub unchecked: BTreeMap<Check, String>,
}

#[derive(Default)]
struct Token {
    /// The event that carries it.
    event: Option<Place>,
    is_present: bool,
    is_proof: bool,
}

impl Ledger {
    pub fn for_pack() -> Self {
        Self::default()
    }

    pub fn for_export(tenant_id: &str) -> Self {
        Self { is_unbroken: true, tenant_id: Some(tenant_id.to_owned()), ..Self::default() }
    }

    pub fn note(&mut self, place: Place, problem: ReceiptError) {
        if let ReceiptError::Unrecognized { check, why } = problem {
            self.unchecked.entry(check).or_insert(why);
        } else {
            self.findings.add(place, problem);
        }
    }

    pub fn add_mandate(&mut self, place: Place, mandate: Mandate) {
        if let Err(problem) = self.check_tenant("mandate", mandate.tenant_id.as_deref()) {
            self.note(place, problem);
        }
        self.mandates.insert(mandate.mandate_id.to_string(), Terms::of(mandate));
    }

    pub fn add_event(&mut self, place: Place, event: Event) {
        if !self.chain.add(&event, place, self.is_unbroken) {
            return;
        }
        if let Err(problem) = self.check_tenant("event", event.tenant_id.as_deref()) {
            self.note(place, problem);
        }
        if let Some(token) = event.token {
            self.tokens.entry(token).or_default().event = Some(place);
        }
        let mandate_id = event.mandate_id.unwrap_or_default();
        match (event.meaning, event.at) {
            (Meaning::Step { execution_id, step, statement }, Some(at)) => {
                let is_unauthorized =
                    step == Step::Dispatched && self.statuses.get(&mandate_id) == Some(&false);
                let unread_events = self.unread_events;
                let account = self.account(execution_id, place);
                account.is_in_doubt |= account.unread_before < unread_events;
                account.take_step(step, statement, at, event.token);
                if is_unauthorized {
                    let message =
                        format!("its mandate {mandate_id} was not in force at its dispatch");
                    account.fault(ReceiptError::inconsistent("OUTSIDE_MANDATE", message));
                }
            }
            (Meaning::MandateStatus { is_active }, _) => {
                let is_first = self.statuses.insert(mandate_id.clone(), is_active).is_none();
                if is_first && self.is_unbroken && !self.mandates.contains_key(&mandate_id) {
                    self.note(place, mandate_missing(&mandate_id));
                }
            }
            (Meaning::Unread { execution_id, event_type }, _) => {
                self.note_unread_events(format!(
                    "an event of the type {event_type:?} cannot be read, so it may hide a write"
                ));
                if let Some(execution_id) = execution_id {
                    self.account(execution_id, place).is_in_doubt = true;
                }
            }
            _ => {}
        }
    }

    pub fn note_unread_events(&mut self, why: impl Into<String>) {
        self.unread_events += 1;
        self.unchecked.entry(Check::Events).or_insert_with(|| why.into());
    }

    pub fn end_trail(&mut self) {
        self.has_trail_ended = true;
        match self.chain.take_breaks() {
            Some(breaks) => self.findings.first.extend(breaks),
            None if self.chain.length == 0 => {
                self.note_unread_events("there are no events to account for the writes by")
            }
            None => {
                let why = "no event's hash recomputes, so the hashes are made in an unknown way";
                self.unchecked.insert(Check::Chain, why.to_owned());
            }
        }
        for account in &mut self.accounts {
            account.end_story(self.unread_events > 0);
        }
    }

    /// The time of the last event.
    pub fn head_time(&self) -> Option<Timestamp> {
        self.chain.last.as_ref()?.at
    }

    /// Gives whether its receipt was taken in too, which it is not if it lies past the head.
    pub fn add_listed(
        &mut self,
        place: Place,
        listed: Listed,
        receipt: Option<Result<Receipt, ReceiptError>>,
    ) -> bool {
        let head = self.head_time();
        let index = self.index_of(listed.execution_id.clone(), place);
        // What is signed says most of why an execution is wrong.
        let receipt =
            receipt.and_then(|receipt| receipt.map_err(|it| self.accounts[index].fault(it)).ok());
        let account = &mut self.accounts[index];
        let unstated = account.take_listed(listed, head);
        let has_moved_on = account.has_moved_on;
        if let Some(field) = unstated {
            let why =
                || format!("an item of the list of executions does not state {}", field.name());
            self.unchecked.entry(Check::List).or_insert_with(why);
        }
        match receipt {
            Some(receipt) if !has_moved_on => self.add_receipt(place, receipt),
            _ => return false,
        }
        true
    }

    /// Notes that the list of tokens has this one. False if it has had it before.
    pub fn add_token(&mut self, place: Place, hash: Hash) -> bool {
        let token = self.tokens.entry(hash).or_default();
        if std::mem::replace(&mut token.is_present, true) {
            return false;
        }
        match token.event {
            Some(Place(_, position)) => {
                if self.is_unbroken && position < self.latest_token {
                    let message = "this token does not stand where the trail has it";
                    self.note(place, ReceiptError::inconsistent("OUT_OF_ORDER", message));
                }
                self.latest_token = position;
            }
            None if self.unread_events > 0 => {}
            None => self.note(
                place,
                ReceiptError::inconsistent("NOT_ON_TRAIL", "no event carries this token"),
            ),
        }
        true
    }

    pub fn add_receipt(&mut self, place: Place, receipt: Receipt) {
        let of_this_tenant = self.check_tenant("receipt", Some(&receipt.tenant_id));
        let account = self.account(receipt.execution_id.clone(), place);
        if let Err(problem) = of_this_tenant {
            account.fault(problem);
        }
        account.take_receipt(receipt);
    }

    pub fn add_proof(&mut self, hash: Hash, proof: Result<Proof, ReceiptError>) {
        self.tokens.entry(hash).or_default().is_proof = true;
        self.proofs.insert(hash, proof.map_err(Box::new));
    }

    /// A pack's tenant is the first one that it names.
    fn check_tenant(&mut self, what: &str, named: Option<&str>) -> Result<(), ReceiptError> {
        let Some(named) = named else { return Ok(()) };
        let tenant_id = self.tenant_id.get_or_insert_with(|| named.to_owned());
        if named == tenant_id {
            return Ok(());
        }
        let message = format!("this {what} is of the tenant {named}, and the rest of {tenant_id}");
        Err(ReceiptError::inconsistent("WRONG_TENANT", message))
    }

    fn account(&mut self, execution_id: String, place: Place) -> &mut Account {
        let index = self.index_of(execution_id, place);
        &mut self.accounts[index]
    }

    fn index_of(&mut self, execution_id: String, place: Place) -> usize {
        *self.by_id.entry(execution_id).or_insert_with_key(|execution_id| {
            let mut account = Account::new(execution_id.clone(), place, self.unread_events);
            // Its events may be among those that could not be read.
            account.is_in_doubt = self.has_trail_ended && self.unread_events > 0;
            self.accounts.push(Box::new(account));
            self.accounts.len() - 1
        })
    }
}

fn mandate_missing(mandate_id: &str) -> ReceiptError {
    ReceiptError::inconsistent("MANDATE_MISSING", format!("its mandate {mandate_id} is not there"))
}

impl Findings {
    pub fn add(&mut self, place: Place, problem: ReceiptError) {
        if self.first.len() < MOST_FINDINGS {
            self.first.push(Finding { place, problem });
        } else {
            self.more.get_or_insert((place, 0)).1 += 1;
        }
    }

    pub fn into_vec(mut self) -> Vec<Finding> {
        if let Some((place, count)) = self.more {
            let message = format!("{count} more problems, from here on, are not listed");
            self.first
                .push(Finding { place, problem: ReceiptError::inconsistent("MORE", message) });
        }
        self.first
    }
}
