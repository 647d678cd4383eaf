//! `mock serve` and `mock exec`, the two commands that run a mock inside this process.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::process::ExitStatus;

use clap::Args;
use mandaitor_mock_server::{DEFAULT_PORT, MockServer};

use super::client::{TOKEN_VARIABLE, default_url};
use super::environment::{CredentialArgs, needs_allow_http};
use crate::args::example;
use crate::failure::{Exit, Failure, Result};
use crate::files;
use crate::signals::{SignalRelay, stop_signal};
use crate::ui::{self, Output};

/// Serve the mock until it is stopped
#[derive(Args)]
#[command(after_help = example("mock serve --data-dir .mock"))]
pub struct Serve {
    /// The port: the data folder's last one, or else 7447, unless set. 0 takes a free one
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The address to listen on. Beyond loopback it needs MANDAITOR_MOCK_TOKEN
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = parse_host)]
    host: IpAddr,
    /// The URL that clients reach it by. Beyond loopback, it otherwise takes any name and port
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Keep everything in this folder, across restarts
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

/// Run a command against a fresh mock and a temporary journal, and exit as it does
#[derive(Args)]
#[command(after_help = example("mock exec -- cargo test"))]
pub struct Exec {
    #[command(flatten)]
    credentials: CredentialArgs,
    /// Keep the mock's DID document, to verify its receipts afterwards
    #[arg(long, value_name = "FILE")]
    save_issuer: Option<PathBuf>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Serve {
    pub async fn run(self, out: Output) -> Result<Exit> {
        // One thread for each core, plus one to serve while another waits for a tenant's lock.
        // Further threads would only queue at that lock.
        let threads = std::thread::available_parallelism().map_or(1, usize::from) + 1;
        let mut builder =
            MockServer::builder().host(self.host).default_port(DEFAULT_PORT).threads(threads);
        if let Some(port) = self.port {
            builder = builder.port(port);
        }
        if let Some(url) = self.public_url {
            builder = builder.public_url(url);
        }
        if let Some(folder) = self.data_dir {
            builder = builder.data_dir(folder);
        }
        if let Ok(token) = std::env::var(TOKEN_VARIABLE) {
            builder = builder.control_token(token);
        }
        hide_panics_of_damaged_data();
        let mock = builder.start()?;
        let stopped = stop_signal()?;
        let fixture = mock.fixture();
        if out.is_json() {
            out.json(fixture);
        } else {
            out.lines(&ui::rows(&[
                ("API", &fixture.base_url),
                ("Console", &fixture.console_url),
                ("Tenant", &fixture.tenant_id),
            ]));
        }
        let is_default = fixture.base_url == default_url();
        let mut flags =
            if is_default { String::new() } else { format!(" --base-url {}", fixture.base_url) };
        if needs_allow_http(fixture) {
            flags += " --allow-http";
        }
        ui::note(&format!("In another terminal: eval \"$(mandaitor mock env{flags})\""));
        stopped.await;
        Ok(Exit::Done)
    }
}

impl Exec {
    pub async fn run(self) -> Result<Exit> {
        let mock = MockServer::start().await?;
        if let Some(path) = &self.save_issuer {
            files::write(path, format!("{:#}\n", mock.fixture().did_document))?;
        }
        // On Windows, `Command` does not find scripts such as npm.cmd, but `which` does.
        let program =
            which::which(&self.command[0]).unwrap_or_else(|_| self.command[0].clone().into());
        let mut command = tokio::process::Command::new(program);
        for (name, value) in self.credentials.environment(mock.fixture()).0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let journal = tempfile::tempdir()
            .map_err(|error| Failure::io("cannot make a temporary journal", &error))?;
        command.env(mandaitor_sdk::variables::JOURNAL, journal.path());
        let cannot_run = |error: std::io::Error| {
            Failure::io(format_args!("cannot run {}", self.command[0].display()), &error)
        };
        let mut relay = SignalRelay::listen()?;
        let mut child =
            command.args(&self.command[1..]).kill_on_drop(true).spawn().map_err(cannot_run)?;
        let child_id = child.id();
        let status = tokio::select! {
            status = child.wait() => status.map_err(cannot_run)?,
            never = relay.pass_on_to(child_id) => match never {},
        };
        Ok(exit_code(status).map_or(Exit::Other, Exit::ChildProcess))
    }
}

/// Keeps panics inside redb off the terminal. redb panics on a damaged database file, and the mock
/// catches that panic and reports an error that says what to do.
fn hide_panics_of_damaged_data() {
    let previous_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|location| location.file().contains("redb")) {
            previous_hook(panic);
        }
    }));
}

fn parse_host(text: &str) -> Result<IpAddr, String> {
    let address = if text == "localhost" {
        Ok(Ipv4Addr::LOCALHOST.into())
    } else {
        text.trim_matches(['[', ']']).parse()
    };
    address.map_err(|_| "write an IP address, such as 127.0.0.1 or 0.0.0.0".to_owned())
}

/// Returns the child's exit code or, as shells do, 128 plus the signal that killed it.
#[cfg(unix)]
fn exit_code(status: ExitStatus) -> Option<u8> {
    let signalled =
        std::os::unix::process::ExitStatusExt::signal(&status).map(|signal| 128 + signal);
    status.code().or(signalled)?.try_into().ok()
}

#[cfg(windows)]
fn exit_code(status: ExitStatus) -> Option<u8> {
    status.code()?.try_into().ok()
}
