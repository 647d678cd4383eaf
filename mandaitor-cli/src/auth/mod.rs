//! Signing in, and who a command acts as.

mod authorization;
mod callback;
mod clients;
mod code_flow;
mod device_flow;
mod discovery;
mod identity;
mod login;
mod oidc;
mod sign_in;
mod tenant;
mod tokens;

pub use self::identity::whoami;
pub use self::login::{Login, logout, sign_in_again};
pub use self::sign_in::token_on_disk;
pub use self::tenant::tenant_label;
