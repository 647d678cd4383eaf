//! Verifies one input of `verify`, and formats its line of output.

use console::style;
use futures_util::{StreamExt, stream};
use mandaitor_sdk::internal::unchecked_in_pack;
use mandaitor_sdk::receipt::{Check, Evidence, Input, Pack, ReceiptClaims};
use mandaitor_sdk::text::visible;
use mandaitor_sdk::{ReceiptError, ReceiptPolicy, ReceiptVerifier, VerifiedReceipt};
use serde::Serialize;

use super::duplicates::Fingerprint;
use super::records::RequiredRecords;
use super::sources::{FileProblem, Item};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Invalid,
    Unchecked,
    Skipped,
}

pub const DUPLICATE: &str = "DUPLICATE";

/// Where a receipt was found: on its own, in an execution or in an evidence pack. That decides what
/// it can be compared with.
#[derive(Clone, Copy, PartialEq)]
pub enum ReceiptContext {
    Bare,
    InExecution,
    InPack,
}

pub struct InputChecker {
    pub verifier: ReceiptVerifier,
    pub policy: ReceiptPolicy,
    pub records: Option<RequiredRecords>,
    pub skip_unreceipted: bool,
    /// The checks that `--allow-unchecked` names.
    pub allowed_unchecked: Vec<Check>,
    pub json: bool,
    pub quiet: bool,
    /// The checks run on plain threads, which need the runtime to fetch the issuer's DID document.
    pub runtime: tokio::runtime::Handle,
}

pub struct CheckedInput {
    pub source: String,
    pub verdict: Verdict,
    /// The code and the message that say why the input was not verified.
    pub problem: Option<(&'static str, String)>,
    /// The line to print, which is empty if `--quiet` hides it.
    pub line: Vec<u8>,
    /// Identifies a verified receipt, to find duplicates.
    pub fingerprint: Option<Fingerprint>,
    /// The record of a verified receipt, if `--record` was given several times.
    pub record: Option<String>,
    /// Where the receipt was found, if it was verified.
    pub context: Option<ReceiptContext>,
    /// The checks that could not be made, because the evidence has a shape that is not known.
    pub incomplete_checks: Vec<Check>,
}

#[derive(Serialize)]
struct ResultJson<'a> {
    source: &'a str,
    verdict: Verdict,
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held_against_execution: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    claims: Option<&'a ReceiptClaims>,
}

impl InputChecker {
    pub fn check_all(&self, batch: Vec<Item>) -> Vec<CheckedInput> {
        self.runtime.block_on(stream::iter(batch).then(|item| self.check(item)).collect())
    }

    async fn check(&self, Item { file, input }: Item) -> CheckedInput {
        let source = match &input {
            Ok(Input { line, evidence: Evidence::Gap(about, _), .. }) => {
                format!("{file}:{line}[{about}]")
            }
            Ok(Input { line, index: Some(index), .. }) => format!("{file}:{line}[{index}]"),
            Ok(Input { line, .. }) => format!("{file}:{line}"),
            Err(_) => file.to_string(),
        };
        let context = match input.as_ref().map(|input| &input.evidence) {
            Ok(Evidence::Receipt(_, None)) => ReceiptContext::Bare,
            Ok(Evidence::Receipt(_, Some(_))) => ReceiptContext::InPack,
            _ => ReceiptContext::InExecution,
        };
        let mut checked = CheckedInput::new(source, Verdict::Invalid);
        let mut verified = None;
        match input {
            Ok(input) => match self.verify(&input, &mut checked).await {
                Ok(receipt) => {
                    checked.verdict = Verdict::Verified;
                    checked.fingerprint = Some(Fingerprint::new(receipt.claims()));
                    checked.context = Some(context);
                    verified = Some(receipt);
                }
                Err(error) => {
                    checked.verdict = self.verdict_on(&error);
                    checked.problem = Some((error.code(), error.to_string()));
                }
            },
            Err(FileProblem { code, message }) => checked.problem = Some((code, message)),
        }
        self.render(&mut checked, verified.as_ref());
        checked
    }

    /// Returns the result for a required record that has no verified receipt.
    pub fn missing_record(&self, record: &str, verdict: Verdict) -> CheckedInput {
        let mut checked = CheckedInput::new(format!("--record {record}"), verdict);
        checked.problem =
            Some(("RECORD_MISSING", "no verified receipt is for this record".to_owned()));
        self.render(&mut checked, None);
        checked
    }

    /// Turns a verified result into a skipped one, because the same receipt has been counted
    /// before.
    pub fn mark_as_duplicate(&self, checked: &mut CheckedInput) {
        checked.verdict = Verdict::Skipped;
        checked.problem = Some((DUPLICATE, "this receipt has been counted already".to_owned()));
        self.render(checked, None);
    }

