//! Counts the verdicts of `verify`, prints which checks were made, and chooses the exit code.

use std::collections::BTreeSet;

use mandaitor_sdk::receipt::Check;

use super::check::{CheckedInput, DUPLICATE, ReceiptContext, Verdict};
use crate::failure::{Exit, Failure, Result};
use crate::ui;

#[derive(Default)]
pub struct VerifySummary {
    by_verdict: [u64; 4],
    duplicates: u64,
    contexts: Vec<ReceiptContext>,
    incomplete_checks: BTreeSet<Check>,
}

impl VerifySummary {
    pub fn add(&mut self, checked: &CheckedInput) {
        self.by_verdict[checked.verdict as usize] += 1;
        if let Some((DUPLICATE, _)) = checked.problem {
            self.duplicates += 1;
        }
        if let Some(context) = checked.context
            && !self.contexts.contains(&context)
        {
            self.contexts.push(context);
        }
        self.incomplete_checks.extend(&checked.incomplete_checks);
    }

    pub fn count(&self, verdict: Verdict) -> u64 {
        self.by_verdict[verdict as usize]
    }

    /// Prints the summary, and returns the exit code.
    pub fn conclude(&self, quiet: bool) -> Result<Exit> {
        let [verified, invalid, unchecked, skipped] = self.by_verdict;
        if verified + invalid + unchecked + skipped == 0 {
            let message = "there was nothing to verify";
            return Err(Failure::new(Exit::BadReceipt, "NOTHING_VERIFIED", message));
        }
        let is_all_skipped = verified + invalid + unchecked == 0;
        let exit = if invalid > 0 || is_all_skipped {
            Exit::BadReceipt
        } else if unchecked > 0 {
            Exit::Unreachable
        } else {
            Exit::Done
        };
        if !quiet && verified > 0 {
            self.explain();
        }
        if !quiet || exit != Exit::Done {
            if !self.incomplete_checks.is_empty() {
                let names = Vec::from_iter(self.incomplete_checks.iter().map(|check| check.name()));
                let hint =
                    if exit == Exit::Unreachable { " --allow-unchecked accepts that." } else { "" };
                ui::note(&format!(
                    "These checks could not be made in full: {}.{hint}",
                    ui::comma_separated(&names)
                ));
            }
            let duplicates = match self.duplicates {
                0 => String::new(),
                1 => " (1 duplicate)".to_owned(),
                count => format!(" ({count} duplicates)"),
            };
            let nothing = if verified == 0 { " Nothing was verified." } else { "" };
            ui::note(&format!(
                "{verified} verified, {invalid} invalid, {unchecked} unchecked, {skipped} \
                 skipped{duplicates}.{nothing}"
            ));
        }
        Ok(exit)
    }

    /// Prints the checks that were made on the verified receipts, and what they do not show.
    fn explain(&self) {
        let mut checks = vec!["The trusted issuer signed it, and it meets the policy."];
        if self.contexts.contains(&ReceiptContext::InExecution) {
            checks.push("Where it came in an execution, that agrees with all that it signs.");
        }
        let is_made = |check| {
            self.contexts.contains(&ReceiptContext::InPack)
                && !self.incomplete_checks.contains(&check)
        };
        if is_made(Check::Proofs) {
            checks.push(
                "In a pack, a signed Proof-of-Mandate allowed that agent that write at that time.",
            );
        }
        if is_made(Check::Events) && is_made(Check::Mandates) {
            checks.push("In a pack, it agrees with the events, and lies within the mandate.");
        }
        ui::note("These checks were made on each verified receipt:");
        for check in checks {
            ui::bullet(check);
        }
        ui::note(
            "Amounts are not signed. Neither receipts nor a pack prove that nothing else was \
             written; `mandaitor audit` checks a whole period.",
        );
    }
}
