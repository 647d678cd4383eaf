//! Signals on Unix: SIGINT, SIGTERM and SIGHUP.

use std::convert::Infallible;
use std::fs::File;

use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::signal::unix::{self, SignalKind};

use crate::failure::{Failure, Result};

/// Catches the signals that would end this process, so that it can outlive its child and clean up.
pub struct SignalRelay([unix::Signal; 3]);

/// Returns a future that ends at SIGINT or SIGTERM. The handlers are installed by this call, so a
/// signal that arrives before the future is first polled does not kill the process.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = listen(Signal::INT)?;
    let mut terminate = listen(Signal::TERM)?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

impl SignalRelay {
    pub fn listen() -> Result<Self> {
        Ok(Self([listen(Signal::INT)?, listen(Signal::TERM)?, listen(Signal::HUP)?]))
    }

    /// Sends each signal that arrives to the child. It never returns.
    pub async fn pass_on_to(&mut self, child_id: Option<u32>) -> Infallible {
        let child = child_id.and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let [interrupt, terminate, hang_up] = &mut self.0;
        loop {
            let signal = tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,
                _ = hang_up.recv() => Signal::HUP,
            };
            // A terminal has already sent its Ctrl-C to the child. Many programs take a second one
            // as an order to quit without cleaning up, so it is not sent again.
            let is_from_terminal = signal == Signal::INT && is_in_the_foreground();
            if let Some(child) = child
                && !is_from_terminal
            {
                kill_process(child, signal).ok();
            }
        }
    }
}

fn listen(signal: Signal) -> Result<unix::Signal> {
    unix::signal(SignalKind::from_raw(signal.as_raw()))
        .map_err(|error| Failure::io("cannot listen for signals", &error))
}

fn is_in_the_foreground() -> bool {
    File::open("/dev/tty")
        .is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
