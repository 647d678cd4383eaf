//! Recognizes what a piece of text is, and turns it into inputs. Nothing is verified here.

use std::fmt;
use std::sync::Arc;

use memchr::{memchr, memchr_iter};
use serde::de::{self, IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::splitter::{ParsedPiece, line_breaks};
use super::verify::{Evidence, Input};
use crate::evidence::{Pack, PackParts, ParsedPack};
use crate::jws;
use crate::receipt::{MAX_OBJECT_BYTES, MAX_TOKEN_BYTES, ReceiptError};

/// The most items in one array, page or evidence pack.
const MAX_ITEMS: usize = 1_000_000;

/// The top-level fields that show whether an object is an execution, a page of the tenant's list,
/// an evidence pack or a row of a list.
#[derive(Deserialize)]
struct TopLevelFields<'a> {
    execution_id: Option<IgnoredAny>,
    #[serde(borrow)]
    items: Option<RawItems<'a>>,
    next_cursor: Option<IgnoredAny>,
    proof_tokens: Option<&'a RawValue>,
    mandate: Option<&'a RawValue>,
    events: Option<&'a RawValue>,
    batch: Option<IgnoredAny>,
}

/// Parses the piece at the start of `text`, which begins on `line`. If the piece is a page, sets
/// `saw_cursor` to whether it has a `next_cursor`.
pub(super) fn parse_piece(
    text: &[u8],
    line: u64,
    saw_cursor: &mut bool,
) -> ParsedPiece<Vec<Input>> {
    match text.first() {
        Some(b'{') => parse_json(text, |fields: TopLevelFields<'_>, length| {
            object_inputs(&text[..length], line, &fields, saw_cursor)
        }),
        Some(b'[') => parse_json(text, |items: RawItems<'_>, _| array_inputs(text, line, &items)),
        Some(b'"') => {
            parse_json(text, |item: &RawValue, _| single_input(line, item_evidence(item)))
        }
        _ => {
            let length = memchr(b'\n', text).unwrap_or(text.len());
            ParsedPiece::Complete(single_input(line, bare_line_evidence(&text[..length])), length)
        }
    }
}

/// Returns the inputs in the JSON object `text`, from which `fields` was parsed.
fn object_inputs(
    text: &[u8],
    line: u64,
    fields: &TopLevelFields<'_>,
    saw_cursor: &mut bool,
) -> Vec<Input> {
    match fields {
        // A page of the tenant's list.
        TopLevelFields { execution_id: None, items: Some(items), proof_tokens: None, .. } => {
            *saw_cursor = fields.next_cursor.is_some();
            array_inputs(text, line, items)
        }
        // An evidence pack.
        TopLevelFields { execution_id: None, items: None, proof_tokens, mandate, .. }
            if proof_tokens.is_some() || mandate.is_some() =>
        {
            pack_inputs(text, line, fields)
                .unwrap_or_else(|error| single_input(line, unreadable(error)))
        }
        // The saved result of a `Batch` row whose request has no execution.
        TopLevelFields { execution_id: None, batch: Some(_), .. } => {
            let why = "this row of a list has not been sent, or its request has had no answer";
            single_input(line, unreadable(ReceiptError::inconsistent("NO_EXECUTION", why)))
        }
        _ => single_input(line, execution_evidence(text)),
    }
}

fn array_inputs(text: &[u8], line: u64, items: &RawItems<'_>) -> Vec<Input> {
    inputs_with_lines(text, line, items.0.iter().copied().enumerate(), item_evidence)
}

fn single_input(line: u64, evidence: Evidence) -> Vec<Input> {
    vec![Input { line, index: None, evidence }]
}

/// Reads a line that is not JSON, and so should be a receipt without quotes.
fn bare_line_evidence(line: &[u8]) -> Evidence {
    if line.len() > MAX_TOKEN_BYTES {
        return unreadable(ReceiptError::TooLarge("the line is longer than 64 KiB"));
    }
    let token = String::from_utf8_lossy(line.trim_ascii());
    if jws::TokenParts::split(&token).is_none() {
        return malformed("this line is neither JSON nor a receipt");
    }
    Evidence::Receipt(token.into_owned(), None)
}

