//! Typed tables in memory, which are also saved to disk if the mock has a data folder.
//!
//! All reads are served from the tables in `table`, which track their changes. After each
//! operation, `disk` writes those changes in one transaction.

mod disk;
mod table;

pub(crate) use disk::{Disk, ServerRecord};
pub(crate) use table::{Row, SingleRowTable, StoredTable, Table};
