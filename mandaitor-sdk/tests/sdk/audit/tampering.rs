//! Every single change to a sound export: each row removed, repeated and moved, and each field altered.

use super::*;

/// What neither a receipt nor the trail repeats of an execution.
const UNREPEATED: &[&str] = &[
    "/agent/name",
    "/approval/expires_at",
    "/approver/mfa_required",
    "/reconciliation/next_at",
    "/reconciliation/read_backs",
    "/target/answer",
    "/updated_at",
];
/// What only a receipt repeats, so that nothing does where there is none.
const ONLY_SIGNED: &[&str] = &[
    "/approver/decided_at",
    "/approver/subject_id",
    "/dispatch/connector_id",
    "/dispatch/dispatched_at",
    "/record/system",
    "/tool/id",
    "/tool/version",
];

fn pointers(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                pointers(field, format!("{path}/{name}"), found);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                pointers(item, format!("{path}/{index}"), found);
            }
        }
        _ => found.push(path),
    }
}

/// Another value of the same kind. Times and amounts get smaller.
fn altered(value: &Value) -> Value {
    match value {
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => {
            json!("2020-01-01T00:00:00Z")
        }
        Value::String(text) if text.contains('.') && text.parse::<f64>().is_ok() => json!("1.00"),
        Value::String(text) if text == "EUR" => json!("USD"),
        Value::String(text) => {
            let (head, tail) = text.split_at(text.len().saturating_sub(10));
            json!(format!(
                "{head}{}{}",
                if tail.starts_with('7') { '8' } else { '7' },
                tail.get(1..).unwrap_or_default()
            ))
        }
        Value::Number(number) => json!(number.as_u64().unwrap() + 1),
        Value::Bool(is) => json!(!is),
        _ => json!("something"),
    }
}

/// Collects each change that does not get its reason. With no reason, only the digest may show it.
struct Trial {
    sound: Files,
    digest: String,
    failures: Vec<String>,
}

impl Trial {
    async fn new() -> Self {
        let sound = Files::of_sound_history().await;
        let audit = sound.audit().await;
        assert!(audit.passes() && audit.unchecked.is_empty(), "{audit:#?}");
        Self { sound, digest: audit.digest, failures: Vec::new() }
    }

    async fn expect(&mut self, what: String, any_of: &[&str], change: impl FnOnce(&mut Files)) {
        let mut files = self.sound.clone();
        change(&mut files);
        files.mend_manifest();
        let audit = files.audit().await;
        let mut reasons = Vec::from_iter(audit.exceptions().map(|it| it.problem.code()));
        reasons.extend(audit.unallowed().map(|_| "UNCHECKED"));
        let holds = match any_of {
            [] => reasons.is_empty() && audit.digest != self.digest,
            _ => reasons.iter().any(|reason| any_of.contains(reason)),
        };
        if !holds {
            self.failures.push(format!("{what}: {reasons:?}, and not {any_of:?}"));
        }
    }

    async fn alter_each_field(
        &mut self,
        file: &str,
        reasons: impl Fn(&Value, &str) -> &'static [&'static str],
    ) {
        for (index, row) in self.sound.file(file).clone().iter().enumerate() {
            let mut fields = Vec::new();
            pointers(row, String::new(), &mut fields);
            for pointer in fields {
                let alter = |files: &mut Files| {
                    let field = files.file(file)[index].pointer_mut(&pointer).unwrap();
                    *field = altered(field);
                };
                self.expect(format!("{file}[{index}]{pointer}"), reasons(row, &pointer), alter)
                    .await;
            }
        }
    }

    fn conclude(self) {
        assert!(self.failures.is_empty(), "{:#?}", self.failures);
    }
}

