use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An RFC 3339 time, kept as the server wrote it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(format = DateTime))]
pub struct Time(String);

impl Time {
    /// The instant, or `None` if the text is not a time. The last day of 9999, which people write
    /// for "never", lies past the latest instant and gives that.
    pub fn timestamp(&self) -> Option<Timestamp> {
        let means_never = || {
            let a_year_earlier = format!("9998-12-3{}", self.0.strip_prefix("9999-12-3")?);
            a_year_earlier.parse::<Timestamp>().ok().map(|_| Timestamp::MAX)
        };
        self.0.parse().ok().or_else(means_never)
    }

    /// The text as it was sent.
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
