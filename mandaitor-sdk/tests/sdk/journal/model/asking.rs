//! The steps of a history that make requests: single calls, streams, the list and a worker.

use std::future::pending;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::surroundings::FullDisk;
use super::truth::record_of;
use super::*;

pub type Item = (ToolRequest, Result<Outcome>);

/// A failure on the caller's side during one step.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Accident {
    None,
    /// The call's future is dropped when it first waits, for the rate limit or for an outcome.
    DroppedAtAWait,
    /// A disk fills up between the first request and its response.
    DiskFills,
    DiskIsFull,
}

impl World {
    pub async fn ask_singly(&mut self) -> Verdict {
        let record = self.some_record();
        let is_override = self.random.u8(..10) == 0;
        let callers = if is_override { 1 } else { self.pick(&[1, 1, 1, 2]) };
        let requests = Vec::from_iter((0..callers).map(|_| self.some_request(record)));
        self.history.push(format!("override {is_override}: {requests:?}"));
        if is_override {
            // A late request belongs to an earlier call, and an override's error says nothing about
            // earlier calls. Deliver such requests first, so that rule 2 does not count them.
            self.gateway.deliver_late_requests().await;
            self.check().await?;
        }
        let agent = self.agent.clone();
        let unread_before = self.truth.unread_executions();
        let calls = async |wait: &Wait, items: &mut Vec<Item>| {
            let results = join_all(requests.iter().map(async |request| {
                if is_override {
                    agent.execute_afresh(request, wait).await
                } else {
                    agent.execute_with(request, wait).await
                }
            }));
            items.extend(requests.iter().cloned().zip(results.await));
        };
        let items = self.run_with_accidents(callers == 1, calls).await;
        if is_override {
            self.truth.note_override(record, &self.gateway.script().seen);
        }
        self.truth.take_in(&self.gateway.script().seen, false)?;
        // Collect the executions that an error must admit to (rule 2). An override need not admit
        // to earlier ones. With two callers, new ones are left out, because one caller may be
        // refused before the other's request is accepted.
        let mut taken = self.truth.unread_executions();
        taken.retain(|id| match (unread_before.contains(id), is_override) {
            (true, is_override) => !is_override,
            (false, _) => callers == 1,
        });
        self.truth.check_errors(&items, &taken)?;
        self.truth.receive(&items)
    }

    pub async fn run_the_list(&mut self) -> Verdict {
        let requests = Vec::from_iter(self.some_records().into_iter().map(release));
        let retries = self.random.u8(..3) == 0;
        let wanted = self.pick(&[1, 9, 9]);
        self.history.push(format!("list, retry {retries}, take {wanted}: {requests:?}"));
        let (agent, batch) = (self.agent.clone(), self.batch().retry(retries));
        let run = async |wait: &Wait, items: &mut Vec<Item>| {
            if let Ok(outcomes) = batch.run(&agent, requests.clone(), wait).await {
                take(outcomes, wanted, items).await;
            }
        };
        let items = self.run_with_accidents(true, run).await;
        self.truth.take_in(&self.gateway.script().seen, true)?;
        if retries {
            self.truth.note_retry(&requests);
        }
        self.truth.check_errors(&items, &[])?;
        self.truth.receive(&items)?;

        // The most dangerous case is a row in doubt that only the list's folder knows about. It
        // seldom arises by chance, so provoke it: lose the journal, and make another request.
        let is_in_doubt =
            |error: &Error| error.may_have_been_taken() && error.execution_id().is_none();
        if let Some((row, _)) =
            items.iter().find(|(_, result)| result.as_ref().is_err_and(is_in_doubt))
            && self.random.bool()
        {
            self.favourite_record = RECORDS.into_iter().find(|it| *it == record_of(row)).unwrap();
            self.lose_the_journal().await?;
            self.ask_singly().await?;
        }
        Ok(())
    }

    pub async fn run_a_stream(&mut self) -> Verdict {
        let records = if self.random.bool() { self.some_records() } else { Vec::new() };
        let requests = Vec::from_iter(records.into_iter().map(|it| self.some_request(it)));
        let wanted = self.pick(&[1, 1, 9]);
        self.history.push(format!("stream, take {wanted}: {requests:?}"));
        let agent = self.agent.clone();
        let run = async |wait: &Wait, items: &mut Vec<Item>| {
            let outcomes = if requests.is_empty() {
                agent.follow_open(wait).await.unwrap()
            } else {
                agent.execute_all(requests.clone(), wait)
            };
            take(outcomes, wanted, items).await;
        };
        let items = self.run_with_accidents(true, run).await;
        self.truth.take_in(&self.gateway.script().seen, false)?;
        self.truth.check_errors(&items, &[])?;
        self.truth.receive(&items)
    }

