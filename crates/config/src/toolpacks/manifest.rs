//! Reads one pack's manifest. It is plain JSON, in which placeholders and imports mean nothing.

use std::path::{Component, Path};
use std::rc::Rc;

use serde_json::{Value, json};
use volery_spec::text::head;
use volery_spec::{LocalPack, Manifest, PackTool, Tool, ToolHandler, UiEntry, UiKind};

use super::{SeenNames, files, input};
use crate::read::read_text;
use crate::report::{FileId, Location, Reporter, quote};
use crate::settings::Cursor;
use crate::syntax::{Node, NodeKind, parse};

const NAMES: [&str; 2] = ["volery.toolpack.json", "suzumio.toolpack.json"];
const MAX_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 64;
const RESERVED_STARTS: [&str; 4] = ["mcp.", "mcp__", "cli.", "volery."];
const HOOK_SIGNS: [&str; 4] = ["schedulerTick", "createSchedulerToolpack", "export *", "export*"];

/// `None` only after an error.
pub fn read(
    pack: &LocalPack,
    at: Cursor,
    taken: &mut SeenNames,
    report: &mut Reporter,
) -> Option<Manifest> {
    let (folder, path_at) = (&pack.path, at.get("path"));
    let shown = path_at.show(&report.show_path(folder));
    let Some(path) = NAMES.iter().map(|name| folder.join(name)).find(|path| path.exists()) else {
        report.error(path_at, format!("there is no toolpack in {shown}")).help(
            "a pack is a folder with `suzumio.toolpack.json` or `volery.toolpack.json`; a relative \
             path starts at the top-level project file",
        );
        return None;
    };
    let survey = files::survey(folder)
        .map_err(|why| report.error(path_at, format!("cannot use the toolpack in {shown}: {why}")))
        .ok()?;
    report.add_sources(survey.parts.iter().map(|(part, _)| folder.join(part)));
    report.add_sources([folder.clone()]);
    if folder.join(".env").exists() {
        report.notice(path_at, "the pack's `.env` is left out, since agents can read a pack; pass its values with this entry's `env`");
    }
    let text: Rc<str> = match read_text(&path) {
        Ok(text) if text.len() > MAX_BYTES => Err("it is larger than 1 MiB".into()),
        read => read.map(Rc::from).map_err(|error| error.to_string()),
    }
    .map_err(|why| report.error(&*path, format!("cannot read the manifest: {why}")))
    .ok()?;
    let file = report.add_file(path.clone(), Rc::clone(&text));
    let json: Value = serde_json::from_str(&text)
        .map_err(|error| {
            let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
            let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            let (start, message) = (head(&text, offset).len(), error.to_string());
            let reason = message.split(" at line ").next().unwrap_or_default();
            report.error(file.at(start..start), format!("invalid JSON: {reason}"));
        })
        .ok()?;
    // The tree is only for finding line numbers, so YAML errors are ignored.
    let mut trial = Reporter::default();
    let tree = parse(trial.add_file(path, text), &mut trial);
    let mut reader = ManifestReader { folder, file, json: &json, tree, taken, report };
    let manifest = reader.manifest()?;
    if let Some(id) = pack.id.as_ref().filter(|id| **id != manifest.id) {
        let (id, own) = (at.get("id").show(id), quote(&manifest.id));
        report.error(at.get("id"), format!("this pack's manifest has the id {own}, not {id}"));
    }
    Some(Manifest { digests: survey.digests, ..manifest })
}

/// Its methods take JSON pointers, and return `None` for what is absent or has been reported.
struct ManifestReader<'a> {
    folder: &'a Path,
    file: FileId,
    json: &'a Value,
    tree: Node,
    taken: &'a mut SeenNames,
    report: &'a mut Reporter,
}

