//! `request --from`: reads a list from a file, runs it as a `Batch`, and prints each row's outcome.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use encoding_rs::Encoding;
use mandaitor_sdk::internal::Schema;
use mandaitor_sdk::model::{RELEASE_TOOL, Tool};
use mandaitor_sdk::{AgentClient, Batch, ErrorKind, JournalError, NextStep, ToolRequest, Wait};

use super::list_summary::ListSummary;
use super::progress::{show_approvals, show_prepared_rows, show_rate_limit_pauses};
use super::request_status::RequestStatus;
use super::tools_file::{read_tools, schema_of};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::list::{self, ColumnMap, ListSource, ListedRequest, RequestList};
use crate::mock::agent_on_tenant_clock;
use crate::ui::{self, Output};

const MAX_LINES_NAMED: usize = 10;

#[derive(Args)]
#[command(next_help_heading = "A list of requests")]
// The whole group has the conflicts, because clap waives a flag's need for `--from` when another
// flag that conflicts with `--from` is present.
#[group(conflicts_with_all = ["idempotency_key", "new", "out", "enqueue"])]
pub struct ListFlags {
    /// Ask for each row of this .xlsx workbook, CSV, TSV, JSON Lines or plain list, or of stdin for -
    ///
    /// A header names an argument or `purpose`, in any case and spacing, and other columns are
    /// ignored. KEY=VALUE and --purpose count for the rows that have no value of their own. Every
    /// row is checked before any is sent.
    #[arg(long, value_name = "FILE", requires = "out_dir")]
    pub from: Option<PathBuf>,
    /// Record each row's key and execution here. Running the list again with it carries on
    #[arg(long, value_name = "DIR", requires = "from")]
    out_dir: Option<PathBuf>,
    /// Take an argument, or the purpose, from the column with this header; may be repeated
    #[arg(long, value_name = "ARGUMENT=HEADER", requires = "from", value_parser = list::parse_column_flag)]
    column: Vec<(String, String)>,
    /// Read this sheet of the workbook. It is needed only if several have the headers
    #[arg(long, value_name = "NAME", requires = "from")]
    sheet: Option<String>,
    /// The encoding of a text file that is not in UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", requires = "from", value_parser = list::parse_encoding_flag)]
    encoding: Option<&'static Encoding>,
    /// Ask again for the rows that failed or were denied, other than by a person
    #[arg(long, requires = "from")]
    retry: bool,
    /// Take the tool's schema from this file, as `tools --json` prints it
    #[arg(long, value_name = "FILE", requires = "from")]
    tools_file: Option<PathBuf>,
}

impl ListFlags {
    /// Runs the list. `template` has the tool, and the values for rows that have none of their own.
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
        let (agent, schema) = self.agent_and_schema(context, template.tool(), timeout).await?;
        let columns = ColumnMap::new(&schema, template, &self.column)?;
        let source =
            ListSource { path: &from, encoding: self.encoding, sheet: self.sheet.as_deref() };
        let RequestList { rows: listed, skipped: passed_over, hidden } =
            list::read(&source, template, &schema, &columns, "no row was sent")?;
        if listed.is_empty() {
            return Err(source.usage_error(list::NO_ROWS));
        }
        agent.journal().check().await?;