/// Parses the JSON value at the start of `text`, and passes it to `inputs` with its length in
/// bytes.
fn parse_json<'a, T: Deserialize<'a>>(
    text: &'a [u8],
    inputs: impl FnOnce(T, usize) -> Vec<Input>,
) -> ParsedPiece<Vec<Input>> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    match values.next() {
        Some(Ok(value)) => {
            ParsedPiece::Complete(inputs(value, values.byte_offset()), values.byte_offset())
        }
        Some(Err(error)) if !error.is_eof() => {
            let line_starts = memchr_iter(b'\n', text).map(|line_break| line_break + 1);
            let lines_before_error = error.line().saturating_sub(1);
            let error_line_start = line_starts.take(lines_before_error).last().unwrap_or(0);
            ParsedPiece::Malformed(format!("{error} of this value"), error_line_start)
        }
        _ => ParsedPiece::Incomplete,
    }
}

/// Makes an input of each item, with the line on which the item starts.
///
/// `text` starts on `line`. The items must borrow from `text` and be in order, because their lines
/// are computed from their addresses.
fn inputs_with_lines<'a>(
    text: &[u8],
    mut line: u64,
    items: impl Iterator<Item = (usize, &'a RawValue)>,
    evidence: impl Fn(&RawValue) -> Evidence,
) -> Vec<Input> {
    let mut previous_offset = 0;
    let inputs = items.map(|(index, item)| {
        let offset = item.get().as_ptr().addr() - text.as_ptr().addr();
        line += line_breaks(&text[previous_offset..offset]);
        previous_offset = offset;
        Input { line, index: Some(index), evidence: evidence(item) }
    });
    inputs.collect()
}

/// Returns an input for each receipt of an evidence pack, followed by one for each gap.
fn pack_inputs<'a>(
    text: &[u8],
    line: u64,
    fields: &TopLevelFields<'a>,
) -> Result<Vec<Input>, ReceiptError> {
    let parts = PackParts {
        mandate: fields.mandate,
        events: array_items(fields.events)?,
        tokens: array_items(fields.proof_tokens)?,
    };
    let ParsedPack { pack, receipts, gaps } = Pack::read(&parts);
    let pack = Arc::new(pack);
    let tokens = parts.tokens.unwrap_or_default();
    let receipts = receipts.into_iter().map(|index| (index, tokens[index]));
    let mut inputs =
        inputs_with_lines(text, line, receipts, |item| match serde_json::from_str(item.get()) {
            Ok(token) => Evidence::Receipt(token, Some(pack.clone())),
            Err(_) => malformed("a proof token is not a string"),
        });
    for (about, finding) in gaps {
        let evidence = Evidence::Gap(about, Box::new(finding.into()));
        inputs.push(Input { line, index: None, evidence });
    }
    Ok(inputs)
}

/// Splits a field into its items. Returns `None` if the field is absent or not an array.
fn array_items(field: Option<&RawValue>) -> Result<Option<Vec<&RawValue>>, ReceiptError> {
    let Some(array) = field.filter(|json| json.get().starts_with('[')) else { return Ok(None) };
    match serde_json::from_str(array.get()) {
        Ok(RawItems(items)) => Ok(Some(items)),
        Err(error) => Err(ReceiptError::Malformed(error.to_string())),
    }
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

fn malformed(why: &str) -> Evidence {
    unreadable(ReceiptError::Malformed(why.to_owned()))
}

pub(super) fn unreadable(error: ReceiptError) -> Evidence {
    Evidence::Unreadable(Box::new(error))
}

/// An array's items, unparsed, up to [`MAX_ITEMS`].
#[derive(Default)]
struct RawItems<'a>(Vec<&'a RawValue>);

impl<'de: 'a, 'a> Deserialize<'de> for RawItems<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(RawItems::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for RawItems<'a> {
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
