//! Signals on Windows, where only Ctrl-C is handled.

use std::convert::Infallible;

use tokio::signal::windows::{CtrlC, ctrl_c};

use crate::failure::{Failure, Result};

/// Catches Ctrl-C, so that this process outlives its child. There is nothing to pass on, because
/// the console sends Ctrl-C to the child as well.
pub struct SignalRelay(CtrlC);

pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let SignalRelay(mut interrupt) = SignalRelay::listen()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

impl SignalRelay {
    pub fn listen() -> Result<Self> {
        ctrl_c().map(Self).map_err(|error| Failure::io("cannot listen for Ctrl-C", &error))
    }

    pub async fn pass_on_to(&mut self, _child_id: Option<u32>) -> Infallible {
        loop {
            self.0.recv().await;
        }
    }
}
