//! Records what the gateway saw and what the callers received, and checks these rules against it.
//! An execution is *unread* until the client has been sent its final state.
//!
//! 1. No intent gets a second execution while an earlier one is open or unread, or within a day of
//!    its success.
//! 2. No error says that a request was not accepted when the mock accepted it.
//! 3. The journal closes an entry only when a caller has received its outcome.
//! 4. With a durable journal, a caller's own key always gets the same final outcome.
//! 5. No intent is blocked for ever, and none stops for a person without a reason.
//!
//! An earlier execution does not count against rules 1, 2 and 4 in exactly these cases:
//!
//! - A person has overridden the journal, or has forgotten the entry.
//! - The journal was lost since, and the caller is not the list that sent the earlier request.
//! - Both the journal and that list's folder were lost since.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::asking::Item;
use super::*;
use crate::gateway::{Post, Seen};

/// The record of one history.
#[derive(Default)]
pub struct Truth {
    is_durable: bool,
    has_bad_clock: bool,
    /// How many of the gateway's [`Seen`] events have been processed.
    notes_read: usize,
    made: Vec<Made>,
    /// The requisition that each posted idempotency key was for.
    records: HashMap<String, String>,
    /// The different requests that were posted under each key.
    bodies: HashMap<String, HashSet<String>>,
    /// The keys that had been posted for a record when a person overrode the journal, including the
    /// override's new key.
    overridden: HashSet<String>,
    /// The keys that were posted before the journal was lost, or before a person forgot their
    /// entry.
    lost_from_journal: HashSet<String>,
    /// The keys that the list has posted, and that its folder still has.
    in_folder: HashSet<String>,
    /// Keys that the journal gave up because another attempt succeeded or was rejected.
    superseded: HashSet<String>,
    final_outcome_by_own_key: HashMap<String, String>,
}

/// An execution that the mock has created.
struct Made {
    id: String,
    post: Post,
    /// The client has read the execution in a final state.
    is_read: bool,
    /// A caller has received the final outcome, or a list was told to retry the execution's row.
    is_received: bool,
    has_succeeded: bool,
}

impl Truth {
    pub fn new(is_durable: bool, has_bad_clock: bool) -> Self {
        Self { is_durable, has_bad_clock, ..Self::default() }
    }

    /// Processes the gateway's new events, and checks each new execution against rule 1.
    pub fn take_in(&mut self, notes: &[Seen], is_by_list: bool) -> Verdict {
        let new_notes = &notes[self.notes_read..];
        self.notes_read = notes.len();
        for note in new_notes {
            match note {
                Seen::Received(post) => {
                    self.records.insert(post.key.clone(), post.record.clone());
                    self.bodies.entry(post.key.clone()).or_default().insert(post.body.clone());
                    if is_by_list {
                        self.in_folder.insert(post.key.clone());
                    }
                }
                Seen::ReadAsFinal(id) => self.made_mut(id).is_read = true,
                Seen::Created(post, id) => {
                    self.check_new_execution(post, is_by_list)?;
                    self.made.push(Made {
                        id: id.clone(),
                        post: post.clone(),
                        is_read: false,
                        is_received: false,
                        has_succeeded: false,
                    });
                }
            }
        }
        Ok(())
    }

    fn check_new_execution(&self, post: &Post, is_by_list: bool) -> Verdict {
        for earlier in self.made.iter().filter(|it| it.post.record == post.record) {
            let key = &earlier.post.key;
            let is_known_to_list = is_by_list && self.in_folder.contains(key);
            let is_lost = self.lost_from_journal.contains(key) && !is_known_to_list;
            if is_lost || self.overridden.contains(&post.key) || self.superseded.contains(key) {
                continue;
            }
            let asker = if is_by_list { "the list" } else { "a call" };
            let (id, new_key) = (&earlier.id, &post.key);
            if !earlier.is_read {
                return Err(format!(
                    "rule 1: {asker} made an execution under {new_key} while {id} of {key} was unread"
                ));
            }
            if self.is_replayed(earlier, post.at) {
                return Err(format!(
                    "rule 1: {asker} made an execution under {new_key} after {id} of {key} succeeded"
                ));
            }
        }
        Ok(())
    }

    /// Returns whether the journal must replay `earlier` at `now` instead of sending a new request.
    fn is_replayed(&self, earlier: &Made, now: Timestamp) -> bool {
        let is_recent = now < earlier.post.at + Duration::from_secs(DAY - 60);
        let is_kept = self.is_durable && !self.lost_from_journal.contains(&earlier.post.key);
        earlier.has_succeeded && is_recent && is_kept && !self.has_bad_clock
    }

