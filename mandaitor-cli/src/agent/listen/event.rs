//! A delivery as the JSON that `listen` posts.

use jiff::Timestamp;
use mandaitor_sdk::Delivery;
use serde::Serialize;

use crate::failure::Failure;
use crate::report::{self, Printed, Report};

#[derive(Serialize)]
pub struct Event<'a> {
    id: &'a str,
    #[serde(rename = "type")]
    pub kind: String,
    timestamp: Timestamp,
    data: Data<'a>,
}

/// What `request --json` prints, with the key that the delivery is for.
#[derive(Serialize)]
#[serde(untagged)]
enum Data<'a> {
    Execution {
        #[serde(flatten)]
        execution: Box<Printed<'a>>,
        idempotency_key: &'a str,
    },
    Error(Failure),
}

impl<'a> Event<'a> {
    pub fn new(delivery: &'a Delivery, result: Result<&'a Report, Failure>) -> Self {
        let idempotency_key = delivery.request().key();
        let (kind, data) = match result {
            Ok(report) => {
                let execution = Box::new(report::printed(report, &["idempotency_key"]));
                let state = report.execution.state.as_str().to_lowercase();
                (format!("execution.{state}"), Data::Execution { execution, idempotency_key })
            }
            Err(failure) => {
                ("request.error".to_owned(), Data::Error(failure.for_key(idempotency_key)))
            }
        };
        Self { id: delivery.id(), kind, timestamp: delivery.timestamp(), data }
    }
}
