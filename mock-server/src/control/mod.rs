//! The controls that a test has over the mock: its clock, faults, settings, people and records.
//!
//! `handle` offers them to Rust tests as [`MockTenant`], and `routes` offers them over HTTP under
//! `/_mock`. Both call the same methods of the domain's `Tenant`.

mod handle;
mod routes;

pub use handle::MockTenant;
pub(crate) use routes::routes;
