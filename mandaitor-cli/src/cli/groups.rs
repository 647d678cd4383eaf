//! The top of `--help`, which lists the commands by who uses them.

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("To try it, and to test against it", &["demo", "mock"]),
    (
        "For agents",
        &["request", "get", "wait", "status", "listen", "tools", "journal", "mcp", "doctor"],
    ),
    ("For approvers", &["login", "logout", "whoami", "inbox", "approve", "reject", "history"]),
    ("For pipelines and auditors", &["verify", "audit", "issuer"]),
    (
        "For administrators",
        &[
            "setup",
            "tenant",
            "executions",
            "mandates",
            "agents",
            "connectors",
            "policies",
            "consents",
            "events",
            "kill-switch",
            "api",
        ],
    ),
];

/// clap has headings for options, but not for commands.
pub(super) fn with_groups(root: Command) -> Command {
    let (heading, literal) = (root.get_styles().get_header(), root.get_styles().get_literal());
    let section = |title: &str, names: &[&str]| {
        let line = |command: &Command| {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            format!("  {literal}{:<12}{literal:#} {about}\n", command.get_name())
        };
        let lines = names.iter().filter_map(|name| root.find_subcommand(name)).map(line);
        format!("{heading}{title}:{heading:#}\n{}\n", String::from_iter(lines))
    };
    let is_grouped = |name: &&str| GROUPS.iter().any(|(_, names)| names.contains(name));
    let others = root.get_subcommands().map(Command::get_name).filter(|name| !is_grouped(name));
    let commands = String::from_iter(GROUPS.map(|(title, names)| section(title, names)))
        + &section("Other commands", &Vec::from_iter(others));
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{commands}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template)
}
