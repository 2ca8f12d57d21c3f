//! `agents/<id>.md`: an agent's keys as frontmatter, and its prompt as the body.

use std::path::Path;
use std::rc::Rc;

use serde_json::json;

use super::Reader;
use crate::defaults::{MARKDOWN_ITERATIONS, MARKDOWN_TOOLS};
use crate::report::quote;
use crate::settings::{At, Body, Setting};
use crate::shape::Shape;
use crate::syntax::{Frontmatter, Importer};

impl Reader<'_> {
    pub(super) fn agents(&mut self, config: &Path) {
        let folder = config.join("agents");
        if config.ends_with(".cuekit") {
            if !self.unread(&folder).is_empty() {
                self.report.unsupported(&*folder, "a cuekit profile in `agents/`");
            }
            return;
        }
        for (id, file) in self.files(&folder, &["md"]) {
            if let Some(agent) = self.agent(&id, &file) {
                self.add(&["agents", &id], agent);
            }
        }
    }

    fn agent(&mut self, id: &str, path: &Path) -> Option<Setting> {
        let file = Importer::new(self.report, self.env).add_file(path)?;
        let text = Rc::clone(&self.report.file(file).text);
        let start = file.at(0..text.find('\n').unwrap_or(0));
        let broken = Setting::new(start, Body::Broken);
        let body = match Frontmatter::of(&text) {
            Frontmatter::Closed { body, .. } => body,
            Frontmatter::Absent if id.eq_ignore_ascii_case("readme") => {
                self.report.notice(path, "this file has no frontmatter, and is not an agent");
                return None;
            }
            Frontmatter::Absent => {
                self.report
                    .error(start, format!("the agent {} has no frontmatter", quote(id)))
                    .help(
                        "start the file with three lines: `---`, `model: <vendor>/<model>`, `---`",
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
        let mut agent = self.conformed(node, Shape::of_spec().path("agents.*"), "the frontmatter");
        agent.key = Some(start);

        let at = At::top(Some(&agent));
        if at.get("prompt").is_written() && !body.is_empty() {
            self.report
                .error(at.get("prompt").key(), "this agent has both a `prompt` and a body")
                .help("the text below the frontmatter is the prompt; remove one of the two");
        }
        if at.get("model").is_missing() && at.get("agent_kind").is_missing() {
            self.report
                .error(start, format!("the agent {} has no model", quote(id)))
                .help("add `model: <vendor>/<model>`; a Markdown agent never inherits one");
            agent.put("model", broken);
        }
        agent.take_if_zero("max_iterations");
        for (key, default) in [
            ("prompt", json!(body)),
            ("workspace", json!("project")),
            ("toolpacks", json!(["core", "shell", "web"])),
            ("tools", json!(MARKDOWN_TOOLS)),
            ("max_iterations", json!(MARKDOWN_ITERATIONS)),
        ] {
            agent.put_default(key, default);
        }
        Some(agent)
    }
}
