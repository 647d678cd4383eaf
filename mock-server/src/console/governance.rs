//! The Governance page, which lists and changes mandates and agents, and has the kill switch.
//! `policies` adds the page's section on consent policies.

use axum::Form;
use axum::response::Response;
use mandaitor_sdk::internal::format_money;
use mandaitor_sdk::model::{Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION};
use maud::{Markup, html};

use super::context::{PageContext, SignedInContext};
use super::form_data::FormData;
use super::policies;
use super::widgets::{badge, live, optional, paged, person_name, table, text, time};
use crate::domain::agents::AgentRow;
use crate::domain::caller::{MandatesWrite, TenantWrite};
use crate::domain::mandates::MandateChange;
use crate::domain::{Refusal, Result, Tenant};

const FORM_PATH: &str = "/governance";
const MAX_LISTED_MANDATES: usize = 5;

pub(super) async fn page(context: SignedInContext) -> Response {
    context.page("Governance", |tenant| {
        let (mandates, mandates_pager) = paged(&context, "mandates", |from| tenant.data.mandates.range(..=from).rev());
        let mandates = mandates.into_iter().map(|stored| mandate_row(&context, tenant, &tenant.mandate_view(stored)));
        let (agents, agents_pager) = paged(&context, "agents", |from| tenant.data.agents.range(..=from).rev());
        let agents = agents.into_iter().map(|agent| agent_row(&context, agent));
        let kill_switch_form = || context.form(FORM_PATH, "kill", "", |inputs| html! {
            (inputs.prose("Reason", "reason", true))
            (inputs.confirmation(
                "Use the kill switch",
                "It revokes every active and suspended mandate for good, and ends every request that waits for a person.",
                "Revoke them",
            ))
        });
        Ok(html! {
            (context.role_hint::<MandatesWrite>("change mandates or agents"))
            h2 { "Mandates" }
            (live("mandates", html! {
                (table(&["Mandate", "Status", "Covers", "Limits", "Change"], mandates, "No mandates. `mandaitor setup` creates one."))
                (mandates_pager)
            }))
            h2 { "Agents" }
            (live("agents", html! { (table(&["Agent", "Status", "Bound to", "Change"], agents, "No agents.")) (agents_pager) }))
            (policies::section(&context, tenant))
            h2 { "Kill switch" }
            (context.role_hint::<TenantWrite>("use the kill switch"))
            (context.only_for::<TenantWrite>(kill_switch_form))
        })
    })
}

pub(super) async fn submit(context: PageContext, Form(form): Form<FormData>) -> Response {
    if form.text("action") == "kill" {
        return context
            .submit(&form, |tenant| use_kill_switch(&context, tenant, form.text("reason")))
            .await;
    }
    let id = form.text("id");
    let action = |tenant: &mut Tenant| {
        let mut change = |change, message| {
            tenant.change_mandate(&context.allowed()?, id, change, None).map(|_| message)
        };
        match form.text("action") {
            "suspend" => change(MandateChange::Suspend, "The mandate is suspended."),
            "reactivate" => change(MandateChange::Reactivate, "The mandate is active again."),
            "revoke" => change(MandateChange::Revoke, "The mandate is revoked."),
            "approve" => {
                tenant.approve_mandate(&context.allowed()?, id).map(|_| "The mandate is approved.")
            }
            "suspend-agent" => tenant
                .set_agent_suspended(&context.allowed()?, id, true)
                .map(|_| "The agent is suspended."),
            "reactivate-agent" => tenant
                .set_agent_suspended(&context.allowed()?, id, false)
                .map(|_| "The agent is active again."),
            _ => Err(Refusal::not_found("action")),
        }
    };
    context.submit(&form, action).await
}

/// Uses the kill switch, and returns a message that names the mandates it did not revoke.
fn use_kill_switch(context: &PageContext, tenant: &mut Tenant, reason: &str) -> Result<String> {
    let revoked =
        tenant.kill_switch(&context.allowed()?, reason)?.revoked_count.unwrap_or_default();
    let mut not_revoked = Vec::new();
    for stored in tenant.data.mandates.iter() {
        let mandate = tenant.mandate_view(stored);
        if let Some(status) = mandate.status
            && status != MandateStatus::Revoked
        {
            not_revoked.push(format!("{} is {status}", mandate.mandate_id));
        }
    }
    let rest = match not_revoked.len() {
        0 => "No other is left.".to_owned(),
        count => {
            let named = not_revoked[..count.min(MAX_LISTED_MANDATES)].join(", ");
            let more = if count > MAX_LISTED_MANDATES { ", and more" } else { "" };
            format!("Not revoked: {count} ({named}{more}). Revoke those one by one.")
        }
    };
    Ok(format!("Mandates revoked: {revoked}. {rest}"))
}

fn mandate_row(context: &PageContext, tenant: &Tenant, mandate: &Mandate) -> Markup {
    let id = &mandate.mandate_id;
    let limits = mandate.limits();
    let flaws = mandate
        .flaws(RELEASE_ACTION, tenant.now)
        .into_iter()
        .filter(|flaw| !matches!(flaw, MandateFlaw::NotActive(_)));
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
            "Denies above " (optional(limits.max_amount.as_ref().map(format_money))) br;
            "Asks " (person_name(tenant, &limits.approver)) " above " (optional(limits.approval_above.as_ref().map(format_money)))
            @if limits.require_mfa { br; "Requires MFA" }
            @if let Some(end) = limits.expires_at { br; "Until " (time(end)) }
        }
        td { (context.only_for::<MandatesWrite>(|| mandate_forms(context, mandate))) }
    }
}

fn mandate_forms(context: &PageContext, mandate: &Mandate) -> Markup {
    let id = &mandate.mandate_id;
    html! {
        @match &mandate.status {
            Some(MandateStatus::PendingApproval) => (context.button(FORM_PATH, "approve", id, "Approve")),
            Some(MandateStatus::Active) => (context.button(FORM_PATH, "suspend", id, "Suspend")),
            Some(MandateStatus::Suspended) => (context.button(FORM_PATH, "reactivate", id, "Reactivate")),
            _ => {}
        }
        @if mandate.status != Some(MandateStatus::Revoked) {
            (context.form(FORM_PATH, "revoke", id, |inputs| inputs.confirmation("Revoke", "This cannot be undone.", "Revoke")))
        }
    }
}

fn agent_row(context: &PageContext, agent: &AgentRow) -> Markup {
    let (status, action, label) = if agent.suspended {
        ("SUSPENDED", "reactivate-agent", "Reactivate")
    } else {
        ("ACTIVE", "suspend-agent", "Suspend")
    };
    html! {
        td { (text(&agent.name)) br; code .muted { (agent.did) } }
        td { (badge(status)) }
        td { @for id in &agent.mandate_ids { code { (id) } br; } }
        td { (context.only_for::<MandatesWrite>(|| context.button(FORM_PATH, action, &agent.agent_id, label))) }
    }
}
