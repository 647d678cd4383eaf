//! Checks that a receipt belongs to the execution that it came with, and to the request that was
//! sent.
//!
//! A valid signature shows only that the issuer signed the claims. An execution is not signed, so
//! each of its fields that the receipt also states must agree with the receipt.

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{ReceiptClaims, ReceiptError, numbers};
use crate::digest;
use crate::model::{
    DecisionOutcome, Execution, ExecutionState, RELEASE_TOOL, REQUISITION_ARGUMENT, StateReason,
    ToolRequest, normalize_arguments, normalize_requisition,
};

/// Stands for an absent value in comparisons and in their messages.
const NONE: &str = "none";

/// Checks that the execution contradicts none of the signed claims.
///
/// `decision.mandate_id` is not compared, because the decision may have used another mandate than
/// the write did.
pub(super) fn check_execution(
    claims: &ReceiptClaims,
    execution: &Execution,
) -> Result<(), ReceiptError> {
    check_equal("execution_id", &claims.execution_id, &execution.execution_id)?;
    check_equal("request_digest", &claims.request_digest, &execution.request_digest)?;
    check_equal("state", claims.state.as_str(), execution.state.as_str())?;
    check_equal("tool.id", &claims.tool.id, &execution.tool.id)?;
    if claims.tool.version != execution.tool.version {
        check_equal(
            "tool.version",
            &claims.tool.version.to_string(),
            &execution.tool.version.to_string(),
        )?;
    }

    check_approval(claims, execution)?;
    // A receipt exists only for a write that was allowed and then read back from SAP. Each
    // `check_equal` below is given unequal values on purpose, to produce the error.
    match &execution.decision.outcome {
        DecisionOutcome::Deny => check_equal("the decision", "ALLOW", "DENY")?,
        DecisionOutcome::RequireApproval if claims.approval.is_none() => {
            check_equal("approval", NONE, "required")?
        }
        _ => {}
    }
    if matches!(execution.state_reason, StateReason::ResolvedByOperator | StateReason::NotAttempted)
    {
        check_equal("the outcome", "read back", execution.state_reason.as_str())?;
    }
    check_tenant_view(claims, execution)
}

/// Checks that the receipt and the execution state the same approval, or that neither has one.
fn check_approval(claims: &ReceiptClaims, execution: &Execution) -> Result<(), ReceiptError> {
    let signed = claims.approval.as_ref();
    let stated = execution.approval.as_ref();
    check_equal(
        "approval.consent_id",
        signed.map_or(NONE, |approval| &approval.consent_id),
        stated.map_or(NONE, |approval| &approval.consent_id),
    )?;
    check_equal(
        "approval.digest",
        signed.map_or(NONE, |approval| &approval.digest),
        stated.map_or(NONE, |approval| &approval.digest),
    )?;
    if let (Some(signed), Some(stated)) = (signed, stated)
        && let Some(approved_at) = &stated.approved_at
    {
        check_same_time("approval.decided_at", &signed.decided_at, &approved_at.as_str().into())?;
    }
    Ok(())
}

/// Checks the extra fields that an item of the tenant's list has. A field that is absent is not
/// compared.
fn check_tenant_view(claims: &ReceiptClaims, execution: &Execution) -> Result<(), ReceiptError> {
    if execution.extra.is_empty() {
        return Ok(());
    }
    let stated = |object: &str, field: &str| execution.extra.get(object)?.get(field);
    // The agent and the record may each be an object, or just an id.
    let id_of = |object: &str, field: &str| match execution.extra.get(object)? {
        Value::Object(fields) => fields.get(field),
        Value::Null => None,
        id => Some(id),
    };
    let authorization = claims.authorization.as_ref();
    let approver = claims.approved_by();
    let record = claims.record();
    let version = scalar(&claims.target["version_before"]);
    // Each entry has the claim's name, its signed value, and the value that the execution states.
    let comparisons: [(_, Option<&str>, _); 10] = [
        ("tenant_id", Some(&claims.tenant_id), execution.extra.get("tenant_id")),
        ("sub", Some(&claims.sub), id_of("agent", "did")),
        ("target.record", record.as_deref(), id_of("record", "id")),
        ("target.system", claims.target["system"].as_str(), stated("record", "system")),
        (
            "target.connector_id",
            claims.target["connector_id"].as_str(),
            stated("dispatch", "connector_id"),
        ),
        ("target.version_before", version.as_deref(), stated("dispatch", "record_version")),
        ("approval.decided_by", approver.or(Some(NONE)), stated("approver", "decided_by")),
        ("approval.decided_by", approver, stated("approver", "subject_id")),
        (
            "authorization.event_id",
            authorization.map(|signed| &*signed.event_id),
            stated("dispatch", "event_id"),
        ),
        ("authorization.mandate_id", claims.mandate_id(), stated("dispatch", "mandate_id")),
    ];
    for (field, signed, stated) in comparisons {
        if let (Some(signed), Some(stated)) = (signed, stated) {
            check_equal(field, signed, &as_text(stated))?;
        }
    }
    if let (Some(signed), Some(stated)) = (&claims.approval, stated("approver", "decided_at")) {
        check_same_time("approval.decided_at", &signed.decided_at, stated)?;
    }
    if let Some(stated) = stated("dispatch", "dispatched_at") {
        check_same_time("timeline.dispatched_at", &claims.timeline["dispatched_at"], stated)?;
    }
    let Some(Value::Object(arguments)) = execution.extra.get("arguments") else { return Ok(()) };
    if let Some((asked, signed)) = requisitions(arguments, claims) {
        check_equal("target.record", &signed, &asked)?;
    }
    check_arguments(arguments, execution)
}

