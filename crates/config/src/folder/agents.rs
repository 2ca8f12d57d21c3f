//! `agents/<id>.md`: an agent's keys as frontmatter, and its prompt as the body.

use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

use serde_json::json;

use super::FolderReader;
use super::roles::{APPEND, ID, MODE, put_markdown_defaults};
use super::search_paths::is_cuekits;
use crate::claude_agent::{INHERIT, NAME, mend};
use crate::merge::SettingsPart;
use crate::names::valid_name;
use crate::report::quote;
use crate::settings::{Cursor, Setting, SettingValue};
use crate::shape::Shape;
use crate::syntax::{Frontmatter, Importer};

/// A marker for later steps, set on an agent that is read from Markdown.
pub const IN_MARKDOWN: &str = "in_markdown";
const JOINS_TEAM: &str = "joins_team";
/// A marker, set on an agent with `joins_team: false`.
const STAYS_APART: &str = "stays_apart";
const EXTRA_TOOLS: &str = "extra_tools";

static FRONTMATTER: LazyLock<Shape> = LazyLock::new(|| {
    (Shape::of_spec().path("agents.*").clone())
        .with_field(ID, Shape::Text)
        .with_field(NAME, Shape::Text)
        .with_field(JOINS_TEAM, Shape::Boolean)
        .with_field(EXTRA_TOOLS, Shape::List(Box::new(Shape::Text)))
        .with_field(MODE, Shape::Choice(vec!["replace".into(), APPEND.into()]))
});

/// Beside a team that the project file declares, puts the agents with `joins_team: false` on standby,
/// but for one that it names as its coordinator. The team's own agent of the same id hides one.
pub fn stand_by(parts: &mut Vec<SettingsPart>, top: Cursor) {
    if top.get("agents").keys().next().is_none() {
        return;
    }
    let coordinator = top.path("communication.coordinator_agent").text();
    parts.retain_mut(|SettingsPart { path, setting }| {
        let [section, id] = &mut path[..] else { return true };
        if !Cursor::top(Some(setting)).get(STAYS_APART).is_written() {
            return true;
        } else if coordinator != Some(id) {
            *section = "standby".into();
        }
        !top.get("agents").get(id).is_written()
    });
}

fn mark(agent: &mut Setting, key: &str) {
    agent.put(key, Setting::new(agent.location, SettingValue::Mark));
}

impl FolderReader<'_> {
    /// cuekit's folder holds only profiles, which `roles` reads.
    pub(super) fn agents(&mut self, config: &Path) {
        if is_cuekits(config) {
            return;
        }
        for (id, file) in self.files(&config.join("agents"), &["md"]) {
            let Some((name, mut agent)) = self.named_markdown(&id, &file) else { continue };
            if Cursor::top(Some(&agent)).keys().any(|key| key == ID || key == MODE) {
                self.project_profile(&id, agent);
            } else {
                let id = name.filter(|name| valid_name(name).is_ok()).unwrap_or(id);
                self.complete(&id, &mut agent);
                self.add(&["agents", &id], agent);
            }
        }
    }

    /// Reads a Markdown agent, without defaults. The body becomes its `prompt`.
    pub(super) fn markdown(&mut self, id: &str, path: &Path) -> Option<Setting> {
        self.named_markdown(id, path).map(|(_, agent)| agent)
    }

    /// Also returns its `name`.
    fn named_markdown(&mut self, id: &str, path: &Path) -> Option<(Option<String>, Setting)> {
        let mended = mend(Importer::new(self.report, self.env).text_of(path)?);
        let text: Rc<str> = mended.text.as_str().into();
        let file = self.report.add_file(path.into(), Rc::clone(&text));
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
                return Some((None, broken));
            }
            Frontmatter::Open => {
                self.report
                    .error(start, "this frontmatter does not end")
                    .help("put a line with only `---` before the prompt");
                return Some((None, broken));
            }
        };
        let node = Importer::new(self.report, self.env).data(file, 0);
        let node = mended.respelled(node, file, self.report);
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
        let name = Cursor::top(agent.take(NAME).as_ref()).text().map(String::from);
        if name.is_some() {
            mark(&mut agent, NAME);
        }
        if Cursor::top(agent.take(JOINS_TEAM).as_ref()).value() == Some(&json!(false)) {
            mark(&mut agent, STAYS_APART);
        }
        add_extra_tools(&mut agent);
        Some((name, agent))
    }

    fn complete(&mut self, id: &str, agent: &mut Setting) {
        mark(agent, IN_MARKDOWN);
        let at = Cursor::top(Some(agent));
        if at.get(NAME).is_written() && at.has_own_loop() {
            agent.put_default("model", json!(INHERIT));
        }
        let at = Cursor::top(Some(agent));
        if at.get("model").is_missing() && at.has_own_loop() {
            let start = agent.key.unwrap_or(agent.location);
            self.report
                .error(start, format!("the agent {} has no model", quote(id)))
                .help("add `model: <vendor>/<model>`, or `model: inherit`");
            agent.put("model", Setting::new(start, SettingValue::Broken));
        }
        put_markdown_defaults(agent);
        // Profiles do not get this default, because a task runs unattended, limited by its timeout
        // and the budget.
        agent.put_default("max_iterations", json!(volery_spec::MARKDOWN_ITERATIONS));
    }
}

/// Appends `extra_tools` to `tools`, or to the default list.
fn add_extra_tools(agent: &mut Setting) {
    let Some(Setting { body: SettingValue::List(extra), location, .. }) = agent.take(EXTRA_TOOLS)
    else {
        return;
    };
    let leaf = |tool| Setting::new(location, SettingValue::Leaf(json!(tool)));
    let usual = SettingValue::List(volery_spec::MARKDOWN_TOOLS.map(leaf).into());
    let mut tools = agent.take("tools").unwrap_or(Setting::new(location, usual));
    if let SettingValue::List(items) = &mut tools.body {
        items.extend(extra);
    }
    agent.put("tools", tools);
}
