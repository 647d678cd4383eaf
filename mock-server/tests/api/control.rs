//! The control routes, against what the Rust handle sees.

use mandaitor_sdk::model::RELEASE_TOOL;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

async fn control(rig: &Rig, method: Method, route: &str, body: Value) -> (u16, Value) {
    let path = format!("/_mock/tenants/{}/{route}", rig.fixture().tenant_id);
    send(rig.http(method, &path).body(body.to_string())).await
}

async fn items(rig: &Rig, route: &str) -> Value {
    control(rig, Method::GET, route, json!({})).await.1["items"].take()
}

#[tokio::test]
async fn the_default_fixture_is_served() {
    let rig = Rig::new();
    assert_eq!(send(rig.http(Method::GET, "/_mock/fixture")).await.1, json!(rig.fixture()));
}

#[tokio::test]
async fn an_empty_tenant_is_created() {
    let rig = Rig::new();
    let (_, empty) = send(rig.http(Method::POST, "/_mock/tenants").body(r#"{"empty":true}"#)).await;
    let tenant = rig.server.tenant(empty["tenant_id"].as_str().unwrap()).unwrap();
    assert!(empty["agent"].is_null() && tenant.fixture().agent.is_none());
}

#[tokio::test]
async fn an_edited_requisition_decides_the_outcome_and_the_lists_show_it() {
    let rig = Rig::new();
    let edit = json!({ "plant": "1000", "amount": eur("20000"), "behavior": "refuse" });
    assert_eq!(control(&rig, Method::PUT, "requisitions/010000123", edit).await.1["version"], 2);
    let id = rig.approve(&rig.ask("10000123").await).await.unwrap().execution_id;
    let write = json!({ "execution_id": id, "purchase_requisition": "10000123", "applied": false });
    assert_eq!(items(&rig, "writes").await, json!([write]));
    assert_eq!(items(&rig, "mail").await[0]["to"], "approver@example.com");
    assert_eq!(items(&rig, "log").await, json!(rig.log()));
}

#[tokio::test]
async fn a_patch_changes_only_the_settings_that_it_names() {
    let rig = Rig::new();
    let patch = json!({ "rate_limit_per_minute": null });
    let (_, settings) = control(&rig, Method::PATCH, "settings", patch).await;
    assert!(settings["rate_limit_per_minute"].is_null() && settings["approvals_per_day"] == 20);
}

#[tokio::test]
async fn a_fault_is_armed_and_disarmed() {
    let rig = Rig::new();
    for (times, armed) in [(3, 1), (0, 0)] {
        let fault = json!({ "kind": "audit_unavailable", "times": times });
        assert_eq!(control(&rig, Method::POST, "faults", fault).await.1["count"], armed);
    }
    assert_eq!(rig.outcome("10000123").await, "SUCCEEDED CONFIRMED");
}

#[tokio::test]
async fn the_clock_is_advanced() {
    let rig = Rig::new();
    control(&rig, Method::POST, "clock", json!({ "advance_seconds": 3600 })).await;
    assert!(rig.now().unwrap() > jiff::Timestamp::now() + HOUR - MINUTE);
}

#[tokio::test]
async fn a_bad_body_is_refused() {
    let rig = Rig::new();
    for (method, route, body) in [
        (Method::POST, "clock", json!({ "advance_seconds": -1 })),
        (Method::POST, "clock", json!({ "advance_seconds": 1e18 })),
        (Method::PATCH, "settings", json!({ "hold_write": true })),
        (Method::POST, "faults", json!({ "kind": "fire" })),
        (Method::PUT, "requisitions/1", json!({ "plant": "1/2" })),
    ] {
        assert_eq!(control(&rig, method, route, body).await.0, 400, "{route}");
    }
}

#[tokio::test]
async fn the_clock_goes_100_years_ahead_at_most() {
    let rig = Rig::new();
    let year = HOUR * 24 * 365;
    rig.advance(year * 100).unwrap();
    assert!(rig.advance(year).unwrap_err().to_string().contains("100 years"));
}

#[tokio::test]
async fn a_reset_restores_the_records_and_the_clock_under_the_same_credentials() {
    let rig = Rig::new();
    assert_eq!(rig.outcome("10000123").await, "SUCCEEDED CONFIRMED");
    rig.advance(HOUR).unwrap();
    assert_eq!(control(&rig, Method::POST, "reset", json!({})).await.1, json!(rig.fixture()));
    assert!(rig.writes().unwrap().is_empty());
    assert!(rig.now().unwrap() < jiff::Timestamp::now() + MINUTE);
    assert_eq!(rig.outcome("10000123").await, "SUCCEEDED CONFIRMED");
}

#[tokio::test]
async fn a_reset_restores_the_administrators_role() {
    let rig = Rig::new();
    let demoted = json!({ "role": "viewer", "subject_id": rig.fixture().admin.subject_id });
    assert!(control(&rig, Method::POST, "people", demoted).await.1["token"].is_string());
    control(&rig, Method::POST, "reset", json!({})).await;
    rig.admin().disable_tool(RELEASE_TOOL).await.unwrap();
}
