//! docs/architecture.md against the source: the order of imports, and the files that it names.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

const ARCHITECTURE: &str = include_str!("../../docs/architecture.md");
const CRATES: [(&str, &str); 3] =
    [("mandaitor-sdk", "lib"), ("mock-server", "lib"), ("mandaitor-cli", "main")];

fn source_of(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src")
}

/// The modules in the first column of the crate's table, in order.
fn documented_modules(name: &str) -> Vec<&'static str> {
    let section = ARCHITECTURE.split_once(&format!("### `{name}/src`")).unwrap().1;
    let rows = section.split("\n#").next().unwrap().lines().filter(|line| line.starts_with("| `"));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect()
}

/// A `pub use` only gives an item its public path, so it is no import.
fn tokens_of(file: &Path) -> TokenStream {
    fs::read_to_string(file).unwrap().replace("\npub use crate::", "\npub use ").parse().unwrap()
}

/// The name after each `crate::`, and each first name of a `crate::{…}`.
fn names_from_root(tokens: TokenStream, names: &mut Vec<String>) {
    let tokens = Vec::from_iter(tokens);
    for (position, token) in tokens.iter().enumerate() {
        let before = &tokens[position.saturating_sub(3)..position];
        let follows_crate = String::from_iter(before.iter().map(ToString::to_string)) == "crate::";
        match token {
            TokenTree::Ident(name) if follows_crate => names.push(name.to_string()),
            TokenTree::Group(list) if follows_crate => {
                let items = Vec::from_iter(list.stream());
                let paths = items.split(|token| token.to_string() == ",");
                names.extend(paths.filter_map(|path| path.first()).map(ToString::to_string));
            }
            TokenTree::Group(inner) => names_from_root(inner.stream(), names),
            _ => {}
        }
    }
}

/// The module behind each name that the crate's root re-exports.
fn reexports(root: &Path) -> HashMap<String, String> {
    let mut modules = HashMap::new();
    for statement in fs::read_to_string(root).unwrap().split("\npub use ").skip(1) {
        let statement = statement.split(';').next().unwrap();
        let mut names = statement.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let module = names.next().unwrap();
        modules.extend(names.map(|name| (name.to_owned(), module.to_owned())));
    }
    modules
}

#[test]
fn a_module_imports_only_those_listed_before_it() {
    let mut against_the_order = Vec::new();
    for (name, root) in CRATES {
        let source = source_of(name);
        let order = documented_modules(name);
        let place = |module: &str| order.iter().position(|listed| *listed == module);
        let reexports = reexports(&source.join(root).with_extension("rs"));
        for file in WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
            let relative = file.strip_prefix(&source).unwrap().with_extension("");
            let Some(module) = relative.iter().next().and_then(|it| it.to_str()) else { continue };
            if file.extension().is_none_or(|it| it != "rs") || module == root {
                continue;
            }
            let own_place = place(module).unwrap_or_else(|| panic!("{name} lists no {module}"));
            let mut used = Vec::new();
            names_from_root(tokens_of(&file), &mut used);
            for used in &used {
                let imported = if place(used).is_some() { Some(used) } else { reexports.get(used) };
                if imported.and_then(|imported| place(imported)) > Some(own_place) {
                    against_the_order.push(format!("{} uses {used}", file.display()));
                }
            }
        }
    }
    assert!(against_the_order.is_empty(), "{against_the_order:#?}");
}

#[test]
fn every_file_that_is_named_exists() {
    let links = ARCHITECTURE.split("](../").skip(1).map(|rest| rest.split(')').next().unwrap());
    let links = Vec::from_iter(links);
    assert!(links.len() > 40, "the table of rules was not found");
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let missing = Vec::from_iter(links.iter().filter(|link| !repository.join(link).exists()));
    assert!(missing.is_empty(), "{missing:#?}");
}
