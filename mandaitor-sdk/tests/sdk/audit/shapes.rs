//! A service whose hashes and events are not the mock's is unchecked, and never invalid.

use mandaitor_sdk::receipt::Check;

use super::*;

async fn assert_unchecked(mut files: Files, checks: &[Check]) -> Audit {
    let audit = files.audit().await;
    assert!(audit.exceptions().next().is_none(), "{:#?}", Vec::from_iter(audit.exceptions()));
    assert_eq!(Vec::from_iter(audit.unallowed()), checks);
    assert!(!audit.passes());
    for check in checks {
        files.auditor = files.auditor.allow_unchecked(*check);
    }
    assert!(files.audit().await.passes());
    audit
}

fn hash_in_another_way(files: &mut Files) {
    for (index, event) in files.file(EVENTS).iter_mut().enumerate() {
        event["previous_hash"] = "GENESIS".into();
        event["event_hash"] = format!("{index:064x}").into();
    }
    files.mend_manifest();
}

fn word_in_another_way(event: &mut Value) {
    let event_type = event["event_type"].as_str().unwrap().to_owned();
    event["event_type"] = event_type.replace("EXECUTION_", "RUN_").into();
    event["payload"] = json!({ "details": event["payload"].take() });
}

#[tokio::test]
async fn hashes_of_an_unknown_recipe() {
    let mut files = Files::of_sound_history().await;
    hash_in_another_way(&mut files);
    assert_unchecked(files, &[Check::Chain]).await;
}

#[tokio::test]
async fn one_event_of_an_unknown_type_hides_no_exception() {
    let mut files = Files::of_sound_history().await;
    files.event("AGENT_REGISTERED", 0)["event_type"] = "SOMETHING_NEW".into();
    files.rehash();
    assert_eq!(
        assert_unchecked(files.clone(), &[Check::Events]).await.count(Standing::Verified),
        3
    );
    files.file(PROOFS).remove(1);
    assert_eq!(files.reasons().await, ["RECEIPT_MISSING"].into());
}

#[tokio::test]
async fn each_type_of_event_with_an_unknown_payload() {
    let mut sound = Files::of_sound_history().await;
    let types =
        sound.file(EVENTS).iter().map(|event| event["event_type"].as_str().unwrap().to_owned());
    for event_type in BTreeSet::from_iter(types)
        .iter()
        .filter(|it| it.starts_with("EXECUTION_") || it.starts_with("CONSENT_"))
    {
        let mut files = sound.clone();
        files
            .file(EVENTS)
            .iter_mut()
            .filter(|it| it["event_type"] == **event_type)
            .for_each(word_in_another_way);
        files.rehash();
        assert_unchecked(files, &[Check::Events]).await;
    }
}

#[tokio::test]
async fn a_mandate_whose_limits_cannot_be_read() {
    let mut files = Files::of_sound_history().await;
    files.file(MANDATES)[0]["constraints"] = json!(["max_amount"]);
    assert_eq!(assert_unchecked(files, &[Check::Mandates]).await.count(Standing::Unchecked), 3);
}

#[tokio::test]
async fn such_a_service_is_exported_from_its_packs_and_its_list() {
    let (_server, mock) = sound_history().await;
    let mut files = Files::export(&mock, mock.admin(), Period::default()).await;
    files.file(EVENTS).iter_mut().for_each(word_in_another_way);
    hash_in_another_way(&mut files);
    let stub = Stub::bare().await;
    let [tenant, mandate] =
        [&mock.fixture().tenant_id, mock.fixture().mandate_id.as_deref().unwrap()];
    for (route, list, file) in [
        ("/events".to_owned(), "events", EVENTS),
        ("/mandates".to_owned(), "items", MANDATES),
        (format!("/tenants/{tenant}/executions"), "items", EXECUTIONS),
        (format!("/mandates/{mandate}/evidence-pack"), "proof_tokens", PROOFS),
    ] {
        let pretty = format!("{:#}", json!({ list: files.file(file) }));
        stub.on("GET", &route, wiremock::ResponseTemplate::new(200).set_body_string(pretty)).await;
    }
    let exported = Files::export(&mock, stub.person_of(tenant), Period::default()).await;
    assert_eq!(exported.rows[PROOFS], files.rows[PROOFS]);
    assert_eq!(assert_unchecked(exported, &[Check::Chain, Check::Events]).await.rows.len(), 7);
}
