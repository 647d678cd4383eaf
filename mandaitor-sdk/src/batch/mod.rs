//! Runs a list of requests across restarts and over days, and records each in a folder.
//!
//! `row` defines the content of a row's file, `folder` reads and writes those files, and `job`
//! decides what a run does with one row. The requests go through the same driver and journal as any
//! others.

mod folder;
mod job;
mod row;

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

pub use self::folder::WORK_FOLDER;
use self::folder::{BatchFolder, RowFile, file_name};
use self::job::RowJob;
use crate::model::{Problem, ToolRequest};
use crate::wait::ExecutionSource;
use crate::{AgentClient, BatchError, ErrorKind, Outcomes, Result, Wait};

/// The timeout for listing the journal's open intents as a run starts. It is short, because
/// recorded outcomes are returned even without the journal.
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONCURRENT_FILES: usize = 32;

/// A folder that records a list's requests and their executions, with one file for each intent.
///
/// Call [`run`](Self::run) with the list. Running the list again continues where it stopped, however
/// much later, and even if the journal is gone:
///
/// | The row | The next run |
/// |---|---|
/// | Was not sent, or was never answered | Sends it, under the same key if it may have been accepted |
/// | Was never answered, and its key may have lapsed | Stops that row for a person to check |
/// | Is in flight, awaits an approval or is `UNKNOWN` | Follows its execution |
/// | Succeeded, or a person rejected it | Returns the recorded outcome, with its receipt verified again |
/// | Was stopped by the daily approval limit | Asks again once that UTC day has passed |
/// | Was otherwise denied, or failed | Returns the recorded outcome, or with [`retry`](Self::retry) asks again |
///
/// ```
/// use mandaitor_sdk::{Batch, ToolRequest, Wait};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mock = mandaitor_mock_server::MockServer::start().await?;
/// # let (agent, folder) = (mock.agent(), tempfile::tempdir()?);
/// let list = ["10000123", "10000124", "10000128"].map(ToolRequest::release);
/// let mut outcomes = Batch::new(folder.path()).run(&agent, list, &Wait::not_at_all()).await?;
/// while let Some((request, outcome)) = outcomes.next().await {
///     println!("{:?}: {:?}", request.arguments(), outcome.map(|it| it.next_step()));
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Batch {
    folder: PathBuf,
    retries: bool,
    on_prepared: Option<Arc<dyn Fn(usize) + Send + Sync>>,
}

impl Batch {
    /// Returns a batch in `folder`, which is created by the first run.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), retries: false, on_prepared: None }
    }

    /// Sets whether a run asks once more for the rows that failed or were denied earlier. A row
    /// that a person rejected is never asked for again. The default is false.
    ///
    /// A row that was denied by the daily limit of approvals is asked for again once that UTC day
    /// has passed, whatever this setting is.
    pub fn retry(mut self, retries: bool) -> Self {
        self.retries = retries;
        self
    }

    /// Sets a callback for the progress of a run's preparation.
    ///
    /// Every row gets its file before any request is sent, which takes a while for a long list.
    /// `watcher` is called after each row with the number of rows prepared so far.
    pub fn on_prepared(mut self, watcher: impl Fn(usize) + Send + Sync + 'static) -> Self {
        self.on_prepared = Some(Arc::new(watcher));
        self
    }

    /// Runs the list as [`AgentClient::execute_all`] does, and returns the stream of its outcomes.
    ///
    /// Of several requests with the same tool and arguments, only the first is made and appears in
    /// the stream. A timeout in `wait` counts from this call.
    ///
    /// Fails if a request has your own idempotency key or an invalid field, if the folder is in use
    /// or cannot be written, or if a row's file has a newer format or records a request of another
    /// agent or service. Nothing has been sent in that case. The arguments are left to the API to
    /// check, so an invalid argument fails only its own row.
    pub async fn run(
        &self,
        agent: &AgentClient,
        requests: impl IntoIterator<Item = ToolRequest>,
        wait: &Wait,
    ) -> Result<Outcomes> {
        let deadline = wait.deadline(agent.clock());
        let mut names = HashSet::new();
        let mut requests: Vec<_> = requests.into_iter().collect();
        requests.iter().try_for_each(check_request)?;
        requests.retain(|request| names.insert(file_name(request)));

        let folder = Arc::new(BatchFolder::open(&self.folder, agent).await?);
        self.prepare_files(&folder, &requests).await?;
        let open_intents =
            agent.journal().open_intent_versions(JOURNAL_TIMEOUT).await.unwrap_or_default();
        let jobs = requests.into_iter().map(|request| RowJob {
            is_open_in_journal: !open_intents.is_empty()
                && open_intents.contains_key(&agent.intent_of(&request).id),
            request,
            folder: folder.clone(),
            retries: self.retries,
        });
        Ok(Outcomes::new(agent, jobs.collect(), wait, deadline))
    }

    /// Returns the path of the file that records this request's intent. The file may not exist yet.
    pub fn file_of(&self, request: &ToolRequest) -> PathBuf {
        self.folder.join(file_name(request))
    }

    /// Creates the file of each row that has none.
    async fn prepare_files(
        &self,
        folder: &Arc<BatchFolder>,
        requests: &[ToolRequest],
    ) -> Result<()> {
        let open = |row: usize| RowFile::open(folder, &requests[row]);
        let mut files = stream::iter(0..requests.len()).map(open).buffered(MAX_CONCURRENT_FILES);
        let mut prepared = 0;
        while let Some(file) = files.next().await {
            match file {
                // A damaged file fails only its own row, when that row's job runs.
                Ok(_) | Err(BatchError::Damaged { .. }) => prepared += 1,
                Err(error) => return Err(error.into()),
            }
            if let Some(watcher) = &self.on_prepared {
                watcher(prepared);
            }
        }
        Ok(folder.sync().await?)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut batch = f.debug_struct("Batch");
        batch.field("folder", &self.folder).field("retries", &self.retries).finish_non_exhaustive()
    }
}

fn check_request(request: &ToolRequest) -> Result<()> {
    let mut problems = request.problems_outside_arguments();
    if !request.key_is_generated() {
        let why = "must not be set, because a batch makes and keeps the keys";
        problems.push(Problem::new("/idempotency_key", "invalid_value", why));
    }
    if problems.is_empty() { Ok(()) } else { Err(ErrorKind::InvalidRequest(problems).into()) }
}
