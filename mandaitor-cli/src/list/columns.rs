//! Which header stands for which argument.

use std::collections::BTreeMap;

use mandaitor_sdk::ToolRequest;

use crate::failure::{Failure, Result};
use crate::ui;
use mandaitor_sdk::internal::{PURPOSE, Schema};

pub struct ColumnMap {
    /// The arguments and the purpose, by their folded headers.
    by_header: BTreeMap<String, String>,
    /// The arguments that each row must have.
    needed: Vec<String>,
    /// Each header that must be there, as it is written for people.
    headers: Vec<String>,
    is_mapped: bool,
}

impl ColumnMap {
    /// `mapped` has an argument and its header for each `--column`.
    pub fn new(
        schema: &Schema,
        template: &ToolRequest,
        mapped: &[(String, String)],
    ) -> Result<Self> {
        let names = Vec::from_iter(schema.names().chain([PURPOSE]));
        let unmapped = names.iter().filter(|name| mapped.iter().all(|(it, _)| it != *name));
        let mut by_header =
            BTreeMap::from_iter(unmapped.map(|name| (fold(name), (*name).to_owned())));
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
            if mapped[..index].iter().any(|(it, other)| it == name || fold(other) == fold(header)) {
                return Err(Failure::usage(format!(
                    "--column {name}={header} repeats an argument or a header"
                )));
            }
            by_header.insert(fold(header), name.clone());
        }
        let is_open = |name: &&str| !template.arguments().contains_key(*name);
        let needed = Vec::from_iter(schema.required().filter(is_open).map(str::to_owned));
        let own = needed.iter().filter(|name| mapped.iter().all(|(it, _)| it != *name));
        let headers = own.chain(mapped.iter().map(|(_, header)| header)).cloned().collect();
        Ok(Self { by_header, needed, headers, is_mapped: !mapped.is_empty() })
    }

    pub fn needed(&self) -> impl Iterator<Item = &str> {
        self.needed.iter().map(String::as_str)
    }

    /// The argument that a list with no header holds.
    pub fn only_argument(&self) -> Option<&str> {
        self.needed().next().filter(|_| self.needed.len() == 1 && !self.is_mapped)
    }

    pub fn argument_under(&self, header: &str) -> Option<&str> {
        self.by_header.get(&fold(header)).map(String::as_str)
    }

    pub fn are_all_in(&self, cells: &[String]) -> bool {
        let is_an_argument =
            |cell: &String| self.argument_under(cell).is_some_and(|it| it != PURPOSE);
        cells.iter().any(is_an_argument)
            && self.headers.iter().all(|header| cells.iter().any(|cell| fold(cell) == fold(header)))
    }

    /// What to do about a file in which they are not found.
    pub fn lack_of_header(&self) -> String {
        let name = self.needed().next().unwrap_or("ARGUMENT");
        match self.headers.as_slice() {
            [] => "no header names an argument of the tool".to_owned(),
            headers if self.is_mapped => format!("no line has the headers {}", ui::listed(headers)),
            headers => format!(
                "no header names {}: say which does with --column {name}=HEADER",
                ui::listed(headers)
            ),
        }
    }
}

/// `Purchase Requisition` and `purchaseRequisition` are one header.
pub fn fold(header: &str) -> String {
    let letters = String::from_iter(
        header.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase),
    );
    if letters.is_empty() { header.trim().to_owned() } else { letters }
}
