//! Compares a service's worker on PostgreSQL with the same service in Node, built on pg-boss.

use std::ops::Range;
use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use mandaitor_sdk::{AgentClient, Journal, ToolRequest};

use crate::measure::*;
use crate::postgres::{VARIABLE, new_schema, sql};
use crate::rig::{Mock, Server, peer};

const REQUESTS: usize = 5_000;
const ROUNDS: usize = 3;
const IN_FLIGHT: usize = 64;
const IDLE_TIME: Duration = Duration::from_secs(10);
const SECRET: &str = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz";

/// The worker, which the benchmark runs in a process of its own. It ends when it is idle.
pub async fn work() {
    let deliveries = AgentClient::from_env().unwrap().deliveries().until_idle();
    let acknowledge = async |delivery: mandaitor_sdk::Delivery| {
        assert!(delivery.outcome().unwrap().receipt().is_some());
        delivery.ack().await.unwrap();
    };
    deliveries.for_each_concurrent(IN_FLIGHT, acknowledge).await;
}

pub async fn run() {
    let Ok(server_url) = std::env::var(VARIABLE) else {
        return println!("\nThe service needs PostgreSQL: run this through .ci/postgres.");
    };
    heading(&BESIDE_A_PEER);
    let mock = Mock::start(false);
    mock.stock(0..(2 * ROUNDS + 2) * REQUESTS + 20, 1).await;
    let url = new_schema();
    let agent = mock.agent_builder().journal(Journal::postgres(&url).unwrap()).build().unwrap();
    let (mut ours, mut theirs, mut enqueue_rates) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let first = 2 * round * REQUESTS;
        enqueue_rates.push(enqueue(&agent, first..first + REQUESTS).await);
        ours.push(measure(our_worker(&mock, &url)));
        assert_eq!(agent.open_entries().await.unwrap().readable, []);

        let (first, count) = ((first + REQUESTS).to_string(), REQUESTS.to_string());
        printed(peer("enqueue").args([&server_url, "boss", &first, &count]));
        let mut worker = peer("work");
        worker.args([&server_url, "boss"]).arg(mock.folder.path().join("fixture.json")).arg(count);
        theirs.push(measure(worker));
    }
    let [ours, theirs] = [ours, theirs].map(|runs: Vec<Run>| Run {
        rate: median(runs.iter().map(|run| run.rate).collect()),
        memory_mib: median(runs.iter().map(|run| run.memory_mib).collect()),
        cpu_millis: median(runs.iter().map(|run| run.cpu_millis).collect()),
    });
    beside(
        "From enqueued to acknowledged, 5,000 requests",
        ours.rate,
        theirs.rate,
        "/s",
        "2 or more",
    );
    beside("The worker's peak memory", ours.memory_mib, theirs.memory_mib, "MiB", "0.25 or less");
    beside("The worker's CPU for one request", ours.cpu_millis, theirs.cpu_millis, "ms", "");

    let (first, start) = (2 * ROUNDS * REQUESTS, Instant::now());
    let requests = (first..first + REQUESTS).map(|it| ToolRequest::release(it.to_string()));
    let in_memory = mock.agent();
    let execute = async |request| assert!(in_memory.execute(&request).await.is_ok());
    stream::iter(requests).for_each_concurrent(IN_FLIGHT, &execute).await;
    let most = REQUESTS as f64 / start.elapsed().as_secs_f64();
    alone("What the mock serves to a client with no database", most, "/s", "");
    alone("`enqueue`, with 64 in flight", median(enqueue_rates), "/s", "");
    listening(&mock, &agent, &url, first + REQUESTS).await;
}

/// Enqueues a release of each requisition, and returns how many were enqueued per second.
async fn enqueue(agent: &AgentClient, numbers: Range<usize>) -> f64 {
    let (start, count) = (Instant::now(), numbers.len());
    let enqueue = async |number: usize| {
        agent.enqueue(&ToolRequest::release(number.to_string())).await.unwrap();
    };
    stream::iter(numbers).for_each_concurrent(IN_FLIGHT, &enqueue).await;
    count as f64 / start.elapsed().as_secs_f64()
}

