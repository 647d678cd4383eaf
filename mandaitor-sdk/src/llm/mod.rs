//! Mandaitor's tools for a language model, in any framework. It needs the `llm` feature.
//!
//! Give the model each of [`Toolbox::definitions`], and pass each of its calls to [`Toolbox::call`].
//! That checks and converts the arguments, makes the request through the journal, and gives a short
//! result that tells the model what to do next. `mandaitor mcp` serves exactly these tools.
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

/// What to tell the model of these tools, as in its system prompt.
pub const INSTRUCTIONS: &str = "These tools change business records under a mandate. Calling one \
                                again with the same arguments resumes an unfinished execution, or \
                                repeats the answer of a success. After a failure or a denial, it \
                                can make a new request. \
                                Report an operation as done only when receipt_verified is true and \
                                state is SUCCEEDED, and follow `next`. If you do not know what you \
                                have asked for, call list_open_executions first.";

/// No call takes longer than this, which is within the minute that most hosts allow.
pub const LONGEST_CALL: Duration = Duration::from_secs(43);
/// Leaves time for a last read and the receipt.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// One tool, as a model is shown it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// It has only letters, digits, `-` and `_`.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// A JSON Schema of its arguments, in the part of that language which the main model APIs take.
    pub input_schema: Map<String, Value>,
    /// A JSON Schema of its result's [`content`](ToolResult::content).
    pub output_schema: Map<String, Value>,
    /// Whether it never asks for a change.
    pub is_read_only: bool,
}

/// What to give the model in answer to a call.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// A JSON object. Its `next` says what is known, and what to do.
    pub content: Value,
    /// Whether the call went wrong in a way that does not pass by itself. A denial is no error.
    pub is_error: bool,
}

/// The model has called a tool that does not exist.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no tool {0}")]
pub struct UnknownTool(String);
