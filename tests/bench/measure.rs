//! Measures time, throughput and memory, and prints the results as rows of a Markdown table.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

pub const MIB: f64 = (1 << 20) as f64;

pub fn cores() -> usize {
    std::thread::available_parallelism().unwrap().get()
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Calls `once` `runs` times, and returns the median duration in milliseconds.
pub async fn latency(runs: usize, mut once: impl AsyncFnMut(usize)) -> f64 {
    let mut samples = Vec::new();
    for run in 0..runs {
        let start = Instant::now();
        once(run).await;
        samples.push(millis_since(start));
    }
    median(samples)
}

/// Returns how many calls of `once` finish in a second, with 32 running at once, after a warm-up.
pub async fn throughput(once: impl AsyncFn()) -> f64 {
    let for_about = async |length: Duration| {
        let start = Instant::now();
        let counts = join_all((0..32).map(async |_| {
            let mut count = 0_u32;
            while start.elapsed() < length {
                once().await;
                count += 1;
            }
            count
        }));
        f64::from(counts.await.into_iter().sum::<u32>()) / start.elapsed().as_secs_f64()
    };
    for_about(Duration::from_secs(2)).await;
    for_about(Duration::from_secs(4)).await
}

/// Runs the command, checks that it exits with `code`, and returns its duration in milliseconds.
pub fn wall_time(command: &mut Command, code: i32) -> f64 {
    let start = Instant::now();
    let output = command.stdout(Stdio::null()).stderr(Stdio::piped()).output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(code),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    millis_since(start)
}

/// Runs the command, and returns the number that it prints.
pub fn printed(command: &mut Command) -> f64 {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

/// Returns a process's resident memory in bytes, and its CPU time in milliseconds.
pub fn usage(pid: u32) -> (f64, f64) {
    let mut system = System::new();
    let pid = Pid::from_u32(pid);
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing().with_memory().with_cpu(),
    );
    system
        .process(pid)
        .map_or((0.0, 0.0), |it| (it.memory() as f64, it.accumulated_cpu_time() as f64))
}

pub fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Prints a row that compares our figure with another, with their ratio.
pub fn beside(what: &str, ours: f64, other: f64, unit: &str, target: &str) {
    println!(
        "| {what} | {} | {} | {} | {target} |",
        shown(ours, unit),
        shown(other, unit),
        shown(ours / other, "")
    );
}

/// Prints a row for a figure that is compared with nothing.
pub fn alone(what: &str, ours: f64, unit: &str, target: &str) {
    println!("| {what} | {} | | | {target} |", shown(ours, unit));
}

/// Formats a value to three significant digits, or as a whole number if it has more.
fn shown(value: f64, unit: &str) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$} {unit}").trim_end().to_owned()
}

pub const BESIDE_A_PEER: [&str; 5] = ["What", "Ours", "Peer", "Ratio", "Target"];

pub fn quietly(command: &mut Command) -> Child {
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Returns the highest resident memory, in bytes, that is sampled before the child exits. The child
/// must exit with success.
pub fn peak_memory(mut child: Child) -> f64 {
    let mut peak = 0.0_f64;
    while child.try_wait().unwrap().is_none() {
        peak = peak.max(usage(child.id()).0);
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(child.wait().unwrap().success());
    peak
}

/// Returns the median result of each measurement. The measurements alternate, so that changes in
/// the machine's speed affect all of them equally.
pub fn in_turns<const N: usize>(rounds: usize, measures: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (measure, samples) in measures.iter().zip(&mut samples) {
            samples.push(measure());
        }
    }
    samples.map(median)
}
