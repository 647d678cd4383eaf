//! The OpenAPI 3.1 document, put together from the handlers' own descriptions.

use axum::Json;
use axum::routing::get;
use mandaitor_sdk::model::ErrorBody;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::Server;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Mandaitor mock",
        description = "The execution API as this independent mock serves it, with the mock's control routes.",
    ),
    components(schemas(ErrorBody))
)]
struct Base;

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .route("/openapi.json", get(document))
        .route("/v1/openapi.json", get(document))
}

async fn document(Server(service): Server) -> Json<Value> {
    let routes = OpenApiRouter::with_openapi(Base::openapi())
        .merge(super::routes())
        .merge(crate::control::routes());
    let mut document = json!(routes.into_openapi());
    document["servers"] = json!([{ "url": service.site.origin }]);
    document["security"] = json!([{ "bearer": [] }]);
    document["components"]["securitySchemes"] = json!({ "bearer": {
        "type": "http",
        "scheme": "bearer",
        "description": "A person's token, `<tenant>:<API key>`, or an agent's session token. A bound session token is sent with the DPoP scheme.",
    } });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        item.as_object_mut()
            .into_iter()
            .flat_map(|item| item.values_mut())
            .for_each(|operation| complete(path, operation));
    }
    Json(document)
}

/// Adds what is the same for every operation: its path's parameters and the error form.
fn complete(path: &str, operation: &mut Value) {
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    let declared = operation["parameters"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|it| it["in"] != "path")
        .cloned();
    operation["parameters"] = in_path.chain(declared).collect();
    for response in
        operation["responses"].as_object_mut().into_iter().flat_map(|it| it.values_mut())
    {
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] = "Done".into();
        }
    }
    let content =
        json!({ "application/json": { "schema": { "$ref": "#/components/schemas/ErrorBody" } } });
    operation["responses"]["4XX"] = json!({ "description": "Refused", "content": content });
    operation["responses"]["503"] =
        json!({ "description": "Nothing changed; try again", "content": content });
}
