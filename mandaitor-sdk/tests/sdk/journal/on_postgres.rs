//! What only a journal in PostgreSQL has to get right.

use futures_util::future::join_all;

use super::*;
use crate::postgres::{new_schema, sql};

async fn rig() -> (Rig, String) {
    let url = new_schema();
    (Rig::at(Place::Schema(url.clone())).await, url)
}

pub fn whole_text(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |cause| cause.source());
    chain.map(|cause| format!("{cause} {cause:?}")).collect()
}

#[tokio::test]
async fn with_the_database_down_nothing_is_sent() {
    let (_server, mock) = skipping_mock();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let journal = Journal::postgres(&format!("postgres://me:hunter2@{closed}/j")).unwrap();
    let agent = mock.agent_builder().journal(journal.clone()).build().unwrap();
    let error = agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert_eq!(error.next_step(), NextStep::Retry { at: None });
    assert_eq!(mock.log().len(), 0);
    assert!(!format!("{} {journal:?}", whole_text(&error)).contains("hunter2"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn workers_create_the_tables_at_the_same_moment_and_only_by_asking() {
    for _ in 0..5 {
        let (rig, url) = rig().await;
        rig.journal().check().await.unwrap();
        assert_eq!(rig.entries().await, []);
        assert_eq!(sql(&url, "SELECT to_regclass('mandaitor_journal')"), "");
        let asked = join_all((0..12).map(|_| rig.ask(release(NEEDS_APPROVAL)))).await;
        assert!(asked.iter().all(|report| id(report) == id(&asked[0])));
        assert_eq!(sql(&url, "SELECT format FROM mandaitor_journal_format"), "1");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_transaction_is_open_while_a_request_is_on_its_way() {
    let (rig, url) = rig().await;
    rig.script([Mishap::Hang { forwarded: true }]);
    let (agent, request) = (rig.agent(), release(RELEASED_AT_ONCE));
    let mut asking = std::pin::pin!(agent.execute(&request));
    tokio::select! {
        ended = &mut asking => panic!("{ended:?}"),
        () = rig.gateway.hung.notified() => {}
    }
    let count =
        "BEGIN; LOCK mandaitor_journal NOWAIT; SELECT count(*) FROM mandaitor_journal; COMMIT";
    assert_eq!(sql(&url, count), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_damaged_row_or_a_newer_format_stops_the_request() {
    let (rig, url) = rig().await;
    let _ = rig.ask(release(STAYS_UNKNOWN)).await;
    let refusal =
        async || rig.agent().execute(&release(STAYS_UNKNOWN)).await.unwrap_err().to_string();
    sql(&url, "UPDATE mandaitor_journal_format SET format = 2");
    assert!(refusal().await.contains("use a newer release"));
    sql(
        &url,
        "UPDATE mandaitor_journal_format SET format = 1; UPDATE mandaitor_journal SET intent = '{'",
    );
    assert!(refusal().await.contains("is damaged"));
    assert_eq!(rig.posts(), 1);
    let damaged = rig.journal().entries().await.unwrap().damaged;
    assert!(rig.journal().forget_damaged(&damaged[0].id).await.unwrap());
    assert_eq!(sql(&url, "SELECT count(*) FROM mandaitor_journal"), "0");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_is_not_trusted_or_that_refuses_is_named_without_the_password() {
    let url = new_schema();
    let (before, after) = url.split_once("sslrootcert=").unwrap();
    let with_the_systems_roots = format!("{before}{}", after.split_once('&').unwrap().1);
    let password = url.split(['@', ':']).nth(2).unwrap();
    for (url, cause) in [
        (with_the_systems_roots, "not from an authority that is trusted"),
        (url.replace("localhost", "127.0.0.1"), "not valid for name"),
        (url.replace(password, &format!("{password}x")), "password authentication failed"),
        (url.replace("search_path%3Dtest", "search_path%3Dnone"), "no schema"),
    ] {
        let error = Journal::postgres(&url).unwrap().check().await.unwrap_err();
        let text = whole_text(&error);
        assert!(
            text.contains(cause) && !text.contains(password) && !error.is_transient(),
            "{text}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_change_is_committed_to_disk_although_the_server_would_not_wait() {
    let (rig, url) = rig().await;
    let _ = rig.ask(release(ABOVE_THE_LIMIT)).await;
    sql(
        &url,
        "CREATE TABLE commits (mode text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO commits VALUES (TG_OP || ' ' || current_setting('synchronous_commit'));
             RETURN NULL; END $$;
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE OR DELETE ON mandaitor_journal
             INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let _ = rig.ask(release(RELEASED_AT_ONCE)).await;
    rig.journal().forget(|_| true).await.unwrap();
    let modes = "SHOW synchronous_commit; SELECT DISTINCT mode FROM commits ORDER BY 1";
    assert_eq!(sql(&url, modes), "off\nDELETE on\nINSERT on\nUPDATE on");
}
