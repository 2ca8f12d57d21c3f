//! Undoes, after a command, what no sandbox can prevent: a new file from which the user's Git would
//! take a program, a change to a protected path that has no mount, a denied path that is made, a
//! mask that is written over a secret.
//!
//! Calls that overlap in one folder share the record that the first one took. A record of its own
//! would let a later call take an earlier one's change for the user's.

mod git;
mod git_config;
mod quarantine;
mod record;
mod secret_files;
mod swap;
mod undo;

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::{self};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use volery_fs::make_private;
use volery_secrets::MASK;
use volery_spec::text::one_line;

use self::git::{GitRole, Trace};
use self::quarantine::Quarantine;
use self::record::FolderRecord;
use self::secret_files::SecretFile;
use self::swap::PointerSwap;
use self::undo::UndoResult;
use crate::denied::Denied;
use crate::isolation::Isolation;
use crate::job::{CANCEL_GRACE, KILL_PATIENCE};
use crate::layout::{Access, FileView, Layout};

/// From a command's timeout until it has surely ended, with time for a container to start.
const LATEST_END: Duration = Duration::from_secs(60);
/// How often the record of a command with no timeout is told that the command still runs.
const RENEWAL: Duration = Duration::from_secs(30);
const MOST_NAMES: usize = 10;

/// Keeps one project's records, and what was undone. Clones share it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "PathBuf", into = "PathBuf")]
pub struct Guard(Arc<GuardState>);

struct GuardState {
    folder: PathBuf,
    open_calls: watch::Sender<usize>,
    reports: Mutex<Vec<String>>,
    listener: Mutex<Option<Box<dyn Fn() + Send>>>,
}

/// The folders in which a command's changes are checked.
#[derive(Clone, Serialize, Deserialize)]
pub struct Guarded {
    pub guard: Guard,
    pub folders: Vec<PathBuf>,
    /// The files in them that hold secrets, the most important first.
    pub secret_files: Vec<PathBuf>,
}

/// The state of one guarded folder while commands run in it.
#[derive(Default)]
struct GuardedFolder {
    calls: usize,
    /// The record, and the file that it is stored in.
    record: Option<(PathBuf, FolderRecord)>,
}

static GUARDED_FOLDERS: LazyLock<Mutex<HashMap<PathBuf, Arc<Mutex<GuardedFolder>>>>> =
    LazyLock::new(Mutex::default);

/// A call whose changes have not been checked yet. Dropping it does that, so it must be held until
/// the call's last process is gone.
pub(crate) struct GuardedCall {
    guard: Guard,
    watches: Mutex<Option<Vec<Arc<Mutex<GuardedFolder>>>>>,
}

impl Guard {
    /// The folder of the records. They apply only to this machine's files, so a copy of the project
    /// leaves them out.
    pub const RECORDS: &str = "guard";
    const UNDONE: &str = "undone";

    /// `folder` is the project's state folder. This does no I/O.
    pub fn new(folder: PathBuf) -> Self {
        let (open_calls, reports, listener) = Default::default();
        Self(Arc::new(GuardState { folder, open_calls, reports, listener }))
    }

    /// `listener` is called whenever there is something for [`Self::take_reports`].
    pub fn listen(&self, listener: impl Fn() + Send + 'static) {
        *self.0.listener.lock() = Some(Box::new(listener));
    }

    /// What the user has not yet been told.
    pub fn take_reports(&self) -> Vec<String> {
        std::mem::take(&mut self.0.reports.lock())
    }

