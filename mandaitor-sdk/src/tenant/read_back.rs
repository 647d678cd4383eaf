//! Confirms a change that the API accepted with a response that cannot be parsed.
//!
//! The formats of these responses are not all published. Instead of failing, the client reads the
//! object again and checks that it shows the change. This is unrelated to Mandaitor's own read-back
//! of a record after a write.

use jiff::SignedDuration;
use reqwest::header::LOCATION;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::model::Time;
use crate::transport::Response;

/// How long before the response an object may have been created, and still count as new.
const MAX_AGE_OF_NEW_OBJECT: SignedDuration = SignedDuration::from_secs(30);

impl Response {
    /// Parses the body, or else awaits `read_back`, which must return the object only if it shows
    /// the change. If both fail, this returns the parse error, which says that the change may have
    /// been accepted.
    pub(super) async fn json_or_read_back<T: DeserializeOwned>(
        &self,
        read_back: impl Future<Output = Option<T>>,
    ) -> Result<T> {
        match self.json() {
            Ok(changed) => Ok(changed),
            Err(unreadable) => read_back.await.ok_or(unreadable),
        }
    }

    /// Picks the object that this call created, from `candidates` that all match the request.
    ///
    /// That is the one whose id is in this response or, if no id is, the one that was just created.
    /// Returns `None` unless exactly one qualifies.
    pub(super) fn find_created<T>(
        &self,
        mut candidates: Vec<T>,
        id_and_time: impl Fn(&T) -> (&str, Option<&Time>),
    ) -> Option<T> {
        let is_mentioned = |object: &T| {
            let (id, _) = id_and_time(object);
            self.mentions(id)
        };
        if candidates.iter().any(is_mentioned) {
            candidates.retain(is_mentioned);
        } else {
            let earliest = self.date()?.checked_sub(MAX_AGE_OF_NEW_OBJECT).ok()?;
            candidates.retain(|object| {
                let (_, created_at) = id_and_time(object);
                created_at.and_then(Time::timestamp).is_some_and(|time| time >= earliest)
            });
        }
        if candidates.len() == 1 { candidates.pop() } else { None }
    }

    /// Like [`find_created`](Self::find_created), for objects that have no creation time. A single
    /// candidate is accepted as it is, because it is equivalent to what was requested.
    pub(super) fn find_only_or_created<T>(
        &self,
        mut candidates: Vec<T>,
        id: impl Fn(&T) -> &str,
    ) -> Option<T> {
        if candidates.len() == 1 {
            candidates.pop()
        } else {
            self.find_created(candidates, |object| (id(object), None))
        }
    }

    /// Returns whether `id` appears as a quoted string in the body, or as the last segment of
    /// `Location`.
    pub(super) fn mentions(&self, id: &str) -> bool {
        let id_in_location = self.header(LOCATION).and_then(|url| url.rsplit('/').next());
        id_in_location == Some(id)
            || String::from_utf8_lossy(&self.body).contains(&format!("\"{id}\""))
    }
}
