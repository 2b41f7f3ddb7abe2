//! What a tool's JSON Schema says about the types of its arguments, in a form that is quick to consult.

use std::collections::HashMap;

use serde_json::Value;

/// An MCP server's schema may be nested without end. A schema that is deeper than this accepts any value.
const MAX_DEPTH: usize = 24;
const MAX_SHOWN_CHOICES: usize = 20;

/// The index of a [`Shape`] in its [`Shapes`]. A schema may refer to itself, so shapes cannot own each other.
pub(super) type Id = usize;

#[derive(Clone, Debug, Default)]
pub(super) enum Shape {
    #[default]
    Any,
    Null,
    Flag,
    Integer,
    Number,
    Text,
    Choice(Vec<Value>),
    /// A list, with the shapes of its first items and the shape of all its other items.
    List(Vec<Id>, Id),
    Record(Record),
    Either(Vec<Id>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    /// The named members, with the required ones first.
    pub(super) fields: Vec<Field>,
    /// The shape of members with other names, if the schema explicitly allows any.
    pub(super) others: Option<Id>,
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) shape: Id,
    pub(super) is_required: bool,
}

impl Record {
    pub(super) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

#[derive(Debug)]
pub(crate) struct Shapes {
    all: Vec<Shape>,
    pub(super) root: Id,
}

const ANY: Id = 0;

impl Shapes {
    pub(crate) fn parse(schema: &str) -> Self {
        let document = serde_json::from_str(schema).unwrap_or_default();
        let mut reader = Reader { document: &document, all: vec![Shape::Any], references: HashMap::new() };
        let root = reader.add(&document, 0);
        Self { all: reader.all, root }
    }

    pub(super) fn get(&self, id: Id) -> &Shape {
        &self.all[id]
    }

    /// The tool's arguments, if it has one fixed set of them.
    pub(super) fn arguments(&self) -> Option<&Record> {
        if let Shape::Record(record) = self.get(self.root) { Some(record) } else { None }
    }

    /// Describes a shape in words. For shapes that are nested more than `depth` levels deep, it gives only the kind.
    pub(super) fn describe(&self, id: Id, depth: usize) -> String {
        match (self.get(id), depth.checked_sub(1)) {
            (Shape::Any, _) | (Shape::Either(_), None) => "any value".to_owned(),
            (Shape::Null, _) => "null".to_owned(),
            (Shape::Flag, _) => "boolean".to_owned(),
            (Shape::Integer, _) => "integer".to_owned(),
            (Shape::Number, _) => "number".to_owned(),
            (Shape::Text, _) => "string".to_owned(),
            (Shape::Choice(choices), _) => {
                let shown = Vec::from_iter(choices.iter().take(MAX_SHOWN_CHOICES).map(Value::to_string));
                shown.join(" or ") + if choices.len() > shown.len() { " or others" } else { "" }
            }
            (Shape::List(first, item), Some(depth)) if first.is_empty() => {
                format!("list of {}", self.describe(*item, depth))
            }
            (Shape::List(..), _) => "list".to_owned(),
            (Shape::Record(record), Some(depth)) if !record.fields.is_empty() => {
                format!("object with {}", self.describe_fields(record, depth))
            }
            (Shape::Record(_), _) => "object".to_owned(),
            (Shape::Either(options), Some(depth)) => {
                let shown = options.iter().take(MAX_SHOWN_CHOICES);
                Vec::from_iter(shown.map(|option| self.describe(*option, depth))).join(" or ")
            }
        }
    }

    pub(super) fn describe_fields(&self, record: &Record, depth: usize) -> String {
        let field = |field: &Field| {
            let mark = if field.is_required { "required, " } else { "" };
            format!("{} ({mark}{})", field.name, self.describe(field.shape, depth))
        };
        Vec::from_iter(record.fields.iter().take(2 * MAX_SHOWN_CHOICES).map(field)).join(", ")
    }
}

struct Reader<'a> {
    document: &'a Value,
    all: Vec<Shape>,
    references: HashMap<&'a str, Id>,
}

