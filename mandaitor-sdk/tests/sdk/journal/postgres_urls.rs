//! URLs and certificates, each tried with the journal and with psql on the second server of
//! `.ci/postgres`.

use std::process::Command;

use super::*;
use crate::postgres::sql;

/// Puts the server's own values into a URL.
pub fn filled(url: &str) -> String {
    let variable = |name| std::env::var(name).expect("run this through .ci/postgres");
    let home = variable("TEST_POSTGRES_HOME");
    let main_port: u16 = variable("TEST_POSTGRES_PORT").parse().unwrap();
    let password = std::fs::read_to_string(format!("{home}/password")).unwrap();
    url.replace("PASSWORD", password.trim())
        .replace("DECOY", &main_port.to_string())
        .replace("PORT", &(main_port + 1).to_string())
        .replace("BOUNCER", &(main_port + 2).to_string())
        .replace("SOCKET", &home.replace('/', "%2F"))
        .replace("HOME", &home)
}

pub fn as_owner(statement: &str) -> String {
    sql(&filled("postgres://agent:PASSWORD@127.0.0.1:PORT/postgres?sslmode=disable"), statement)
}

pub fn agent_on(mock: &MockTenant, url: &str) -> Result<AgentClient> {
    mock.agent_builder().journal(Journal::postgres(url)?).build()
}

/// Stores a request under a new key, and gives the key or the whole text of the error.
async fn store(mock: &MockTenant, url: &str) -> Result<String, String> {
    let request = release(&fastrand::u32(1..).to_string());
    let stored = async { agent_on(mock, url)?.enqueue(&request).await };
    match stored.await {
        Ok(_) => Ok(request.key().to_owned()),
        Err(error) => Err(super::on_postgres::whole_text(&error)),
    }
}

fn has_key(url: &str, key: &str) -> bool {
    sql(url, &format!("SELECT count(*) FROM mandaitor_journal WHERE intent LIKE '%{key}%'")) == "1"
}

