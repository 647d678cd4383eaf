//! An audit held against SAP's own list.

use mandaitor_mock_server::RequisitionEdit;

use super::*;

/// The exceptions, each as its record and its code, and the records that SAP released by itself.
async fn reconciled(files: &Files, in_sap: &[&str]) -> (Vec<String>, Vec<String>) {
    let mut audit = files.audit().await;
    audit.reconcile(in_sap);
    let exceptions = audit.exceptions().map(|exception| {
        let record = exception.row.and_then(|row| row.record.as_deref()).unwrap_or("-");
        format!("{record} {}", exception.problem.code())
    });
    (exceptions.collect(), audit.sap.unwrap().not_through_mandaitor)
}

#[tokio::test]
async fn each_record_is_judged_by_mandaitors_last_word() {
    let (_server, mock) = sound_history().await;
    for client in [mock.admin(), mock.api_key()] {
        let files = Files::export(&mock, client, Period::default()).await;
        let (exceptions, others) =
            reconciled(&files, &["0010000123", NEEDS_APPROVAL, "4", "99", "99"]).await;
        assert_eq!(exceptions, [""; 0]);
        assert_eq!(others, ["4", "99"]);

        let (exceptions, others) =
            reconciled(&files, &[RELEASED_AT_ONCE, ABOVE_THE_LIMIT, FAILS, "2", "3"]).await;
        let mut expected = vec![format!("{NEEDS_APPROVAL} NOT_IN_SAP")];
        expected
            .extend([ABOVE_THE_LIMIT, FAILS, "2", "3"].map(|it| format!("{it} RELEASED_ANYWAY")));
        assert_eq!(exceptions, expected);
        assert_eq!(others, [""; 0]);
    }
}

#[tokio::test]
async fn a_refusal_that_something_later_or_earlier_explains_is_no_exception() {
    let (_server, mock) = skipping_mock();
    // A write that was never sent, and then one that succeeded.
    mock.edit_requisition("1", Behavior::Unreachable).unwrap();
    request(&mock, "1").await;
    mock.edit_requisition("1", Behavior::Normal).unwrap();
    request(&mock, "1").await;
    // Someone had released it in SAP before the agent asked.
    mock.edit_requisition(
        "2",
        serde_json::from_value::<RequisitionEdit>(json!({ "released": true })).unwrap(),
    )
    .unwrap();
    assert_eq!(request(&mock, "2").await.state_reason, StateReason::PreconditionFailed);
    // Mandaitor released it, and denied a second request for want of a mandate.
    request(&mock, RELEASED_AT_ONCE).await;
    mock.admin().revoke_mandate(mock.fixture().mandate_id.as_ref().unwrap()).await.unwrap();
    let again = mock.agent().request_execution(&release(RELEASED_AT_ONCE)).await.unwrap();
    assert_eq!(again.execution.state, ExecutionState::Denied);

    let files = Files::export(&mock, mock.api_key(), Period::default()).await;
    let (exceptions, others) = reconciled(&files, &["1", "2", RELEASED_AT_ONCE]).await;
    assert_eq!(exceptions, [""; 0]);
    assert_eq!(others, ["2"]);
}

#[tokio::test]
async fn a_release_after_the_period_is_not_expected_in_saps_list() {
    let (_server, mock) = skipping_mock();
    let waiting = request(&mock, NEEDS_APPROVAL).await;
    let until = pass_time(&mock);
    approve(&mock, &waiting).await;
    let files = Files::export(&mock, mock.admin(), Period::new(None, until)).await;
    assert_eq!(reconciled(&files, &[]).await.0, [""; 0]);
}

#[tokio::test]
async fn a_denial_whose_reason_is_not_known_is_unchecked() {
    let mut files = Files::of_sound_history().await;
    files.leave_out_the_list();
    for event in files.file(EVENTS) {
        event["payload"].as_object_mut().unwrap().remove("state_reason");
    }
    files.rehash();
    let mut audit = files.audit().await;
    audit.reconcile([RELEASED_AT_ONCE, NEEDS_APPROVAL, ABOVE_THE_LIMIT]);
    assert_eq!(audit.exceptions().count(), 0);
    assert_eq!(Vec::from_iter(audit.unallowed()), [receipt::Check::Events]);
}

#[tokio::test]
async fn asking_again_does_not_hide_a_release_against_a_rejection() {
    let (_server, mock) = skipping_mock();
    mock.reject(&request(&mock, NEEDS_APPROVAL).await.execution_id).unwrap();
    let released: RequisitionEdit = serde_json::from_value(json!({ "released": true })).unwrap();
    mock.edit_requisition(NEEDS_APPROVAL, released).unwrap();
    assert_eq!(request(&mock, NEEDS_APPROVAL).await.state_reason, StateReason::PreconditionFailed);
    let files = Files::export(&mock, mock.admin(), Period::default()).await;
    let (exceptions, _) = reconciled(&files, &[NEEDS_APPROVAL]).await;
    assert_eq!(exceptions, [format!("{NEEDS_APPROVAL} RELEASED_ANYWAY")]);
}

#[tokio::test]
async fn a_rejected_duplicate_does_not_contradict_the_release_that_follows_it() {
    let (_server, mock) = skipping_mock();
    let first = request(&mock, NEEDS_APPROVAL).await;
    mock.reject(&request(&mock, NEEDS_APPROVAL).await.execution_id).unwrap();
    mock.advance(HOUR).unwrap();
    approve(&mock, &first).await;
    let files = Files::export(&mock, mock.admin(), Period::default()).await;
    assert_eq!(reconciled(&files, &[NEEDS_APPROVAL]).await.0, [""; 0]);
}
