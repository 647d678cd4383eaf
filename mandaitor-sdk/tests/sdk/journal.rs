use std::time::Duration;

use futures_util::future::join_all;
use mandaitor_mock_server::{Behavior, Fault, FaultKind, MockServer, MockTenant};
use mandaitor_sdk::*;
use tempfile::TempDir;

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

struct Rig {
    _server: MockServer,
    mock: MockTenant,
    clock: Clock,
    folder: TempDir,
}

impl Rig {
    fn new() -> Self {
        let (_server, mock) = skipping_mock();
        let moved = mock.clone();
        let clock = Clock::skipping(move |jump| _ = moved.advance(jump).unwrap());
        Self { _server, mock, clock, folder: TempDir::new().unwrap() }
    }

    fn journal(&self) -> Journal {
        Journal::new(self.folder.path().join("journal"))
    }

    /// As a new process would be: nothing is shared but the folder.
    fn agent(&self) -> AgentClient {
        self.mock
            .agent_builder()
            .connection(self.mock.connection().clock(self.clock.clone()))
            .journal(self.journal())
            .build()
            .unwrap()
    }

    async fn ask(&self, number: &str) -> (String, Origin, StateReason) {
        let outcome = self
            .agent()
            .execute(&release(number).purpose(format!("reworded {}", fastrand::u64(..))))
            .await
            .unwrap();
        (
            outcome.execution().execution_id.clone(),
            outcome.origin(),
            outcome.execution().state_reason.clone(),
        )
    }

    async fn fail(&self, number: &str, fault: FaultKind) -> Error {
        self.mock.arm(Fault::times(fault, 5)).unwrap();
        self.agent().execute(&release(number)).await.unwrap_err()
    }

    fn entries(&self) -> usize {
        self.journal().entries().unwrap().len()
    }
}

#[tokio::test]
async fn an_open_intent_is_resumed_however_it_is_worded() {
    let rig = Rig::new();
    rig.mock.edit_requisition("10000123", Behavior::Inconclusive).unwrap();
    for number in ["10000124", "10000123"] {
        let (id, ..) = rig.ask(number).await;
        assert!(
            matches!(rig.ask(&format!("00{number}")).await, (same, Origin::Resumed { .. }, _) if same == id)
        );
    }
    assert_eq!(calls(&rig.mock, "POST", "/v1/executions"), 2);
}

#[tokio::test]
async fn callers_at_the_same_time_share_one_execution() {
    let rig = Rig::new();
    let asked = join_all((0..10).map(|_| rig.ask("10000123"))).await;
    assert!(
        asked.iter().all(|(id, _, reason)| *id == asked[0].0 && *reason == StateReason::Confirmed)
    );
}

#[tokio::test]
async fn a_success_and_a_rejection_are_replayed_for_a_day() {
    let rig = Rig::new();
    let (rejected, ..) = rig.ask("10000124").await;
    rig.mock.approver().decide(&rejected, &ApprovalDecision::reject()).await.unwrap();
    let first = [rig.ask("10000123").await, rig.ask("10000124").await];
    rig.clock.sleep(DAY - Duration::from_secs(60)).await;
    for (number, (id, ..)) in ["10000123", "10000124"].into_iter().zip(&first) {
        assert!(matches!(rig.ask(number).await, (same, Origin::Replayed { .. }, _) if same == *id));
    }
    rig.clock.sleep(Duration::from_secs(61)).await;
    assert!(matches!(rig.ask("10000123").await, (_, Origin::New, StateReason::PreconditionFailed)));
    assert!(matches!(rig.ask("10000124").await, (_, Origin::New, StateReason::ApprovalRequired)));
}

#[tokio::test]
async fn any_other_ending_frees_the_intent_once_it_has_been_reported() {
    let rig = Rig::new();
    for number in ["10000125", "10000128"] {
        assert_ne!(rig.ask(number).await.0, rig.ask(number).await.0);
    }
    rig.ask("10000124").await;
    rig.clock.sleep(DAY).await;
    assert!(matches!(
        rig.ask("10000124").await,
        (_, Origin::Resumed { .. }, StateReason::ApprovalExpired)
    ));
    let (second, ..) = rig.ask("10000124").await;
    rig.clock.sleep(DAY).await;
    assert!(matches!(rig.agent().resume(&second).await.unwrap(), Outcome::Denied(_)));
    assert!(matches!(rig.ask("10000124").await, (_, Origin::New, _)));
}

