//! Reads `skills/<name>/SKILL.md`, which may lie in groups. Skills are often other people's files, so a problem with one
//! never stops the project. It gives a notice that says what was done instead.

use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;
use volery_spec::text::head;
use volery_spec::{InvokedBy, ModelKind, Skill, SkillContext, Spec};

use super::entries;
use super::search_paths::{
    MAX_FOUND, SKILL_FILE, SKILLS_VARIABLE, skill_file, skill_folders, skills_below,
};
use crate::Env;
use crate::report::{FileId, Location, Reporter, quote};
use crate::root::real;
use crate::syntax::{Frontmatter, NodeKind, parse, scalars, tidy};

const MAX_FILE_BYTES: usize = 256 << 10;
/// Descriptions are kept short, because every request includes all of them.
const MAX_DESCRIPTION_CHARS: usize = 1024;
const CONTEXTS: [(&str, SkillContext); 3] = [
    ("inline", SkillContext::Inline),
    ("fork", SkillContext::Fork),
    ("fork_with_context", SkillContext::ForkWithContext),
];

/// The keys that Volery reads. Any other key belongs to some other program.
const KEYS: [&str; 11] = [
    "name",
    "description",
    "context",
    "agent",
    "model",
    "argument-hint",
    "arguments",
    "disable-model-invocation",
    "user-invocable",
    "allowed-tools",
    "hooks",
];
type SkillFields = IndexMap<String, (String, Location)>;

/// Adds the skills to a `spec` that has its agents and models.
pub fn add(spec: &mut Spec, root: &Path, env: Env, report: &mut Reporter) {
    for folder in skill_folders(root, env, report.draft()) {
        if !folder.exists() && !report.draft().is_some_and(|draft| draft.fills(&folder)) {
            report.notice(
                &*folder,
                format!("`{SKILLS_VARIABLE}` names a folder that does not exist"),
            );
        }
        let mut listed = entries(&folder).unwrap_or_else(|error| {
            report.notice(&*folder, format!("cannot list the skills: {error}"));
            Vec::new()
        });
        report.draft().inspect(|draft| draft.amend(&folder, &mut listed));
        let (skills, _) = skills_below(&folder, report.draft());
        if skills.len() == MAX_FOUND {
            report.notice(&*folder, format!("only the first {MAX_FOUND} skills here are read"));
        } else {
            listed.retain(|(_, entry)| !skills.iter().any(|(_, skill)| skill.starts_with(entry)));
            listed.iter().for_each(|(name, path)| report_stray(name, path, report));
        }
        for (name, path) in skills {
            let Some(skill) = read(&name, &path, spec, report) else { continue };
            if *spec.skills.entry(name.clone()).or_insert_with(|| skill.clone()) == skill {
                continue;
            }
            let (file, message) =
                (skill_file(&path), format!("the skill {} is defined twice", quote(&name)));
            match path.parent() == Some(&folder) {
                true => report
                    .error(&*file, message)
                    .help("keep it in one config folder, or in the project file"),
                false => report.notice(&*file, message).help("this one is left out"),
            }
        }
    }
}

/// Reports an entry that neither is nor holds a skill.
fn report_stray(name: &str, path: &Path, report: &mut Reporter) {
    if !path.is_file() {
        let message = format!("the skill {} is left out: there is no such file", quote(name));
        report.notice(&*path.join(SKILL_FILE), message);
    } else if !["README", "LICENSE"].iter().any(|usual| name.to_uppercase().starts_with(usual)) {
        report.notice(path, "this file is not a skill").help("a skill is `<name>/SKILL.md`");
    }
}

