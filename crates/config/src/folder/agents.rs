//! `agents/<id>.md`: an agent's keys as frontmatter, and its prompt as the body.

use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

use serde_json::json;

use super::FolderReader;
use super::roles::{APPEND, ID, MODE, put_markdown_defaults};
use super::search_paths::is_cuekits;
use crate::report::quote;
use crate::settings::{Cursor, Setting, SettingValue};
use crate::shape::Shape;
use crate::syntax::{Frontmatter, Importer};

static FRONTMATTER: LazyLock<Shape> = LazyLock::new(|| {
    (Shape::of_spec().path("agents.*").clone())
        .with_field(ID, Shape::Text)
        .with_field(MODE, Shape::Choice(vec!["replace".into(), APPEND.into()]))
});

impl FolderReader<'_> {
    /// cuekit's folder holds only profiles, which `roles` reads.
    pub(super) fn agents(&mut self, config: &Path) {
        if is_cuekits(config) {
            return;
        }
        for (id, file) in self.files(&config.join("agents"), &["md"]) {
            let Some(mut agent) = self.markdown(&id, &file) else { continue };
            if Cursor::top(Some(&agent)).keys().any(|key| key == ID || key == MODE) {
                self.project_profile(&id, agent);
            } else {
                self.complete(&id, &mut agent);
                self.add(&["agents", &id], agent);
            }
        }
    }

    /// Reads a Markdown agent, without defaults. The body becomes its `prompt`.
    pub(super) fn markdown(&mut self, id: &str, path: &Path) -> Option<Setting> {
        let file = Importer::new(self.report, self.env).add_file(path)?;
        let text = Rc::clone(&self.report.file(file).text);
        let start = file.at(0..text.find('\n').unwrap_or(0));
        let broken = Setting::new(start, SettingValue::Broken);
        let body = match Frontmatter::of(&text) {
            Frontmatter::Closed { body, .. } => body,
            Frontmatter::Absent if id.eq_ignore_ascii_case("readme") => {
                self.report.notice(path, "this file has no frontmatter, and is not an agent");
                return None;
            }
            Frontmatter::Absent => {
                self.report.error(start, format!("the agent {} has no frontmatter", quote(id))).help(
                    "start the file with `---`, keys such as `model: <vendor>/<model>`, and `---`, \
                     each on a line of its own",
                );
                return Some(broken);
            }
            Frontmatter::Open => {
                self.report
                    .error(start, "this frontmatter does not end")
                    .help("put a line with only `---` before the prompt");
                return Some(broken);
            }
        };
        let node = Importer::new(self.report, self.env).data(file, 0);
        let mut agent = self.conformed(node, &FRONTMATTER, "the frontmatter");
        agent.key = Some(start);
        agent.take_if_zero("max_iterations");

        let prompt = Cursor::top(Some(&agent)).get("prompt");
        if prompt.is_written() && !body.is_empty() {
            self.report
                .error(prompt.key(), "this agent has both a `prompt` and a body")
                .help("the text below the frontmatter is the prompt; remove one of the two");
        } else if !body.is_empty() {
            agent.put_default("prompt", json!(body));
        }
        Some(agent)
    }

    fn complete(&mut self, id: &str, agent: &mut Setting) {
        let at = Cursor::top(Some(agent));
        if at.get("model").is_missing() && at.has_own_loop() {
            let start = agent.key.unwrap_or(agent.location);
            self.report
                .error(start, format!("the agent {} has no model", quote(id)))
                .help("add `model: <vendor>/<model>`; a Markdown agent never inherits one");
            agent.put("model", Setting::new(start, SettingValue::Broken));
        }
        put_markdown_defaults(agent);
        // Profiles do not get this default, because a task runs unattended, limited by its timeout
        // and the budget.
        agent.put_default("max_iterations", json!(volery_spec::MARKDOWN_ITERATIONS));
    }
}
