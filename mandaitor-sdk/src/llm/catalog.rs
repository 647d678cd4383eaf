//! Mandaitor's tools as MCP tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use mandaitor_sdk::model::{MAX_PURPOSE_CHARS, Tool};
use rmcp::model::{JsonObject, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Value, json};

use super::LONGEST_WAIT;
use super::portable::portable;
use super::reply::{OpenList, Reply, mcp_name};
use crate::agent::schema::{PURPOSE, Schema, arguments_schema};
use crate::ui;

pub const GET_EXECUTION: &str = "get_execution";
pub const LIST_OPEN: &str = "list_open_executions";

pub struct Catalog {
    /// As the API listed them.
    tools: Vec<Tool>,
    /// The available ones, by their MCP names.
    operations: BTreeMap<String, Operation>,
}

pub struct Operation {
    pub tool: Tool,
    /// Without one that can be used, only the API checks the arguments.
    pub schema: Option<Schema>,
}

impl Catalog {
    pub fn new(tools: Vec<Tool>) -> Self {
        let mut operations = BTreeMap::new();
        for tool in tools.iter().filter(|tool| tool.is_available()) {
            let name = mcp_name(&tool.id);
            if [GET_EXECUTION, LIST_OPEN].contains(&&*name) || operations.contains_key(&name) {
                ui::warn(&format!("{} is left out, because another tool is named {name}", tool.id));
            } else {
                operations
                    .insert(name, Operation { tool: tool.clone(), schema: Schema::of(tool).ok() });
            }
        }
        Self { tools, operations }
    }

    pub fn is_of(&self, tools: &[Tool]) -> bool {
        self.tools == tools
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        self.operations.get(name)
    }

    pub fn is_unavailable(&self, name: &str) -> bool {
        self.operation(name).is_none() && self.tools.iter().any(|tool| mcp_name(&tool.id) == name)
    }

    pub fn mcp_tools(&self) -> Vec<rmcp::model::Tool> {
        let operations = self.operations.iter().map(|(name, Operation { tool, .. })| {
            let what = tool.description.as_deref().unwrap_or(&tool.id).trim_end_matches('.');
            let description = format!(
                "{what}. Mandaitor decides, and may first ask a person to approve. Calling again \
                 with the same arguments resumes an unfinished execution."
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
        let list = rmcp::model::Tool::new(
            LIST_OPEN,
            "List this agent's requests that are not settled yet, such as those that await an approval. It asks for nothing.",
            object(json!({ "type": "object", "properties": {} })),
        );
        let list = list
            .with_annotations(ToolAnnotations::new().read_only(true))
            .with_raw_output_schema(Arc::new(object(OpenList::schema())));
        let replying =
            all.map(|tool| tool.with_raw_output_schema(Arc::new(object(Reply::schema()))));
        replying.chain([list]).collect()
    }
}

fn input_schema(tool: &Tool) -> JsonObject {
    let unknown =
        || json!({ "description": "The service did not say which arguments this tool takes." });
    let mut schema = portable(&arguments_schema(tool).unwrap_or_else(unknown));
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
