//! Mandaitor's tools for a language model, in any framework. This module needs the `llm` feature.
//!
//! Give the model the tools from [`Toolbox::definitions`], and pass each of its tool calls to
//! [`Toolbox::call`]. That method checks and converts the arguments, makes the request through the
//! journal, and returns a short result that tells the model what to do next. `mandaitor mcp` serves
//! exactly these tools. A *host* is the program that runs the model and makes its tool calls.
//!
//! ```
//! use mandaitor_sdk::llm::Toolbox;
//! use mandaitor_sdk::serde_json::json;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! let toolbox = Toolbox::new(mock.agent());
//! let release = &toolbox.definitions().await?[0];
//! let result = toolbox.call(&release.name, json!({ "purchase_requisition": 10000123 })).await?;
//! assert_eq!(result.content["receipt_verified"], true);
//! # Ok(()) }
//! ```

// `toolbox` runs the calls. `catalog` defines the tools, using `schema` and `portable`. `arguments`
// turns a call into a request, `failures` stops a model that keeps failing, and `reply` and
// `explanation` word the result.
mod arguments;
mod catalog;
mod explanation;
mod failures;
mod portable;
mod reply;
pub(crate) mod schema;
mod toolbox;

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

pub use self::toolbox::Toolbox;

/// Instructions on how to use these tools, for the model's system prompt.
pub const INSTRUCTIONS: &str = "These tools change business records under a mandate. Calling one \
                                again with the same arguments resumes an unfinished execution, or \
                                repeats the answer of a success. After a failure or a denial, it \
                                can make a new request. \
                                Report an operation as done only when receipt_verified is true and \
                                state is SUCCEEDED, and follow `next`. If you do not know what you \
                                have asked for, call list_open_executions first.";

/// The longest time that a tool call takes. It is within the minute that most hosts allow.
pub const LONGEST_CALL: Duration = Duration::from_secs(43);
/// How long a tool call waits for an execution. The rest of [`LONGEST_CALL`] is for a last read and
/// for verifying the receipt.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// The definition of one tool, to give to a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// The tool's name, which has only letters, digits, `-` and `_`.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// The JSON Schema of the tool's arguments, limited to the keywords that the main model APIs
    /// accept.
    pub input_schema: Map<String, Value>,
    /// The JSON Schema of the result's [`content`](ToolResult::content).
    pub output_schema: Map<String, Value>,
    /// True if the tool never requests a change.
    pub is_read_only: bool,
}

/// The result of a tool call, to give back to the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// A JSON object. Its `next` field tells the model what is known and what to do.
    pub content: Value,
    /// True if the call failed in a way that waiting or retrying does not fix, or if
    /// `list_open_executions` could not read the journal. A denial is not an error.
    pub is_error: bool,
}

/// The error for a call to a tool that does not exist.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no tool {0}")]
pub struct UnknownTool(String);
