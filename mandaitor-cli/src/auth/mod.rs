//! Signs a person in, and chooses the credential that a command uses.
//!
//! `login` has the commands. `oidc` signs in at the provider: `authorization` builds the request
//! from the provider's `discovery` document, and `code_flow` (with `callback`) or `device_flow`
//! exchanges it for `tokens`. `sign_in` stores and renews them.
//!
//! Other commands get their client from `clients`, which has `tenant` check that it is for the
//! right tenant. `identity` shows who is signed in.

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
