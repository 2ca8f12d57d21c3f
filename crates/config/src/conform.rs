//! Checks an assembled tree against its shape. It fills placeholders, gives each scalar its field's
//! type, and turns secrets into references. The result always deserialises.

use indexmap::IndexMap;
use serde_json::Value;

use crate::Env;
use crate::placeholders::{Placeholder, fill_or_report, is_absent, placeholders};
use crate::report::{Location, Reporter, quote};
use crate::secrets::{SecretClassifier, SettingKind};
use crate::settings::{Setting, SettingValue, show};
use crate::shape::{Shape, other_names};
use crate::syntax::{Map, Node, NodeKind, Scalar, Style, scalars};

/// Returns `None` if nothing is written. `name` is what messages call the whole tree.
pub fn conform(
    node: &Node,
    shape: &Shape,
    name: &str,
    env: Env,
    report: &mut Reporter,
) -> Option<Setting> {
    let field = Field { name, parent: "", key: None, is_verbatim: false, in_server: false };
    Conformer { env, report, classifier: SecretClassifier::default() }.value(node, shape, field)
}

/// Like `conform`, but placeholders are ordinary text.
pub fn conform_verbatim(
    node: &Node,
    shape: &Shape,
    name: &str,
    report: &mut Reporter,
) -> Option<Setting> {
    let field = Field { name, parent: "", key: None, is_verbatim: true, in_server: false };
    Conformer { env: &|_| None, report, classifier: SecretClassifier::default() }
        .value(node, shape, field)
}

struct Conformer<'a> {
    env: Env<'a>,
    report: &'a mut Reporter,
    classifier: SecretClassifier,
}

/// The key of a value. The items of a list use the list's key.
#[derive(Clone, Copy)]
struct Field<'a> {
    name: &'a str,
    parent: &'a str,
    key: Option<Location>,
    /// Placeholders in the value are ordinary text.
    is_verbatim: bool,
    /// The value is within an MCP server or an adapter, which get their credentials through
    /// variables.
    in_server: bool,
}

