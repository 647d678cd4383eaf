//! The open connections of `mcp --http`: how many there may be, and which of them have a call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::task::AbortHandle;

/// For a system that does not say how many files a process may open.
const DEFAULT_LIMIT: usize = 512;
const HIGHEST_LIMIT: usize = 4096;

pub struct Connections {
    /// Oldest first.
    open: VecDeque<Connection>,
    limit: usize,
}

struct Connection {
    task: AbortHandle,
    calls: Calls,
}

/// Counts the calls under way on one connection.
#[derive(Clone, Default)]
pub struct Calls(Arc<AtomicUsize>);

/// While it lives, its connection is not closed.
pub struct CallUnderWay(Calls);

impl Calls {
    pub fn begin(&self) -> CallUnderWay {
        self.0.fetch_add(1, Ordering::SeqCst);
        CallUnderWay(self.clone())
    }

    fn are_none(&self) -> bool {
        self.0.load(Ordering::SeqCst) == 0
    }
}

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        let Self(Calls(count)) = self;
        count.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Connections {
    pub fn new() -> Self {
        Self { open: VecDeque::new(), limit: limit() }
    }

    /// Makes room for one more, by closing the oldest that has no call under way. So callers who
    /// connect and stay silent cannot keep others out. False if every connection has a call.
    pub fn make_room(&mut self) -> bool {
        self.open.retain(|connection| !connection.task.is_finished());
        if self.open.len() < self.limit {
            return true;
        }
        let idle = self.open.iter().position(|connection| connection.calls.are_none());
        let Some(oldest) = idle.and_then(|index| self.open.remove(index)) else { return false };
        oldest.task.abort();
        true
    }

    pub fn add(&mut self, task: AbortHandle, calls: Calls) {
        self.open.push_back(Connection { task, calls });
    }

    pub fn close_idle(&self) {
        for connection in self.open.iter().filter(|connection| connection.calls.are_none()) {
            connection.task.abort();
        }
    }
}

/// Half of the files that the process may open, which leaves the rest for the API and the journal.
fn limit() -> usize {
    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(files / 2).unwrap_or(HIGHEST_LIMIT).min(HIGHEST_LIMIT);
    }
    DEFAULT_LIMIT.min(HIGHEST_LIMIT)
}
