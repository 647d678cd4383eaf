//! The tester's side: the same operations over HTTP under `/_mock` and on a Rust handle.

mod handle;
mod routes;

pub use handle::MockTenant;
pub(crate) use routes::routes;
