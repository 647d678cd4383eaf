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
use self::judge::{Verdict, judge, shape_of};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// The most that every list's `limit` allows.
const SAMPLE: usize = 50;
const ONLY_BY_A_CHANGE: &str = "no read shows it";

#[derive(Serialize)]
struct Finding {
    object: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<&'static str>,
    assumed: String,
    verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    how: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<Value>,
}

enum Reader {
    Tenant(TenantClient),
    Agent(AgentClient),
}

struct Survey {
    reader: Reader,
    /// What stands for each placeholder of a route.
    ids: HashMap<&'static str, String>,
    findings: Vec<Finding>,
    first_failure: Option<Failure>,
}

pub async fn run(context: &Context, reader: Option<TenantClient>) -> Result<Exit> {
    let tenant_id = reader.as_ref().and_then(|reader| reader.tenant_id().ok()).map(str::to_owned);
    let reader = match reader {
        Some(reader) => Reader::Tenant(reader),
        None if context.settings.agent_did.is_some() => {
            Reader::Agent(context.agent_builder()?.build()?)
        }
        None => {
            return Err(Failure::no_credential("there is no credential to read with")
                .hint("Run `mandaitor login`, as a tenant administrator if you can, or set MANDAITOR_API_KEY."));
        }
    };
    let ids = HashMap::from_iter(tenant_id.map(|id| ("{tenant}", id)));
    let mut survey = Survey { reader, ids, findings: Vec::new(), first_failure: None };
    for shape in SHAPES {
        survey.examine(shape).await?;
    }
    let Survey { mut findings, first_failure, .. } = survey;
    if let Some(failure) =
        first_failure.filter(|_| findings.iter().all(|it| it.verdict == Verdict::NotSeen))
    {
        return Err(failure);
    }
    findings.extend(BEHAVIOURS.iter().map(|(subject, assumed)| {
        Finding::new(subject, assumed, Verdict::NotSeen, Some(ONLY_BY_A_CHANGE.to_owned()))
    }));
    print(context, &findings);
    let differs = findings.iter().any(|finding| finding.verdict == Verdict::Differs);
    Ok(if differs { Exit::Other } else { Exit::Done })
}

impl Finding {
    fn new(object: &'static str, assumed: &str, verdict: Verdict, how: Option<String>) -> Self {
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
            self.note_ids(&objects);
        }
        for field in shape.fields {
            let (verdict, how) = match shape.routes {
                [] => (Verdict::NotSeen, Some(ONLY_BY_A_CHANGE.to_owned())),
                _ => judge(field, &objects),
            };
            self.findings.push(Finding {
                field: Some(field.path),
                ..Finding::new(shape.object, &field.kind.in_words(), verdict, how)
            });
        }
        Ok(())
    }

    fn note_ids(&mut self, objects: &[Value]) {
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
                ("it gives a list in pages, with next_cursor", format!("?limit={SAMPLE}"))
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
                    None => (Verdict::Differs, Some("the answer has another form".to_owned())),
                    Some(found) => {
                        objects = found;
                        self.paging(route, objects.len()).await?
                    }
                }
            }
        };
        self.findings.push(Finding {
            route: Some(route.path()),
            shape,
            ..Finding::new(object, assumed, verdict, how)
        });
        Ok(objects)
    }

    /// A page of one item, from a list that has more, must lead on.
    async fn paging(&mut self, route: Route, count: usize) -> Result<(Verdict, Option<String>)> {
        if !matches!(route, Route::Paged(_)) {
            return Ok((Verdict::Holds, None));
        }
        if count < 2 {
            return Ok((
                Verdict::NotSeen,
                Some("it gives a list, too short to have pages".to_owned()),
            ));
        }
        Ok(match self.get(route, "?limit=1").await?.map(Page::<Value>::deserialize) {
            Ok(Ok(page)) if page.next_cursor.is_some() => (Verdict::Holds, None),
            Ok(_) => (Verdict::Differs, Some("a first page of one has no next_cursor".to_owned())),
            Err(miss) => miss,
        })
    }

    /// The answer, or what its absence says of the route. No answer at all ends the survey.
    async fn get(
        &mut self,
        route: Route,
        query: &str,
    ) -> Result<Result<Value, (Verdict, Option<String>)>> {
        let miss = |verdict, how: &str| Ok(Err((verdict, Some(how.to_owned()))));
        let mut path = route.path().to_owned();
        for (placeholder, id) in &self.ids {
            path = path.replace(
                placeholder,
                &String::from_iter(url::form_urlencoded::byte_serialize(id.as_bytes())),
            );
        }
        if path.contains('{') {
            return miss(Verdict::NotSeen, "there is no id to read it by");
        }
        let answer = match &self.reader {
            Reader::Tenant(client) => client.raw(Method::GET, &(path + query), None).await,
            Reader::Agent(client) if path == "/tools" => client.raw(Method::GET, &path, None).await,
            Reader::Agent(_) => return miss(Verdict::NotSeen, "an agent may not read it"),
        };
        let error = match answer {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) => error,
        };
        let found = match (error.api().map(|refusal| refusal.status), error.kind()) {
            (Some(status @ (400 | 404 | 405 | 501)), _) => {
                miss(Verdict::Differs, &format!("it answers {status}"))
            }
            (Some(status), _) => miss(Verdict::NotSeen, &format!("it answers {status}")),
            (None, ErrorKind::Unreadable { .. }) => {
                miss(Verdict::Differs, "the answer is not JSON")
            }
            (None, _) => return Err(error.into()),
        };
        self.first_failure.get_or_insert(error.into());
        found
    }
}

fn print(context: &Context, findings: &[Finding]) {
    if context.out.is_json() {
        for finding in findings {
            context.out.json(finding);
        }
        return;
    }
    let rows = findings.iter().filter_map(|finding| {
        let verdict = match finding.verdict {
            Verdict::Holds => "holds",
            Verdict::Differs => "DIFFERS",
            Verdict::NotSeen => "not seen",
        };
        let subject = finding
            .field
            .map(str::to_owned)
            .or(finding.route.map(|route| format!("GET {route}")))?;
        let how = match (&finding.how, finding.verdict) {
            (Some(how), Verdict::Differs) => format!("{how}; assumed: {}", finding.assumed),
            (how, _) => how.clone().unwrap_or_default(),
        };
        Some(vec![verdict.to_owned(), finding.object.to_owned(), subject, how])
    });
    context.out.table(&["VERDICT", "OBJECT", "FIELD OR ROUTE", "HOW"], rows);
    let count = |verdict| findings.iter().filter(|finding| finding.verdict == verdict).count();
    ui::note(&format!(
        "{} hold, {} differ and {} were not seen. Of those, {} are about behaviour, which no read shows; --json lists them too.",
        count(Verdict::Holds),
        count(Verdict::Differs),
        count(Verdict::NotSeen),
        BEHAVIOURS.len()
    ));
}
