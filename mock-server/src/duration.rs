//! Parses durations as people type them, in the console and on the command line.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

/// Parses a duration such as `90`, `500ms`, `15m`, `1h30m` or `30d`. A bare number means seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, millis) in
            [("2", 2000), ("0.5", 500), ("500ms", 500), ("1h30m", 5_400_000), ("1d", 86_400_000)]
        {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "-5m", "soon", "inf", "1mo"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
