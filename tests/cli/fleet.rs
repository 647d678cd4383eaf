//! Workers that share nothing but a database. `.ci/postgres` runs these.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use mandaitor_mock_server::{Behavior, RequisitionEdit};

use crate::mcp_http::{HttpServer, release_at};
use crate::postgres::new_schema;
use crate::support::*;

const SEED: u64 = 5432;

/// The executions that callers were told of, by their records.
type Told = Mutex<BTreeMap<u64, BTreeSet<String>>>;

/// Releases, approvals and a few writes that stay `UNKNOWN`. None may ever be asked for twice.
pub fn world_with(intents: u64) -> World {
    let world = World::new();
    world.configure(|it| (it.rate_limit_per_minute, it.approvals_per_day) = (None, 1000)).unwrap();
    for number in 1..=intents {
        let edit: RequisitionEdit = match number % 20 {
            0 => Behavior::Inconclusive.into(),
            1..=4 => eur("20000").into(),
            _ => eur("1").into(),
        };
        world.edit_requisition(&number.to_string(), edit).unwrap();
    }
    world
}

/// With a home folder of its own, as in a new container.
pub fn container(world: &World, url: &str) -> User {
    User::agent_of(world.fixture()).with("JOURNAL", url)
}

/// With no shutdown checkpoint, so that only what was flushed survives.
pub fn crash_the_database() {
    let restart = std::env::var("TEST_POSTGRES_CTL").unwrap() + "restart -m immediate";
    assert!(Command::new("bash").args(["-c", &restart]).status().unwrap().success());
}

fn assert_one_execution_each(world: &World, told: Told, intents: u64) {
    let stored = block_on(world.admin().executions(None).all()).unwrap();
    let stored = Vec::from_iter(stored.into_iter().map(|it| it.execution.execution_id));
    let told = told.into_inner().unwrap();
    assert_eq!(stored.len(), intents as usize);
    assert_eq!(told.len(), intents as usize);
    assert!(told.values().all(|ids| ids.len() == 1));
    assert_eq!(BTreeSet::from_iter(stored), told.into_values().flatten().collect());
}

#[test]
fn a_database_that_is_down_is_named_without_its_password_and_nothing_is_sent() {
    let world = World::new();
    for (place, code) in [
        ("postgres://me:hunter2@127.0.0.1:1/j", 5),
        ("postgres://me:x@hunter2@127.0.0.1:1/j", 1),
        ("postgres://127.0.0.1:1/j?password=a&hunter2=b", 1),
        ("postgresql+psycopg://me:hunter2@127.0.0.1:1/j", 1),
        ("host=127.0.0.1 password=hunter2", 1),
    ] {
        for line in [&format!("-v {RELEASE}10000123"), "mcp", "journal list", "status"] {
            let ran = container(&world, place).run(line).exits(code);
            assert!(!ran.transcript().contains("hunter2"), "{}", ran.err);
        }
    }
    assert_eq!(world.log().len(), 0);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn eight_workers_that_are_killed_at_random_outlive_a_crash_of_the_database() {
    const INTENTS: u64 = 60;
    let (world, url) = (world_with(INTENTS), new_schema());
    let (told, killed) = (Told::default(), AtomicUsize::new(0));
    let work = |worker: u64| {
        let mut random = fastrand::Rng::with_seed(SEED + worker);
        for number in 1..=INTENTS {
            if (worker, number) == (0, INTENTS / 2) {
                crash_the_database();
            }
            let line = format!("--json {RELEASE}{number} --no-wait");
            let mut doomed = container(&world, &url).spawn(&format!("-v {line}"));
            doomed.stderr_lines().take(random.usize(0..3)).for_each(drop);
            (0..random.u32(..400_000)).for_each(|_| std::hint::spin_loop());
            doomed.0.kill().unwrap();
            killed.fetch_add(
                usize::from(doomed.0.wait().unwrap().code().is_none()),
                Ordering::Relaxed,
            );
            let mut answers =
                (0..1000).map(|_| container(&world, &url).run(&line).lines().remove(0));
            let answer = answers.find(|answer| answer["error"].is_null()).unwrap();
            told.lock().unwrap().entry(number).or_default().insert(text(&answer["execution_id"]));
        }
    };
    std::thread::scope(|threads| {
        for worker in 0..8 {
            threads.spawn(move || work(worker));
        }
    });
    assert!(killed.into_inner() > 200, "too few were killed in time");
    assert_one_execution_each(&world, told, INTENTS);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_mcp_servers_that_are_killed_and_replaced_give_each_intent_one_execution() {
    const INTENTS: u64 = 200;
    let (world, url) = (world_with(INTENTS), new_schema());
    let start = || HttpServer::start(&container(&world, &url), "").unwrap();
    let servers = [(); 2].map(|()| Mutex::new(start()));
    let (told, cut_off) = (Told::default(), AtomicUsize::new(0));
    // Four callers share the list for each server, and now and then one of them replaces it.
    let call = |side: usize, first: u64| {
        let mut random = fastrand::Rng::with_seed(SEED + first + 10 * side as u64);
        for number in (first..=INTENTS).step_by(4) {
            if random.u8(..8) == 0 {
                let mut server = servers[side].lock().unwrap();
                server.process.0.kill().unwrap();
                *server = start();
            }
            let mut replies = (0..100).map(|_| {
                let address = servers[side].lock().unwrap().address.clone();
                let reply = release_at(&address, &number.to_string());
                cut_off.fetch_add(usize::from(reply.is_null()), Ordering::Relaxed);
                reply
            });
            let reply = replies.find(|reply| reply["execution_id"].is_string()).unwrap();
            told.lock().unwrap().entry(number).or_default().insert(text(&reply["execution_id"]));
        }
    };
    std::thread::scope(|threads| {
        for caller in 0..8 {
            threads.spawn(move || call(caller % 2, 1 + caller as u64 / 2));
        }
    });
    assert!(cut_off.into_inner() > 30, "too few calls were cut off");
    assert_one_execution_each(&world, told, INTENTS);
}
