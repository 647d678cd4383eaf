//! The error type of the mock's public API.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// The reason why the mock could not start, or why a call to control it failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MockError {
    /// The server cannot listen on the address, usually because the port is in use.
    #[error("cannot listen on {address}: stop what uses it, or choose another port")]
    Listen {
        /// The address that the server tried to listen on.
        address: SocketAddr,
        /// The operating system's error.
        source: io::Error,
    },
    /// The server would be reachable beyond loopback without protection. The text names what is
    /// missing.
    #[error("beyond loopback, the mock needs {0}")]
    Exposed(&'static str),
    /// The public URL cannot be used. The text says why.
    #[error("the public URL {0}")]
    PublicUrl(&'static str),
    /// Another server has the data folder open.
    #[error("another mock is serving {}: stop it, or choose another folder", .0.display())]
    DataDirInUse(PathBuf),
    /// A later release of the mock wrote the data folder, in a format that this release cannot
    /// read.
    #[error("{} has format {format}, which needs a newer release", .path.display())]
    DataDirFormat {
        /// The folder.
        path: PathBuf,
        /// The version of the folder's format.
        format: u32,
    },
    /// The data folder's contents are damaged.
    #[error(
        "the data folder {} is damaged: restore a copy of it, or delete it to start again",
        .path.display()
    )]
    DataDirDamaged {
        /// The folder.
        path: PathBuf,
        /// The error that revealed the damage.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The data folder cannot be read or written.
    #[error("cannot use the data folder {}", .path.display())]
    DataDir {
        /// The folder.
        path: PathBuf,
        /// What went wrong with the folder.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The server's signing keys could not be generated or read.
    #[error("cannot make or read the mock's signing keys")]
    Keys,
    /// The server's threads could not be started.
    #[error("cannot start the mock's threads")]
    Runtime(#[source] io::Error),
    /// The mock refused a call to control it, such as approving an unknown execution. The text says
    /// why.
    #[error("{0}")]
    Refused(String),
}
