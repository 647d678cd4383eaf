//! Compares `mandaitor verify` with the Node packages jose and canonicalize, and with RSA
//! verification alone.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::measure::*;
use crate::rig::{mandaitor, peer, saved};
use crate::signatures::verifications_a_second;
use crate::store::{EXPORTS, MANY};

fn ours(flags: &str, input: &Path) -> Command {
    let mut command = mandaitor(&format!("verify --any-tenant{flags} --did-document"));
    command.arg(saved("issuer.json")).arg(input);
    command
}

fn theirs(input: &Path) -> Command {
    let mut command = peer("verify");
    command.arg(saved("issuer.json")).arg(input);
    command
}

fn time(mut command: Command) -> f64 {
    wall_time(&mut command, 0)
}

fn rate(count: usize, command: Command) -> f64 {
    count as f64 * 1e3 / time(command)
}

pub fn run() {
    heading(&BESIDE_A_PEER);
    let all = saved("executions.jsonl");
    let [bulk, bare, as_json, jose] = in_turns(
        7,
        [
            &|| rate(MANY, ours("", &all)),
            &verifications_a_second,
            &|| rate(MANY, ours(" --json", &all)),
            &|| rate(MANY, theirs(&all)),
        ],
    );
    beside("`verify`, 100,000 executions, beside jose", bulk, jose, "/s", "4 or more");
    beside("The same, beside bare RSA on all cores", bulk, bare, "/s", "0.75 or more");
    beside("The same with `--json`, beside bare RSA", as_json, bare, "/s", "");

    let folder = tempfile::tempdir().unwrap();
    for (number, line) in
        BufReader::new(File::open(&all).unwrap()).lines().take(MANY / 10).enumerate()
    {
        let execution: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
        let text = if number == 0 { execution.to_string() } else { format!("{execution:#}") };
        std::fs::write(folder.path().join(format!("{number}.json")), text).unwrap();
    }
    let [files, bare] =
        in_turns(15, [&|| rate(MANY / 10, ours("", folder.path())), &verifications_a_second]);
    beside(
        "A folder of 10,000 pretty-printed files, beside bare RSA",
        files,
        bare,
        "/s",
        "0.6 or more",
    );
    let one = folder.path().join("0.json");
    let [cold, jose] = in_turns(31, [&|| time(ours("", &one)), &|| time(theirs(&one))]);
    beside("`verify`, one receipt, pinned, cold, beside jose", cold, jose, "ms", "0.1 or less");
    alone("Peak memory for a million lines", peak_for_a_million(&all) / MIB, "MiB", "under 64 MiB");
    audits();
}

fn peak_for_a_million(lines: &Path) -> f64 {
    let mut child = quietly(ours(" --json", "-".as_ref()).stdin(Stdio::piped()));
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            for _ in 0..10 {
                std::io::copy(&mut File::open(lines).unwrap(), &mut stdin).unwrap();
            }
        });
        peak_memory(child)
    })
}

/// Each execution has two signatures: its Proof-of-Mandate and its receipt.
fn audits() {
    for (name, what) in EXPORTS {
        let audit = || {
            let mut command = mandaitor("audit verify --did-document");
            command.arg(saved("issuer.json")).arg(saved(name));
            command
        };
        let [audited, bare] = in_turns(5, [&|| rate(MANY, audit()), &verifications_a_second]);
        beside(
            &format!("`audit verify`, {what}, beside its signatures alone"),
            audited,
            bare / 2.0,
            "/s",
            "0.3 or more",
        );
        let peak = peak_memory(quietly(audit().arg("--report").arg(saved("report.html"))));
        alone("Its peak memory, with a report", peak / MIB, "MiB", "under 512 MiB");
    }
}
