//! Lays out the top-level `--help`, which groups the commands by the kind of user.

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

/// Replaces the help template, because clap has headings for options but not for commands.
pub(super) fn with_groups(root: Command) -> Command {
    let heading = root.get_styles().get_header();
    let mut commands = String::new();
    for (title, names) in GROUPS {
        commands += &section(&root, title, names);
    }
    let mut others: Vec<_> = root.get_subcommands().map(Command::get_name).collect();
    others.retain(|name| !GROUPS.iter().any(|(_, names)| names.contains(name)));
    commands += &section(&root, "Other commands", &others);
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{commands}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template)
}

fn section(root: &Command, title: &str, names: &[&str]) -> String {
    let heading = root.get_styles().get_header();
    let literal = root.get_styles().get_literal();
    let mut text = format!("{heading}{title}:{heading:#}\n");
    for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        text += &format!("  {literal}{:<12}{literal:#} {about}\n", command.get_name());
    }
    text + "\n"
}
