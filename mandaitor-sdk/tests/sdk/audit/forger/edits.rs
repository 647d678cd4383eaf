//! The random edits that the forger makes to an export, and how it hides them afterwards.

use fastrand::Rng;

use super::*;

/// The rows of both tenants' real exports, from which the forger copies.
pub struct Loot {
    tokens: Vec<Value>,
    events: Vec<Value>,
    executions: Vec<Value>,
    mandates: Vec<Value>,
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    SwapToken,
    /// Replaces an execution's receipt with another token, and then changes its outcome or a fact.
    SwapTokenAndRetell,
    RetellOneExecution,
    RetellEverywhere,
    FlipOutcome,
    RemoveExecution,
    RemoveEvent,
    DisguiseEvent,
    CopyExecution,
    TransplantExecution,
    Backdate,
    LoosenMandates,
    MovePeriod,
}

const EDITS: [Edit; 13] = {
    use Edit::*;
    [
        SwapToken,
        SwapTokenAndRetell,
        RetellOneExecution,
        RetellEverywhere,
        FlipOutcome,
        RemoveExecution,
        RemoveEvent,
        DisguiseEvent,
        CopyExecution,
        TransplantExecution,
        Backdate,
        LoosenMandates,
        MovePeriod,
    ]
};

/// The facts that the `Retell` edits change, as JSON pointers into an item of the list of
/// executions.
const FACTS: [&str; 6] = [
    "/approver/decided_by",
    "/agent/did",
    "/record/id",
    "/facts/plant",
    "/facts/amount/value",
    "/dispatch/mandate_id",
];

pub struct Forger<'a> {
    rng: Rng,
    files: Files,
    loot: &'a Loot,
}

impl Loot {
    pub fn of(exports: &[Files]) -> Self {
        let all = |name: &str| exports.iter().flat_map(|files| files.rows[name].clone()).collect();
        Self {
            tokens: all(PROOFS),
            events: all(EVENTS),
            executions: all(EXECUTIONS),
            mandates: all(MANDATES),
        }
    }
}

impl<'a> Forger<'a> {
    pub fn new(seed: u64, files: Files, loot: &'a Loot) -> Self {
        Self { rng: Rng::with_seed(seed), files, loot }
    }

    pub fn forge(mut self) -> (Files, Vec<Edit>) {
        let count = self.rng.usize(2..=4);
        let edits = Vec::from_iter((0..count).map(|_| self.rng.choice(EDITS).unwrap()));
        for edit in &edits {
            let execution_id = self.pick_execution();
            self.make(*edit, &execution_id);
        }
        self.cover_tracks();
        (self.files, edits)
    }

    fn make(&mut self, edit: Edit, execution_id: &Value) {
        match edit {
            Edit::SwapToken => {
                let token = self.pick(&self.loot.tokens);
                let event = self.pick_event(|event| event["payload"]["proof_token"].is_string());
                event["payload"]["proof_token"] = token;
            }
            Edit::SwapTokenAndRetell => {
                let own_tokens = self.files.file(PROOFS).clone();
                let token = self.pick(&own_tokens);
                for outcome in self.events_of(execution_id).filter(|event| is_outcome(event)) {
                    outcome["payload"]["proof_token"] = token.clone();
                }
                let next = self.rng.choice([Edit::FlipOutcome, Edit::RetellOneExecution]).unwrap();
                self.make(next, execution_id);
            }
            Edit::RetellOneExecution => {
                let (old, new) = self.pick_retelling(execution_id);
                for row in self.rows_of(execution_id) {
                    replace(row, &old, &new);
                }
            }
            Edit::RetellEverywhere => {
                let (old, new) = self.pick_retelling(execution_id);
                self.replace_everywhere(&old, &new);
            }
            Edit::FlipOutcome => {
                for outcome in self.events_of(execution_id).filter(|event| is_outcome(event)) {
                    let has_failed = outcome["event_type"] == "EXECUTION_FAILED";
                    let flipped =
                        if has_failed { "EXECUTION_SUCCEEDED" } else { "EXECUTION_FAILED" };
                    outcome["event_type"] = flipped.into();
                }
            }
            Edit::RemoveExecution => {
                self.files.file(EVENTS).retain(|event| !is_about(event, execution_id));
                self.files.file(EXECUTIONS).retain(|item| !is_about(item, execution_id));
            }
            Edit::RemoveEvent => {
                let event = self.pick_event(|_| true).clone();
                self.files.file(EVENTS).retain(|other| *other != event);
            }
            Edit::DisguiseEvent => self.pick_event(|_| true)["event_type"] = "AGENT_UPDATED".into(),
            Edit::CopyExecution => {
                let new_id = json!(format!("exe_{}", self.rng.u32(..)));
                self.add_execution(execution_id, &new_id);
            }
            Edit::TransplantExecution => {
                let foreign_id = self.pick(&self.loot.executions)["execution_id"].clone();
                self.add_execution(&foreign_id, &foreign_id);
            }
            Edit::Backdate => {
                let earliest = self.files.file(EVENTS)[0]["timestamp"].clone();
                for event in self.events_of(execution_id) {
                    event["timestamp"] = earliest.clone();
                }
                self.files.file(EVENTS).sort_by_key(time_of);
            }
            Edit::LoosenMandates => {
                for mandate in self.files.file(MANDATES) {
                    mandate["constraints"] = json!({});
                    mandate["scope"]["resources"] = json!(["**"]);
                }
            }
            Edit::MovePeriod => {
                let since = self.pick_event(|_| true)["timestamp"].clone();
                self.files.file(MANIFEST)[0]["period"]["since"] = since;
            }
        }
    }

