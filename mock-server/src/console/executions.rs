//! The Executions page, which lists the tenant's executions and filters them by state, requisition
//! or id. `execution` has the page for a single one.

use axum::response::Response;
use mandaitor_sdk::internal::format_money;
use mandaitor_sdk::model::ExecutionState;
use maud::html;

use super::context::SignedInContext;
use super::widgets::{badge, filter, live, optional, paged, table, time};
use crate::domain::execution::ExecutionRow;

pub(super) async fn page(context: SignedInContext) -> Response {
    let query = &context.query;
    let state = query.get("state").map(ExecutionState::from).filter(ExecutionState::is_known);
    let search = query.text("find");
    let if_empty = match search {
        "" => "No executions here yet. Send one from the lab.",
        _ => "There is no such execution.",
    };
    context.page("Executions", |tenant| {
        let matches_search = |(_, row): &(u64, &ExecutionRow)| {
            row.requisition.starts_with(search.trim_start_matches('0'))
                || row.execution_id.eq_ignore_ascii_case(search)
        };
        let (page, pager) = match &state {
            Some(state) => paged(&context, "from", |from| tenant.executions_in_state(state, from).filter(matches_search)),
            None => paged(&context, "from", |from| tenant.data.executions.range(..=from).rev().filter(matches_search)),
        };
        let rows = page.into_iter().map(|row| html! {
            td { a href=(context.link(&format!("/executions/{}", row.execution_id))) { (row.requisition) } }
            td .number { (optional(row.latest_reading().map(|read| format_money(&read.amount)))) }
            td { (badge(row.state())) }
            td { code { (row.state_reason()) } }
            td { (optional(tenant.agent_ref(row).name)) }
            td { (time(row.created_at)) }
        });
        Ok(html! {
            (filter(&context, "Find a requisition by its first digits, or an execution by its id", "find"))
            nav .filters aria-label="Filter by state" {
                a href=(context.link("/executions")) aria-current=[state.is_none().then_some("true")] { "All" }
                @for known in ExecutionState::KNOWN {
                    a href=(context.link(&format!("/executions?state={known}")))
                        aria-current=[(query.text("state") == *known).then_some("true")] { (known) }
                }
            }
            (live("list", html! {
                (table(
                    &["Requisition", "Amount", "State", "Reason", "Agent", "Requested"],
                    rows,
                    if_empty,
                ))
                (pager)
            }))
        })
    })
}
