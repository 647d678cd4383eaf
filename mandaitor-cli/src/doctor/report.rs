//! The findings, and how each is printed.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::model::ErrorCode;
use serde::Serialize;

use crate::failure::{Exit, Result};
use crate::ui::{self, Output};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Ok,
    Warning,
    Problem,
    /// The check could not be made.
    Skipped,
    /// The check is beyond the credential's rights.
    #[serde(rename = "skipped")]
    NotAllowed,
}

impl CheckStatus {
    /// For a check whose read ended with this error.
    pub fn from_read_error(error: &mandaitor_sdk::Error) -> Self {
        // A gateway's 403 has none of the API's codes, and says nothing of the credential.
        let is_refused = error.code() == Some(&ErrorCode::Forbidden);
        if is_refused { Self::NotAllowed } else { Self::Skipped }
    }
}

#[derive(Serialize)]
struct CheckResult<'a> {
    check: &'a str,
    status: CheckStatus,
    message: &'a str,
}

/// Prints each finding as it is made, and keeps the exit code of the first problem.
pub struct DoctorReport {
    pub out: Output,
    pub exit: Exit,
    pub is_strict: bool,
    /// The time that expiries are held against.
    pub now: Timestamp,
}

impl DoctorReport {
    pub fn add(&mut self, check: &str, status: CheckStatus, message: &str) {
        let (status, exit) = match (status, self.is_strict) {
            (CheckStatus::Problem, false) => (status, Exit::Other),
            (CheckStatus::Problem | CheckStatus::Warning, true) => (status, Exit::NeedsAPerson),
            (CheckStatus::Skipped, true) => (CheckStatus::Problem, Exit::Unreachable),
            _ => (status, Exit::Done),
        };
        self.update_exit(exit);
        if self.out.is_json() {
            return self.out.json(&CheckResult { check, status, message });
        }
        let label = match status {
            CheckStatus::Ok => style("ok     ").green(),
            CheckStatus::Warning => style("warning").yellow(),
            CheckStatus::Problem => style("PROBLEM").red().bold(),
            CheckStatus::Skipped | CheckStatus::NotAllowed => style("skipped").dim(),
        };
        self.out.lines(&ui::wrap(message, &format!("{label}  {check:9} "), &" ".repeat(19)));
    }

    /// The first code stays, except that a failure counts for more than a finding of `--strict`.
    fn update_exit(&mut self, exit: Exit) {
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
            Ok(found) => self.add(check, CheckStatus::Ok, &describe(found)),
            Err(failure) => {
                self.update_exit(failure.exit);
                let hint = failure.hint.as_ref().map(|hint| format!(". {hint}"));
                self.add(
                    check,
                    CheckStatus::Problem,
                    &(failure.message.clone() + &hint.unwrap_or_default()),
                );
            }
        }
        result.ok()
    }
}
