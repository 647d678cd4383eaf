//! `request --from`: a list, carried through to its end.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use encoding_rs::Encoding;
use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{RELEASE_TOOL, Tool};
use mandaitor_sdk::{AgentClient, Batch, ErrorKind, JournalError, NextStep, ToolRequest, Wait};

use super::progress::{telling_of_approvals, telling_of_files, telling_of_pauses};
use super::schema::{read_tools, schema_of};
use super::standing::RequestStatus;
use super::tally::Tally;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::list::{self, ColumnMap, ListSource, ListedRequest, RequestList};
use crate::mock::agent_on_tenant_clock;
use crate::ui::{self, Output};

const MOST_LINES_NAMED: usize = 10;

#[derive(Args)]
#[command(next_help_heading = "A list of requests")]
pub struct ListFlags {
    /// Ask for each row of this .xlsx workbook, CSV, TSV, JSON Lines or plain list, or of stdin for -
    ///
    /// A header names an argument or `purpose`, in any case and spacing, and other columns are
    /// ignored. KEY=VALUE and --purpose count for the rows that have no value of their own. Every
    /// row is checked before any is sent.
    #[arg(long, value_name = "FILE", requires = "out_dir", conflicts_with_all = ["idempotency_key", "new", "out"])]
    pub from: Option<PathBuf>,
    /// Record each row's key and execution here. Running the list again with it carries on
    #[arg(long, value_name = "DIR", requires = "from")]
    out_dir: Option<PathBuf>,
    /// Take an argument, or the purpose, from the column with this header; may be repeated
    #[arg(long, value_name = "ARGUMENT=HEADER", requires = "from", value_parser = list::column_flag)]
    column: Vec<(String, String)>,
    /// Read this sheet of the workbook. It is needed only if several have the headers
    #[arg(long, value_name = "NAME", requires = "from")]
    sheet: Option<String>,
    /// The encoding of a text file that is not in UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", requires = "from", value_parser = list::encoding_flag)]
    encoding: Option<&'static Encoding>,
    /// Ask again for the rows that failed or were denied, other than by a person
    #[arg(long, requires = "from")]
    retry: bool,
    /// Take the tool's schema from this file, as `tools --json` prints it
    #[arg(long, value_name = "FILE", requires = "from")]
    tools_file: Option<PathBuf>,
}

impl ListFlags {
    pub async fn run(
        self,
        context: &Context,
        template: &ToolRequest,
        mut wait: Wait,
        timeout: Option<Duration>,
    ) -> Result<Exit> {
        let started = Instant::now();
        let from = self.from.clone().unwrap_or_default();
        let out_dir = self.out_dir.clone().unwrap_or_default();
        let prepare = async {
            let (agent, _) = agent_on_tenant_clock(context).await?;
            let schema = schema_of(&self.tool(&agent, template.tool()).await?)?;
            Ok::<_, Failure>((agent, schema))
        };
        let patience = timeout.map_or(Duration::MAX, |it| it.max(Duration::from_secs(1)));
        let (agent, schema) = tokio::time::timeout(patience, prepare).await.map_err(|_| {
            let message = format!(
                "no answer from {} within --timeout, so no row was sent",
                context.base_url()
            );
            Failure::new(Exit::Unreachable, "UNREACHABLE", message)
        })??;
        let columns = ColumnMap::new(&schema, template, &self.column)?;
        let source =
            ListSource { path: &from, encoding: self.encoding, sheet: self.sheet.as_deref() };
        let RequestList { rows: listed, passed_over, hidden } =
            list::read(&source, template, &schema, &columns, "no row was sent")?;
        if listed.is_empty() {
            return Err(source.refused(list::NO_ROWS));
        }
        agent.journal().check().await?;

        let batch = Batch::new(&out_dir).retry(self.retry);
        let lines = first_lines(&listed, &batch);
        let progress = ui::progress(lines.len() as u64);
        if let Some(timeout) = timeout {
            wait = wait.timeout(timeout.saturating_sub(started.elapsed()));
        }
        let wait = telling_of_pauses(telling_of_approvals(wait, &progress), &progress);
        let preparing = batch.clone().on_prepared(telling_of_files(&progress, lines.len()));
        let requests = listed.into_iter().map(|row| row.request);
        let mut outcomes = preparing.run(&agent, requests, &wait).await?;
        progress.set_message("");
        let mut tally = Tally::default();
        let work = async {
            while let Some((request, outcome)) = outcomes.next().await {
                let file = batch.file_of(&request);
                let is_stuck = outcome.as_ref().is_err_and(|error| needs_forgetting(error.kind()));
                let mut standing = RequestStatus::of(request, outcome);
                if is_stuck {
                    standing.result = standing.result.map_err(|it| with_file_to_delete(it, &file));
                }
                tally.add(&standing);
                progress.suspend(|| print(context.out, &standing, lines[&file]));
                progress.set_message(tally.so_far());
                progress.inc(1);
            }
        };
        let was_interrupted = tokio::select! {
            () = work => false,
            Ok(()) = tokio::signal::ctrl_c() => true,
        };
        let ended = progress.position();
        progress.finish_and_clear();
        tally.print();
        tell_of_left_out(&passed_over, "line", "as titles, repeated headers, totals or comments");
        tell_of_left_out(&hidden, "row", "as hidden in the workbook");
        if was_interrupted {
            let left = ui::counted(lines.len() as u64 - ended, "more row");
            let hint = format!(
                "The list has {left}, which may be under way. Run the same command again to carry on."
            );
            return Err(Failure::interrupted().hint(hint));
        }
        Ok(tally.exit())
    }

