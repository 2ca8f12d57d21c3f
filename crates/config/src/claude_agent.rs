//! Claude Code's spellings in an agent's frontmatter: its keys, its tools and its models.

use std::rc::Rc;

use volery_spec::{AgentSpec, Spec, Tool};

use crate::names::valid_name;
use crate::report::{FileId, Location, Reporter, quote};
use crate::shape::Shape;
use crate::syntax::{Frontmatter, Map, MapEntry, Node, NodeKind, Scalar, Style, parse};

/// Claude Code requires this key, so it tells that a file was written for that program.
pub const NAME: &str = "name";
pub const INHERIT: &str = "inherit";
const MODEL_FAMILIES: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

/// Claude Code's keys that have a meaning here, each with Volery's name for it.
pub const KEYS: [(&str, &str); 7] = [
    (NAME, NAME),
    ("description", "description"),
    ("model", "model"),
    ("tools", "tools"),
    ("disallowedTools", "disabled_tools"),
    ("skills", "skills"),
    ("maxTurns", "max_iterations"),
];
const WITHOUT_EFFECT: [&str; 9] = [
    "background",
    "color",
    "effort",
    "hooks",
    "initialPrompt",
    "isolation",
    "mcpServers",
    "memory",
    "permissionMode",
];

const TOOLS: [(&[&str], &[Tool]); 13] = [
    (&["Read", "NotebookRead"], &[Tool::FileRead]),
    (&["Write"], &[Tool::FileWrite]),
    (&["Edit", "MultiEdit", "NotebookEdit"], &[Tool::FilePatch]),
    (&["Bash"], &[Tool::Shell]),
    (&["BashOutput", "KillBash", "KillShell"], &[]),
    (&["Glob"], &[Tool::Glob]),
    (&["Grep"], &[Tool::Grep]),
    (&["LS"], &[Tool::Ls]),
    (&["WebFetch"], &[Tool::WebFetch]),
    (&["WebSearch"], &[Tool::WebSearch]),
    (&["TodoWrite"], &[Tool::Todos]),
    (&["Task", "Agent"], &[Tool::Task]),
    (&["Skill"], &[Tool::Skill]),
];

/// A file's text, with the values that are not valid YAML taken out.
pub struct Mended {
    /// It has spaces in their places, so that every offset stays.
    pub text: String,
    values: Vec<(String, usize, String)>,
}

/// Claude Code takes any text after a key, and its own descriptions have `: ` and line breaks in them.
pub fn mend(text: String) -> Mended {
    let mut mended = Mended { text: text.clone(), values: Vec::new() };
    let Frontmatter::Closed { yaml, .. } = Frontmatter::of(&text) else { return mended };
    let own = Shape::of_spec().path("agents.*");
    let is_claudes = |key: &str| KEYS.iter().any(|it| it.0 == key) || WITHOUT_EFFECT.contains(&key);
    let (mut starts, mut offset) = (Vec::new(), 0);
    for line in yaml.split_inclusive('\n') {
        let key = line.split_once(':').map(|(key, _)| key);
        let is_known = |key: &&str| is_claudes(key) || !matches!(own.child(key), Shape::Any);
        starts.extend(key.filter(is_known).map(|key| (key, offset)));
        offset += line.len();
    }
    if !starts.iter().any(|(key, _)| *key == NAME) || is_yaml(yaml) {
        return mended;
    }
    let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([yaml.len()]);
    for ((key, start), end) in starts.iter().copied().zip(ends) {
        let entry = yaml.get(start..end).filter(|it| is_claudes(key) && !is_yaml(it));
        let Some((entry, (_, value))) = entry.and_then(|it| Some((it, it.split_once(':')?))) else {
            continue;
        };
        let value = value.trim().trim_start_matches(['|', '>']).trim_matches(['"', '\'']);
        let value = value.replace("\\n", "\n").replace("\\\"", "\"");
        mended.values.push((key.into(), start, value.trim().into()));
        let blank = entry.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
        mended.text.replace_range(start..end, &String::from_iter(blank));
    }
    mended
}

fn is_yaml(text: &str) -> bool {
    let mut trial = Reporter::default();
    parse(trial.add_file("frontmatter.yaml".into(), text.into()), &mut trial);
    !trial.has_errors()
}

impl Mended {
    /// The frontmatter with Volery's keys and tools. `node` is what `text` parses to.
    pub fn respelled(self, node: Node, file: FileId, report: &mut Reporter) -> Node {
        let Some(mut written) = node.as_map().cloned() else { return node };
        for (key, start, value) in self.values {
            let location = file.at(start..start + key.len());
            let entry = MapEntry { key: location, value: text(&value, location), merged: false };
            written.entries.insert(key.into(), entry);
        }
        let is_claudes = written.entries.contains_key(NAME);
        let mut map = Map { incomplete: written.incomplete, ..Map::default() };
        for (key, mut entry) in written.entries {
            if WITHOUT_EFFECT.contains(&&*key) {
                report.notice(entry.key, format!("{} has no effect here", quote(&key)));
                continue;
            }
            let key = KEYS.iter().find(|it| it.0 == &*key).map_or(key, |it| Rc::from(it.1));
            if matches!(&*key, "skills" | "tools" | "disabled_tools")
                && let Some(items) = items(&entry.value, is_claudes)
            {
                let items = match &*key {
                    "tools" => tools(items, Listed::Allowed, is_claudes, report),
                    "disabled_tools" => tools(items, Listed::Denied, is_claudes, report),
                    _ => Some(items),
                };
                let Some(items) = items else { continue };
                entry.value = Node::new(entry.value.location, NodeKind::List(items.into()));
            }
            if let Some(first) = map.entries.insert(Rc::clone(&key), entry.clone()) {
                report.repeated(entry.key, &key, first.key);
            }
        }
        Node::map(node.location, map)
    }
}

