//! The data folder: one redb file whose rows are JSON.

use std::error::Error;
use std::fs::File;
use std::path::{Path, PathBuf};

use mandaitor_sdk::internal::files;
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};

use super::Stored;
use crate::MockError;
use crate::keys::StoredKeys;

/// Raise it, with a migration, when stored rows can no longer be read as they are.
const FORMAT: u32 = 1;
const SERVER: TableDefinition<&str, &[u8]> = TableDefinition::new("server");
/// Keyed by tenant, table and position.
const ROWS: TableDefinition<(&str, &str, u64), &[u8]> = TableDefinition::new("rows");
/// Every row is in memory anyway.
const CACHE_BYTES: usize = 16 << 20;

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Disk {
    database: Database,
    folder: PathBuf,
}

/// What makes a restarted server the same server.
#[derive(Serialize, Deserialize)]
pub(crate) struct ServerRecord {
    pub port: u16,
    pub default_tenant: String,
    pub keys: StoredKeys,
}

impl Disk {
    /// redb locks the file, which is what refuses a second server.
    pub fn open(folder: &Path) -> Result<Self, MockError> {
        let failed = |source: Failure| MockError::DataDir { path: folder.to_owned(), source };
        let path = private_file(folder).map_err(|error| failed(error.into()))?;
        let database = match Database::builder().set_cache_size(CACHE_BYTES).create(path) {
            Err(DatabaseError::DatabaseAlreadyOpen) => Err(MockError::DataDirInUse(folder.into()))?,
            opened => opened.map_err(|error| failed(error.into()))?,
        };
        let disk = Self { database, folder: folder.to_owned() };
        match disk.attempt(|| disk.stamp_format())? {
            FORMAT => Ok(disk),
            format => Err(MockError::DataDirFormat { path: folder.to_owned(), format }),
        }
    }

    pub fn server(&self) -> Result<Option<ServerRecord>, MockError> {
        self.attempt(|| {
            let table = self.database.begin_read()?.open_table(SERVER)?;
            let record = table.get("server")?;
            Ok(record.map(|json| serde_json::from_slice(json.value())).transpose()?)
        })
    }

    pub fn save_server(&self, record: &ServerRecord) -> Result<(), MockError> {
        self.attempt(|| {
            let transaction = self.database.begin_write()?;
            transaction.open_table(SERVER)?.insert("server", &*serde_json::to_vec(record)?)?;
            Ok(transaction.commit()?)
        })
    }

    /// Visits every row in order of tenant, table and position.
    pub fn read_rows(
        &self,
        mut visit: impl FnMut(&str, &str, u64, &[u8]) -> Result<(), Failure>,
    ) -> Result<(), MockError> {
        self.attempt(|| {
            for row in self.database.begin_read()?.open_table(ROWS)?.iter()? {
                let (key, json) = row?;
                let (tenant, table, position) = key.value();
                visit(tenant, table, position, json.value())?;
            }
            Ok(())
        })
    }

    /// Writes all of a tenant's changes, or none.
    pub fn commit(
        &self,
        tenant: &str,
        tables: &[(&str, &mut dyn Stored)],
    ) -> Result<(), MockError> {
        self.attempt(|| {
            let transaction = self.database.begin_write()?;
            let mut rows = transaction.open_table(ROWS)?;
            for (name, table) in tables {
                for (position, json) in table.changes()? {
                    match json {
                        Some(json) => rows.insert((tenant, *name, position), &*json)?,
                        None => rows.remove((tenant, *name, position))?,
                    };
                }
            }
            drop(rows);
            Ok(transaction.commit()?)
        })
    }

    /// The folder's format. A new folder gets the current one; another is left untouched.
    fn stamp_format(&self) -> Result<u32, Failure> {
        let transaction = self.database.begin_write()?;
        let mut server = transaction.open_table(SERVER)?;
        if let Some(format) = server.get("format")? {
            return Ok(serde_json::from_slice(format.value())?);
        }
        server.insert("format", FORMAT.to_string().as_bytes())?;
        drop((server, transaction.open_table(ROWS)?));
        transaction.commit()?;
        Ok(FORMAT)
    }

    fn attempt<T>(&self, work: impl FnOnce() -> Result<T, Failure>) -> Result<T, MockError> {
        work().map_err(|source| MockError::DataDir { path: self.folder.clone(), source })
    }
}

/// It holds private keys.
fn private_file(folder: &Path) -> std::io::Result<PathBuf> {
    let path = folder.join("mock.redb");
    files::create_private_dir(folder)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(&path).map(|_| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(folder.path()).unwrap();
        let transaction = disk.database.begin_write().unwrap();
        transaction.open_table(SERVER).unwrap().insert("format", &b"2"[..]).unwrap();
        transaction.commit().unwrap();
        drop(disk);
        let reopened = Disk::open(folder.path());
        assert!(matches!(reopened, Err(MockError::DataDirFormat { format: 2, .. })));
    }
}
