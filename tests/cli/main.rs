//! End-to-end tests, which run the real `mandaitor` binary.

mod admin;
mod agent;
mod approve;
mod audit;
mod batch;
mod batch_files;
mod compatibility;
mod crashes;
mod doctor;
#[cfg(unix)]
mod fleet;
mod gateway;
mod import_cycles;
mod journal;
mod kill_switch;
mod layout;
mod listen;
mod lists;
#[cfg(unix)]
mod login;
mod mandates;
mod mcp;
#[cfg(unix)]
mod mcp_http;
mod mock;
mod networks;
#[path = "../postgres.rs"]
mod postgres;
#[cfg(unix)]
mod prompts;
mod read_back;
#[cfg(unix)]
mod screens;
mod second_month;
#[cfg(unix)]
mod service;
mod settings;
mod setup;
#[cfg(unix)]
mod sitting;
#[cfg(unix)]
mod sitting_endings;
mod support;
mod tenant_apply;
mod tenant_file;
mod tenant_support;
mod tenants;
#[cfg(unix)]
mod terminal;
mod upgrade;
mod verify;
mod workbooks;
