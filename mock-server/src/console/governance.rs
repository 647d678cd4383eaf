//! Mandates, agents and the kill switch.

use axum::Form;
use axum::response::Response;
use mandaitor_sdk::internal::grouped;
use mandaitor_sdk::model::{Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION};
use maud::{Markup, html};

use super::context::{SignedInVisit, Visit};
use super::form_data::Fields;
use super::policies;
use super::widgets::{badge, live, optional, paged, person_name, table, text, time};
use crate::domain::agents::AgentRow;
use crate::domain::caller::{MandatesWrite, TenantWrite};
use crate::domain::mandates::MandateChange;
use crate::domain::{Refusal, Result, Tenant};

const HERE: &str = "/governance";
const MOST_NAMED: usize = 5;

pub(super) async fn page(visit: SignedInVisit) -> Response {
    visit.page("Governance", |tenant| {
        let (mandates, mandates_pager) = paged(&visit, "mandates", |from| tenant.data.mandates.range(..=from).rev());
        let mandates = mandates.into_iter().map(|it| mandate_row(&visit, tenant, &tenant.mandate_view(it)));
        let (agents, agents_pager) = paged(&visit, "agents", |from| tenant.data.agents.range(..=from).rev());
        let agents = agents.into_iter().map(|agent| agent_row(&visit, agent));
        let kill = || visit.form(HERE, "kill", "", |inputs| html! {
            (inputs.prose("Reason", "reason", true))
            (inputs.confirmation(
                "Use the kill switch",
                "It revokes every active and suspended mandate for good, and ends every request that waits for a person.",
                "Revoke them",
            ))
        });
        Ok(html! {
            (visit.who_may::<MandatesWrite>("change mandates or agents"))
            h2 { "Mandates" }
            (live("mandates", html! {
                (table(&["Mandate", "Status", "Covers", "Limits", "Change"], mandates, "No mandates. `mandaitor setup` creates one."))
                (mandates_pager)
            }))
            h2 { "Agents" }
            (live("agents", html! { (table(&["Agent", "Status", "Bound to", "Change"], agents, "No agents.")) (agents_pager) }))
            (policies::section(&visit, tenant))
            h2 { "Kill switch" }
            (visit.who_may::<TenantWrite>("use the kill switch"))
            (visit.only_for::<TenantWrite>(kill))
        })
    })
}

pub(super) async fn act(visit: Visit, Form(form): Form<Fields>) -> Response {
    if form.text("action") == "kill" {
        return visit.submit(&form, |tenant| kill(&visit, tenant, form.text("reason"))).await;
    }
    let id = form.text("id");
    let act = |tenant: &mut Tenant| {
        let mut change =
            |change, said| tenant.change_mandate(&visit.allowed()?, id, change, None).map(|_| said);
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
            _ => Err(Refusal::not_found("action")),
        }
    };
    visit.submit(&form, act).await
}

fn kill(visit: &Visit, tenant: &mut Tenant, reason: &str) -> Result<String> {
    let revoked = tenant.kill_switch(&visit.allowed()?, reason)?.revoked_count.unwrap_or_default();
    let left =
        tenant.data.mandates.iter().map(|stored| tenant.mandate_view(stored)).filter_map(|it| {
            let status = it.status.filter(|status| *status != MandateStatus::Revoked)?;
            Some(format!("{} is {status}", it.mandate_id))
        });
    let left = Vec::from_iter(left);
    let rest = match left.len() {
        0 => "No other is left.".to_owned(),
        count => {
            let named = left[..count.min(MOST_NAMED)].join(", ");
            let more = if count > MOST_NAMED { ", and more" } else { "" };
            format!("Not revoked: {count} ({named}{more}). Revoke those one by one.")
        }
    };
    Ok(format!("Mandates revoked: {revoked}. {rest}"))
}

fn mandate_row(visit: &Visit, tenant: &Tenant, mandate: &Mandate) -> Markup {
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
            "Denies above " (optional(limits.max_amount.as_ref().map(grouped))) br;
            "Asks " (person_name(tenant, &limits.approver)) " above " (optional(limits.approval_above.as_ref().map(grouped)))
            @if limits.require_mfa { br; "Requires MFA" }
            @if let Some(end) = limits.expires_at { br; "Until " (time(end)) }
        }
        td { (visit.only_for::<MandatesWrite>(|| mandate_forms(visit, mandate))) }
    }
}

fn mandate_forms(visit: &Visit, mandate: &Mandate) -> Markup {
    let id = &mandate.mandate_id;
    html! {
        @match &mandate.status {
            Some(MandateStatus::PendingApproval) => (visit.button(HERE, "approve", id, "Approve")),
            Some(MandateStatus::Active) => (visit.button(HERE, "suspend", id, "Suspend")),
            Some(MandateStatus::Suspended) => (visit.button(HERE, "reactivate", id, "Reactivate")),
            _ => {}
        }
        @if mandate.status != Some(MandateStatus::Revoked) {
            (visit.form(HERE, "revoke", id, |inputs| inputs.confirmation("Revoke", "This cannot be undone.", "Revoke")))
        }
    }
}

fn agent_row(visit: &Visit, agent: &AgentRow) -> Markup {
    let (status, action, label) = if agent.suspended {
        ("SUSPENDED", "reactivate-agent", "Reactivate")
    } else {
        ("ACTIVE", "suspend-agent", "Suspend")
    };
    html! {
        td { (text(&agent.name)) br; code .muted { (agent.did) } }
        td { (badge(status)) }
        td { @for id in &agent.mandate_ids { code { (id) } br; } }
        td { (visit.only_for::<MandatesWrite>(|| visit.button(HERE, action, &agent.agent_id, label))) }
    }
}
