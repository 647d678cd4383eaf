//! `mandaitor verify`: checks receipts from files, folders or stdin, as a CI pipeline does.
//!
//! `sources` reads the inputs in batches, and `check` verifies each batch on one of several
//! threads. The results are printed in the order of the inputs, and `summary` decides the exit
//! code.

mod check;
mod duplicates;
mod issuer;
mod junit;
mod records;
mod sources;
mod summary;

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use mandaitor_sdk::internal::map_in_order;
use mandaitor_sdk::{ExecutionState, ReceiptPolicy};

use self::check::{CheckedInput, InputChecker, Verdict};
use self::duplicates::SeenReceipts;
pub use self::issuer::IssuerCommand;
use self::junit::Junit;
use self::records::RequiredRecords;
use self::sources::Sources;
use self::summary::VerifySummary;
use crate::args::{AllowUnchecked, GlobalFlags, example};
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Failure, Result};
use crate::ui::Output;
use crate::{files, values};

/// The threads take turns to read the input, so more than this many would only wait. The limit also
/// bounds the memory.
const MAX_THREADS: usize = 16;

/// Verify receipts. It needs no credential
///
/// It exits 0 only if at least one receipt is verified and none is invalid or unchecked.
#[derive(Args)]
#[command(after_help = example("verify receipts/ --did-document issuer.json --tenant tnt_01J9 && deploy"))]
pub struct VerifyCommand {
    /// Files and folders of executions, receipts, JSON Lines, arrays, pages or evidence packs;
    /// stdin for - or none
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    trust: TrustFlags,
    /// Take any tenant's receipt. One issuer signs for all of them
    #[arg(long)]
    any_tenant: bool,
    /// The outcome that each receipt must state
    #[arg(long, value_name = "STATE", default_value = "SUCCEEDED", ignore_case = true)]
    expect_state: ExpectedState,
    /// Require this agent
    #[arg(long, value_name = "DID")]
    agent: Option<String>,
    /// Require this tool
    #[arg(long, value_name = "ID")]
    tool: Option<String>,
    /// Require this mandate
    #[arg(long, value_name = "ID")]
    mandate: Option<String>,
    /// Require this connector
    #[arg(long, value_name = "ID")]
    connector: Option<String>,
    /// Require this record. If it is repeated, each receipt must be for one of them, and each of
    /// them needs a verified receipt
    #[arg(long, value_name = "ID")]
    record: Vec<String>,
    /// Require a signature from this time on: a time, a UTC date, or a length such as 24h
    #[arg(long, value_name = "TIME", value_parser = values::past_time)]
    since: Option<Timestamp>,
    /// Require that a person approved
    #[arg(long)]
    require_approval: bool,
    /// Require that this person approved
    #[arg(long, value_name = "SUBJECT")]
    approver: Option<String>,
    /// Skip executions that by design have no receipt, and count them
    #[arg(long)]
    skip_unreceipted: bool,
    #[command(flatten)]
    allowed: AllowUnchecked,
    /// Print only what is invalid or unchecked
    #[arg(long, short)]
    quiet: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "UPPER")]
enum ExpectedState {
    Succeeded,
    Failed,
    #[value(name = "any")]
    Any,
}

