//! The crate's error types.
//!
//! A client's calls return [`Error`], which pairs a cause, [`ErrorKind`], with what is known about
//! the request. The other files each define one family of causes. They are all kept here, below the
//! modules that raise them, so that `ErrorKind` can name them without an import cycle.

mod api;
mod batch;
mod call;
mod cause;
mod config;
mod did;
mod journal;
mod key;
mod kind;
mod receipt;

pub use api::ApiError;
pub use batch::BatchError;
pub use call::{Error, Result};
pub(crate) use cause::Cause;
pub use cause::TransientSignerError;
pub use config::ConfigError;
pub use did::DidError;
pub use journal::JournalError;
pub use key::KeyError;
pub use kind::ErrorKind;
pub(crate) use receipt::why_no_receipt;
pub use receipt::{Check, ReceiptError};
