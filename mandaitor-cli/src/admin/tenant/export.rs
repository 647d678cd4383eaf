//! `mandaitor tenant export`: prints a tenant file with the mandates that the service has. Whatever
//! the file cannot express becomes a comment in it.

use std::collections::{BTreeMap, BTreeSet};

use mandaitor_sdk::model::{Agent, Mandate, MandateStatus, Money};
use mandaitor_sdk::text::visible;
use serde_json::json;

use super::file::{NO_EXPIRY, NO_LIMIT};
use super::mandate_terms::MandateTerms;
use super::snapshot::Snapshot;
use super::stop::stops_of;
use crate::admin::mandates::marks;
use crate::admin::mandates::view::has_ended;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui;

/// Collects the agents' tables, and the approvers that they refer to.
struct TenantFileBuilder<'a> {
    snapshot: &'a Snapshot,
    /// Each approver's name and subject id, in the order in which they were first needed.
    approvers: Vec<(String, String)>,
    agent_lines: Vec<String>,
}

pub async fn run(context: &Context) -> Result<Exit> {
    let client = context.administrator().await?;
    let snapshot = Snapshot::read(&client).await?;
    let mut builder =
        TenantFileBuilder { snapshot: &snapshot, approvers: Vec::new(), agent_lines: Vec::new() };
    for agent in &snapshot.agents {
        builder.add_agent(agent);
    }
    let mut lines = vec![
        "# After a change, run `mandaitor tenant plan FILE`, and then `mandaitor tenant apply FILE`.".to_owned(),
        format!("tenant = {}", quoted(client.tenant_id()?)),
        String::new(),
        "# To name a deputy, put their subject id here. Their `mandaitor whoami` shows it.".to_owned(),
        "[approvers]".to_owned(),
    ];
    for (name, subject_id) in &builder.approvers {
        let is_bare =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let key = if is_bare { name.clone() } else { quoted(name) };
        lines.push(format!("{key} = {}", quoted(subject_id)));
    }
    lines.extend(builder.agent_lines);
    if context.out.is_json() {
        context.out.json(&json!({ "toml": lines.join("\n") + "\n" }));
    } else {
        context.out.lines(&lines);
    }
    Ok(Exit::Done)
}

impl TenantFileBuilder<'_> {
    fn add_agent(&mut self, agent: &Agent) {
        let name = agent.name.as_deref().unwrap_or(&agent.agent_id);
        self.agent_lines.extend([
            String::new(),
            "[[agents]]".to_owned(),
            format!("name = {}", quoted(name)),
            format!("id = {}", quoted(&agent.agent_id)),
        ]);
        for stop in stops_of(agent, self.snapshot) {
            self.add_note(name, &format!("it is stopped, because {stop}"));
        }
        let mut expressed = Vec::new();
        let mut plants = BTreeSet::new();
        for mandate in self.snapshot.mandates_of(agent).iter().filter(|mandate| !has_ended(mandate))
        {
            let id = &mandate.mandate_id;
            match MandateTerms::from_mandate(mandate) {
                Err(why) => self.add_note(
                    name,
                    &format!("{id} is not in this file and stays as it is, because {why}"),
                ),
                // If the file listed this mandate, applying the file would approve it unreviewed.
                Ok(_) if mandate.status == Some(MandateStatus::PendingApproval) => {
                    self.add_note(
                        name,
                        &format!(
                            "{id} waits for a person's approval, and applying this file revokes it"
                        ),
                    );
                }
                Ok(terms) => {
                    if !terms.plants.is_disjoint(&plants) {
                        self.add_note(
                            name,
                            &format!(
                                "{id} covers a plant of another mandate. Remove one of the two here"
                            ),
                        );
                    }
                    plants.extend(terms.plants.iter().cloned());
                    expressed.push((mandate, terms));
                }
            }
        }
        if expressed.is_empty() {
            self.agent_lines.push("mandates = []".to_owned());
        }
        // Sorting by plant keeps a mandate's place in the file when it is replaced, although the
        // replacement is the newest mandate.
        expressed.sort_by(|(_, one), (_, other)| one.plants.cmp(&other.plants));
        for (mandate, terms) in expressed {
            self.add_mandate(mandate, &terms);
        }
    }

    fn add_mandate(&mut self, mandate: &Mandate, terms: &MandateTerms) {
        let limit = |limit: &Option<Money>| {
            quoted(&limit.as_ref().map_or(NO_LIMIT.to_owned(), Money::to_string))
        };
        let plants: Vec<_> = terms.plants.iter().map(|plant| quoted(plant)).collect();
        let approver = self.name_of_approver(mandate, &terms.approver);
        self.agent_lines.extend([
            String::new(),
            "[[agents.mandates]]".to_owned(),
            format!("plants = [{}]", plants.join(", ")),
            format!("approval_above = {}", limit(&terms.approval_above)),
            format!("max_amount = {}", limit(&terms.max_amount)),
            format!("approver = {}", quoted(&approver)),
            format!("mfa = {}", terms.mfa),
            format!("expires = {}", terms.expires.map_or(quoted(NO_EXPIRY), |end| end.to_string())),
        ]);
    }

    /// Returns the file's name for an approver, and adds it to `approvers`.
    ///
    /// The service knows only subject ids, so this is the name that `apply` stored on this mandate
    /// or on another one. If there is none, or another person has it, a name such as `approver-1`
    /// is used.
    fn name_of_approver(&mut self, mandate: &Mandate, subject_id: &str) -> String {
        let name_on = |mandate: &Mandate| {
            let name = marks::tenant_file_mark(mandate)?.approver;
            (!name.is_empty() && mandate.limits().approver == subject_id).then_some(name)
        };
        let mut others = self.snapshot.mandates.values().flatten().rev();
        let mut name = name_on(mandate).or_else(|| others.find_map(name_on));
        let subject_by_name = BTreeMap::from_iter(self.approvers.iter().cloned());
        let is_free =
            |name: &String| subject_by_name.get(name).is_none_or(|owner| owner == subject_id);
        if !name.as_ref().is_some_and(is_free) {
            name = (1..).map(|number| format!("approver-{number}")).find(is_free);
        }
        let name = name.unwrap_or_default();
        if !subject_by_name.contains_key(&name) {
            self.approvers.push((name.clone(), subject_id.to_owned()));
        }
        name
    }

    /// Adds a note about an agent to the file as a comment, and prints it as a warning too.
    fn add_note(&mut self, agent_name: &str, text: &str) {
        self.agent_lines.push(format!("# Note: {}.", visible(text)));
        ui::warn(&format!("{agent_name}: {text}"));
    }
}

/// Quotes `text` as a TOML string. Invisible characters are escaped, so that none can hide in a
/// terminal or in a review.
fn quoted(text: &str) -> String {
    let mut quoted = "\"".to_owned();
    for character in text.chars() {
        let plain = character.to_string();
        match character {
            '"' | '\\' => quoted += &format!("\\{character}"),
            _ if visible(&plain) != plain => quoted += &format!("\\U{:08X}", u32::from(character)),
            _ => quoted += &plain,
        }
    }
    quoted + "\""
}
