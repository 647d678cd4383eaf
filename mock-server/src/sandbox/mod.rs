//! Emulates SAP's purchase requisition service, which is the *target* of an execution's write.
//!
//! A [`Requisition`] offers a connector's three operations: read, write and read back. Its
//! [`Behavior`] lets a test choose how the write goes wrong.

use mandaitor_sdk::model::Money;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::store::Row;

/// How the target treats a write to one requisition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Behavior {
    /// The target applies the release and acknowledges it.
    #[default]
    Normal,
    /// The target applies the release, but its answer times out.
    TimeoutAfterWrite,
    /// The target answers 503 and changes nothing.
    Unavailable,
    /// The target refuses the release.
    Refuse,
    /// The write times out and is not applied. Read-backs are inconclusive until the behavior is
    /// changed.
    Inconclusive,
    /// The target acknowledges the release, but reads show it only after the behavior is changed.
    AcknowledgedNotVisible,
    /// The requisition can be read, but the write is never sent.
    Unreachable,
}

impl Behavior {
    /// Every behavior.
    pub const ALL: [Self; 7] = [
        Self::Normal,
        Self::TimeoutAfterWrite,
        Self::Unavailable,
        Self::Refuse,
        Self::Inconclusive,
        Self::AcknowledgedNotVisible,
        Self::Unreachable,
    ];
}

/// A requisition, as someone in SAP sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Requisition {
    /// The requisition's number.
    pub purchase_requisition: String,
    /// The record's version, which every change increases.
    pub version: u64,
    /// The plant that the requisition is for.
    pub plant: String,
    /// The requisition's total amount.
    pub amount: Money,
    /// Whether it shows as released.
    pub released: bool,
    /// The execution whose write the target applied. `None` if it was released by hand.
    pub released_by: Option<String>,
    /// How the target treats a write to it.
    pub behavior: Behavior,
}

/// A change that someone makes in SAP. What is `None` stays as it is; a new requisition starts
/// in plant 1000 at EUR 1,000.00.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RequisitionEdit {
    /// Its plant: 1 to 16 letters and digits.
    #[schema(pattern = "^[A-Za-z0-9]{1,16}$")]
    pub plant: Option<String>,
    /// The requisition's new total amount.
    pub amount: Option<Money>,
    /// True releases the requisition by hand, and false undoes a release.
    pub released: Option<bool>,
    /// How the target treats a write to it.
    pub behavior: Option<Behavior>,
}

impl From<Behavior> for RequisitionEdit {
    fn from(behavior: Behavior) -> Self {
        Self { behavior: Some(behavior), ..Self::default() }
    }
}

impl From<Money> for RequisitionEdit {
    fn from(amount: Money) -> Self {
        Self { amount: Some(amount), ..Self::default() }
    }
}

/// A write that the target received.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Write {
    /// The execution that sent it.
    pub execution_id: String,
    /// The number of the requisition that was written to.
    pub purchase_requisition: String,
    /// Whether the target applied it.
    pub applied: bool,
}

impl Row for Write {}

/// A requisition as Mandaitor read it at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordSnapshot {
    pub version: u64,
    pub plant: String,
    pub amount: Money,
    pub released: bool,
}

impl RecordSnapshot {
    /// Returns the values that a decision is based on, as the API shows them.
    pub fn facts(&self) -> serde_json::Value {
        serde_json::json!({ "plant": self.plant, "amount": self.amount })
    }
}

/// The target's answer to a write, or why there was none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum WriteAnswer {
    Applied,
    Refused,
    Unavailable,
    TimedOut,
    /// The mock restarted while it waited for the answer.
    Lost,
    NotSent,
}

/// What a read-back shows of one execution's write.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum ReadBack {
    /// The record is released, and this execution released it.
    Present { version: u64 },
    /// The record is not released, and has no trace of this execution's write.
    Absent { version: u64 },
    /// The record was released by hand or by another execution.
    ReleasedByAnother,
    /// The read-back proves nothing either way.
    Unclear,
}

