//! `doctor --compatibility`: the table of assumptions against a service's answers, by reading only.
//! Nothing that it prints may hold a value from those answers.

mod assumptions;
mod judge;
#[cfg(test)]
mod page;

use std::collections::HashMap;

use mandaitor_sdk::internal::Page;
use mandaitor_sdk::reqwest::Method;
use mandaitor_sdk::{AgentClient, ErrorKind, TenantClient};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::assumptions::{BEHAVIOURS, Route, SHAPES, Shape};
use self::judge::{AssumptionVerdict, judge, shape_of};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// The most that every list's `limit` allows.
const SAMPLE_SIZE: usize = 50;
const NOT_OBSERVABLE: &str = "no read shows it";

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

struct Survey {
    reader: SurveyClient,
    /// What stands for each placeholder of a route.
    ids: HashMap<&'static str, String>,
    results: Vec<AssumptionResult>,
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
    if let Some(failure) =
        first_failure.filter(|_| results.iter().all(|it| it.verdict == AssumptionVerdict::NotSeen))
    {
        return Err(failure);
    }
    results.extend(BEHAVIOURS.iter().map(|(subject, assumed)| {
        AssumptionResult::new(
            subject,
            assumed,
            AssumptionVerdict::NotSeen,
            Some(NOT_OBSERVABLE.to_owned()),
        )
    }));
    print(context, &results);
    let differs = results.iter().any(|result| result.verdict == AssumptionVerdict::Differs);
    Ok(if differs { Exit::Other } else { Exit::Done })
}

impl AssumptionResult {
    fn new(
        object: &'static str,
        assumed: &str,
        verdict: AssumptionVerdict,
        how: Option<String>,
    ) -> Self {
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
    async fn examine(&mut self, shape: &Shape) -> Result<()> {
        let mut objects = Vec::new();
        for &route in shape.routes {
            objects.extend(self.sample(shape.object, route).await?);
            self.remember_ids(&objects);
        }
        for field in shape.fields {
            let (verdict, how) = match shape.routes {
                [] => (AssumptionVerdict::NotSeen, Some(NOT_OBSERVABLE.to_owned())),
                _ => judge(field, &objects),
            };
            self.results.push(AssumptionResult {
                field: Some(field.path),
                ..AssumptionResult::new(shape.object, &field.kind.describe(), verdict, how)
            });
        }
        Ok(())
    }

    fn remember_ids(&mut self, objects: &[Value]) {
        for (placeholder, field) in [("{agent}", "agent_id"), ("{mandate}", "mandate_id")] {
            if let Some(id) = objects.iter().rev().find_map(|object| object[field].as_str()) {
                self.ids.entry(placeholder).or_insert_with(|| id.to_owned());
            }
        }
    }

    /// Notes whether the route has its assumed form, and gives the objects in its answer.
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
        let (verdict, how) = match self.get(route, &query).await? {
            Err(miss) => miss,
            Ok(answer) => {
                shape = Some(shape_of(&answer));
                let found = match route {
                    Route::One(_) => answer.is_object().then(|| vec![answer]),
                    _ => Page::deserialize(answer).ok().map(|page| page.items),
                };
                match found {
                    None => {
                        (AssumptionVerdict::Differs, Some("the answer has another form".to_owned()))
                    }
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
            ..AssumptionResult::new(object, assumed, verdict, how)
        });
        Ok(objects)
    }

    /// A page of one item, from a list that has more, must lead on.
    async fn check_paging(
        &mut self,
        route: Route,
        count: usize,
    ) -> Result<(AssumptionVerdict, Option<String>)> {
        if !matches!(route, Route::Paged(_)) {
            return Ok((AssumptionVerdict::Holds, None));
        }
        if count < 2 {
            return Ok((
                AssumptionVerdict::NotSeen,
                Some("it gives a list, too short to have pages".to_owned()),
            ));
        }
        Ok(match self.get(route, "?limit=1").await?.map(Page::<Value>::deserialize) {
            Ok(Ok(page)) if page.next_cursor.is_some() => (AssumptionVerdict::Holds, None),
            Ok(_) => (
                AssumptionVerdict::Differs,
                Some("a first page of one has no next_cursor".to_owned()),
            ),
            Err(miss) => miss,
        })
    }

    /// The answer, or what its absence says of the route. No answer at all ends the survey.
    async fn get(
        &mut self,
        route: Route,
        query: &str,
    ) -> Result<Result<Value, (AssumptionVerdict, Option<String>)>> {
        let miss = |verdict, how: &str| Ok(Err((verdict, Some(how.to_owned()))));
        let mut path = route.path().to_owned();
        for (placeholder, id) in &self.ids {
            path = path.replace(
                placeholder,
                &String::from_iter(url::form_urlencoded::byte_serialize(id.as_bytes())),
            );
        }
        if path.contains('{') {
            return miss(AssumptionVerdict::NotSeen, "there is no id to read it by");
        }
        let answer = match &self.reader {
            SurveyClient::Tenant(client) => client.raw(Method::GET, &(path + query), None).await,
            SurveyClient::Agent(client) if path == "/tools" => {
                client.raw(Method::GET, &path, None).await
            }
            SurveyClient::Agent(_) => {
                return miss(AssumptionVerdict::NotSeen, "an agent may not read it");
            }
        };
        let error = match answer {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) => error,
        };
        let found = match (error.api().map(|refusal| refusal.status), error.kind()) {
            (Some(status @ (400 | 404 | 405 | 501)), _) => {
                miss(AssumptionVerdict::Differs, &format!("it answers {status}"))
            }
            (Some(status), _) => miss(AssumptionVerdict::NotSeen, &format!("it answers {status}")),
            (None, ErrorKind::Unreadable { .. }) => {
                miss(AssumptionVerdict::Differs, "the answer is not JSON")
            }
            (None, _) => return Err(error.into()),
        };
        self.first_failure.get_or_insert(error.into());
        found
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
        let subject =
            result.field.map(str::to_owned).or(result.route.map(|route| format!("GET {route}")))?;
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
