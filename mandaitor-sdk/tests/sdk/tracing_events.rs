//! What reaches a log, and what never does.

use std::sync::{Arc, LazyLock, Mutex};

use mandaitor_mock_server::{Behavior, FaultKind};
use mandaitor_sdk::*;

use crate::support::*;

/// One subscriber serves every test in the process, so each looks for its own ids.
static LOG: LazyLock<Log> = LazyLock::new(|| {
    let log = Log::default();
    let writer = log.clone();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_writer(move || writer.clone())
        .init();
    log
});

fn logged() -> String {
    String::from_utf8(LOG.0.lock().unwrap().clone()).unwrap()
}

#[track_caller]
fn assert_logged(level: &str, message: &str, field: &str, value: &str) {
    let event = format!("{message} ");
    let is_it = |line: &str| {
        let fields = line.split_once(&event).map_or("", |(_, fields)| fields);
        line.contains(level) && fields.contains(&format!("{field}={value:?}"))
    };
    assert!(logged().lines().any(is_it), "no {level} {message:?} with {field} {value}");
}

#[tokio::test]
async fn outcomes_are_info_and_unknown_is_a_warning() {
    LazyLock::force(&LOG);
    let (_server, mock) = skipping_mock();
    mock.edit_requisition(STAYS_UNKNOWN, Behavior::Inconclusive).unwrap();
    for (number, level, message) in
        [(RELEASED_AT_ONCE, "INFO", "outcome"), (STAYS_UNKNOWN, "WARN", "may have happened")]
    {
        let outcome = mock.agent().execute(&release(number)).await.unwrap();
        assert_logged(level, message, "execution_id", &outcome.execution().execution_id);
    }
}

#[tokio::test]
async fn a_lost_response_is_a_warning_with_the_key_or_the_execution() {
    LazyLock::force(&LOG);
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let request = release(NEEDS_APPROVAL);
    mock.arm(FaultKind::DropResponse).unwrap();
    let id = agent.execute(&request).await.unwrap().execution().execution_id.clone();
    assert_logged("WARN", "no answer from the API; trying again", "idempotency_key", request.key());
    mock.arm(FaultKind::BadGateway).unwrap();
    let _waiting = agent.resume(&id).await.unwrap();
    assert_logged("WARN", "trying again", "execution_id", &id);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn no_secret_reaches_a_log_or_debug_output() {
    LazyLock::force(&LOG);
    let (_server, mock) = skipping_mock();
    let fixture = mock.fixture();
    let agent = mock.agent();
    mock.arm(FaultKind::BadGateway).unwrap();
    assert!(matches!(agent.execute(&release("10000123")).await.unwrap(), Outcome::Succeeded(_)));
    let error = mock.api_key().execution("exe_1").await.unwrap_err();

    let key = fixture.agent.clone().unwrap().private_key;
    let mut settings = Settings::default();
    settings.token = Some(fixture.admin.token.clone().into());
    settings.api_key = Some(fixture.api_key.clone().into());
    settings.agent_key = Some(key.clone().into());
    let builder = mock.agent_builder();
    let admin = mock.admin();
    let logged = logged();
    assert!(logged.contains("open_session") && logged.contains("trying again"));
    let shown = format!(
        "{logged} {agent:?} {builder:?} {admin:?} {:?} {settings:?} {error:?} {fixture:?} {mock:?}",
        admin.credential()
    );
    for secret in ["mcp_", "eyJ", &fixture.api_key, key.lines().nth(2).unwrap()] {
        assert!(!shown.contains(secret), "{secret} is shown");
    }
}
