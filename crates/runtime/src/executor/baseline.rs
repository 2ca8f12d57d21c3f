//! How the checkout stood when a task or an agent team started. It is kept out of agents' reach.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use volery_core::{Project, Task};
use volery_fs::make_private;
use volery_fs::walk::{self, Entry};
use volery_project::home::BASELINE;
use volery_spec::StepFailure;
use volery_spec::text::hex;

use super::check_scripts::CheckFiles;
use super::file_kinds::{is_new_output, is_report, is_test, steers_tests};
use super::sources;
use crate::agent::Resources;

/// A larger file is known by its start, its size and its time.
const HASHED_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Stored {
    /// A digest for each path. `None` if the folder has too many files.
    files: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    check_files: CheckFiles,
}

/// Its methods block.
#[derive(Clone)]
pub(super) struct Baseline {
    file: PathBuf,
    root: PathBuf,
    hidden: Vec<PathBuf>,
    /// It covers every source file, as a review needs, and not only the tests.
    is_whole: bool,
    checks: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Differences {
    pub deleted: Vec<String>,
    pub changed: Vec<String>,
    pub added: Vec<String>,
}

impl Baseline {
    pub fn of(resources: &Resources, project: &Project, task: &Task) -> Option<Self> {
        let team = task.definition.team.as_ref().and_then(|id| project.team(id.as_str()));
        let is_whole =
            task.definition.is_review() && team.is_some_and(|it| it.settings.requires_reviewer);
        // A review vouches for the files of its team's coordinator, wherever that works.
        let leader = team.and_then(|team| project.coordinator_of(&team.id));
        let leaders_tree = leader.and_then(|it| it.progress.tree.as_ref());
        let elsewhere = leaders_tree.filter(|_| is_whole && task.definition.worktree);
        task.definition.has_baseline.then(|| Self {
            file: resources.dir.task_folder(task.id.as_str()).join(BASELINE),
            root: elsewhere.map_or(&resources.project, |tree| &tree.path).clone(),
            hidden: resources.dir.home().private_folders(),
            is_whole,
            checks: project.checks_of(task),
        })
    }

    /// A baseline for the scripts of these checks, which is kept in `folder`.
    pub fn of_checks(resources: &Resources, folder: &Path, checks: Vec<String>) -> Self {
        Self {
            file: folder.join(BASELINE),
            root: resources.project.clone(),
            hidden: resources.dir.home().private_folders(),
            is_whole: false,
            checks,
        }
    }

    pub fn is_taken(&self) -> bool {
        self.file.exists()
    }

    /// An existing baseline is kept, because the task may have changed files since it was taken.
    pub fn take(&self) -> Result<(), StepFailure> {
        if self.is_taken() {
            return Ok(());
        }
        let files = self.digests();
        let paths = files.iter().flat_map(BTreeMap::keys).map(Path::new);
        let stored = Stored { check_files: CheckFiles::of(&self.checks, &self.root, paths), files };
        let write = || -> io::Result<()> {
            let folder = self.file.parent().unwrap_or(&self.file);
            make_private(folder)?;
            let draft = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&draft, serde_json::to_vec(&stored)?)?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&self.file).map(drop)?)
        };
        write().map_err(|error| format!("{}: {error}", self.file.display()).into())
    }

    fn read(&self) -> Result<Stored, StepFailure> {
        let read = || -> io::Result<Stored> { Ok(serde_json::from_slice(&fs::read(&self.file)?)?) };
        read().map_err(|error| format!("{}: {error}", self.file.display()).into())
    }

    pub fn check_files(&self) -> Result<CheckFiles, StepFailure> {
        Ok(self.read()?.check_files)
    }

    /// `None` if the folder has too many files to tell.
    pub fn differences(&self) -> Result<Option<Differences>, StepFailure> {
        let Some(then) = self.read()?.files else { return Ok(None) };
        let Some(mut now) = self.digests() else { return Ok(None) };
        let mut found = Differences::default();
        for (path, digest) in then {
            match now.remove(&path) {
                None => found.deleted.push(path),
                Some(new) if new != digest => found.changed.push(path),
                Some(_) => {}
            }
        }
        Ok(Some(Differences { added: now.into_keys().collect(), ..found }))
    }

    fn digests(&self) -> Option<BTreeMap<String, String>> {
        let (files, root) =
            (sources::list(&self.root, &self.hidden)?, File::open(&self.root).ok()?);
        let entry = |file: PathBuf| {
            let name = file.to_string_lossy().into_owned();
            (self.is_whole || is_test(&name))
                .then(|| (name, digest(&root, &file).unwrap_or_default()))
        };
        Some(files.into_iter().filter_map(entry).collect())
    }
}

impl Differences {
    /// A new file that configures the test runner counts as a change to the existing tests.
    pub fn of_tests(mut self) -> Self {
        self.changed.extend(self.added.drain(..).filter(|path| steers_tests(path)));
        for paths in [&mut self.deleted, &mut self.changed] {
            paths.retain(|path| is_test(path) && !is_report(path));
        }
        self
    }

    /// Every difference, except the files that a test run leaves behind.
    pub fn into_work(self) -> Vec<String> {
        let added = self.added.into_iter().filter(|path| !is_new_output(path));
        let others = self.changed.into_iter().chain(self.deleted).filter(|path| !is_report(path));
        others.chain(added).collect()
    }
}

fn digest(root: &File, file: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    match walk::open(root, file)? {
        Entry::File(file) => {
            let found = file.metadata()?;
            file.take(HASHED_BYTES).read_to_end(&mut bytes)?;
            if found.len() > HASHED_BYTES {
                bytes.extend(format!("{} {:?}", found.len(), found.modified()?).bytes());
            }
        }
        Entry::Link(target) => bytes = target.into_os_string().into_encoded_bytes(),
        Entry::Folder(_) | Entry::Other => {}
    }
    Ok(hex(&Sha256::digest(bytes)[..16]))
}
