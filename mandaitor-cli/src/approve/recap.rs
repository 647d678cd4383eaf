//! The summary at the end of a review: what the person decided, and how each decision ended.

use mandaitor_sdk::model::Consent;
use mandaitor_sdk::text::Card;

use super::lookup;
use crate::ui;

#[derive(Default)]
pub struct Recap(Vec<RecapEntry>);

struct RecapEntry {
    id: String,
    /// The amount and the record, as on the card.
    stakes: String,
    ending: String,
}

impl Recap {
    /// Records how the request has ended so far, replacing any earlier entry for it. Each step
    /// calls this with what it knows, so that the recap is true whenever the command is
    /// interrupted.
    pub fn record(&mut self, consent: &Consent, ending: impl Into<String>) {
        let id = lookup::display_id(consent).to_owned();
        self.0.retain(|entry| entry.id != id);
        self.0.push(RecapEntry { id, stakes: Card::of(consent).stakes, ending: ending.into() });
    }

    pub fn print(&self) {
        if self.0.is_empty() {
            ui::note("You decided nothing.");
            return;
        }
        let rows: Vec<_> = self.0.iter().map(|entry| (&entry.stakes, &entry.ending)).collect();
        ui::note("Recap:");
        ui::to_stderr(&ui::rows(&rows).join("\n"));
    }
}
