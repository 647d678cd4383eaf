//! The findings, and how each is printed.

use console::style;
use jiff::Timestamp;
use serde::Serialize;

use crate::failure::{Exit, Result};
use crate::ui::{self, Out};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Problem,
    Skipped,
}

#[derive(Serialize)]
struct Finding<'a> {
    check: &'a str,
    status: Status,
    message: &'a str,
}

/// Prints each finding as it is made, and keeps the exit code of the first problem.
pub struct Report {
    pub out: Out,
    pub exit: Exit,
    /// The time that expiries are held against.
    pub now: Timestamp,
}

impl Report {
    pub fn say(&mut self, check: &str, status: Status, message: &str) {
        if status == Status::Problem && self.exit == Exit::Done {
            self.exit = Exit::Other;
        }
        if self.out.is_json() {
            return self.out.json(&Finding { check, status, message });
        }
        let label = match status {
            Status::Ok => style("ok     ").green(),
            Status::Warning => style("warning").yellow(),
            Status::Problem => style("PROBLEM").red().bold(),
            Status::Skipped => style("skipped").dim(),
        };
        self.out.lines(&ui::wrap(message, &format!("{label}  {check:8}  "), &" ".repeat(19)));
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
                self.exit = if self.exit == Exit::Done { failure.exit } else { self.exit };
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
