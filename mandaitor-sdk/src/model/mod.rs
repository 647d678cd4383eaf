//! The API's wire types. No I/O happens here.
//!
//! Reading is lenient: unknown fields and enum values are kept, and where a shape is not
//! published only its id is required.

mod agent;
mod audit;
mod consent;
mod consent_policy;
mod execution;
mod fitness;
mod json;
mod list;
mod mandate;
mod money;
mod oversight;
mod pattern;
mod problem;
mod request;
mod time;
mod tool;
mod wire;

pub use agent::*;
pub use audit::*;
pub use consent::*;
pub use consent_policy::*;
pub use execution::*;
pub use fitness::*;
pub use json::{StrictObject, StrictValue};
pub use list::*;
pub use mandate::*;
pub use money::*;
pub use oversight::*;
pub use pattern::*;
pub use problem::*;
pub use request::*;
pub use time::*;
pub use tool::*;
