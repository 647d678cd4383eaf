use axum::Form;
use axum::response::Response;
use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{
    Amount, ConsentPolicy, Mandate, MandateFlaw, MandateStatus, PolicyAction, PolicyRules,
    RELEASE_ACTION,
};
use maud::{Markup, html};
use serde_json::{Map, json};

use super::extract::{Fields, SignedInVisit};
use super::widgets::{
    badge, button, field, form, hidden, irreversible, optional, person_name, select, table, text,
    time, value,
};
use crate::domain::agents::AgentRow;
use crate::domain::mandates::MandateChange;
use crate::domain::{Refusal, Result, Tenant};

const HERE: &str = "/governance";

pub(super) async fn page(visit: SignedInVisit) -> Response {
    visit.page("Governance", |tenant| {
        let mandates = tenant.data.mandates.iter().rev().map(|it| tenant.mandate_view(it));
        let mandates = mandates.map(|mandate| mandate_row(&visit, tenant, &mandate));
        let agents = tenant.data.agents.iter().rev().map(|agent| agent_row(&visit, agent));
        let policies = tenant.consent_policies().into_iter().map(|policy| policy_row(&visit, policy));
        Ok(html! {
            h2 { "Mandates" }
            (table(
                &["Mandate", "Status", "Covers", "Limits", "Change"],
                mandates,
                "No mandates. `mandaitor setup` creates one.",
            ))
            h2 { "Agents" }
            (table(&["Agent", "Status", "Bound to", "Change"], agents, "No agents."))
            h2 { "Consent policies" }
            p .muted {
                "They settle requests that applications raise, never an execution's approval. The first that matches applies."
            }
            (table(
                &["Priority", "Name", "Action", "Filters", "Change"],
                policies,
                "No policies, so every request waits for a person.",
            ))
            (form(&visit, HERE, "create-policy", html! {
                (field("Name", "name", ""))
                (select("Action", "effect", PolicyAction::KNOWN, "REQUIRE_APPROVAL"))
                (field("Tool pattern", "pattern", ""))
                (field("Up to amount", "amount", ""))
                (field("Currency", "currency", ""))
                button { "Add policy" }
            }))
            h2 { "Kill switch" }
            (irreversible(
                "Use the kill switch",
                "It revokes every active and suspended mandate for good, and ends every waiting approval.",
                form(&visit, HERE, "kill", html! {
                    label .wide { "Reason" input name="reason" required; }
                    button .danger { "Revoke everything" }
                }),
            ))
        })
    })
}

pub(super) async fn act(visit: SignedInVisit, Form(form): Form<Fields>) -> Response {
    let id = form.text("id");
    let result = visit.tenant.run(|tenant| {
        let mut change =
            |change, said| tenant.change_mandate(&visit.allowed()?, id, change, None).map(|_| said);
        let enabled = |enabled: bool| Map::from_iter([("enabled".to_owned(), enabled.into())]);
        match form.text("action") {
            "suspend" => change(MandateChange::Suspend, "The mandate is suspended."),
            "reactivate" => change(MandateChange::Reactivate, "The mandate is active again."),
            "revoke" => change(MandateChange::Revoke, "The mandate is revoked."),
            "approve" => {
                tenant.approve_mandate(&visit.allowed()?, id).map(|_| "The mandate is approved.")
            }
            "suspend-agent" => {
                tenant.suspend_agent(&visit.allowed()?, id, true).map(|_| "The agent is suspended.")
            }
            "reactivate-agent" => tenant
                .suspend_agent(&visit.allowed()?, id, false)
                .map(|_| "The agent is active again."),
            "create-policy" => tenant
                .create_consent_policy(&visit.allowed()?, new_policy(&form)?)
                .map(|_| "The policy is added."),
            "enable-policy" => tenant
                .update_consent_policy(&visit.allowed()?, id, enabled(true))
                .map(|_| "The policy is enabled."),
            "disable-policy" => tenant
                .update_consent_policy(&visit.allowed()?, id, enabled(false))
                .map(|_| "The policy is disabled."),
            "delete-policy" => tenant
                .delete_consent_policy(&visit.allowed()?, id)
                .map(|()| "The policy is deleted."),
            "kill" => tenant
                .kill_switch(&visit.allowed()?, form.text("reason"))
                .map(|_| "Every mandate is revoked."),
            _ => Err(Refusal::not_found("action")),
        }
    });
    visit.done(HERE, result)
}

