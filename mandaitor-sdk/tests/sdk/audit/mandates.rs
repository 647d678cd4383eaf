//! A write is judged by its mandate as it stood at the dispatch, whenever that mandate last changed.

use super::*;

/// An export of a period with one release. Before the period, the mandate was suspended and
/// reactivated.
async fn release_after_a_suspension() -> Files {
    let (_server, mock) = skipping_mock();
    let mandate_id = mock.fixture().mandate_id.clone().unwrap();
    mock.admin().suspend_mandate(&mandate_id).await.unwrap();
    mock.admin().reactivate_mandate(&mandate_id).await.unwrap();
    request(&mock, ABOVE_THE_LIMIT).await;
    let since = pass_time(&mock);
    request(&mock, RELEASED_AT_ONCE).await;
    Files::export(&mock, mock.api_key(), Period::new(since, None)).await
}

fn as_format_1(files: &mut Files) {
    files.rows.remove(MANDATE_EVENTS);
    files.file(MANIFEST)[0]["format"] = 1.into();
}

#[tokio::test]
async fn the_changes_from_before_the_period_go_along() {
    let audit = release_after_a_suspension().await.audit().await;
    assert!(audit.passes(), "{audit:#?}");
    let changes = &audit.mandates[0].changes;
    assert_eq!(
        Vec::from_iter(changes.iter().map(|change| &change.event_type)),
        ["MANDATE_CREATED", "MANDATE_SUSPENDED", "MANDATE_REACTIVATED"]
    );
    assert!(changes.iter().all(|change| change.by.is_some()));
}

#[tokio::test]
async fn a_mandate_that_was_out_of_force_before_the_period_allows_no_write_in_it() {
    let mut files = release_after_a_suspension().await;
    files.file(MANDATE_EVENTS).pop();
    assert_eq!(files.reasons().await, ["OUTSIDE_MANDATE"].into());
}

#[tokio::test]
async fn in_format_1_the_mandates_own_status_shows_an_earlier_revocation() {
    let mut files = release_after_a_suspension().await;
    as_format_1(&mut files);
    assert!(files.audit().await.passes());
    files.file(MANDATES)[0]["status"] = "REVOKED".into();
    assert_eq!(files.reasons().await, ["OUTSIDE_MANDATE"].into());
    files.file(MANDATES)[0]["updated_at"] = "2099-01-01T00:00:00Z".into();
    assert!(files.audit().await.passes());
}

#[tokio::test]
async fn in_format_1_a_later_reactivation_shows_an_earlier_suspension() {
    let mut files = release_after_a_suspension().await;
    let mut reactivation = files.file(MANDATE_EVENTS).pop().unwrap();
    as_format_1(&mut files);
    reactivation["timestamp"] = files.file(EVENTS).last().unwrap()["timestamp"].clone();
    files.file(EVENTS).push(reactivation);
    files.rehash();
    assert_eq!(files.reasons().await, ["OUTSIDE_MANDATE"].into());
}

#[tokio::test]
async fn an_earlier_change_is_checked_like_any_event() {
    let sound = release_after_a_suspension().await;
    let mut changed = sound.clone();
    changed.file(MANDATE_EVENTS)[1]["actor"]["subject_id"] = "cognito:other".into();
    assert_eq!(changed.reasons().await, ["HASH_MISMATCH"].into());

    let mut of_an_execution = sound.clone();
    let mut event = with(of_an_execution.file(EVENTS)[0].clone(), "/event_id", "evt_other");
    recompute_hash(&mut event);
    of_an_execution.file(MANDATE_EVENTS).push(event);
    assert_eq!(of_an_execution.reasons().await, ["MALFORMED"].into());
}
