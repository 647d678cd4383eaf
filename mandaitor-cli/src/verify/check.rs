//! One input's verdict, and its line of output.

use console::style;
use futures_util::{StreamExt, stream};
use mandaitor_sdk::receipt::{Check, Evidence, Input, ReceiptClaims};
use mandaitor_sdk::text::visible;
use mandaitor_sdk::{ReceiptError, ReceiptPolicy, ReceiptVerifier, VerifiedReceipt};
use serde::Serialize;

use super::records::RequiredRecords;
use super::seen::Fingerprint;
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

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Bare,
    InExecution,
    InPack,
}

pub struct Checker {
    pub verifier: ReceiptVerifier,
    pub policy: ReceiptPolicy,
    pub records: Option<RequiredRecords>,
    pub skip_unreceipted: bool,
    pub allowed: Vec<Check>,
    pub json: bool,
    pub quiet: bool,
    /// Only a fetch of the issuer's document ever waits on it.
    pub runtime: tokio::runtime::Handle,
}

pub struct Checked {
    pub source: String,
    pub verdict: Verdict,
    /// The reason's code and its message.
    pub problem: Option<(&'static str, String)>,
    pub line: Vec<u8>,
    /// Of the receipt, if it is verified.
    pub fingerprint: Option<Fingerprint>,
    /// Which of several required records it is for, if it is verified.
    pub record: Option<String>,
    /// What it came with, if it is verified.
    pub form: Option<Form>,
    /// The check that could not be made of it.
    pub not_made: Option<Check>,
}

#[derive(Serialize)]
struct Line<'a> {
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

impl Checker {
    pub fn check_all(&self, batch: Vec<Item>) -> Vec<Checked> {
        self.runtime.block_on(stream::iter(batch).then(|item| self.check(item)).collect())
    }

    async fn check(&self, Item { file, input }: Item) -> Checked {
        let source = match &input {
            Ok(Input { line, evidence: Evidence::Gap(about, _), .. }) => {
                format!("{file}:{line}[{about}]")
            }
            Ok(Input { line, index: Some(index), .. }) => format!("{file}:{line}[{index}]"),
            Ok(Input { line, .. }) => format!("{file}:{line}"),
            Err(_) => file.to_string(),
        };
        let form = match input.as_ref().map(|input| &input.evidence) {
            Ok(Evidence::Receipt(_, None)) => Form::Bare,
            Ok(Evidence::Receipt(_, Some(_))) => Form::InPack,
            _ => Form::InExecution,
        };
        let mut checked = Checked::new(source, Verdict::Invalid);
        let mut verified = None;
        match input {
            Ok(input) => match self.verify(&input, &mut checked).await {
                Ok(receipt) => {
                    checked.verdict = Verdict::Verified;
                    checked.fingerprint = Some(Fingerprint::of(receipt.claims()));
                    checked.form = Some(form);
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

    /// The line for a required record that has no verified receipt.
    pub fn missing_record(&self, record: &str, verdict: Verdict) -> Checked {
        let mut checked = Checked::new(format!("--record {record}"), verdict);
        checked.problem =
            Some(("RECORD_MISSING", "no verified receipt is for this record".to_owned()));
        self.render(&mut checked, None);
        checked
    }

    /// For a verified input whose receipt has been counted.
    pub fn mark_as_duplicate(&self, checked: &mut Checked) {
        checked.verdict = Verdict::Skipped;
        checked.problem = Some((DUPLICATE, "this receipt has been counted already".to_owned()));
        self.render(checked, None);
    }

    fn render(&self, checked: &mut Checked, receipt: Option<&VerifiedReceipt>) {
        checked.line = match checked.verdict {
            Verdict::Verified | Verdict::Skipped if self.quiet => Vec::new(),
            _ if self.json => checked.json_line(receipt),
            _ => checked.text_line(receipt).into_bytes(),
        };
    }

    async fn verify(
        &self,
        input: &Input,
        checked: &mut Checked,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let mut verified = self.verifier.verify_evidence(&input.evidence).await;
        if let Err(ReceiptError::Unrecognized { check, .. }) = verified {
            checked.not_made = Some(check);
            if let (Evidence::Receipt(token, _), true) =
                (&input.evidence, self.allowed.contains(&check))
            {
                verified = self.verifier.verify(token).await;
            }
        }
        let receipt = verified?;
        self.policy.check(&receipt)?;
        if let Some(records) = &self.records {
            checked.record = Some(records.check(&receipt)?);
        }
        Ok(receipt)
    }

    fn verdict_on(&self, error: &ReceiptError) -> Verdict {
        match error {
            _ if self.skip_unreceipted && error.code() == "NO_RECEIPT" => Verdict::Skipped,
            ReceiptError::Unrecognized { check, .. } if self.allowed.contains(check) => {
                Verdict::Skipped
            }
            _ if error.is_unchecked() => Verdict::Unchecked,
            _ => Verdict::Invalid,
        }
    }
}

impl Checked {
    fn new(source: String, verdict: Verdict) -> Self {
        Self {
            source,
            verdict,
            problem: None,
            line: Vec::new(),
            fingerprint: None,
            record: None,
            form: None,
            not_made: None,
        }
    }

    fn json_line(&self, receipt: Option<&VerifiedReceipt>) -> Vec<u8> {
        let line = Line {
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

    /// Beside `verified` stand only signed claims.
    fn text_line(&self, receipt: Option<&VerifiedReceipt>) -> String {
        let label = match self.verdict {
            Verdict::Verified => style("verified ").green(),
            Verdict::Invalid => style("INVALID  ").red().bold(),
            Verdict::Unchecked => style("UNCHECKED").yellow().bold(),
            Verdict::Skipped => style("skipped  ").dim(),
        };
        let mut said = String::with_capacity(256);
        match (receipt, &self.problem) {
            (Some(receipt), _) => {
                let claims = receipt.claims();
                said.extend([claims.state.as_str(), " ", &claims.execution_id]);
                if let Some(record) = claims.record() {
                    said.extend([", record ", &record]);
                }
                said.extend([", tenant ", &claims.tenant_id]);
                if let Some(person) = claims.approved_by() {
                    said.extend([", approved by ", person]);
                }
                if self.form == Some(Form::Bare) {
                    said += " (bare receipt: not held against an execution)";
                }
            }
            (None, Some((code, message))) => said.extend([code, ": ", message.as_str()]),
            (None, None) => {}
        }
        [&label.to_string(), "  ", &visible(&self.source), "  ", &visible(&said), "\n"].concat()
    }
}
