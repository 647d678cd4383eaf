//! Saves the tenants in the data folder, as rows of JSON in one redb file.

use std::error::Error;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use mandaitor_sdk::internal::files;
use redb::{
    Database, DatabaseError, ReadableDatabase, ReadableTable, StorageError, TableDefinition,
};
use serde::{Deserialize, Serialize};

use super::StoredTable;
use crate::MockError;
use crate::keys::StoredKeys;
use crate::sync::lock;

/// The version of the stored format. Increase it, and add a migration, whenever existing rows could
/// not be read unchanged.
const FORMAT: u32 = 1;
const FILE: &str = "mock.redb";
/// Holds the format version and the [`ServerRecord`].
const SERVER: TableDefinition<&str, &[u8]> = TableDefinition::new("server");
/// Holds every tenant's rows, keyed by tenant id, table name and position.
const ROWS: TableDefinition<(&str, &str, u64), &[u8]> = TableDefinition::new("rows");
/// redb's cache can be small, because every row is in memory anyway.
const CACHE_BYTES: usize = 16 << 20;

type BoxError = Box<dyn Error + Send + Sync>;

/// An open data folder.
pub(crate) struct Disk {
    /// `None` before the first use and after a failure, because redb then accepts no more writes
    /// until it is opened again.
    database: Mutex<Option<Database>>,
    folder: PathBuf,
    /// Keeps a second server from opening the folder.
    _lock: File,
}

/// What a restarted server must keep so that its clients go on working.
#[derive(Serialize, Deserialize)]
pub(crate) struct ServerRecord {
    pub port: u16,
    pub default_tenant: String,
    pub keys: StoredKeys,
}

impl Disk {
    /// Locks and opens the folder, and creates it if needed. Fails if the folder is in use, is
    /// damaged, or has another format.
    pub fn open(folder: &Path) -> Result<Self, MockError> {
        let failed = |error: std::io::Error| MockError::DataDir {
            path: folder.to_owned(),
            source: error.into(),
        };
        files::create_private_dir(folder).map_err(failed)?;
        let folder_lock = files::lock(&folder.join("lock"), Duration::ZERO).map_err(failed)?;
        let Some(folder_lock) = folder_lock else {
            return Err(MockError::DataDirInUse(folder.into()));
        };
        let disk =
            Self { database: Mutex::default(), folder: folder.to_owned(), _lock: folder_lock };
        let has_database = folder.join(FILE).metadata().is_ok_and(|file| file.len() > 0);
        if !has_database {
            create_database(folder).map_err(|cause| disk.to_mock_error(cause))?;
        }
        let format = disk.with_database(|database| {
            if !database.check_integrity()? {
                return Err(StorageError::Corrupted("its checksums do not hold".to_owned()).into());
            }
            read_or_init_format(database)
        })?;
        match format {
            FORMAT => Ok(disk),
            format => Err(MockError::DataDirFormat { path: folder.to_owned(), format }),
        }
    }

    /// Returns the saved server record, or `None` for a new folder.
    pub fn load_server(&self) -> Result<Option<ServerRecord>, MockError> {
        self.with_database(|database| {
            let table = database.begin_read()?.open_table(SERVER)?;
            let record = table.get("server")?;
            Ok(record.map(|json| serde_json::from_slice(json.value())).transpose()?)
        })
    }

    pub fn save_server(&self, record: &ServerRecord) -> Result<(), MockError> {
        self.with_database(|database| {
            let transaction = database.begin_write()?;
            transaction.open_table(SERVER)?.insert("server", &*serde_json::to_vec(record)?)?;
            Ok(transaction.commit()?)
        })
    }

    /// Visits every row in order of tenant, table and position.
    pub fn read_rows(
        &self,
        mut visit: impl FnMut(&str, &str, u64, &[u8]) -> Result<(), BoxError>,
    ) -> Result<(), MockError> {
        self.with_database(|database| {
            for row in database.begin_read()?.open_table(ROWS)?.iter()? {
                let (key, json) = row?;
                let (tenant, table, position) = key.value();
                visit(tenant, table, position, json.value())?;
            }
            Ok(())
        })
    }