    /// Checks rule 2. `taken` has the ids of executions that the mock accepted. An error for the
    /// same record must name an execution, or say that the request may have been accepted.
    pub fn check_errors(&self, items: &[Item], taken: &[String]) -> Verdict {
        for (request, result) in items {
            let Err(error) = result else { continue };
            let record = record_of(request);
            let mut own = self.made.iter().filter(|it| it.post.record == record);
            if let Some(named) = error.execution_id() {
                if !own.any(|it| it.id == named) {
                    return Err(format!("rule 2: the error names another execution: {error}"));
                }
            } else if !error.may_have_been_taken()
                && let Some(denied) = own.find(|it| taken.contains(&it.id))
            {
                return Err(format!("rule 2: {} was taken, and the error is: {error}", denied.id));
            }
        }
        Ok(())
    }

    /// Records the final outcomes among `items`, and checks them against rule 4.
    pub fn receive(&mut self, items: &[Item]) -> Verdict {
        for (request, result) in items {
            let Ok(outcome) = result else { continue };
            let Execution { execution_id: id, state, .. } = outcome.execution();
            if !state.is_final() {
                continue;
            }
            let made = self.made_mut(id);
            made.is_received = true;
            made.has_succeeded = *state == ExecutionState::Succeeded;
            if request.key_is_generated() || !self.is_durable || self.has_bad_clock {
                continue;
            }
            let key = request.key().to_owned();
            let first = self.final_outcome_by_own_key.entry(key).or_insert_with(|| id.clone());
            if first != id && !self.overridden.contains(request.key()) {
                return Err(format!("rule 4: {} got {first}, and then {id}", request.key()));
            }
        }
        Ok(())
    }

    /// Checks rule 3: each closed entry was received by a caller, superseded or corrected.
    pub fn check_closed_entries(&mut self, entries: &[Entry]) -> Verdict {
        for entry in entries.iter().filter(|entry| !entry.is_open() && entry.is_sent()) {
            let Some(execution) = &entry.execution else {
                let is_settled = |other: &Entry| {
                    let has_succeeded = other.state == Some(ExecutionState::Succeeded);
                    other.intent_id == entry.intent_id && (has_succeeded || is_rejection(other))
                };
                let is_new = self.superseded.insert(entry.request.key().to_owned());
                if is_new && !entries.iter().any(is_settled) {
                    return Err(format!("rule 3: nothing supersedes {}", entry.request.key()));
                }
                continue;
            };
            // A denial may be closed unreceived once the caller has sent a corrected request,
            // because the denial wrote nothing.
            let is_corrected = execution.state == ExecutionState::Denied
                && !is_rejection(entry)
                && self.was_posted_in_two_forms(entry.request.key());
            if !self.made_mut(&execution.execution_id).is_received && !is_corrected {
                let id = &execution.execution_id;
                return Err(format!("rule 3: {id} is closed, and nobody has received it"));
            }
        }
        Ok(())
    }

    pub fn unread_executions(&self) -> Vec<String> {
        let counts = |made: &&Made| {
            let key = &made.post.key;
            !made.is_read && !self.lost_from_journal.contains(key) && !self.superseded.contains(key)
        };
        self.made.iter().filter(counts).map(|made| made.id.clone()).collect()
    }

    pub fn has_lost_a_key(&self) -> bool {
        !self.lost_from_journal.is_empty() || !self.is_durable || self.has_bad_clock
    }

    /// Records that a person overrode the journal for `record`. Call this before `take_in`
    /// processes the override's events.
    pub fn note_override(&mut self, record: &str, notes: &[Seen]) {
        for note in notes {
            if let Seen::Received(post) = note
                && post.record == record
            {
                self.overridden.insert(post.key.clone());
            }
        }
    }

    pub fn note_retry(&mut self, requests: &[ToolRequest]) {
        for made in self.made.iter_mut().filter(|made| made.is_read) {
            made.is_received |= requests.iter().any(|it| record_of(it) == made.post.record);
        }
    }

    pub fn lose_the_journal(&mut self) {
        self.lost_from_journal.extend(self.records.keys().cloned());
        self.final_outcome_by_own_key.clear();
    }

    pub fn lose_the_folder(&mut self) {
        self.in_folder.clear();
    }

    pub fn forget(&mut self, record: &str) {
        for (key, _) in self.records.iter().filter(|(_, other)| *other == record) {
            self.lost_from_journal.insert(key.clone());
            self.in_folder.remove(key);
        }
        self.final_outcome_by_own_key.clear();
    }

    fn was_posted_in_two_forms(&self, key: &str) -> bool {
        self.bodies.get(key).is_some_and(|bodies| bodies.len() > 1)
    }

    fn made_mut(&mut self, id: &str) -> &mut Made {
        self.made.iter_mut().find(|made| made.id == id).unwrap()
    }
}

pub fn record_of(request: &ToolRequest) -> &str {
    request.arguments()["purchase_requisition"].as_str().unwrap().trim_start_matches('0')
}

fn is_rejection(entry: &Entry) -> bool {
    entry.execution.as_ref().is_some_and(|it| it.state_reason == StateReason::ApprovalRejected)
}
