//! The last step of a history. It removes every fault, and checks that each intent can then be
//! finished (rule 5 in `truth`).

use std::time::Duration;

use mandaitor_mock_server::{Fault, FaultKind};
use mandaitor_sdk::model::{NewResolution, ResolvedAs};

use super::asking::{take, take_deliveries};
use super::*;

/// The limit on calls to finish one record. Each open attempt may need several: for an approval,
/// for a resolution, and to return its outcome.
const MOST_ROUNDS: usize = 30;

impl World {
    pub async fn finish_every_intent(&mut self) -> Verdict {
        self.history.push("all is calm".to_owned());
        self.gateway.script().posts.clear();
        self.gateway.script().reads.clear();
        for kind in FaultKind::ALL {
            self.mock.arm(Fault::times(kind, 0)).unwrap();
        }
        self.mock.configure(|settings| settings.rate_limit_per_minute = None).unwrap();
        self.mock.edit_requisition(STAYS_UNKNOWN, Behavior::Normal).unwrap();
        self.clock.sleep(Duration::from_secs(300)).await;
        for record in RECORDS {
            self.finish(record).await?;
        }
        self.clock.sleep(Duration::from_secs(600)).await;
        let mut items = Vec::new();
        take_deliveries(&self.agent, usize::MAX, &mut items).await;
        self.truth.take_in(&self.gateway.script().seen, false)?;
        self.truth.receive(&items)?;
        match self.agent.request_counts().await.unwrap() {
            RequestCounts { queued: 0, undelivered: 0, .. } => Ok(()),
            counts => Err(format!("rule 5: a worker has left {counts:?}")),
        }
    }

    /// Runs the list for `record` until its row is final. Then requests the record again for each
    /// open entry in the journal, until none is open.
    async fn finish(&mut self, record: &str) -> Verdict {
        let mut is_row_finished = false;
        for _ in 0..MOST_ROUNDS {
            let mut items = Vec::new();
            if is_row_finished {
                let open = self.agent.open_entries().await.unwrap().readable;
                let open = open.into_iter().filter(|entry| entry.is_open() && entry.is_sent());
                let mut requests = open.map(|entry| entry.request);
                let Some(request) = requests.find(|it| truth::record_of(it) == record) else {
                    return Ok(());
                };
                let mut corrected = release(record);
                if self.random.bool() {
                    corrected = corrected.idempotency_key(request.key());
                }
                items.push((corrected.clone(), self.agent.execute(&corrected).await));
            } else {
                let outcomes =
                    self.batch().run(&self.agent, [release(record)], &Wait::default()).await;
                take(outcomes.unwrap(), 9, &mut items).await;
            }
            self.log(&items);
            self.truth.take_in(&self.gateway.script().seen, !is_row_finished)?;
            self.truth.receive(&items)?;
            match &items[0].1 {
                Ok(Outcome::AwaitingApproval(_)) => self.decide_approvals().await,
                Ok(Outcome::Unknown(unknown)) => self.resolve(&unknown.execution).await,
                Ok(_) => is_row_finished = true,
                // The caller's own key was already used for another request. This conflict leaves
                // no attempt open.
                Err(error) if error.api().is_some_and(|it| it.status == 409) && is_row_finished => {
                }
                // A request that the queue gave up is not sent again under its own key. A later
                // round sends it without that key.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Journal(JournalError::GivenUp { .. })) => {
                }
                Err(error) => self.act_as_a_person(record, error).await?,
            }
        }
        Err(format!("rule 5: {record} does not come to an end"))
    }

    async fn resolve(&self, execution: &Execution) {
        let resolution = NewResolution::new(ResolvedAs::Failed, "Looked");
        // A last read-back may find that the write happened. The API then refuses this resolution
        // with a conflict, which is fine here.
        self.mock.admin().resolve_execution(&execution.execution_id, &resolution).await.ok();
    }

    /// Follows the error's advice as a person would, by forgetting the record's attempts in doubt.
    /// Fails if the journal had no valid reason to stop for a person.
    async fn act_as_a_person(&mut self, record: &str, error: &Error) -> Verdict {
        let entries = self.agent.open_entries().await.unwrap().readable;
        let is_in_doubt =
            |entry: &Entry| truth::record_of(&entry.request) == record && entry.unanswered > 0;
        let in_doubt = Vec::from_iter(entries.iter().filter(|it| is_in_doubt(it)));
        let lapses_at = |entry: &&Entry| entry.asked_at + Duration::from_secs(DAY - 660);
        let has_reason = match error.kind() {
            ErrorKind::Journal(JournalError::KeyLapsed { .. }) => {
                let now = self.mock.now().unwrap();
                self.has_bad_clock || in_doubt.iter().any(|entry| lapses_at(entry) <= now)
            }
            ErrorKind::Journal(JournalError::KeyConflict { .. }) => self.truth.has_lost_a_key(),
            ErrorKind::Journal(_) => in_doubt.len() > 1,
            _ => false,
        };
        if !has_reason {
            return Err(format!("rule 5: {record} cannot be finished: {error}"));
        }
        self.history.push(format!("a person forgets what is in doubt for {record}"));
        self.agent.journal().forget(is_in_doubt).await.unwrap();
        std::fs::remove_file(self.batch().file_of(&release(record))).ok();
        self.truth.forget(record);
        Ok(())
    }
}
