//! Measures how much time each kind of journal adds to a request.

use mandaitor_sdk::{Journal, ToolRequest};

use crate::measure::*;
use crate::rig::Mock;

const ROUNDS: usize = 101;

/// Measures the journals in alternation. PostgreSQL is included when this runs under
/// `.ci/postgres`.
pub async fn run() {
    heading(&["What", "With it", "In memory", "Ratio", "Target"]);
    let mock = Mock::start(false);
    let folder = mock.folder.path().join("journal");
    let mut journals = vec![
        ("memory", "memory".to_owned(), Journal::memory()),
        ("a folder", folder.display().to_string(), Journal::new(&folder)),
    ];
    if let Ok(url) = std::env::var("TEST_POSTGRES_URL") {
        journals.push(("PostgreSQL with TLS", url.clone(), Journal::postgres(&url).unwrap()));
    }
    mock.stock(0..2 * ROUNDS * journals.len(), 1).await;
    let agent = |(_, _, journal): &(_, _, Journal)| {
        mock.agent_builder().journal(journal.clone()).build().unwrap()
    };
    let agents = Vec::from_iter(journals.iter().map(agent));
    let mut numbers = 0..;
    let mut samples = vec![[Vec::new(), Vec::new()]; journals.len()];
    for _ in 0..ROUNDS {
        for (index, [warm, cold]) in samples.iter_mut().enumerate() {
            let request = ToolRequest::release(numbers.next().unwrap().to_string());
            let execute = async |_| {
                assert!(agents[index].execute(&request).await.unwrap().receipt().is_some())
            };
            warm.push(latency(1, execute).await);
            let mut command = mock.request(numbers.next().unwrap());
            cold.push(wall_time(command.env("MANDAITOR_JOURNAL", &journals[index].1), 0));
        }
    }
    let medians = Vec::from_iter(samples.into_iter().map(|both| both.map(median)));
    for ((name, ..), [warm, cold]) in journals.iter().zip(&medians).skip(1) {
        beside(&format!("SDK `execute`, warm, with {name}"), *warm, medians[0][0], "ms", "");
        beside(&format!("`request`, cold, with {name}"), *cold, medians[0][1], "ms", "");
    }
}
