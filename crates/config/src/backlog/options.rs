//! Reads the options of a task, of `defaults` or of `review`, and merges a task's over the defaults.

use std::path::PathBuf;

use serde_json::{Map, Value};
use volery_spec::{Spec, TaskOptions};

use super::keys::REFUSED;
use super::output_schema::OutputSchemas;
use crate::checks;
use crate::report::{FileId, Location, Reporter};
use crate::root::real;
use crate::settings::Cursor;
use crate::syntax::{MAX_TEXT_BYTES, Node};

/// What a value counts for besides its text, so that a list of many small values is bounded too.
const VALUE_BYTES: usize = 16;

/// The options that one map sets, under the keys of `TaskOptions`. A null removes a default.
#[derive(Default)]
pub struct Layer {
    options: Map<String, Value>,
    adapter_options: Map<String, Value>,
}

pub struct OptionsReader<'a> {
    spec: &'a Spec,
    report: &'a mut Reporter,
    folder: PathBuf,
    schemas: OutputSchemas,
    /// The size of all options so far. Each task gets a copy of the defaults and of its schema, so a
    /// small file could otherwise fill the memory.
    bytes: usize,
}

impl<'a> OptionsReader<'a> {
    pub fn new(file: FileId, spec: &'a Spec, report: &'a mut Reporter) -> Self {
        let folder = report.folder_of(file).into();
        Self { spec, report, folder, schemas: OutputSchemas::default(), bytes: 0 }
    }

    pub fn layer(&mut self, node: &Node, at: Cursor) -> Layer {
        self.check(node, at);
        let mut layer = Layer::default();
        let adapter_options = node.get("adapter_options").into_iter().flat_map(written_keys);
        for key in adapter_options {
            let value = at.get("adapter_options").get(key).to_json();
            layer.adapter_options.insert(key.into(), value.unwrap_or_default());
        }
        for key in written_keys(node) {
            let at = at.get(key);
            let value = || at.to_json().unwrap_or_default();
            let (options, adapter) = (&mut layer.options, &mut layer.adapter_options);
            match key {
                "objective" | "after" | "worktree" => None,
                "adapter_options" if at.is_written() => None,
                "mode" => adapter.insert(key.into(), value()),
                "unsafe_bypass" => adapter.insert("dangerously_skip_permissions".into(), value()),
                // As for the task tools, `null` is no time limit.
                "timeout" | "timeout_ms" => {
                    let millis = at.text().map_or(value().as_u64(), |text| text.parse().ok());
                    options.insert("timeout_ms".into(), millis.unwrap_or(0).into())
                }
                "inputs" => {
                    options.insert(key.into(), at.items().map(|at| self.input(at)).collect())
                }
                "output_schema" => {
                    let schema = self.schemas.read(at, &self.folder, self.report);
                    options.insert(key.into(), schema.unwrap_or_default())
                }
                _ => options.insert(key.into(), value()),
            };
        }
        layer
    }

    /// Returns `None` once the backlog has grown too large.
    pub fn merge(&mut self, own: Layer, defaults: &Layer, at: Location) -> Option<TaskOptions> {
        let Layer { mut options, mut adapter_options } = own;
        // One engine's model means nothing to another.
        if options.contains_key("agent") {
            options.entry("model").or_insert(Value::Null);
        }
        if !options.contains_key("adapter_options") {
            inherit(&mut adapter_options, &defaults.adapter_options);
        }
        inherit(&mut options, &defaults.options);
        options.insert("adapter_options".into(), adapter_options.into());
        let options = Value::Object(options);
        self.bytes += size(&options);
        if self.bytes > MAX_TEXT_BYTES {
            let message =
                "more than 64 MiB of options, counting `defaults` and a schema for each task";
            self.report.error(at, message).help("put long text in a file, and name it in `inputs`");
            return None;
        }
        let options = serde_json::from_value::<TaskOptions>(options);
        let mut options = options.map_err(|error| self.report.error(at, error.to_string())).ok()?;
        options.cwd = options.cwd.map(|written| real(&self.folder.join(written)));
        Some(options)
    }

    fn check(&mut self, node: &Node, at: Cursor) {
        checks::backlog_section(self.spec, at, self.report);
        for (key, reason) in REFUSED.into_iter().filter(|(key, _)| at.get(key).is_written()) {
            let message = format!("`{key}` has no meaning in a backlog");
            self.report.error(at.get(key).key(), message).help(reason);
        }
        if at.get("worktree").value() == Some(&Value::Bool(false)) {
            self.report
                .error(at.get("worktree"), "`worktree: false` has no meaning in a backlog")
                .help("each task works in a worktree, from which its changes land on the branch");
        }
        let mut timeouts =
            written_keys(node).filter(|key| matches!(*key, "timeout" | "timeout_ms"));
        if let Some(second) = timeouts.nth(1).and_then(|key| node.get(key)) {
            self.report.error(second.location, "write `timeout` or `timeout_ms`, and not both");
        }
        for model in at.get("model").items().filter(|it| it.text().is_some_and(is_blank)) {
            self.report.error(model, "this model's name is empty");
        }
    }

    /// The task tools' `{kind, ref}` becomes the flag's `KIND=REF`.
    fn input(&mut self, at: Cursor) -> String {
        let reference = at.text().or(at.get("ref").text()).unwrap_or_default();
        if is_blank(reference) {
            self.report.error(at, "this input is empty").help("give a path, a URL or KIND=REF");
        }
        let Some(kind) = at.get("kind").text() else { return reference.into() };
        if kind.is_empty() || !kind.chars().all(|c| c.is_ascii_lowercase() || c == '_') {
            self.report
                .error(at.get("kind"), "an input's `kind` is a lowercase word, such as `file`");
        }
        format!("{kind}={reference}")
    }
}

/// A key with nothing after it counts as unwritten.
fn written_keys(node: &Node) -> impl Iterator<Item = &str> {
    node.entries().filter(|(_, entry)| !entry.value.is_blank()).map(|(key, _)| key)
}

fn inherit(own: &mut Map<String, Value>, defaults: &Map<String, Value>) {
    for (key, value) in defaults {
        own.entry(key).or_insert_with(|| value.clone());
    }
    own.retain(|_, value| !value.is_null());
}

fn size(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(entries) => entries.iter().map(|(key, value)| key.len() + size(value)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    VALUE_BYTES + content
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}
