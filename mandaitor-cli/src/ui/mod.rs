//! Everything that the command prints to a terminal, or reads from one.
//!
//! Results go to stdout through [`Output`]. Notes, progress and questions go to stderr. [`prompt`],
//! [`menu`] and [`picker`] ask the questions, with the help of `editor` and `keyboard`.
//!
//! Control characters are escaped here with [`visible`](mandaitor_sdk::text::visible), so callers
//! pass other people's text as it is. The few functions that print text unchanged say so.

mod details;
mod editor;
mod keyboard;
mod layout;
pub mod menu;
mod messages;
mod out;
pub mod picker;
mod progress;
pub mod prompt;
pub mod terminal;

pub use details::{Details, comma_separated, counted, local_time, or_not_known, time, yes_or_no};
pub use layout::{rows, wrap};
pub use messages::{bullet, note, to_stderr, warn, warn_if_cut};
pub use out::{Columns, Output, table_lines};
pub use progress::{progress, progress_bar, show_bytes, spinner};
