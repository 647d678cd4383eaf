//! Holding signed claims against the unsigned things that came with them.

use std::borrow::Cow;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{ReceiptClaims, ReceiptError, VerifiedReceipt, numbers};
use crate::digest;
use crate::model::{
    DecisionOutcome, Execution, ExecutionState, RELEASE_TOOL, REQUISITION_ARGUMENT, StateReason,
    ToolRequest, normalize_arguments, normalize_requisition,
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
    if let (Some(signed), Some(stated)) = (signed, stated.and_then(|it| it.approved_at.as_ref())) {
        agree_in_time("approval.decided_at", &signed.decided_at, &stated.as_str().into())?;
    }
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

/// The fields that an item of the tenant's list adds. Those that it leaves out say nothing.
fn check_tenant_view(claims: &ReceiptClaims, execution: &Execution) -> Result<(), ReceiptError> {
    if execution.extra.is_empty() {
        return Ok(());
    }
    let stated = |object: &str, field: &str| execution.extra.get(object)?.get(field);
    // Such an object may be given as its id alone.
    let id_of = |object: &str, field: &str| match execution.extra.get(object)? {
        Value::Object(fields) => fields.get(field),
        other => Some(other).filter(|other| !other.is_null()),
    };
    let authorization = claims.authorization.as_ref();
    let approver = claims.approved_by();
    let record = claims.record();
    let version = scalar(&claims.target["version_before"]);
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
            authorization.map(|it| &*it.event_id),
            stated("dispatch", "event_id"),
        ),
        ("authorization.mandate_id", claims.mandate_id(), stated("dispatch", "mandate_id")),
    ];
    for (field, signed, stated) in comparisons {
        if let (Some(signed), Some(stated)) = (signed, stated) {
            agree(field, signed, &identifier(stated))?;
        }
    }
    if let (Some(signed), Some(stated)) = (&claims.approval, stated("approver", "decided_at")) {
        agree_in_time("approval.decided_at", &signed.decided_at, stated)?;
    }
    if let Some(stated) = stated("dispatch", "dispatched_at") {
        agree_in_time("timeline.dispatched_at", &claims.timeline["dispatched_at"], stated)?;
    }
    let Some(Value::Object(arguments)) = execution.extra.get("arguments") else { return Ok(()) };
    if let Some((asked, signed)) = requisitions(arguments, claims) {
        agree("target.record", &signed, &asked)?;
    }
    check_arguments(arguments, execution)
}

/// The requisition that a release asked for and the one that it signs, if that is a plain number.
fn requisitions(
    arguments: &Map<String, Value>,
    claims: &ReceiptClaims,
) -> Option<(String, String)> {
    let asked =
        identifier(arguments.get(REQUISITION_ARGUMENT).filter(|_| claims.tool.id == RELEASE_TOOL)?);
    let signed = normalize_requisition(&claims.record()?)?.to_owned();
    Some((normalize_requisition(&asked).unwrap_or(&asked).to_owned(), signed))
}

/// To the second, in any spelling. A signed time that cannot be read is not compared.
fn agree_in_time(field: &'static str, signed: &Value, stated: &Value) -> Result<(), ReceiptError> {
    if signed == stated {
        return Ok(());
    }
    let second = |time| instant(time).map(|instant| instant.as_second());
    if second(signed).is_none() || second(signed) == second(stated) {
        return Ok(());
    }
    agree(field, &identifier(signed), &identifier(stated))
}

/// An RFC 3339 time.
fn instant(time: &Value) -> Option<Timestamp> {
    time.as_str()?.parse().ok()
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
    let is_exact = execution.result.as_deref().is_none_or(numbers::are_exact_in_value);
    if is_signed && is_exact { Ok(()) } else { Err(ReceiptError::ResultMismatch) }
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
        if let Some((asked, signed)) = requisitions(request.arguments(), claims) {
            as_requested("record", &asked, &signed)?;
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
fn identifier(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => NONE.into(),
        other => other.to_string().into(),
    }
}

/// A claim whose type is not published, if it is one that can be compared.
fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    (value.is_string() || value.is_number()).then(|| identifier(value))
}

fn agree(field: &'static str, signed: &str, stated: &str) -> Result<(), ReceiptError> {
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
