//! What may be written where, compiled from the JSON Schema of `Spec`.
//!
//! Loading and rendering follow these shapes, so a new field of `Spec` needs no code here.

use std::sync::LazyLock;

use heck::ToLowerCamelCase;
use indexmap::IndexMap;
use serde_json::Value;
use volery_spec::{Span, Spec, SummarizeAt};

use crate::shorthand::MULTIPLEXER_STRICT;

/// Other names for keys and choices, which the camelCase rule does not give.
const OTHER_NAMES: [(&str, &str); 13] = [
    ("base_url", "baseURL"),
    ("base_url_env", "baseURLEnv"),
    ("model_list", "model-list"),
    ("max_signals_per_activation", "maxPromptMessages"),
    ("max_signals_per_activation", "max_prompt_messages"),
    ("nonpreemptive-signals", "nonpreemptive-mailbox"),
    ("transport", "type"),
    ("http", "streamable-http"),
    ("http", "streamableHttp"),
    ("get", "GET"),
    ("post", "POST"),
    ("put", "PUT"),
    ("delete", "DELETE"),
];

pub fn other_names(name: &str) -> impl Iterator<Item = &'static str> {
    OTHER_NAMES.iter().filter(move |(own, _)| *own == name).map(|(_, other)| *other)
}

/// Every accepted spelling of a key, its own first.
pub fn spellings(key: &str) -> Vec<String> {
    let mut all = vec![key.to_owned(), key.to_lower_camel_case()];
    all.dedup();
    all.extend(other_names(key).map(String::from));
    all
}

#[derive(Debug, Clone)]
pub enum Shape {
    /// A map with fixed keys.
    Section(Section),
    /// A map whose keys the user chooses.
    Map(Box<Shape>),
    List(Box<Shape>),
    /// Scripted replies: a path stands for its file, and placeholders are ordinary text.
    Script(Box<Shape>),
    Either(Vec<Shape>),
    Choice(Vec<String>),
    Text,
    /// Text for a shell, in which `${…}` is the shell's own.
    Command,
    Secret,
    Deferred,
    /// Text with a syntax of its own. The function's error says what was expected.
    Parsed(fn(&str) -> Result<String, &'static str>),
    Integer {
        min: u64,
        max: u64,
    },
    Number {
        min: f64,
        max: f64,
    },
    Boolean,
    False,
    Any,
}

#[derive(Debug, Clone)]
pub struct Section {
    /// The name of its Rust type.
    pub name: String,
    pub fields: IndexMap<String, Shape>,
    pub required: Vec<String>,
    /// From each spelling to its key.
    pub keys: IndexMap<String, String>,
}

impl Shape {
    pub const SPAN: Self = Self::Parsed(normalised::<Span>);
    pub const COUNT: Self = Self::Integer { min: 0, max: u32::MAX as u64 };

    /// For a file whose keys are not those of any part of `Spec`.
    pub fn section<'a>(
        fields: impl IntoIterator<Item = (&'a str, Self)>,
        required: &[&str],
    ) -> Self {
        let fields = fields.into_iter().map(|(key, shape)| (key.into(), shape)).collect();
        Self::Section(Section::new(
            "",
            fields,
            required.iter().map(|key| key.to_string()).collect(),
        ))
    }

    /// Gives a section the name by which `Shorthand` knows it.
    pub fn named(mut self, name: &str) -> Self {
        if let Self::Section(section) = &mut self {
            section.name = name.into();
        }
        self
    }

    pub fn with_alias(mut self, alias: &str, key: &str) -> Self {
        if let Self::Section(section) = &mut self {
            section.keys.insert(alias.into(), key.into());
        }
        self
    }

    pub fn with_field(mut self, key: &str, shape: Self) -> Self {
        if let Self::Section(section) = &mut self {
            section.fields.insert(key.into(), shape);
        }
        spellings(key).iter().fold(self, |shape, spelling| shape.with_alias(spelling, key))
    }

    pub fn of_spec() -> &'static Shape {
        static SHAPE: LazyLock<Shape> = LazyLock::new(|| {
            let schema = schemars::schema_for!(Spec).to_value();
            compile(&schema, "Spec", &Value::Null, &schema["$defs"])
                .with_field(MULTIPLEXER_STRICT, Shape::Boolean)
        });
        &SHAPE
    }

    /// The shape of the value under `key`.
    pub fn child(&self, key: &str) -> &Shape {
        match self.for_map() {
            Self::Section(section) => section.fields.get(key).unwrap_or(&Self::Any),
            Self::Map(value) => value,
            Self::Script(inner) => inner.child(key),
            _ => &Self::Any,
        }
    }

    /// Follows keys joined by dots.
    pub fn path(&self, keys: &str) -> &Shape {
        keys.split('.').fold(self, Self::child)
    }

    pub fn item(&self) -> &Shape {
        match self {
            Self::List(item) => item,
            _ => &Self::Any,
        }
    }

    /// The shape against which a map that is written here is checked.
    pub fn for_map(&self) -> &Shape {
        let Self::Either(shapes) = self else { return self };
        shapes.iter().find(|shape| matches!(shape, Self::Section(_))).unwrap_or(self)
    }