impl<'a> ManifestReader<'a> {
    fn manifest(&mut self) -> Option<Manifest> {
        self.object("", &["id", "runner", "controller", "tools", "webui", "description"])?;
        let id = self.name("/id", "toolpack");
        let (tools, entries) = (self.items("/tools"), self.items("/webui"));
        let has_controller = !entries.is_empty()
            || self.get("/controller").is_some()
            || self.folder.join("controller.mjs").exists();
        let controller = has_controller.then(|| self.module("controller")).flatten();
        let code = controller.as_ref().and_then(|it| read_text(&self.folder.join(it)).ok());
        let may_have_hook = code.is_some_and(|it| HOOK_SIGNS.iter().any(|sign| it.contains(sign)));
        if tools.is_empty() && entries.is_empty() && !may_have_hook {
            self.error::<()>(
                "",
                "this pack has no `tools`, no `webui` entry and no scheduler hook",
            );
        }
        let tools: Vec<_> = tools.iter().map(|at| self.tool(at)).collect();
        self.taken.retain(|(what, _), _| *what != "entry");
        let entries = entries.iter().filter_map(|at| self.entry(at)).collect();
        let tools = tools.into_iter().collect::<Option<_>>()?;
        let digests = Default::default();
        Some(Manifest { id: id?, tools, entries, controller, may_have_hook, digests })
    }

    fn tool(&mut self, at: &str) -> Option<PackTool> {
        self.object(at, &["name", "description", "inputSchema", "command"])?;
        let name = self.name(&format!("{at}/name"), "tool");
        if let Some(name) = &name
            && (Tool::named(name).is_some()
                || RESERVED_STARTS.iter().any(|it| name.starts_with(it)))
        {
            let location = self.location(&format!("{at}/name"));
            self.report
                .error(location, format!("the tool name {} is Volery's own", quote(name)))
                .help("start it with the pack's id and a dot");
        }
        let description = self.required(&format!("{at}/description"));
        let input_schema = self.schema(&format!("{at}/inputSchema"));
        let command = format!("{at}/command");
        let handler = match self.get(&command) {
            Some(_) => self.command(&command).map(ToolHandler::Command),
            None => self.module("runner").map(ToolHandler::Module),
        };
        Some(PackTool { name: name?, description: description?, input_schema, handler: handler? })
    }

    fn entry(&mut self, at: &str) -> Option<UiEntry> {
        self.object(at, &["id", "title", "kind", "description", "inputSchema", "submitLabel"])?;
        let id = self.name(&format!("{at}/id"), "entry");
        let title = self.required(&format!("{at}/title"));
        let kind = match self.text(&format!("{at}/kind")).as_deref() {
            None | Some("panel") => UiKind::Panel,
            Some("action") => UiKind::Action,
            Some(_) => return self.error(&format!("{at}/kind"), "`kind` is `panel` or `action`"),
        };
        Some(UiEntry {
            description: self.text(&format!("{at}/description")),
            input_schema: self.schema(&format!("{at}/inputSchema")),
            submit_label: self.text(&format!("{at}/submitLabel")),
            id: id?,
            title: title?,
            kind,
        })
    }

    fn module(&mut self, key: &str) -> Option<String> {
        let at = format!("/{key}");
        let path = self.text(&at).unwrap_or_else(|| format!("{key}.mjs"));
        let fault = match path.ends_with(".mjs") {
            false => "must end in `.mjs`",
            true if !self.has_file(&path) => "is not a file in the pack",
            true => return Some(path),
        };
        self.error(&at, &format!("the {key} module {} {fault}", quote(&path)))
    }

    fn command(&mut self, at: &str) -> Option<Vec<String>> {
        let words = match self.get(at)? {
            Value::Array(words) => words.iter().map(Value::as_str).collect(),
            word => word.as_str().map(|word| vec![word]),
        };
        let is_sound = |words: &Vec<&str>| !words.is_empty() && !words.concat().contains('\0');
        let Some(words) = words.filter(is_sound) else {
            return self.error(at, "`command` is a program, or a list of it and its arguments");
        };
        let mut resolved = Vec::new();
        for word in words {
            let is_program = resolved.is_empty();
            let is_relative = word.starts_with("./")
                || is_program && word.contains(['/', ' ']) && !word.starts_with('/');
            let cannot_run =
                || self.folder.join(word).metadata().is_ok_and(|it| !files::is_executable(&it));
            resolved.push(match self.has_file(word) {
                true if is_program && cannot_run() => {
                    let advice = "is not executable; `chmod +x` it, or put its interpreter first";
                    return self.error(at, &format!("{} {advice}", quote(word)));
                }
                true if is_program && has_crlf_shebang(&self.folder.join(word)) => {
                    let advice =
                        "has Windows line endings, so its `#!` line cannot work; save it with LF";
                    return self.error(at, &format!("{} {advice}", quote(word)));
                }
                true => format!("./{}", word.trim_start_matches("./")),
                false if is_relative => {
                    let advice = "is not a file in the pack; write arguments as items of a list";
                    return self.error(at, &format!("{} {advice}", quote(word)));
                }
                false => word.into(),
            });
        }
        Some(resolved)
    }

