//! Reads `--tools-file`, and gets the schema that a list's rows are checked against.

use std::path::Path;

use mandaitor_sdk::internal::{Page, Schema};
use mandaitor_sdk::model::Tool;
use serde::Deserialize;

use crate::failure::{Failure, Result};
use crate::files;

/// Reads a file with one tool on each line, an array of tools, or a page of the API's list.
pub fn read_tools(path: &Path) -> Result<Vec<Tool>> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a tool with an id, or a list of such tools")]
    enum ToolsJson {
        Page(Page<Tool>),
        Array(Vec<Tool>),
        One(Box<Tool>),
    }
    let mut tools = Vec::new();
    for value in serde_json::Deserializer::from_str(&files::read_text_from(path)?).into_iter() {
        match value.map_err(|error| Failure::usage(format!("{}: {error}", path.display())))? {
            ToolsJson::Page(Page { items, .. }) | ToolsJson::Array(items) => tools.extend(items),
            ToolsJson::One(tool) => tools.push(*tool),
        }
    }
    if tools.is_empty() {
        return Err(Failure::usage(format!("{} lists no tool", path.display())));
    }
    Ok(tools)
}

pub fn schema_of(tool: &Tool) -> Result<Schema> {
    Schema::from_tool(tool).map_err(|why| {
        let id = &tool.id;
        Failure::usage(format!("the rows cannot be checked, because the schema of {id} {why}"))
            .hint("Give the tool with its arguments_schema in --tools-file.")
    })
}
