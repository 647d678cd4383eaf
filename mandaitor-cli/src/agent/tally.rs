//! The summary of a list's run, and its exit code.

use std::collections::BTreeMap;

use mandaitor_sdk::{NextStep, StateReason};

use super::standing::RequestStatus;
use crate::failure::Exit;
use crate::next_step::from_when;
use crate::ui;

/// The rows that have one exit code and one next step, the most urgent first.
#[derive(Default)]
pub struct Tally {
    groups: BTreeMap<(usize, String), Group>,
    rows: u64,
    replayed: u64,
}

struct Group {
    exit: Exit,
    by_state: BTreeMap<String, u64>,
}

impl Tally {
    pub fn add(&mut self, standing: &RequestStatus) {
        self.rows += 1;
        self.replayed += u64::from(standing.is_replayed());
        let exit = standing.exit();
        let group = self.groups.entry((exit.urgency(), advice(standing)));
        let group = group.or_insert_with(|| Group { exit, by_state: BTreeMap::new() });
        *group.by_state.entry(standing.state()).or_default() += 1;
    }

    pub fn exit(&self) -> Exit {
        self.groups.values().next().map_or(Exit::Done, |group| group.exit)
    }

    /// Such as `28 succeeded, 2 not`.
    pub fn so_far(&self) -> String {
        let done = self.groups.values().filter(|group| group.exit == Exit::Done);
        let succeeded: u64 = done.flat_map(|group| group.by_state.values()).sum();
        format!("{succeeded} succeeded, {} not", self.rows - succeeded)
    }

    pub fn print(&self) {
        let earlier = match self.replayed {
            0 => String::new(),
            count => format!(", of which {count} had ended before this run"),
        };
        ui::note(&format!("{}{earlier}:", ui::counted(self.rows, "row")));
        for ((_, advice), group) in &self.groups {
            let counts = group.by_state.iter().map(|(state, count)| format!("{count} {state}"));
            ui::bullet(&format!("{}. {advice}", ui::listed(&Vec::from_iter(counts))));
        }
    }
}

fn advice(standing: &RequestStatus) -> String {
    const AGAIN: &str = "Run the same command again";
    let report = match (&standing.result, standing.next_step) {
        (Ok(report), _) => report,
        (Err(_), NextStep::Retry { .. } | NextStep::Resume { .. }) => {
            return format!("{AGAIN}; that cannot write twice.");
        }
        (Err(_), _) => {
            return "A person must look into this; the row's own line says why.".to_owned();
        }
    };
    match (standing.exit(), &report.execution.state_reason) {
        (Exit::Done, _) => "Each receipt is verified.".to_owned(),
        (Exit::ResolvedByPerson, _) => {
            "A person declared the outcome, so there is no receipt.".to_owned()
        }
        (Exit::Unknown, _) => format!("The write may have happened. {AGAIN} later to follow up."),
        (Exit::NotFinished, _) => format!("{AGAIN} later to follow up."),
        (_, StateReason::ApprovalRejected) => "A rejected row is never asked for again.".to_owned(),
        (_, StateReason::ApprovalLimitReached) => {
            format!("{}, the same command asks again.", from_when(standing.due(), "With --retry"))
        }
        _ => "Only --retry asks again.".to_owned(),
    }
}