fn psql_connects(url: &str) -> bool {
    Command::new("psql").args([url, "-Xwc", ""]).output().unwrap().status.success()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_url_reaches_the_database_that_psql_reaches_or_its_parameter_is_named() {
    let (_server, mock) = skipping_mock();
    as_owner("CREATE DATABASE \"an other\"");
    as_owner(&filled("create role \"a@corp.example\" superuser login password 'PASSWORD'"));
    for url in [
        "postgresql://agent:PASSWORD@localhost:PORT/postgres",
        "postgres://agent:PASSWORD@localhost/postgres?port=PORT",
        "postgres://agent:PASSWORD@localhost:DECOY/postgres?port=PORT",
        "postgres://agent:PASSWORD@db.invalid:PORT/postgres?host=127.0.0.1",
        "postgres://agent:PASSWORD@localhost:PORT/postgres?dbname=an%20other",
        "postgres://agent:PASSWORD@localhost:PORT/an%20other?",
        "postgres://localhost:PORT/postgres?user=a@corp.example&password=PASSWORD",
        "postgres://agent:PASSWORD@:PORT/postgres?hostaddr=127.0.0.1",
        "postgres://agent:PASSWORD@127.0.0.1:1,127.0.0.1:PORT,127.0.0.1:DECOY/postgres",
        "postgres://agent:PASSWORD@/postgres?host=127.0.0.1,localhost&port=1,PORT",
        "postgres://agent:PASSWORD@localhost:PORT/postgres?target_session_attrs=primary",
        "postgres://agent:PASSWORD@localhost:PORT/postgres?keepalives_count=3&keepalives_idle=30",
        "postgres://agent:PASSWORD@localhost:PORT/postgres?connect_timeout=0&gssencmode=disable",
        "postgres://agent:PASSWORD@SOCKET:PORT/postgres?sslmode=require",
        "postgres://agent:PASSWORD@localhost:PORT/postgres?host=HOME",
        "postgres://agent:PASSWORD@127.0.0.1:BOUNCER/postgres",
    ] {
        let key = store(&mock, &filled(url)).await.expect(url);
        assert!(has_key(&filled(url), &key), "{url}");
    }
    for (query, name) in [
        ("sslcert=client.pem", "sslcert"),
        ("passfile=passwords", "passfile"),
        ("target_session_attrs=prefer-standby", "target_session_attrs"),
        ("client_encoding=LATIN1", "client_encoding"),
        ("ssl_min_protocol_version=TLSv1.3", "ssl_min_protocol_version"),
    ] {
        let url = filled(&format!("postgres://agent:PASSWORD@127.0.0.1:BOUNCER/postgres?{query}"));
        assert!(psql_connects(&url), "{query}");
        let refusal = store(&mock, &url).await.unwrap_err();
        assert!(refusal.contains(&format!("the parameter {name} ")), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn through_pgbouncer_a_release_is_made_and_a_wrong_password_is_named() {
    let (_server, mock) = skipping_mock();
    let url = filled("postgres://agent:PASSWORD@127.0.0.1:BOUNCER/postgres?pgbouncer=true");
    let outcome = agent_on(&mock, &url).unwrap().execute(&release(RELEASED_AT_ONCE)).await;
    assert!(matches!(outcome, Ok(Outcome::Succeeded(_))), "{outcome:?}");
    let wrong =
        Journal::postgres(&filled("postgres://agent:x@127.0.0.1:BOUNCER/postgres")).unwrap();
    let error = wrong.check().await.unwrap_err();
    let text = super::on_postgres::whole_text(&error);
    assert!(text.contains("authentication failed") && !error.is_transient(), "{text}");
}

#[test]
fn what_follows_a_password_is_not_named_because_it_may_be_part_of_it() {
    let error = Journal::postgres("postgres://db/j?password=hun&ter2=x").unwrap_err();
    assert!(error.to_string().contains("%26") && !format!("{error:?}").contains("ter2"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn each_kind_of_certificate_is_taken_only_if_psql_takes_it() {
    const UNTRUSTED: Option<&str> = Some("not from an authority that is trusted");
    const WRONG_NAME: Option<&str> = Some("not valid for name");
    let (_server, mock) = skipping_mock();
    for (certificate, host, mode, root, psql_takes_it, refusal) in [
        ("server", "localhost", "verify-full", "ca", true, None),
        ("server", "127.0.0.1", "verify-full", "ca", false, WRONG_NAME),
        ("server", "127.0.0.1", "require", "ca", true, WRONG_NAME),
        ("server", "localhost", "verify-ca", "self-signed", false, UNTRUSTED),
        ("nameless", "localhost", "verify-ca", "ca", true, None),
        ("nameless", "localhost", "verify-full", "ca", false, Some("sslmode=verify-ca")),
        ("self-signed", "localhost", "verify-full", "self-signed", true, None),
        ("self-signed", "127.0.0.1", "verify-full", "self-signed", false, WRONG_NAME),
        ("self-signed", "127.0.0.1", "verify-ca", "self-signed", true, None),
        ("self-signed", "localhost", "verify-ca", "ca", false, UNTRUSTED),
        ("version-1", "localhost", "verify-full", "ca", true, Some("issue it again")),
        ("expired", "localhost", "verify-ca", "expired", false, Some("expired")),
    ] {
        serve_certificate(certificate);
        let case = format!("{host}:PORT/postgres?sslmode={mode}&sslrootcert=HOME/{root}.pem");
        let url = filled(&format!("postgres://agent:PASSWORD@{case}"));
        assert_eq!(psql_connects(&url), psql_takes_it, "{certificate} {case}");
        match (store(&mock, &url).await, refusal) {
            (Ok(key), None) => assert!(has_key(&url, &key)),
            (Err(text), Some(cause)) if text.contains(cause) => {}
            (stored, _) => panic!("{certificate} {case}: {stored:?}"),
        }
    }
}

fn serve_certificate(name: &str) {
    let file = filled(&format!("HOME/{name}.pem"));
    as_owner(&format!("ALTER SYSTEM SET ssl_cert_file = '{file}'"));
    as_owner(&filled(&format!("ALTER SYSTEM SET ssl_key_file = 'HOME/{name}.key'")));
    as_owner("SELECT pg_reload_conf()");
    // A new connection shows the setting once the server has loaded it.
    assert!((0..1000).any(|_| as_owner("SHOW ssl_cert_file") == file));
}