fn new_policy(form: &Fields) -> Result<PolicyRules> {
    Ok(build!(PolicyRules {
        name: form.owned("name"),
        action: Some(form.choice("effect")?),
        trusted_tool_patterns: form.owned("pattern").map(|pattern| vec![pattern]),
        max_auto_amount: form.parsed("amount")?.map(Amount),
        max_auto_currency: form.owned("currency"),
    }))
}

fn mandate_row(visit: &SignedInVisit, tenant: &Tenant, mandate: &Mandate) -> Markup {
    let id = &mandate.mandate_id;
    let limits = mandate.limits();
    let flaws = mandate
        .flaws(RELEASE_ACTION, tenant.now)
        .into_iter()
        .filter(|it| !matches!(it, MandateFlaw::NotActive(_)));
    let delegate = tenant
        .data
        .agents
        .iter()
        .find(|agent| mandate.is_delegated_to(&agent.did))
        .map(|agent| &agent.name);
    html! {
        td {
            code { (id) }
            br;
            "for " (optional(delegate.or(mandate.delegate.as_ref().map(|it| &it.subject_id))))
        }
        td {
            @if let Some(status) = &mandate.status { (badge(status)) }
            @for flaw in flaws { p .flaw { (text(&flaw.to_string())) } }
        }
        td {
            @for pattern in mandate.actions().iter().chain(mandate.resources()) {
                code { (text(pattern)) } br;
            }
        }
        td {
            "Denies above " (optional(limits.max_amount)) br;
            "Asks " (person_name(tenant, &limits.approver)) " above " (optional(limits.approval_above))
            @if limits.require_mfa { br; "Requires MFA" }
            @if let Some(end) = limits.expires_at { br; "Until " (time(end)) }
        }
        td {
            @match &mandate.status {
                Some(MandateStatus::PendingApproval) => (button(visit, HERE, "approve", id, "Approve")),
                Some(MandateStatus::Active) => (button(visit, HERE, "suspend", id, "Suspend")),
                Some(MandateStatus::Suspended) => (button(visit, HERE, "reactivate", id, "Reactivate")),
                _ => {}
            }
            @if mandate.status != Some(MandateStatus::Revoked) {
                (irreversible("Revoke", "This cannot be undone.", form(visit, HERE, "revoke", html! {
                    (hidden("id", id)) button .danger { "Revoke" }
                })))
            }
        }
    }
}

fn agent_row(visit: &SignedInVisit, agent: &AgentRow) -> Markup {
    let (status, action, label) = if agent.suspended {
        ("SUSPENDED", "reactivate-agent", "Reactivate")
    } else {
        ("ACTIVE", "suspend-agent", "Suspend")
    };
    html! {
        td { (text(&agent.name)) br; code .muted { (agent.did) } }
        td { (badge(status)) }
        td { @for id in &agent.mandate_ids { code { (id) } br; } }
        td { (button(visit, HERE, action, &agent.agent_id, label)) }
    }
}

fn policy_row(
    visit: &SignedInVisit,
    ConsentPolicy { policy_id, rules, .. }: &ConsentPolicy,
) -> Markup {
    let filters = json!(build!(PolicyRules {
        name: None,
        description: None,
        action: None,
        enabled: None,
        priority: None,
        ..rules.clone()
    }));
    let (action, label) = if rules.enabled == Some(true) {
        ("disable-policy", "Disable")
    } else {
        ("enable-policy", "Enable")
    };
    html! {
        td .number { (optional(rules.priority)) }
        td { (optional(rules.name.as_ref())) @if rules.enabled != Some(true) { " " (badge("DISABLED")) } }
        td { code { (optional(rules.action.as_ref())) } }
        td {
            @for (name, filter) in filters.as_object().into_iter().flatten() {
                code { (name) } " " (value(filter)) br;
            }
        }
        td {
            .row {
                (button(visit, HERE, action, policy_id, label))
                (button(visit, HERE, "delete-policy", policy_id, "Delete"))
            }
        }
    }
}
