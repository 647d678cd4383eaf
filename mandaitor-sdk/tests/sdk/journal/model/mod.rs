//! A randomized test of the journal. Each seed generates a history of steps, which the real client
//! runs against the mock through a gateway that misbehaves.
//!
//! Single calls, streams, a list and a worker all request the same four records, sometimes with
//! their own keys (`asking`). Meanwhile calls are dropped, disks fill up, and the journal and the
//! list's folder are lost (`surroundings`). `truth` checks the rules after each step, and lists the
//! cases in which a second execution is allowed. `finishing` ends the history.
//!
//! `MODEL_SEEDS=0..5000` runs other seeds, and a failure prints its seed and its history.

mod asking;
mod finishing;
mod surroundings;
mod truth;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use fastrand::Rng;
use mandaitor_mock_server::{Behavior, MockServer, MockTenant};
use mandaitor_sdk::*;
use tempfile::TempDir;

use self::truth::Truth;
use super::Place;
use crate::gateway::Gateway;
use crate::support::*;

const STEPS: usize = 40;
const RECORDS: [&str; 4] = [RELEASED_AT_ONCE, NEEDS_APPROVAL, FAILS, STAYS_UNKNOWN];
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

/// The result of checking the rules in `truth`. An error names the rule that was broken.
type Verdict = Result<(), String>;

/// The state of one history.
struct World {
    random: Rng,
    mock: MockTenant,
    gateway: Arc<Gateway>,
    clock: Clock,
    /// How many seconds the machine's clock is ahead of the service's.
    clock_error: Arc<AtomicI64>,
    has_bad_clock: bool,
    has_own_keys: bool,
    /// Where the durable journal is stored. If `None`, the journal is in memory, and a restart
    /// loses it.
    place: Option<Place>,
    list_folder: TempDir,
    agent: AgentClient,
    /// The record that this history requests most often, so that different callers share an intent.
    favourite_record: &'static str,
    last_requests: HashMap<&'static str, ToolRequest>,
    truth: Truth,
    history: Vec<String>,
}

#[tokio::test]
async fn a_durable_journal_never_loses_track_of_a_write() {
    run_seeds(true).await;
}

#[tokio::test]
async fn a_client_with_no_journal_never_loses_track_of_a_write() {
    run_seeds(false).await;
}

async fn run_seeds(is_durable: bool) {
    let seeds = std::env::var("MODEL_SEEDS").unwrap_or_else(|_| "0..24".to_owned());
    let (first, end) = seeds.split_once("..").expect("a range of seeds");
    let server = MockServer::start().await.unwrap();
    let mut failures = Vec::new();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let mut world = World::new(server.new_tenant().unwrap(), seed, is_durable).await;
        if let Err(broken_rule) = world.run().await {
            println!("The history of seed {seed}:\n{}", world.history.join("\n"));
            failures.push(format!("seed {seed}: {broken_rule}"));
        }
    }
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures.join("\n"));
}

impl World {
    async fn new(mock: MockTenant, seed: u64, is_durable: bool) -> Self {
        // The client's jitter comes from this thread's generator.
        fastrand::seed(seed);
        mock.edit_requisition(STAYS_UNKNOWN, Behavior::Inconclusive).unwrap();
        let (clock, clock_error) = super::clock_that_can_be_wrong(&mock);
        let gateway = Gateway::start(&mock).await;
        let has_bad_clock = seed % 3 == 1;
        let mut world = Self {
            random: Rng::with_seed(seed),
            agent: gateway.agent(&clock).journal(Journal::memory()).build().unwrap(),
            mock,
            gateway,
            clock,
            clock_error,
            has_bad_clock,
            has_own_keys: seed % 5 < 3,
            place: is_durable.then(Place::new),
            list_folder: TempDir::new().unwrap(),
            favourite_record: RECORDS[seed as usize % RECORDS.len()],
            last_requests: HashMap::new(),
            truth: Truth::new(is_durable, has_bad_clock),
            history: Vec::new(),
        };
        world.restart();
        world
    }

    async fn run(&mut self) -> Verdict {
        for _ in 0..STEPS {
            match self.random.u8(..35) {
                0..11 => self.ask_singly().await?,
                11..17 => self.run_the_list().await?,
                17..20 => self.run_a_stream().await?,
                20 => self.restart(),
                21..24 => self.let_time_pass().await,
                24 if self.has_bad_clock => self.disturb_the_clock(),
                25 | 26 => self.decide_approvals().await,
                27 => self.change_the_service(),
                28 => self.lose_the_journal().await?,
                29 if self.random.bool() => self.lose_the_folder(),
                32.. => self.run_a_worker().await?,
                _ => self.gateway.deliver_late_requests().await,
            }
            self.check().await?;
        }
        self.finish_every_intent().await?;
        self.check().await
    }

    async fn check(&mut self) -> Verdict {
        self.truth.take_in(&self.gateway.script().seen, false)?;
        self.truth.check_closed_entries(&self.agent.entries().await.unwrap().readable)
    }

    fn batch(&self) -> Batch {
        Batch::new(self.list_folder.path())
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }
}
