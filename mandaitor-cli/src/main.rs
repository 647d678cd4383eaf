//! The `mandaitor` command. Each subcommand parses its flags, calls the SDK, and prints the result.
//!
//! This file starts the runtime and turns the result into an exit code. `cli` has the command tree.

mod admin;
mod agent;
mod approve;
mod args;
mod audit;
mod auth;
mod cli;
mod config;
mod demo;
mod doctor;
mod execution_text;
mod failure;
mod files;
mod filter;
#[cfg(test)]
mod generated;
mod list;
mod mock;
mod next_step;
mod report;
mod signals;
mod sums;
mod ui;
mod values;
mod verify;

use std::process::ExitCode;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cli::Cli;
use crate::failure::{Exit, Failure};
use crate::ui::Output;

/// With the system's allocator, `verify` and the mock spend a tenth of their time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The size of a main thread's stack on Linux and macOS. A main thread on Windows gets only 1 MiB,
/// so the command always runs on a new thread with this much.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    match std::thread::Builder::new().name("main".to_owned()).stack_size(STACK_BYTES).spawn(run) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Output::new(false).fail(&Failure::io("cannot start", &error)).into(),
    }
}

fn run() -> ExitCode {
    if ui::terminal::is_plain() {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    let cli = match Cli::from_arguments() {
        Ok(cli) => cli,
        Err(error) => return usage_error(&error),
    };
    if let Some(level) = cli.log_level() {
        // Only the SDK may log. Its spans contain no secrets, while those of HTTP libraries might.
        let only_ours = Targets::new().with_target("mandaitor_sdk", level);
        let to_stderr = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        tracing_subscriber::registry().with(to_stderr).with(only_ours).init();
    }
    let out = Output::new(cli.global.json);
    // The blocking threads are capped, because the allocator sets 2 MiB aside for each thread.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(16)
        .enable_all()
        .build();
    let result = runtime.map_err(|error| Failure::io("cannot start", &error)).and_then(|runtime| {
        let result = runtime.block_on(cli.run(out));
        // A read of stdin that is still pending must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    let exit = result.and_then(|exit| out.finish().map(|()| exit));
    exit.unwrap_or_else(|failure| out.fail(&failure)).into()
}

/// Prints clap's error, or the output of `--help` or `--version`, which clap also returns as
/// errors. The flags could not be parsed, so `--json` is looked for among the raw arguments.
fn usage_error(error: &clap::Error) -> ExitCode {
    error.print().ok();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        Output::new(true)
            .json(&Failure::usage(error.to_string().trim_start_matches("error: ").trim()));
    }
    Exit::Usage.into()
}
