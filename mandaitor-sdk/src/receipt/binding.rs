//! Holding signed claims against the unsigned things that came with them.

use serde_json::{Map, Value};

use super::{ReceiptClaims, ReceiptError, VerifiedReceipt};
use crate::digest;
use crate::model::{
    DecisionOutcome, Execution, ExecutionState, RELEASE_TOOL, REQUISITION_ARGUMENT, StateReason,
    ToolRequest, normalize_arguments,
};

const NONE: &str = "none";

/// `decision.mandate_id` is left out: the decision before the write may rest on another mandate.
pub(super) fn check_execution(
    claims: &ReceiptClaims,
    execution: &Execution,
) -> Result<(), ReceiptError> {
    agree("execution_id", &claims.execution_id, &execution.execution_id)?;
    agree("request_digest", &claims.request_digest, &execution.request_digest)?;
    agree("state", claims.state.as_str(), execution.state.as_str())?;
    agree("tool.id", &claims.tool.id, &execution.tool.id)?;
    if claims.tool.version != execution.tool.version {
        agree(
            "tool.version",
            &claims.tool.version.to_string(),
            &execution.tool.version.to_string(),
        )?;
    }

    let signed = claims.approval.as_ref();
    let stated = execution.approval.as_ref();
    let consent_id = signed.map_or(NONE, |it| &it.consent_id);
    agree("approval.consent_id", consent_id, stated.map_or(NONE, |it| &it.consent_id))?;
    agree(
        "approval.digest",
        signed.map_or(NONE, |it| &it.digest),
        stated.map_or(NONE, |it| &it.digest),
    )?;
    match &execution.decision.outcome {
        DecisionOutcome::Deny => agree("the decision", "ALLOW", "DENY")?,
        DecisionOutcome::RequireApproval if signed.is_none() => {
            agree("approval", NONE, "required")?
        }
        _ => {}
    }
    if matches!(execution.state_reason, StateReason::ResolvedByOperator | StateReason::NotAttempted)
    {
        agree("the outcome", "read back", execution.state_reason.as_str())?;
    }
    check_tenant_view(claims, execution)
}

/// The fields that an item of the tenant's list adds, where they have the expected shape.
fn check_tenant_view(claims: &ReceiptClaims, execution: &Execution) -> Result<(), ReceiptError> {
    if execution.extra.is_empty() {
        return Ok(());
    }
    let text = |field: &str, inner: &str| execution.extra.get(field)?.pointer(inner)?.as_str();
    let record = claims.record();
    for (field, signed, stated) in [
        ("tenant_id", Some(claims.tenant_id.as_str()), text("tenant_id", "")),
        ("sub", Some(claims.sub.as_str()), text("agent", "/did")),
        ("target.record", record.as_deref(), text("record", "/id")),
        (
            "approval.decided_by",
            claims.approved_by().or(Some(NONE)),
            text("approver", "/decided_by"),
        ),
        ("authorization.mandate_id", claims.mandate_id(), text("dispatch", "/mandate_id")),
    ] {
        if let (Some(signed), Some(stated)) = (signed, stated) {
            agree(field, signed, stated)?;
        }
    }
    match execution.extra.get("arguments") {
        Some(Value::Object(arguments)) => check_arguments(arguments, execution),
        _ => Ok(()),
    }
}

pub(super) fn check_result(
    claims: &ReceiptClaims,
    execution: &Execution,
) -> Result<(), ReceiptError> {
    let stated = execution.result.as_ref().map(|result| digest::of_json(result));
    let is_signed = match claims.state {
        ExecutionState::Succeeded => stated == claims.result_digest,
        _ => stated.is_none(),
    };
    if is_signed { Ok(()) } else { Err(ReceiptError::ResultMismatch) }
}

impl VerifiedReceipt {
    /// Checks that a sound receipt answers this agent's request, and not some other.
    pub(crate) fn check_answers(
        &self,
        agent_did: Option<&str>,
        request_digest: &str,
        request: Option<&ToolRequest>,
        execution: &Execution,
    ) -> Result<(), ReceiptError> {
        let claims = self.claims();
        if let Some(agent_did) = agent_did {
            as_requested("agent", agent_did, &claims.sub)?;
        }
        as_requested("request", request_digest, &claims.request_digest)?;
        let Some(request) = request else { return Ok(()) };
        as_requested("tool", request.tool(), &claims.tool.id)?;
        if let Some(version) = request.pinned_version() {
            as_requested("tool version", &version.to_string(), &claims.tool.version.to_string())?;
        }
        check_arguments(request.arguments(), execution)
    }
}

/// Whatever a result repeats of the arguments must be what was asked for. A release's result
/// must repeat its requisition.
fn check_arguments(
    arguments: &Map<String, Value>,
    execution: &Execution,
) -> Result<(), ReceiptError> {
    let Some(result) = &execution.result else { return Ok(()) };
    let tool = execution.tool.id.as_str();
    let result = normalize_arguments(tool, result.as_object().unwrap_or(&Map::new()));
    for (name, asked) in normalize_arguments(tool, arguments) {
        let must_be_named = tool == RELEASE_TOOL && name == REQUISITION_ARGUMENT;
        match result.get(&name) {
            Some(found) => as_requested("record", &identifier(&asked), &identifier(found))?,
            None if must_be_named => as_requested("record", &identifier(&asked), NONE)?,
            None => {}
        }
    }
    Ok(())
}

/// An id is the same whether it is written as a string or as a number.
fn identifier(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

pub(super) fn agree(field: &'static str, signed: &str, stated: &str) -> Result<(), ReceiptError> {
    if signed == stated {
        return Ok(());
    }
    Err(ReceiptError::Contradiction { field, signed: signed.to_owned(), stated: stated.to_owned() })
}

fn as_requested(what: &'static str, requested: &str, found: &str) -> Result<(), ReceiptError> {
    if requested == found {
        return Ok(());
    }
    Err(ReceiptError::NotAsRequested { what, requested: requested.into(), found: found.into() })
}
