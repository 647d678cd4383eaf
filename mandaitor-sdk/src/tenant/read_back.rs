//! A change that the API accepted with a body that cannot be read is confirmed by reading.

use jiff::SignedDuration;
use reqwest::header::LOCATION;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::model::Time;
use crate::transport::Response;

/// How long before its answer an object may have been created, and still count as new.
const JUST_NOW: SignedDuration = SignedDuration::from_secs(30);

impl Response {
    /// The body, or else what `read_back` finds to show the change. If it finds nothing, the error
    /// says that the change may have been taken.
    pub(super) async fn json_or<T: DeserializeOwned>(
        &self,
        read_back: impl Future<Output = Option<T>>,
    ) -> Result<T> {
        match self.json() {
            Ok(changed) => Ok(changed),
            Err(unreadable) => read_back.await.ok_or(unreadable),
        }
    }

    /// Which of the objects that look as they were asked for is the new one: the only one whose id
    /// is in this response, or else the only one created just now. `marks` gives the id and the time.
    pub(super) fn new_among<T>(
        &self,
        mut alike: Vec<T>,
        marks: impl Fn(&T) -> (&str, Option<&Time>),
    ) -> Option<T> {
        if alike.iter().any(|object| self.mentions(marks(object).0)) {
            alike.retain(|object| self.mentions(marks(object).0));
        } else {
            let earliest = self.date()?.checked_sub(JUST_NOW).ok()?;
            alike.retain(|object| marks(object).1.and_then(Time::timestamp) >= Some(earliest));
        }
        if alike.len() == 1 { alike.pop() } else { None }
    }

    /// As [`new_among`](Self::new_among), for objects that have no time and are what they were asked
    /// to be: a lone one will do.
    pub(super) fn sole_or_new<T>(&self, mut alike: Vec<T>, id: impl Fn(&T) -> &str) -> Option<T> {
        if alike.len() == 1 {
            alike.pop()
        } else {
            self.new_among(alike, |object| (id(object), None))
        }
    }

    /// Whether the body or `Location` holds `id` as a whole string or a last segment.
    pub(super) fn mentions(&self, id: &str) -> bool {
        let located = self.header(LOCATION).and_then(|url| url.rsplit('/').next());
        located == Some(id) || String::from_utf8_lossy(&self.body).contains(&format!("\"{id}\""))
    }
}
