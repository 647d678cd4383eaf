//! Tools, connectors, and which runs on which.

use serde_json::Value;

use super::wire::wire_object;
use super::{ConnectorId, Time};

/// The tool that releases a SAP purchase requisition.
pub const RELEASE_TOOL: &str = "sap.purchase_requisition.release";
/// The business action of [`RELEASE_TOOL`], which a mandate must name.
pub const RELEASE_ACTION: &str = "procurement.requisition.release";
/// The one argument of [`RELEASE_TOOL`].
pub const REQUISITION_ARGUMENT: &str = "purchase_requisition";
/// The type of a SAP S/4HANA connector.
pub const SAP_CONNECTOR: &str = "sap-s4hana";

wire_object! {
    /// A registered tool.
    Tool
    required {
        /// The tool's id, such as `sap.purchase_requisition.release`.
        id: String,
    }
    optional {
        /// The version of its definition.
        version: u32,
        /// What the tool does, in words for people and models.
        description: String,
        /// The type of connector that it runs on.
        connector_type: String,
        /// The action that a mandate must name.
        business_action: String,
        /// A JSON Schema for its arguments.
        arguments_schema: Value,
        /// The fields of the record that its result holds.
        returnable: Vec<String>,
        /// Whether it can be enabled.
        available: bool,
    }
}

wire_object! {
    /// Which tool version runs on which connector.
    ExecutionPolicy
    optional {
        /// Raised by every change. An approval given under an older one must be given again.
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
    /// A connection to a target system. Its credential is never shown.
    Connector
    required {
        /// The connector's id, which is opaque.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        connector_id: ConnectorId,
    }
    optional {
        /// The type of its target system, such as [`SAP_CONNECTOR`].
        r#type: String,
        /// Whether it can still be used: `ACTIVE` or `EXPIRED`.
        status: String,
        /// Whether it leads to a sandbox.
        sandbox: bool,
        /// When it was created.
        created_at: Time,
        /// When its sandbox ends.
        expires_at: Time,
    }
}

impl Tool {
    /// Whether the service can run it. One that does not say is taken to be available.
    pub fn is_available(&self) -> bool {
        self.available != Some(false)
    }
}
