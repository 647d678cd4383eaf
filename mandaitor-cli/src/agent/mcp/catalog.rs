//! Mandaitor's tools as MCP tools.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use mandaitor_sdk::internal::Page;
use mandaitor_sdk::model::{MAX_PURPOSE_CHARS, RELEASE_TOOL, REQUISITION_ARGUMENT, Tool};
use rmcp::model::{JsonObject, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};

use super::LONGEST_WAIT;
use super::reply::Reply;
use crate::failure::{Failure, Result};
use crate::{files, ui};

pub const GET_EXECUTION: &str = "get_execution";
pub const PURPOSE: &str = "purpose";

/// The available tools, by their MCP names.
pub struct Catalog(BTreeMap<String, Tool>);

impl Catalog {
    pub fn new(tools: Vec<Tool>) -> Self {
        let mut named = BTreeMap::new();
        for tool in tools.into_iter().filter(|tool| tool.is_available()) {
            let name = tool.id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            if name == GET_EXECUTION || named.contains_key(&name) {
                ui::warn(&format!("{} is left out, because another tool is named {name}", tool.id));
            } else {
                named.insert(name, tool);
            }
        }
        Self(named)
    }

    /// Takes a tool a line, an array of tools, or the API's own list.
    pub fn from_file(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a tool with an id, or a list of such tools")]
        enum Piece {
            Page(Page<Tool>),
            Array(Vec<Tool>),
            One(Box<Tool>),
        }
        let mut tools = Vec::new();
        for piece in serde_json::Deserializer::from_str(&files::read_text_from(path)?).into_iter() {
            match piece.map_err(|error| Failure::usage(format!("{}: {error}", path.display())))? {
                Piece::Page(Page { items, .. }) | Piece::Array(items) => tools.extend(items),
                Piece::One(tool) => tools.push(*tool),
            }
        }
        if tools.is_empty() {
            return Err(Failure::usage(format!("{} lists no tool", path.display())));
        }
        Ok(Self::new(tools))
    }

    pub fn tool(&self, name: &str) -> Option<&Tool> {
        self.0.get(name)
    }

    pub fn mcp_tools(&self) -> Vec<rmcp::model::Tool> {
        let operations = self.0.iter().map(|(name, tool)| {
            let what = tool.description.as_deref().unwrap_or(&tool.id).trim_end_matches('.');
            let description = format!(
                "{what}. Mandaitor decides, and may first ask a person to approve. Calling again \
                 with the same arguments resumes the same execution."
            );
            rmcp::model::Tool::new(name.clone(), description, input_schema(tool))
                .with_annotations(ToolAnnotations::new().read_only(false).destructive(true))
        });
        let schema = json!({
            "type": "object",
            "properties": {
                "execution_id": { "type": "string" },
                "wait_seconds": {
                    "type": "number",
                    "minimum": 0,
                    "maximum": LONGEST_WAIT.as_secs(),
                    "description": "How long to wait for an approval or a write; 0 unless set",
                },
            },
            "required": ["execution_id"],
        });
        let get = rmcp::model::Tool::new(
            GET_EXECUTION,
            "Read an execution again, and verify its receipt.",
            object(schema),
        );
        let all = operations.chain([get.with_annotations(ToolAnnotations::new().read_only(true))]);
        all.map(|tool| tool.with_raw_output_schema(Arc::new(object(Reply::schema())))).collect()
    }
}

fn input_schema(tool: &Tool) -> JsonObject {
    let mut schema = object(match &tool.arguments_schema {
        Some(schema) if schema.is_object() => schema.clone(),
        // The guide documents this tool's one argument.
        _ if tool.id == RELEASE_TOOL => json!({
            "properties": { REQUISITION_ARGUMENT: { "type": "string" } },
            "required": [REQUISITION_ARGUMENT],
        }),
        _ => json!({ "description": "The service did not say which arguments this tool takes." }),
    });
    let mut properties = object(schema.remove("properties").unwrap_or_default());
    let purpose = json!({ "type": "string", "maxLength": MAX_PURPOSE_CHARS, "description": "Why, for the person who may have to approve it" });
    properties.insert(PURPOSE.to_owned(), purpose);
    schema.extend([
        ("type".to_owned(), "object".into()),
        ("properties".to_owned(), properties.into()),
    ]);
    schema
}

fn object(value: Value) -> JsonObject {
    JsonObject::deserialize(value).unwrap_or_default()
}
