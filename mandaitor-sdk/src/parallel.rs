//! Working through a stream on all cores, in order and in bounded memory.

use std::sync::{Mutex, mpsc};

use crate::sync::lock;

/// Gives `take` what `work` makes of each job, in the order of the jobs.
///
/// The threads take turns at `jobs`, so each works on what it has just read into its own cache.
pub fn map_in_order<Job, Done: Send>(
    jobs: impl Iterator<Item = Job> + Send,
    most_threads: usize,
    work: impl Fn(Job) -> Done + Sync,
    mut take: impl FnMut(Done),
) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(most_threads);
    let jobs = Mutex::new(jobs.fuse());
    let (queue, in_order) = mpsc::sync_channel(4 * threads);
    std::thread::scope(|scope| {
        for queue in std::iter::repeat_n(queue, threads) {
            let (jobs, work) = (&jobs, &work);
            scope.spawn(move || {
                loop {
                    let mut turn = lock(jobs);
                    let Some(job) = turn.next() else { return };
                    // Queued under the lock, so that the queue has the order of the jobs.
                    let (done, result) = mpsc::sync_channel(1);
                    queue.send(result).ok();
                    drop(turn);
                    done.send(work(job)).ok();
                }
            });
        }
        for done in in_order.into_iter().flatten() {
            take(done);
        }
    });
}
