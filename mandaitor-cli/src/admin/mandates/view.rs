//! Formats a mandate as a table row, a list of details or a one-line summary. A term that cannot be
//! read is shown as not known, and never as absent.

use mandaitor_sdk::internal::{is_person_subject_id, release_resource, unknown_fields};
use mandaitor_sdk::model::{Agent, Mandate, MandateStatus, Subject};

use crate::ui::{self, Details, or_not_known};

pub const HEADINGS: &[&str] =
    &["MANDATE", "STATUS", "AGENT", "COVERS", "APPROVAL", "LIMIT", "APPROVER", "EXPIRES"];

/// A mandate's terms as text. A field is `None` if that term could not be read.
struct TermTexts {
    covers: Option<String>,
    approval: Option<String>,
    limit: Option<String>,
    approver: Option<String>,
    expires: Option<String>,
}

impl TermTexts {
    fn new(mandate: &Mandate) -> Self {
        let limits = mandate.limits();
        // A limit that is present but cannot be read is listed in `limits.unsupported`.
        let are_read = |keys: &[&str]| {
            let is_unread = |key: &String| keys.contains(&key.as_str());
            mandate.has_readable_limits() && !limits.unsupported.iter().any(is_unread)
        };
        let approval = match &limits.approval_above {
            _ if limits.require_mfa => "always, with MFA".to_owned(),
            Some(threshold) => format!("above {threshold}"),
            None => "not needed".to_owned(),
        };
        let limit = limits.max_amount.as_ref().map_or("none".to_owned(), ToString::to_string);
        let expires = limits.expires_at.map_or("never".to_owned(), |end| format!("{end:.0}"));
        let not_known = mandate.not_known();
        let resources = mandate.scope.as_ref().and_then(|scope| scope.resources.as_deref());
        let is_approval_known =
            are_read(&["require_mfa", "escalation_rules", "escalation_rules.amount_above"]);
        let is_limit_known = are_read(&["transaction_limits", "transaction_limits.max_amount"]);
        let is_approver_known = !not_known.contains(&unknown_fields::APPROVER);
        let is_expiry_known = are_read(&["expires_at", "time", "time.expires_at"])
            && !not_known.contains(&unknown_fields::EXPIRY);
        Self {
            covers: resources.map(|resources| covers(resources, mandate.forbids())),
            approval: is_approval_known.then_some(approval),
            limit: is_limit_known.then_some(limit),
            approver: is_approver_known.then(|| limits.approver.clone()),
            expires: is_expiry_known.then_some(expires),
        }
    }
}

/// Lists the resources, and shortens a pattern for one whole plant to "plant 1000".
fn covers(resources: &[String], forbids: bool) -> String {
    let describe = |resource: &String| {
        let plant = resource.split([':', '/']).nth(2).unwrap_or_default();
        if *resource == release_resource(plant, "*") {
            format!("plant {plant}")
        } else {
            resource.clone()
        }
    };
    let described: Vec<_> = resources.iter().map(describe).collect();
    let resources = ui::comma_separated(&described);
    if forbids { format!("FORBIDS {resources}") } else { resources }
}

pub fn cells(mandate: &Mandate, agents: &[Agent]) -> Vec<String> {
    let texts = TermTexts::new(mandate);
    let facts = [
        agent(mandate, agents),
        texts.covers,
        texts.approval,
        texts.limit,
        texts.approver,
        texts.expires,
    ];
    let first = [mandate.mandate_id.to_string(), or_not_known(mandate.status.as_ref())];
    first.into_iter().chain(facts.map(or_not_known)).collect()
}

/// Returns the terms that a replacement can change, one to a row.
pub fn terms(mandate: &Mandate) -> Details {
    let texts = TermTexts::new(mandate);
    let mut rows = Details::default();
    rows.add("Covers", texts.covers);
    rows.add("Approval", texts.approval);
    rows.add("Limit", texts.limit);
    rows.add("Approver", texts.approver);
    rows.add("Expires", texts.expires);
    rows
}

/// Shows each old value beside the new one. Both arguments must have the same rows in the same
/// order.
pub fn old_beside_new(old: Details, new: Details) -> Details {
    let mut rows = Vec::new();
    for ((label, was), (_, becomes)) in old.0.into_iter().zip(new.0) {
        let change = if was == becomes {
            format!("{was} (unchanged)")
        } else {
            format!("{was}  ->  {becomes}")
        };
        rows.push((label, change));
    }
    Details(rows)
}

/// Returns everything that `mandates show` prints. `agents` supplies the name of the delegate.
pub fn details(mandate: &Mandate, agents: &[Agent]) -> Details {
    let id_of = |subject: &Option<Subject>| subject.as_ref().map(|it| it.subject_id.clone());
    let mut rows = Details::default();
    rows.add("Mandate", Some(&mandate.mandate_id));
    rows.add("Status", mandate.status.as_ref());
    rows.add("Agent", agent(mandate, agents));
    rows.add(
        "Actions",
        mandate.scope.as_ref().and_then(|scope| scope.actions.as_deref()).map(ui::comma_separated),
    );
    rows.0.extend(terms(mandate).0);
    rows.add_if_present("Starts", mandate.limits().not_before.map(|start| format!("{start:.0}")));
    rows.add("In the name of", id_of(&mandate.principal));
    rows.add("Backed by", backer(mandate));
    rows.add("Created", ui::time(mandate.created_at.as_ref()));
    rows.add("Created by", id_of(&mandate.created_by));
    rows.add_if_present("Approved by", id_of(&mandate.approved_by));
    if let Some(metadata) = mandate.metadata.as_ref().and_then(|metadata| metadata.as_object()) {
        rows.add_fields("Metadata", metadata);
    }
    rows.add_fields("Also", &mandate.extra);
    rows
}

/// Describes the person who backs the mandate by having approved or created it, or returns `None`
/// if that is not known. This need not be the principal, who may never have seen the mandate.
fn backer(mandate: &Mandate) -> Option<String> {
    for (subject, verb) in [(&mandate.approved_by, "approved"), (&mandate.created_by, "created")] {
        if let Some(subject) = subject.as_ref().filter(|it| is_person_subject_id(&it.subject_id)) {
            return Some(format!("{}, who {verb} it", subject.subject_id));
        }
    }
    if mandate.has_person_behind_it() {
        return Some("a person whom the service does not name".to_owned());
    }
    let is_known = !mandate.not_known().contains(&unknown_fields::PERSON);
    is_known.then(|| "nobody: no person has created or approved it".to_owned())
}

/// Returns the mandate's id and terms on one line.
pub fn summary(mandate: &Mandate) -> String {
    let term = |(label, value): &(String, String)| format!("{}: {value}", label.to_lowercase());
    let terms: Vec<_> = terms(mandate).0.iter().map(term).collect();
    format!("{} ({})", mandate.mandate_id, terms.join("; "))
}

/// Returns whether the mandate is known to be revoked or expired.
pub fn has_ended(mandate: &Mandate) -> bool {
    matches!(mandate.status, Some(MandateStatus::Revoked | MandateStatus::Expired))
}

/// Returns the name of the mandate's agent, or its DID if `agents` has no name for it.
fn agent(mandate: &Mandate, agents: &[Agent]) -> Option<String> {
    let did = &mandate.delegate.as_ref()?.subject_id;
    let registered = agents.iter().find(|agent| agent.did.as_deref() == Some(did));
    Some(registered.and_then(|agent| agent.name.as_ref()).unwrap_or(did).clone())
}
