//! Defines the command tree, and hands each command to the module that runs it.

mod groups;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing_subscriber::filter::LevelFilter;

use crate::args::{GlobalFlags, example};
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::Output;
use crate::{admin, agent, approve, audit, auth, demo, doctor, mock, verify};

/// Request, approve and verify operations through Mandaitor's execution API, or its mock.
#[derive(Parser)]
#[command(name = "mandaitor", bin_name = "mandaitor", version, after_help = example("demo"), max_term_width = 100)]
pub struct Cli {
    #[command(flatten)]
    pub global: GlobalFlags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take six sample requisitions from request to receipt, on an embedded mock
    #[command(after_help = example("demo"))]
    Demo,
    Request(Box<agent::RequestCommand>),
    Get(agent::GetCommand),
    Wait(agent::WaitCommand),
    Status(agent::StatusCommand),
    Listen(agent::ListenCommand),
    /// List the registered tools
    #[command(after_help = example("tools --json"))]
    Tools,
    #[command(subcommand)]
    Journal(agent::JournalCommand),
    Mcp(agent::McpCommand),
    Login(auth::Login),
    /// Forget the stored sign-in
    #[command(after_help = example("logout"))]
    Logout,
    /// Show who you are signed in as, and the subject id that a mandate must name
    #[command(after_help = example("whoami"))]
    Whoami,
    Inbox(approve::Inbox),
    History(approve::History),
    Approve(approve::Approve),
    Reject(approve::Reject),
    Verify(Box<verify::VerifyCommand>),
    #[command(subcommand)]
    Audit(audit::AuditCommand),
    #[command(subcommand)]
    Issuer(verify::IssuerCommand),
    #[command(flatten)]
    Admin(admin::AdminCommand),
    Doctor(doctor::Doctor),
    #[command(subcommand)]
    Mock(mock::MockCommand),
    /// Print a shell's completion script
    #[command(after_help = example("completions bash"))]
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

impl Cli {
    pub fn from_arguments() -> Result<Self, clap::Error> {
        Self::from_arg_matches_mut(&mut groups::with_groups(Self::command()).try_get_matches()?)
    }

    /// Returns how much of the SDK's log goes to stderr. The commands that run as servers log
    /// warnings even without `--verbose`, because they have no other way to report an outage.
    pub fn log_level(&self) -> Option<LevelFilter> {
        match self.command {
            _ if self.global.verbose => Some(LevelFilter::DEBUG),
            Command::Listen(_) | Command::Mcp(_) => Some(LevelFilter::WARN),
            _ => None,
        }
    }

    pub async fn run(self, out: Output) -> Result<Exit> {
        let context = || Context::load(&self.global, out);
        match self.command {
            Command::Demo => demo::run(out).await,
            Command::Request(command) => command.run(context()?).await,
            Command::Get(command) => command.run(context()?).await,
            Command::Wait(command) => command.run(context()?).await,
            Command::Status(command) => command.run(context()?).await,
            Command::Listen(command) => command.run(&self.global, context()?).await,
            Command::Tools => agent::tools(&context()?).await,
            Command::Journal(command) => command.run(out, context).await,
            Command::Mcp(command) => command.run(&self.global, context()?).await,
            Command::Login(command) => command.run(&self.global, out).await,
            Command::Logout => auth::logout(&context()?),
            Command::Whoami => auth::whoami(&context()?).await,
            Command::Inbox(command) => command.run(&context()?).await,
            Command::History(command) => command.run(&context()?).await,
            Command::Approve(command) => command.run(&context()?).await,
            Command::Reject(command) => command.run(&context()?).await,
            Command::Verify(command) => command.run(&self.global, context()?).await,
            Command::Audit(command) => command.run(context()?).await,
            Command::Issuer(command) => command.run(context()?).await,
            Command::Admin(command) => command.run(&self.global, out).await,
            Command::Doctor(command) => command.run(&self.global, &context()?).await,
            Command::Mock(command) => command.run(&self.global, out).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "mandaitor", &mut script);
                out.write(&script);
                Ok(Exit::Done)
            }
        }
    }
}

#[cfg(test)]
mod reference;
