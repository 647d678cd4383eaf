//! A mandate in texts.

use mandaitor_sdk::internal::{facts, is_person_id, release_resource};
use mandaitor_sdk::model::{Agent, Mandate, MandateStatus, Subject};

use crate::ui::{self, Details, known};

pub const HEADINGS: &[&str] =
    &["MANDATE", "STATUS", "AGENT", "COVERS", "APPROVAL", "LIMIT", "APPROVER", "EXPIRES"];

/// Each is `None` where it could not be read.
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
        // A limit that is there and cannot be read is among the unsupported keys.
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
        Self {
            covers: resources.map(|resources| covers(resources, mandate.forbids())),
            approval: are_read(&[
                "require_mfa",
                "escalation_rules",
                "escalation_rules.amount_above",
            ])
            .then_some(approval),
            limit: are_read(&["transaction_limits", "transaction_limits.max_amount"])
                .then_some(limit),
            approver: (!not_known.contains(&facts::APPROVER)).then(|| limits.approver.clone()),
            expires: (are_read(&["expires_at", "time", "time.expires_at"])
                && !not_known.contains(&facts::EXPIRY))
            .then_some(expires),
        }
    }
}

fn covers(resources: &[String], forbids: bool) -> String {
    let describe = |resource: &String| {
        let plant = resource.split([':', '/']).nth(2).unwrap_or_default();
        if *resource == release_resource(plant, "*") {
            format!("plant {plant}")
        } else {
            resource.clone()
        }
    };
    let resources = ui::listed(&Vec::from_iter(resources.iter().map(describe)));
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
    let first = [mandate.mandate_id.to_string(), known(mandate.status.as_ref())];
    first.into_iter().chain(facts.map(known)).collect()
}

/// What a replacement can change.
pub fn terms(mandate: &Mandate) -> Details {
    let texts = TermTexts::new(mandate);
    let mut rows = Details::default();
    rows.fact("Covers", texts.covers);
    rows.fact("Approval", texts.approval);
    rows.fact("Limit", texts.limit);
    rows.fact("Approver", texts.approver);
    rows.fact("Expires", texts.expires);
    rows
}

/// Both are from [`terms`].
pub fn old_beside_new(old: Details, new: Details) -> Details {
    let beside = |((label, was), (_, becomes)): ((String, String), (String, String))| {
        if was == becomes {
            (label, format!("{was} (unchanged)"))
        } else {
            (label, format!("{was}  ->  {becomes}"))
        }
    };
    Details(old.0.into_iter().zip(new.0).map(beside).collect())
}

pub fn details(mandate: &Mandate, agents: &[Agent]) -> Details {
    let id_of = |subject: &Option<Subject>| subject.as_ref().map(|it| it.subject_id.clone());
    let mut rows = Details::default();
    rows.fact("Mandate", Some(&mandate.mandate_id));
    rows.fact("Status", mandate.status.as_ref());
    rows.fact("Agent", agent(mandate, agents));
    rows.fact(
        "Actions",
        mandate.scope.as_ref().and_then(|scope| scope.actions.as_deref()).map(ui::listed),
    );
    rows.0.extend(terms(mandate).0);
    rows.detail("Starts", mandate.limits().not_before.map(|start| format!("{start:.0}")));
    rows.fact("In the name of", id_of(&mandate.principal));
    rows.fact("Backed by", backer(mandate));
    rows.fact("Created", ui::time(mandate.created_at.as_ref()));
    rows.fact("Created by", id_of(&mandate.created_by));
    rows.detail("Approved by", id_of(&mandate.approved_by));
    if let Some(metadata) = mandate.metadata.as_ref().and_then(|it| it.as_object()) {
        rows.others("Metadata", metadata);
    }
    rows.others("Also", &mandate.extra);
    rows
}

/// The person who stands behind it by having approved or created it. Its principal may never have
/// seen it. `None` if that is not known.
fn backer(mandate: &Mandate) -> Option<String> {
    for (subject, verb) in [(&mandate.approved_by, "approved"), (&mandate.created_by, "created")] {
        if let Some(subject) = subject.as_ref().filter(|it| is_person_id(&it.subject_id)) {
            return Some(format!("{}, who {verb} it", subject.subject_id));
        }
    }
    if mandate.has_person_behind_it() {
        return Some("a person whom the service does not name".to_owned());
    }
    let is_known = !mandate.not_known().contains(&facts::PERSON);
    is_known.then(|| "nobody: no person has created or approved it".to_owned())
}

/// Its id and its terms on one line.
pub fn summary(mandate: &Mandate) -> String {
    let term = |(label, value): &(String, String)| format!("{}: {value}", label.to_lowercase());
    format!(
        "{} ({})",
        mandate.mandate_id,
        Vec::from_iter(terms(mandate).0.iter().map(term)).join("; ")
    )
}

/// Whether it is known to be over for good.
pub fn has_ended(mandate: &Mandate) -> bool {
    matches!(mandate.status, Some(MandateStatus::Revoked | MandateStatus::Expired))
}

fn agent(mandate: &Mandate, agents: &[Agent]) -> Option<String> {
    let did = &mandate.delegate.as_ref()?.subject_id;
    let registered = agents.iter().find(|agent| agent.did.as_deref() == Some(did));
    Some(registered.and_then(|agent| agent.name.as_ref()).unwrap_or(did).clone())
}
