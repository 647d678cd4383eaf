//! The forms in which receipts arrive in files.

mod splitter;

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;

use memchr::{memchr, memchr_iter};
use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use self::splitter::{Parsed, Splitter, line_breaks};
use crate::evidence::{Pack, PackParts, ReadPack};
use crate::model::Execution;
use crate::receipt::{
    MAX_OBJECT_BYTES, MAX_TOKEN_BYTES, ReceiptError, ReceiptVerifier, VerifiedReceipt, numbers,
};
use crate::{files, jws};

/// The most items in one array, page or evidence pack.
const MAX_ITEMS: usize = 1_000_000;

/// Reads executions and bare receipts from text: alone, as JSON Lines, in an array, in a page of
/// the tenant's list, or in an evidence pack.
///
/// It streams, so JSON Lines of any length take little memory. A bad line becomes an
/// [`Evidence::Unreadable`], and reading goes on after it.
pub struct InputReader<'a> {
    splitter: Splitter<Box<dyn Read + Send + 'a>>,
    ready: std::vec::IntoIter<Input>,
    saw_cursor: bool,
    is_blank: bool,
}

/// One thing to verify, and where it stood.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// Its first line, counted from 1.
    pub line: u64,
    /// Its place in its array, page or pack, counted from 0.
    pub index: Option<usize>,
    /// What was read there.
    pub evidence: Evidence,
}

/// What an [`Input`] holds. Pass it to [`ReceiptVerifier::verify_evidence`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Evidence {
    /// A JSON object that should be an execution. It is parsed when it is verified.
    Execution(Vec<u8>),
    /// A bare receipt, and the evidence pack that it stood in.
    Receipt(String, Option<Arc<Pack>>),
    /// Text that is neither an execution nor a receipt, and why.
    Unreadable(Box<ReceiptError>),
    /// Something in an evidence pack that no receipt stands for: a write without one, an event that
    /// was changed, or a check that could not be made. The text names the execution or the part.
    Gap(String, Box<ReceiptError>),
}

impl ReceiptVerifier {
    /// Checks one input. A receipt from an evidence pack must agree with the pack's events and
    /// mandate, and its Proof-of-Mandate must be there, be signed, and allow that write.
    ///
    /// For a receipt, the error is [`Unrecognized`](ReceiptError::Unrecognized) only if all else holds.
    pub async fn verify_evidence(
        &self,
        evidence: &Evidence,
    ) -> Result<VerifiedReceipt, ReceiptError> {
        match evidence {
            Evidence::Unreadable(error) | Evidence::Gap(_, error) => Err((**error).clone()),
            Evidence::Execution(json) => self.verify_written(&parse_execution(json)?, json).await,
            Evidence::Receipt(token, pack) => {
                let receipt = self.verify(token).await?;
                if let Some(pack) = pack {
                    pack.check(token, &receipt, self).await?;
                }
                Ok(receipt)
            }
        }
    }

    /// For an execution that was parsed from `json`.
    pub(crate) async fn verify_written(
        &self,
        execution: &Execution,
        json: &[u8],
    ) -> Result<VerifiedReceipt, ReceiptError> {
        let receipt = self.verify_execution(execution).await?;
        check_written_numbers(json, execution).map(|()| receipt)
    }
}

impl<'a> InputReader<'a> {
    /// Reads UTF-8, or UTF-16 with a byte order mark.
    pub fn new(reader: impl Read + Send + 'a) -> Self {
        let splitter = Splitter::new(Box::new(files::decoded(reader)) as Box<dyn Read + Send>);
        Self { splitter, ready: Default::default(), saw_cursor: false, is_blank: true }
    }

    /// Whether nothing but white space has been read so far.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// Whether the last page read so far has a `next_cursor`, so that its list goes on elsewhere.
    pub fn list_goes_on(&self) -> bool {
        self.saw_cursor
    }
}

