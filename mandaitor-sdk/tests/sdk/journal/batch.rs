//! A list that is run again, with and without its journal.

use std::collections::BTreeMap;

use futures_util::{FutureExt, StreamExt};
use mandaitor_sdk::model::{NewResolution, ResolvedAs};

use super::*;

type Ended = BTreeMap<String, Result<Outcome>>;

impl Rig {
    pub fn batch(&self) -> Batch {
        Batch::new(self.home.path().join("out"))
    }

    pub async fn start_list(&self, batch: Batch, numbers: &[&str]) -> Result<Outcomes> {
        let requests = Vec::from_iter(numbers.iter().map(|number| release(number)));
        batch.run(&self.agent(), requests, &Wait::default()).await
    }

    async fn run_list(&self, batch: Batch, numbers: &[&str]) -> Ended {
        let by_number = |(request, result): (ToolRequest, _)| {
            (request.arguments()["purchase_requisition"].as_str().unwrap().to_owned(), result)
        };
        self.start_list(batch, numbers).await.unwrap().map(by_number).collect().await
    }

    pub async fn run_one(&self, number: &str) -> Result<Outcome> {
        self.run_list(self.batch(), &[number]).await.remove(number).unwrap()
    }

    fn edit_row(&self, number: &str, edit: impl FnOnce(String) -> String) {
        let file = self.batch().file_of(&release(number));
        std::fs::write(&file, edit(std::fs::read_to_string(&file).unwrap())).unwrap();
    }
}

fn newly_asked(ended: &Ended) -> Vec<&str> {
    let is_new = |result: &Result<Outcome>| result.as_ref().unwrap().origin() == Origin::New;
    ended.iter().filter(|(_, result)| is_new(result)).map(|(number, _)| number.as_str()).collect()
}

#[tokio::test]
async fn a_week_later_only_retry_asks_again_and_only_for_failures_and_denials() {
    for is_journal_lost in [false, true] {
        let rig = Rig::start().await;
        rig.mock.edit_requisition("2", eur("20000")).unwrap();
        rig.mock.edit_requisition("3", Behavior::Inconclusive).unwrap();
        let list =
            [STAYS_UNKNOWN, "2", "3", RELEASED_AT_ONCE, NEEDS_APPROVAL, ABOVE_THE_LIMIT, FAILS];
        let first = rig.run_list(rig.batch(), &list).await;
        let id = |number: &str| &first[number].as_ref().unwrap().execution().execution_id;
        rig.mock.approver().decide(id("2"), &ApprovalDecision::reject()).await.unwrap();
        let seen = NewResolution::new(ResolvedAs::Succeeded, "Looked");
        rig.mock.admin().resolve_execution(id("3"), &seen).await.unwrap();
        for (retries, asked) in
            [(false, &[][..]), (true, &[NEEDS_APPROVAL, ABOVE_THE_LIMIT, FAILS])]
        {
            rig.mock.advance(DAY * 7).unwrap();
            if is_journal_lost {
                rig.place.wipe();
            }
            let posts = rig.posts();
            assert_eq!(newly_asked(&rig.run_list(rig.batch().retry(retries), &list).await), asked);
            assert_eq!(rig.posts() - posts, asked.len());
        }
    }
}

#[tokio::test]
async fn a_retry_keeps_the_receipt_of_the_failure_before_it() {
    let rig = Rig::start().await;
    let receipt = rig.run_one(FAILS).await.unwrap().execution().receipt.clone().unwrap();
    rig.mock.edit_requisition(FAILS, Behavior::Normal).unwrap();
    let again = rig.run_list(rig.batch().retry(true), &[FAILS]).await;
    assert!(matches!(again[FAILS], Ok(Outcome::Succeeded(_))));
    assert!(
        std::fs::read_to_string(rig.batch().file_of(&release(FAILS))).unwrap().contains(&receipt)
    );
}

#[tokio::test]
async fn a_row_that_the_approval_limit_stopped_is_asked_again_on_the_next_day() {
    let rig = Rig::start().await;
    rig.mock.configure(|it| it.approvals_per_day = 0).unwrap();
    let NextStep::AskAgain { at: Some(midnight) } =
        rig.run_one(NEEDS_APPROVAL).await.unwrap().next_step()
    else {
        panic!("it was not stopped")
    };
    rig.mock.configure(|it| it.approvals_per_day = 1).unwrap();
    assert!(
        newly_asked(&rig.run_list(rig.batch().retry(true), &[NEEDS_APPROVAL]).await).is_empty()
    );
    rig.mock.advance(midnight.duration_since(rig.mock.now().unwrap()).unsigned_abs()).unwrap();
    assert!(matches!(rig.run_one(NEEDS_APPROVAL).await, Ok(Outcome::AwaitingApproval(_))));
}

