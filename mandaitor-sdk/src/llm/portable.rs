//! Simplifies a tool's schema to the subset of JSON Schema that all the main hosts and model APIs
//! accept.
//!
//! Google's SDK fails on a boolean in place of a schema. Its API fails on `$schema`, `$ref`, a list
//! of types, and an `enum` of anything but strings. Arguments are still validated against the full
//! schema.

use serde_json::{Map, Value, json};

/// The keywords that are copied unchanged.
const KEPT_KEYWORDS: [&str; 9] = [
    "description",
    "maxItems",
    "maxLength",
    "maximum",
    "minItems",
    "minLength",
    "minimum",
    "pattern",
    "required",
];
/// References are inlined, so this and `MAX_DEPTH` bound a schema that refers to itself.
const MAX_SUBSCHEMAS: usize = 500;
const MAX_DEPTH: usize = 10;

pub fn portable(schema: &Value) -> Map<String, Value> {
    Simplifier { root: schema, subschemas_left: MAX_SUBSCHEMAS }.simplify(schema, 0)
}

struct Simplifier<'a> {
    root: &'a Value,
    subschemas_left: usize,
}

impl Simplifier<'_> {
    fn simplify(&mut self, schema: &Value, depth: usize) -> Map<String, Value> {
        if depth > MAX_DEPTH || self.subschemas_left == 0 {
            return Map::new();
        }
        self.subschemas_left -= 1;
        let pointer = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix('#'));
        let mut simplified = match pointer.and_then(|pointer| self.root.pointer(pointer)) {
            Some(target) => self.simplify(target, depth + 1),
            None => Map::new(),
        };
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("type", Value::Array(types)) => match types.iter().find(|it| *it != "null") {
                    Some(first) => ("type", first.clone()),
                    None => continue,
                },
                ("const", Value::String(_)) => ("enum", json!([value])),
                ("enum", Value::Array(values)) if values.iter().all(Value::is_string) => {
                    ("enum", value.clone())
                }
                ("items", _) => ("items", self.simplify(value, depth + 1).into()),
                ("properties", Value::Object(properties)) => {
                    let each = properties
                        .iter()
                        .map(|(name, property)| (name.clone(), self.simplify(property, depth + 1)));
                    ("properties", each.collect())
                }
                // Hosts accept only a plain object at the top level.
                ("anyOf" | "oneOf", Value::Array(choices)) if depth > 0 => {
                    let choices = choices.iter().filter(|choice| choice["type"] != "null");
                    ("anyOf", choices.map(|choice| self.simplify(choice, depth + 1)).collect())
                }
                (keyword, _) if keyword == "type" || KEPT_KEYWORDS.contains(&keyword) => {
                    (keyword, value.clone())
                }
                _ => continue,
            };
            simplified.insert(keyword.to_owned(), value);
        }
        simplified
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_hosts_refuse_is_left_out_at_any_depth() {
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "$defs": { "item": { "type": "object", "additionalProperties": false } },
            "additionalProperties": false,
            "oneOf": [{ "required": ["items"] }],
            "properties": {
                "additionalProperties": { "type": ["null", "string"], "const": "x" },
                "items": { "type": "array", "items": { "$ref": "#/$defs/item" } },
                "level": { "oneOf": [{ "type": "integer", "enum": [1, 2] }, { "type": "null" }] },
            },
        });
        let properties = json!({
            "additionalProperties": { "type": "string", "enum": ["x"] },
            "items": { "type": "array", "items": { "type": "object" } },
            "level": { "anyOf": [{ "type": "integer" }] },
        });
        assert_eq!(json!(portable(&schema)), json!({ "properties": properties }));
    }

    #[test]
    fn a_schema_that_refers_to_itself_stays_small() {
        let properties =
            Value::from_iter((0..9).map(|it| (it.to_string(), json!({ "$ref": "#" }))));
        assert!(json!(portable(&json!({ "properties": properties }))).to_string().len() < 20_000);
    }
}