impl Iterator for InputReader<'_> {
    type Item = io::Result<Input>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(input) = self.ready.next() {
                return Some(Ok(input));
            }
            let saw_cursor = &mut self.saw_cursor;
            let piece =
                self.splitter.next(|text, line| parse(text, line, saw_cursor)).transpose()?;
            self.is_blank = false;
            match piece {
                Ok(Ok(inputs)) => self.ready = inputs.into_iter(),
                Ok(Err((line, error))) => {
                    return Some(Ok(Input { line, index: None, evidence: unreadable(error) }));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

impl fmt::Debug for InputReader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InputReader").finish_non_exhaustive()
    }
}

/// The keys that tell an execution, a page, a pack and a row of a batch apart.
#[derive(Deserialize)]
struct Envelope<'a> {
    execution_id: Option<IgnoredAny>,
    #[serde(borrow)]
    items: Option<Items<'a>>,
    next_cursor: Option<IgnoredAny>,
    proof_tokens: Option<&'a RawValue>,
    mandate: Option<&'a RawValue>,
    events: Option<&'a RawValue>,
    batch: Option<IgnoredAny>,
}

fn parse(text: &[u8], line: u64, saw_cursor: &mut bool) -> Parsed<Vec<Input>> {
    let alone = |evidence| vec![Input { line, index: None, evidence }];
    let each =
        |items: &Items<'_>| located(text, line, items.0.iter().copied().enumerate(), item_evidence);
    match text.first() {
        Some(b'{') => parse_json(text, |envelope: Envelope<'_>, length| match envelope {
            Envelope { execution_id: None, items: Some(items), proof_tokens: None, .. } => {
                *saw_cursor = envelope.next_cursor.is_some();
                each(&items)
            }
            Envelope { execution_id: None, items: None, proof_tokens, mandate, .. }
                if proof_tokens.or(mandate).is_some() =>
            {
                pack_inputs(text, line, &envelope).unwrap_or_else(|error| alone(unreadable(error)))
            }
            Envelope { execution_id: None, batch: Some(_), .. } => {
                let why = "this row of a list has not been sent, or its request has had no answer";
                alone(unreadable(ReceiptError::inconsistent("NO_EXECUTION", why)))
            }
            _ => alone(execution_evidence(&text[..length])),
        }),
        Some(b'[') => parse_json(text, |items: Items<'_>, _| each(&items)),
        Some(b'"') => parse_json(text, |item: &RawValue, _| alone(item_evidence(item))),
        _ => {
            let length = memchr(b'\n', text).unwrap_or(text.len());
            let token =
                String::from_utf8_lossy(text[..length.min(MAX_TOKEN_BYTES + 1)].trim_ascii());
            let evidence = match jws::Parts::of(&token) {
                _ if length > MAX_TOKEN_BYTES => {
                    unreadable(ReceiptError::TooLarge("the line is longer than 64 KiB"))
                }
                Some(_) => Evidence::Receipt(token.into_owned(), None),
                None => malformed("this line is neither JSON nor a receipt"),
            };
            Parsed::Whole(alone(evidence), length)
        }
    }
}

fn parse_json<'a, T: Deserialize<'a>>(
    text: &'a [u8],
    inputs: impl FnOnce(T, usize) -> Vec<Input>,
) -> Parsed<Vec<Input>> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    match values.next() {
        Some(Ok(value)) => Parsed::Whole(inputs(value, values.byte_offset()), values.byte_offset()),
        Some(Err(error)) if !error.is_eof() => {
            let line_starts = memchr_iter(b'\n', text).map(|line_break| line_break + 1);
            let reached = line_starts.take(error.line().saturating_sub(1)).last().unwrap_or(0);
            Parsed::Broken(format!("{error} of this value"), reached)
        }
        _ => Parsed::Cut,
    }
}

