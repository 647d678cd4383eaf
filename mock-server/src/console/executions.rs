use axum::response::Response;
use mandaitor_sdk::internal::grouped;
use mandaitor_sdk::model::ExecutionState;
use maud::html;

use super::context::SignedInVisit;
use super::widgets::{badge, filter, live, optional, paged, table, time};
use crate::domain::execution::ExecutionRow;

pub(super) async fn page(visit: SignedInVisit) -> Response {
    let query = &visit.query;
    let state = query.get("state").map(ExecutionState::from).filter(ExecutionState::is_known);
    let wanted = query.text("find");
    let if_empty = match wanted {
        "" => "No executions here yet. Send one from the lab.",
        _ => "There is no such execution.",
    };
    visit.page("Executions", |tenant| {
        let is_found = |(_, row): &(u64, &ExecutionRow)| {
            row.requisition.starts_with(wanted.trim_start_matches('0'))
                || row.execution_id.eq_ignore_ascii_case(wanted)
        };
        let (page, pager) = match &state {
            Some(state) => paged(&visit, "from", |from| tenant.executions_in(state, from).filter(is_found)),
            None => paged(&visit, "from", |from| tenant.data.executions.range(..=from).rev().filter(is_found)),
        };
        let rows = page.into_iter().map(|row| html! {
            td { a href=(visit.link(&format!("/executions/{}", row.execution_id))) { (row.requisition) } }
            td .number { (optional(row.latest_reading().map(|read| grouped(&read.amount)))) }
            td { (badge(row.state())) }
            td { code { (row.state_reason()) } }
            td { (optional(tenant.agent_of(row).name)) }
            td { (time(row.created_at)) }
        });
        Ok(html! {
            (filter(&visit, "Find a requisition by its first digits, or an execution by its id", "find"))
            nav .filters aria-label="Filter by state" {
                a href=(visit.link("/executions")) aria-current=[state.is_none().then_some("true")] { "All" }
                @for known in ExecutionState::KNOWN {
                    a href=(visit.link(&format!("/executions?state={known}")))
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
