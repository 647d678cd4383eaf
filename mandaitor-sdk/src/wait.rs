//! Reading an execution until a condition holds.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::model::{Execution, ExecutionState};
use crate::transport::DEFAULT_DEADLINE;
use crate::{Clock, Error, ErrorKind, Result};

/// Reads fall 4, 60, 300, 1,000, 2,000 and 3,500 ms after the answer, then every 2 s.
const FIRST_PAUSES_MS: [u64; 6] = [4, 56, 240, 700, 1000, 1500];
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const FIRST_APPROVAL_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_APPROVAL_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_APPROVAL: Duration = Duration::from_secs(24 * 3600);
/// The first read-back often settles an `UNKNOWN` at once.
const UNKNOWN_GRACE: Duration = Duration::from_secs(2);

type Watcher<T> = Arc<dyn Fn(&Execution) -> T + Send + Sync>;

/// How long to wait, and for what.
///
/// By default: for 60 s, until the execution is final, awaits an approval or is `UNKNOWN`.
#[derive(Clone, Default)]
pub struct Wait {
    goal: Goal,
    timeout: Option<Duration>,
    interval: Option<Duration>,
    on_read: Option<Watcher<()>>,
}

#[derive(Clone, Default)]
enum Goal {
    #[default]
    Rest,
    RestAfterApproval,
    FirstAnswer,
    Condition(Watcher<bool>),
}

impl Wait {
    /// Does not wait: the first answer stands.
    pub fn not_at_all() -> Self {
        Self { goal: Goal::FirstAnswer, ..Self::default() }
    }

    /// Also waits for a person's decision: unless a timeout is set, until the approval expires.
    /// The reads slow to one every 15 s.
    pub fn for_approval() -> Self {
        Self { goal: Goal::RestAfterApproval, ..Self::default() }
    }

    /// Waits until `condition` holds.
    pub fn until(condition: impl Fn(&Execution) -> bool + Send + Sync + 'static) -> Self {
        Self { goal: Goal::Condition(Arc::new(condition)), ..Self::default() }
    }

    /// The one deadline for the request, its retries and the wait.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Reads at a fixed interval, instead of starting fast and backing off.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Calls `watcher` with each state that is read, for progress.
    pub fn on_read(mut self, watcher: impl Fn(&Execution) + Send + Sync + 'static) -> Self {
        self.on_read = Some(Arc::new(watcher));
        self
    }

    fn is_over(&self, execution: &Execution) -> bool {
        match &self.goal {
            Goal::Rest => execution.is_at_rest(),
            Goal::RestAfterApproval => execution.is_at_rest() && !awaits_approval(execution),
            Goal::FirstAnswer => true,
            Goal::Condition(condition) => condition(execution),
        }
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

/// A client that can read an execution.
pub(crate) trait Source: Sync {
    fn clock(&self) -> &Clock;

    fn read_by(
        &self,
        execution_id: &str,
        deadline: Instant,
    ) -> impl Future<Output = Result<Execution>> + Send;
}

/// One wait, under its one deadline.
pub(crate) struct Waiting<'a, S> {
    source: &'a S,
    wait: &'a Wait,
    pub deadline: Instant,
}

impl<'a, S: Source> Waiting<'a, S> {
    pub fn start(source: &'a S, wait: &'a Wait) -> Self {
        Self {
            source,
            wait,
            deadline: source.clock().after(wait.timeout.unwrap_or(DEFAULT_DEADLINE)),
        }
    }

    pub async fn for_execution(self, execution_id: &str) -> Result<Execution> {
        self.follow(self.first_read(execution_id).await?, Duration::ZERO).await
    }

    /// Gives up early only where there is no server to wait for, or no wait was asked for.
    pub async fn first_read(&self, execution_id: &str) -> Result<Execution> {
        let Self { wait, deadline, .. } = *self;
        loop {
            let error = match self.source.read_by(execution_id, deadline).await {
                Ok(execution) => return Ok(execution),
                Err(error) => error,
            };
            let again_at = self.source.clock().after(LONGEST_PAUSE.max(asked_pause(&error)));
            let is_busy = error.is_transient() && error.api().is_some();
            if !is_busy || matches!(wait.goal, Goal::FirstAnswer) || again_at > deadline {
                return Err(error);
            }
            self.source.clock().sleep_until(again_at).await;
        }
    }

    pub async fn follow_with_grace(&self, first: Execution) -> Result<Execution> {
        let own_goal = matches!(self.wait.goal, Goal::FirstAnswer | Goal::Condition(_));
        self.follow(first, if own_goal { Duration::ZERO } else { UNKNOWN_GRACE }).await
    }

    #[tracing::instrument(name = "wait", skip_all, fields(execution_id = last.execution_id))]
    async fn follow(&self, mut last: Execution, unknown_grace: Duration) -> Result<Execution> {
        let Self { wait, mut deadline, .. } = *self;
        let clock = self.source.clock();
        let (mut pause, mut asked) = (Duration::ZERO, Duration::ZERO);
        let mut grace_until = None;
        loop {
            if let Some(watcher) = &wait.on_read {
                watcher(&last);
            }
            if wait.is_over(&last) {
                if last.state != ExecutionState::Unknown {
                    return Ok(last);
                }
                deadline = deadline.min(*grace_until.get_or_insert(clock.after(unknown_grace)));
            }
            if clock.instant() >= deadline || asked > clock.until(deadline) {
                let timeout = || Error::from(ErrorKind::Timeout).with_execution(Some(last.clone()));
                return if wait.is_over(&last) { Ok(last) } else { Err(timeout()) };
            }

            let awaited_approval = awaits_approval(&last);
            let open_ended = wait.timeout.is_none() && matches!(wait.goal, Goal::RestAfterApproval);
            if awaited_approval && open_ended {
                deadline = deadline.max(self.end_of_approval(&last));
            }
            pause = wait.interval.unwrap_or(if awaited_approval {
                (pause * 3 / 2).clamp(FIRST_APPROVAL_PAUSE, LONGEST_APPROVAL_PAUSE)
            } else {
                let mut pauses = FIRST_PAUSES_MS.into_iter().map(Duration::from_millis);
                pauses.find(|next| *next > pause).unwrap_or(LONGEST_PAUSE)
            });
            clock.sleep_until(deadline.min(clock.after(pause.max(asked)))).await;

            asked = Duration::ZERO;
            match self.source.read_by(&last.execution_id, deadline).await {
                Ok(execution) => last = execution,
                Err(error) if error.is_transient() => asked = asked_pause(&error),
                Err(error) => return Err(error.with_execution(Some(last))),
            }
            if awaited_approval && !awaits_approval(&last) {
                pause = Duration::ZERO;
                if open_ended {
                    deadline = clock.after(DEFAULT_DEADLINE);
                }
            }
        }
    }

    /// A minute past the approval's expiry, by when the execution must have moved on.
    fn end_of_approval(&self, execution: &Execution) -> Instant {
        let clock = self.source.clock();
        let expiry = execution.approval.as_ref().and_then(|it| it.expires_at.timestamp());
        let end = expiry.and_then(|expiry| expiry.checked_add(DEFAULT_DEADLINE).ok());
        let left = end.and_then(|end| end.duration_since(clock.now()).try_into().ok());
        clock.after(left.unwrap_or(Duration::ZERO).min(LONGEST_APPROVAL + DEFAULT_DEADLINE))
    }
}

fn awaits_approval(execution: &Execution) -> bool {
    execution.state == ExecutionState::AwaitingApproval
}

fn asked_pause(error: &Error) -> Duration {
    error.api().and_then(|refusal| refusal.retry_after).unwrap_or_default()
}