/// `items` borrow from `text`, so their addresses give their lines.
fn located<'a>(
    text: &[u8],
    mut line: u64,
    items: impl Iterator<Item = (usize, &'a RawValue)>,
    evidence: impl Fn(&RawValue) -> Evidence,
) -> Vec<Input> {
    let mut counted = 0;
    let inputs = items.map(|(index, item)| {
        let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += line_breaks(&text[counted..offset]);
        counted = offset;
        Input { line, index: Some(index), evidence: evidence(item) }
    });
    inputs.collect()
}

fn pack_inputs<'a>(
    text: &[u8],
    line: u64,
    envelope: &Envelope<'a>,
) -> Result<Vec<Input>, ReceiptError> {
    let items = |array: Option<&'a RawValue>| {
        let array = array.filter(|array| array.get().starts_with('['));
        let items = array.map(|array| serde_json::from_str::<Items<'a>>(array.get())).transpose();
        items
            .map(|items| items.map(|items| items.0))
            .map_err(|error| ReceiptError::Malformed(error.to_string()))
    };
    let parts = PackParts {
        mandate: envelope.mandate,
        events: items(envelope.events)?,
        tokens: items(envelope.proof_tokens)?,
    };
    let ReadPack { pack, receipts, gaps } = Pack::read(&parts);
    let pack = Arc::new(pack);
    let tokens = parts.tokens.unwrap_or_default();
    let receipts = receipts.into_iter().map(|index| (index, tokens[index]));
    let mut inputs = located(text, line, receipts, |item| match serde_json::from_str(item.get()) {
        Ok(token) => Evidence::Receipt(token, Some(pack.clone())),
        Err(_) => malformed("a proof token is not a string"),
    });
    for (about, finding) in gaps {
        let evidence = Evidence::Gap(about, Box::new(finding.into()));
        inputs.push(Input { line, index: None, evidence });
    }
    Ok(inputs)
}

fn item_evidence(item: &RawValue) -> Evidence {
    if item.get().starts_with('{') {
        return execution_evidence(item.get().as_bytes());
    }
    match serde_json::from_str(item.get()) {
        Ok(token) => Evidence::Receipt(token, None),
        Err(_) => malformed("this item is neither an execution nor a receipt"),
    }
}

fn execution_evidence(json: &[u8]) -> Evidence {
    if json.len() > MAX_OBJECT_BYTES {
        return unreadable(ReceiptError::TooLarge("the execution is larger than 1 MiB"));
    }
    Evidence::Execution(json.to_vec())
}

pub(crate) fn parse_execution(json: &[u8]) -> Result<Execution, ReceiptError> {
    let not_one =
        |why: &dyn fmt::Display| ReceiptError::Malformed(format!("not an execution: {why}"));
    let text = simdutf8::compat::from_utf8(json).map_err(|error| not_one(&error))?;
    serde_json::from_str(text).map_err(|error| not_one(&error))
}

/// Parsing rounds a long fraction, so the result is looked at as it was written too.
fn check_written_numbers(json: &[u8], execution: &Execution) -> Result<(), ReceiptError> {
    #[derive(Deserialize)]
    struct Written<'a> {
        #[serde(borrow)]
        result: &'a RawValue,
    }
    let is_exact = !execution.result.as_deref().is_some_and(numbers::has_numbers)
        || serde_json::from_slice(json)
            .is_ok_and(|it: Written<'_>| numbers::are_exact(it.result.get()));
    if is_exact { Ok(()) } else { Err(ReceiptError::ResultMismatch) }
}

fn malformed(why: &str) -> Evidence {
    unreadable(ReceiptError::Malformed(why.to_owned()))
}

fn unreadable(error: ReceiptError) -> Evidence {
    Evidence::Unreadable(Box::new(error))
}

/// An array's items, unparsed, up to [`MAX_ITEMS`].
#[derive(Default)]
struct Items<'a>(Vec<&'a RawValue>);

impl<'de: 'a, 'a> Deserialize<'de> for Items<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Items::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Items<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        while let Some(item) = access.next_element()? {
            if self.0.len() == MAX_ITEMS {
                return Err(de::Error::custom(
                    "more than a million items (JSON Lines have no limit)",
                ));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}
