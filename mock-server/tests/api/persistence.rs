//! Tests the mock's data folder: restarts, crashes, damaged files and permissions.

use mandaitor_mock_server::{Behavior, MockError, MockServer};
use mandaitor_sdk::model::*;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_restart_goes_on_where_the_last_run_stopped() {
    let folder = tempfile::tempdir().unwrap();
    let start = || MockServer::builder().data_dir(folder.path()).start();
    let rig = Rig::on(start().unwrap());
    assert!(matches!(start(), Err(MockError::DataDirInUse(_))));

    rig.ask("10000125").await;
    rig.reset().unwrap();
    rig.advance(HOUR).unwrap();
    rig.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let keyed = ToolRequest::release("10000123");
    let done = rig.agent.request_execution(&keyed).await.unwrap().execution;
    let waiting = rig.ask("10000124").await;
    let mut rules = PolicyRules::default();
    rules.name = Some("p".into());
    rules.action = Some(PolicyAction::AutoReject);
    rig.admin().create_consent_policy(&rules).await.unwrap();
    rig.configure(|it| it.write_delay_ms = 3_600_000).unwrap();
    let in_flight = [rig.ask("10000127").await, rig.ask("1").await];
    let other = rig.server.empty_tenant().unwrap().fixture().tenant_id.clone();
    let state = async |rig: &Rig| {
        let admin = rig.admin();
        let lists = (
            admin.mandates().all().await.unwrap(),
            admin.agents().all().await.unwrap(),
            admin.consent_policies().await.unwrap().items,
        );
        json!([
            rig.fixture(),
            rig.read(&done).await,
            rig.approver().pending_consents().await.unwrap().items,
            lists,
            rig.writes().unwrap(),
            rig.mail().unwrap(),
            rig.requisitions().unwrap()
        ])
    };
    let before = state(&rig).await;
    let agent = rig.agent.clone();
    drop(rig);

    let rig = Rig { server: start().unwrap(), agent };
    assert_eq!(state(&rig).await, before);
    assert!(rig.server.tenant(&other).is_ok());
    assert_eq!(rig.standing(&in_flight[0]).await, "SUCCEEDED RESOLVED_BY_READ_BACK");
    assert_eq!(rig.standing(&in_flight[1]).await, "UNKNOWN TRANSPORT_ERROR");
    let replayed = rig.skipping_time().agent().request_execution(&keyed).await.unwrap();
    assert!(
        replayed.replayed && rig.verifier().verify_execution(&replayed.execution).await.is_ok()
    );
    rig.advance(HOUR * 24).unwrap();
    assert_eq!(rig.standing(&waiting).await, "DENIED APPROVAL_EXPIRED");
    assert_eq!(rig.writes().unwrap().len(), 3);
    assert_unbroken(&rig.admin().events().all().await.unwrap());
}

#[test]
fn a_file_that_is_not_a_mocks_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mock.redb");
    let contents = "something else".repeat(1000);
    std::fs::write(&path, &contents).unwrap();
    assert!(matches!(
        MockServer::builder().data_dir(folder.path()).start(),
        Err(MockError::DataDirDamaged { .. })
    ));
    assert_eq!(std::fs::read_to_string(path).unwrap(), contents);
}

#[test]
fn a_kill_while_the_folder_is_created_leaves_one_that_starts() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mock.redb.new"), [0; 8192]).unwrap();
    MockServer::builder().data_dir(folder.path()).start().unwrap();
}

#[tokio::test]
async fn a_zeroed_page_is_harmless_or_named_as_damage() {
    const PAGE: usize = 4096;
    let folder = tempfile::tempdir().unwrap();
    let start = || MockServer::builder().data_dir(folder.path()).start();
    let done = Rig::on(start().unwrap()).ask("10000125").await;
    let path = folder.path().join("mock.redb");
    let whole = std::fs::read(&path).unwrap();
    let used = whole.chunks(PAGE).enumerate().filter(|(_, page)| page.iter().any(|&it| it != 0));
    let mut refused = 0;
    for (index, _) in used {
        let mut damaged = whole.clone();
        damaged[index * PAGE..][..PAGE].fill(0);
        std::fs::write(&path, damaged).unwrap();
        match start() {
            Err(MockError::DataDirDamaged { .. }) => refused += 1,
            started => assert_eq!(Rig::on(started.unwrap()).standing(&done).await, standing(&done)),
        }
    }
    assert!(refused > 0);
}

#[cfg(unix)]
#[test]
fn the_file_that_holds_its_keys_is_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let _server = MockServer::builder().data_dir(folder.path()).start().unwrap();
    let mode = folder.path().join("mock.redb").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}
