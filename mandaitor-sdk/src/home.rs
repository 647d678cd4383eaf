//! Finds the folders in which the SDK and the command keep their files on this machine.

use std::path::PathBuf;

use etcetera::BaseStrategy;

/// The variable that names one folder for everything, in place of the platform's.
pub(crate) const HOME_VARIABLE: &str = "MANDAITOR_HOME";

/// The folders that the SDK and the `mandaitor` command share.
pub struct Folders {
    /// The folder for profiles, keys and sign-ins.
    pub config: PathBuf,
    /// The folder for the journal.
    pub state: PathBuf,
}

impl Folders {
    /// Returns the platform's usual folders, unless `MANDAITOR_HOME` names one folder to serve as
    /// both. Returns `None` if that is unset and the user has no home folder.
    pub fn find() -> Option<Self> {
        if let Some(folder) = std::env::var_os(HOME_VARIABLE).filter(|folder| !folder.is_empty()) {
            let folder = std::path::absolute(folder).ok()?;
            return Some(Self { config: folder.clone(), state: folder });
        }
        let platform = etcetera::choose_base_strategy().ok()?;
        let state = platform.state_dir().unwrap_or_else(|| platform.data_dir());
        Some(Self {
            config: platform.config_dir().join("mandaitor"),
            state: state.join("mandaitor"),
        })
    }
}