pub fn read(name: &str, folder: &Path, spec: &Spec, report: &mut Reporter) -> Option<Skill> {
    let path = skill_file(folder);
    let text: Rc<str> = match report.read(&path) {
        Err(error) => Err(error.to_string()),
        Ok(text) if text.len() > MAX_FILE_BYTES => Err("it is larger than 256 KiB".into()),
        Ok(_) if real(folder).to_str().is_none() => Err("its path is not valid UTF-8".into()),
        Ok(text) => Ok(text.into()),
    }
    .map_err(|why| report.notice(&*path, format!("the skill {} is left out: {why}", quote(name))))
    .ok()?;
    let file = report.add_file(path, Rc::clone(&text));
    let start = file.at(0..text.find('\n').unwrap_or(0));
    let (fields, body) = match Frontmatter::of(&text) {
        Frontmatter::Closed { yaml, body } => (fields(yaml, file, report), body),
        Frontmatter::Absent => (SkillFields::new(), tidy(&text)),
        Frontmatter::Open => {
            let message =
                format!("the skill {} is left out: its frontmatter does not end", quote(name));
            report.notice(start, message).help("put a line with only `---` before its text");
            return None;
        }
    };
    if let Some((_, location)) = fields.get("name").filter(|(written, _)| written != name) {
        report.notice(*location, format!("this skill is named after its folder, {}", quote(name)));
    }
    let text_of = |key| fields.get(key).map_or("", |(text, _)| text.as_str());
    let names = text_of("arguments").split(|c: char| c.is_whitespace() || ",[]\"'".contains(c));
    let mut skill = Skill {
        description: description(&fields, body, start, report),
        instructions: body.into(),
        folder: Some(real(folder)),
        invoked_by: invoked_by(&fields, folder),
        argument_hint: text_of("argument-hint").into(),
        arguments: names.filter(|name| !name.is_empty() && *name != "-").map(Into::into).collect(),
        ..Skill::default()
    };
    for key in ["allowed-tools", "hooks"] {
        if let Some((_, location)) = fields.get(key) {
            report.notice(*location, format!("`{key}` has no effect here"));
        }
    }
    set_fork(&mut skill, &fields, spec, report);
    Some(skill)
}

fn invoked_by(fields: &SkillFields, folder: &Path) -> InvokedBy {
    let says =
        |key, value| fields.get(key).is_some_and(|(text, _)| scalars::boolean(text) == Some(value));
    // Codex keeps this setting in a file of its own.
    let is_explicit =
        crate::read::read_text(&folder.join("agents/openai.yaml")).is_ok_and(|text| {
            let mut trial = Reporter::default();
            let node = parse(trial.add_file("openai.yaml".into(), text.into()), &mut trial);
            let setting = node.get("policy").and_then(|it| it.get("allow_implicit_invocation"));
            setting.and_then(|it| scalars::boolean(&it.as_scalar()?.text)) == Some(false)
        });
    // Any value but `false` keeps it from the model, since that is the safe way to be wrong.
    let key = "disable-model-invocation";
    match () {
        () if is_explicit || fields.contains_key(key) && !says(key, false) => InvokedBy::User,
        () if says("user-invocable", false) => InvokedBy::Model,
        () => InvokedBy::Anyone,
    }
}

