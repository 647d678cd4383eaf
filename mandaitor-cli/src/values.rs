//! Parses the times, amounts and assignments that people type as flags, and formats lengths of
//! time.

use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use mandaitor_mock_server::internal::parse_duration;
use mandaitor_sdk::model::{Money, StrictObject};
use serde_json::{Map, Value};

use crate::failure::{Failure, Result};

pub fn duration(text: &str) -> Result<Duration, String> {
    parse_duration(text)
        .ok_or_else(|| "write a length of time, such as 30s, 15m, 24h or 90d".to_owned())
}

/// A time as it was typed. A length such as `7d` is kept as a length, because it may have to count
/// from a mock's clock, which can be ahead of this machine's.
#[derive(Clone, Copy)]
pub enum TypedTime {
    At(Timestamp),
    FromNow(SignedDuration),
}

impl TypedTime {
    pub fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::FromNow(length) => now.saturating_add(length).unwrap_or(now),
        }
    }
}

/// Parses a time, a UTC date, or a length that counts back from now.
pub fn past(text: &str) -> Result<TypedTime, String> {
    time(text, |length| -length)
}

/// Like [`past`], but counts back from this machine's time.
pub fn past_time(text: &str) -> Result<Timestamp, String> {
    Ok(past(text)?.resolve(Timestamp::now()))
}

/// Parses a time, a UTC date, or a length that counts on from now. The time must not have passed.
pub fn future(text: &str) -> Result<TypedTime, String> {
    let when = time(text, |length| length)?;
    let now = Timestamp::now();
    if when.resolve(now) > now { Ok(when) } else { Err("that time has passed".to_owned()) }
}

/// Parses a time, a UTC date or a length. `direct` gives the length its sign: negative for the
/// past, and positive for the future.
fn time(text: &str, direct: fn(SignedDuration) -> SignedDuration) -> Result<TypedTime, String> {
    if let Some(time) = text.parse().ok().or_else(|| start_of_utc_date(text)) {
        return Ok(TypedTime::At(time));
    }
    // A bare number is refused, because it could mean seconds, days or a Unix time.
    let is_bare_number = text.parse::<f64>().is_ok();
    if !is_bare_number
        && let Some(length) = parse_duration(text)
        && let Ok(length) = SignedDuration::try_from(length)
        && Timestamp::now().checked_add(direct(length)).is_ok()
    {
        return Ok(TypedTime::FromNow(direct(length)));
    }
    Err("write 2027-01-31, 2027-01-31T09:00:00Z (with its offset) or a length such as 90d"
        .to_owned())
}

fn start_of_utc_date(text: &str) -> Option<Timestamp> {
    let date = Date::strptime("%F", text).ok()?;
    TimeZone::UTC.to_timestamp(date.into()).ok()
}

/// Parses an amount such as `10,000.50`, `10.000,50` or `10 000`, and returns it as a plain
/// decimal.
///
/// It refuses `10.000` and `10,000`, which mean ten in some countries and ten thousand in others.
pub fn amount(text: &str) -> Result<String, String> {
    let invalid = || format!("{text:?} is not an amount: write it like 10000 or 10000.50");
    let (whole, fraction) = split_at_decimal_mark(text);
    if let Some(fraction) = fraction
        && fraction.len() == 3
        && is_digits(fraction)
        && is_digits(whole)
    {
        return Err(format!(
            "{text} reads two ways, as {whole}{fraction} or as {whole} with three decimals: write \
             it without a thousands separator, and with two decimals at most"
        ));
    }
    let mut plain = without_thousands_separators(whole).ok_or_else(invalid)?;
    match fraction {
        Some(fraction) if is_digits(fraction) => plain += &format!(".{fraction}"),
        Some(_) => return Err(invalid()),
        None => {}
    }
    // The currency does not matter here. `Money` refuses leading zeros and too many digits.
    Money::new("EUR", &plain).map_err(|_| invalid())?;
    Ok(plain)
}

