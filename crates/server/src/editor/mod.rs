//! Reads and saves config files for the editor. A path is relative to the project's root, as in
//! `.volery/agents/main.md`. These functions block.

mod change;
mod location;

use std::collections::BTreeSet;
use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;
use sha2::{Digest, Sha256};
use volery_config::{CONFIG_FOLDERS, DraftCheck, FileDraft, PROJECT_FILES, SECTIONS, plain_text};
use volery_project::ProjectDir;
use volery_spec::Spec;
use volery_spec::text::hex;

pub(crate) use self::change::{Saved, Validation, save, validate};
use self::location::FileLocation;
use crate::{Problem, setup};
pub use volery_config::HIDDEN;

#[derive(Debug, Serialize, JsonSchema)]
pub struct ConfigFile {
    pub path: String,
    /// The folder within the config folder, or `project` for the project file and its imports.
    pub section: String,
    pub editable: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Document {
    #[serde(flatten)]
    pub file: ConfigFile,
    /// The text, with LF line ends and no byte order mark. Saving restores the file's own.
    pub content: String,
    /// Pass it as `base_revision` when you save or delete the file.
    pub revision: String,
    /// How many secrets are shown as `<hidden secret>`. Replace each with a reference before you
    /// save.
    pub hidden_secrets: usize,
}

/// The project's own files first, then those of each config folder.
pub fn files(dir: &ProjectDir) -> Result<Vec<ConfigFile>, Problem> {
    let origin = dir.origin()?;
    let below_root = origin
        .file
        .iter()
        .chain(&origin.sources)
        .filter_map(|file| Some(file.strip_prefix(&origin.root).ok()?.to_str()?.to_owned()));
    let mut paths: BTreeSet<String> = below_root.chain(PROJECT_FILES.map(String::from)).collect();
    for (folder, section) in
        CONFIG_FOLDERS.iter().flat_map(|it| SECTIONS.map(|section| (it, section)))
    {
        let real = volery_config::config_folder(&origin.root, folder, &volery_config::variable);
        for entry in real.join(section).read_dir().into_iter().flatten().flatten() {
            let tail = if section == "skills" { "/SKILL.md" } else { "" };
            paths.insert(format!("{folder}/{section}/{}{tail}", entry.file_name().display()));
        }
    }
    let places = paths.iter().filter_map(|path| FileLocation::of(&origin, path).ok());
    let mut files: Vec<_> =
        places.filter(FileLocation::exists).map(|location| location.file).collect();
    files.sort_by_key(|file| file.section != location::PROJECT);
    Ok(files)
}

pub fn read(dir: &ProjectDir, path: &str) -> Result<Document, Problem> {
    let location = FileLocation::of(&dir.origin()?, path)?;
    let stored = location.read()?.ok_or_else(|| Problem::missing("config file", path))?;
    let mut content = plain_text(&stored);
    let secrets = load_with(dir, &location, Some(&content))?.secrets;
    for Range { start, end } in secrets.iter().rev() {
        let bytes = content.floor_char_boundary(*start)..content.ceil_char_boundary(*end);
        content.replace_range(bytes, HIDDEN);
    }
    Ok(Document {
        file: location.file,
        content,
        revision: revision(&stored),
        hidden_secrets: secrets.len(),
    })
}

/// If the files differ from the configuration in force, renders both without their secrets.
pub fn drift(dir: &ProjectDir, pinned: &Spec) -> Option<[String; 2]> {
    let files = on_disk(dir)?.spec;
    (files != *pinned).then(|| [pinned, &files].map(volery_config::render_without_secrets))
}

fn on_disk(dir: &ProjectDir) -> Option<volery_config::Loaded> {
    volery_config::load_or_default(&setup::source(dir).ok()?, &volery_config::variable).ok()
}

fn revision(stored: &str) -> String {
    hex(&Sha256::digest(stored)[..4])
}

/// Loads the whole project with this text in the file's place.
fn load_with(
    dir: &ProjectDir,
    location: &FileLocation,
    text: Option<&str>,
) -> Result<DraftCheck, Problem> {
    let draft = FileDraft { path: location.absolute(), text: text.map(String::from) };
    Ok(volery_config::load_draft(&setup::source(dir)?, &draft, &volery_config::variable))
}
