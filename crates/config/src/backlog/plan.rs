//! What a planner may say of a backlog, and the file that is written from it.
//!
//! A model fills this in, so it has no key that grants a right, or that chooses a folder or a branch.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value};
use textwrap::{Options, WordSeparator, WordSplitter};
use volery_spec::text;

use crate::redact::printable_char;
use crate::render::{one_line, write_text};

/// The width of an objective's lines, without their margin.
const TEXT_COLUMNS: usize = 88;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BacklogPlan {
    /// Shell commands that must pass, run at the project's root.
    #[serde(default)]
    checks: Vec<String>,
    #[schemars(length(min = 1))]
    tasks: Vec<PlannedTask>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct PlannedTask {
    /// One to three lowercase words, joined by hyphens.
    name: String,
    /// A first line that would do as a commit's subject, then a blank line and the details.
    objective: String,
    /// The names of the tasks whose work it needs.
    #[serde(default)]
    after: Vec<String>,
}

impl BacklogPlan {
    /// A backlog's `checks` replace the project's, so a planner may propose them only where there are
    /// none to weaken.
    pub fn schema(proposes_checks: bool) -> Map<String, Value> {
        let settings = SchemaSettings::default().with(|it| {
            (it.inline_subschemas, it.meta_schema) = (true, None);
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Self>();
        if proposes_checks {
            schema.insert("required".into(), ["checks", "tasks"].as_slice().into());
        } else if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.shift_remove("checks");
        }
        std::mem::take(schema.ensure_object())
    }

    /// It may not load, since names are not checked here.
    pub fn to_yaml(&self, goal: &str) -> String {
        let goal: String = text::one_line(goal, TEXT_COLUMNS).chars().map(printable_char).collect();
        let mut out = format!("# Goal: {goal}\n\n");
        if !self.checks.is_empty() {
            out += "# The planner proposed these. They must pass before any task starts or lands.\nchecks:\n";
            for check in &self.checks {
                out += "  - ";
                write_text(&mut out, check.trim(), "    ");
            }
            out += "\n";
        }
        let tasks: Vec<_> = self.tasks.iter().map(PlannedTask::to_yaml).collect();
        out + "tasks:\n" + &tasks.join("\n")
    }
}

impl PlannedTask {
    fn to_yaml(&self) -> String {
        let mut out = format!("  {}:\n", one_line(&self.name));
        if !self.after.is_empty() {
            let names: Vec<_> = self.after.iter().map(|name| in_flow_list(name)).collect();
            out += &format!("    after: [{}]\n", names.join(", "));
        }
        out += "    objective: ";
        write_text(&mut out, &wrapped(self.objective.trim()), "      ");
        out
    }
}

fn in_flow_list(name: &str) -> String {
    match one_line(name) {
        plain if plain == name && name.contains([',', '[', ']']) => Value::from(name).to_string(),
        written => written.into(),
    }
}

/// Breaks long lines of prose. Code, which is fenced or indented, stays as it is.
fn wrapped(objective: &str) -> String {
    let prose = Options::new(TEXT_COLUMNS)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    let (mut lines, mut is_fenced) = (Vec::new(), false);
    for line in objective.lines() {
        is_fenced ^= line.starts_with("```");
        let hanging = if line.starts_with("- ") { "  " } else { "" };
        lines.push(match is_fenced || line.starts_with([' ', '\t']) {
            true => line.into(),
            false => textwrap::fill(line, prose.clone().subsequent_indent(hanging)),
        });
    }
    lines.join("\n")
}
