//! Settings from flags, variables and profiles, and the clients made from them.

mod context;
mod home;
mod profile;
mod provider;

pub use context::{Context, TrustFlags};
pub use home::{Home, StoredFile};
pub use profile::Profile;
pub use provider::Provider;
