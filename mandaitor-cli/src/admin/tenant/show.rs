//! Formats a [`Difference`] as text and as JSON, for `tenant plan` and `tenant apply`.

use console::style;
use mandaitor_sdk::model::Mandate;
use serde_json::{Value, json};

use super::difference::{AgentDifference, Difference};
use super::estimate::Estimate;
use super::file::TenantFile;
use super::mandate_terms::MandateTerms;
use crate::admin::mandates::plan::Grant;
use crate::admin::mandates::{marks, view};
use crate::ui::{self, Details, or_not_known};

pub fn lines(difference: &Difference, file: &TenantFile) -> Vec<String> {
    let mut lines = Vec::new();
    for agent in &difference.agents {
        let mut agent_lines = notes(agent);
        agent_lines.extend(changes(agent, file));
        if !agent_lines.is_empty() {
            let heading =
                ui::wrap(&format!("{} ({})", agent.name, agent.plan.agent.agent_id), "", "");
            lines.extend(heading.into_iter().map(|line| style(line).bold().to_string()));
            lines.extend(agent_lines);
        }
    }
    if !difference.other_agents.is_empty() {
        let names: Vec<_> =
            difference.other_agents.iter().map(|agent| or_not_known(agent.name.as_ref())).collect();
        lines.extend(ui::wrap(
            &format!("Not in the file, and left alone: {}.", ui::comma_separated(&names)),
            "",
            "",
        ));
    }
    lines.extend(ui::wrap(&summary(difference), "", ""));
    lines
}

fn summary(difference: &Difference) -> String {
    if !difference.has_changes() {
        return "The service matches the file.".to_owned();
    }
    let (stopped, to_change): (Vec<_>, Vec<_>) = difference
        .agents
        .iter()
        .filter(|agent| agent.has_changes())
        .partition(|agent| agent.is_blocked_by_stop());
    let mut created = 0;
    let mut unfinished = 0;
    let mut revoked = 0;
    for agent in &to_change {
        revoked += agent.plan.to_revoke.len();
        for grant in &agent.plan.grants {
            match grant {
                Grant::Create(_) => created += 1,
                Grant::Keep(_) if !agent.steps_for(grant).is_empty() => unfinished += 1,
                Grant::Keep(_) => {}
            }
        }
    }
    let put_in_force = match unfinished {
        0 => String::new(),
        count => format!(", {count} to put in force"),
    };
    let mut text = format!(
        "To change for {}: {} to create{put_in_force}, and {revoked} to revoke.",
        ui::counted(to_change.len() as u64, "agent"),
        ui::counted(created, "mandate")
    );
    if !stopped.is_empty() {
        let names: Vec<_> = stopped.iter().map(|agent| &agent.name).collect();
        text += &format!(
            " Stopped, and not changed without --restore: {}.",
            ui::comma_separated(&names)
        );
    }
    text
}

/// Returns the remarks on an agent: its stops, its unmanaged or expired mandates, and its barrier.
fn notes(agent: &AgentDifference) -> Vec<String> {
    let mut notes = Vec::new();
    for stop in &agent.stops {
        let label = if agent.is_restored {
            "To be restored. It is stopped, because"
        } else {
            "STOPPED, because"
        };
        notes.push(format!("{label} {stop}."));
    }
    for (mandate, why) in &agent.unmanaged {
        notes.push(format!(
            "Left alone: {}, because {why}. It still counts for what it covers.",
            mandate.mandate_id
        ));
    }
    for line in &agent.expired_lines {
        notes.push(format!(
            "The mandate on line {line} has expired. To renew it, give it a later date."
        ));
    }
    if agent.barrier.is_some() {
        notes.push(
            "Several mandates cover a plant that is dropped. While they are revoked, one more with \
             a limit of 0 closes that plant."
                .to_owned(),
        );
    }
    notes.iter().flat_map(|note| ui::wrap(note, "  ", "    ")).collect()
}

