//! Starts the programs that the benchmarks measure: the `mandaitor` command, the mock, and the
//! peers, which are the Node programs that they are compared with.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use futures_util::{StreamExt, stream};
use mandaitor_mock_server::Fixture;
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::reqwest::{Client, Method};
use mandaitor_sdk::{
    AgentClient, AgentClientBuilder, AgentCredentials, AgentKey, BaseUrl, Connection, Credential,
    TenantClient,
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn tests_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests")
}

/// Returns the path of a file that is kept after the run, in Cargo's target folder.
pub fn saved(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Installs the peers' npm packages, unless they are already installed.
pub fn install_peers() {
    for folder in ["interop", "bench"]
        .map(|name| tests_folder().join(name))
        .iter()
        .filter(|it| !it.join("node_modules").exists())
    {
        let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
        assert!(
            Command::new(npm)
                .args(["ci", "--silent", "--ignore-scripts"])
                .current_dir(folder)
                .status()
                .unwrap()
                .success()
        );
    }
}

pub fn peer(job: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(tests_folder().join("interop/clients/peer.js")).arg(job);
    command
}

pub fn mandaitor(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mandaitor"));
    command.args(line.split(' ')).env("MANDAITOR_HOME", saved("no-home"));
    command
}

/// A child process that is killed when this value is dropped.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// `mandaitor mock serve`, in a process of its own.
pub struct Mock {
    pub server: Server,
    pub fixture: Fixture,
    pub connection: Connection,
    pub folder: TempDir,
}

impl Mock {
    pub fn start(on_disk: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let mut serve = mandaitor("mock serve --port 0 --json");
        if on_disk {
            serve.arg("--data-dir").arg(folder.path());
        }
        let mut server =
            Server(serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        std::fs::write(folder.path().join("fixture.json"), &line).unwrap();
        let fixture: Fixture = serde_json::from_str(&line).unwrap();
        Self {
            connection: Connection::new(BaseUrl::parse(&fixture.base_url).unwrap()),
            server,
            fixture,
            folder,
        }
    }

    pub fn http(&self) -> &Client {
        http_client(&self.connection, self.connection.base_url().url()).unwrap()
    }

    /// Creates a new tenant, on which every later call of a method acts.
    pub async fn move_to_a_new_tenant(&mut self) {
        let url = self.fixture.base_url.replace("/v1", "/_mock/tenants");
        let created = self.http().post(url).send().await.unwrap().bytes().await.unwrap();
        self.fixture = serde_json::from_slice(&created).unwrap();
    }

    /// Calls the mock's control API for the present tenant.
    pub async fn control(&self, method: Method, route: &str, body: Value) {
        let url = self
            .fixture
            .base_url
            .replace("/v1", &format!("/_mock/tenants/{}/{route}", self.fixture.tenant_id));
        self.http()
            .request(method, url)
            .body(body.to_string())
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    }

    /// Returns the latest call to the API from the mock's log.
    pub async fn latest_call(&self) -> Value {
        let route = format!("/_mock/tenants/{}/log", self.fixture.tenant_id);
        let response = self.http().get(self.fixture.base_url.replace("/v1", &route)).send().await;
        let log: Value = serde_json::from_slice(&response.unwrap().bytes().await.unwrap()).unwrap();
        log["items"].as_array().unwrap().last().unwrap().clone()
    }

    /// Lifts the rate limit and the daily limit on approvals. Then creates these requisitions, with
    /// varying amounts of at least `euros`.
    pub async fn stock(&self, numbers: Range<usize>, euros: usize) {
        self.control(
            Method::PATCH,
            "settings",
            json!({ "rate_limit_per_minute": null, "approvals_per_day": 1_000_000 }),
        )
        .await;
        let create = async |number: usize| {
            let amount = json!({ "currency": "EUR", "value": format!("{}.{:02}", euros + number % 977, number % 100) });
            self.control(
                Method::PUT,
                &format!("requisitions/{number}"),
                json!({ "amount": amount }),
            )
            .await;
        };
        stream::iter(numbers).for_each_concurrent(16, &create).await;
    }

    pub fn agent(&self) -> AgentClient {
        self.agent_builder().build().unwrap()
    }

    pub fn agent_builder(&self) -> AgentClientBuilder {
        let agent = self.fixture.agent.as_ref().unwrap();
        let credentials = AgentCredentials::new(
            &agent.did,
            &agent.key_id,
            AgentKey::parse(&agent.private_key).unwrap(),
        );
        AgentClient::builder(credentials).connection(self.connection.clone())
    }

    /// Releases a requisition, and returns the id of its execution.
    pub async fn one_execution(&self) -> String {
        let done =
            self.agent().execute(&mandaitor_sdk::ToolRequest::release("10000123")).await.unwrap();
        done.execution().execution_id.clone()
    }

    pub fn approver(&self) -> TenantClient {
        TenantClient::new(
            self.connection.clone(),
            Credential::person(&self.fixture.approver.token.as_str().into()).unwrap(),
        )
    }

    /// Returns a `mandaitor` command that has the agent's and the approver's credentials.
    pub fn command(&self, line: &str) -> Command {
        let mut command = mandaitor(line);
        let agent = self.fixture.agent.as_ref().unwrap();
        command
            .env("MANDAITOR_HOME", self.folder.path())
            .env("MANDAITOR_BASE_URL", &self.fixture.base_url)
            .env("MANDAITOR_TOKEN", &self.fixture.approver.token);
        command
            .env("MANDAITOR_AGENT_DID", agent.did.as_str())
            .env("MANDAITOR_AGENT_KEY_ID", agent.key_id.as_str())
            .env("MANDAITOR_AGENT_KEY", &agent.private_key);
        command
    }

    pub fn request(&self, number: usize) -> Command {
        self.command(&format!(
            "request sap.purchase_requisition.release purchase_requisition={number}"
        ))
    }
}
