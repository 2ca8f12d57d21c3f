//! A task's `output_schema`: written in place, or in a file within the backlog's folder tree.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use volery_spec::Invalid;

use crate::conform::conform_verbatim;
use crate::report::{Reporter, quote};
use crate::root::real;
use crate::settings::Cursor;
use crate::shape::Shape;
use crate::syntax::Importer;
use crate::toolpacks::is_fully_usable;

/// Many tasks share a schema, so each is read and compiled once.
#[derive(Default)]
pub struct OutputSchemas {
    files: HashMap<PathBuf, Option<Value>>,
    verdicts: HashMap<String, Result<bool, Invalid>>,
}

impl OutputSchemas {
    /// `folder` is canonical.
    pub fn read(&mut self, at: Cursor, folder: &Path, report: &mut Reporter) -> Option<Value> {
        let schema = match at.to_json()? {
            Value::Null => return None,
            Value::String(path) => self.file(&path, at, folder, report)?,
            inline => inline,
        };
        if !schema.is_object() {
            report
                .error(at, "`output_schema` must be a JSON Schema, or the path of a file with one");
            return None;
        }
        let verdict = self.verdicts.entry(schema.to_string());
        if let Err(why) = verdict.or_insert_with(|| is_fully_usable(&schema)) {
            report.error(at, format!("invalid `output_schema`: {why}"));
        }
        Some(schema)
    }

    fn file(
        &mut self,
        written: &str,
        at: Cursor,
        folder: &Path,
        report: &mut Reporter,
    ) -> Option<Value> {
        let path = real(&folder.join(written));
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // A path that does not exist keeps its `..`.
        if !path.starts_with(folder) || path.components().any(|it| it == Component::ParentDir) {
            report
                .error(at, format!("{} leads out of the backlog's folder", quote(written)))
                .help("keep the schema beside the backlog, or in a folder below it");
            return None;
        } else if !matches!(extension.to_str(), Some("json" | "yaml" | "yml")) {
            report
                .error(at, format!("{} is not a JSON or YAML file", quote(written)))
                .help("to describe the result in words, use `expected_output`");
            return None;
        } else if let Some(known) = self.files.get(&path) {
            return known.clone();
        }
        let schema = match report.read(&path) {
            Ok(text) => {
                let file = report.add_file(path.clone(), text.into());
                let node = Importer::verbatim(report).data(file, 0);
                let setting = conform_verbatim(&node, &Shape::Any, "output_schema", report);
                Cursor::top(setting.as_ref()).to_json()
            }
            Err(error) => {
                report.error(at, format!("cannot read {}: {error}", quote(written)));
                return None;
            }
        };
        self.files.entry(path).or_insert(schema).clone()
    }
}