#[tokio::test]
async fn an_ending_that_another_call_reported_is_still_the_rows() {
    let rig = Rig::start().await;
    let waiting = rig.run_one(NEEDS_APPROVAL).await.unwrap();
    rig.mock.advance(DAY * 2).unwrap();
    let _ = rig.agent().resume(&waiting.execution().execution_id).await.unwrap();
    assert!(matches!(rig.run_one(NEEDS_APPROVAL).await, Ok(Outcome::Denied(_))));
    assert_eq!(rig.posts(), 1);
}

#[tokio::test]
async fn a_row_joins_what_the_journal_holds_open_and_keeps_it() {
    let rig = Rig::start().await;
    let unknown = rig.ask(release(STAYS_UNKNOWN)).await;
    for _ in 0..2 {
        assert_eq!(
            rig.run_one(STAYS_UNKNOWN).await.unwrap().execution().execution_id,
            id(&unknown)
        );
        rig.place.wipe();
    }
}

#[tokio::test]
async fn a_run_that_dies_with_its_request_on_the_wire_is_found_by_the_folder_alone() {
    for (later, lapses) in [(HOUR, false), (DAY * 7, true)] {
        let rig = Rig::start().await;
        rig.script([Mishap::Hang { forwarded: true }]);
        let mut outcomes = rig.start_list(rig.batch(), &[STAYS_UNKNOWN]).await.unwrap();
        tokio::select! {
            ended = outcomes.next() => panic!("{ended:?}"),
            () = rig.gateway.hung.notified() => drop(outcomes),
        }
        rig.place.wipe();
        rig.mock.advance(later).unwrap();
        match rig
            .run_list(rig.batch().retry(true), &[STAYS_UNKNOWN])
            .await
            .remove(STAYS_UNKNOWN)
            .unwrap()
        {
            Ok(outcome) => assert!(!lapses && matches!(outcome, Outcome::Unknown(_))),
            Err(error) => assert!(lapses && has_lapsed(&error), "{error}"),
        }
        assert_eq!((rig.executions(), rig.posts()), (1, if lapses { 1 } else { 2 }));
    }
}

#[tokio::test]
async fn a_row_that_was_only_refused_is_sent_a_week_later() {
    let rig = Rig::start().await;
    rig.mock.configure(|it| it.rate_limit_per_minute = Some(0)).unwrap();
    assert!(!rig.run_one(RELEASED_AT_ONCE).await.unwrap_err().may_have_been_taken());
    rig.mock.configure(|it| it.rate_limit_per_minute = None).unwrap();
    rig.mock.advance(DAY * 7).unwrap();
    assert!(matches!(rig.run_one(RELEASED_AT_ONCE).await, Ok(Outcome::Succeeded(_))));
}

#[tokio::test]
async fn a_row_that_cannot_be_recorded_is_not_sent() {
    let rig = Rig::start().await;
    let mut outcomes = rig.start_list(rig.batch(), &[RELEASED_AT_ONCE]).await.unwrap();
    std::fs::remove_dir(rig.home.path().join("out/.mandaitor/staging")).unwrap();
    let error = outcomes.next().await.unwrap().1.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Batch(BatchError::Io { .. })), "{error}");
    assert_eq!(
        (rig.posts(), rig.entries().await.len(), error.may_have_been_taken()),
        (0, 0, false)
    );
}

#[tokio::test]
async fn a_file_that_was_changed_is_neither_believed_nor_a_reason_to_ask_again() {
    let edits: [fn(String) -> String; 5] = [
        |_| String::new(),
        |text| text[..200].to_owned(),
        |text| text.replace("\"RELEASED\"", "\"OTHER\""),
        |text| text.replace("SUCCEEDED", "FAILED"),
        |text| text.replace(RELEASED_AT_ONCE, "7"),
    ];
    for edit in edits {
        let rig = Rig::start().await;
        let _ = rig.run_one(RELEASED_AT_ONCE).await.unwrap();
        rig.edit_row(RELEASED_AT_ONCE, edit);
        rig.place.wipe();
        let ended =
            rig.run_list(rig.batch().retry(true), &[RELEASED_AT_ONCE, ABOVE_THE_LIMIT]).await;
        let error = ended[RELEASED_AT_ONCE].as_ref().unwrap_err();
        assert!(error.may_have_been_taken() && error.next_step() == NextStep::TellAPerson);
        assert_eq!((ended[ABOVE_THE_LIMIT].is_ok(), rig.posts()), (true, 2));
    }
}

