//! Manages sandbox connectors and their requisitions, and the execution policy that enables the
//! mock's one tool, the release of a requisition, on a connector.

use jiff::SignedDuration;
use mandaitor_sdk::internal::normalize_requisition;
use mandaitor_sdk::model::{
    Connector, ConnectorId, EnabledTool, ErrorCode, ExecutionPolicy, RELEASE_ACTION, RELEASE_TOOL,
    REQUISITION_ARGUMENT, SAP_CONNECTOR, Tool,
};
use serde_json::json;

use super::caller::{Allowed, TenantWrite};
use super::refusal::Problems;
use super::rows::{ConnectorRow, RequisitionRow, ToolPolicy};
use super::{Refusal, Result, Tenant, new_id};
use crate::sandbox::{Requisition, RequisitionEdit};

pub(crate) const TOOL_VERSION: u32 = 1;
const SANDBOX_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Tenant {
    pub fn tools(&self) -> Vec<Tool> {
        vec![release_tool(self.settings().taxonomy_loaded)]
    }

    pub fn execution_policy(&self) -> ExecutionPolicy {
        let ToolPolicy { version, connector_id } = &self.data.config.tool_policy;
        let mut policy = ExecutionPolicy::default();
        policy.version = Some(*version);
        policy.tools = Some(connector_id.iter().map(|id| enabled_release_tool(id)).collect());
        policy
    }

    pub fn enable_tool(
        &mut self,
        by: &Allowed<TenantWrite>,
        tool: &str,
        version: u32,
        connector_id: &str,
    ) -> Result<ExecutionPolicy> {
        if tool != RELEASE_TOOL || version != TOOL_VERSION {
            return Err(Refusal::not_found("tool or version"));
        }
        self.unexpired_connector(connector_id)?;
        if !self.settings().taxonomy_loaded {
            return Err(Refusal::conflict("The tool is unavailable: its taxonomy is not loaded"));
        }
        Ok(self.set_tool_policy(by, Some(connector_id.to_owned())))
    }

    pub fn disable_tool(
        &mut self,
        by: &Allowed<TenantWrite>,
        tool: &str,
    ) -> Result<ExecutionPolicy> {
        if tool != RELEASE_TOOL || self.data.config.tool_policy.connector_id.is_none() {
            return Err(Refusal::not_found("enabled tool"));
        }
        Ok(self.set_tool_policy(by, None))
    }

    fn set_tool_policy(
        &mut self,
        by: &Allowed<TenantWrite>,
        connector_id: Option<String>,
    ) -> ExecutionPolicy {
        let version = self.data.config.tool_policy.version + 1;
        self.data.config.tool_policy = ToolPolicy { version, connector_id };
        let policy = self.execution_policy();
        self.record_event("EXECUTION_POLICY_CHANGED", None, by.subject(), json!(policy));
        policy
    }

    /// Returns the connector on which the release tool is enabled, if the tool can run there now.
    pub fn enabled_connector(&self) -> Option<&str> {
        let connector_id = self.data.config.tool_policy.connector_id.as_deref()?;
        let is_usable =
            self.settings().taxonomy_loaded && self.unexpired_connector(connector_id).is_ok();
        is_usable.then_some(connector_id)
    }

    pub fn connectors(&self) -> Vec<Connector> {
        self.data.connectors.iter().map(|row| self.connector_view(row)).collect()
    }

    pub fn create_sandbox(&mut self, by: &Allowed<TenantWrite>, kind: &str) -> Result<Connector> {
        if kind != SAP_CONNECTOR {
            let message = format!("The only type of sandbox is {SAP_CONNECTOR}");
            return Err(Refusal::new(400, ErrorCode::ConnectorNotSupported, message));
        }
        Ok(self.create_sandbox_with_id(new_id("con"), by))
    }

    pub(super) fn create_sandbox_with_id(
        &mut self,
        connector_id: String,
        by: &Allowed<TenantWrite>,
    ) -> Connector {
        self.record_event(
            "CONNECTOR_CREATED",
            None,
            by.subject(),
            json!({ "connector_id": connector_id }),
        );
        self.seed_sandbox(&connector_id);
        let row = ConnectorRow {
            connector_id,
            created_at: self.now,
            expires_at: self.time_after(SANDBOX_LIFETIME),
        };
        let view = self.connector_view(&row);
        self.data.connectors.put(row);
        view
    }

    /// Replaces all of a sandbox's requisitions with the initial ones.
    pub fn reset_sandbox(
        &mut self,
        by: &Allowed<TenantWrite>,
        connector_id: &str,
    ) -> Result<Connector> {
        let view = self.connector_view(self.unexpired_connector(connector_id)?);
        let numbers: Vec<_> = self
            .requisitions(connector_id)
            .map(|record| record.purchase_requisition.clone())
            .collect();
        for number in numbers {
            self.data.requisitions.remove(&requisition_key(connector_id, &number));
        }
        self.seed_sandbox(connector_id);
        self.record_event(
            "CONNECTOR_RESET",
            None,
            by.subject(),
            json!({ "connector_id": connector_id }),
        );
        Ok(view)
    }

    /// Returns the id of the sandbox that the control routes act on: the one on which the tool is
    /// enabled, or else the newest.
    pub fn current_sandbox(&self) -> Result<String> {
        let newest = || self.data.connectors.iter().next_back().map(|row| row.connector_id.clone());
        let connector_id = self.data.config.tool_policy.connector_id.clone().or_else(newest);
        connector_id.ok_or_else(|| Refusal::conflict("The tenant has no sandbox yet"))
    }

    /// Edits a requisition in the current sandbox and increases its version, or creates the
    /// requisition.
    pub fn edit_requisition(&mut self, number: &str, edit: RequisitionEdit) -> Result<Requisition> {
        let number = normalize_requisition(number)
            .ok_or_else(|| Refusal::bad_request("A requisition's number has 1 to 10 digits"))?;
        let is_plant = |plant: &String| {
            (1..=16).contains(&plant.len()) && plant.bytes().all(|b| b.is_ascii_alphanumeric())
        };
        let mut problems = Problems::default();
        problems.require(
            edit.plant.as_ref().is_none_or(is_plant),
            "/plant",
            "must be 1 to 16 letters and digits",
        );
        problems.into_result()?;
        let connector_id = self.current_sandbox()?;
        let mut record = match self.requisition(&connector_id, number) {
            Some(known) => Requisition { version: known.version + 1, ..known.clone() },
            None => Requisition::new(number),
        };
        record.apply(edit);
        self.save_requisition(&connector_id, record.clone());
        Ok(record)
    }

    pub fn requisitions(&self, connector_id: &str) -> impl Iterator<Item = &Requisition> {
        let is_in_sandbox =
            move |row: &&RequisitionRow| row.key.split('/').next() == Some(connector_id);
        self.data.requisitions.iter().filter(is_in_sandbox).map(|row| &row.record)
    }

    pub fn requisition(&self, connector_id: &str, number: &str) -> Option<&Requisition> {
        self.data.requisitions.get(&requisition_key(connector_id, number)).map(|row| &row.record)
    }

    pub(super) fn save_requisition(&mut self, connector_id: &str, record: Requisition) {
        let key = requisition_key(connector_id, &record.purchase_requisition);
        self.data.requisitions.put(RequisitionRow { key, record });
    }

    /// Returns whether the connector exists and has expired.
    pub fn connector_has_expired(&self, connector_id: &str) -> bool {
        self.data.connectors.get(connector_id).is_some_and(|row| row.expires_at <= self.now)
    }

    pub(super) fn unexpired_connector(&self, connector_id: &str) -> Result<&ConnectorRow> {
        match self.data.connectors.get(connector_id) {
            None => Err(Refusal::not_found("connector")),
            Some(_) if self.connector_has_expired(connector_id) => {
                Err(Refusal::conflict("The sandbox has expired"))
            }
            Some(row) => Ok(row),
        }
    }

    fn seed_sandbox(&mut self, connector_id: &str) {
        for record in Requisition::seeded() {
            self.save_requisition(connector_id, record);
        }
    }

    fn connector_view(&self, row: &ConnectorRow) -> Connector {
        let status = if self.now < row.expires_at { "ACTIVE" } else { "EXPIRED" };
        let mut connector = Connector::default();
        connector.connector_id = ConnectorId::new(&row.connector_id);
        connector.r#type = Some(SAP_CONNECTOR.to_owned());
        connector.status = Some(status.to_owned());
        connector.sandbox = Some(true);
        connector.created_at = Some(row.created_at.into());
        connector.expires_at = Some(row.expires_at.into());
        connector
    }
}