impl VerifyCommand {
    pub async fn run(mut self, global: &GlobalFlags, context: Context) -> Result<Exit> {
        let context = context.with_trust_flags(std::mem::take(&mut self.trust));
        let policy = self.policy(global, &context)?;
        if self.paths.is_empty() && std::io::stdin().is_terminal() {
            return Err(Failure::usage("give the files or folders to verify, or pipe them in"));
        }
        if let Some(path) = &self.junit {
            files::check_writable(path)?;
        }
        let out = context.out;
        let quiet = self.quiet;
        let runtime = tokio::runtime::Handle::current();
        let checker = InputChecker {
            verifier: context.verifier()?,
            policy,
            records: (self.record.len() > 1).then(|| RequiredRecords::new(&self.record)),
            skip_unreceipted: self.skip_unreceipted,
            allowed_unchecked: self.allowed.allow_unchecked,
            json: out.is_json(),
            quiet,
            runtime,
        };
        let own_files = context.settings.did_documents.iter().chain(&self.junit);
        let sources = Sources::new(self.paths, own_files, quiet);
        let mut results = ResultWriter {
            checker: &checker,
            out,
            seen: SeenReceipts::default(),
            unproven_records: checker.records.clone(),
            summary: VerifySummary::default(),
            junit: self.junit.as_ref().map(|_| Junit::start()),
        };
        let report = |batch| sources.progress.suspend(|| results.add(batch));
        tokio::task::block_in_place(|| {
            map_in_order(sources.batches(), MAX_THREADS, |batch| checker.check_all(batch), report);
        });
        sources.progress.finish_and_clear();
        results.add_missing_records();

        let ResultWriter { summary, junit, .. } = results;
        if let (Some(path), Some(junit)) = (&self.junit, junit) {
            junit.write(path, summary.count(Verdict::Verified) == 0)?;
        }
        summary.conclude(quiet)
    }

    fn policy(&self, global: &GlobalFlags, context: &Context) -> Result<ReceiptPolicy> {
        let mut policy = match (self.any_tenant, context.settings.tenant()) {
            (true, _) if global.tenant.is_some() => {
                return Err(Failure::usage("--tenant and --any-tenant exclude each other"));
            }
            (true, _) => ReceiptPolicy::danger_any_tenant(),
            (false, Some(tenant)) => ReceiptPolicy::for_tenant(tenant),
            (false, None) => {
                let message =
                    "one issuer signs for every tenant, so say whose receipts these must be";
                return Err(Failure::usage(message)
                    .hint("Pass --tenant ID, set MANDAITOR_TENANT_ID, or pass --any-tenant."));
            }
        };
        policy.state = match self.expect_state {
            ExpectedState::Succeeded => Some(ExecutionState::Succeeded),
            ExpectedState::Failed => Some(ExecutionState::Failed),
            ExpectedState::Any => None,
        };
        policy.agent.clone_from(&self.agent);
        policy.tool.clone_from(&self.tool);
        policy.mandate_id.clone_from(&self.mandate);
        policy.connector_id.clone_from(&self.connector);
        if let [only] = self.record.as_slice() {
            policy.record = Some(only.clone());
        }
        policy.approver.clone_from(&self.approver);
        policy.since = self.since;
        policy.require_approval = self.require_approval;
        Ok(policy)
    }
}

/// Prints and counts the verdicts, in the order of the inputs.
struct ResultWriter<'a> {
    checker: &'a InputChecker,
    out: Output,
    seen: SeenReceipts,
    /// The required records that have no verified receipt so far.
    unproven_records: Option<RequiredRecords>,
    summary: VerifySummary,
    junit: Option<Junit>,
}

impl ResultWriter<'_> {
    fn add(&mut self, batch: Vec<CheckedInput>) {
        let mut lines = Vec::new();
        for mut checked in batch {
            if let Some(unproven) = &mut self.unproven_records
                && let Some(record) = &checked.record
            {
                unproven.remove(record);
            }
            if let Some(fingerprint) = checked.fingerprint
                && !self.seen.insert(fingerprint)
            {
                self.checker.mark_as_duplicate(&mut checked);
            }
            lines.extend_from_slice(&checked.line);
            self.summary.add(&checked);
            if let Some(junit) = &mut self.junit {
                junit.add(&checked);
            }
        }
        if self.out.is_json() { self.out.write_json(&lines) } else { self.out.write(&lines) }
    }

    fn add_missing_records(&mut self) {
        let Some(unproven) = self.unproven_records.take() else { return };
        // A receipt that could not be checked may be the one that is missing.
        let verdict = if self.summary.count(Verdict::Unchecked) > 0 {
            Verdict::Unchecked
        } else {
            Verdict::Invalid
        };
        let missing = unproven.into_remaining();
        self.add(
            missing.iter().map(|record| self.checker.missing_record(record, verdict)).collect(),
        );
    }
}