    /// Checks the changes of the calls that a killed process left open. Must come before the first
    /// command.
    pub fn recover(&self) {
        let folder = self.0.folder.join(Self::RECORDS);
        let files = fs::read_dir(&folder).into_iter().flatten().flatten();
        // A record that is not whole was being written, so its command never started.
        let read = |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).ok()?).ok();
        let mut records: Vec<FolderRecord> = files.filter_map(read).collect();
        if !records.is_empty() {
            // If that process has only just died, its commands are still being ended.
            std::thread::sleep(2 * CANCEL_GRACE);
        }
        let mut quarantine = self.quarantine();
        let outcomes = records.iter_mut().flat_map(|it| undo::undo(it, &mut quarantine)).collect();
        records.iter_mut().flat_map(|it| &mut it.swap).for_each(PointerSwap::end);
        self.report(outcomes, &quarantine);
        let _ = fs::remove_dir_all(folder);
    }

    /// Waits until the calls that were cancelled have been checked.
    pub async fn settle(&self) {
        let mut open_calls = self.0.open_calls.subscribe();
        let _ = tokio::time::timeout(2 * KILL_PATIENCE, open_calls.wait_for(|it| *it == 0)).await;
    }

    fn quarantine(&self) -> Quarantine {
        Quarantine::new(&self.0.folder.join(Self::UNDONE))
    }

    fn report(
        &self,
        outcomes: Vec<(PathBuf, UndoResult)>,
        quarantine: &Quarantine,
    ) -> Option<String> {
        let [mut undone, mut unmasked, mut left, mut failed]: [Vec<String>; 4] = Default::default();
        for (path, outcome) in outcomes {
            let name = one_line(&path.to_string_lossy(), 300).replace(char::is_control, "\u{FFFD}");
            match outcome {
                UndoResult::Undone => undone.push(name),
                UndoResult::Unmasked => unmasked.push(name),
                UndoResult::Left => left.push(name),
                UndoResult::Failed(error) => failed.push(format!("{name} ({error})")),
            }
        }
        let listed = |names: &[String]| match names.split_at_checked(MOST_NAMES) {
            Some((first, more @ [_, ..])) => {
                format!("{} and {} more", first.join(", "), more.len())
            }
            _ => names.join(", "),
        };
        let sentences = [
            (!undone.is_empty()).then(|| {
                format!(
                    "Volery undid a change to {}, made while a command ran. Commands may not \
                     change denied or protected paths, such as Git's hooks and settings.",
                    listed(&undone)
                )
            }),
            (!unmasked.is_empty()).then(|| {
                format!(
                    "A command wrote `{MASK}` over a secret in {}, and Volery put the secret back. \
                     Check that the file has the other changes that you expect.",
                    listed(&unmasked)
                )
            }),
            (quarantine.count > 0).then(|| {
                format!("The files that it removed are in {}.", quarantine.folder.display())
            }),
            (!failed.is_empty()).then(|| {
                format!(
                    "Volery could not undo a change to {}. Check that before you run Git there.",
                    listed(&failed)
                )
            }),
            (!left.is_empty()).then(|| {
                format!(
                    "A command was interrupted, and {} changed afterwards. Volery has left that \
                     as it is. Check it if the change is not yours.",
                    listed(&left)
                )
            }),
        ];
        let report = sentences.into_iter().flatten().reduce(|text, next| text + " " + &next)?;
        if quarantine.count > 0 {
            let _ = fs::write(quarantine.folder.join("report.txt"), format!("{report}\n"));
        }
        self.notify(report.clone());
        Some(report)
    }

    pub(crate) fn notify(&self, report: String) {
        self.0.reports.lock().push(report);
        self.0.listener.lock().iter().for_each(|listener| listener());
    }
}

impl From<PathBuf> for Guard {
    fn from(folder: PathBuf) -> Self {
        Self::new(folder)
    }
}

impl From<Guard> for PathBuf {
    fn from(guard: Guard) -> Self {
        guard.0.folder.clone()
    }
}

impl Guarded {
    /// Undoes the forbidden changes so far of the commands that still run in these folders, and
    /// returns a report of them. Blocks.
    pub fn check(&self) -> Option<String> {
        let roots: Vec<_> = self.folders.iter().flat_map(fs::canonicalize).collect();
        let watches: Vec<_> = {
            let all = GUARDED_FOLDERS.lock();
            roots.iter().filter_map(|root| all.get(root).cloned()).collect()
        };
        let (mut quarantine, mut outcomes) = (self.guard.quarantine(), Vec::new());
        for watch in watches {
            if let Some((_, record)) = &mut watch.lock().record {
                outcomes.extend(undo::undo(record, &mut quarantine));
            }
        }
        self.guard.report(outcomes, &quarantine)
    }
}

