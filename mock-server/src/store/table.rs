//! In-memory tables that track which of their rows must be written to disk.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Deref, DerefMut, RangeBounds};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A value that can be stored in a [`Table`].
pub(crate) trait Row: Serialize + DeserializeOwned {
    /// Returns the id by which the row is found and replaced. The rows of an append-only log have
    /// none.
    fn id(&self) -> Option<&str> {
        None
    }
}

/// What loading and committing need of a table, whatever the type of its rows.
pub(crate) trait StoredTable {
    fn is_changed(&self) -> bool;
    /// Returns the position and JSON of each row that changed since the last commit. A removed row
    /// has no JSON.
    fn changes(&self) -> serde_json::Result<Vec<(u64, Option<Vec<u8>>)>>;
    fn mark_committed(&mut self);
    /// Adds a row that was read from disk. Rows must be loaded in the order of their positions.
    fn load(&mut self, position: u64, json: &[u8]) -> serde_json::Result<()>;
}

/// Rows in the order of their insertion. A row's position never changes, so it can serve as a
/// cursor for paging.
pub(crate) struct Table<T> {
    rows: BTreeMap<u64, Box<T>>,
    /// The position of each row that has an id.
    positions: HashMap<Box<str>, u64>,
    /// The positions that were written or removed since the last commit.
    changed: BTreeSet<u64>,
    next_position: u64,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            rows: BTreeMap::new(),
            positions: HashMap::new(),
            changed: BTreeSet::new(),
            next_position: 0,
        }
    }
}

impl<T: Row> Table<T> {
    pub fn get(&self, id: &str) -> Option<&T> {
        self.at(*self.positions.get(id)?)
    }

    pub fn at(&self, position: u64) -> Option<&T> {
        self.rows.get(&position).map(Box::as_ref)
    }

    /// Adds the row, or replaces the row with the same id. Returns its position and the replaced
    /// row.
    pub fn put(&mut self, row: T) -> (u64, Option<Box<T>>) {
        let known = row.id().and_then(|id| self.positions.get(id).copied());
        let position = known.unwrap_or(self.next_position);
        self.changed.insert(position);
        (position, self.insert_at(position, row))
    }

    pub fn remove(&mut self, id: &str) -> Option<Box<T>> {
        let position = self.positions.remove(id)?;
        self.changed.insert(position);
        self.rows.remove(&position)
    }

    pub fn clear(&mut self) {
        self.changed.extend(std::mem::take(&mut self.rows).into_keys());
        self.positions.clear();
    }

    /// Returns the rows, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.rows.values().map(Box::as_ref)
    }

    /// Returns the rows within a range of positions, oldest first, each with its position.
    pub fn range(
        &self,
        positions: impl RangeBounds<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.rows.range(positions).map(|(position, row)| (*position, row.as_ref()))
    }

    fn insert_at(&mut self, position: u64, row: T) -> Option<Box<T>> {
        let is_new = position >= self.next_position;
        if is_new && let Some(id) = row.id() {
            self.positions.insert(id.into(), position);
        }
        self.next_position = self.next_position.max(position + 1);
        self.rows.insert(position, Box::new(row))
    }
}

impl<T: Row> StoredTable for Table<T> {
    fn is_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    fn changes(&self) -> serde_json::Result<Vec<(u64, Option<Vec<u8>>)>> {
        let json = |position| self.at(position).map(serde_json::to_vec).transpose();
        self.changed.iter().map(|&position| Ok((position, json(position)?))).collect()
    }

    fn mark_committed(&mut self) {
        self.changed.clear();
    }

    fn load(&mut self, position: u64, json: &[u8]) -> serde_json::Result<()> {
        self.insert_at(position, serde_json::from_slice(json)?);
        Ok(())
    }
}

/// A table with exactly one row, to which it dereferences. Any mutable borrow marks the row as
/// changed.
#[derive(Default)]
pub(crate) struct SingleRowTable<T> {
    value: T,
    changed: bool,
}

impl<T> Deref for SingleRowTable<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for SingleRowTable<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.changed = true;
        &mut self.value
    }
}

impl<T: Serialize + DeserializeOwned> StoredTable for SingleRowTable<T> {
    fn is_changed(&self) -> bool {
        self.changed
    }

    fn changes(&self) -> serde_json::Result<Vec<(u64, Option<Vec<u8>>)>> {
        if !self.changed {
            return Ok(Vec::new());
        }
        Ok(vec![(0, Some(serde_json::to_vec(&self.value)?))])
    }

    fn mark_committed(&mut self) {
        self.changed = false;
    }

    fn load(&mut self, _: u64, json: &[u8]) -> serde_json::Result<()> {
        self.value = serde_json::from_slice(json)?;
        Ok(())
    }
}