#[tokio::test]
async fn a_refusal_ends_an_intent_only_if_no_attempt_went_unanswered() {
    let rig = Rig::new();
    assert!(!rig.fail("10000123", FaultKind::TargetUnavailable).await.may_have_been_taken());
    assert_eq!(rig.entries(), 0);

    let lost = rig.fail("10000123", FaultKind::DropResponse).await;
    let refused = rig.fail("10000123", FaultKind::RateLimited).await;
    assert!(refused.may_have_been_taken() && refused.idempotency_key() == lost.idempotency_key());
    assert!(matches!(
        rig.ask("10000123").await,
        (_, Origin::Resumed { .. }, StateReason::Confirmed)
    ));
    assert_eq!(rig.mock.admin().executions(None).all().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_lapsed_key_and_a_vanished_execution_are_not_sent_again() {
    let rig = Rig::new();
    rig.fail("10000123", FaultKind::DropRequest).await;
    rig.clock.sleep(DAY).await;
    rig.ask("10000124").await;
    rig.mock.reset().unwrap();
    let agent = rig.agent();
    let [lapsed, gone] =
        [agent.execute(&release("10000123")).await, agent.execute(&release("10000124")).await]
            .map(Result::unwrap_err);
    assert!(matches!(lapsed.kind(), ErrorKind::Journal(JournalError::KeyLapsed { .. })));
    assert!(matches!(gone.kind(), ErrorKind::Journal(JournalError::ExecutionGone { .. })));
    assert_eq!(calls(&rig.mock, "POST", "/v1/executions"), 0);

    assert!(matches!(
        agent.execute_afresh(&release("10000123"), &Wait::default()).await.unwrap(),
        Outcome::Succeeded(_)
    ));
    assert_eq!(
        rig.journal().entries().unwrap().iter().filter(|entry| entry.replaced_at.is_some()).count(),
        1
    );
    assert_eq!(
        rig.journal()
            .forget(|entry| entry.state == Some(ExecutionState::AwaitingApproval))
            .unwrap(),
        1
    );
    assert!(matches!(rig.ask("10000124").await, (_, Origin::New, _)));
}

#[tokio::test]
async fn a_fresh_start_that_is_refused_leaves_the_open_intent_in_place() {
    let rig = Rig::new();
    let (id, ..) = rig.ask("10000124").await;
    let refused = release("10000124").tool_version(9);
    rig.agent().execute_afresh(&refused, &Wait::default()).await.unwrap_err();
    assert!(matches!(rig.ask("10000124").await, (same, Origin::Resumed { .. }, _) if same == id));
    rig.clock.sleep(DAY).await;
    assert!(matches!(rig.agent().resume(&id).await.unwrap(), Outcome::Denied(_)));
    assert_eq!(rig.entries(), 0);
}

#[tokio::test]
async fn a_journal_that_cannot_be_used_stops_the_request_unless_the_key_is_the_callers() {
    let rig = Rig::new();
    std::fs::write(rig.folder.path().join("journal"), "a file, not a folder").unwrap();
    let error = rig.agent().execute(&release("10000123")).await.unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Journal(JournalError::Io { .. }))
            && rig.mock.log().is_empty()
    );
    let own = release("10000123").idempotency_key("step-0001");
    assert_eq!(rig.agent().execute(&own).await.unwrap().origin(), Origin::New);
    assert_eq!(rig.agent().execute(&own).await.unwrap().origin(), Origin::KnownKey);
}

#[tokio::test]
async fn a_damaged_or_newer_entry_stops_its_intent() {
    let rig = Rig::new();
    rig.ask("10000124").await;
    let path =
        rig.folder.path().join(format!("journal/{}.json", rig.journal().entries().unwrap()[0].id));
    for (contents, said) in [("{", "damaged"), (r#"{ "format": 2 }"#, "newer release")] {
        std::fs::write(&path, contents).unwrap();
        assert!(
            rig.agent().execute(&release("10000124")).await.unwrap_err().to_string().contains(said)
        );
    }
}

#[tokio::test]
async fn old_entries_go_unless_they_may_stand_for_a_write() {
    let rig = Rig::new();
    rig.mock.edit_requisition("1", Behavior::Inconclusive).unwrap();
    for number in ["1", "10000123", "10000124"] {
        rig.ask(number).await;
    }
    rig.fail("10000127", FaultKind::DropRequest).await;
    for (days, left) in [(2, 3), (29, 2)] {
        rig.clock.sleep(DAY * days).await;
        rig.agent().execute(&release("10000125")).await.ok();
        assert_eq!(rig.entries(), left);
    }
}

#[tokio::test]
async fn an_entry_in_format_1_still_opens() {
    let rig = Rig::new();
    let stored = r#"{ "format": 1, "id": "ab", "base_url": "https://api.mandaitor.io/v1", "agent_did": "did:a",
        "request": { "tool": "t", "arguments": { "n": "1" }, "idempotency_key": "key-0001", "key_is_generated": true },
        "asked_at": "2027-01-02T10:00:00Z", "unanswered": 1, "execution_id": "exe_1", "state": "UNKNOWN", "ended_at": null, "replaced_at": null, "replaces": null }"#;
    files::replace_private(&rig.folder.path().join("journal/ab.json"), stored.as_bytes()).unwrap();
    let entry = rig.journal().entries().unwrap().remove(0);
    assert_eq!(
        serde_json::json!(entry),
        serde_json::from_str::<serde_json::Value>(stored).unwrap()
    );
}
