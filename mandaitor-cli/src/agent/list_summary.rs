//! Counts the outcomes of a list's rows, for the closing summary and the exit code.

use std::collections::BTreeMap;

use mandaitor_sdk::{NextStep, StateReason};

use super::request_status::RequestStatus;
use crate::failure::Exit;
use crate::next_step::at_time_or;
use crate::ui;

#[derive(Default)]
pub struct ListSummary {
    /// The rows, grouped by the urgency of their exit code and by their advice. The most urgent
    /// group comes first.
    groups: BTreeMap<(usize, String), RowGroup>,
    rows: u64,
    replayed: u64,
}

struct RowGroup {
    exit: Exit,
    by_state: BTreeMap<String, u64>,
}

impl ListSummary {
    pub fn add(&mut self, status: &RequestStatus) {
        self.rows += 1;
        self.replayed += u64::from(status.is_replayed());
        let exit = status.exit();
        let group = self.groups.entry((exit.urgency_rank(), advice(status)));
        let group = group.or_insert_with(|| RowGroup { exit, by_state: BTreeMap::new() });
        *group.by_state.entry(status.state()).or_default() += 1;
    }

    /// Returns the exit code of the most urgent row.
    pub fn exit(&self) -> Exit {
        self.groups.values().next().map_or(Exit::Done, |group| group.exit)
    }

    /// Returns the text for the progress bar, such as `28 succeeded, 2 not`.
    pub fn progress_text(&self) -> String {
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
            ui::bullet(&format!("{}. {advice}", ui::comma_separated(&Vec::from_iter(counts))));
        }
    }
}

/// Says what to do about a row. Rows with the same advice share a line of the summary.
fn advice(status: &RequestStatus) -> String {
    const AGAIN: &str = "Run the same command again";
    let report = match (&status.result, status.next_step) {
        (Ok(report), _) => report,
        (Err(_), NextStep::Retry { .. } | NextStep::Resume { .. }) => {
            return format!("{AGAIN}; that cannot write twice.");
        }
        (Err(_), _) => {
            return "A person must look into this; the row's own line says why.".to_owned();
        }
    };
    match (status.exit(), &report.execution.state_reason) {
        (Exit::Done, _) => "Each receipt is verified.".to_owned(),
        (Exit::ResolvedByPerson, _) => {
            "A person declared the outcome, so there is no receipt.".to_owned()
        }
        (Exit::Unknown, _) => format!("The write may have happened. {AGAIN} later to follow up."),
        (Exit::NotFinished, _) => format!("{AGAIN} later to follow up."),
        (_, StateReason::ApprovalRejected) => "A rejected row is never asked for again.".to_owned(),
        (_, StateReason::ApprovalLimitReached) => {
            format!("{}, the same command asks again.", at_time_or(status.due(), "With --retry"))
        }
        _ => "Only --retry asks again.".to_owned(),
    }
}
