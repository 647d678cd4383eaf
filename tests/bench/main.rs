//! The benchmarks. They measure each interface of the toolkit against a comparable program, its
//! *peer*, and print the ratios as Markdown.
//!
//! To run only some parts, name them as arguments: `clients`, `journals`, `lists`, `mock`,
//! `service`, `store`, `tenants` or `verify`. `verify` reads the files that `store` saves.

mod clients;
mod journals;
mod lists;
mod measure;
mod mock;
#[path = "../postgres.rs"]
mod postgres;
mod rig;
mod service;
mod signatures;
mod store;
mod tenants;
mod verify;

fn main() {
    let parts = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let is_chosen = |part: &str| parts.is_empty() || parts.iter().any(|named| named == part);
    if parts == ["start"] {
        return println!("{}", mock::library_start());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    if parts == ["work"] {
        return runtime.block_on(service::work());
    }
    rig::install_peers();
    println!("{} cores", measure::cores());
    if is_chosen("clients") {
        runtime.block_on(clients::run());
    }
    if is_chosen("journals") {
        runtime.block_on(journals::run());
    }
    if is_chosen("lists") {
        runtime.block_on(lists::run());
    }
    if is_chosen("mock") {
        runtime.block_on(mock::run());
    }
    if is_chosen("service") {
        runtime.block_on(service::run());
    }
    if is_chosen("store") {
        runtime.block_on(store::run());
    }
    if is_chosen("tenants") {
        runtime.block_on(tenants::run());
    }
    if is_chosen("verify") {
        verify::run();
    }
}