fn our_worker(mock: &Mock, url: &str) -> Command {
    let mut worker = Command::new(std::env::current_exe().unwrap());
    let with_credentials = mock.command("");
    worker.envs(with_credentials.get_envs().filter_map(|(name, value)| Some((name, value?))));
    worker.arg("work").env("MANDAITOR_JOURNAL", url);
    worker
}

struct Run {
    rate: f64,
    memory_mib: f64,
    /// The CPU time per request.
    cpu_millis: f64,
}

/// Runs a worker, and measures it from the start of its process to its exit.
fn measure(mut command: Command) -> Run {
    let start = Instant::now();
    let mut worker = quietly(&mut command);
    let (mut memory, mut cpu_millis) = (0.0_f64, 0.0_f64);
    while worker.try_wait().unwrap().is_none() {
        let now = usage(worker.id());
        (memory, cpu_millis) = (memory.max(now.0), cpu_millis.max(now.1));
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(worker.wait().unwrap().success());
    let requests = REQUESTS as f64;
    let rate = requests / start.elapsed().as_secs_f64();
    Run { rate, memory_mib: memory / MIB, cpu_millis: cpu_millis / requests }
}

/// Measures `mandaitor listen` on a journal that has the entries of all the earlier rounds.
async fn listening(mock: &Mock, agent: &AgentClient, url: &str, first_number: usize) {
    let (received, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
    let receiver = axum::Router::new().fallback(async move || received.send(()).unwrap());
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let line = format!("listen --forward-to http://{}", socket.local_addr().unwrap());
    tokio::spawn(axum::serve(socket, receiver).into_future());
    let mut listen = mock.command(&line);
    listen.env("MANDAITOR_JOURNAL", url).env("MANDAITOR_WEBHOOK_SECRET", SECRET);

    let mut numbers = first_number..;
    let backlog = Vec::from_iter(numbers.by_ref().take(REQUESTS));
    enqueue(agent, backlog[0]..backlog[0] + REQUESTS).await;
    let start = Instant::now();
    let worker = Server(quietly(&mut listen));
    for _ in 0..REQUESTS {
        arrivals.recv().await;
    }
    alone(
        "`listen`, to a receiver on the same machine",
        REQUESTS as f64 / start.elapsed().as_secs_f64(),
        "/s",
        "",
    );
    alone("Its memory afterwards", usage(worker.0.id()).0 / MIB, "MiB", "");

    let mut longest = 0.0_f64;
    for number in numbers.take(20) {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        let start = Instant::now();
        enqueue(agent, number..number + 1).await;
        arrivals.recv().await;
        longest = longest.max(start.elapsed().as_secs_f64());
    }
    alone(
        "The longest of 20 times from another process's enqueue to its delivery",
        longest,
        "s",
        "2 s or less",
    );

    // A PostgreSQL backend reports its statistics within a second of becoming idle, or at most ten
    // seconds late.
    let scans = || {
        let count = "SELECT seq_scan + idx_scan FROM pg_stat_user_tables \
                     WHERE relid = 'mandaitor_journal'::regclass";
        sql(url, count).parse::<f64>().unwrap()
    };
    tokio::time::sleep(IDLE_TIME + Duration::from_secs(2)).await;
    let (scans_before, calls_before) = (scans(), mock.latest_call().await);
    tokio::time::sleep(IDLE_TIME * 3).await;
    let rate = (scans() - scans_before) / (IDLE_TIME * 3).as_secs_f64();
    alone("An idle worker's queries, with 20,000 in the history", rate, "/s", "About 1");
    assert_eq!(mock.latest_call().await, calls_before, "an idle worker has called the API");
}
