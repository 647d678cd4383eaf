//! Maps a table's headers to the tool's arguments.
//!
//! A header matches the argument of the same name, unless `--column` names another header for it.

use std::collections::BTreeMap;

use mandaitor_sdk::ToolRequest;
use mandaitor_sdk::internal::{PURPOSE, Schema};

use crate::failure::{Failure, Result};
use crate::ui;

pub struct ColumnMap {
    /// The name of each argument, and of the purpose, by its normalized header.
    by_header: BTreeMap<String, String>,
    /// The arguments that each row must have, because the schema requires them and the command line
    /// does not supply them.
    required: Vec<String>,
    /// The headers that a table must have, as they are shown in messages.
    headers: Vec<String>,
    /// The headers that `--column` names.
    flagged_headers: Vec<String>,
}

impl ColumnMap {
    /// `mapped` has an argument and its header for each `--column`. Fails if a flag names an
    /// unknown argument, or repeats an argument or a header.
    pub fn new(
        schema: &Schema,
        template: &ToolRequest,
        mapped: &[(String, String)],
    ) -> Result<Self> {
        let names: Vec<_> = schema.names().chain([PURPOSE]).collect();
        let is_mapped = |name: &str| mapped.iter().any(|(argument, _)| argument == name);
        let mut by_header = BTreeMap::new();
        for &name in &names {
            if !is_mapped(name) {
                by_header.insert(normalize_header(name), name.to_owned());
            }
        }
        for (index, (name, header)) in mapped.iter().enumerate() {
            if !names.contains(&name.as_str()) {
                return Err(Failure::usage(format!(
                    "--column {name}={header} names no argument of the tool"
                ))
                .hint(format!(
                    "Write --column ARGUMENT=HEADER, with one of these before the =: {}.",
                    names.join(", ")
                )));
            }
            let is_repeated = mapped[..index].iter().any(|(earlier_name, earlier_header)| {
                earlier_name == name || normalize_header(earlier_header) == normalize_header(header)
            });
            if is_repeated {
                return Err(Failure::usage(format!(
                    "--column {name}={header} repeats an argument or a header"
                )));
            }
            by_header.insert(normalize_header(header), name.clone());
        }
        let is_not_in_template = |name: &&str| !template.arguments().contains_key(*name);
        let required: Vec<_> =
            schema.required().filter(is_not_in_template).map(str::to_owned).collect();
        let mut headers: Vec<_> =
            required.iter().filter(|name| !is_mapped(name)).cloned().collect();
        let flagged_headers: Vec<_> = mapped.iter().map(|(_, header)| header.clone()).collect();
        headers.extend(flagged_headers.clone());
        Ok(Self { by_header, required, headers, flagged_headers })
    }

    pub fn flagged_headers(&self) -> impl Iterator<Item = &str> {
        self.flagged_headers.iter().map(String::as_str)
    }

    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.required.iter().map(String::as_str)
    }

    /// Returns the argument that the values of a list with no header are for. There is one only if
    /// each row needs exactly one argument, and no `--column` was given.
    pub fn only_argument(&self) -> Option<&str> {
        match self.required.as_slice() {
            [name] if self.flagged_headers.is_empty() => Some(name),
            _ => None,
        }
    }

    pub fn argument_for_header(&self, header: &str) -> Option<&str> {
        self.by_header.get(&normalize_header(header)).map(String::as_str)
    }

    /// Returns whether `cells` has every required header, and names at least one argument.
    pub fn is_header_line(&self, cells: &[String]) -> bool {
        let has_header = |header: &String| {
            cells.iter().any(|cell| normalize_header(cell) == normalize_header(header))
        };
        cells.iter().any(|cell| self.names_an_argument(cell)) && self.headers.iter().all(has_header)
    }

    /// Returns whether `header` is that of one of the tool's arguments. The purpose is not one.
    pub fn names_an_argument(&self, header: &str) -> bool {
        self.argument_for_header(header).is_some_and(|name| name != PURPOSE)
    }

    /// Explains, for an error message, which headers were not found.
    pub fn missing_header_message(&self) -> String {
        let name = self.required().next().unwrap_or("ARGUMENT");
        match self.headers.as_slice() {
            [] => "no header names an argument of the tool".to_owned(),
            headers if !self.flagged_headers.is_empty() => {
                format!("no line has the headers {}", ui::comma_separated(headers))
            }
            headers => format!(
                "no header names {}: say which does with --column {name}=HEADER",
                ui::comma_separated(headers)
            ),
        }
    }
}

/// Keeps only the letters and digits, in lower case, so that `Purchase Requisition` and
/// `purchaseRequisition` are the same header. A header that has none is only trimmed.
pub fn normalize_header(header: &str) -> String {
    let letters: String =
        header.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    if letters.is_empty() { header.trim().to_owned() } else { letters }
}