    pub async fn run_a_worker(&mut self) -> Verdict {
        let requests =
            Vec::from_iter(self.some_records().into_iter().map(|it| self.some_request(it)));
        let wanted = self.pick(&[1, 99, 99]);
        self.history.push(format!("worker, take {wanted}: {requests:?}"));
        // Wait until the leases of any worker that was dropped have expired.
        self.clock.sleep(Duration::from_secs(60)).await;
        let agent = self.agent.clone();
        let run = async |_: &Wait, items: &mut Vec<Item>| {
            for request in &requests {
                agent.enqueue(request).await.ok();
            }
            take_deliveries(&agent, wanted, items).await;
        };
        let items = self.run_with_accidents(true, run).await;
        self.truth.take_in(&self.gateway.script().seen, false)?;
        self.truth.check_errors(&items, &[])?;
        self.truth.receive(&items)
    }

    /// Runs `calls` with random gateway mishaps and a random [`Accident`]. Returns the items that
    /// `calls` received before it finished or was dropped.
    async fn run_with_accidents(
        &mut self,
        may_be_dropped: bool,
        calls: impl AsyncFnOnce(&Wait, &mut Vec<Item>),
    ) -> Vec<Item> {
        self.arm_mishaps(may_be_dropped);
        let accident = match self.random.u8(..12) {
            0 | 1 if may_be_dropped => Accident::DroppedAtAWait,
            2 => Accident::DiskFills,
            3 => Accident::DiskIsFull,
            _ => Accident::None,
        };
        let disk = self.pick(&self.disks());
        let wait = self.pick(&[Wait::default(), Wait::default(), Wait::not_at_all()]);
        self.history.push(format!("  {accident:?} {disk:?}"));

        let waits = Arc::new(Notify::new());
        let (limited, taken) = (waits.clone(), waits.clone());
        let wait =
            wait.on_rate_limit(move |_| limited.notify_one()).on_read(move |_| taken.notify_one());
        let mut full_disk = None;
        let strike = async {
            match accident {
                Accident::None => {}
                Accident::DroppedAtAWait => return waits.notified().await,
                Accident::DiskFills => {
                    self.gateway.posted.notified().await;
                    full_disk = Some(FullDisk::at(disk));
                }
                Accident::DiskIsFull => full_disk = Some(FullDisk::at(disk)),
            }
            pending().await
        };
        let mut items = Vec::new();
        tokio::select! {
            biased;
            () = self.gateway.hung.notified() => {}
            () = strike => {}
            () = calls(&wait, &mut items) => {}
        }
        self.gateway.settle().await;
        self.agent.open_entries().await.unwrap();
        drop(full_disk);
        if self.random.bool() {
            self.gateway.deliver_late_requests().await;
        }
        self.log(&items);
        items
    }

    pub fn log(&mut self, items: &[Item]) {
        for (_, result) in items {
            self.history.push(match result {
                Ok(outcome) => {
                    let Execution { execution_id, state, state_reason, .. } = outcome.execution();
                    format!("  {execution_id} {state} {state_reason} {:?}", outcome.origin())
                }
                Err(error) => format!("  error: {error}"),
            });
        }
    }

    fn some_record(&mut self) -> &'static str {
        if self.random.bool() { self.favourite_record } else { self.pick(&RECORDS) }
    }

    fn some_records(&mut self) -> Vec<&'static str> {
        let mut records = Vec::from_iter((0..self.pick(&[1, 2, 6])).map(|_| self.some_record()));
        records.sort_unstable();
        records.dedup();
        records
    }

    /// Returns a random request for `record`: a repeat of the last request, a new one, one with
    /// other wording, or one with a mistake to correct. Some requests have the caller's own key.
    fn some_request(&mut self, record: &'static str) -> ToolRequest {
        let mut request = match self.random.u8(..8) {
            0 | 1 => self.last_requests.remove(record).unwrap_or_else(|| release(record)),
            2 => release(&format!("0{record}")).purpose(self.random.u8(..3).to_string()),
            3 => release(record).tool_version(9),
            4 => release(record).mandate_id("mdt_typo"),
            _ => release(record),
        };
        if self.has_own_keys && self.random.u8(..3) == 0 {
            request = request.idempotency_key(format!("event-{record}-{}", self.random.u8(..3)));
        }
        self.last_requests.insert(record, request.clone());
        request
    }
}

/// Takes up to `wanted` items, and drops the stream.
pub async fn take(mut outcomes: Outcomes, wanted: usize, items: &mut Vec<Item>) {
    while items.len() < wanted
        && let Some(item) = outcomes.next().await
    {
        items.push(item);
    }
}

/// Acknowledges up to `wanted` deliveries, and drops the worker.
pub async fn take_deliveries(agent: &AgentClient, wanted: usize, items: &mut Vec<Item>) {
    let mut deliveries = agent.deliveries().until_idle();
    while items.len() < wanted
        && let Some(delivery) = deliveries.next().await
    {
        items.push((delivery.request().clone(), delivery.outcome().cloned().map_err(Error::clone)));
        // `ack` fails on a full disk. Stop, because the delivery would be held until it times out.
        if delivery.ack().await.is_err() {
            break;
        }
    }
}
