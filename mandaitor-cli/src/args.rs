//! The flags and the helpers that the definitions of many commands share.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mandaitor_sdk::receipt::Check;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub struct GlobalFlags {
    /// Take the URL and credentials from this profile, and ignore the variables
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// The API's address [env: MANDAITOR_BASE_URL]
    #[arg(long, global = true, value_name = "URL")]
    pub base_url: Option<String>,
    /// The tenant's id [env: MANDAITOR_TENANT_ID]
    #[arg(long, global = true, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub tenant: Option<String>,
    /// Allow plain HTTP beyond loopback, for a mock [env: MANDAITOR_ALLOW_HTTP]
    #[arg(long, global = true)]
    pub allow_http: bool,
    /// Print only JSON on stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each call on stderr
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

/// Formats the examples at the end of a command's help. `mandaitor` is put before each line.
pub fn example(lines: &str) -> String {
    let mut help = "Example:".to_owned();
    for line in lines.lines() {
        help += &format!("\n  mandaitor {line}");
    }
    help
}

/// Returns a parser for a flag whose value is one of `names`, such as `ExecutionState::KNOWN`.
pub fn one_of<T: for<'a> From<&'a str> + Clone + Send + Sync + 'static>(
    names: &'static [&str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).map(|name| T::from(&name.to_uppercase()))
}

#[derive(Args)]
pub struct AllowUnchecked {
    /// Pass although this check could not be made, because the service's shapes are not known; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = check_parser())]
    pub allow_unchecked: Vec<Check>,
}

fn check_parser() -> impl TypedValueParser<Value = Check> {
    PossibleValuesParser::new(Check::ALL.iter().map(|check| check.name())).try_map(|name| {
        Check::ALL.iter().copied().find(|it| it.name() == name).ok_or("no such check")
    })
}
