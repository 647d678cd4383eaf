//! Values as people type and read them.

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

/// A time as it was typed. A length counts from now, which on an advanced mock is another time.
#[derive(Clone, Copy)]
pub enum TypedTime {
    At(Timestamp),
    FromNow(SignedDuration),
}

impl TypedTime {
    pub fn reckoned_from(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::FromNow(length) => now.saturating_add(length).unwrap_or(now),
        }
    }
}

/// A time, a UTC date, or that long ago.
pub fn past(text: &str) -> Result<TypedTime, String> {
    time(text, |length| -length)
}

pub fn past_time(text: &str) -> Result<Timestamp, String> {
    Ok(past(text)?.reckoned_from(Timestamp::now()))
}

/// A time, a UTC date, or that long from now.
pub fn future(text: &str) -> Result<TypedTime, String> {
    let when = time(text, |length| length)?;
    let now = Timestamp::now();
    if when.reckoned_from(now) > now { Ok(when) } else { Err("that time has passed".to_owned()) }
}

fn time(text: &str, directed: fn(SignedDuration) -> SignedDuration) -> Result<TypedTime, String> {
    let date = || TimeZone::UTC.to_timestamp(Date::strptime("%F", text).ok()?.into()).ok();
    // A bare number could be seconds, days or a Unix time.
    let length = || {
        let length = directed(
            parse_duration(text).filter(|_| text.parse::<f64>().is_err())?.try_into().ok()?,
        );
        Timestamp::now().checked_add(length).is_ok().then_some(TypedTime::FromNow(length))
    };
    let forms = "write 2027-01-31, 2027-01-31T09:00:00Z (with its offset) or a length such as 90d";
    text.parse()
        .ok()
        .or_else(date)
        .map(TypedTime::At)
        .or_else(length)
        .ok_or_else(|| forms.to_owned())
}

/// An amount in any usual spelling, as a plain decimal. One that reads two ways is refused.
pub fn amount(text: &str) -> Result<String, String> {
    let invalid = || format!("{text:?} is not an amount: write it like 10000 or 10000.50");
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) =
        match text.rfind(['.', ',']).map(|at| (&text[..at], &text[at..=at], &text[at + 1..])) {
            Some((whole, mark, fraction)) if !whole.contains(mark) => (whole, Some(fraction)),
            _ => (text, None),
        };
    if let Some(fraction) = fraction.filter(|it| it.len() == 3 && is_digits(it) && is_digits(whole))
    {
        return Err(format!(
            "{text} reads two ways, as {whole}{fraction} or as {whole} with three decimals: write \
             it without a thousands separator, and with two decimals at most"
        ));
    }
    let separator = whole.chars().find(|c| ".,'_ \u{a0}\u{202f}".contains(*c));
    let groups: Vec<_> = whole.split(|c| Some(c) == separator).collect();
    let is_grouped = groups.len() == 1
        || groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    if !is_grouped || !groups.iter().copied().chain(fraction).all(is_digits) {
        return Err(invalid());
    }
    let plain =
        groups.concat() + &fraction.map(|fraction| format!(".{fraction}")).unwrap_or_default();
    Money::new("EUR", &plain).map(|_| plain).map_err(|_| invalid())
}

pub fn money(currency: &str, amount: &str) -> Result<Money> {
    Money::new(&currency.to_uppercase(), amount).map_err(|error| Failure::usage(error.to_string()))
}

/// `KEY=TEXT`, or `KEY:=JSON`.
pub fn assignment(text: &str) -> Result<(String, Value), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write KEY=VALUE")?;
    match key.strip_suffix(':') {
        Some(key) => Ok((
            key.to_owned(),
            serde_json::from_str(value).map_err(|error| format!("after := comes JSON: {error}"))?,
        )),
        None => Ok((key.to_owned(), value.into())),
    }
}

pub fn object_of(assignments: Vec<(String, Value)>) -> Result<Map<String, Value>> {
    let mut object = Map::new();
    for (key, value) in assignments {
        if object.insert(key.clone(), value).is_some() {
            return Err(Failure::usage(format!("{key} is given twice")));
        }
    }
    Ok(object)
}

pub fn json_object(text: &str, source: impl std::fmt::Display) -> Result<Map<String, Value>> {
    let object = serde_json::from_str::<StrictObject>(text);
    object
        .map(Map::from)
        .map_err(|error| Failure::usage(format!("{source} is not a JSON object: {error}")))
}

/// Such as `23h 59m`.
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
        assert!(
            ["10.000", "10,000"]
                .iter()
                .all(|typed| amount(typed).unwrap_err().contains("two ways"))
        );
        assert!(
            ["", "-5", "1e4", "10k", "1,00,000", "1.2.3", "007", "5.", "€5"]
                .iter()
                .all(|typed| amount(typed).is_err())
        );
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
