//! `.claude/agents/**/*.md`: sub-agents, which are never on the team.

use std::path::Path;

use volery_spec::text::one_line;
use volery_spec::{AgentSpec, Spec, Tool, USER};

use super::{OtherReader, first_error, mask};
use crate::claude_agent::{INHERIT, KEYS, ModelsInUse, NAME, mend};
use crate::conform::conform_verbatim;
use crate::folder::search_paths::{OtherFolder, markdown_below};
use crate::names::valid_name;
use crate::read::read_text;
use crate::report::{Reporter, quote};
use crate::settings::Cursor;
use crate::shape::Shape;
use crate::syntax::{Frontmatter, Node, parse};

const MAX_FILE_BYTES: usize = 256 << 10;
/// Every request of its parent includes it.
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_ITERATIONS: u32 = 100;

impl OtherReader<'_> {
    pub(super) fn agents(&mut self, spec: &mut Spec, folder: &OtherFolder) {
        let models = ModelsInUse::of(spec);
        for file in markdown_below(&folder.path).0 {
            let mut scratch = Reporter::default();
            if !self.stays_within(folder, &file) {
                self.leave_out(&file, "it is a link that leads elsewhere");
                continue;
            }
            let Some((id, mut agent)) = read(&file, &mut scratch) else {
                first_error(&scratch).into_iter().for_each(|why| self.leave_out(&file, &why));
                continue;
            };
            let written = agent.model.clone();
            if spec.member(&id).is_some()
                || spec.agents.contains_key(&*id)
                || !models.give(&mut agent)
            {
                continue;
            }
            if agent.inherit_model && written != INHERIT {
                let model = quote(&written);
                scratch.notice(
                    &*file,
                    format!("no agent uses {model}, so the parent's model stands in"),
                );
            }
            self.remark(folder, &file, &scratch, |_| true);
            spec.standby.insert(id.as_str().into(), agent);
        }
    }
}

fn read(path: &Path, report: &mut Reporter) -> Option<(String, AgentSpec)> {
    let stem = path.file_stem()?.to_string_lossy();
    let text = match read_text(path) {
        Ok(text) if text.len() > MAX_FILE_BYTES => Err("it is larger than 256 KiB".into()),
        text => text.map_err(|error| error.to_string()),
    };
    let mended = mend(text.map_err(|why| report.error(path, why)).ok()?);
    let prompt = match Frontmatter::of(&mended.text) {
        Frontmatter::Closed { body, .. } => body.to_owned(),
        Frontmatter::Absent if stem.eq_ignore_ascii_case("readme") => return None,
        Frontmatter::Absent | Frontmatter::Open => {
            report.error(path, "it does not start with frontmatter between two `---` lines");
            return None;
        }
    };
    let file = report.add_file(path.into(), mended.text.as_str().into());
    let node = mended.respelled(parse(file, report), file, report);
    if node.as_map().is_none() && !node.is_null() && !report.has_errors() {
        report.error(node.location, "its frontmatter is not made of `key: value` lines");
    }
    let mut map = node.as_map().cloned().unwrap_or_default();
    map.entries.retain(|key, entry| {
        let is_read = KEYS.iter().any(|(_, own)| *own == &**key);
        if !is_read {
            report.notice(entry.key, format!("{} has no effect here", quote(key)));
        }
        is_read
    });
    let shape = Shape::of_spec().path("agents.*").clone().with_field(NAME, Shape::Text);
    let node = Node::map(node.location, map);
    let mut setting = conform_verbatim(&node, &shape, "the frontmatter", report)?;
    setting.drop_empty_text();
    setting.take_if_zero("max_iterations");
    let name = setting.take(NAME);
    let is_id = |id: &&str| valid_name(id).is_ok() && *id != USER;
    let Some(id) = Cursor::top(name.as_ref()).text().filter(is_id).or(Some(&*stem).filter(is_id))
    else {
        report.error(path, "neither its `name` nor its file's name is a valid id");
        return None;
    };
    let mut defaults = AgentSpec::profile(id);
    defaults.tools.push(Tool::WebFetch.name().into());
    (defaults.prompt, defaults.model) = (prompt, INHERIT.into());
    (defaults.max_iterations, defaults.discovered) = (Some(MAX_ITERATIONS), true);
    let json = setting.to_json(serde_json::json!(defaults)).filter(|_| !report.has_errors())?;
    let mut agent: AgentSpec = serde_json::from_value(json).ok()?;
    mask(&mut agent.prompt);
    mask(&mut agent.description);
    agent.description = one_line(&agent.description, MAX_DESCRIPTION_CHARS);
    Some((id.into(), agent))
}
