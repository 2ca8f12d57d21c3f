//! Reads a file with all that it imports, and applies `<<` keys. Each file is read once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::markers::IMPORT_PREFIX;
use super::parse::parse;
use super::tree::{MAX_NESTING, Map, MapEntry, Node, NodeKind, Scalar, SizeError, Style};
use crate::placeholders::fill_or_report;
use crate::read::ReadError;
use crate::report::{FileId, Location, Reporter, quote};
use crate::{Env, root};

const MAX_IMPORT_DEPTH: usize = 32;

/// The path in `@import(PATH)`, if that is all of `text`.
pub fn import_target(text: &str) -> Option<&str> {
    let target = text.strip_prefix(IMPORT_PREFIX)?.strip_suffix(')')?.trim();
    let unquoted = |mark| target.strip_prefix(mark)?.strip_suffix(mark);
    Some(unquoted('"').or_else(|| unquoted('\'')).unwrap_or(target))
}

pub struct Importer<'a> {
    pub report: &'a mut Reporter,
    pub env: Env<'a>,
    /// The file stands alone: `@import(PATH)` is ordinary text, and `extends` is no key.
    pub is_verbatim: bool,
    done: HashMap<PathBuf, Node>,
    /// The files being imported, outermost first.
    open: Vec<PathBuf>,
}

impl<'a> Importer<'a> {
    pub fn new(report: &'a mut Reporter, env: Env<'a>) -> Self {
        Self { report, env, is_verbatim: false, done: HashMap::new(), open: Vec::new() }
    }

    /// For a file that nobody has trusted, which must reach neither other files nor the environment.
    pub fn verbatim(report: &'a mut Reporter) -> Self {
        Self { is_verbatim: true, ..Self::new(report, &|_| None) }
    }

    /// A file that nothing imports. It holds settings, whatever its extension.
    pub fn top_level(&mut self, path: &Path) -> Option<Node> {
        self.add_file(path).map(|file| self.data(file, 0))
    }

    pub fn add_file(&mut self, path: &Path) -> Option<FileId> {
        let text = self.text_of(path)?;
        Some(self.report.add_file(path.into(), text.into()))
    }

    /// Reads a file that nothing imports, without parsing it.
    pub fn text_of(&mut self, path: &Path) -> Option<String> {
        let text = self.report.read(path).map_err(|error| {
            let message = format!("cannot read {}: {error}", quote(&self.report.show_path(path)));
            self.report.error(path, message);
        });
        text.ok()
    }

    fn read(&mut self, path: &Path, is_data: bool, depth: usize) -> Result<Node, ReadError> {
        let text: Rc<str> = self.report.read(path)?.into();
        let file = self.report.add_file(path.into(), Rc::clone(&text));
        if !is_data {
            let style = Style::Imported(file);
            return Ok(Node::new(file.at(0..0), NodeKind::Scalar(Scalar { text, style })));
        }
        Ok(self.data(file, depth))
    }

    /// The settings in a file, with its imports.
    pub fn data(&mut self, file: FileId, depth: usize) -> Node {
        let parsed = parse(file, self.report);
        self.open.push(root::real(&self.report.file(file).path));
        let resolved = self.resolve(&parsed, depth);
        self.open.pop();
        resolved.unwrap_or_else(|(location, excess)| {
            self.report.error(location, excess.to_string());
            Node::broken(parsed.location)
        })
    }

    fn resolve(&mut self, node: &Node, depth: usize) -> Result<Node, (Location, SizeError)> {
        if depth > MAX_NESTING {
            return Err((node.location, SizeError::Nesting));
        }
        let resolved = match &node.kind {
            NodeKind::Scalar(Scalar { text, style: style @ (Style::Plain | Style::Quoted) })
                if !self.is_verbatim =>
            {
                match import_target(text) {
                    Some(target) => self.import(target, node.location, depth),
                    None if *style == Style::Plain && text.starts_with(IMPORT_PREFIX) => {
                        self.report
                            .error(node.location, "an import must be the whole value")
                            .help("write `@import(PATH)` with nothing after it");
                        Node::broken(node.location)
                    }
                    None => node.clone(),
                }
            }
            NodeKind::Scalar(_) | NodeKind::Broken => node.clone(),
            NodeKind::List(items) => {
                let items = items.iter().map(|item| self.resolve(item, depth + 1));
                Node::new(node.location, NodeKind::List(items.collect::<Result<_, _>>()?))
            }
            NodeKind::Map(written) => {
                let mut map = Map { incomplete: written.incomplete, ..Map::default() };
                for (name, entry) in &written.entries {
                    let value = self.resolve(&entry.value, depth + 1)?;
                    if entry.merged {
                        self.merge_key(&mut map, &value, entry.key);
                    } else {
                        map.entries.insert(Rc::clone(name), MapEntry { value, ..*entry });
                    }
                }
                Node::map(node.location, map)
            }
        };
        resolved.within_limits().map_err(|excess| (node.location, excess))
    }

