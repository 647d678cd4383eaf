//! The mock over HTTP: each sentence of the guides, made to happen.

mod approvals;
mod audit;
mod consents;
mod console;
mod control;
mod decision;
mod invariants;
mod middleware;
mod persistence;
mod requests;
mod rights;
mod sessions;
mod support;
mod writes;