impl Requisition {
    /// Creates a requisition with the default plant and amount.
    pub(crate) fn new(number: &str) -> Self {
        Self::unreleased(number, "1000", "1000.00", Behavior::Normal)
    }

    /// Returns the requisitions that a new sandbox starts with.
    pub(crate) fn seeded() -> [Self; 6] {
        [
            Self::unreleased("10000123", "1000", "4850.00", Behavior::Normal),
            Self::unreleased("10000124", "1000", "38500.00", Behavior::Normal),
            Self::unreleased("10000125", "1000", "240000.00", Behavior::Normal),
            Self::unreleased("10000126", "2000", "3200.00", Behavior::Normal),
            Self::unreleased("10000127", "1000", "950.00", Behavior::TimeoutAfterWrite),
            Self::unreleased("10000128", "1000", "620.00", Behavior::Unavailable),
        ]
    }

    fn unreleased(number: &str, plant: &str, amount: &str, behavior: Behavior) -> Self {
        Self {
            purchase_requisition: number.to_owned(),
            version: 1,
            plant: plant.to_owned(),
            amount: euros(amount),
            released: false,
            released_by: None,
            behavior,
        }
    }

    pub(crate) fn apply(&mut self, edit: RequisitionEdit) {
        if let Some(plant) = edit.plant {
            self.plant = plant;
        }
        if let Some(amount) = edit.amount {
            self.amount = amount;
        }
        if let Some(behavior) = edit.behavior {
            self.behavior = behavior;
        }
        if let Some(released) = edit.released {
            self.released = released;
            if !released {
                self.released_by = None;
            }
        }
        self.update_released_flag();
    }

    pub(crate) fn read(&self) -> RecordSnapshot {
        let Self { version, plant, amount, released, .. } = self.clone();
        RecordSnapshot { version, plant, amount, released }
    }

    /// Receives an execution's release. Returns the answer, and whether the release was applied.
    pub(crate) fn write(&mut self, execution_id: &str) -> (WriteAnswer, bool) {
        let is_already_released = self.released || self.released_by.is_some();
        let (answer, applied) = match self.behavior {
            Behavior::Unreachable => (WriteAnswer::NotSent, false),
            Behavior::Unavailable => (WriteAnswer::Unavailable, false),
            Behavior::Inconclusive => (WriteAnswer::TimedOut, false),
            Behavior::Refuse => (WriteAnswer::Refused, false),
            _ if is_already_released => (WriteAnswer::Refused, false),
            Behavior::TimeoutAfterWrite => (WriteAnswer::TimedOut, true),
            Behavior::Normal | Behavior::AcknowledgedNotVisible => (WriteAnswer::Applied, true),
        };
        if applied {
            self.released_by = Some(execution_id.to_owned());
            self.update_released_flag();
            self.version += 1;
        }
        (answer, applied)
    }

    pub(crate) fn read_back(&self, execution_id: &str) -> ReadBack {
        if self.behavior == Behavior::Inconclusive {
            return ReadBack::Unclear;
        }
        let version = self.version;
        let applied_this_write = self.released_by.as_deref() == Some(execution_id);
        match (self.released, applied_this_write) {
            (true, true) => ReadBack::Present { version },
            (true, false) => ReadBack::ReleasedByAnother,
            (false, true) => ReadBack::Unclear,
            (false, false) => ReadBack::Absent { version },
        }
    }

    /// Makes an applied release visible, unless the behavior hides it.
    fn update_released_flag(&mut self) {
        if self.released_by.is_some() && self.behavior != Behavior::AcknowledgedNotVisible {
            self.released = true;
        }
    }
}

/// Parses an amount in EUR. It panics on an invalid amount, so pass only literals.
pub(crate) fn euros(value: &str) -> Money {
    Money::new("EUR", value).expect("the seeded amounts are plain decimals")
}
