//! Building blocks for an approval screen of your own.
//!
//! [`Card::of`] lays out what a person must see before deciding, and [`changes`] compares two cards
//! when an approval has been replaced. A card contains text that an agent wrote, so pass each
//! string through [`visible`] before you show it.

mod card;
pub(crate) mod escape;
pub(crate) mod value;

pub use card::{Card, changes};
pub use escape::visible;