fn requisition_key(connector_id: &str, number: &str) -> String {
    format!("{connector_id}/{number}")
}

fn release_tool(available: bool) -> Tool {
    let schema = json!({
        "type": "object",
        "properties": { REQUISITION_ARGUMENT: {
            "type": "string",
            "pattern": "^[0-9]{1,10}$",
            "description": "The number of the purchase requisition",
        } },
        "required": [REQUISITION_ARGUMENT],
        "additionalProperties": false,
    });
    let mut tool = Tool::default();
    tool.id = RELEASE_TOOL.to_owned();
    tool.version = Some(TOOL_VERSION);
    tool.description = Some("Release a purchase requisition in SAP S/4HANA".to_owned());
    tool.connector_type = Some(SAP_CONNECTOR.to_owned());
    tool.business_action = Some(RELEASE_ACTION.to_owned());
    tool.arguments_schema = Some(schema);
    tool.returnable = Some(vec![REQUISITION_ARGUMENT.to_owned(), "release_state".to_owned()]);
    tool.available = Some(available);
    tool
}

fn enabled_release_tool(connector_id: &str) -> EnabledTool {
    let mut tool = EnabledTool::default();
    tool.id = RELEASE_TOOL.to_owned();
    tool.version = Some(TOOL_VERSION);
    tool.connector_id = Some(ConnectorId::new(connector_id));
    tool
}
