//! End to end, through the real binary.

mod admin;
mod agent;
mod approve;
mod crashes;
mod journal;
mod layout;
mod mcp;
mod mock;
mod settings;
mod support;
#[cfg(unix)]
mod terminal;
mod upgrade;
mod verify;