        let batch = Batch::new(&out_dir).retry(self.retry);
        let lines = first_lines(&listed, &batch);
        let progress = ui::progress(lines.len() as u64);
        if let Some(timeout) = timeout {
            wait = wait.timeout(timeout.saturating_sub(started.elapsed()));
        }
        let wait = show_rate_limit_pauses(show_approvals(wait, &progress), &progress);
        let preparing = batch.clone().on_prepared(show_prepared_rows(&progress, lines.len()));
        let requests = listed.into_iter().map(|row| row.request);
        let mut outcomes = preparing.run(&agent, requests, &wait).await?;
        progress.set_message("");
        let mut summary = ListSummary::default();
        let work = async {
            while let Some((request, outcome)) = outcomes.next().await {
                let file = batch.file_of(&request);
                let is_stuck = outcome.as_ref().is_err_and(|error| needs_a_person(error.kind()));
                let mut status = RequestStatus::new(request, outcome);
                if is_stuck {
                    status.result =
                        status.result.map_err(|failure| with_file_to_delete(failure, &file));
                }
                summary.add(&status);
                progress.suspend(|| print(context.out, &status, lines[&file]));
                progress.set_message(summary.progress_text());
                progress.inc(1);
            }
        };
        let was_interrupted = tokio::select! {
            () = work => false,
            Ok(()) = tokio::signal::ctrl_c() => true,
        };
        let ended = progress.position();
        progress.finish_and_clear();
        summary.print();
        report_skipped(&passed_over, "line", "as titles, repeated headers, totals or comments");
        report_skipped(&hidden, "row", "as hidden in the workbook");
        if was_interrupted {
            let left = ui::counted(lines.len() as u64 - ended, "more row");
            let hint = format!(
                "The list has {left}, which may be in progress. Run the same command again to carry on."
            );
            return Err(Failure::interrupted().hint(hint));
        }
        Ok(summary.exit())
    }

    /// Makes the agent's client and gets the tool's schema, both within `timeout`. They get at
    /// least a second, however short that is.
    async fn agent_and_schema(
        &self,
        context: &Context,
        tool_id: &str,
        timeout: Option<Duration>,
    ) -> Result<(AgentClient, Schema)> {
        let prepare = async {
            let (agent, _) = agent_on_tenant_clock(context).await?;
            let schema = schema_of(&self.tool(&agent, tool_id).await?)?;
            Ok((agent, schema))
        };
        let time_limit = timeout.map_or(Duration::MAX, |it| it.max(Duration::from_secs(1)));
        let Ok(prepared) = tokio::time::timeout(time_limit, prepare).await else {
            let message = format!(
                "no answer from {} within --timeout, so no row was sent",
                context.base_url()
            );
            return Err(Failure::new(Exit::Unreachable, "UNREACHABLE", message));
        };
        prepared
    }

    async fn tool(&self, agent: &AgentClient, id: &str) -> Result<Tool> {
        let tools = match &self.tools_file {
            Some(path) => read_tools(path)?,
            None => match agent.tools().await {
                // The agent may not be allowed to list the tools. The release tool's arguments are
                // published, so its id is enough to check the rows.
                Err(error)
                    if id == RELEASE_TOOL
                        && error.api().is_some_and(|it| matches!(it.status, 403 | 404)) =>
                {
                    let mut tool = Tool::default();
                    tool.id = id.to_owned();
                    vec![tool]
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

/// Prints a note such as `Skipped as hidden in the workbook: 2 rows (3, 7).`
fn report_skipped(numbers: &[u64], noun: &str, why: &str) {
    if numbers.is_empty() {
        return;
    }
    let mut named = Vec::from_iter(numbers.iter().take(MAX_LINES_NAMED).map(u64::to_string));
    if numbers.len() > named.len() {
        named.push("…".to_owned());
    }
    let count = ui::counted(numbers.len() as u64, noun);
    ui::note(&format!("Skipped {why}: {count} ({}).", ui::comma_separated(&named)));
}

/// Maps each row's file in the output folder to the row's line number. Rows with the same intent
/// share a file, so the first one's number is kept and a note reports the repeats.
fn first_lines(listed: &[ListedRequest], batch: &Batch) -> HashMap<PathBuf, u64> {
    let mut lines = HashMap::new();
    let mut repeats = Vec::new();
    for ListedRequest { line, request } in listed {
        let first = *lines.entry(batch.file_of(request)).or_insert(*line);
        if first != *line {
            repeats.push((*line, first));
        }
    }
    if let Some((line, first)) = repeats.first() {
        ui::note(&format!(
            "Rows with the same arguments are asked for once, so this leaves out {}. The first is line {line}, which repeats line {first}.",
            ui::counted(repeats.len() as u64, "row")
        ));
    }
    lines
}

/// Returns whether running the list again cannot help this row, so that a person must check what
/// happened and delete the row's file.
fn needs_a_person(cause: &ErrorKind) -> bool {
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
        "`mandaitor executions list` shows what was accepted. Then delete {}, and take the row off the list unless it is still to be asked for.",
        file.display()
    );
    failure.hint(hint)
}

fn print(out: Output, status: &RequestStatus, line: u64) {
    if out.is_json() {
        status.print_json(out, Some(line));
        return;
    }
    let remark = match &status.result {
        Ok(_) if status.is_replayed() => ", from before".to_owned(),
        Ok(_) => String::new(),
        Err(failure) if status.next_step == NextStep::TellAPerson => {
            format!(": {}. {}", failure.message, failure.hint.as_deref().unwrap_or_default())
        }
        Err(failure) => format!(": {}", failure.message),
    };
    let execution_id = status.execution_id().unwrap_or("-");
    let row =
        format!("{:<10}  {execution_id:<30}  {}{remark}", status.argument_values(), status.state());
    out.line(row.trim_end());
}
