//! Builds an execution's row in the audit from its evidence and its verdict.

use super::{Row, Standing};
use crate::error::Check;
use crate::evidence::{ExecutionEvidence, Finding, Verdict, VerifiedWrite};
use crate::model::mandate::parse_release_resource;
use crate::model::normalize_requisition;

impl Row {
    /// `unchecked` lists the checks that could not be made for the execution.
    pub(super) fn from_verdict(
        execution: &ExecutionEvidence,
        verdict: Verdict<'_>,
        unchecked: &[(Check, String)],
    ) -> Self {
        let stated = |standing, problem| Self::as_stated(execution, standing, problem);
        match verdict {
            Verdict::Verified(write) => stated(Standing::Verified, None).with_signed_facts(&write),
            Verdict::NotWritten => stated(Standing::NotWritten, None),
            Verdict::Pending => stated(Standing::Pending, None),
            Verdict::Unchecked => {
                let last = unchecked.last().map(|(check, why)| Finding::unrecognized(*check, why));
                stated(Standing::Unchecked, last)
            }
            Verdict::Exception(finding) => stated(Standing::Exception, Some(finding)),
        }
    }

    /// Overwrites the unsigned facts with those that the receipt and the Proof-of-Mandate sign.
    fn with_signed_facts(self, write: &VerifiedWrite<'_>) -> Self {
        let VerifiedWrite { receipt, proof, mandate } = write;
        let resource = parse_release_resource(&proof.claims().requested_resource);
        Self {
            state: Some(receipt.state.clone()),
            record: resource.map(|(_, id)| normalize_requisition(id).unwrap_or(id).to_owned()),
            plant: resource.map(|(plant, _)| plant.to_owned()),
            agent: Some(receipt.agent.clone()),
            mandate_id: Some(mandate.mandate_id().to_owned()),
            decided_by: mandate.approved_by().map(str::to_owned),
            ..self
        }
    }

    /// Builds a row with each fact from the trail, or else from the list, or else from the receipt.
    fn as_stated(
        execution: &ExecutionEvidence,
        standing: Standing,
        problem: Option<Finding>,
    ) -> Self {
        let history = execution.history.as_deref();
        let decision = execution.decision();
        let dispatch = execution.dispatch();
        let snapshot = match dispatch {
            Some(dispatch) => Some(&dispatch.snapshot),
            None => decision.map(|decision| &decision.snapshot),
        };
        let approval = execution.unsigned_facts().find_map(|facts| facts.approval.as_ref());
        let mut row = Self {
            execution_id: execution.execution_id.clone(),
            standing,
            problem: problem.map(Box::new),
            state: None,
            state_reason: None,
            denial: history.and_then(|history| history.denial.clone()),
            at: execution.dispatched_at().or(history.map(|history| history.began.at)),
            dispatched_at: execution.dispatched_at(),
            record: decision.and_then(|decision| decision.record.clone()),
            plant: snapshot.and_then(|snapshot| snapshot.plant.clone()),
            amount: snapshot.and_then(|snapshot| snapshot.amount.clone()),
            agent: decision.and_then(|decision| decision.agent.clone()),
            mandate_id: dispatch.and_then(|dispatch| dispatch.mandate_id.clone()),
            decided_by: approval.and_then(|approval| approval.decided_by.clone()),
        };
        // A trail with unreadable events may stop short of the state that the execution reached.
        // Its facts, which come first, are then skipped.
        let is_trail_stale = history.is_some() && execution.may_have_unreadable_events;
        for facts in execution.unsigned_facts().skip(usize::from(is_trail_stale)) {
            let state = row.state.get_or_insert_with(|| facts.state.clone());
            if *state == facts.state {
                row.state_reason = row.state_reason.or_else(|| facts.state_reason.clone());
            }
        }
        if let Some(listed) = &execution.listed {
            row.record = row.record.or_else(|| listed.asked_record.clone());
        }
        if let Some(receipt) = &execution.receipt {
            row.state = row.state.or_else(|| Some(receipt.state.clone()));
            row.record = row.record.or_else(|| receipt.record.clone());
            row.agent = row.agent.or_else(|| Some(receipt.agent.clone()));
            row.mandate_id = row.mandate_id.or_else(|| receipt.mandate_id.clone());
            row.decided_by = row.decided_by.or_else(|| receipt.approved_by().map(str::to_owned));
        }
        row
    }
}
