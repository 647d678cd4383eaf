//! A randomized test of the audit against forged evidence. The forger has every valid token of two
//! tenants and can recompute every hash, but cannot sign.
//!
//! Each seed makes several edits to a whole export, an export of one period, or an evidence pack.
//! If the forgery passes, every signed fact that it reports must be true of the mock's history.
//!
//! `FORGER_SEEDS=0..50000` runs other seeds, and a failure prints its seed and its edits.

mod edits;

use futures_util::FutureExt;
use mandaitor_sdk::model::{Question, RELEASE_ACTION};
use mandaitor_sdk::receipt::InputReader;

use self::edits::{Forger, Loot};
use super::*;

/// The facts about a write that its receipt and its Proof-of-Mandate sign.
#[derive(Debug, PartialEq)]
struct SignedFacts {
    tenant_id: String,
    state: String,
    agent: String,
    record: String,
    plant: String,
    mandate_id: String,
    approver: Option<String>,
}

/// The writes that really have a receipt, by the ids of their executions.
type Truth = BTreeMap<String, SignedFacts>;

/// The real history, and the unchanged exports from which each seed starts.
struct Scene {
    truth: Truth,
    loot: Loot,
    verifier: ReceiptVerifier,
    whole: Files,
    slice: Files,
}

/// Makes executions with various outcomes. Returns the start of a period that excludes the first
/// release.
async fn make_history(mock: &MockTenant) -> Option<jiff::Timestamp> {
    request(mock, RELEASED_AT_ONCE).await;
    let waiting = request(mock, NEEDS_APPROVAL).await;
    let since = pass_time(mock);
    approve(mock, &waiting).await;
    for (number, amount) in [("1", "1"), ("2", "20000"), ("3", "30000")] {
        mock.edit_requisition(number, eur(amount)).unwrap();
    }
    request(mock, "1").await;
    request(mock, FAILS).await;
    request(mock, ABOVE_THE_LIMIT).await;
    approve(mock, &request(mock, "2").await).await;
    let rejected = request(mock, "3").await;
    mock.approver().decide(&rejected.execution_id, &ApprovalDecision::reject()).await.unwrap();
    // Anyone with an API key can obtain a Proof-of-Mandate, even for a record that is never
    // written. Give the forger such a token too.
    let question = json!({
        "delegate_subject_id": mock.fixture().agent.as_ref().unwrap().did,
        "action": RELEASE_ACTION,
        "resource": "procurement:plant:1000/requisition:3",
        "context": { "amount": eur("1") },
    });
    let question: Question = serde_json::from_value(question).unwrap();
    mock.api_key().verify_with_proof(&question).await.unwrap();
    since
}

impl Scene {
    async fn new() -> Self {
        let (server, own) = skipping_mock();
        let other = server.new_tenant().unwrap().skipping_time();
        let since = make_history(&own).await;
        make_history(&other).await;
        let mut truth = Truth::new();
        let mut exports = Vec::new();
        for mock in [&own, &other] {
            for execution in mock.admin().executions(None).all().await.unwrap() {
                let execution = json!(execution);
                if execution["receipt"].is_string() {
                    truth.insert(text(&execution["execution_id"]), facts_of(mock, &execution));
                }
            }
            exports.push(Files::export(mock, mock.admin(), Period::default()).await);
        }
        Self {
            truth,
            loot: Loot::of(&exports),
            verifier: pinned(std::slice::from_ref(&own.fixture().did_document)),
            whole: exports.swap_remove(0),
            slice: Files::export(&own, own.admin(), Period::new(since, None)).await,
        }
    }

    /// Returns whether the audit passed. Fails if it passed with a false fact, or with a success
    /// that is not verified.
    async fn audit_export(&self, forged: &Files) -> Result<bool, String> {
        let audit = forged.audit().await;
        if !audit.passes() {
            return Ok(false);
        }
        for row in &audit.rows {
            if row.standing != Standing::Verified {
                if row.state == Some(ExecutionState::Succeeded) {
                    return Err(format!("it passed with a success that is not verified: {row:?}"));
                }
                continue;
            }
            let reported = SignedFacts {
                tenant_id: audit.manifest.tenant_id.clone(),
                state: row.state.as_ref().map(ToString::to_string).unwrap_or_default(),
                agent: row.agent.clone().unwrap_or_default(),
                record: row.record.clone().unwrap_or_default(),
                plant: row.plant.clone().unwrap_or_default(),
                mandate_id: row.mandate_id.clone().unwrap_or_default(),
                approver: row.decided_by.clone(),
            };
            let true_facts = self.truth.get(&row.execution_id);
            if true_facts != Some(&reported) {
                return Err(format!("it verified {reported:?}, and the truth is {true_facts:?}"));
            }
        }
        Ok(true)
    }

