//! End to end, through the real binary.

mod admin;
mod agent;
mod approve;
mod crashes;
mod doctor;
mod journal;
mod layout;
mod mcp;
mod mock;
mod settings;
mod setup;
mod support;
#[cfg(unix)]
mod terminal;
mod upgrade;
mod verify;