#[tokio::test]
async fn each_row_that_is_removed_repeated_or_moved_gets_its_reason() {
    let mut trial = Trial::new().await;
    for file in [EVENTS, EXECUTIONS, MANDATES, PROOFS] {
        let rows = trial.sound.file(file).len();
        for index in 0..rows {
            let removed: &[_] = match file {
                EVENTS if index == 0 => &["TRAIL_CUT"],
                // The last event is of no execution, and the manifest is made to match.
                EVENTS if index == rows - 1 => &[],
                EVENTS => &["CHAIN_BROKEN"],
                EXECUTIONS => &["NOT_LISTED"],
                MANDATES => &["MANDATE_MISSING"],
                _ if trial.sound.file(file)[index].as_str().unwrap().ends_with('~') => {
                    &["PROOF_MISSING"]
                }
                _ => &["RECEIPT_MISSING"],
            };
            let remove = |files: &mut Files| drop(files.file(file).remove(index));
            trial.expect(format!("{file}[{index}] removed"), removed, remove).await;
            let repeat = |files: &mut Files| {
                let rows = files.file(file);
                rows.insert(index, rows[index].clone());
            };
            trial.expect(format!("{file}[{index}] repeated"), &["DUPLICATE"], repeat).await;
            if index > 0 {
                let moved = if file == EVENTS { ["CHAIN_BROKEN"] } else { ["OUT_OF_ORDER"] };
                let swap = |files: &mut Files| files.file(file).swap(index - 1, index);
                trial.expect(format!("{file}[{index}] moved up"), &moved, swap).await;
            }
        }
    }
    trial.conclude();
}

#[tokio::test]
async fn each_field_of_an_event_or_a_token_that_is_altered_gets_its_reason() {
    let mut trial = Trial::new().await;
    trial.alter_each_field(EVENTS, |_, _| &["HASH_MISMATCH"]).await;
    trial.alter_each_field(PROOFS, |_, _| &["BAD_SIGNATURE"]).await;
    trial.conclude();
}

#[tokio::test]
async fn each_field_of_an_execution_that_is_altered_gets_its_reason_or_another_digest() {
    let mut trial = Trial::new().await;
    let reasons = |row: &Value, pointer: &str| -> &'static [&'static str] {
        let has_receipt = row["receipt"].is_string();
        let has_recorded_reason =
            row["state_reason"] == "NOT_ATTEMPTED" || row["state"] == "DENIED";
        match pointer {
            _ if UNREPEATED.contains(&pointer)
                || !has_receipt && ONLY_SIGNED.contains(&pointer) =>
            {
                &[]
            }
            "/state_reason" if has_recorded_reason => &["CONTRADICTED", "RECEIPT_MISSING"],
            "/state_reason" => &[],
            "/contract" => &["MALFORMED"],
            "/execution_id" => &["NOT_LISTED"],
            "/receipt" if has_receipt => &["BAD_SIGNATURE"],
            "/receipt" => &["MALFORMED"],
            "/approval" => &["MALFORMED"],
            _ if pointer.starts_with("/result") && has_receipt => {
                &["RESULT_MISMATCH", "NOT_AS_REQUESTED"]
            }
            _ => &["CONTRADICTED"],
        }
    };
    trial.alter_each_field(EXECUTIONS, reasons).await;
    trial.conclude();
}

#[tokio::test]
async fn each_field_that_the_trail_repeats_is_missed_when_it_is_removed_from_the_list() {
    let mut trial = Trial::new().await;
    for (index, row) in trial.sound.file(EXECUTIONS).clone().iter().enumerate() {
        for pointer in [
            "/agent/did",
            "/arguments/purchase_requisition",
            "/record/id",
            "/record/version",
            "/facts/amount",
            "/facts/plant",
            "/approval/approved_at",
            "/approver/decided_by",
            "/approver/comment",
            "/dispatch/event_id",
            "/dispatch/mandate_id",
            "/dispatch/record_version",
            "/dispatch/facts",
        ] {
            if row.pointer(pointer).is_none_or(Value::is_null) {
                continue;
            }
            let (object, name) = pointer.rsplit_once('/').unwrap();
            let remove = |files: &mut Files| {
                let object = files.file(EXECUTIONS)[index].pointer_mut(object).unwrap();
                object.as_object_mut().unwrap().remove(name);
            };
            trial.expect(format!("{index}{pointer} removed"), &["UNCHECKED"], remove).await;
        }
    }
    trial.conclude();
}