fn description(fields: &SkillFields, body: &str, start: Location, report: &mut Reporter) -> String {
    let (text, location) = match fields.get("description") {
        Some((text, location)) => (text.as_str(), *location),
        None => {
            report
                .notice(start, "this skill has no `description`, so its first line is used instead")
                .help("a model picks a skill by its description: say when to use it");
            (body.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']), start)
        }
    };
    let Some((end, _)) = text.char_indices().nth(MAX_DESCRIPTION_CHARS) else { return text.into() };
    report
        .notice(location, format!("this description is cut to {MAX_DESCRIPTION_CHARS} characters"));
    head(text, end).into()
}

fn set_fork(skill: &mut Skill, fields: &SkillFields, spec: &Spec, report: &mut Reporter) {
    if let Some((written, location)) = fields.get("context") {
        match CONTEXTS.iter().find(|(name, _)| name == written) {
            Some((_, context)) => skill.context = *context,
            None => {
                let message =
                    format!("unknown `context` {}, so the skill runs inline", quote(written));
                return report
                    .notice(*location, message)
                    .suggest(written, CONTEXTS.map(|(name, _)| name));
            }
        }
    }
    let models = &spec.backend.runner.models;
    let can_chat = |name: &String| {
        models.preset(name).is_some_and(|preset| {
            preset.kind != Some(ModelKind::Embedding)
                && preset.provider.as_ref().is_some_and(|it| models.provider(it).is_some())
        })
    };
    for key in ["agent", "model"] {
        let Some((value, location)) = fields.get(key) else { continue };
        let unknown = format!("unknown {key} {}, so the skill uses its caller's", quote(value));
        match key {
            "model" if value == "inherit" => {}
            _ if skill.context == SkillContext::Inline => report
                .notice(*location, format!("`{key}` has no effect on a skill that runs inline"))
                .help("add `context: fork`"),
            "agent" if spec.member(value).is_some() => {
                let agent = skill.agent.insert(value.as_str().into());
                let mut callers = spec.agents.values().chain(spec.standby.values());
                if !callers.any(|caller| spec.subagents_of(caller).any(|it| it == agent)) {
                    report
                        .notice(
                            *location,
                            format!(
                                "no agent can run this skill: none delegates to {}",
                                quote(value)
                            ),
                        )
                        .help("add it to the `subagents` of those that should");
                }
            }
            "agent" => report.notice(*location, unknown).suggest(value, spec.roster()),
            _ if models.candidates(value).iter().all(can_chat) => skill.model = Some(value.clone()),
            _ => report
                .notice(*location, unknown)
                .help("write a preset's name or `<vendor>/<model>`"),
        }
    }
}

/// Reads the frontmatter as YAML, or line by line if that fails.
fn fields(yaml: &str, file: FileId, report: &mut Reporter) -> SkillFields {
    let mut trial = Reporter::default();
    let path = report.file(file).path.clone();
    let node = parse(trial.add_file(path, Rc::clone(&report.file(file).text)), &mut trial);
    let mut fields = by_lines(yaml, file);
    if let Some((location, problem)) = trial.first_error() {
        report
            .notice(
                file.at(location.start..location.end),
                format!("{problem}; read line by line instead"),
            )
            .help("put text that contains `: `, or starts with punctuation, in quotes");
    } else if let NodeKind::Map(map) = &node.kind {
        for key in KEYS {
            let Some(entry) = map.entries.get(key) else { continue };
            // Text such as `[WIP]` parses as a list, so the value that was read by line is kept.
            let Some(scalar) = entry.value.as_scalar() else { continue };
            let text = if entry.value.is_null() { "" } else { scalar.text.trim() };
            let Location { start, end, .. } = entry.value.location;
            fields.insert(key.into(), (text.into(), file.at(start..end)));
        }
    }
    fields.retain(|_, (text, _)| !text.is_empty());
    fields
}

/// A value is the rest of its key's line, with the lines up to the next key.
fn by_lines(yaml: &str, file: FileId) -> SkillFields {
    let (mut fields, mut open, mut offset) = (SkillFields::new(), None, 0);
    let is_key = |key: &str| {
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    for line in yaml.split_inclusive('\n') {
        match line.split_once(':').filter(|(key, _)| is_key(key)) {
            Some((key, rest)) => {
                open = KEYS.contains(&key).then_some(key);
                let rest = rest.trim();
                let is_block = matches!(rest.trim_end_matches(['+', '-']), "|" | ">");
                let value = (if is_block { "" } else { rest }).into();
                let location = file.at(offset..offset + line.trim_end().len());
                fields.extend(open.map(|key| (key.into(), (value, location))));
            }
            None if line.trim().is_empty() || line.starts_with('#') => {}
            None => {
                if let Some((text, _)) = open.and_then(|key| fields.get_mut(key)) {
                    text.extend([" ", line.trim()]);
                }
            }
        }
        offset += line.len();
    }
    for (text, _) in fields.values_mut() {
        let whole = text.trim();
        let inside = |mark| whole.strip_prefix(mark)?.strip_suffix(mark);
        *text = inside('"').or_else(|| inside('\'')).unwrap_or(whole).into();
    }
    fields
}
