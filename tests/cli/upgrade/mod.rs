//! Tests that data stored by earlier releases still opens with nothing lost. The assertions do not
//! depend on how old the files are.

mod from_0_1;
mod from_0_2;

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use mandaitor_mock_server::MockServer;
use serde_json::{Value, json};

use crate::support::*;

/// The folder in `tests` that holds one release's data.
struct OldData(&'static str);

impl OldData {
    fn path(&self, name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(self.0).join(name)
    }

    fn user(&self) -> User {
        let user = User::new();
        copy(&self.path("home"), &user.path("home"));
        user
    }

    /// Starts a mock on the old data, and returns it with a user. The data has `mock.test` as the
    /// mock's host, so the user's proxy setting routes that host to the mock on loopback.
    fn mock_and_user(&self) -> (MockServer, User) {
        let user = self.user();
        copy(&self.path("mock"), &user.path("mock"));
        let free_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let builder = MockServer::builder().data_dir(user.path("mock")).port(free_port);
        let mock = builder.public_url("http://mock.test").control_token("sesame").start().unwrap();
        let user = user.behind_proxy(&format!("http://{}", mock.address()));
        (mock, user)
    }

    fn lines(&self, name: &str) -> Vec<Value> {
        let lines = fs::read_to_string(self.path(name)).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn entries(&self) -> Vec<Value> {
        self.lines("journal-list.jsonl")
    }

    fn execution_of(&self, number: &str) -> String {
        let is_it = |entry: &Value| {
            entry["request"]["arguments"]["purchase_requisition"] == number
                && entry["execution_id"].is_string()
        };
        text(&self.entries().into_iter().find(is_it).unwrap()["execution_id"])
    }
}

fn copy(from: &Path, to: &Path) {
    for file in walkdir::WalkDir::new(from) {
        let file = file.unwrap();
        let target = to.join(file.path().strip_prefix(from).unwrap());
        if file.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else {
            fs::copy(file.path(), target).unwrap();
        }
    }
}

/// Returns the fields of each journal entry that show what may have been written to SAP.
fn facts(entries: &[Value]) -> Vec<Value> {
    let fields = ["base_url", "agent_did", "request", "asked_at", "unanswered"];
    let fields = fields.into_iter().chain(["execution_id", "state", "ended_at"]);
    entries.iter().map(|entry| fields.clone().map(|field| entry[field].clone()).collect()).collect()
}

fn listed_facts(user: &User) -> Vec<Value> {
    facts(&user.run("journal list --json").exits(0).lines())
}
