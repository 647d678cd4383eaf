//! Prints the result of each of `doctor`'s checks, and derives the exit code from those results.

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::model::ErrorCode;
use serde::Serialize;

use crate::failure::{Exit, Failure, Result};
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
    /// Returns the status of a check that could not be made, because a read failed with `error`.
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

/// Prints each result as it is added, and keeps track of the exit code.
pub struct DoctorReport {
    pub out: Output,
    pub exit: Exit,
    pub is_strict: bool,
    /// The time with which expiries are compared.
    pub now: Timestamp,
}

impl DoctorReport {
    pub fn new(out: Output, is_strict: bool) -> Self {
        Self { out, exit: Exit::Done, is_strict, now: Timestamp::now() }
    }

    /// Prints the result of a check. With `--strict`, a warning sets the exit code too, and a
    /// skipped check becomes a problem.
    pub fn add(&mut self, check: &str, status: CheckStatus, message: &str) {
        let (status, exit) = match (status, self.is_strict) {
            (CheckStatus::Problem, false) => (status, Exit::Other),
            (CheckStatus::Problem | CheckStatus::Warning, true) => (status, Exit::NeedsAPerson),
            (CheckStatus::Skipped, true) => (CheckStatus::Problem, Exit::Unreachable),
            _ => (status, Exit::Done),
        };
        self.update_exit(exit);
        if self.out.is_json() {
            self.out.json(&CheckResult { check, status, message });
            return;
        }
        let label = match status {
            CheckStatus::Ok => style("ok     ").green(),
            CheckStatus::Warning => style("warning").yellow(),
            CheckStatus::Problem => style("PROBLEM").red().bold(),
            CheckStatus::Skipped | CheckStatus::NotAllowed => style("skipped").dim(),
        };
        self.out.lines(&ui::wrap(message, &format!("{label}  {check:9} "), &" ".repeat(19)));
    }

    /// Keeps the first exit code other than `Done`. The exception is `NeedsAPerson`, which any
    /// later failure replaces.
    fn update_exit(&mut self, exit: Exit) {
        if self.exit == Exit::Done || (self.exit == Exit::NeedsAPerson && exit != Exit::Done) {
            self.exit = exit;
        }
    }

    /// With `--strict`, names the checks that the credential may not make, so that an unattended
    /// job does not seem to cover more than it does.
    pub fn add_not_allowed(&mut self, checks: &[&str], why: &str) {
        if self.is_strict {
            for check in checks {
                self.add(check, CheckStatus::NotAllowed, why);
            }
        }
    }

    /// Reports a failure as a problem, with the failure's own exit code and hint.
    pub fn add_failure(&mut self, check: &str, failure: &Failure) {
        self.update_exit(failure.exit);
        let mut message = failure.message.clone();
        if let Some(hint) = &failure.hint {
            message += &format!(". {hint}");
        }
        self.add(check, CheckStatus::Problem, &message);
    }

    /// Reports `result` as the result of a check, and returns its value. `describe` gives the
    /// message for a success.
    pub fn check<T>(
        &mut self,
        check: &str,
        result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &result {
            Ok(found) => self.add(check, CheckStatus::Ok, &describe(found)),
            Err(failure) => self.add_failure(check, failure),
        }
        result.ok()
    }
}
