//! The findings, and how each is printed.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::model::ErrorCode;
use serde::Serialize;

use crate::failure::{Exit, Result};
use crate::ui::{self, Output};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Problem,
    /// The check could not be made.
    Skipped,
    /// The check is beyond the credential's rights.
    #[serde(rename = "skipped")]
    NotAllowed,
}

impl Status {
    /// For a check whose read ended with this error.
    pub fn of_unread(error: &mandaitor_sdk::Error) -> Self {
        // A gateway's 403 has none of the API's codes, and says nothing of the credential.
        let is_refused = error.code() == Some(&ErrorCode::Forbidden);
        if is_refused { Self::NotAllowed } else { Self::Skipped }
    }
}

#[derive(Serialize)]
struct Finding<'a> {
    check: &'a str,
    status: Status,
    message: &'a str,
}

/// Prints each finding as it is made, and keeps the exit code of the first problem.
pub struct Report {
    pub out: Output,
    pub exit: Exit,
    pub is_strict: bool,
    /// The time that expiries are held against.
    pub now: Timestamp,
}

impl Report {
    pub fn say(&mut self, check: &str, status: Status, message: &str) {
        let (status, exit) = match (status, self.is_strict) {
            (Status::Problem, false) => (status, Exit::Other),
            (Status::Problem | Status::Warning, true) => (status, Exit::NeedsAPerson),
            (Status::Skipped, true) => (Status::Problem, Exit::Unreachable),
            _ => (status, Exit::Done),
        };
        self.note_exit(exit);
        if self.out.is_json() {
            return self.out.json(&Finding { check, status, message });
        }
        let label = match status {
            Status::Ok => style("ok     ").green(),
            Status::Warning => style("warning").yellow(),
            Status::Problem => style("PROBLEM").red().bold(),
            Status::Skipped | Status::NotAllowed => style("skipped").dim(),
        };
        self.out.lines(&ui::wrap(message, &format!("{label}  {check:9} "), &" ".repeat(19)));
    }

    /// The first code stays, except that a failure counts for more than a finding of `--strict`.
    fn note_exit(&mut self, exit: Exit) {
        if self.exit == Exit::Done || self.exit == Exit::NeedsAPerson && exit != Exit::Done {
            self.exit = exit;
        }
    }

    pub fn check<T>(
        &mut self,
        check: &str,
        result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &result {
            Ok(found) => self.say(check, Status::Ok, &describe(found)),
            Err(failure) => {
                self.note_exit(failure.exit);
                let hint = failure.hint.as_ref().map(|hint| format!(". {hint}"));
                self.say(
                    check,
                    Status::Problem,
                    &(failure.message.clone() + &hint.unwrap_or_default()),
                );
            }
        }
        result.ok()
    }
}
