//! What an export holds, and how its executions stand.

use mandaitor_sdk::audit::{ExportError, Strength};
use mandaitor_sdk::model::{NewResolution, ResolvedAs};

use super::*;

#[tokio::test]
async fn a_sound_history_passes_with_or_without_the_list() {
    use Standing::{NotWritten, Pending, Verified};
    let (_server, mock) = sound_history().await;
    for (client, list) in
        [(mock.admin(), Strength::Consistent), (mock.api_key(), Strength::Unchecked)]
    {
        let audit = Files::export(&mock, client, Period::default()).await.audit().await;
        assert!(audit.passes() && audit.unchecked.is_empty(), "{audit:#?}");
        let found = Vec::from_iter(audit.rows.iter().map(|row| row.standing));
        assert_eq!(
            found,
            [Verified, Verified, NotWritten, Verified, NotWritten, NotWritten, Pending]
        );
        assert_eq!(
            audit.assurances().iter().find(|it| it.fact.contains("list")).unwrap().strength,
            list
        );
    }
}

#[tokio::test]
async fn a_write_that_no_receipt_covers_is_an_exception() {
    let (_server, mock) = skipping_mock();
    for (number, declared) in
        [("1", None), ("2", Some(ResolvedAs::Succeeded)), ("3", Some(ResolvedAs::Failed))]
    {
        mock.edit_requisition(number, Behavior::AcknowledgedNotVisible).unwrap();
        let id = request(&mock, number).await.execution_id;
        if let Some(outcome) = declared {
            mock.admin()
                .resolve_execution(&id, &NewResolution::new(outcome, "Looked"))
                .await
                .unwrap();
        }
    }
    for client in [mock.admin(), mock.api_key()] {
        let audit = Files::export(&mock, client, Period::default()).await.audit().await;
        let reasons = Vec::from_iter(audit.exceptions().map(|it| it.problem.code()));
        assert_eq!(reasons, ["NO_RECEIPT", "RECEIPT_MISSING", "NO_RECEIPT"]);
    }
}

#[tokio::test]
async fn a_period_holds_what_was_open_in_it_from_its_first_event_to_its_last() {
    let (_server, mock) = skipping_mock();
    for (number, amount) in
        [("1", "1"), ("2", "20000"), ("3", "1"), ("4", "1"), ("5", "20000"), ("6", "1"), ("7", "1")]
    {
        mock.edit_requisition(number, eur(amount)).unwrap();
    }
    request(&mock, "1").await;
    let from_before = request(&mock, "2").await;
    request(&mock, "3").await;
    let since = pass_time(&mock);
    approve(&mock, &from_before).await;
    request(&mock, "4").await;
    let until_after = request(&mock, "5").await;
    let until = pass_time(&mock);
    request(&mock, "6").await;
    approve(&mock, &until_after).await;
    request(&mock, "7").await;

    let mut files = Files::export(&mock, mock.admin(), Period::new(since, until)).await;
    let audit = files.audit().await;
    assert!(audit.passes(), "{audit:#?}");
    assert_eq!(standings(&audit), ["2", "4", "5"].map(|record| (record, Standing::Verified)));
    assert_eq!(audit.outside_the_period, 2);
    let events = files.file(EVENTS);
    assert_eq!(events[0]["payload"]["execution_id"], from_before.execution_id);
    assert_eq!(events.last().unwrap()["payload"]["execution_id"], until_after.execution_id);
    files.file(EVENTS).remove(0);
    assert_eq!(files.reasons().await, ["TRAIL_CUT"].into());
}

#[tokio::test]
async fn an_exception_from_before_the_period_cannot_be_cut_off() {
    let (_server, mock) = skipping_mock();
    mock.edit_requisition("1", Behavior::Inconclusive).unwrap();
    request(&mock, "1").await;
    mock.admin().revoke_mandate(mock.fixture().mandate_id.as_ref().unwrap()).await.unwrap();
    mock.advance(HOUR).unwrap();
    let period = Period::new(Some(mock.now().unwrap()), None);
    let mut files = Files::export(&mock, mock.api_key(), period).await;
    assert_eq!(files.reasons().await, ["NO_RECEIPT"].into());
    files.file(EVENTS).retain(|event| event["event_type"] == "MANDATE_REVOKED");
    files.file(PROOFS).clear();
    assert_eq!(files.reasons().await, ["TRAIL_CUT"].into());
}

#[tokio::test]
async fn a_quiet_period_passes_with_no_rows() {
    let (_server, mock) = skipping_mock();
    request(&mock, RELEASED_AT_ONCE).await;
    mock.advance(HOUR).unwrap();
    let audit = Files::export(&mock, mock.admin(), Period::new(Some(mock.now().unwrap()), None))
        .await
        .audit()
        .await;
    assert!(audit.passes() && audit.rows.is_empty() && audit.events == 1, "{audit:#?}");
}

