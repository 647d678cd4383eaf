//! The command's configuration.
//!
//! A [`Context`] merges the flags, the environment variables and a [`Profile`], and builds the
//! SDK's clients from them. [`Home`] locates the files on disk. [`Provider`] is the part of a
//! profile that says how people sign in.

mod context;
mod home;
mod profile;
mod provider;

pub use context::{Context, TrustFlags};
pub use home::{Home, StoredFile};
pub use profile::Profile;
pub use provider::Provider;