    fn has_file(&self, path: &str) -> bool {
        let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        Path::new(path).components().all(goes_down) && self.folder.join(path).is_file()
    }

    fn schema(&mut self, at: &str) -> Value {
        let Some(schema) = self.get(at) else { return json!({"type": "object"}) };
        let location = self.location(at);
        let is_of_object = schema.is_object() && schema.get("type").is_none_or(|it| it == "object");
        match input::is_fully_usable(schema) {
            _ if !is_of_object => self.report.error(location, "`inputSchema` must describe an object"),
            Err(why) => self.report.error(location, format!("invalid `inputSchema`: {why}")),
            Ok(false) => self.report.notice(
                location,
                "a `pattern` here is not checked: it looks around, refers back, or has a `-` after a class, as in `[\\w-.]`",
            ),
            Ok(true) => return schema.clone(),
        };
        schema.clone()
    }

    /// Reads a name, which must be unique among the things of the kind `what`.
    fn name(&mut self, at: &str, what: &'static str) -> Option<String> {
        let name = self.required(at)?;
        let is_valid = name.len() <= MAX_NAME_BYTES
            && !name.starts_with('.')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        let location = self.location(at);
        if !is_valid {
            self.report
                .error(location, format!("invalid {what} name {}", quote(&name)))
                .help("use up to 64 letters, digits, `_`, `-` and `.`, with no `.` first");
        } else if let Some(first) =
            self.taken.insert((what, name.clone()), self.report.show_location(location))
        {
            self.report
                .error(location, format!("the {what} {} is defined twice", quote(&name)))
                .help(format!("it is also at {first}"));
        }
        Some(name)
    }

    fn required(&mut self, at: &str) -> Option<String> {
        match self.get(at) {
            Some(value) if value != "" => self.text(at),
            _ => self.error(at, &format!("the key `{}` is missing", key_of(at))),
        }
    }

    fn text(&mut self, at: &str) -> Option<String> {
        match self.get(at)? {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            _ => self.error(at, &format!("`{}`: expected text", key_of(at))),
        }
    }

    fn items(&mut self, at: &str) -> Vec<String> {
        let count = self.get(at).and_then(|value| match value {
            Value::Array(items) => Some(items.len()),
            _ => self.error(at, &format!("`{}`: expected a list", key_of(at))),
        });
        (0..count.unwrap_or(0)).map(|index| format!("{at}/{index}")).collect()
    }

    /// Suzumio passes over keys that it does not know, so they are no error.
    fn object(&mut self, at: &str, known: &[&str]) -> Option<()> {
        let Some(keys) = self.get(at).and_then(Value::as_object) else {
            return self.error(at, "expected an object");
        };
        for key in keys.keys().filter(|key| !known.contains(&key.as_str()) && *key != "$schema") {
            let location = self.location(&format!("{at}/{key}"));
            let message = format!("the key {} has no effect", quote(key));
            self.report.notice(location, message).suggest(key, known);
        }
        Some(())
    }

    fn get(&self, at: &str) -> Option<&'a Value> {
        self.json.pointer(at).filter(|value| !value.is_null())
    }

    fn error<T>(&mut self, at: &str, message: &str) -> Option<T> {
        self.report.error(self.location(at), message);
        None
    }

    /// The location of the value, or else of the nearest value that contains it.
    fn location(&self, at: &str) -> Location {
        let mut node = &self.tree;
        for step in at.split('/').skip(1) {
            let inner = match &node.kind {
                NodeKind::Map(map) => map.entries.get(step).map(|entry| &entry.value),
                NodeKind::List(items) => {
                    step.parse().ok().and_then(|index: usize| items.get(index))
                }
                NodeKind::Scalar(_) | NodeKind::Broken => None,
            };
            let Some(inner) = inner else { break };
            node = inner;
        }
        self.file.at(node.location.start..node.location.end)
    }
}

fn key_of(pointer: &str) -> &str {
    pointer.rsplit('/').next().unwrap_or_default()
}

fn has_crlf_shebang(program: &Path) -> bool {
    let bytes = std::fs::read(program).unwrap_or_default();
    let first = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    first.starts_with(b"#!") && first.ends_with(b"\r")
}
