//! Defines one input, and verifies it according to its kind.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::evidence::Pack;
use crate::model::Execution;
use crate::receipt::{ReceiptError, ReceiptVerifier, VerifiedReceipt, numbers};

/// One thing to verify, and its location in the text.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// The line on which the input starts, counted from 1.
    pub line: u64,
    /// The input's index in its array, page or pack, counted from 0.
    pub index: Option<usize>,
    /// What was read there.
    pub evidence: Evidence,
}

/// The content of an [`Input`]. Pass it to [`ReceiptVerifier::verify_evidence`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Evidence {
    /// A JSON object that should be an execution. It is parsed when it is verified.
    Execution(Vec<u8>),
    /// A bare receipt, and the evidence pack that it came from, if any.
    Receipt(String, Option<Arc<Pack>>),
    /// Text that is neither an execution nor a receipt, with the reason.
    Unreadable(Box<ReceiptError>),
    /// A problem in an evidence pack that belongs to no receipt: a write without a receipt, an
    /// event that was changed, or a check that could not be made. The text names the execution or
    /// the part of the pack.
    Gap(String, Box<ReceiptError>),
}

impl ReceiptVerifier {
    /// Verifies one input, and returns its receipt. Unreadable text and gaps always fail.
    ///
    /// A receipt from an evidence pack must also agree with the pack's events and mandate, and its
    /// Proof-of-Mandate must be present, be signed, and allow that write. Such a receipt fails with
    /// [`Unrecognized`](ReceiptError::Unrecognized) only if every check that could be made passed.
    ///
    /// A check that cannot be made for the whole pack is reported once, as an [`Evidence::Gap`], and
    /// not with each receipt. So verify every input of a pack before you rely on any of them.
    pub async fn verify_evidence(
        &self,
        evidence: &Evidence,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        match evidence {
            Evidence::Unreadable(error) | Evidence::Gap(_, error) => Err((**error).clone()),
            Evidence::Execution(json) => {
                self.verify_parsed_execution(&parse_execution(json)?, json).await
            }
            Evidence::Receipt(token, pack) => {
                let receipt = self.verify(token).await?;
                if let Some(pack) = pack {
                    pack.check(token, &receipt, self).await?;
                }
                Ok(receipt)
            }
        }
    }

    /// Like [`verify_execution`](Self::verify_execution), but also checks the result's numbers as
    /// they are written in `json`, the text that `execution` was parsed from.
    pub(crate) async fn verify_parsed_execution(
        &self,
        execution: &Execution,
        json: &[u8],
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let receipt = self.verify_execution(execution).await?;
        check_written_numbers(json, execution)?;
        Ok(receipt)
    }
}

pub(crate) fn parse_execution(json: &[u8]) -> Result<Execution, ReceiptError> {
    let malformed =
        |why: &dyn fmt::Display| ReceiptError::Malformed(format!("not an execution: {why}"));
    let text = simdutf8::compat::from_utf8(json).map_err(|error| malformed(&error))?;
    serde_json::from_str(text).map_err(|error| malformed(&error))
}

/// Checks that the result's numbers are exact as they are written in `json`. The parsed execution
/// cannot show that, because parsing rounds a long fraction.
fn check_written_numbers(json: &[u8], execution: &Execution) -> Result<(), ReceiptError> {
    #[derive(Deserialize)]
    struct RawResult<'a> {
        #[serde(borrow)]
        result: &'a RawValue,
    }
    if !execution.result.as_deref().is_some_and(numbers::has_numbers) {
        return Ok(());
    }
    match serde_json::from_slice(json) {
        Ok(RawResult { result }) if numbers::are_exact(result.get()) => Ok(()),
        _ => Err(ReceiptError::ResultMismatch),
    }
}
