//! What can go wrong, and what is then known of the request.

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
