//! Serves the OpenAPI 3.1 document. utoipa derives most of it from the handlers' attributes and doc
//! comments, and this file adds or corrects what utoipa cannot derive.

use axum::routing::get;
use axum::{Json, Router};
use mandaitor_sdk::internal::ErrorBody;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use crate::api::{self, CurrentSite};
use crate::control;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Mandaitor mock",
        description = "The execution API as this independent mock serves it, with the mock's \
                       control routes.",
    ),
    components(schemas(ErrorBody))
)]
struct BaseDocument;

pub(crate) fn routes() -> Router {
    Router::new().route("/openapi.json", get(document)).route("/v1/openapi.json", get(document))
}

async fn document(CurrentSite(site): CurrentSite) -> Json<Value> {
    let routes = OpenApiRouter::with_openapi(BaseDocument::openapi())
        .merge(api::routes())
        .merge(control::routes());
    let mut document = json!(routes.into_openapi());
    document["servers"] = json!([{ "url": site.origin }]);
    document["security"] = json!([{ "bearer": [] }]);
    document["components"]["securitySchemes"] = json!({ "bearer": {
        "type": "http",
        "scheme": "bearer",
        "description": "A person's token, `<tenant>:<API key>`, or an agent's session token. A bound session token is sent with the DPoP scheme.",
    } });
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            // utoipa writes `security(())` as `[{}]`, which client generators read as requiring a
            // token.
            if operation["security"] == json!([{}]) {
                operation["security"] = json!([]);
            }
            complete_operation(path, operation);
        }
    }
    merge(&mut document["components"]["schemas"], &request_constraints());
    document["components"]["schemas"]["TokenRequest"]["properties"]["mandate_ids"] =
        json!({ "type": "string", "description": "Mandate ids, with spaces between them." });
    list_error_codes_as_examples(&mut document["components"]["schemas"]["ErrorCode"]);
    fix_u32_ranges(&mut document["components"]["schemas"]);
    Json(document)
}

/// Returns the constraints that the API puts on requests, as a patch for the schemas. The schemas
/// come from the SDK's types, which deserialize leniently and so lack these constraints.
fn request_constraints() -> Value {
    let text = |min: u32, max: u32| json!({ "type": "string", "minLength": min, "maxLength": max });
    let patterns =
        json!({ "type": "array", "minItems": 1, "maxItems": 100, "items": text(1, 1000) });
    let coordinate = json!({ "pattern": "^[A-Za-z0-9_-]{43}$" });
    let object = json!({ "type": ["object", "null"] });
    let mut schemas = json!({
        "PublicJwk": { "properties": { "kty": { "enum": ["EC"] }, "crv": { "enum": ["P-256"] }, "x": coordinate, "y": coordinate } },
        "Subject": { "properties": { "subject_id": text(1, 512) } },
        "Scope": { "required": ["actions", "resources"], "properties": { "actions": patterns, "resources": patterns } },
        "NewMandate": { "properties": { "constraints": object, "metadata": object } },
        "ToolCall": { "required": ["tool_name"], "properties": { "tool_name": text(1, 256) } },
        "NewConsent": { "properties": { "agent_id": text(1, 512), "reason": text(0, 2000), "currency": text(3, 3), "ttl_seconds": { "minimum": 1 } } },
        "Amount": { "minimum": 0 },
        "PolicyRules": { "properties": { "name": text(1, 200) } },
        "Question": { "properties": { "action": text(1, 1000), "resource": text(1, 1000) } },
    });
    for name in [
        "Subject",
        "Scope",
        "NewMandate",
        "ToolCall",
        "NewConsent",
        "Question",
        "Money",
        "ToolRequest",
    ] {
        schemas[name]["additionalProperties"] = false.into();
    }
    schemas
}

/// Turns the `enum` of error codes into `examples`. The API has more codes than are listed, and two
/// of them differ only in case, which breaks client generators.
fn list_error_codes_as_examples(schema: &mut Value) {
    let known = schema.as_object_mut().and_then(|schema| schema.remove("enum"));
    schema["examples"] = known.unwrap_or_default();
}

/// Gives each `u32` property its full range. utoipa describes a `u32` as an `int32` with a minimum,
/// which leaves out the upper half.
fn fix_u32_ranges(schemas: &mut Value) {
    let Some(schemas) = schemas.as_object_mut() else { return };
    for schema in schemas.values_mut() {
        let Some(Value::Object(properties)) = schema.get_mut("properties") else { continue };
        for property in properties.values_mut() {
            if property["format"] == "int32" && property["minimum"].is_number() {
                merge(property, &json!({ "format": "int64", "maximum": u32::MAX }));
            }
        }
    }
}

/// Merges `patch` into `target`. Objects are merged field by field, and other values are replaced.
fn merge(target: &mut Value, patch: &Value) {
    match (target.is_object(), patch) {
        (true, Value::Object(fields)) => {
            for (name, inner) in fields {
                merge(&mut target[name], inner);
            }
        }
        _ => target.clone_from(patch),
    }
}

/// Adds what every operation needs: the parameters in its path, a description for each response,
/// and the error responses.
fn complete_operation(path: &str, operation: &mut Value) {
    let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let in_path = names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
    let declared = operation["parameters"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|parameter| parameter["in"] != "path")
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