    async fn tool(&self, agent: &AgentClient, id: &str) -> Result<Tool> {
        let tools = match &self.tools_file {
            Some(path) => read_tools(path)?,
            None => match agent.tools().await {
                // The guide says what this one takes.
                Err(error)
                    if id == RELEASE_TOOL
                        && error.api().is_some_and(|it| matches!(it.status, 403 | 404)) =>
                {
                    vec![build!(Tool { id: id.to_owned() })]
                }
                listed => listed?,
            },
        };
        let known = Vec::from_iter(tools.iter().map(|tool| tool.id.clone()));
        tools.into_iter().find(|tool| tool.id == id).ok_or_else(|| {
            Failure::usage(format!("there is no tool {id}"))
                .hint(format!("The tools are: {}.", known.join(", ")))
        })
    }
}

/// Such as `Passed over as hidden in the workbook: 2 rows (3, 7).`
fn tell_of_left_out(numbers: &[u64], noun: &str, why: &str) {
    if numbers.is_empty() {
        return;
    }
    let mut named = Vec::from_iter(numbers.iter().take(MOST_LINES_NAMED).map(u64::to_string));
    if numbers.len() > named.len() {
        named.push("…".to_owned());
    }
    let count = ui::counted(numbers.len() as u64, noun);
    ui::note(&format!("Passed over {why}: {count} ({}).", ui::listed(&named)));
}

/// The line on which each intent first stands, by its file.
fn first_lines(listed: &[ListedRequest], batch: &Batch) -> HashMap<PathBuf, u64> {
    let mut lines = HashMap::new();
    let mut repeats = Vec::new();
    for ListedRequest { line, request } in listed {
        let first = *lines.entry(batch.file_of(request)).or_insert(*line);
        repeats.extend((first != *line).then_some((*line, first)));
    }
    if let Some((line, first)) = repeats.first() {
        ui::note(&format!(
            "Rows with the same arguments are asked for once, so this leaves out {}. The first is line {line}, which repeats line {first}.",
            ui::counted(repeats.len() as u64, "row")
        ));
    }
    lines
}

fn needs_forgetting(cause: &ErrorKind) -> bool {
    use JournalError::{ExecutionGone, KeyConflict, KeyLapsed, TwoInDoubt};
    matches!(
        cause,
        ErrorKind::Journal(
            KeyLapsed { .. } | KeyConflict { .. } | TwoInDoubt { .. } | ExecutionGone { .. }
        )
    )
}

fn with_file_to_delete(failure: Failure, file: &Path) -> Failure {
    let hint = format!(
        "`mandaitor executions list` shows what was taken. Then delete {}, and take the row off the list unless it is still to be asked for.",
        file.display()
    );
    failure.hint(hint)
}

fn print(out: Output, standing: &RequestStatus, line: u64) {
    if out.is_json() {
        return standing.print_json(out, Some(line));
    }
    let remark = match &standing.result {
        Ok(_) if standing.is_replayed() => ", from before".to_owned(),
        Ok(_) => String::new(),
        Err(failure) if standing.next_step == NextStep::TellAPerson => {
            format!(": {}. {}", failure.message, failure.hint.as_deref().unwrap_or_default())
        }
        Err(failure) => format!(": {}", failure.message),
    };
    let execution_id = standing.execution_id().unwrap_or("-");
    let row =
        format!("{:<10}  {execution_id:<30}  {}{remark}", standing.subject(), standing.state());
    out.line(row.trim_end());
}
