//! The JSON body that `listen` posts for a delivery.

use jiff::Timestamp;
use mandaitor_sdk::Delivery;
use serde::Serialize;

use crate::failure::Failure;
use crate::report::{self, Report, ReportJson};

#[derive(Serialize)]
pub struct WebhookEvent<'a> {
    id: &'a str,
    #[serde(rename = "type")]
    pub kind: String,
    timestamp: Timestamp,
    data: WebhookData<'a>,
}

/// What `request --json` prints, plus the idempotency key of the delivery's request.
#[derive(Serialize)]
#[serde(untagged)]
enum WebhookData<'a> {
    Execution {
        #[serde(flatten)]
        execution: Box<ReportJson<'a>>,
        idempotency_key: &'a str,
    },
    Error(Failure),
}

impl<'a> WebhookEvent<'a> {
    pub fn new(delivery: &'a Delivery, result: Result<&'a Report, Failure>) -> Self {
        let idempotency_key = delivery.request().key();
        let (kind, data) = match result {
            Ok(report) => {
                let execution = Box::new(report::to_json(report, &["idempotency_key"]));
                let state = report.execution.state.as_str().to_lowercase();
                (
                    format!("execution.{state}"),
                    WebhookData::Execution { execution, idempotency_key },
                )
            }
            Err(failure) => (
                "request.error".to_owned(),
                WebhookData::Error(failure.with_idempotency_key(idempotency_key)),
            ),
        };
        Self { id: delivery.id(), kind, timestamp: delivery.timestamp(), data }
    }
}