/// Works out a command's whole layout, and records what must be compared afterwards. Blocks.
pub(crate) fn prepare(
    view: &FileView,
    denied: &Denied,
    guarded: Option<&Guarded>,
    timeout: Option<Duration>,
    isolation: Isolation,
) -> io::Result<(Layout, Option<Arc<GuardedCall>>)> {
    let given = Layout::of(view)?;
    let mut layout = given.clone();
    let guarded = guarded.filter(|_| isolation != Isolation::None);
    let folders = guarded.iter().flat_map(|it| &it.folders).flat_map(|it| given.locate(it));
    let mut roots: Vec<_> = folders.filter(|it| given.is_writable(it)).collect();
    let beside: Vec<_> = roots.iter().flat_map(|root| nested_git_dirs(root, &given)).collect();
    let swapped = given.substitutes.iter().filter(|_| isolation == Isolation::Landlock);
    let swaps: Vec<_> = swapped.filter_map(PointerSwap::of).collect();
    roots.sort();

    let rules = given.rules.iter().filter(|rule| rule.access == Access::Protected);
    let mut protected: Vec<_> = rules.map(|rule| (rule.path.clone(), GitRole::Program)).collect();
    let mut trace = Trace::new(|path: &Path, role| {
        let is_fixed = match role {
            GitRole::Program => true,
            GitRole::Config => !path.ends_with("sequencer/opts"),
            GitRole::Pointer => path.is_file(),
            GitRole::CommonDir | GitRole::Todo | GitRole::Strategy => false,
        };
        if is_fixed && layout.protect(path) {
            protected.push((path.into(), role));
        }
    });
    trace.swaps = swaps.clone();
    roots.iter().for_each(|root| trace.around(root));

    let mut closed = denied.close(&mut layout)?;
    if let Some(path) = closed.paths.first().filter(|_| isolation == Isolation::None) {
        return Err(io::Error::other(format!(
            "a rule under `deny` covers {}, and with no sandbox a command could reach it. Use a \
             sandbox, move that path elsewhere, or put the rule under `ask`",
            path.display()
        )));
    }
    let Some(Guarded { guard, secret_files, .. }) = guarded else { return Ok((layout, None)) };

    guard.0.open_calls.send_modify(|count| *count += 1);
    let call = GuardedCall { guard: guard.clone(), watches: Mutex::new(Some(Vec::new())) };
    let records = guard.0.folder.join(Guard::RECORDS);
    let deadline = SystemTime::now() + timeout.unwrap_or(RENEWAL) + LATEST_END;
    roots.dedup_by(|inner, outer| {
        inner.starts_with(&outer)
            && inner.ancestors().take_while(|it| it != outer).all(|it| given.is_writable(it))
    });
    for root in roots {
        let take = || {
            let is_below = |path: &&PathBuf| path.starts_with(&root);
            let shut = layout.rules.iter().map(|rule| &rule.path).filter(is_below);
            let own = protected.iter().filter(|(path, _)| is_below(&path));
            let has_mount = |path: &&PathBuf| {
                isolation != Isolation::Landlock && path.exists() && !path.is_symlink()
            };
            let aliases = layout.aliases.iter().filter(|alias| alias.real == root);
            let secret_files = secret_files.iter().flat_map(fs::canonicalize);
            let secret_files = secret_files.filter(|it| is_below(&it) && layout.is_writable(it));
            let secret_files = secret_files.take(secret_files::MOST_FILES);
            let mut record = FolderRecord {
                survey: denied.survey(&root, &given),
                aliases: aliases.map(|alias| alias.name.clone()).collect(),
                closed: shut.filter(|it| !layout.is_writable(it)).map(Into::into).collect(),
                mounted: own.clone().map(|it| &it.0).filter(has_mount).map(Into::into).collect(),
                protected: own.map(|(path, role)| (path.into(), *role)).collect(),
                files: Vec::new(),
                secret_files: secret_files.filter_map(SecretFile::read).collect(),
                tolerated: Vec::new(),
                git_dir: None,
                guarded_beside: beside.clone(),
                swap: swaps.iter().find(|it| it.path == root.join(".git")).cloned(),
                deadline,
                copies: records.join("copies"),
            };
            if !record.copies.is_dir() {
                make_private(&record.copies)?;
            }
            record.take(&closed.finds.remove(&root).unwrap_or_else(|| record.survey.run()))?;
            Ok((records.join(format!("{:016x}.json", fastrand::u64(..))), record))
        };
        call.join(&root, deadline, take)?;
    }
    Ok((layout, Some(Arc::new(call))))
}

