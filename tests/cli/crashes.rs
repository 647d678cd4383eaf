//! One intent, one execution, whatever happens to the network or the process.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use mandaitor_mock_server::{Fault, FaultKind, MockTenant, RequisitionEdit};
use mandaitor_sdk::{Journal, Outcome, ToolRequest};

use crate::support::*;

const SEED: u64 = 7523;
const FAULTS: [FaultKind; 7] = [
    FaultKind::DropRequest,
    FaultKind::DropResponse,
    FaultKind::BadGateway,
    FaultKind::TargetUnavailable,
    FaultKind::AuditUnavailable,
    FaultKind::RateLimited,
    FaultKind::EndSessions,
];

fn world_with(intents: u64) -> World {
    let world = World::new();
    world.configure(|it| it.rate_limit_per_minute = None).unwrap();
    (1..=intents).for_each(|number| {
        drop(world.edit_requisition(&number.to_string(), RequisitionEdit::default()).unwrap())
    });
    world
}

/// `held` are the executions whose verified receipts the callers hold.
fn assert_one_execution_each(mock: &MockTenant, held: Vec<String>) {
    for kind in FAULTS {
        mock.arm(Fault::times(kind, 0)).unwrap();
    }
    let stored = block_on(mock.admin().executions(None).all()).unwrap();
    assert_eq!(stored.len(), held.len());
    assert_eq!(mock.writes().unwrap().len(), held.len());
    assert_eq!(
        HashSet::<_>::from_iter(stored.into_iter().map(|it| it.execution.execution_id)),
        HashSet::from_iter(held)
    );
}

#[test]
fn a_thousand_intents_pass_through_every_fault() {
    let world = world_with(1000);
    let agent = world
        .skipping_time()
        .agent_builder()
        .journal(Journal::new(world.agent.path("journal")))
        .build()
        .unwrap();
    let gave_up = std::cell::Cell::new(0);
    let ask = async |number: u64| {
        let mut random = fastrand::Rng::with_seed(SEED + number);
        // Now and then more often than a call retries, so that the caller must ask again.
        let times = if random.u8(..10) == 0 { 6 } else { 1 };
        world.arm(Fault::times(random.choice(FAULTS).unwrap(), times)).unwrap();
        loop {
            // A new request, with a new key, as a caller that keeps no state makes it.
            match agent.execute(&ToolRequest::release(number.to_string())).await {
                Ok(Outcome::Succeeded(done)) => return done.receipt.claims().execution_id.clone(),
                Ok(other) => panic!("{number}: {other:?}"),
                Err(error) => assert!(gave_up.replace(gave_up.get() + 1) < 5000, "{error}"),
            }
        }
    };
    let held = block_on(stream::iter(1..=1000).map(&ask).buffer_unordered(2).collect());
    assert!(gave_up.get() > 10, "the faults were too mild to test the journal");
    assert_one_execution_each(&world, held);
}

#[test]
fn a_hundred_intents_outlive_their_processes() {
    let world = world_with(100);
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut killed = 0;
    let held: Vec<_> = (1..=100)
        .map(|number| {
            for _ in 0..random.u8(1..3) {
                // Each line of its log is a step on its way, so this picks a moment without a clock.
                let mut doomed = world.agent.spawn(&format!("-v {RELEASE}{number}"));
                let log = std::io::BufReader::new(doomed.0.stderr.take().unwrap());
                std::io::BufRead::lines(log).take(random.usize(0..5)).for_each(drop);
                (0..random.u32(..200_000)).for_each(|_| std::hint::spin_loop());
                doomed.0.kill().unwrap();
                killed += usize::from(!doomed.0.wait().unwrap().success());
            }
            text(&world.agent.json(&format!("{RELEASE}{number}"), 0)["execution_id"])
        })
        .collect();
    assert!(killed > 50, "only {killed} were killed in time");
    assert_one_execution_each(&world, held);
}

#[test]
fn a_list_outlives_its_processes_and_their_journals() {
    let world = world_with(150);
    world.agent.write("list", String::from_iter((1..=150).map(|number| format!("{number}\n"))));
    let mut random = fastrand::Rng::with_seed(SEED);
    for round in 0..12 {
        let mut doomed = world.agent.spawn(&format!("-v {LIST}"));
        doomed.stderr_lines().take(random.usize(1..10 + 25 * round)).for_each(drop);
        drop(doomed);
        if random.bool() {
            std::fs::remove_dir_all(world.agent.path("home")).ok();
        }
    }
    let ended = world.agent.run(&format!("--json {LIST}")).exits(0).lines();
    assert!(ended.iter().any(|row| row["asked"]["replayed"] == true));
    assert_one_execution_each(&world, ended.iter().map(|row| text(&row["execution_id"])).collect());
    world.agent.run("verify out --any-tenant --quiet").exits(0);
}
