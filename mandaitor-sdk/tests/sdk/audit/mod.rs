//! Tests of exporting and auditing a tenant's evidence. This file has what they share: a history
//! with every kind of outcome, and an export in memory that a test can tamper with.

mod continuing;
mod exporting;
mod forger;
mod forgeries;
mod mandates;
mod packs;
mod reconciling;
mod shapes;
mod tampering;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::time::Duration;

use mandaitor_mock_server::{Behavior, MockServer, MockTenant};
use mandaitor_sdk::audit::{Audit, Auditor, Exporter, Period, Standing};
use mandaitor_sdk::*;
use serde_json::{Value, json};

use crate::support::*;

const EVENTS: &str = "events.jsonl";
const EXECUTIONS: &str = "executions.jsonl";
const MANDATE_EVENTS: &str = "mandate-events.jsonl";
const MANDATES: &str = "mandates.jsonl";
const MANIFEST: &str = "manifest.json";
const PROOFS: &str = "proofs.jsonl";
const HOUR: Duration = Duration::from_secs(3600);

async fn request(mock: &MockTenant, number: &str) -> Execution {
    mock.agent().execute(&release(number)).await.unwrap().execution().clone()
}

/// Starts a mock with a history that passes an audit. The history has releases with and without
/// approval, a failure, denials, a rejection, a write that was never sent, and a request that
/// waits. The mandate is revoked at the end.
async fn sound_history() -> (MockServer, MockTenant) {
    let (server, mock) = skipping_mock();
    request(&mock, RELEASED_AT_ONCE).await;
    approve(&mock, &request(&mock, NEEDS_APPROVAL).await).await;
    request(&mock, ABOVE_THE_LIMIT).await;
    request(&mock, FAILS).await;
    mock.edit_requisition("2", Behavior::Unreachable).unwrap();
    request(&mock, "2").await;
    for number in ["3", "4"] {
        mock.edit_requisition(number, eur("20000")).unwrap();
    }
    let rejected = request(&mock, "3").await;
    mock.approver().decide(&rejected.execution_id, &ApprovalDecision::reject()).await.unwrap();
    request(&mock, "4").await;
    mock.advance(HOUR).unwrap();
    mock.admin().revoke_mandate(mock.fixture().mandate_id.as_ref().unwrap()).await.unwrap();
    (server, mock)
}

/// An export in memory: the rows of each file.
#[derive(Clone)]
struct Files {
    rows: BTreeMap<String, Vec<Value>>,
    auditor: Auditor,
}

impl Files {
    async fn export(mock: &MockTenant, client: TenantClient, period: Period) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Exporter::new(client, mock.verifier()).export(period, folder.path()).await.unwrap();
        Self::read(mock, folder.path())
    }

    fn read(mock: &MockTenant, folder: &std::path::Path) -> Self {
        let read = |file: std::io::Result<std::fs::DirEntry>| {
            let file = file.unwrap();
            let text = std::fs::read_to_string(file.path()).unwrap();
            let rows = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap);
            (file.file_name().into_string().unwrap(), rows.collect())
        };
        let rows = folder.read_dir().unwrap().map(read).collect();
        Self {
            rows,
            auditor: Auditor::new(pinned(std::slice::from_ref(&mock.fixture().did_document))),
        }
    }

    async fn of_sound_history() -> Self {
        let (_server, mock) = sound_history().await;
        Self::export(&mock, mock.admin(), Period::default()).await
    }

    fn file(&mut self, name: &str) -> &mut Vec<Value> {
        self.rows.get_mut(name).unwrap()
    }

    fn event(&mut self, event_type: &str, nth: usize) -> &mut Value {
        self.file(EVENTS).iter_mut().filter(|it| it["event_type"] == event_type).nth(nth).unwrap()
    }

    fn leave_out_the_list(&mut self) {
        self.rows.remove(EXECUTIONS);
        self.file(MANIFEST)[0]["lists_executions"] = false.into();
    }

    /// Updates the manifest's last event and event count to match the events, as a forger would.
    fn mend_manifest(&mut self) {
        let last = self.file(EVENTS).last().unwrap().clone();
        self.file(MANIFEST)[0]["head"] =
            json!({ "event_id": last["event_id"], "event_hash": last["event_hash"] });
        self.file(MANIFEST)[0]["events"] = self.file(EVENTS).len().into();
    }

    /// Recomputes the audit trail's hashes, and updates the manifest. Anyone can do this, because
    /// the hashes involve no secret key.
    fn rehash(&mut self) {
        let mut previous = self.file(EVENTS)[0]["previous_hash"].clone();
        for event in self.file(EVENTS) {
            event["previous_hash"] = previous;
            recompute_hash(event);
            previous = event["event_hash"].clone();
        }
        self.mend_manifest();
    }

    async fn audit(&self) -> Audit {
        self.audit_edited(|_, text| text).await
    }

    /// Audits the files after `edit` has changed the text of each, which it gets with its name.
    async fn audit_edited(&self, edit: fn(&str, String) -> String) -> Audit {
        let rows = self.rows.clone();
        let open = move |name: &str| -> std::io::Result<Box<dyn std::io::Read + Send>> {
            let rows = rows.get(name).ok_or(std::io::ErrorKind::NotFound)?;
            let text = String::from_iter(rows.iter().map(|row| format!("{row}\n")));
            Ok(Box::new(Cursor::new(edit(name, text))))
        };
        self.auditor.verify_files(open).await.unwrap()
    }

    async fn reasons(&self) -> BTreeSet<&'static str> {
        self.audit().await.exceptions().map(|it| it.problem.code()).collect()
    }
}

fn recompute_hash(event: &mut Value) {
    event.as_object_mut().unwrap().remove("event_hash");
    event["event_hash"] = digest::of_json(event).into();
}

/// Moves the mock's clock forward by two hours, and returns the time after the first hour.
fn pass_time(mock: &MockTenant) -> Option<jiff::Timestamp> {
    let between = mock.advance(HOUR).unwrap();
    mock.advance(HOUR).unwrap();
    Some(between)
}

/// Returns the record and the verdict of each row of the audit.
fn standings(audit: &Audit) -> Vec<(&str, Standing)> {
    audit.rows.iter().map(|row| (row.record.as_deref().unwrap(), row.standing)).collect()
}