/// Keeps the call's deadline just ahead. If this process is killed after hours, the next one then
/// undoes nothing that the user has changed since.
pub(crate) async fn keep_open(call: Option<&Arc<GuardedCall>>) -> Infallible {
    let Some(call) = call else { return std::future::pending().await };
    loop {
        tokio::time::sleep(RENEWAL).await;
        let watches = call.watches.lock().clone().unwrap_or_default();
        tokio::task::spawn_blocking(move || {
            for watch in watches {
                if let Some((file, record)) = &mut watch.lock().record {
                    let _ = extend(file, record, SystemTime::now() + RENEWAL + LATEST_END);
                }
            }
        });
    }
}

fn extend(file: &Path, record: &mut FolderRecord, deadline: SystemTime) -> io::Result<()> {
    record.deadline = record.deadline.max(deadline);
    let draft = file.with_extension("draft");
    fs::write(&draft, serde_json::to_vec(record)?)?;
    fs::rename(draft, file)
}

/// The folders in a guarded `root` that a `.git` file in another guarded folder may name. Only in a
/// folder named `.git` does the survey find every symlink, which could lead such a file elsewhere.
fn nested_git_dirs(root: &Path, layout: &Layout) -> Vec<PathBuf> {
    let mut below = layout.rules.iter().filter(|it| it.path != root && it.path.starts_with(root));
    match root.ends_with(".git") && below.all(|rule| rule.access == Access::Protected) {
        true => vec![root.join("modules"), root.join("worktrees")],
        false => Vec::new(),
    }
}

impl GuardedCall {
    fn join(
        &self,
        root: &Path,
        deadline: SystemTime,
        take: impl FnOnce() -> io::Result<(PathBuf, FolderRecord)>,
    ) -> io::Result<()> {
        let shared = {
            let mut watches = GUARDED_FOLDERS.lock();
            watches.retain(|_, watch| Arc::strong_count(watch) > 1);
            watches.entry(root.into()).or_default().clone()
        };
        let mut watch = shared.lock();
        match &mut watch.record {
            Some((file, record)) => extend(file, record, deadline)?,
            None => {
                let (file, mut record) = take()?;
                fs::write(&file, serde_json::to_vec(&record)?)?;
                record.swap.iter_mut().try_for_each(PointerSwap::begin)?;
                watch.record = Some((file, record));
            }
        }
        watch.calls += 1;
        self.watches.lock().get_or_insert_default().push(shared.clone());
        Ok(())
    }

    /// Undoes the forbidden changes, and returns a report of them. Blocks.
    pub fn close(&self) -> Option<String> {
        let watches = self.watches.lock().take()?;
        let (mut quarantine, mut outcomes) = (self.guard.quarantine(), Vec::new());
        for watch in watches {
            let mut watch = watch.lock();
            if let Some((_, record)) = &mut watch.record {
                // The command may have started late, after waiting for an image.
                record.deadline = record.deadline.max(SystemTime::now() + LATEST_END);
                outcomes.extend(undo::undo(record, &mut quarantine));
            }
            watch.calls -= 1;
            if watch.calls == 0
                && let Some((file, mut record)) = watch.record.take()
            {
                record.swap.iter_mut().for_each(PointerSwap::end);
                let _ = fs::remove_file(file);
                record.discard_copy_of_swapped();
            }
        }
        let report = self.guard.report(outcomes, &quarantine);
        self.guard.0.open_calls.send_modify(|count| *count -= 1);
        report
    }
}

impl Drop for GuardedCall {
    fn drop(&mut self) {
        if let Some(watches) = self.watches.lock().take() {
            let call = Self { guard: self.guard.clone(), watches: Mutex::new(Some(watches)) };
            std::thread::spawn(move || call.close());
        }
    }
}