/// Describes each mandate to create, put in force or revoke. A new mandate is shown beside the one
/// that it replaces.
fn changes(agent: &AgentDifference, file: &TenantFile) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add = |title: String, details: Details| {
        lines.extend(ui::wrap(&title, "  ", "    "));
        lines.extend(details.lines().into_iter().map(|line| format!("  {line}")));
    };
    let mut not_shown = Vec::from_iter(&agent.plan.to_revoke);
    for grant in &agent.plan.grants {
        let steps = agent.steps_for(grant);
        let new = grant.to_mandate();
        let old = not_shown
            .iter()
            .position(|old| marks::replaced_mandate_id(&new) == Some(&old.mandate_id));
        match (grant, old) {
            _ if steps.is_empty() => {}
            (Grant::Create(_), Some(index)) => {
                let old = not_shown.remove(index);
                let both = view::old_beside_new(terms(old, file), terms(&new, file));
                add(format!("Replace {}:", old.mandate_id), both);
            }
            (Grant::Create(_), None) => add("Create:".to_owned(), terms(&new, file)),
            (Grant::Keep(_), _) => {
                add(
                    format!("Put {} in force ({}):", new.mandate_id, ui::comma_separated(&steps)),
                    terms(&new, file),
                );
            }
        }
    }
    for old in not_shown {
        add(format!("Revoke {}:", old.mandate_id), terms(old, file));
    }
    lines
}

/// Returns the mandate's terms in one canonical form, however the service stores them, so that only
/// real changes look different.
fn terms(mandate: &Mandate, file: &TenantFile) -> Details {
    let Ok(terms) = MandateTerms::from_mandate(mandate) else { return view::terms(mandate) };
    let amount = |limit: &Option<_>| {
        limit.as_ref().map_or("none".to_owned(), mandaitor_sdk::internal::format_money)
    };
    let name = file.approvers.iter().find(|(_, subject_id)| **subject_id == terms.approver);
    let mut rows = Details::default();
    rows.add("Plants", Some(ui::comma_separated(&Vec::from_iter(&terms.plants))));
    rows.add("Approval above", Some(amount(&terms.approval_above)));
    rows.add("Limit", Some(amount(&terms.max_amount)));
    rows.add(
        "Approver",
        Some(match name {
            Some((name, subject_id)) => format!("{name}, {subject_id}"),
            None => terms.approver.clone(),
        }),
    );
    rows.add("MFA", Some(if terms.mfa { "required" } else { "not required" }));
    rows.add("Expires", Some(terms.expires.map_or("never".to_owned(), |end| end.to_string())));
    rows
}

pub fn json(difference: &Difference, estimate: &Estimate) -> Value {
    let agents: Vec<_> = difference.agents.iter().map(agent_json).collect();
    let other_agents: Vec<_> =
        difference.other_agents.iter().map(|agent| &agent.agent_id).collect();
    json!({
        "differs": difference.has_changes(),
        "agents": agents,
        "other_agents": other_agents,
        "estimate": estimate,
    })
}

fn agent_json(agent: &AgentDifference) -> Value {
    let mandate = |mandate: &Mandate| {
        // A mandate that is still to be created has no id.
        let id =
            if mandate.mandate_id.is_empty() { None } else { Some(mandate.mandate_id.as_str()) };
        json!({ "mandate_id": id, "terms": MandateTerms::from_mandate(mandate).ok() })
    };
    let grant = |grant: &Grant| {
        let mut json = mandate(&grant.to_mandate());
        json["steps"] = json!(agent.steps_for(grant));
        json
    };
    let unmanaged = agent
        .unmanaged
        .iter()
        .map(|(mandate, why)| json!({ "mandate_id": mandate.mandate_id, "why": why }));
    let stopped: Vec<_> = agent.stops.iter().map(ToString::to_string).collect();
    let mandates: Vec<_> = agent.plan.grants.iter().map(grant).collect();
    let revoke: Vec<_> = agent.plan.to_revoke.iter().map(mandate).collect();
    json!({
        "agent_id": agent.plan.agent.agent_id,
        "name": agent.name,
        "differs": agent.has_changes(),
        "stopped": stopped,
        "mandates": mandates,
        "revoke": revoke,
        "left_alone": unmanaged.collect::<Vec<_>>(),
    })
}
