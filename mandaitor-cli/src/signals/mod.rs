//! Listens for the signals that stop a long-running command, and passes them on to a child process.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::{SignalRelay, stop_signal};
