//! Request, wait, verify.

use jiff::SignedDuration;

use super::client::check;
use super::recorded::Found;
use super::{AgentClient, Requested};
use crate::journal::{Claim, Record, frees_correction};
use crate::model::{Execution, ToolRequest};
use crate::wait::{Expected, Source, Waiting};
use crate::{Asked, Error, JournalError, Origin, Outcome, Progress, Result, Wait};

impl AgentClient {
    /// Requests the operation, waits up to 60 s for it to come to rest, and verifies its receipt.
    /// Time spent waiting for the rate limit does not count.
    ///
    /// The receipt must be for this execution, agent and tool, and the result must name the record
    /// asked for. While the [`Journal`](crate::Journal) holds the same intent open, asking again
    /// resumes the same execution. [`Outcome::next_step`] and [`Error::next_step`] say what to do
    /// afterwards.
    pub async fn execute(&self, request: &ToolRequest) -> Result<Outcome> {
        self.execute_with(request, &Wait::default()).await
    }

    /// [`execute`](Self::execute), with a wait of your choice. If that ends while the execution is
    /// in flight, the error is [`Timeout`](crate::ErrorKind::Timeout), of which
    /// [`Progress::from_result`] makes a value.
    pub async fn execute_with(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        self.run(request, wait, false).await
    }

    /// [`execute_with`](Self::execute_with), but under a new key whatever the journal holds. This
    /// can write a second time, so it is a person's decision. An open entry stays open.
    pub async fn execute_afresh(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        self.run(request, wait, true).await
    }

    /// [`execute`](Self::execute) without the wait: it returns as soon as the API has taken the
    /// request. Follow it with [`poll`](Self::poll) or [`resume`](Self::resume).
    pub async fn submit(&self, request: &ToolRequest) -> Result<Progress> {
        Progress::from_result(self.execute_with(request, &Wait::not_at_all()).await)
    }

    /// [`resume`](Self::resume) without the wait: it reads the execution once.
    pub async fn poll(&self, execution_id: &str) -> Result<Progress> {
        Progress::from_result(self.resume_with(execution_id, &Wait::not_at_all()).await)
    }

    /// The same checked outcome as [`execute`](Self::execute), later and from any process. The
    /// result is held against the request only if the journal has that.
    pub async fn resume(&self, execution_id: &str) -> Result<Outcome> {
        self.resume_with(execution_id, &Wait::default()).await
    }

    /// [`resume`](Self::resume), with a wait of your choice.
    #[tracing::instrument(name = "resume", skip(self, wait))]
    pub async fn resume_with(&self, execution_id: &str, wait: &Wait) -> Result<Outcome> {
        let waiting = Waiting::start(self, wait);
        let mut record = self.0.journal.record_of(execution_id, &waiting.deadline).await;
        let outcome = match waiting.first_read(execution_id).await {
            Ok(first) => self.conclude(first, Origin::Read, record.as_mut(), &waiting).await,
            Err(error) => Err(error),
        };
        outcome.map_err(|error| match &record {
            Some(record) => record.explain(execution_id, error).maybe_taken(true),
            None => {
                let exists = error.execution_id().is_some();
                error.maybe_taken(exists)
            }
        })
    }

    #[tracing::instrument(name = "execute", skip_all, fields(tool = request.tool()))]
    async fn run(&self, request: &ToolRequest, wait: &Wait, afresh: bool) -> Result<Outcome> {
        let waiting = Waiting::start(self, wait);
        if !request.key_is_generated() {
            check(request)?;
            let outcome = self.run_under_own_key(request, &waiting).await;
            return outcome.map_err(|error| error.about_request(request));
        }
        let mut request = request.clone();
        loop {
            let mut claim = self.claim(&request, afresh, &waiting).await?;
            match self.run_claimed(&request, &mut claim, &waiting).await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) if claim.key() == request.key() => request = request.with_renewed_key(),
                Ok(None) => {}
                Err(error) => return Err(claim.explain(error)),
            }
        }
    }

    async fn run_under_own_key(
        &self,
        request: &ToolRequest,
        waiting: &Waiting<'_, Self>,
    ) -> Result<Outcome> {
        let Requested { execution, replayed } = self.request_by(request, &waiting.deadline).await?;
        let at = execution.created_at.timestamp().unwrap_or_else(|| self.clock().now());
        let expected = Expected {
            verifier: self.verifier(),
            agent_did: Some(self.did()),
            request: Some(request),
            origin: if replayed { Origin::KnownKey } else { Origin::New },
            asked: Some(Asked { arguments: request.arguments().clone(), at }),
        };
        let report = expected.conclude(execution, waiting).await;
        report.map(Outcome::of).map_err(|error| error.maybe_taken(true))
    }

    async fn claim(
        &self,
        request: &ToolRequest,
        afresh: bool,
        waiting: &Waiting<'_, Self>,
    ) -> Result<Claim> {
        let base_url = self.0.transport.connection.base_url().canonical();
        let agent = (base_url.as_str(), self.did());
        let claim = self.0.journal.claim(agent, request, afresh, self.now(), &waiting.deadline);
        claim.await.map_err(|error| {
            // What cannot be read may hold an earlier request.
            let may_hold_one = !matches!(error, JournalError::Location(_));
            Error::from(error).maybe_taken(may_hold_one)
        })
    }

    /// `None` if `request` corrects one that turns out to have been denied, and is still to be made.
    async fn run_claimed(
        &self,
        request: &ToolRequest,
        claim: &mut Claim,
        waiting: &Waiting<'_, Self>,
    ) -> Result<Option<Outcome>> {
        check(request)?;
        let Found { execution, origin, after_conflict } = self.find(claim, waiting).await?;
        if after_conflict && frees_correction(&execution) {
            claim.record.report(&execution, self.clock().now()).await;
            return Ok(None);
        }
        if origin == Origin::New {
            self.prune_history().await;
        }
        self.conclude(execution, origin, Some(&mut claim.record), waiting).await.map(Some)
    }

    async fn conclude(
        &self,
        first: Execution,
        origin: Origin,
        record: Option<&mut Record>,
        waiting: &Waiting<'_, Self>,
    ) -> Result<Outcome> {
        let recorded = record.as_ref().and_then(|record| record.request_of(&first.execution_id));
        let (request, asked) = recorded.unzip();
        let agent_did = Some(self.did());
        let expected = Expected { verifier: self.verifier(), agent_did, request, origin, asked };
        let mut report = expected.conclude(first, waiting).await?;
        if let Some(record) = record {
            report.earlier_success = record.success_before(&report.execution);
            record.report(&report.execution, self.clock().now()).await;
        }
        Ok(Outcome::of(report))
    }

    /// A clock that runs ahead of the service's must not cut the history short.
    async fn prune_history(&self) {
        let error = SignedDuration::from_secs(self.0.session.skew_seconds().min(0));
        if let Ok(now) = self.clock().now().checked_add(error) {
            self.0.journal.prune(now).await;
        }
    }
}