fn text(text: &str, location: Location) -> Node {
    Node::new(location, NodeKind::Scalar(Scalar { text: text.into(), style: Style::Text }))
}

/// The items of a list, or of a text with commas or spaces.
fn items(node: &Node, is_claudes: bool) -> Option<Vec<Node>> {
    match &node.kind {
        NodeKind::List(items) => Some(items.to_vec()),
        NodeKind::Scalar(it) if !node.is_null() && (is_claudes || it.text.contains(',')) => {
            let mut depth = 0;
            let words = it.text.split(|c: char| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                depth <= 0 && (c == ',' || c.is_whitespace())
            });
            let words = words.map(|word| word.trim_matches(['[', ']', '"', '\'']));
            Some(words.filter(|it| !it.is_empty()).map(|it| text(it, node.location)).collect())
        }
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Listed {
    Allowed,
    Denied,
}

/// `None` if the list stands for the usual tools.
fn tools(
    items: Vec<Node>,
    listed: Listed,
    is_claudes: bool,
    report: &mut Reporter,
) -> Option<Vec<Node>> {
    let mut tools = Vec::new();
    for item in items {
        let written = item.as_scalar().map(|it| it.text.trim().to_owned()).unwrap_or_default();
        let (name, rule) = written.split_once('(').unwrap_or((&written, "*)"));
        let mut leave_out = |why: &str| {
            report.notice(item.location, format!("the tool {} {why}", quote(&written)));
        };
        match TOOLS.iter().find(|(names, _)| names.contains(&name)) {
            _ if is_claudes && name == "*" && listed == Listed::Allowed => return None,
            // Only `permissions` can narrow a tool, so the choice is all of it or none.
            Some(_) if rule != "*)" && listed == Listed::Allowed => {
                leave_out("is left out, since an agent cannot be given a part of a tool");
            }
            Some((_, own)) => tools.extend(own.iter().map(|it| text(it.name(), item.location))),
            None if is_claudes && name.strip_prefix("mcp__").is_some_and(is_whole_server) => {
                tools.push(text(&format!("{name}__*"), item.location));
            }
            None if !is_claudes || is_own_tool(&written) => tools.push(item),
            None => leave_out("does not exist here"),
        }
    }
    Some(tools)
}

fn is_whole_server(rest: &str) -> bool {
    !rest.contains("__") && !rest.contains('*')
}

fn is_own_tool(name: &str) -> bool {
    let start = name.strip_suffix('*').unwrap_or(name);
    valid_name(start).is_ok()
        && (Tool::named(name).is_some() || name.contains(['.', '*']) || name.starts_with("mcp__"))
}

/// Whether it is `inherit`, an alias such as `sonnet`, or an id such as `claude-sonnet-4-6`.
pub fn is_claudes_model(written: &str) -> bool {
    written == INHERIT || !written.contains('/') && family(written).is_some()
}

fn family(model: &str) -> Option<&'static str> {
    let model = model.to_lowercase();
    MODEL_FAMILIES.into_iter().find(|family| model.contains(family))
}

/// The models that agents may be given without naming a provider: only those that the project uses.
pub struct ModelsInUse {
    presets: Vec<String>,
    /// The default first, each with the provider's id for it.
    used: Vec<(String, String)>,
}

impl ModelsInUse {
    pub fn of(spec: &Spec) -> Self {
        let runner = &spec.backend.runner;
        let mut agents: Vec<_> = spec.agents.iter().chain(&spec.standby).collect();
        agents.sort_by_key(|(id, _)| id.as_str() != "main");
        let own_loops = agents.into_iter().map(|it| it.1).filter(|it| it.coder().is_none());
        let names = runner.model.iter().chain(own_loops.map(|it| &it.model));
        let with_id =
            |name: &String| Some((name.clone(), runner.models.preset(name)?.api_id().into()));
        Self {
            presets: runner.models.presets.keys().cloned().collect(),
            used: names.filter_map(with_id).collect(),
        }
    }

    /// Replaces the agent's model with a preset of that name or one of its family. With neither, it
    /// inherits. Returns false if the project has no model at all.
    pub fn give(&self, agent: &mut AgentSpec) -> bool {
        if self.presets.contains(&agent.model) {
            return true;
        }
        let wanted = family(&agent.model);
        let akin = self.used.iter().find(|(_, id)| wanted.is_some() && family(id) == wanted);
        let Some((name, _)) = akin.or(self.used.first()) else { return false };
        agent.inherit_model |= akin.is_none();
        agent.model.clone_from(name);
        true
    }
}
