//! Turns the API's list of tools into definitions for a model, and adds the two built-in tools.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::portable::portable;
use super::reply::{ModelReply, OpenExecutions, model_tool_name};
use super::schema::{PURPOSE, Schema, arguments_schema};
use super::{MAX_WAIT, ToolDefinition};
use crate::model::{MAX_PURPOSE_CHARS, Tool};

pub const GET_EXECUTION: &str = "get_execution";
pub const LIST_OPEN: &str = "list_open_executions";

pub struct Catalog {
    /// All the tools that the API listed, including unavailable ones.
    tools: Vec<Tool>,
    /// The available tools, by the names that a model uses.
    operations: BTreeMap<String, Operation>,
}

/// An available tool of the API.
pub struct Operation {
    pub tool: Tool,
    /// `None` if the tool has no usable schema, in which case only the API checks the arguments.
    pub schema: Option<Schema>,
}

impl Catalog {
    pub fn new(tools: Vec<Tool>) -> Self {
        let mut operations = BTreeMap::new();
        for tool in tools.iter().filter(|tool| tool.is_available()) {
            let name = model_tool_name(&tool.id);
            if name == GET_EXECUTION || name == LIST_OPEN || operations.contains_key(&name) {
                tracing::warn!(
                    tool = tool.id,
                    name,
                    "it is left out, because another has its name"
                );
            } else {
                let schema = Schema::from_tool(tool).ok();
                operations.insert(name, Operation { tool: tool.clone(), schema });
            }
        }
        Self { tools, operations }
    }

    pub fn has_same_tools(&self, tools: &[Tool]) -> bool {
        self.tools == tools
    }

    pub fn operation(&self, name: &str) -> Option<&Operation> {
        self.operations.get(name)
    }

    /// Whether the API lists a tool of this name that cannot be called at present.
    pub fn is_unavailable(&self, name: &str) -> bool {
        self.operation(name).is_none()
            && self.tools.iter().any(|tool| model_tool_name(&tool.id) == name)
    }

    pub fn definitions(&self) -> Vec<ToolDefinition> {
        let mut definitions = Vec::new();
        for (name, Operation { tool, .. }) in &self.operations {
            let what = tool.description.as_deref().unwrap_or(&tool.id).trim_end_matches('.');
            definitions.push(ToolDefinition {
                name: name.clone(),
                description: format!(
                    "{what}. Mandaitor decides, and may first ask a person to approve. Calling \
                     again with the same arguments resumes an unfinished execution."
                ),
                input_schema: input_schema(tool),
                output_schema: object(ModelReply::schema()),
                is_read_only: false,
            });
        }
        definitions.extend([get_execution(), list_open()]);
        definitions
    }
}

fn get_execution() -> ToolDefinition {
    let input_schema = json!({
        "type": "object",
        "properties": {
            "execution_id": { "type": "string" },
            "wait_seconds": {
                "type": "number",
                "minimum": 0,
                "maximum": MAX_WAIT.as_secs(),
                "description": "How long to wait for an approval or a write; 0 unless set",
            },
        },
        "required": ["execution_id"],
    });
    ToolDefinition {
        name: GET_EXECUTION.to_owned(),
        description: "Read an execution again, and verify its receipt.".to_owned(),
        input_schema: object(input_schema),
        output_schema: object(ModelReply::schema()),
        is_read_only: true,
    }
}

fn list_open() -> ToolDefinition {
    let description = "List this agent's requests that are not settled yet, such as those that \
                       await an approval. It asks for nothing.";
    ToolDefinition {
        name: LIST_OPEN.to_owned(),
        description: description.to_owned(),
        input_schema: object(json!({ "type": "object", "properties": {} })),
        output_schema: object(OpenExecutions::schema()),
        is_read_only: true,
    }
}

/// Returns the tool's schema as a model sees it: simplified, and with `purpose` added.
fn input_schema(tool: &Tool) -> Map<String, Value> {
    let unknown =
        || json!({ "description": "The service did not say which arguments this tool takes." });
    let mut schema = portable(&arguments_schema(tool).unwrap_or_else(unknown));
    let mut properties = object(schema.remove("properties").unwrap_or_default());
    let purpose = json!({
        "type": "string",
        "maxLength": MAX_PURPOSE_CHARS,
        "description": "Why, for the person who may have to approve it",
    });
    properties.insert(PURPOSE.to_owned(), purpose);
    schema.extend([
        ("type".to_owned(), "object".into()),
        ("properties".to_owned(), properties.into()),
    ]);
    schema
}

fn object(value: Value) -> Map<String, Value> {
    Map::deserialize(value).unwrap_or_default()
}
