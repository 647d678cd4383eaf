//! Measures lists of requests: under the rate limit with a skipping clock, and with no limit in
//! real time.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use mandaitor_mock_server::{MockServer, MockTenant};
use mandaitor_sdk::model::Money;
use mandaitor_sdk::{Batch, Journal, Outcome, Outcomes, ToolRequest, Wait};

use crate::measure::*;
use crate::rig::Mock;

const DAYS_LIST: usize = 200;
const LONG_LIST: usize = 10_000;
const HISTORY: usize = 100_000;
const ROUNDS: usize = 3;

pub async fn run() {
    heading(&["What", "Ours", "Floor", "Ratio", "Target"]);
    let server = MockServer::start().await.unwrap();
    let mock = server.skipping_time();
    for reads_count in [false, true] {
        under_the_limit(&mock, reads_count).await;
    }
    approvals(&mock).await;
    heading(&["What", "100,000 in the history", "None", "Ratio", "Target"]);
    with_no_limit().await;
}

fn requests(numbers: Range<usize>) -> impl Iterator<Item = ToolRequest> {
    numbers.map(|number| ToolRequest::release(number.to_string()))
}

fn stock(mock: &MockTenant, count: usize, euros: &str) {
    mock.reset().unwrap();
    for number in 0..count {
        mock.edit_requisition(&number.to_string(), Money::new("EUR", euros).unwrap()).unwrap();
    }
}

async fn all_succeed(mut outcomes: Outcomes) {
    while let Some((_, outcome)) = outcomes.next().await {
        assert!(matches!(outcome.unwrap(), Outcome::Succeeded(_)));
    }
}

/// Compares a list's duration with the least that the rate limit allows. Each row costs one
/// request, and one read too if `reads_count` is set.
async fn under_the_limit(mock: &MockTenant, reads_count: bool) {
    stock(mock, DAYS_LIST, "900");
    mock.configure(|settings| settings.rate_limit_reads = reads_count).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let agent =
        mock.agent_builder().journal(Journal::new(folder.path().join("journal"))).build().unwrap();
    let (calls_before, start) = (mock.log().len(), mock.now().unwrap());
    let batch = Batch::new(folder.path().join("out"));
    all_succeed(batch.run(&agent, requests(0..DAYS_LIST), &Wait::default()).await.unwrap()).await;
    let seconds = mock.now().unwrap().duration_since(start).as_secs_f64();
    let calls = DAYS_LIST * if reads_count { 2 } else { 1 };
    let floor = 60.0 * (calls.div_ceil(30) - 1) as f64;
    let what =
        if reads_count { "The same when reads count too" } else { "200 rows at 30 a minute" };
    beside(what, seconds, floor, "s", "1.03 or less");
    let refusals = mock.log()[calls_before..].iter().filter(|it| it.status == Some(429)).count();
    alone("Its 429s a minute", refusals as f64 * 60.0 / seconds, "", "1 or less");
}

/// Makes `count` requests that need an approval, and follows them until the approvals expire.
/// Returns the time of each read, measured from the start.
async fn reads_of_approvals(mock: &MockTenant, count: usize) -> Vec<Duration> {
    stock(mock, count, "20000");
    let agent = mock.agent();
    assert_eq!(agent.execute_all(requests(0..count), &Wait::default()).count().await, count);
    let reads = Arc::new(Mutex::new(Vec::new()));
    let (noted, tenant, start) = (reads.clone(), mock.clone(), mock.now().unwrap());
    let since_start = move || tenant.now().unwrap().duration_since(start).unsigned_abs();
    let wait = Wait::for_approval().on_read(move |_| noted.lock().unwrap().push(since_start()));
    assert_eq!(agent.follow_open(&wait).await.unwrap().count().await, count);
    reads.lock().unwrap().clone()
}

async fn approvals(mock: &MockTenant) {
    let reads = reads_of_approvals(mock, 20).await.len();
    alone("Reads for 20 approvals that wait a day", reads as f64, "", "5,000 or less");
    let reads = reads_of_approvals(mock, 1).await;
    let early = reads.windows(2).filter(|pair| pair[0] <= Duration::from_secs(120));
    let longest = early.map(|pair| pair[1] - pair[0]).max().unwrap().as_secs_f64();
    alone(
        "The longest pause for a lone approval in its first two minutes",
        longest,
        "s",
        "5 s or less",
    );
}

/// Measures a long list with no rate limit. The two journals alternate, against the same mock.
async fn with_no_limit() {
    let mock = Mock::start(false);
    mock.stock(0..HISTORY + (2 * ROUNDS + 1) * LONG_LIST, 1).await;
    let path = |name: &str| mock.folder.path().join(name);
    let agent = mock.agent_builder().journal(Journal::new(path("history"))).build().unwrap();
    all_succeed(agent.execute_all(requests(0..HISTORY), &Wait::default())).await;

    let mut next = HISTORY;
    let mut numbers = || {
        next += LONG_LIST;
        next - LONG_LIST..next
    };
    let list = |name: &str, journal: &str| {
        let mut command = mock.command("request sap.purchase_requisition.release --from");
        command.arg(path("list")).arg("--out-dir").arg(path(name));
        command.env("MANDAITOR_JOURNAL", path(journal));
        command
    };
    let rate = |millis: f64| LONG_LIST as f64 * 1e3 / millis;
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for (journal, samples) in ["history", &format!("new-{round}")].into_iter().zip(&mut samples)
        {
            std::fs::write(path("list"), String::from_iter(numbers().map(|it| format!("{it}\n"))))
                .unwrap();
            samples.push(rate(wall_time(&mut list(&format!("out-{round}-{journal}"), journal), 0)));
        }
    }
    let [with_history, without] = samples.map(median);
    beside("`request --from`, 10,000 rows with no limit", with_history, without, "/s", "1 or more");
    let last = ROUNDS - 1;
    let mut again = list(&format!("out-{last}-new-{last}"), "gone");
    alone("Running such a list again", rate(wall_time(&mut again, 0)), "/s", "");
    alone("Its peak memory", peak_memory(quietly(&mut again)) / MIB, "MiB", "");
    let [large, small] = ["history", "gone"].map(|journal| {
        wall_time(mock.command("status").env("MANDAITOR_JOURNAL", path(journal)), 0)
    });
    beside("`status`", large, small, "ms", "");

    let start = Instant::now();
    all_succeed(mock.agent().execute_all(requests(numbers()), &Wait::default())).await;
    alone(
        "`execute_all`, 10,000 requests with a journal in memory",
        rate(millis_since(start)),
        "/s",
        "",
    );
}
