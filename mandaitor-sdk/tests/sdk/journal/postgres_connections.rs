//! Networks and databases as they are in production, on the second server of `.ci/postgres`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::postgres_urls::{agent_on, as_owner, filled};
use super::*;
use crate::postgres::sql;

/// What stands between the journal and its server.
#[derive(Default)]
struct Network {
    opened: AtomicU32,
    /// The connections up to this number pass nothing on any more, as behind a NAT that forgot them.
    forgotten: AtomicU32,
    /// The connection is cut once the server has answered the next change.
    loses_an_answer: AtomicBool,
}

impl Network {
    /// Gives the URL of the database through it.
    async fn start() -> (Arc<Self>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let network = Arc::new(Self::default());
        let shared = network.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(shared.clone().carry(client));
            }
        });
        (network, filled(&format!("postgres://agent:PASSWORD@{address}/postgres")))
    }

    async fn carry(self: Arc<Self>, mut client: TcpStream) -> std::io::Result<()> {
        let number = self.opened.fetch_add(1, SeqCst) + 1;
        let mut server = TcpStream::connect(filled("127.0.0.1:PORT")).await?;
        let (mut request, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        let mut is_to_be_cut = false;
        loop {
            tokio::select! {
                read = client.read(&mut request) => match &request[..read?] {
                    [] => return Ok(()),
                    _ if number <= self.forgotten.load(SeqCst) => {}
                    sent => {
                        let is_a_change = String::from_utf8_lossy(sent).contains("unnest(");
                        is_to_be_cut |= is_a_change && self.loses_an_answer.swap(false, SeqCst);
                        server.write_all(sent).await?;
                    }
                },
                read = server.read(&mut answer) => match &answer[..read?] {
                    [] => return Ok(()),
                    _ if is_to_be_cut => return Ok(()),
                    sent => client.write_all(sent).await?,
                },
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_that_were_silently_dropped_cost_no_call() {
    let (network, url) = Network::start().await;
    let journal = Journal::postgres(&url).unwrap();
    for checked in join_all((0..8).map(|_| journal.check())).await {
        checked.unwrap();
    }
    network.forgotten.store(network.opened.load(SeqCst), SeqCst);
    journal.check().await.unwrap();
    journal.check().await.unwrap();
    assert_eq!(network.opened.load(SeqCst), network.forgotten.load(SeqCst) + 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_change_whose_answer_is_lost_counts_once() {
    let (_server, mock) = skipping_mock();
    let (network, url) = Network::start().await;
    let agent = agent_on(&mock, &url).unwrap();
    // The first inserts the intent, and the second updates it.
    for key in ["event-001", "event-002"] {
        network.loses_an_answer.store(true, SeqCst);
        let request = release(RELEASED_AT_ONCE).idempotency_key(key);
        assert!(agent.enqueue(&request).await.unwrap().is_new, "{key}");
        assert!(!network.loses_an_answer.load(SeqCst));
    }
    assert_eq!(agent.request_counts().await.unwrap().queued, 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_hangs_is_passed_over_for_the_next() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("{},127.0.0.1:PORT", silent.local_addr().unwrap());
    let url = filled(&format!("postgres://agent:PASSWORD@{hosts}/postgres"));
    for query in ["", "?connect_timeout=30"] {
        Journal::postgres(&format!("{url}{query}")).unwrap().check().await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn calls_wait_for_one_of_a_roles_few_connections() {
    as_owner(&filled("create role scarce login password 'PASSWORD' connection limit 3"));
    as_owner("CREATE DATABASE scarce OWNER scarce");
    let journal =
        Journal::postgres(&filled("postgres://scarce:PASSWORD@127.0.0.1:PORT/scarce")).unwrap();
    for listed in join_all((0..100).map(|_| journal.open_entries())).await {
        listed.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_latin1_database_stores_any_purpose() {
    let (_server, mock) = skipping_mock();
    as_owner("CREATE DATABASE latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0");
    let agent = agent_on(&mock, &filled("postgres://agent:PASSWORD@127.0.0.1:PORT/latin")).unwrap();
    let request = release(NEEDS_APPROVAL).purpose("Öl für 5 € \\ 🛢");
    agent.enqueue(&request).await.unwrap();
    let stored = agent.entries().await.unwrap().readable.remove(0).request;
    assert_eq!(stored, request.clone().idempotency_key(request.key()));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_roles_of_supabases_web_api_get_no_rights() {
    let (_server, mock) = skipping_mock();
    as_owner("CREATE ROLE anon; CREATE ROLE authenticated");
    as_owner("CREATE DATABASE supabase");
    let url = filled("postgres://agent:PASSWORD@127.0.0.1:PORT/supabase");
    sql(
        &url,
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, authenticated",
    );
    agent_on(&mock, &url).unwrap().enqueue(&release(NEEDS_APPROVAL)).await.unwrap();
    let grantees = "SELECT DISTINCT grantee FROM information_schema.role_table_grants \
                    WHERE table_name LIKE 'mandaitor%'";
    assert_eq!(sql(&url, grantees), "agent");
}

#[test]
fn a_journal_still_answers_after_a_runtime_was_dropped_in_the_middle_of_a_call() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let journal = Journal::postgres("postgres://me@127.0.0.1:1/journal").unwrap();
    let unfinished = runtime().block_on(async { journal.forget_damaged("a").now_or_never() });
    assert!(unfinished.is_none());
    let call = async { tokio::time::timeout(HOUR / 120, journal.forget_damaged("a")).await };
    assert!(runtime().block_on(call).is_ok(), "it hangs");
}