    /// Writes all of a tenant's changes in one transaction.
    pub fn commit(
        &self,
        tenant: &str,
        tables: &[(&str, &mut dyn StoredTable)],
    ) -> Result<(), MockError> {
        self.with_database(|database| {
            let transaction = database.begin_write()?;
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

    /// Runs `work` on the database, which it opens if needed and closes after a failure.
    ///
    /// redb panics on some damaged pages, so a panic is caught and reported as damage.
    fn with_database<T>(
        &self,
        work: impl FnOnce(&mut Database) -> Result<T, BoxError>,
    ) -> Result<T, MockError> {
        let mut slot = lock(&self.database);
        let attempt = AssertUnwindSafe(|| {
            let mut database = match slot.take() {
                Some(database) => database,
                None => {
                    Database::builder().set_cache_size(CACHE_BYTES).open(self.folder.join(FILE))?
                }
            };
            let output = work(&mut database)?;
            *slot = Some(database);
            Ok(output)
        });
        let unreadable =
            |_| Err(StorageError::Corrupted("a page cannot be read".to_owned()).into());
        catch_unwind(attempt).unwrap_or_else(unreadable).map_err(|cause| self.to_mock_error(cause))
    }

    /// Classifies a failure as a folder in use, a damaged folder, or another error.
    fn to_mock_error(&self, source: BoxError) -> MockError {
        let path = self.folder.clone();
        let storage = match source.downcast_ref() {
            // A running mock of release 0.1.0 holds only redb's own lock, and not the lock file.
            Some(DatabaseError::DatabaseAlreadyOpen) => return MockError::DataDirInUse(path),
            Some(DatabaseError::Storage(error)) => Some(error),
            _ => source.downcast_ref(),
        };
        let is_damaged = match storage {
            Some(StorageError::Corrupted(_)) => true,
            Some(StorageError::Io(error)) => error.kind() == std::io::ErrorKind::InvalidData,
            _ => source.is::<serde_json::Error>(),
        };
        if is_damaged {
            MockError::DataDirDamaged { path, source }
        } else {
            MockError::DataDir { path, source }
        }
    }
}

/// Creates the database under a temporary name and then renames it, so that a crash never leaves a
/// partial database under the real name.
fn create_database(folder: &Path) -> Result<(), BoxError> {
    let staged = folder.join("mock.redb.new");
    // Only the owner may read the file, because it will hold private keys.
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(&staged)?;
    read_or_init_format(&Database::create(&staged)?)?;
    fs::rename(&staged, folder.join(FILE))?;
    Ok(files::sync_folder_of(&staged)?)
}

/// Returns the database's format version. A new database is initialized with the current version,
/// and an existing one is not changed.
fn read_or_init_format(database: &Database) -> Result<u32, BoxError> {
    let transaction = database.begin_write()?;
    let mut server = transaction.open_table(SERVER)?;
    if let Some(format) = server.get("format")? {
        return Ok(serde_json::from_slice(format.value())?);
    }
    server.insert("format", FORMAT.to_string().as_bytes())?;
    drop(server);
    // Opening a table in a write transaction creates it, so that a later read finds it.
    transaction.open_table(ROWS)?;
    transaction.commit()?;
    Ok(FORMAT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let disk = Disk::open(folder.path()).unwrap();
        let written = disk.with_database(|database| {
            let transaction = database.begin_write()?;
            transaction.open_table(SERVER)?.insert("format", &b"2"[..])?;
            Ok(transaction.commit()?)
        });
        written.unwrap();
        drop(disk);
        let reopened = Disk::open(folder.path());
        assert!(matches!(reopened, Err(MockError::DataDirFormat { format: 2, .. })));
    }
}
