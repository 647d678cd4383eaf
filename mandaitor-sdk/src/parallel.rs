//! Runs CPU-bound jobs on several threads, keeping their order and using bounded memory.

use std::sync::{Mutex, mpsc};

use crate::sync::lock;

/// Runs `work` on each job, on up to `max_threads` threads, and passes the results to `consume` in
/// the order of the jobs.
///
/// Each thread takes its next job from the iterator itself, so the data that it works on is already
/// in its own CPU cache.
pub fn map_in_order<Job, Output: Send>(
    jobs: impl Iterator<Item = Job> + Send,
    max_threads: usize,
    work: impl Fn(Job) -> Output + Sync,
    mut consume: impl FnMut(Output),
) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(max_threads);
    let jobs = Mutex::new(jobs.fuse());
    // Each job has a channel for its result, and the receivers of those channels wait in this
    // queue. Its bound limits how far the threads can run ahead of `consume`.
    let (queue, queued_receivers) = mpsc::sync_channel(4 * threads);
    std::thread::scope(|scope| {
        for queue in std::iter::repeat_n(queue, threads) {
            let jobs = &jobs;
            let work = &work;
            scope.spawn(move || {
                loop {
                    let mut locked_jobs = lock(jobs);
                    let Some(job) = locked_jobs.next() else { return };
                    // The receiver is queued under the lock, so the queue has the jobs' order.
                    let (sender, receiver) = mpsc::sync_channel(1);
                    queue.send(receiver).ok();
                    drop(locked_jobs);
                    sender.send(work(job)).ok();
                }
            });
        }
        for output in queued_receivers.into_iter().flatten() {
            consume(output);
        }
    });
}
