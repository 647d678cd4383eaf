use std::convert::Infallible;
use std::fs::File;

use rustix::process::{Pid, Signal, getpgrp, kill_process};
use tokio::signal::unix::{self, SignalKind};

use crate::failure::{Failure, Result};

/// Takes the signals that would end this process.
pub struct SignalRelay([unix::Signal; 3]);

/// Listens from now on, so that a signal before the first poll is not fatal.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (listen(Signal::INT)?, listen(Signal::TERM)?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

impl SignalRelay {
    pub fn listen() -> Result<Self> {
        Ok(Self([listen(Signal::INT)?, listen(Signal::TERM)?, listen(Signal::HUP)?]))
    }

    pub async fn pass_on_to(&mut self, child_id: Option<u32>) -> Infallible {
        let child = child_id.and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let [interrupt, terminate, hang_up] = &mut self.0;
        loop {
            let signal = tokio::select! {
                _ = interrupt.recv() => Signal::INT,
                _ = terminate.recv() => Signal::TERM,
                _ = hang_up.recv() => Signal::HUP,
            };
            // A terminal sends Ctrl-C to the child too, and many programs take a second as "now".
            if let Some(child) = child.filter(|_| signal != Signal::INT || !is_in_the_foreground())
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