/// The last `.` or `,` is the decimal mark, unless the same character also comes before it.
fn split_at_decimal_mark(text: &str) -> (&str, Option<&str>) {
    let Some(position) = text.rfind(['.', ',']) else { return (text, None) };
    let whole = &text[..position];
    let mark = &text[position..=position];
    if whole.contains(mark) { (text, None) } else { (whole, Some(&text[position + 1..])) }
}

/// Returns the digits, or `None` unless one kind of separator divides them into groups of three.
fn without_thousands_separators(whole: &str) -> Option<String> {
    let separator = whole.chars().find(|c| ".,'_ \u{a0}\u{202f}".contains(*c));
    let groups: Vec<_> = whole.split(|c| Some(c) == separator).collect();
    let is_in_threes = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !is_in_threes {
        return None;
    }
    groups.iter().copied().all(is_digits).then(|| groups.concat())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn money(currency: &str, amount: &str) -> Result<Money> {
    Money::new(&currency.to_uppercase(), amount).map_err(|error| Failure::usage(error.to_string()))
}

/// Parses `KEY=TEXT` or `KEY:=JSON`.
pub fn assignment(text: &str) -> Result<(String, Value), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    let Some(key) = key.strip_suffix(':') else { return Ok((key.to_owned(), value.into())) };
    let json =
        serde_json::from_str(value).map_err(|error| format!("after := comes JSON: {error}"))?;
    Ok((key.to_owned(), json))
}

/// Collects assignments into a JSON object, and refuses a key that is given twice.
pub fn assignments_to_object(assignments: Vec<(String, Value)>) -> Result<Map<String, Value>> {
    let mut object = Map::new();
    for (key, value) in assignments {
        if object.insert(key.clone(), value).is_some() {
            return Err(Failure::usage(format!("{key} is given twice")));
        }
    }
    Ok(object)
}

/// Parses a JSON object that repeats no key. `source` names the text in an error.
pub fn json_object(text: &str, source: impl std::fmt::Display) -> Result<Map<String, Value>> {
    let object = serde_json::from_str::<StrictObject>(text);
    object
        .map(Map::from)
        .map_err(|error| Failure::usage(format!("{source} is not a JSON object: {error}")))
}

/// Formats the time from now to `until`, such as `23h 59m`.
pub fn time_left(until: Timestamp) -> String {
    time_between(Timestamp::now(), until)
}

pub fn time_between(now: Timestamp, until: Timestamp) -> String {
    let left = until.duration_since(now);
    match (left.as_hours(), left.as_mins() % 60) {
        _ if left <= SignedDuration::ZERO => "none".to_owned(),
        (0, 0) => format!("{}s", left.as_secs()),
        (0, minutes) => format!("{minutes}m"),
        (hours @ ..48, minutes) => format!("{hours}h {minutes}m"),
        (hours, _) => format!("{}d", hours / 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_in_usual_spellings() {
        for (typed, plain) in [
            ("10000", "10000"),
            ("10000.5", "10000.5"),
            ("10000,50", "10000.50"),
            ("10,000.00", "10000.00"),
            ("10.000,00", "10000.00"),
            ("1.000.000", "1000000"),
            ("10 000", "10000"),
            ("10'000.25", "10000.25"),
        ] {
            assert_eq!(amount(typed).as_deref(), Ok(plain));
        }
    }

    #[test]
    fn an_amount_that_reads_two_ways_is_refused() {
        for typed in ["10.000", "10,000"] {
            assert!(amount(typed).unwrap_err().contains("two ways"), "{typed}");
        }
        for typed in ["", "-5", "1e4", "10k", "1,00,000", "1.2.3", "007", "5.", "€5"] {
            assert!(amount(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_time_without_an_offset_is_refused() {
        assert_eq!(past_time("2027-01-31").unwrap().to_string(), "2027-01-31T00:00:00Z");
        assert!(
            ["2027-01-31T09:00:00", "1700000000", "01/02/2027"]
                .iter()
                .all(|typed| past_time(typed).is_err())
        );
    }
}