    fn render(&self, checked: &mut CheckedInput, receipt: Option<&VerifiedReceipt>) {
        checked.line = match checked.verdict {
            Verdict::Verified | Verdict::Skipped if self.quiet => Vec::new(),
            _ if self.json => checked.json_line(receipt),
            _ => checked.text_line(receipt).into_bytes(),
        };
    }

    async fn verify(
        &self,
        input: &Input,
        checked: &mut CheckedInput,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let verified = self.verifier.verify_evidence(&input.evidence).await;
        let receipt = match (verified, &input.evidence) {
            (Err(ReceiptError::Unrecognized { .. }), Evidence::Receipt(token, Some(pack))) => {
                self.verify_with_allowed_gaps(token, pack, checked).await?
            }
            (Err(error @ ReceiptError::Unrecognized { check, .. }), _) => {
                checked.incomplete_checks.push(check);
                return Err(error);
            }
            (verified, _) => verified?,
        };
        self.policy.check(&receipt)?;
        if let Some(records) = &self.records {
            checked.record = Some(records.check(&receipt)?);
        }
        Ok(receipt)
    }

    /// Verifies a receipt for which its pack cannot make every check. It passes only if each of
    /// those checks is allowed to stay unchecked.
    async fn verify_with_allowed_gaps(
        &self,
        token: &str,
        pack: &Pack,
        checked: &mut CheckedInput,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let receipt = self.verifier.verify(token).await?;
        let unchecked = unchecked_in_pack(pack, token, &receipt, &self.verifier).await?;
        checked.incomplete_checks.extend(unchecked.iter().map(|(check, _)| *check));
        for (check, why) in unchecked {
            if !self.allowed_unchecked.contains(&check) {
                return Err(ReceiptError::Unrecognized { check, why });
            }
        }
        Ok(receipt)
    }

    fn verdict_on(&self, error: &ReceiptError) -> Verdict {
        match error {
            _ if self.skip_unreceipted && error.code() == "NO_RECEIPT" => Verdict::Skipped,
            ReceiptError::Unrecognized { check, .. } if self.allowed_unchecked.contains(check) => {
                Verdict::Skipped
            }
            _ if error.is_unchecked() => Verdict::Unchecked,
            _ => Verdict::Invalid,
        }
    }
}

impl CheckedInput {
    fn new(source: String, verdict: Verdict) -> Self {
        Self {
            source,
            verdict,
            problem: None,
            line: Vec::new(),
            fingerprint: None,
            record: None,
            context: None,
            incomplete_checks: Vec::new(),
        }
    }

    fn json_line(&self, receipt: Option<&VerifiedReceipt>) -> Vec<u8> {
        let line = ResultJson {
            source: &self.source,
            verdict: self.verdict,
            reason: self.problem.as_ref().map(|(code, _)| *code),
            message: self.problem.as_ref().map(|(_, message)| message.as_str()),
            held_against_execution: receipt.map(VerifiedReceipt::matches_execution),
            claims: receipt.map(VerifiedReceipt::claims),
        };
        let mut bytes = Vec::with_capacity(if receipt.is_some() { 1536 } else { 256 });
        serde_json::to_writer(&mut bytes, &line).ok();
        bytes.push(b'\n');
        bytes
    }

    /// A line that says `verified` shows only signed claims, and nothing from the unsigned
    /// execution.
    fn text_line(&self, receipt: Option<&VerifiedReceipt>) -> String {
        let label = match self.verdict {
            Verdict::Verified => style("verified ").green(),
            Verdict::Invalid => style("INVALID  ").red().bold(),
            Verdict::Unchecked => style("UNCHECKED").yellow().bold(),
            Verdict::Skipped => style("skipped  ").dim(),
        };
        let mut description = String::with_capacity(256);
        match (receipt, &self.problem) {
            (Some(receipt), _) => {
                let claims = receipt.claims();
                description.extend([claims.state.as_str(), " ", &claims.execution_id]);
                if let Some(record) = claims.record() {
                    description.extend([", record ", &record]);
                }
                description.extend([", tenant ", &claims.tenant_id]);
                if let Some(person) = claims.approved_by() {
                    description.extend([", approved by ", person]);
                }
                if self.context == Some(ReceiptContext::Bare) {
                    description += " (bare receipt: not held against an execution)";
                }
            }
            (None, Some((code, message))) => description.extend([code, ": ", message.as_str()]),
            (None, None) => {}
        }
        [&label.to_string(), "  ", &visible(&self.source), "  ", &visible(&description), "\n"]
            .concat()
    }
}
