//! Measures how many executions the mock completes in a second, and how its speed changes between
//! 1,000 stored executions and 100,000.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{AgentClient, Outcome, ToolRequest};

use crate::measure::*;
use crate::rig::{Mock, mandaitor, saved};

const FEW: usize = 1000;
pub const MANY: usize = 100_000;
/// The folder of each export, and what it holds.
pub const EXPORTS: [(&str, &str); 2] = [
    ("export", "100,000 executions"),
    ("export-by-key", "the same with no list, as an API key exports them"),
];
const ROUNDS: usize = 301;

pub async fn run() {
    heading(&BESIDE_A_PEER);
    let few = Mock::start(false);
    let many = Mock::start(false);
    let on_disk = Mock::start(true);
    for (mock, count) in [(&few, FEW), (&many, MANY), (&on_disk, FEW)] {
        mock.stock(0..count, 1).await;
    }
    fill(few.agent(), 0..FEW, std::io::sink()).await;
    let before = usage(many.server.0.id()).0;
    std::fs::write(saved("issuer.json"), many.fixture.did_document.to_string()).unwrap();
    let rate = fill(
        many.agent(),
        0..MANY,
        BufWriter::new(File::create(saved("executions.jsonl")).unwrap()),
    )
    .await;
    alone("Whole executions in memory", rate, "/s", "");
    alone(
        "Whole executions with `--data-dir`",
        fill(on_disk.agent(), 0..FEW, std::io::sink()).await,
        "/s",
        "",
    );
    alone(
        "Memory for an execution",
        (usage(many.server.0.id()).0 - before) / MANY as f64 / 1024.0,
        "KiB",
        "under 10 KiB",
    );
    export(&many);
    // The export blocked the async runtime. Pause, so that the runtime notices which connections
    // the mocks have closed meanwhile.
    tokio::time::sleep(std::time::Duration::from_millis(100)).await;

    heading(&["What", "100,000 stored", "1,000 stored", "Ratio", "Target"]);
    let both = [&many, &few];
    let agents = both.map(Mock::agent);
    let approvers = both.map(Mock::approver);
    for (mock, agent) in both.iter().zip(&agents) {
        mock.stock(MANY..MANY + ROUNDS, 1).await;
        for _ in 0..20 {
            agent.request_execution(&ToolRequest::release("10000124")).await.unwrap();
        }
    }
    compare("A request", "1.3 or less", async |side, round| {
        drop(
            agents[side]
                .request_execution(&ToolRequest::release((MANY + round).to_string()))
                .await
                .unwrap(),
        )
    })
    .await;
    compare("A pending list", "1.3 or less", async |side, _| {
        assert_eq!(approvers[side].pending_consents().await.unwrap().items.len(), 20)
    })
    .await;
    compare("A page of executions", "1.3 or less", async |side, _| {
        let path = format!("tenants/{}/executions?limit=50", both[side].fixture.tenant_id);
        approvers[side].raw(Method::GET, &path, None).await.unwrap();
    })
    .await;
    for page in ["executions", "executions?state=UNKNOWN", "inbox", "audit", "governance", "lab"] {
        compare(&format!("Console, `{page}`"), "", async |side, _| {
            let mock = both[side];
            let fixture = &both[side].fixture;
            let request = mock
                .http()
                .get(format!("{}/{page}", fixture.console_url))
                .header("cookie", format!("mandaitor_mock_person={}", fixture.approver.token));
            assert!(request.send().await.unwrap().text().await.unwrap().contains("Switch"));
        })
        .await;
    }
    let [large, small] = both.map(|mock| wall_time(&mut mock.command("executions list --json"), 0));
    beside("`executions list --json`, all of them", large, small, "ms", "");
}

fn export(mock: &Mock) {
    let fixture = &mock.fixture;
    let key = format!("{}:{}", fixture.tenant_id, fixture.api_key);
    let credentials = [("MANDAITOR_TOKEN", &fixture.admin.token), ("MANDAITOR_API_KEY", &key)];
    for ((name, what), (variable, credential)) in EXPORTS.into_iter().zip(credentials) {
        std::fs::remove_dir_all(saved(name)).ok();
        let mut command = mandaitor("audit export --out");
        command
            .arg(saved(name))
            .env("MANDAITOR_BASE_URL", &fixture.base_url)
            .env(variable, credential);
        let start = Instant::now();
        let peak = peak_memory(quietly(&mut command));
        alone(&format!("`audit export`, {what} (one run)"), millis_since(start) / 1e3, "s", "");
        alone("Its peak memory", peak / MIB, "MiB", "under 256 MiB");
    }
}

/// Prints the median time of `once` on each of the two servers. The servers alternate, so that
/// changes in the machine's speed affect both equally.
async fn compare(what: &str, target: &str, once: impl AsyncFn(usize, usize)) {
    let mut samples = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for (side, samples) in samples.iter_mut().enumerate() {
            samples.push(latency(1, async |_| once(side, round).await).await);
        }
    }
    let [many, few] = samples.map(median);
    beside(what, many, few, "ms", target);
}

/// Releases each requisition and verifies its receipt. Returns the number of executions per second.
pub async fn fill(agent: AgentClient, numbers: Range<usize>, mut lines: impl Write) -> f64 {
    let count = numbers.len();
    let start = Instant::now();
    let release = async |number: usize| {
        agent
            .execute(&ToolRequest::release(number.to_string()).purpose("Spare parts"))
            .await
            .unwrap()
    };
    let mut outcomes = stream::iter(numbers).map(&release).buffer_unordered(128);
    while let Some(outcome) = outcomes.next().await {
        assert!(matches!(outcome, Outcome::Succeeded(_)));
        serde_json::to_writer(&mut lines, outcome.execution()).unwrap();
        writeln!(lines).unwrap();
    }
    count as f64 / start.elapsed().as_secs_f64()
}
