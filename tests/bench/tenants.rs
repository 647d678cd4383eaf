//! Measures complete executions in several tenants at once, as when parallel tests share one mock.

use std::time::Instant;

use futures_util::future::join_all;

use crate::measure::*;
use crate::rig::Mock;
use crate::store::fill;

const TENANTS: usize = 16;
const EACH: usize = 1000;
const ROUNDS: usize = 5;

pub async fn run() {
    heading(&BESIDE_A_PEER);
    let mut rates = Vec::new();
    for _ in 0..ROUNDS {
        rates.push(executions_a_second().await);
    }
    alone("Whole executions across 16 tenants", median(rates), "/s", "");
}

async fn executions_a_second() -> f64 {
    let mut mock = Mock::start(false);
    let mut agents = Vec::new();
    for _ in 0..TENANTS {
        mock.move_to_a_new_tenant().await;
        mock.stock(0..EACH, 1).await;
        agents.push(mock.agent());
    }
    let start = Instant::now();
    join_all(agents.into_iter().map(|agent| fill(agent, 0..EACH, std::io::sink()))).await;
    (TENANTS * EACH) as f64 / start.elapsed().as_secs_f64()
}
