//! Two replicas of examples/service.rs on one database. `.ci/postgres` builds it, and runs this.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mandaitor_mock_server::Behavior;
use mandaitor_sdk::ExecutionState;
use serde_json::json;

use crate::fleet::{container, crash_the_database, world_with};
use crate::postgres::{new_schema, sql};
use crate::support::*;

const EVENTS: u64 = 200;
/// The replicas run on real time, and a killed one's share waits for up to 45 s.
const PATIENCE: Duration = Duration::from_secs(240);

struct Replica {
    _process: Running,
    address: String,
}

impl Replica {
    /// It exits at once while the database is down, so this starts it until it serves.
    fn start(user: &User) -> Self {
        let example = Path::new(BINARY).with_file_name("examples").join("service");
        loop {
            let mut command = user.program(&example, "127.0.0.1:0");
            let mut process =
                Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
            if let Some(address) = process.stdout_lines().next() {
                return Self { _process: process, address };
            }
        }
    }
}

fn is_accepted_by(address: &str, number: u64) -> bool {
    let body = json!({ "id": format!("event-{number:04}"), "requisition": number.to_string() })
        .to_string();
    let mut response = String::new();
    let exchanged = TcpStream::connect(address).and_then(|mut stream| {
        let head = "POST /events HTTP/1.0\r\nContent-Type: application/json";
        write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        stream.read_to_string(&mut response)
    });
    exchanged.is_ok() && response.get(9..12) == Some("202")
}

/// Plays the approver and SAP.
fn settle_what_waits(world: &World, recorded_unknown: bool) {
    let executions = block_on(world.admin().executions(None).all()).unwrap();
    for (index, listed) in executions.iter().enumerate() {
        let id = &listed.execution.execution_id;
        match listed.execution.state {
            ExecutionState::AwaitingApproval if index % 3 == 0 => drop(world.reject(id)),
            ExecutionState::AwaitingApproval => drop(world.approve(id)),
            _ => {}
        }
    }
    if recorded_unknown {
        for number in (20..=EVENTS).step_by(20) {
            world.edit_requisition(&number.to_string(), Behavior::Normal).unwrap();
        }
        world.advance(Duration::from_secs(60)).unwrap();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_event_gets_one_execution_and_its_true_final_outcome_through_kills_and_a_crash() {
    let (world, url) = (world_with(EVENTS), new_schema());
    let (server, query) = url.split_once('?').unwrap();
    let own_database = format!("{server}?{}", query.rsplit('&').next().unwrap());
    let start =
        || Replica::start(&container(&world, &url).with_variable("DATABASE_URL", &own_database));
    let replicas = [(); 2].map(|()| Mutex::new(start()));
    let kill_one = |random: &mut fastrand::Rng| {
        let replacement = start();
        *replicas[random.usize(..2)].lock().unwrap() = replacement;
    };

    // Three senders each deliver every event, and now and then one of them kills a replica.
    let send_all = |sender: u64| {
        let mut random = fastrand::Rng::with_seed(sender);
        for number in 1..=EVENTS {
            if (sender, number) == (0, EVENTS / 2) {
                crash_the_database();
            }
            if random.u8(..40) == 0 {
                kill_one(&mut random);
            }
            let mut some_address = || replicas[random.usize(..2)].lock().unwrap().address.clone();
            while !is_accepted_by(&some_address(), number) {}
        }
    };
    std::thread::scope(|threads| {
        for sender in 0..3 {
            threads.spawn(move || send_all(sender));
        }
    });

    let count = |states: &str| {
        sql(
            &url,
            &format!("SELECT count(DISTINCT event_id) FROM outcomes WHERE state IN ({states})"),
        )
    };
    let started = Instant::now();
    let mut was_killed_while_settling = false;
    while count("'SUCCEEDED', 'FAILED', 'DENIED'") != EVENTS.to_string() {
        assert!(
            started.elapsed() < PATIENCE,
            "{}",
            sql(&url, "SELECT state, count(*) FROM outcomes GROUP BY 1")
        );
        if count("'AWAITING_APPROVAL'") != "0" {
            settle_what_waits(&world, count("'UNKNOWN'") != "0");
            if !std::mem::replace(&mut was_killed_while_settling, true) {
                kill_one(&mut fastrand::Rng::with_seed(0));
            }
        }
        sql(&url, "SELECT pg_sleep(0.5)");
    }

    let mut truth = BTreeMap::new();
    for listed in block_on(world.admin().executions(None).all()).unwrap() {
        let number: u64 =
            text(&json!(listed)["arguments"]["purchase_requisition"]).parse().unwrap();
        let ending = format!("{}|{}", listed.execution.execution_id, listed.execution.state);
        assert_eq!(truth.insert(format!("event-{number:04}"), ending), None, "a second execution");
    }
    let truth = Vec::from_iter(truth.iter().map(|(event, ending)| format!("{event}|{ending}")));
    let latest = "SELECT DISTINCT ON (event_id) event_id, execution_id, state FROM outcomes \
                  ORDER BY event_id, position DESC";
    assert_eq!(Vec::from_iter(sql(&url, latest).lines()), truth);
    let repeated = "SELECT event_id FROM outcomes GROUP BY event_id, state HAVING count(*) > 1";
    assert_eq!(sql(&url, repeated), "");
    assert_ne!(count("'UNKNOWN'"), "0");
    let writes = world.writes().unwrap();
    let written =
        std::collections::BTreeSet::from_iter(writes.iter().map(|it| &it.purchase_requisition));
    assert_eq!(written.len(), writes.len());
}