#[tokio::test]
async fn work_in_flight_and_changes_past_the_head_are_pending() {
    let (_server, mock) = skipping_mock();
    mock.configure(|it| it.write_delay_ms = 30_000).unwrap();
    mock.agent().request_execution(&release(RELEASED_AT_ONCE)).await.unwrap();
    let waiting = request(&mock, NEEDS_APPROVAL).await;
    let mut files = Files::export(&mock, mock.admin(), Period::default()).await;
    // The list is read after the trail, by when both have been written.
    approve(&mock, &waiting).await;
    mock.advance(Duration::from_secs(40)).unwrap();
    let mut later = Files::export(&mock, mock.admin(), Period::default()).await;
    assert!(later.file(EXECUTIONS).iter().all(|it| it["state"] == "SUCCEEDED"));
    for list in [files.file(EXECUTIONS).clone(), later.file(EXECUTIONS).clone()] {
        *files.file(EXECUTIONS) = list;
        let audit = files.audit().await;
        assert!(audit.passes() && audit.count(Standing::Pending) == 2, "{audit:#?}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn exports_pass_while_an_agent_works() {
    let server = MockServer::start().await.unwrap();
    server.configure(|it| it.rate_limit_per_minute = None).unwrap();
    for number in 1..=90 {
        server.edit_requisition(&number.to_string(), eur("1")).unwrap();
    }
    let agent = server.agent();
    let work = tokio::spawn(async move {
        for number in 1..=90 {
            agent.request_execution(&release(&number.to_string())).await.unwrap();
        }
    });
    loop {
        let is_last = work.is_finished();
        let audit = Files::export(&server, server.admin(), Period::default()).await.audit().await;
        assert!(audit.passes(), "{:#?}", Vec::from_iter(audit.exceptions()));
        if is_last {
            break assert_eq!(audit.rows.len(), 90);
        }
    }
}

#[tokio::test]
async fn an_export_is_whole_or_absent_and_replaces_nothing() {
    let stub = Stub::start().await;
    stub.on("GET", "/events", answer(200, json!({ "events": [{ "event_id": "evt_1" }] }))).await;
    let parent = tempfile::tempdir().unwrap();
    let exporter = Exporter::new(stub.person(), stub.verifier());
    let failed = exporter.export(Period::default(), parent.path().join("export")).await;
    assert!(matches!(failed, Err(ExportError::Call(_))), "{failed:?}");
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);

    std::fs::write(parent.path().join("notes.txt"), "mine").unwrap();
    let refused = exporter.export(Period::default(), parent.path()).await;
    assert!(matches!(refused, Err(ExportError::NotEmpty(_))), "{refused:?}");
}

#[tokio::test]
async fn a_period_that_is_not_over_is_neither_exported_nor_passed() {
    let (_server, mock) = sound_history().await;
    let in_a_quarter = mock.now().unwrap() + 90 * 24 * HOUR;
    let folder = tempfile::tempdir().unwrap();
    let exporter = Exporter::new(mock.admin(), mock.verifier());
    let refused = exporter.export(Period::new(None, Some(in_a_quarter)), folder.path()).await;
    assert!(matches!(refused, Err(ExportError::PeriodNotOver(_))), "{refused:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let mut files = Files::export(&mock, mock.admin(), Period::default()).await;
    files.file(MANIFEST)[0]["period"]["until"] = json!(in_a_quarter);
    assert_eq!(files.reasons().await, ["PERIOD_NOT_OVER"].into());
}

#[tokio::test]
async fn only_the_apis_own_refusal_leaves_the_list_out() {
    let of_the_api = answer(403, json!({ "error": "FORBIDDEN", "message": "No" }));
    let of_a_gateway =
        wiremock::ResponseTemplate::new(403).set_body_raw("<h1>No</h1>", "text/html");
    for (refusal, is_exported) in [(of_the_api, true), (of_a_gateway, false)] {
        let stub = Stub::start().await;
        stub.on("GET", "/events", answer(200, json!({ "events": [] }))).await;
        stub.on("GET", "/mandates", answer(200, json!({ "items": [] }))).await;
        stub.on("GET", "/tenants/tnt_1/executions", refusal).await;
        let folder = tempfile::tempdir().unwrap();
        let exporter = Exporter::new(stub.person_of("tnt_1"), stub.verifier());
        let exported = exporter.export(Period::default(), folder.path()).await;
        assert_eq!(exported.is_ok(), is_exported, "{exported:?}");
    }
}
