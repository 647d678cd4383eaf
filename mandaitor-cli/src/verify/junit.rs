//! Writes the results of `verify` as a JUnit report, with one test case for each input.

use std::path::Path;
use std::time::{Duration, Instant};

use mandaitor_sdk::text::visible;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::check::{CheckedInput, Verdict};
use crate::failure::{Failure, Result};
use crate::files;

/// The limit on test cases for each verdict. Any further inputs are counted in one extra case, so
/// that the memory and the report stay bounded.
const MAX_CASES: u64 = 10_000;

pub struct Junit {
    suite: TestSuite,
    /// The number of inputs, indexed by verdict.
    counts: [u64; 4],
    started: Instant,
}

impl Junit {
    pub fn start() -> Self {
        Self { suite: TestSuite::new("mandaitor verify"), counts: [0; 4], started: Instant::now() }
    }

    pub fn add(&mut self, checked: &CheckedInput) {
        let count = &mut self.counts[checked.verdict as usize];
        *count += 1;
        if *count <= MAX_CASES {
            self.add_case(
                &checked.source,
                checked.verdict,
                checked.problem.as_ref().map(|(code, message)| (*code, message.as_str())),
            );
        }
    }

    pub fn write(mut self, path: &Path, verified_nothing: bool) -> Result<()> {
        for verdict in [Verdict::Verified, Verdict::Invalid, Verdict::Unchecked, Verdict::Skipped] {
            let more = self.counts[verdict as usize].saturating_sub(MAX_CASES);
            if more > 0 {
                self.add_case(&format!("{more} more"), verdict, None);
            }
        }
        if verified_nothing && self.suite.failures + self.suite.errors == 0 {
            self.add_case(
                "at least one receipt",
                Verdict::Invalid,
                Some(("NOTHING_VERIFIED", "nothing was verified")),
            );
        }
        let mut report = Report::new("mandaitor verify");
        let elapsed = self.started.elapsed();
        self.suite.set_time(elapsed);
        report.set_time(elapsed);
        let xml = report.add_test_suite(self.suite).to_string();
        files::write(
            path,
            xml.map_err(|error| Failure::io("cannot make the JUnit report", &error))?,
        )
    }

    fn add_case(&mut self, name: &str, verdict: Verdict, problem: Option<(&str, &str)>) {
        let mut status = match verdict {
            Verdict::Verified => TestCaseStatus::success(),
            Verdict::Invalid => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Unchecked => TestCaseStatus::non_success(NonSuccessKind::Error),
            Verdict::Skipped => TestCaseStatus::skipped(),
        };
        if let Some((code, message)) = problem {
            status.set_type(code).set_message(&*visible(message));
        }
        let mut case = TestCase::new(&*visible(name), status);
        // Some tools refuse a case with no time. The report counts milliseconds, and a receipt
        // takes far less than one.
        case.set_classname("receipts").set_time(Duration::ZERO);
        self.suite.add_test_case(case);
    }
}
