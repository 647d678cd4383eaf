//! Typed tables in memory, written through to disk under `--data-dir`.

mod disk;
mod table;

pub(crate) use disk::{Disk, ServerRecord};
pub(crate) use table::{Row, SingleRowTable, StoredTable, Table};
