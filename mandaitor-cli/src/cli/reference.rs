//! Generates docs/commands.md from the command tree, and checks each command's example.

use clap::{Arg, Command, CommandFactory, Parser};

use super::Cli;
use crate::generated::assert_current;

/// Returns each command that has no subcommands, with the words that are typed to run it.
fn leaves(command: &Command, path: &str) -> Vec<(String, Command)> {
    if !command.has_subcommands() {
        return vec![(path.to_owned(), command.clone())];
    }
    let below = |inner: &Command| leaves(inner, &format!("{path} {}", inner.get_name()));
    command.get_subcommands().flat_map(below).collect()
}

fn examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    help.lines().skip(1).map(|line| line.trim().to_owned()).collect()
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let row = |argument: &Arg| {
        let value = argument.get_value_names().map_or_else(
            || argument.get_id().as_str().to_uppercase(),
            |names| names[0].to_string(),
        );
        let name = match argument.get_long() {
            Some(long) if argument.get_action().takes_values() => format!("--{long} {value}"),
            Some(long) => format!("--{long}"),
            None => value,
        };
        let mut help = argument.get_help().expect("every argument has help").to_string();
        let choices: Vec<_> = argument
            .get_possible_values()
            .iter()
            .map(|it| format!("`{}`", it.get_name()))
            .collect();
        if argument.get_action().takes_values() && !choices.is_empty() {
            help += &format!(": {}", choices.join(", "));
        }
        if let [default] = argument.get_default_values() {
            help += &format!(" (default `{}`)", default.to_string_lossy());
        }
        format!("| `{name}` | {} |\n", help.replace('|', "\\|"))
    };
    let rows = String::from_iter(arguments.map(row));
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

#[test]
fn every_command_has_an_example_that_parses() {
    Cli::command().debug_assert();
    for (path, command) in leaves(&Cli::command(), "mandaitor") {
        assert!(!examples(&command).is_empty(), "{path} has no example");
        for line in examples(&command) {
            assert!(line.starts_with(&path), "{line} is not an example of {path}");
            let words = shlex::split(&line)
                .unwrap()
                .into_iter()
                .take_while(|word| !["|", "<", ">", "&&"].contains(&word.as_str()));
            Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}

#[test]
fn the_command_reference_is_current() {
    let root = Cli::command();
    let mut page = "# Commands\n\nRun `mandaitor --help` to see the commands for each kind of user, and \
                    `mandaitor COMMAND --help` for one of them. This page is generated from that help. \
                    Variables, JSON output and exit codes are in [settings.md](settings.md).\n\n## Global options\n\n"
        .to_owned()
        + &table(root.get_arguments());
    for (path, command) in leaves(&root, "mandaitor") {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let about =
            Vec::from_iter(about.split("\n\n").map(|it| it.trim_end_matches('.').to_owned() + "."))
                .join(" ");
        let arguments = table(command.get_arguments());
        let examples = examples(&command).join("\n");
        page += &format!("## {path}\n\n{about}\n\n{arguments}```sh\n{examples}\n```\n\n");
    }
    assert_current("commands.md", &(page.trim_end().to_owned() + "\n"));
}

#[test]
fn no_flag_takes_a_secret() {
    let mut root = Cli::command();
    root.build();
    let mut suspects = std::collections::BTreeSet::new();
    for (_, command) in leaves(&root, "mandaitor") {
        for argument in command.get_arguments().filter(|it| it.get_action().takes_values()) {
            let name = argument.get_long().unwrap_or(argument.get_id().as_str());
            if ["key", "token", "secret", "password"].iter().any(|word| name.contains(word)) {
                suspects.insert(name.to_owned());
            }
        }
    }
    // None of these is a secret. An idempotency key is only an id, `--key-file` takes a path, and
    // `--token` chooses between two kinds of token.
    assert_eq!(Vec::from_iter(suspects), ["idempotency-key", "key-file", "token"]);
}