/// Returns the requisition that a release asked for and the one that the receipt signs, both
/// normalized. Returns `None` for another tool, if either is absent, or if the signed one is not a
/// plain number.
fn requisitions(
    arguments: &Map<String, Value>,
    claims: &ReceiptClaims,
) -> Option<(String, String)> {
    if claims.tool.id != RELEASE_TOOL {
        return None;
    }
    let asked = as_text(arguments.get(REQUISITION_ARGUMENT)?);
    let signed = normalize_requisition(&claims.record()?)?.to_owned();
    Some((normalize_requisition(&asked).unwrap_or(&asked).to_owned(), signed))
}

/// Checks that two times fall in the same second, however they are written. A signed time that
/// cannot be parsed is not compared.
fn check_same_time(
    field: &'static str,
    signed: &Value,
    stated: &Value,
) -> Result<(), ReceiptError> {
    if signed == stated {
        return Ok(());
    }
    let second = |time| parse_time(time).map(|time| time.as_second());
    if second(signed).is_none() || second(signed) == second(stated) {
        return Ok(());
    }
    check_equal(field, &as_text(signed), &as_text(stated))
}

/// Parses an RFC 3339 time.
fn parse_time(time: &Value) -> Option<Timestamp> {
    time.as_str()?.parse().ok()
}

/// Checks that a success has exactly the result whose digest is signed, and that a failure has
/// none.
pub(super) fn check_result(
    claims: &ReceiptClaims,
    execution: &Execution,
) -> Result<(), ReceiptError> {
    let stated = execution.result.as_ref().map(|result| digest::of_json(result));
    let is_signed = match claims.state {
        ExecutionState::Succeeded => stated == claims.result_digest,
        _ => stated.is_none(),
    };
    let is_exact = execution.result.as_deref().is_none_or(numbers::are_exact_in_value);
    if is_signed && is_exact { Ok(()) } else { Err(ReceiptError::ResultMismatch) }
}

/// Checks that the receipt answers this agent's request, and not another. The agent, and the
/// request's tool and arguments, are compared only if the caller knows them.
pub(super) fn check_request(
    claims: &ReceiptClaims,
    agent_did: Option<&str>,
    request_digest: &str,
    request: Option<&ToolRequest>,
    execution: &Execution,
) -> Result<(), ReceiptError> {
    if let Some(agent_did) = agent_did {
        check_as_requested("agent", agent_did, &claims.sub)?;
    }
    check_as_requested("request", request_digest, &claims.request_digest)?;
    let Some(request) = request else { return Ok(()) };
    check_as_requested("tool", request.tool(), &claims.tool.id)?;
    if let Some(version) = request.pinned_version() {
        check_as_requested("tool version", &version.to_string(), &claims.tool.version.to_string())?;
    }
    if let Some((asked, signed)) = requisitions(request.arguments(), claims) {
        check_as_requested("record", &asked, &signed)?;
    }
    check_arguments(request.arguments(), execution)
}

/// Checks that each argument that the result repeats has the requested value. The result of a
/// release must repeat its requisition.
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
            Some(found) => check_as_requested("record", &as_text(&asked), &as_text(found))?,
            None if must_be_named => check_as_requested("record", &as_text(&asked), NONE)?,
            None => {}
        }
    }
    Ok(())
}

/// Returns a value as text, so that an id compares equal whether it is a string or a number.
fn as_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => NONE.into(),
        other => other.to_string().into(),
    }
}

/// Returns a string or a number as text. A claim of any other type cannot be compared.
fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    (value.is_string() || value.is_number()).then(|| as_text(value))
}

fn check_equal(field: &'static str, signed: &str, stated: &str) -> Result<(), ReceiptError> {
    if signed == stated {
        return Ok(());
    }
    Err(ReceiptError::Contradiction { field, signed: signed.to_owned(), stated: stated.to_owned() })
}

fn check_as_requested(
    what: &'static str,
    requested: &str,
    found: &str,
) -> Result<(), ReceiptError> {
    if requested == found {
        return Ok(());
    }
    Err(ReceiptError::NotAsRequested { what, requested: requested.into(), found: found.into() })
}