    /// Completes "expected …".
    pub fn expected(&self) -> String {
        match self {
            Self::Section(_) | Self::Map(_) | Self::Script(_) => "a map".into(),
            Self::List(_) => "a list".into(),
            Self::Either(shapes) => {
                shapes.iter().map(Self::expected).collect::<Vec<_>>().join(" or ")
            }
            Self::Choice(choices) => format!("one of `{}`", choices.join("`, `")),
            Self::Text | Self::Command | Self::Secret | Self::Deferred => "text".into(),
            Self::Integer { min, max: u64::MAX } => format!("a whole number from {min} up"),
            Self::Integer { min, max } => format!("a whole number from {min} to {max}"),
            Self::Number { min, max } if max.is_finite() => format!("a number from {min} to {max}"),
            Self::Number { min, .. } if min.is_finite() => format!("a number from {min} up"),
            Self::Number { .. } => "a number".into(),
            Self::Parsed(parse) => parse("").err().unwrap_or_default().into(),
            Self::Boolean => "`true` or `false`".into(),
            Self::False => "`false`".into(),
            Self::Any => "a value".into(),
        }
    }
}

/// `default` is the value that the enclosing section gives this one.
fn compile(schema: &Value, name: &str, default: &Value, definitions: &Value) -> Shape {
    let nested = |schema: &Value| compile(schema, "", &schema["default"], definitions);
    if let Some(name) = schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()) {
        return match name {
            "Secret" => Shape::Secret,
            "Deferred" => Shape::Deferred,
            "Span" => Shape::SPAN,
            "SummarizeAt" => Shape::Parsed(normalised::<SummarizeAt>),
            _ => compile(&definitions[name], name, default, definitions),
        };
    }
    if let Some(branches) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        return either(branches.iter().filter(|branch| branch["type"] != "null").map(nested));
    }
    if let Some(choices) = schema["enum"].as_array() {
        return Shape::Choice(strings(choices));
    }
    // An optional value has the types `[T, "null"]`.
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("object") => match schema["properties"].as_object() {
            Some(properties) => {
                let fields = properties.iter().map(|(key, field)| {
                    (key.clone(), shell_text(name, key).unwrap_or_else(|| nested(field)))
                });
                let mut required = schema["required"].as_array().map_or(Vec::new(), |r| strings(r));
                required.retain(|key| default.get(key).is_none());
                Shape::Section(Section::new(name, fields.collect(), required))
            }
            None => {
                let values = nested(&schema["additionalProperties"]);
                let is_script =
                    matches!(values.item(), Shape::Section(s) if s.name == "ScriptedReply");
                let map = Shape::Map(Box::new(values));
                if is_script { Shape::Script(Box::new(map)) } else { map }
            }
        },
        Some("array") => Shape::List(Box::new(nested(&schema["items"]))),
        Some("string") => match schema["const"].as_str() {
            Some(only) => Shape::Choice(vec![only.into()]),
            None => Shape::Text,
        },
        Some("integer") => {
            let widest = if schema["format"] == "uint32" { u32::MAX.into() } else { u64::MAX };
            let bound = |key: &str| schema[key].as_u64();
            Shape::Integer {
                min: bound("minimum").unwrap_or(0),
                max: bound("maximum").unwrap_or(widest),
            }
        }
        Some("number") => Shape::Number {
            min: schema["minimum"].as_f64().unwrap_or(f64::NEG_INFINITY),
            max: schema["maximum"].as_f64().unwrap_or(f64::INFINITY),
        },
        Some("boolean") if schema["const"] == false => Shape::False,
        Some("boolean") => Shape::Boolean,
        _ => Shape::Any,
    }
}

fn shell_text(section: &str, key: &str) -> Option<Shape> {
    match (section, key) {
        ("Hook", "command") => Some(Shape::Command),
        ("Spec" | "Strategy", "checks") | ("WorktreeSettings" | "Backend", "setup") => {
            Some(Shape::List(Box::new(Shape::Command)))
        }
        _ => None,
    }
}

/// An enum with documented variants has a branch for each, and those are one choice.
fn either(branches: impl Iterator<Item = Shape>) -> Shape {
    let mut shapes = Vec::new();
    for branch in branches {
        match (shapes.last_mut(), branch) {
            (Some(Shape::Choice(choices)), Shape::Choice(more)) => choices.extend(more),
            (_, branch) => shapes.push(branch),
        }
    }
    if shapes.len() == 1 { shapes.remove(0) } else { Shape::Either(shapes) }
}

fn normalised<T: std::str::FromStr + ToString>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|value| value.to_string())
}

fn strings(values: &[Value]) -> Vec<String> {
    values.iter().filter_map(Value::as_str).map(String::from).collect()
}

impl Section {
    fn new(name: &str, fields: IndexMap<String, Shape>, required: Vec<String>) -> Self {
        let keys =
            fields.keys().flat_map(|key| spellings(key).into_iter().map(|s| (s, key.clone())));
        let keys = keys.collect();
        Self { name: name.into(), fields, required, keys }
    }
}
