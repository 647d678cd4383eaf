//! Tools, which are the operations that an agent can request, and the connectors that link them to
//! a target system.

use serde_json::Value;

use super::wire::wire_object;
use super::{ConnectorId, Time};

/// The id of the tool that releases a SAP purchase requisition.
pub const RELEASE_TOOL: &str = "sap.purchase_requisition.release";
/// The business action of [`RELEASE_TOOL`], which a mandate must name.
pub const RELEASE_ACTION: &str = "procurement.requisition.release";
/// The name of the only argument of [`RELEASE_TOOL`], which is the requisition's number.
pub const REQUISITION_ARGUMENT: &str = "purchase_requisition";
/// The type of a SAP S/4HANA connector.
pub const SAP_CONNECTOR: &str = "sap-s4hana";

wire_object! {
    /// An operation that an agent can request, once the tenant has enabled it.
    Tool
    required {
        /// The tool's id, such as `sap.purchase_requisition.release`.
        id: String,
    }
    optional {
        /// The version of the tool's definition.
        version: u32,
        /// A description of the tool, for people and language models.
        description: String,
        /// The type of connector that the tool runs on.
        connector_type: String,
        /// The action that a mandate must name to allow the tool.
        business_action: String,
        /// A JSON Schema for the tool's arguments.
        arguments_schema: Value,
        /// The fields of the record that an execution's `result` contains.
        returnable: Vec<String>,
        /// Whether a tenant can enable the tool.
        available: bool,
    }
}

wire_object! {
    /// The tools that a tenant has enabled, each with its version and connector.
    ExecutionPolicy
    optional {
        /// The policy's version, which every change increases. An approval given under an older
        /// version must be given again.
        version: u64,
        /// The enabled tools.
        tools: Vec<EnabledTool>,
    }
}

wire_object! {
    /// A tool that a tenant has enabled.
    EnabledTool
    required {
        /// The tool's id.
        id: String,
    }
    optional {
        /// The version of the tool that is enabled.
        version: u32,
        /// The connector that the tool runs on.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
        connector_id: ConnectorId,
    }
}

wire_object! {
    /// The link to a target system, such as SAP. The API never returns its credential.
    Connector
    required {
        /// The connector's id, which is opaque.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        connector_id: ConnectorId,
    }
    optional {
        /// The type of its target system, such as [`SAP_CONNECTOR`].
        r#type: String,
        /// The connector's status: `ACTIVE` or `EXPIRED`.
        status: String,
        /// Whether the target is a sandbox, which is an emulated system.
        sandbox: bool,
        /// When the connector was created.
        created_at: Time,
        /// When the sandbox expires.
        expires_at: Time,
    }
}

impl Tool {
    /// Returns whether the service can run the tool. If the API does not say, this is `true`.
    pub fn is_available(&self) -> bool {
        self.available != Some(false)
    }
}
