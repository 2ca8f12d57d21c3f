//! Writes `docs/reference/keys.md` from the schema, and fails when that page is stale.

use std::collections::BTreeMap;
use std::path::Path;

use heck::ToTitleCase;
use serde_json::Value;

const REGENERATE: &str = "VOLERY_WRITE_REFERENCE=1 cargo test --test config reference";

const OPENING: &str = "# Configuration reference

Every key of a project file. [Configuration](configuration.md) covers files, imports, placeholders and secrets.
In a heading, `*` stands for a name that you choose, and `[]` for an item of a list. A key that ends in `_ms` is in milliseconds.
";

#[test]
fn the_reference_is_what_the_schema_says() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/reference/keys.md");
    let page = Page::of(&schemars::schema_for!(volery_spec::Spec).to_value());
    if std::env::var_os("VOLERY_WRITE_REFERENCE").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    let is_fresh = std::fs::read_to_string(file).unwrap() == page;
    assert!(is_fresh, "docs/reference/keys.md is stale. Write it again with:\n    {REGENERATE}");
}

struct Page<'a> {
    definitions: &'a Value,
    tables: Vec<Table<'a>>,
    /// The kinds of text that have a name, each with its description.
    types: BTreeMap<String, String>,
}

/// The keys of one map. Maps with the same keys and defaults share a table.
struct Table<'a> {
    path: String,
    schema: &'a Value,
    /// Those that the enclosing map gives it.
    defaults: &'a Value,
    rows: String,
}

impl<'a> Page<'a> {
    fn of(schema: &'a Value) -> String {
        let mut page =
            Self { definitions: &schema["$defs"], tables: Vec::new(), types: BTreeMap::new() };
        page.table(schema, "", &Value::Null);
        let mut text =
            format!("<!-- Generated from the doc comments in crates/spec by: {REGENERATE} -->\n\n");
        text += OPENING;
        for Table { path, schema, rows, .. } in &page.tables {
            let level = if path.replace(".*", "").contains('.') { "###" } else { "##" };
            text += &match (path.as_str(), description(schema)) {
                ("", _) => "\n## Top level\n".into(),
                (_, None) => format!("\n{level} `{path}`\n"),
                (_, Some(about)) => format!("\n{level} `{path}`\n\n{about}\n"),
            };
            text += &format!("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{rows}");
        }
        text += "\n## Types\n\n| Type | Meaning |\n|---|---|\n";
        text.extend(page.types.iter().map(|(name, about)| format!("| {name} | {about} |\n")));
        text
    }

    /// Returns the table's anchor.
    fn table(&mut self, schema: &'a Value, path: &str, defaults: &'a Value) -> String {
        let anchor = |path: &str| path.replace(['.', '*', '[', ']'], "");
        let is_same = |it: &&Table| std::ptr::eq(it.schema, schema) && it.defaults == defaults;
        if let Some(known) = self.tables.iter().find(is_same) {
            return anchor(&known.path);
        }
        let place = self.tables.len();
        self.tables.push(Table { path: path.into(), schema, defaults, rows: String::new() });
        for (key, field) in schema["properties"].as_object().unwrap() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let about = description(field).unwrap_or_else(|| panic!("`{path}` has no doc comment"));
            let is_required = defaults.get(key).is_none()
                && schema["required"].as_array().is_some_and(|all| all.contains(&(**key).into()));
            let default = defaults.get(key).unwrap_or(&field["default"]);
            let kind = self.kind(field, &path, default);
            let (meaning, default) = match about.split_once(" Unwritten: ") {
                Some((meaning, stated)) => (meaning, stated.trim_end_matches('.').into()),
                None if is_required => (&*about, "required".into()),
                None if kind.starts_with("[section]") => (&*about, String::new()),
                None if kind == "boolean" => (&*about, shown(&(*default == true).into())),
                None => (&*about, shown(default)),
            };
            self.tables[place].rows += &format!("| `{key}` | {kind} | {default} | {meaning} |\n");
        }
        anchor(path)
    }

    /// The type, with its allowed values.
    fn kind(&mut self, schema: &'a Value, path: &str, defaults: &'a Value) -> String {
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next()) {
            let definition = &self.definitions[name];
            if ["properties", "enum", "anyOf"].iter().any(|key| definition.get(key).is_some()) {
                return self.kind(definition, path, defaults);
            }
            let name = name.to_title_case().to_lowercase();
            self.types.insert(name.clone(), description(definition).unwrap());
            return format!("[{name}](#types)");
        }
        if let Some(branches) = schema["anyOf"].as_array() {
            let written = branches.iter().filter(|branch| branch["type"] != "null");
            return Vec::from_iter(written.map(|it| self.kind(it, path, defaults))).join(" or ");
        }
        if let Some(choices) = schema["enum"].as_array() {
            return Vec::from_iter(choices.iter().map(shown)).join(" / ");
        }
        if let Some(only) = schema.get("const") {
            return shown(only);
        }
        let mut inner =
            |key: &str, step: &str| self.kind(&schema[key], &format!("{path}{step}"), &Value::Null);
        // An optional value has the types `[T, "null"]`.
        match schema["type"].as_str().or(schema["type"][0].as_str()).unwrap() {
            "array" => format!("list of {}", inner("items", "[]")),
            "object" if schema["additionalProperties"].is_object() => {
                format!("map of {}", inner("additionalProperties", ".*"))
            }
            "object" if schema["properties"].is_object() => {
                format!("[section](#{})", self.table(schema, path, defaults))
            }
            "object" => "map".into(),
            "string" => "text".into(),
            "boolean" => "boolean".into(),
            number => match (schema.get("minimum"), schema.get("maximum")) {
                (Some(least), Some(most)) => format!("{number}, {least} to {most}"),
                (Some(least), None) => format!("{number} ≥ {least}"),
                _ => number.into(),
            },
        }
    }
}

/// On one line, with a link for each page that it names.
fn description(schema: &Value) -> Option<String> {
    let link = |word: &str| match word.strip_prefix("docs/").and_then(|it| it.strip_suffix('.')) {
        Some(target) => {
            let name = target.rsplit('/').next().unwrap().replace(".md", "").replace('#', ": ");
            format!("[{name}](../{target}).")
        }
        None => word.into(),
    };
    Some(Vec::from_iter(schema["description"].as_str()?.split_whitespace().map(link)).join(" "))
}

fn shown(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() => format!("`{text}`"),
        Value::Array(items) if !items.is_empty() => {
            Vec::from_iter(items.iter().map(shown)).join(", ")
        }
        Value::Number(number) => number.as_f64().unwrap().to_string(),
        Value::Bool(flag) => format!("`{flag}`"),
        _ => "none".into(),
    }
}
