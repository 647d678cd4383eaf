//! `mandaitor doctor --compatibility`: compares what this toolkit assumes of the API with a
//! service's answers. It only reads, and must never print a value from those answers.
//!
//! `assumptions` is the table of assumptions, and this file samples each route in it. `field_check`
//! compares the samples with the table, and `json_shape` describes them without their values.
//! `page` generates the docs from the same table.

mod assumptions;
mod field_check;
mod json_shape;
#[cfg(test)]
mod page;

use std::collections::HashMap;

use mandaitor_sdk::internal::Page;
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{AgentClient, ErrorKind, TenantClient};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::assumptions::{BEHAVIOURS, Route, SHAPES, Shape};
use self::field_check::{AssumptionVerdict, Observation, check_field};
use self::json_shape::shape_of;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// The largest `limit` that every list accepts.
const SAMPLE_SIZE: usize = 50;
/// The explanation for an assumption that only a change at the service could test.
const NOT_OBSERVABLE: &str = "no read shows it";

/// One row of the output. It is about a field, a route or, if it has neither, a behaviour.
#[derive(Serialize)]
struct AssumptionResult {
    object: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<&'static str>,
    assumed: String,
    verdict: AssumptionVerdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    how: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Value>,
}

enum SurveyClient {
    Tenant(TenantClient),
    Agent(AgentClient),
}

/// The state of one run through the table of assumptions.
struct Survey {
    reader: SurveyClient,
    /// The id to put in place of each placeholder in a route, such as `{agent}`.
    ids: HashMap<&'static str, String>,
    results: Vec<AssumptionResult>,
    /// The first failed read. It becomes the command's failure if nothing at all could be checked.
    first_failure: Option<Failure>,
}

pub async fn run(context: &Context, reader: Option<TenantClient>) -> Result<Exit> {
    let tenant_id = reader.as_ref().and_then(|reader| reader.tenant_id().ok()).map(str::to_owned);
    let reader = match reader {
        Some(reader) => SurveyClient::Tenant(reader),
        None if context.settings.agent_did.is_some() => {
            SurveyClient::Agent(context.agent_builder()?.build()?)
        }
        None => {
            return Err(Failure::no_credential("there is no credential to read with")
                .hint("Run `mandaitor login`, as a tenant administrator if you can, or set MANDAITOR_API_KEY."));
        }
    };
    let ids = HashMap::from_iter(tenant_id.map(|id| ("{tenant}", id)));
    let mut survey = Survey { reader, ids, results: Vec::new(), first_failure: None };
    for shape in SHAPES {
        survey.examine(shape).await?;
    }
    let Survey { mut results, first_failure, .. } = survey;
    let saw_nothing = results.iter().all(|result| result.verdict == AssumptionVerdict::NotSeen);
    if saw_nothing && let Some(failure) = first_failure {
        return Err(failure);
    }
    results.extend(BEHAVIOURS.iter().map(|(subject, assumed)| {
        AssumptionResult::new(subject, assumed, Observation::not_seen(NOT_OBSERVABLE))
    }));
    print(context, &results);
    let differs = results.iter().any(|result| result.verdict == AssumptionVerdict::Differs);
    Ok(if differs { Exit::Other } else { Exit::Done })
}

impl AssumptionResult {
    fn new(object: &'static str, assumed: &str, observation: Observation) -> Self {
        let Observation { verdict, how } = observation;
        Self {
            object,
            field: None,
            route: None,
            assumed: assumed.to_owned(),
            verdict,
            how,
            shape: None,
        }
    }
}

impl Survey {
    /// Samples each route of one kind of object, and checks that object's fields in the samples.
    async fn examine(&mut self, shape: &Shape) -> Result<()> {
        let mut objects = Vec::new();
        for &route in shape.routes {
            objects.extend(self.sample(shape.object, route).await?);
            self.remember_ids(&objects);
        }
        for field in shape.fields {
            let observation = match shape.routes {
                [] => Observation::not_seen(NOT_OBSERVABLE),
                _ => check_field(field, &objects),
            };
            self.results.push(AssumptionResult {
                field: Some(field.path),
                ..AssumptionResult::new(shape.object, &field.kind.describe(), observation)
            });
        }
        Ok(())
    }

    /// Remembers the id of one agent and of one mandate, for the routes that need them.
    fn remember_ids(&mut self, objects: &[Value]) {
        for (placeholder, field) in [("{agent}", "agent_id"), ("{mandate}", "mandate_id")] {
            if let Some(id) = objects.iter().rev().find_map(|object| object[field].as_str()) {
                self.ids.entry(placeholder).or_insert_with(|| id.to_owned());
            }
        }
    }