    /// YAML's `<<`: shallow, the map's own keys win, and an earlier source beats a later one.
    fn merge_key(&mut self, map: &mut Map, value: &Node, key: Location) {
        let sources = match &value.kind {
            NodeKind::List(items) => items,
            _ => std::slice::from_ref(value),
        };
        for source in sources {
            let NodeKind::Map(source) = &source.kind else {
                if !matches!(source.kind, NodeKind::Broken) {
                    self.report.error(key, "`<<` takes a map or a list of maps");
                }
                map.incomplete = true;
                continue;
            };
            map.incomplete |= source.incomplete;
            for (name, entry) in &source.entries {
                let inherited = || MapEntry { merged: true, ..entry.clone() };
                map.entries.entry(Rc::clone(name)).or_insert_with(inherited);
            }
        }
    }

    /// The content of the file that `target`, written at `location`, names.
    pub fn import(&mut self, target: &str, location: Location, depth: usize) -> Node {
        let Some(mut node) = self.try_import(target, location, depth) else {
            return Node::broken(location);
        };
        if node.as_scalar().is_some_and(|s| matches!(s.style, Style::Imported(_))) {
            // A text file may be one bare secret, so its problems are shown where it is imported.
            node.location = location;
        }
        node.size.imports += 1;
        node
    }

    fn try_import(&mut self, written: &str, location: Location, depth: usize) -> Option<Node> {
        let target = fill_or_report(written, location, self.env, self.report)?;
        if target.is_empty() {
            self.report.error(location, "this import names no file");
            return None;
        } else if target.contains("://") {
            self.report
                .error(location, "a URL cannot be imported")
                .help("import a local copy of it");
            return None;
        }
        let path = root::resolve(self.report.folder_of(location.file), target.as_ref(), self.env);
        let real = root::real(&path);
        if let Some(start) = self.open.iter().position(|open| *open == real) {
            let files = self.open[start..].iter().chain([&real]);
            let chain: Vec<_> = files.map(|file| self.report.show_path(file)).collect();
            self.report.error(location, format!("the imports form a loop: {}", chain.join(" -> ")));
            return None;
        }
        let known = self.done.get(&path);
        if self.open.len() + known.map_or(0, |node| node.size.imports) > MAX_IMPORT_DEPTH {
            self.report
                .error(location, format!("imports are nested more than {MAX_IMPORT_DEPTH} deep"));
            return None;
        } else if let Some(node) = known {
            return Some(node.clone());
        }
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_data = matches!(extension.to_str(), Some("yaml" | "yml" | "json"));
        match self.read(&path, is_data, depth) {
            Ok(node) => Some(self.done.entry(path).or_insert(node).clone()),
            Err(error) => {
                let is_slip = matches!(error, ReadError::Missing) && !self.report.is_full();
                let advice = self
                    .report
                    .error(location, format!("cannot import {}: {error}", quote(written)));
                if let Some(neighbour) = is_slip.then(|| similar_file(&path)).flatten() {
                    advice.help(format!("did you mean {}?", quote(&neighbour)));
                }
                None
            }
        }
    }
}

fn similar_file(missing: &Path) -> Option<String> {
    let neighbours = missing.parent()?.read_dir().ok()?.flatten().take(1000);
    let names: Vec<_> = neighbours.filter_map(|file| file.file_name().into_string().ok()).collect();
    let wrong = missing.file_name()?.to_str()?;
    volery_spec::text::nearest(wrong, names.iter().map(String::as_str)).map(String::from)
}
