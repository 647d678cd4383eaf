//! A folder that cannot be written, is locked, or holds what cannot be read.

use std::fs::{self, File};

use super::*;

impl Rig {
    /// Overwrites the file of the intent that waits for an approval, beside a sound one.
    async fn spoil_one(&self, contents: &str) -> String {
        self.ask(release(NEEDS_APPROVAL)).await;
        let id = self.entries().await.remove(0).intent_id;
        self.ask(release(RELEASED_AT_ONCE)).await;
        fs::write(self.folder().join(format!("{id}.json")), contents).unwrap();
        id
    }
}

#[tokio::test]
async fn a_journal_that_cannot_be_written_stops_the_request_before_anything_is_sent() {
    let (_server, mock) = skipping_mock();
    let file = tempfile::NamedTempFile::new().unwrap();
    let agent = mock.agent_builder().journal(Journal::new(file.path())).build().unwrap();
    let error = agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert!(error.to_string().contains("MANDAITOR_JOURNAL") && !error.may_have_been_taken());
    assert_eq!(mock.log(), []);
}

#[tokio::test]
async fn a_request_with_an_own_key_needs_the_journal_too() {
    let rig = Rig::in_a_folder().await;
    fs::write(rig.folder(), "a file, not a folder").unwrap();
    let own = release(RELEASED_AT_ONCE).idempotency_key("step-0001");
    let error = rig.agent().execute(&own).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Journal(JournalError::Io { .. })));
    assert_eq!(rig.posts(), 0);
}

#[tokio::test]
async fn reading_and_checking_create_nothing() {
    let rig = Rig::in_a_folder().await;
    rig.journal().check().await.unwrap();
    rig.agent().resume("exe_0").await.unwrap_err();
    assert_eq!(rig.entries().await, []);
    assert_eq!(fs::read_dir(rig.home.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn another_processs_lock_is_waited_for_until_the_deadline() {
    let rig = Rig::in_a_folder().await;
    rig.ask(release(ABOVE_THE_LIMIT)).await;
    let lock = File::open(rig.folder().join("lock")).unwrap();
    lock.lock().unwrap();
    let wait = Wait::default().timeout(Duration::from_millis(1));
    let error = rig.agent().execute_with(&release(RELEASED_AT_ONCE), &wait).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Journal(JournalError::Busy { .. })));
    assert!(!error.may_have_been_taken());
    assert_eq!(rig.posts(), 1);
    assert_eq!(error.next_step(), NextStep::Retry { at: None });
}

#[tokio::test]
async fn a_damaged_entry_stops_its_own_intent() {
    let rig = Rig::in_a_folder().await;
    rig.spoil_one("{").await;
    let error = rig.agent().execute(&release(NEEDS_APPROVAL)).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Journal(JournalError::Damaged { .. })));
    assert!(error.may_have_been_taken());
}

#[tokio::test]
async fn a_damaged_entry_is_named_beside_the_rest_and_can_be_removed() {
    let rig = Rig::in_a_folder().await;
    let id = rig.spoil_one("").await;
    let entries = rig.journal().entries().await.unwrap();
    assert_eq!(entries.readable.len(), 1);
    assert_eq!(entries.damaged[0].id, id);
    assert!(!rig.journal().forget_damaged(&entries.readable[0].intent_id).await.unwrap());
    assert!(rig.journal().forget_damaged(&id).await.unwrap());
    assert_eq!(rig.ask(release(NEEDS_APPROVAL)).await.origin, Origin::New);
}

#[tokio::test]
async fn an_entry_of_a_later_release_is_neither_used_nor_removed() {
    let rig = Rig::in_a_folder().await;
    let id = rig.spoil_one(r#"{ "format": 4 }"#).await;
    let error = rig.agent().execute(&release(NEEDS_APPROVAL)).await.unwrap_err();
    assert!(error.to_string().contains("newer release"));
    assert!(!rig.journal().forget_damaged(&id).await.unwrap());
}

#[tokio::test]
async fn a_folder_of_a_later_release_is_refused_whole() {
    let rig = Rig::in_a_folder().await;
    rig.ask(release(NEEDS_APPROVAL)).await;
    fs::write(rig.folder().join("format.json"), r#"{ "format": 4 }"#).unwrap();
    let error = rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert!(error.to_string().contains("newer release"));
    assert!(rig.journal().check().await.is_err());
}

#[tokio::test]
async fn listing_what_is_open_reads_no_history() {
    let rig = Rig::in_a_folder().await;
    rig.ask(release(RELEASED_AT_ONCE)).await;
    let closed = rig.entries().await.remove(0).intent_id;
    rig.ask(release(NEEDS_APPROVAL)).await;
    let path = rig.folder().join("history").join(format!("{closed}.json"));
    fs::write(&path, "{").unwrap();

    let open = rig.journal().open_entries().await.unwrap();
    assert_eq!(open.readable.len(), 1);
    assert_eq!(open.damaged.len(), 0);
    let error = rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    assert_eq!(rig.journal().entries().await.unwrap().damaged[0].id, closed);
    assert!(rig.journal().forget_damaged(&closed).await.unwrap());
    assert!(!path.exists());
}

#[tokio::test]
async fn an_intent_that_a_kill_left_outside_the_history_is_still_replayed() {
    let rig = Rig::in_a_folder().await;
    rig.ask(release(RELEASED_AT_ONCE)).await;
    let name = format!("{}.json", rig.entries().await[0].intent_id);
    fs::rename(rig.folder().join("history").join(&name), rig.folder().join(&name)).unwrap();

    assert_eq!(rig.journal().open_entries().await.unwrap().readable, []);
    assert_eq!(rig.entries().await.len(), 1);
    rig.ask(release(RELEASED_AT_ONCE)).await;
    assert_eq!(rig.posts(), 1);
}

#[tokio::test]
async fn the_attribute_files_of_macos_are_no_entries() {
    let (_server, mock) = skipping_mock();
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::new(folder.path());
    let agent = mock.agent_builder().journal(journal.clone()).build().unwrap();
    agent.enqueue(&release(NEEDS_APPROVAL)).await.unwrap();
    let id = journal.entries().await.unwrap().readable.remove(0).intent_id;
    fs::write(folder.path().join(format!("._{id}.json")), b"\0\x05\x16\x07").unwrap();
    let entries = journal.entries().await.unwrap();
    assert_eq!(entries.readable.len(), 1);
    assert_eq!(entries.damaged.len(), 0);
}
