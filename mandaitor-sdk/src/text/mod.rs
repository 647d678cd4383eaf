//! The approval card, and showing other people's text so that it stays text.
//!
//! Use these to build an approval screen of your own. [`Card::of`] lays out what a person must
//! see, [`visible`] makes each text safe to print, and [`changes`] compares two cards.

mod card;
pub(crate) mod escape;
pub(crate) mod value;

pub use card::{Card, changes};
pub use escape::visible;
