//! Measures the SDK, the command and the MCP server, as an agent and an approver use them.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use mandaitor_sdk::ToolRequest;
use serde_json::json;

use crate::measure::*;
use crate::rig::{Mock, Server, mandaitor, peer};

const REQUESTS: usize = 20_000;
const RUNS: usize = 31;

pub async fn run() {
    heading(&BESIDE_A_PEER);
    let mock = Mock::start(false);
    mock.stock(0..1000, 1).await;
    mock.stock(1000..1100, 20_000).await;
    let agent = mock.agent();
    let fixture = mock.folder.path().join("fixture.json");
    let id = mock.one_execution().await;

    let before = usage(std::process::id()).1;
    latency(REQUESTS, async |_| drop(agent.get_execution(&id).await.unwrap())).await;
    let ours = (usage(std::process::id()).1 - before) * 1e3 / REQUESTS as f64;
    let theirs = printed(peer("cpu").arg(&fixture).arg(&id).arg((REQUESTS / 4).to_string()));
    beside(
        "Client CPU for one DPoP request, beside oauth4webapi",
        ours,
        theirs,
        "µs",
        "0.25 or less",
    );

    let ours =
        median((0..RUNS).map(|run| wall_time(&mut mock.request(run), 0)).collect::<Vec<_>>());
    let theirs = median(
        (100..100 + RUNS)
            .map(|run| wall_time(peer("request").arg(&fixture).arg(run.to_string()), 0))
            .collect::<Vec<_>>(),
    );
    beside(
        "`request`, cold, to a verified receipt, beside Node with the same pauses",
        ours,
        theirs,
        "ms",
        "0.25 or less",
    );

    let execute = async |run: usize| {
        assert!(
            agent
                .execute(&ToolRequest::release((200 + run).to_string()))
                .await
                .unwrap()
                .receipt()
                .is_some()
        )
    };
    alone("SDK `execute`, warm", latency(RUNS, execute).await, "ms", "");
    alone("MCP call to a verified receipt, warm", mcp_call(&mock).await, "ms", "");
    let mut approvals = Vec::new();
    for number in 1000..1000 + RUNS {
        let waiting = agent
            .request_execution(&ToolRequest::release(number.to_string()))
            .await
            .unwrap()
            .execution;
        approvals.push(wall_time(
            &mut mock.command(&format!(
                "approve {} --digest {}",
                waiting.execution_id,
                waiting.approval.unwrap().digest
            )),
            0,
        ));
    }
    alone("`approve`, cold, to a verified receipt", median(approvals), "ms", "");
    for (what, mut command) in [
        ("`get`", mock.command(&format!("get {id}"))),
        ("`doctor`", mock.command("doctor")),
        ("`demo`", mandaitor("demo")),
    ] {
        alone(
            &format!("{what}, cold"),
            median((0..RUNS).map(|_| wall_time(&mut command, 0)).collect::<Vec<_>>()),
            "ms",
            "",
        );
    }
}

async fn mcp_call(mock: &Mock) -> f64 {
    let mut server =
        Server(mock.command("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut stdin = server.0.stdin.take().unwrap();
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let mut send = |id: usize, method: &str, params| {
        writeln!(
            stdin,
            "{}",
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
        )
        .unwrap();
        lines.next().unwrap().unwrap()
    };
    send(
        RUNS,
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } }),
    );
    latency(RUNS, async |run| {
        let call = json!({ "name": "sap_purchase_requisition_release", "arguments": { "purchase_requisition": (300 + run).to_string() } });
        assert!(send(run, "tools/call", call).contains(r#""receipt_verified":true"#));
    })
    .await
}