impl Conformer<'_> {
    fn value(&mut self, node: &Node, shape: &Shape, field: Field) -> Option<Setting> {
        let setting = match (&node.kind, shape.for_map()) {
            (NodeKind::Broken, _) => Setting::new(node.location, SettingValue::Broken),
            (NodeKind::Scalar(_), Shape::Any) if node.is_null() => {
                Setting::new(node.location, SettingValue::Leaf(Value::Null))
            }
            (NodeKind::Scalar(_), _) if node.is_null() => return None,
            (NodeKind::Scalar(scalar), _) => self.scalar(scalar, node.location, shape, field)?,
            (_, Shape::Script(inner)) => {
                return self.value(node, inner, Field { is_verbatim: true, ..field });
            }
            (NodeKind::List(items), Shape::List(_) | Shape::Any) => {
                self.list(items, node.location, shape.item(), field)
            }
            (NodeKind::Map(map), shape @ (Shape::Section(_) | Shape::Map(_) | Shape::Any)) => {
                self.map(map, node.location, shape, field)
            }
            (NodeKind::List(_), _) => self.mismatch(node.location, shape, field, "a list"),
            (NodeKind::Map(_), Shape::Text | Shape::Command) => {
                let help = "put text that contains `: ` or starts with `{` in quotes";
                self.report.error(node.location, expected(shape, field, "a map")).help(help);
                Setting::new(node.location, SettingValue::Broken)
            }
            (NodeKind::Map(_), _) => self.mismatch(node.location, shape, field, "a map"),
        };
        Some(Setting { key: field.key, ..setting })
    }

    fn mismatch(
        &mut self,
        location: Location,
        shape: &Shape,
        field: Field,
        found: &str,
    ) -> Setting {
        let advice = self.report.error(location, expected(shape, field, found));
        if let Shape::List(_) = shape {
            advice.help("write a list as `[a, b]`, or as lines that start with `- `");
        }
        Setting::new(location, SettingValue::Broken)
    }

    fn list(&mut self, nodes: &[Node], location: Location, item: &Shape, field: Field) -> Setting {
        let field = Field { key: None, ..field };
        let mut items = Vec::new();
        for node in nodes {
            if node.is_blank() && !matches!(item, Shape::Any) {
                // Most likely `- #name`, which would otherwise vanish as a comment.
                self.report
                    .error(node.location, "this list item is empty")
                    .help("put text that starts with `#` in quotes");
            }
            items.extend(self.value(node, item, field));
        }
        let written = items.len();
        items.retain(|item| !matches!(item.body, SettingValue::Broken));
        Setting {
            incomplete: items.len() < written,
            ..Setting::new(location, SettingValue::List(items))
        }
    }

    fn map(&mut self, map: &Map, location: Location, shape: &Shape, field: Field) -> Setting {
        let mut entries = IndexMap::new();
        let is_server = matches!(shape, Shape::Section(section) if matches!(&*section.name, "McpServer" | "Adapter"));
        let field = Field { in_server: field.in_server || is_server, ..field };
        for (name, entry) in &map.entries {
            let inner = Field { name, parent: field.name, key: Some(entry.key), ..field };
            let setting = match (shape, shape.child(name)) {
                // An id with nothing under it still declares an agent, or a tier.
                (Shape::Map(_), child @ (Shape::Section(_) | Shape::Map(_)))
                    if entry.value.is_blank() =>
                {
                    Some(self.map(&Map::default(), entry.key, child, inner))
                }
                (_, child) => self.value(&entry.value, child, inner),
            };
            entries.extend(setting.map(|s| (name.to_string(), Setting { key: inner.key, ..s })));
        }
        let required =
            if let Shape::Section(section) = shape { &section.required[..] } else { &[] };
        let mut is_sound = true;
        for key in required {
            let found = entries.get(key);
            is_sound &= found.is_some_and(|setting| !matches!(setting.body, SettingValue::Broken));
            if found.is_none() && !map.incomplete {
                let expected = shape.child(key).expected();
                self.report
                    .error(field.key.unwrap_or(location), format!("the key `{key}` is missing"))
                    .help(format!("add `{key}` with {expected}"));
            }
        }
        let body = if is_sound { SettingValue::Map(entries) } else { SettingValue::Broken };
        Setting { incomplete: map.incomplete, ..Setting::new(location, body) }
    }

    fn scalar(
        &mut self,
        scalar: &Scalar,
        location: Location,
        shape: &Shape,
        field: Field,
    ) -> Option<Setting> {
        let is_verbatim = field.is_verbatim
            || matches!(shape, Shape::Command)
            || matches!(scalar.style, Style::Imported(_));
        let named = placeholders(if is_verbatim { "" } else { &scalar.text });
        let variables: Vec<_> = named.map(|placeholder| placeholder.name.to_owned()).collect();
        let holder = match shape {
            Shape::Secret if scalar.text.trim().is_empty() => return None,
            Shape::Secret => Some(SettingKind::Key),
            Shape::Deferred if field.parent == "headers" || field.in_server => {
                Some(SettingKind::Header(field.name))
            }
            Shape::Deferred => Some(SettingKind::Other(field.name)),
            _ => None,
        };
        let text = match holder {
            Some(holder) => self.classifier.stored(scalar, location, holder, self.env, self.report),
            None if is_verbatim => Some(scalar.text.to_string()),
            None if is_absent(&scalar.text, self.env) => return None,
            None => fill_or_report(&scalar.text, location, self.env, self.report),
        };
        let Some(text) = text else { return Some(Setting::new(location, SettingValue::Broken)) };
        let is_bare = scalar.style == Style::Plain
            && (variables.is_empty() || Placeholder::whole(&scalar.text).is_some());
        if let Some(value) = typed(&text, shape, is_bare) {
            return Some(Setting {
                variables,
                ..Setting::new(location, SettingValue::Leaf(value))
            });
        }
        let shown = show(&text, &variables);
        let is_imported = matches!(scalar.style, Style::Imported(_));
        Some(match (choices(shape), shape) {
            _ if is_imported => self.mismatch(location, shape, field, "an imported text file"),
            (Some(choices), _) => {
                let message = format!("unknown value {shown} for `{}`", field.name);
                self.report.error(location, message).suggest(&text, choices);
                Setting::new(location, SettingValue::Broken)
            }
            (_, Shape::Section(_) | Shape::Map(_) | Shape::Script(_) | Shape::List(_)) => {
                self.mismatch(location, shape, field, "a single value")
            }
            _ if variables.is_empty() => self.mismatch(location, shape, field, &shown),
            _ => self.mismatch(location, shape, field, &format!("another value {shown}")),
        })
    }
}

fn expected(shape: &Shape, field: Field, found: &str) -> String {
    format!("{}: expected {}, found {found}", quote(field.name), shape.expected())
}

fn choices(shape: &Shape) -> Option<&[String]> {
    match shape {
        Shape::Choice(choices) => Some(choices),
        Shape::Either(shapes) => shapes.iter().find_map(choices),
        _ => None,
    }
}

/// Converts text to the field's type. Whether it was unquoted matters only for a field that takes
/// any type.
fn typed(text: &str, shape: &Shape, is_bare: bool) -> Option<Value> {
    let word = text.trim();
    match shape {
        Shape::Any if is_bare => Some(scalars::value(text)),
        Shape::Any | Shape::Text | Shape::Command | Shape::Secret | Shape::Deferred => {
            Some(text.into())
        }
        Shape::Choice(choices) => {
            let names =
                |choice: &&String| *choice == word || other_names(choice).any(|n| n == word);
            choices.iter().find(names).map(|choice| choice.as_str().into())
        }
        Shape::Integer { min, max } => {
            let number = scalars::number(word)?;
            let whole = number.as_f64().filter(|n| n.fract() == 0.0 && (0.0..1e15).contains(n));
            let integer = number.as_u64().or(whole.map(|n| n as u64))?;
            (min..=max).contains(&&integer).then(|| integer.into())
        }
        Shape::Number { min, max } => {
            let number = scalars::number(word)?.as_f64()?;
            (min..=max).contains(&&number).then(|| number.into())
        }
        Shape::Parsed(parse) => parse(word).ok().map(Value::String),
        Shape::Boolean => scalars::boolean(word).map(Value::Bool),
        Shape::False => scalars::boolean(word).filter(|value| !value).map(Value::Bool),
        Shape::Either(shapes) => shapes.iter().find_map(|shape| typed(text, shape, is_bare)),
        Shape::Section(_) | Shape::Map(_) | Shape::List(_) | Shape::Script(_) => None,
    }
}
