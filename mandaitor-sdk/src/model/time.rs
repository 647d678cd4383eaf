//! The API's timestamps. They are kept as text, so that an object serializes again unchanged and a
//! malformed time does not fail a whole response.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An RFC 3339 time, kept as the server wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(format = DateTime))]
pub struct Time(String);

impl Time {
    /// Parses the time. Returns `None` if the text is not a valid time.
    ///
    /// People write the last day of 9999 to mean "never". That is later than a [`Timestamp`] can
    /// represent, so it becomes [`Timestamp::MAX`].
    pub fn timestamp(&self) -> Option<Timestamp> {
        if let Ok(timestamp) = self.0.parse() {
            return Some(timestamp);
        }
        // Moving the date into range shows whether the rest of the text is valid.
        let rest = self.0.strip_prefix("9999-12-3")?;
        let a_year_earlier = format!("9998-12-3{rest}");
        a_year_earlier.parse::<Timestamp>().ok()?;
        Some(Timestamp::MAX)
    }

    /// Returns the text as it was sent.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<Timestamp> for Time {
    fn from(instant: Timestamp) -> Self {
        Self(format!("{instant:.3}"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