    /// Records whether the route's answer has the assumed form, and returns the objects in that
    /// answer.
    async fn sample(&mut self, object: &'static str, route: Route) -> Result<Vec<Value>> {
        let (assumed, query) = match route {
            Route::One(_) => ("it gives one object", String::new()),
            Route::Listed(_) => ("it gives a list", String::new()),
            Route::Paged(_) => {
                ("it gives a list in pages, with next_cursor", format!("?limit={SAMPLE_SIZE}"))
            }
        };
        let mut objects = Vec::new();
        let mut shape = None;
        let observation = match self.get(route, &query).await? {
            Err(observation) => observation,
            Ok(answer) => {
                shape = Some(shape_of(&answer));
                let found = match route {
                    Route::One(_) => answer.is_object().then(|| vec![answer]),
                    _ => Page::deserialize(answer).ok().map(|page| page.items),
                };
                match found {
                    None => Observation::differs("the answer has another form"),
                    Some(found) => {
                        objects = found;
                        self.check_paging(route, objects.len()).await?
                    }
                }
            }
        };
        self.results.push(AssumptionResult {
            route: Some(route.path()),
            shape,
            ..AssumptionResult::new(object, assumed, observation)
        });
        Ok(objects)
    }

    /// Checks that a paged route returns a `next_cursor` when it is asked for one item. That can be
    /// tested only if `count`, the number of items in the sample, is at least two.
    async fn check_paging(&mut self, route: Route, count: usize) -> Result<Observation> {
        if !matches!(route, Route::Paged(_)) {
            return Ok(Observation::holds());
        }
        if count < 2 {
            return Ok(Observation::not_seen("it gives a list, too short to have pages"));
        }
        let answer = match self.get(route, "?limit=1").await? {
            Ok(answer) => answer,
            Err(observation) => return Ok(observation),
        };
        Ok(match Page::<Value>::deserialize(answer) {
            Ok(page) if page.next_cursor.is_some() => Observation::holds(),
            _ => Observation::differs("a first page of one has no next_cursor"),
        })
    }

    /// Reads a route. The inner error says what a refused or impossible read shows about the route.
    /// The outer error means that there was no answer at all, and ends the survey.
    async fn get(&mut self, route: Route, query: &str) -> Result<Result<Value, Observation>> {
        let mut path = route.path().to_owned();
        for (placeholder, id) in &self.ids {
            let encoded: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
            path = path.replace(placeholder, &encoded);
        }
        if path.contains('{') {
            return Ok(Err(Observation::not_seen("there is no id to read it by")));
        }
        let answer = match &self.reader {
            SurveyClient::Tenant(client) => client.raw(Method::GET, &(path + query), None).await,
            SurveyClient::Agent(client) if path == "/tools" => {
                client.raw(Method::GET, &path, None).await
            }
            SurveyClient::Agent(_) => {
                return Ok(Err(Observation::not_seen("an agent may not read it")));
            }
        };
        let error = match answer {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) => error,
        };
        let observation = match (error.api().map(|refusal| refusal.status), error.kind()) {
            (Some(status @ (400 | 404 | 405 | 501)), _) => {
                Observation::differs(format!("it answers {status}"))
            }
            (Some(status), _) => Observation::not_seen(format!("it answers {status}")),
            (None, ErrorKind::Unreadable { .. }) => Observation::differs("the answer is not JSON"),
            (None, _) => return Err(error.into()),
        };
        self.first_failure.get_or_insert(error.into());
        Ok(Err(observation))
    }
}

fn print(context: &Context, results: &[AssumptionResult]) {
    if context.out.is_json() {
        for result in results {
            context.out.json(result);
        }
        return;
    }
    let rows = results.iter().filter_map(|result| {
        let verdict = match result.verdict {
            AssumptionVerdict::Holds => "holds",
            AssumptionVerdict::Differs => "DIFFERS",
            AssumptionVerdict::NotSeen => "not seen",
        };
        let subject = match (result.field, result.route) {
            (Some(field), _) => field.to_owned(),
            (None, Some(route)) => format!("GET {route}"),
            // Behaviours are only counted, in the note below the table.
            (None, None) => return None,
        };
        let how = match (&result.how, result.verdict) {
            (Some(how), AssumptionVerdict::Differs) => {
                format!("{how}; assumed: {}", result.assumed)
            }
            (how, _) => how.clone().unwrap_or_default(),
        };
        Some(vec![verdict.to_owned(), result.object.to_owned(), subject, how])
    });
    context.out.table(&["VERDICT", "OBJECT", "FIELD OR ROUTE", "HOW"], rows);
    let count = |verdict| results.iter().filter(|result| result.verdict == verdict).count();
    ui::note(&format!(
        "{} hold, {} differ and {} were not seen. Of those, {} are about behaviour, which no read shows; --json lists them too.",
        count(AssumptionVerdict::Holds),
        count(AssumptionVerdict::Differs),
        count(AssumptionVerdict::NotSeen),
        BEHAVIOURS.len()
    ));
}
