//! Builds the OpenAPI 3.1 document from the schemas of the routes' types.

use axum::http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::problem::Problem;

pub struct Document {
    schemas: SchemaGenerator,
    paths: Value,
}

/// Collects the descriptions of one operation's responses.
pub struct Responses<'a> {
    schemas: &'a mut SchemaGenerator,
    by_status: Value,
}

impl Responses<'_> {
    pub fn empty(&mut self, status: StatusCode) {
        self.by_status[status.as_str()]["description"] = json!(status.canonical_reason());
    }

    pub fn json<T: JsonSchema>(&mut self, status: StatusCode) {
        self.empty(status);
        self.by_status[status.as_str()]["content"]["application/json"]["schema"] =
            json!(self.schemas.subschema_for::<T>());
    }

    /// Describes a stream of server-sent events whose data is a `T`.
    pub fn events<T: JsonSchema>(&mut self) {
        self.empty(StatusCode::OK);
        let data = json!({"type": "string", "contentMediaType": "application/json", "contentSchema": self.schemas.subschema_for::<T>()});
        self.by_status["200"]["content"]["text/event-stream"]["schema"] =
            json!({"type": "object", "properties": {"data": data}});
    }
}

fn settings() -> SchemaSettings {
    SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into())
}

impl Default for Document {
    fn default() -> Self {
        Self { schemas: settings().for_serialize().into_generator(), paths: Value::Null }
    }
}

impl Document {
    pub fn add<I: JsonSchema>(
        &mut self,
        method: &Method,
        path: &str,
        about: &str,
        describe: fn(&mut Responses<'_>),
    ) {
        let problem =
            json!({"application/problem+json": {"schema": self.schemas.subschema_for::<Problem>()}});
        let by_status = json!({"default": {"description": "A failure", "content": problem}});
        let mut responses = Responses { schemas: &mut self.schemas, by_status };
        describe(&mut responses);
        let (id, summary) = about.split_once(": ").unwrap_or_default();
        let mut operation = json!({"operationId": id, "summary": summary, "responses": responses.by_status});

        let text = |place, name: &str| json!({"in": place, "name": name, "required": place == "path", "schema": {"type": "string"}});
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters = Vec::from_iter(in_path.map(|name| text("path", name)));
        let input = settings()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator()
            .subschema_for::<I>()
            .to_value();
        let is_required =
            |name: &String| input["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let mut fields = input["properties"].as_object().cloned().unwrap_or_else(Map::new);
        fields.sort_keys();
        if method == Method::POST {
            parameters.push(text("header", "Idempotency-Key"));
            if !fields.is_empty() {
                operation["requestBody"] = json!({"required": fields.keys().any(is_required), "content": {"application/json": {"schema": input}}});
            }
        } else {
            parameters.extend(path.ends_with("/events").then(|| text("header", "Last-Event-ID")));
            parameters.extend(fields.iter().map(|(name, schema)| json!({"in": "query", "name": name, "required": is_required(name), "schema": schema})));
        }
        operation["parameters"] = parameters.into();
        self.paths[path][method.as_str().to_lowercase()] = operation;
    }

    pub fn finish(mut self) -> Value {
        json!({
            "openapi": "3.1.0",
            "info": {"title": "sedulo", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
                "schemas": self.schemas.take_definitions(true),
            },
        })
    }
}