#[tokio::test]
async fn a_folder_that_is_in_use_or_another_agents_or_newer_stops_the_whole_run() {
    let rig = Rig::start().await;
    let refusal =
        async || rig.start_list(rig.batch(), &["7", FAILS]).await.unwrap_err().to_string();
    let _ = rig.run_one(FAILS).await.unwrap();
    let running = rig.start_list(rig.batch(), &[FAILS]).await.unwrap();
    assert!(refusal().await.contains("another run"));
    drop(running);
    rig.edit_row(FAILS, |text| text.replace("\"agent_did\":\"", "\"agent_did\":\"x"));
    assert!(refusal().await.contains("another folder"));
    rig.edit_row(FAILS, |text| text.replace("\"format\":1", "\"format\":2"));
    assert!(refusal().await.contains("newer release"));
    assert_eq!(rig.posts(), 1);
}

#[tokio::test]
async fn two_spellings_of_one_record_are_one_row() {
    let rig = Rig::start().await;
    assert_eq!(rig.run_list(rig.batch(), &[FAILS, "0010000128"]).await.len(), 1);
    assert!(newly_asked(&rig.run_list(rig.batch(), &["0010000128"]).await).is_empty());
}

#[tokio::test]
async fn a_row_takes_on_a_success_or_rejection_that_came_after_it_was_listed() {
    let rig = Rig::start().await;
    let list = [RELEASED_AT_ONCE, NEEDS_APPROVAL];
    drop(rig.start_list(rig.batch(), &list).await.unwrap());
    let _ = rig.ask(release(RELEASED_AT_ONCE)).await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.mock.approver().decide(id(&waiting), &ApprovalDecision::reject()).await.unwrap();
    let _ = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.mock.advance(DAY * 3).unwrap();
    assert!(newly_asked(&rig.run_list(rig.batch().retry(true), &list).await).is_empty());

    // A list that is made after the replay has ended asks anew, as a single request does.
    let later = Batch::new(rig.home.path().join("later"));
    assert_eq!(newly_asked(&rig.run_list(later, &list).await), list);
}

#[tokio::test]
async fn an_outcome_that_a_dropped_run_had_saved_is_closed_by_the_next() {
    let rig = Rig::start().await;
    let _ = rig.run_one(FAILS).await.unwrap();
    let row = std::fs::read(rig.batch().file_of(&release(FAILS))).unwrap();
    // The journal as it was before the outcome was handed over.
    rig.place.wipe();
    rig.edit_row(FAILS, |text| {
        let mut row: serde_json::Value = serde_json::from_str(&text).unwrap();
        row["batch"]["attempts"][0]["standing"]["taken"]["ending"].take();
        row.to_string()
    });
    rig.gateway.script().reads = [Mishap::DropRequest; EVERY_ATTEMPT].into();
    rig.run_one(FAILS).await.unwrap_err();
    std::fs::write(rig.batch().file_of(&release(FAILS)), row).unwrap();
    assert!(rig.entries().await[0].is_open());

    assert!(matches!(rig.run_one(FAILS).await, Ok(Outcome::Failed(_))));
    assert!(!rig.entries().await[0].is_open());
}

#[tokio::test]
async fn the_time_that_preparing_takes_counts_against_the_timeout() {
    let rig = Rig::start().await;
    let clock = rig.clock.clone();
    let batch = rig.batch().on_prepared(move |_| {
        // The clock skips, so its pause needs no runtime to end.
        let mut pause = std::pin::pin!(clock.sleep(HOUR));
        while pause.as_mut().now_or_never().is_none() {}
    });
    let wait = Wait::default().timeout(HOUR / 2);
    let mut outcomes = batch.run(&rig.agent(), [release(RELEASED_AT_ONCE)], &wait).await.unwrap();
    let error = outcomes.next().await.unwrap().1.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NotSent));
    assert_eq!(rig.posts(), 0);
}

#[tokio::test]
async fn an_own_key_is_refused_on_a_repeated_row_too() {
    let rig = Rig::start().await;
    let requests = [release(FAILS), release(FAILS).idempotency_key("event-4711")];
    let error = rig.batch().run(&rig.agent(), requests, &Wait::default()).await.err().unwrap();
    assert!(error.to_string().contains("idempotency_key"), "{error}");
}
