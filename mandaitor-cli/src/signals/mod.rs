//! Being told to stop, and passing that on to a child.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::{SignalRelay, stop_signal};