impl<'a> Reader<'a> {
    fn add(&mut self, schema: &'a Value, depth: usize) -> Id {
        let reference = schema["$ref"].as_str();
        if let Some(known) = reference.and_then(|reference| self.references.get(reference)) {
            return *known;
        } else if depth > MAX_DEPTH || !schema.is_object() {
            return ANY;
        }
        let id = self.push(Shape::Any);
        self.all[id] = match reference {
            Some(reference) => {
                self.references.insert(reference, id);
                let target = reference.strip_prefix('#').and_then(|pointer| self.document.pointer(pointer));
                let target = target.map_or(ANY, |target| self.add(target, depth + 1));
                self.all[target].clone()
            }
            None => self.read(schema, depth + 1),
        };
        id
    }

    fn push(&mut self, shape: Shape) -> Id {
        self.all.push(shape);
        self.all.len() - 1
    }

    fn add_each(&mut self, schemas: &'a Value, depth: usize) -> Vec<Id> {
        schemas.as_array().into_iter().flatten().map(|schema| self.add(schema, depth)).collect()
    }

    fn read(&mut self, schema: &'a Value, depth: usize) -> Shape {
        let has_fields = schema["properties"].as_object().is_some_and(|fields| !fields.is_empty());
        let options = [&schema["anyOf"], &schema["oneOf"]].into_iter().find(|options| options.is_array());
        let shape = if let Some(choices) = schema["enum"].as_array() {
            Shape::Choice(choices.clone())
        } else if let Some(only) = schema.get("const") {
            Shape::Choice(vec![only.clone()])
        } else if let Some(options) = options.filter(|_| !has_fields) {
            Shape::Either(self.add_each(options, depth))
        } else if schema["allOf"].is_array() && !has_fields {
            self.merge(&schema["allOf"], depth)
        } else if let Some(kinds) = schema["type"].as_array() {
            let mut kinds = Vec::from_iter(kinds.iter().filter_map(Value::as_str));
            kinds.sort_unstable();
            kinds.dedup();
            let shapes = Vec::from_iter(kinds.into_iter().map(|kind| self.of_kind(kind, schema, depth)));
            Shape::Either(shapes.into_iter().map(|shape| self.push(shape)).collect())
        } else {
            self.of_kind(
                schema["type"].as_str().unwrap_or(if has_fields { "object" } else { "" }),
                schema,
                depth,
            )
        };
        match schema["nullable"] == true {
            true => Shape::Either(vec![self.push(shape), self.push(Shape::Null)]),
            false => shape,
        }
    }

    /// Combines the parts of an `allOf`. Records are joined. Of any other shapes, the first that is not `Any` is used.
    fn merge(&mut self, parts: &'a Value, depth: usize) -> Shape {
        let parts = self.add_each(parts, depth);
        parts.into_iter().fold(Shape::Any, |merged, part| match (merged, self.all[part].clone()) {
            (Shape::Any, part) => part,
            (Shape::Record(mut merged), Shape::Record(mut part)) => {
                part.fields.retain(|field| merged.field(&field.name).is_none());
                merged.fields.extend(part.fields);
                Shape::Record(merged)
            }
            (merged, _) => merged,
        })
    }

    fn of_kind(&mut self, kind: &str, schema: &'a Value, depth: usize) -> Shape {
        match kind {
            "null" => Shape::Null,
            "boolean" => Shape::Flag,
            "integer" => Shape::Integer,
            "number" => Shape::Number,
            "string" => Shape::Text,
            "array" => {
                let first = schema.get("prefixItems").unwrap_or(&schema["items"]);
                Shape::List(self.add_each(first, depth), self.add(&schema["items"], depth))
            }
            "object" => Shape::Record(self.record(schema, depth)),
            _ => Shape::Any,
        }
    }

    fn record(&mut self, schema: &'a Value, depth: usize) -> Record {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let field = |(name, schema): (&String, &'a Value)| Field {
            name: name.clone(),
            shape: self.add(schema, depth),
            is_required: required.iter().any(|required| required == name),
        };
        let mut fields = Vec::from_iter(schema["properties"].as_object().into_iter().flatten().map(field));
        fields.sort_by_key(|field| !field.is_required);
        // Each of these can give meaning to names that `properties` does not list.
        let has_more =
            ["patternProperties", "anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some());
        let others = match &schema["additionalProperties"] {
            _ if has_more => Some(ANY),
            Value::Null | Value::Bool(false) => None,
            others => Some(self.add(others, depth)),
        };
        Record { fields, others }
    }
}