#[tokio::test]
async fn a_rejection_that_is_made_to_look_approved_is_contradicted() {
    let mut files = Files::of_sound_history().await;
    let mut rows = files.file(EXECUTIONS).iter_mut();
    let rejected = rows.find(|row| row["state_reason"] == "APPROVAL_REJECTED").unwrap();
    rejected["approval"]["approved_at"] = rejected["updated_at"].clone();
    assert_eq!(files.reasons().await, ["CONTRADICTED"].into());
}

#[tokio::test]
async fn a_mandate_that_is_younger_than_its_releases_did_not_allow_them() {
    let mut files = Files::of_sound_history().await;
    files.file(MANDATES)[0]["created_at"] = "2099-01-01T00:00:00Z".into();
    assert_eq!(files.reasons().await, ["OUTSIDE_MANDATE"].into());
}

#[tokio::test]
async fn each_term_of_a_mandate_that_no_longer_covers_its_releases_gets_its_reason() {
    let mut trial = Trial::new().await;
    let reasons = |_: &Value, pointer: &str| -> &'static [&'static str] {
        match pointer {
            "/mandate_id" => &["MANDATE_MISSING"],
            "/tenant_id" => &["WRONG_TENANT"],
            "/principal/subject_id" => &["WRONG_APPROVER"],
            "/scope/effect" => &["UNCHECKED"],
            "/delegate/subject_id" | "/constraints/time/expires_at" => &["OUTSIDE_MANDATE"],
            _ if pointer.starts_with("/scope/") => &["OUTSIDE_MANDATE"],
            _ if pointer.contains("/max_amount/") => &["ABOVE_LIMIT"],
            _ if pointer.contains("/amount_above/") => &["NOT_APPROVED"],
            _ => &[],
        }
    };
    trial.alter_each_field(MANDATES, reasons).await;
    trial.conclude();
}

#[tokio::test]
async fn a_pinned_digest_and_tenant_are_required() {
    let mut files = Files::of_sound_history().await;
    let audit = files.audit().await;
    files.auditor = files.auditor.digest(audit.digest).tenant(audit.manifest.tenant_id);
    assert!(files.audit().await.passes());
    files.file(EXECUTIONS)[0]["purpose"] = "Another".into();
    assert_eq!(files.reasons().await, ["WRONG_DIGEST"].into());
    files.auditor = files.auditor.tenant("tnt_other");
    assert_eq!(files.reasons().await, ["WRONG_DIGEST", "WRONG_TENANT"].into());
}

#[tokio::test]
async fn each_file_that_is_missing_is_named() {
    let sound = Files::of_sound_history().await;
    for name in [EVENTS, EXECUTIONS, MANDATE_EVENTS, MANDATES, PROOFS, "issuer.json"] {
        let mut files = sound.clone();
        files.rows.remove(name);
        let audit = files.audit().await;
        assert!(
            audit.exceptions().any(|it| it.source == name && it.problem.code() == "UNREADABLE")
        );
    }
}

#[tokio::test]
async fn a_line_may_have_2_mib() {
    let sound = Files::of_sound_history().await;
    for (excess, is_readable) in [(0, true), (1, false)] {
        let mut files = sound.clone();
        let mandate = &mut files.file(MANDATES)[0];
        mandate["padding"] = "".into();
        mandate["padding"] = " ".repeat((2 << 20) + excess - mandate.to_string().len()).into();
        assert_eq!(!files.reasons().await.contains("UNREADABLE"), is_readable);
    }
}

#[tokio::test]
async fn a_mandate_that_repeats_a_key_is_malformed() {
    let files = Files::of_sound_history().await;
    let audit = files
        .audit_edited(|name, text| match name {
            "mandates.jsonl" => text.replace(r#""max_amount":"#, r#""max_amount":1,"max_amount":"#),
            _ => text,
        })
        .await;
    assert!(audit.exceptions().any(|exception| exception.problem.code() == "MALFORMED"));
}