    /// Returns whether the forged events pass as an evidence pack. Fails if they pass although they
    /// show a write that has no receipt, or that differs from the real one.
    fn audit_pack(&self, forged: &mut Files) -> Result<bool, String> {
        let mandate = forged.file(MANDATES)[0].clone();
        let events = forged.file(EVENTS).clone();
        let pack =
            json!({ "mandate": mandate, "events": events, "proof_tokens": forged.file(PROOFS) });
        let mut verified = BTreeSet::new();
        for input in InputReader::new(pack.to_string().as_bytes()) {
            match self.verifier.verify_evidence(&input.unwrap().evidence).now_or_never().unwrap() {
                Ok(receipt) => verified.insert(receipt.claims().execution_id.clone()),
                Err(_) => return Ok(false),
            };
        }
        for event in &events {
            let Some(execution_id) = event["payload"]["execution_id"].as_str() else { continue };
            let event_type = text(&event["event_type"]);
            let is_outcome = ["EXECUTION_SUCCEEDED", "EXECUTION_FAILED"].contains(&&*event_type);
            if !verified.contains(execution_id) {
                if is_outcome {
                    return Err(format!("it passed with no receipt for {execution_id}"));
                }
                continue;
            }
            let truth = &self.truth[execution_id];
            let is_true = match &*event_type {
                _ if is_outcome => event_type == format!("EXECUTION_{}", truth.state),
                "EXECUTION_DISPATCHED" => event["payload"]["facts"]["plant"] == truth.plant,
                _ => true,
            };
            if !is_true
                || mandate["mandate_id"] != truth.mandate_id
                || mandate["tenant_id"] != truth.tenant_id
            {
                return Err(format!(
                    "it passed with {event} under {mandate}, and the truth is {truth:?}"
                ));
            }
        }
        Ok(true)
    }
}

fn facts_of(mock: &MockTenant, execution: &Value) -> SignedFacts {
    SignedFacts {
        tenant_id: mock.fixture().tenant_id.clone(),
        state: text(&execution["state"]),
        agent: text(&execution["agent"]["did"]),
        record: text(&execution["record"]["id"]),
        plant: text(&execution["dispatch"]["facts"]["plant"]),
        mandate_id: text(&execution["dispatch"]["mandate_id"]),
        approver: execution["approver"]["decided_by"].as_str().map(str::to_owned),
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[tokio::test]
async fn whatever_a_passing_audit_calls_signed_is_true() {
    let scene = Scene::new().await;
    let seeds = std::env::var("FORGER_SEEDS").unwrap_or_else(|_| "0..600".to_owned());
    let (first, end) = seeds.split_once("..").expect("a range of seeds");
    let mut passes = BTreeMap::<&str, u64>::new();
    let mut failures = Vec::new();
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        let target = ["export", "slice", "pack"][seed as usize % 3];
        let sound = if target == "slice" { &scene.slice } else { &scene.whole };
        let (mut forged, edits) = Forger::new(seed, sound.clone(), &scene.loot).forge();
        let audited = match target {
            "pack" => scene.audit_pack(&mut forged),
            _ => scene.audit_export(&forged).await,
        };
        match audited {
            Ok(has_passed) => *passes.entry(target).or_default() += u64::from(has_passed),
            Err(lie) => failures.push(format!("seed {seed}, {target}, after {edits:?}: {lie}")),
        }
    }
    assert!(failures.is_empty(), "{} seeds failed:\n{}", failures.len(), failures.join("\n"));
    // Only audits that pass are checked, so the test would prove nothing if no forgery passed.
    println!("Forgeries that passed: {passes:?}");
    assert!(passes.values().all(|count| *count >= 10), "{passes:?}");
}
