//! Decides which paths the editor may touch, and reads and writes them.

use std::io::Read;
use std::path::{Path, PathBuf};

use volery_config::{CONFIG_FOLDERS, PROJECT_FILES, SECTIONS};
use volery_project::Origin;
use volery_spec::text::one_line;

use super::ConfigFile;
use crate::folder::{Folder, steps};
use crate::{Code, Problem};

pub(super) const PROJECT: &str = "project";
pub(super) const FILE_BYTES: usize = 1 << 20;

/// Where a config file is on disk. Creating one checks that the path belongs to the configuration.
pub(super) struct FileLocation {
    pub file: ConfigFile,
    top: PathBuf,
    folders: Vec<String>,
    name: String,
}

impl FileLocation {
    pub fn of(origin: &Origin, path: &str) -> Result<Self, Problem> {
        let mut steps = steps(path)?;
        let absolute = origin.root.join(path);
        let end = Path::new(path).extension().unwrap_or_default().to_ascii_lowercase();
        let (is_yaml, is_markdown) = (end == "yaml" || end == "yml", end == "md");
        let is_plain =
            |name: &str| !name.starts_with(['.', '#']) && !name.contains(char::is_control);
        let is_imported = origin.sources.contains(&absolute) && (is_yaml || is_markdown);
        let section = match steps[..] {
            [folder, section, ref rest @ ..]
                if CONFIG_FOLDERS.contains(&folder) && SECTIONS.contains(&section) =>
            {
                let is_read = match (section, rest) {
                    ("skills", [skill, "SKILL.md"]) => is_plain(skill),
                    ("skills", _) => false,
                    ("agents", [name]) => is_plain(name) && is_markdown,
                    (_, [name]) => {
                        is_plain(name) && (is_yaml || section == "mcps" && end == "json")
                    }
                    _ => false,
                };
                (is_read || is_imported).then_some(section)
            }
            _ if is_imported || origin.file.as_ref() == Some(&absolute) => Some(PROJECT),
            _ => (origin.file.is_none() && PROJECT_FILES.contains(&path)).then_some(PROJECT),
        };
        let (Some(section), Some(name)) = (section, steps.pop()) else {
            let why = format!("`{}` is not a file of the configuration", one_line(path, 120));
            return Err(Problem::new(Code::NotFound, why).remedy(
                "Name the project file, or one such as `.volery/agents/NAME.md`, `.volery/llm/NAME.yaml` or `.volery/skills/NAME/SKILL.md`.",
            ));
        };
        let mut top = origin.root.clone();
        if let Some(first) = steps.first()
            && let real = volery_config::config_folder(&top, first, &volery_config::variable)
            && real != top.join(first)
        {
            top = real;
            steps.remove(0);
        }
        Ok(Self {
            file: ConfigFile {
                path: path.into(),
                section: section.into(),
                editable: section != "server",
            },
            top,
            folders: steps.into_iter().map(String::from).collect(),
            name: name.into(),
        })
    }

    pub fn absolute(&self) -> PathBuf {
        self.top.join(self.folders.join("/")).join(&self.name)
    }

    fn steps(&self) -> Vec<&str> {
        self.folders.iter().map(String::as_str).collect()
    }

    fn open(&self) -> Result<Option<std::fs::File>, Problem> {
        Folder::open(&self.top, &self.steps())?.map_or(Ok(None), |folder| folder.file(&self.name))
    }

    pub fn exists(&self) -> bool {
        matches!(self.open(), Ok(Some(_)))
    }

    pub fn read(&self) -> Result<Option<String>, Problem> {
        let (Some(file), mut bytes) = (self.open()?, Vec::new()) else { return Ok(None) };
        let length = file.take(FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let text =
            String::from_utf8(bytes).ok().filter(|it| length <= FILE_BYTES && !it.contains('\0'));
        text.map(Some).ok_or_else(|| {
            Problem::new(Code::InvalidState, "the file is over 1 MiB, or is not UTF-8 text")
                .remedy("Edit it on the server's machine.")
        })
    }

    pub fn write(&self, text: &str) -> Result<(), Problem> {
        Folder::create(&self.top, &self.steps())?.write(&self.name, text.as_bytes())
    }

    pub fn remove(&self) -> Result<(), Problem> {
        let mut steps = self.steps();
        Folder::create(&self.top, &steps)?.remove(&self.name)?;
        // An empty folder would be reported as a broken skill.
        if let ("skills", Some(skill)) = (self.file.section.as_str(), steps.pop()) {
            Folder::create(&self.top, &steps)?.remove_empty_folder(skill);
        }
        Ok(())
    }
}
