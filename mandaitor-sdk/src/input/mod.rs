//! Reads the things to verify from files: receipts, executions, pages of them and evidence packs.
//!
//! [`InputReader`] cuts a stream into pieces with `splitter.rs`, and `parse.rs` turns each piece
//! into [`Input`]s. `verify.rs` verifies one input, so callers can verify many in parallel.

mod parse;
mod reader;
mod splitter;
mod verify;

pub use reader::InputReader;
pub(crate) use verify::parse_execution;
pub use verify::{Evidence, Input};
