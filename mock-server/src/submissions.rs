//! Remembers the results of the forms that were recently submitted to a tenant's console.
//!
//! The console uses them to ignore a repeated submission, to show the result after the redirect,
//! and to fill a refused form in again. See `console::forms`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;

use crate::sync::lock;

const MAX_SUBMISSIONS: usize = 64;

/// The result of a submission. Of several identical submissions, the first fills the slot and the
/// others wait for it.
type Slot = Arc<OnceCell<Arc<Submission>>>;

/// The latest submissions with their ids, newest first.
#[derive(Default)]
pub(crate) struct Submissions(Mutex<VecDeque<(String, Slot)>>);

/// The result of one submitted form.
pub(crate) struct Submission {
    pub notice: Notice,
    /// The submitted fields, if the form was refused.
    pub refused_fields: Option<BTreeMap<String, String>>,
}

/// A message that tells the user what a form did.
pub(crate) struct Notice {
    /// The CSS class that colours the message: `good`, `warn` or `bad`. Any but `good` marks the
    /// form as refused.
    pub tone: &'static str,
    pub text: String,
    /// The page that shows the message, relative to the tenant's console. `None` means the page
    /// that had the form.
    pub page: Option<String>,
}

impl Submissions {
    /// Returns the slot for `id`. If there is none, adds an empty slot, which may evict the oldest.
    pub fn slot(&self, id: &str) -> Slot {
        let mut slots = lock(&self.0);
        if let Some((_, slot)) = slots.iter().find(|(known, _)| known == id) {
            return slot.clone();
        }
        let slot = Slot::default();
        slots.push_front((id.to_owned(), slot.clone()));
        slots.truncate(MAX_SUBMISSIONS);
        slot
    }

    /// Returns the result for `id`, unless the submission is unknown or still in progress.
    pub fn get(&self, id: &str) -> Option<Arc<Submission>> {
        let slots = lock(&self.0);
        let (_, slot) = slots.iter().find(|(known, _)| known == id)?;
        slot.get().cloned()
    }
}

impl Notice {
    pub fn new(tone: &'static str, text: impl Into<String>) -> Self {
        Self { tone, text: text.into(), page: None }
    }

    pub fn on_page(self, page: String) -> Self {
        Self { page: Some(page), ..self }
    }
}

impl From<String> for Notice {
    fn from(text: String) -> Self {
        Self::new("good", text)
    }
}

impl From<&str> for Notice {
    fn from(text: &str) -> Self {
        Self::new("good", text)
    }
}