    /// Appends an execution of either tenant to the trail, as if it were this tenant's.
    fn add_execution(&mut self, old_id: &Value, new_id: &Value) {
        let loot = self.loot;
        let tenant_id = self.files.file(MANIFEST)[0]["tenant_id"].clone();
        for event in loot.events.iter().filter(|event| is_about(event, old_id)) {
            let mut event = with(event.clone(), "/tenant_id", tenant_id.clone());
            replace(&mut event, old_id, new_id);
            if old_id != new_id {
                event["event_id"] = format!("evt_{}", self.rng.u64(..)).into();
            }
            let is_its_mandate = |mandate: &&Value| mandate["mandate_id"] == event["mandate_id"];
            if !self.files.file(MANDATES).iter().any(|mandate| is_its_mandate(&mandate))
                && let Some(mandate) = loot.mandates.iter().find(is_its_mandate)
            {
                self.files.file(MANDATES).push(with(
                    mandate.clone(),
                    "/tenant_id",
                    tenant_id.clone(),
                ));
            }
            self.files.file(EVENTS).push(event);
        }
        self.files.file(EVENTS).sort_by_key(time_of);
        for item in loot.executions.iter().filter(|item| is_about(item, old_id)) {
            self.files.file(EXECUTIONS).push(with(item.clone(), "/execution_id", new_id.clone()));
        }
    }

    /// Makes the other files, the hashes and the manifest match the events.
    fn cover_tracks(&mut self) {
        let mut tokens = Vec::new();
        for event in self.files.file(EVENTS) {
            let token = &event["payload"]["proof_token"];
            if token.is_string() && !tokens.contains(token) {
                tokens.push(token.clone());
            }
        }
        *self.files.file(PROOFS) = tokens;
        self.files.file(EXECUTIONS).sort_by_key(|item| text(&item["execution_id"]));
        self.files.file(MANDATES).sort_by_key(|mandate| text(&mandate["mandate_id"]));
        // Usually leave out the list of executions, which could contradict the edited events. An
        // export made with an API key has no list either.
        if self.rng.u8(..4) > 0 {
            self.files.leave_out_the_list();
        }
        for event in self.files.rows.get_mut(MANDATE_EVENTS).into_iter().flatten() {
            recompute_hash(event);
        }
        self.files.rehash();
    }

    /// Picks one fact of an execution. Returns its real value and a false one, which is made up or
    /// comes from another execution of either tenant.
    fn pick_retelling(&mut self, execution_id: &Value) -> (Value, Value) {
        let fact = self.rng.choice(FACTS).unwrap();
        let own = self.loot.executions.iter().find(|item| is_about(item, execution_id));
        let old = own.and_then(|item| item.pointer(fact)).cloned().unwrap_or(json!("absent"));
        let others = self.loot.executions.iter().filter_map(|item| item.pointer(fact).cloned());
        let mut others = Vec::from_iter(others.filter(|other| *other != old));
        others.push(json!("7777"));
        (old, self.pick(&others))
    }

    fn replace_everywhere(&mut self, old: &Value, new: &Value) {
        for row in self.files.rows.values_mut().flatten() {
            replace(row, old, new);
        }
    }

    fn pick(&mut self, values: &[Value]) -> Value {
        self.rng.choice(values).unwrap().clone()
    }

    fn pick_execution(&mut self) -> Value {
        let event = self.pick_event(|event| event["payload"]["execution_id"].is_string());
        event["payload"]["execution_id"].clone()
    }

    fn pick_event(&mut self, is_fit: impl Fn(&Value) -> bool) -> &mut Value {
        let fit = Vec::from_iter(self.files.file(EVENTS).iter_mut().filter(|event| is_fit(event)));
        self.rng.choice(fit).unwrap()
    }

    fn events_of(&mut self, execution_id: &Value) -> impl Iterator<Item = &mut Value> {
        self.files.file(EVENTS).iter_mut().filter(move |event| is_about(event, execution_id))
    }

    fn rows_of(&mut self, execution_id: &Value) -> impl Iterator<Item = &mut Value> {
        self.files.rows.values_mut().flatten().filter(move |row| is_about(row, execution_id))
    }
}

fn is_about(row: &Value, execution_id: &Value) -> bool {
    row["execution_id"] == *execution_id || row["payload"]["execution_id"] == *execution_id
}

fn is_outcome(event: &Value) -> bool {
    event["event_type"] == "EXECUTION_SUCCEEDED" || event["event_type"] == "EXECUTION_FAILED"
}

fn time_of(event: &Value) -> jiff::Timestamp {
    text(&event["timestamp"]).parse().unwrap()
}

fn replace(json: &mut Value, old: &Value, new: &Value) {
    match json {
        _ if json == old => *json = new.clone(),
        Value::Object(fields) => {
            for field in fields.values_mut() {
                replace(field, old, new);
            }
        }
        _ => {}
    }
}
