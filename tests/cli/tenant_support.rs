//! The setup for tests of the tenant file: a tenant with three agents, and an administrator who
//! keeps their mandates in that file.

use std::io::Read;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use mandaitor_mock_server::{MockTenant, NewAgent};
use serde_json::Value;

use crate::gateway::{Answer, Gateway};
use crate::support::*;

pub const APPLY: &str = "tenant apply tenant.toml --yes";
pub const CHECK: &str = "tenant plan tenant.toml --check";

pub struct Company {
    pub world: World,
    pub gateway: Gateway,
    /// The agents "Procurement agent" (plant 1000), "Spares" (2000) and "Tools" (3000 and 4000).
    pub agents: [MockTenant; 3],
}

impl Company {
    /// Starts the tenant, and saves the output of `tenant export` as the tenant file.
    pub fn start() -> Self {
        let (world, gateway) = Gateway::start();
        let add = |name: &str, plants: &[&str]| {
            let plants = plants.iter().map(|plant| (*plant).to_owned()).collect();
            world
                .add_agent(NewAgent { name: name.to_owned(), plants, ..NewAgent::default() })
                .unwrap()
        };
        let first = MockTenant::clone(&world);
        let agents = [first, add("Spares", &["2000"]), add("Tools", &["3000", "4000"])];
        let company = Self { world, gateway, agents };
        company.world.admin.write("tenant.toml", company.run("tenant export").exits(0).out);
        company
    }

    pub fn run(&self, line: &str) -> Ran {
        self.world.admin.run(line)
    }

    pub fn file(&self) -> String {
        std::fs::read_to_string(self.world.admin.path("tenant.toml")).unwrap()
    }

    /// Replaces the first `old` that follows `after` in the file.
    pub fn edit(&self, after: &str, old: &str, new: &str) {
        let file = self.file();
        let (head, tail) = file.split_at(file.find(after).expect(after));
        assert!(tail.contains(old), "{old} is not in {tail}");
        self.world.admin.write("tenant.toml", format!("{head}{}", tail.replacen(old, new, 1)));
    }

    pub fn agent_id(&self, agent: usize) -> &str {
        &self.agents[agent].fixture().agent.as_ref().unwrap().agent_id
    }

    pub fn first_mandate_id(&self, agent: usize) -> &str {
        self.agents[agent].fixture().mandate_id.as_ref().unwrap()
    }

    /// Returns the statuses of an agent's mandates, oldest first.
    pub fn statuses(&self, agent: usize) -> Vec<String> {
        let did = self.agents[agent].fixture().agent.as_ref().unwrap().did.as_str();
        let mut mandates = self.run("mandates list --json").exits(0).lines();
        mandates.retain(|mandate| mandate["delegate"]["subject_id"] == did);
        mandates.iter().map(|mandate| text(&mandate["status"])).collect()
    }

    /// Counts the calls so far that could have changed the tenant.
    pub fn changes(&self) -> usize {
        let calls = self.world.log().into_iter();
        calls.filter(|call| call.method != "GET" && call.path != "/v1/mcp/token").count()
    }

    /// Creates a requisition, has an agent request its release, and returns the execution or the
    /// error as JSON.
    pub fn request(&self, agent: usize, plant: &str, amount: &str) -> Value {
        let number = (self.world.requisitions().unwrap().len() + 1).to_string();
        let edit = serde_json::json!({ "plant": plant, "amount": eur(amount) });
        let edit: mandaitor_mock_server::RequisitionEdit = serde_json::from_value(edit).unwrap();
        self.world.edit_requisition(&number, edit).unwrap();
        // Let time pass, to stay under the limit of 30 requests a minute.
        self.world.advance(std::time::Duration::from_secs(3)).unwrap();
        let user = User::agent_of(self.agents[agent].fixture());
        user.run(&format!("{RELEASE}{number} --json")).lines().remove(0)
    }

    /// Runs a command, and kills it just before it receives the first response for which `is_fatal`
    /// is true. Returns `None` if the command was killed, and otherwise its exit code and stderr.
    pub fn run_until(
        &self,
        line: &str,
        mut is_fatal: impl FnMut(&Answer) -> bool + Send + 'static,
    ) -> Option<(i32, String)> {
        let running = Arc::new(Mutex::new(None::<Running>));
        let shared = running.clone();
        self.gateway.rewrite(move |answer| {
            if is_fatal(answer) {
                drop(shared.lock().unwrap().take());
            }
        });
        let mut stderr = {
            let mut slot = running.lock().unwrap();
            let mut command = self.world.admin.command(line);
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
            slot.insert(Running(command.spawn().unwrap())).0.stderr.take().unwrap()
        };
        let mut said = String::new();
        stderr.read_to_string(&mut said).unwrap();
        self.gateway.behave();
        let mut survivor = running.lock().unwrap().take()?;
        Some((survivor.0.wait().unwrap().code().unwrap(), said))
    }
}
