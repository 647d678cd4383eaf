//! Limits the open connections of `mcp --http`, and knows which of them are serving a call.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::task::AbortHandle;

/// The limit on connections where the system sets no limit on open files, or does not report it.
const DEFAULT_LIMIT: usize = 512;
const MAX_LIMIT: usize = 4096;

pub struct Connections {
    /// Oldest first.
    open: VecDeque<OpenConnection>,
    limit: usize,
}

struct OpenConnection {
    task: AbortHandle,
    calls: CallCounter,
}

/// Counts the calls in progress on one connection.
#[derive(Clone, Default)]
pub struct CallCounter(Arc<AtomicUsize>);

/// Counts as one call until it is dropped, which keeps its connection from being closed as idle.
pub struct CallGuard(CallCounter);

impl CallCounter {
    pub fn begin(&self) -> CallGuard {
        self.0.fetch_add(1, Ordering::SeqCst);
        CallGuard(self.clone())
    }

    fn is_zero(&self) -> bool {
        self.0.load(Ordering::SeqCst) == 0
    }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        let Self(CallCounter(count)) = self;
        count.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Connections {
    pub fn new() -> Self {
        Self { open: VecDeque::new(), limit: limit() }
    }

    /// Makes room for a new connection. At the limit it closes the oldest idle one, so that callers
    /// who connect and stay silent cannot keep others out. Returns false if none is idle.
    pub fn make_room(&mut self) -> bool {
        self.open.retain(|connection| !connection.task.is_finished());
        if self.open.len() < self.limit {
            return true;
        }
        let idle = self.open.iter().position(|connection| connection.calls.is_zero());
        let Some(oldest) = idle.and_then(|index| self.open.remove(index)) else { return false };
        oldest.task.abort();
        true
    }

    pub fn add(&mut self, task: AbortHandle, calls: CallCounter) {
        self.open.push_back(OpenConnection { task, calls });
    }

    pub fn close_idle(&self) {
        for connection in self.open.iter().filter(|connection| connection.calls.is_zero()) {
            connection.task.abort();
        }
    }
}

/// Returns half the number of files that the process may open, up to [`MAX_LIMIT`]. The rest are
/// left for the API and the journal.
fn limit() -> usize {
    #[cfg(unix)]
    if let Some(files) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return usize::try_from(files / 2).unwrap_or(MAX_LIMIT).min(MAX_LIMIT);
    }
    DEFAULT_LIMIT.min(MAX_LIMIT)
}
