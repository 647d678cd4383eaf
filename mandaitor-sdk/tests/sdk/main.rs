//! The SDK through its public API, against the mock and against servers that misbehave.

mod clock;
mod execute;
mod inputs;
mod journal;
mod keys;
mod receipts;
mod sessions;
mod support;
mod transport;
mod waiting;
