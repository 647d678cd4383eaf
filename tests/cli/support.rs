//! Helpers that the command's tests share: users who run the binary in folders of their own,
//! assertions on its output, and a mock for them to call.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use mandaitor_mock_server::{Fixture, MockServer};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_mandaitor");
pub const SETUP: &str = "setup --plant 1000 --approval-above 10000 --max-amount 100000";
pub const RELEASE: &str = "request sap.purchase_requisition.release purchase_requisition=";
pub const LIST: &str = "request sap.purchase_requisition.release --from list --out-dir out";

/// A user of the command, with their own environment variables, home folder and working folder.
#[derive(Clone)]
pub struct User {
    home: Arc<TempDir>,
    variables: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl User {
    pub fn new() -> Self {
        Self { home: Arc::new(TempDir::new().unwrap()), variables: BTreeMap::new() }
    }

    /// Returns a user who has the mock's address, but no credential.
    pub fn at(fixture: &Fixture) -> Self {
        Self::new().with("BASE_URL", &fixture.base_url)
    }

    pub fn agent_of(fixture: &Fixture) -> Self {
        let agent = fixture.agent.as_ref().unwrap();
        Self::at(fixture)
            .with("AGENT_DID", &agent.did)
            .with("AGENT_KEY_ID", &agent.key_id)
            .with("AGENT_KEY", &agent.private_key)
    }

    /// Returns a user with the same folders, and with `MANDAITOR_<name>` set.
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.with_variable(&format!("MANDAITOR_{name}"), value)
    }

    /// Returns a user with the same folders, and with the variable `name` set. No prefix is added.
    pub fn with_variable(&self, name: &str, value: &str) -> Self {
        let mut user = self.clone();
        user.variables.insert(name.to_owned(), value.to_owned());
        user
    }

    /// Sets the proxy variables, so that calls to any host but loopback go to `url`.
    pub fn behind_proxy(mut self, url: &str) -> Self {
        for (name, value) in [("HTTP_PROXY", url), ("HTTPS_PROXY", url), ("NO_PROXY", "")] {
            self.variables.insert(name.to_owned(), value.to_owned());
            self.variables.insert(name.to_lowercase(), value.to_owned());
        }
        self
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        self.program(Path::new(BINARY), line)
    }

    pub fn program(&self, program: &Path, line: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("MANDAITOR_"))
        {
            command.env_remove(name);
        }
        for name in [
            "BROWSER",
            "DISPLAY",
            "WAYLAND_DISPLAY",
            "SSH_CONNECTION",
            "SSH_TTY",
            "WSL_DISTRO_NAME",
        ] {
            command.env_remove(name);
        }
        command
            .env("TZ", "UTC")
            .env("TERM", "xterm")
            .args(shlex::split(line).unwrap())
            .envs(&self.variables)
            .current_dir(self.home.path());
        command.env("MANDAITOR_HOME", self.path("home")).env("NO_COLOR", "1");
        command
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running(
            self.command(line)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    pub fn run(&self, line: &str) -> Ran {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, stdin: &str) -> Ran {
        let mut child = self
            .command(line)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(stdin.as_bytes()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// Runs a command, checks that it exits with `code`, and returns the one JSON object that it
    /// prints.
    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        let [object] = &self.run(&format!("--json {line}")).exits(code).lines()[..] else {
            panic!("one object from {line}")
        };
        object.clone()
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "{text:?} is not in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    /// Returns the exit code and all output for a snapshot, with the parts that differ between runs
    /// replaced.
    pub fn transcript(&self) -> String {
        steady(&format!("exit {}\n{}{}", self.code, self.out, self.err))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Replaces ids, ports, digests and times with placeholders, and writes paths in the Unix form.
pub fn steady(output: &str) -> String {
    let mut output = output.to_owned();
    for (varying, name) in [
        (r"[0-9A-Z]{26}", "ID"),
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "KEY"),
        (r"(:|%3A)\d+([/:]v1)", "${1}PORT$2"),
        (r"sha-256:[\w-]+", "DIGEST"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
        (r"[A-Z][a-z]{2} \d+ [A-Z][a-z]{2} \d\d:\d\d UTC", "LOCAL TIME"),
        (r"\d+h \d+m", "DURATION"),
        (r"thumbprint \S+", "thumbprint THUMBPRINT"),
        (r"within \d+ s", "within N s"),
        (r"\\(\w+\.json)", "/$1"),
    ] {
        output = regex::Regex::new(varying).unwrap().replace_all(&output, name).into_owned();
    }
    output
}

/// A process that is killed when it is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn stdout_lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }

    pub fn stderr_lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stderr.take().unwrap()).lines().map(Result::unwrap)
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Reads the fixture that `mock serve --json` prints.
    pub fn fixture(&mut self) -> Fixture {
        serde_json::from_str(&self.stdout_lines().next().expect("the mock starts")).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// A mock and its three users: an agent, an approver and an administrator.
pub struct World {
    server: MockServer,
    pub agent: User,
    pub approver: User,
    pub admin: User,
}

impl Deref for World {
    type Target = MockServer;

    fn deref(&self) -> &MockServer {
        &self.server
    }
}

impl World {
    pub fn new() -> Self {
        Self::on(MockServer::builder().start().unwrap())
    }

    pub fn on(server: MockServer) -> Self {
        let fixture = server.fixture();
        let person = |token| User::at(fixture).with("TOKEN", token);
        Self {
            agent: User::agent_of(fixture),
            approver: person(&fixture.approver.token),
            admin: person(&fixture.admin.token),
            server,
        }
    }

    /// Makes a request that needs an approval. Returns the execution's id and the card's digest.
    pub fn waiting(&self, number: &str) -> (String, String) {
        let execution = self.agent.json(&format!("{RELEASE}{number}"), 8);
        (text(&execution["execution_id"]), text(&execution["approval"]["digest"]))
    }

    /// Returns a user who has the tenant's API key.
    pub fn key_holder(&self) -> User {
        let fixture = self.fixture();
        User::at(fixture).with("API_KEY", &format!("{}:{}", fixture.tenant_id, fixture.api_key))
    }

    pub fn mandate_id(&self) -> &str {
        self.fixture().mandate_id.as_ref().unwrap()
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

pub fn eur(value: &str) -> mandaitor_sdk::model::Money {
    mandaitor_sdk::model::Money::new("EUR", value).unwrap()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Runtime::new().unwrap().block_on(future)
}

/// Starts a server with one fixed JSON response for each `METHOD /path`. Use it for responses that
/// the mock never sends.
pub fn canned(routes: &[(&str, Value)]) -> wiremock::MockServer {
    use wiremock::matchers::{method, path};
    block_on(async {
        let server = wiremock::MockServer::builder().start().await;
        for (route, body) in routes {
            let (verb, route) = route.split_once(' ').unwrap();
            let answer = wiremock::ResponseTemplate::new(200).set_body_json(body);
            wiremock::Mock::given(method(verb))
                .and(path(route))
                .respond_with(answer)
                .mount(&server)
                .await;
        }
        server
    })
}
