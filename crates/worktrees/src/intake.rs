//! Takes an agent's own commits from its private Git directory into the user's repository.
//!
//! They come as in a fetch from a stranger: in a pack, whose every object Git hashes and checks, and
//! whose every link must lead somewhere. If that fails, the files are still committed.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::path::Path;

use volery_sandbox::DraftFolder;
use volery_spec::secret_files::secrecy;
use volery_spec::text::{head, one_line};

use crate::disk::{is_folder, off_thread};
use crate::error::at;
use crate::git::{Git, fields, joined, name, path};
use crate::private_dir::{Handover, PrivateDir};
use crate::private_refs::PrivateState;
use crate::scratch_index::is_within;
use crate::{Error, Repo, Tree};

const KEPT_MESSAGE_BYTES: usize = 16 << 10;
/// The most stashes and branches that are named. That is enough to show what would be lost.
const MOST_NAMED: usize = 5;

/// What an agent has done with Git in the sandbox.
#[derive(Default)]
pub(crate) struct AgentHistory {
    /// `None` if the user has committed in the worktree since the last handover, and so has taken over.
    state: Option<PrivateState>,
    /// The newest commit of the user's that the work has taken in since the base.
    pub caught_up: Option<String>,
    /// If its commits were not taken: why, and their messages.
    pub refusal: String,
    /// Its `HEAD` and branch when they were read.
    seen: [Option<String>; 2],
}

impl AgentHistory {
    /// Whether a command that still runs has not committed since.
    pub fn is_current(&self, tree: &Tree) -> bool {
        PrivateDir::of(&tree.path).state().is_none_or(|it| [it.head, it.tip] == self.seen)
    }
}

/// Why the files in a worktree are not its work, so that only the agent's commits count.
#[derive(Clone, Copy)]
pub(crate) enum Hold {
    /// The operation of this name is half done.
    Unfinished(&'static str),
    /// The agent only looks at another commit, and has changed nothing there.
    Visiting,
    /// The agent has gone back behind the commit that it started from, and its files lack that work.
    Behind,
}

/// A stash or a branch that an agent made in the sandbox.
#[derive(Debug)]
pub struct SideWork {
    what: String,
    /// `None` if it cannot be read.
    pub commit: Option<String>,
}

impl fmt::Display for SideWork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.commit {
            Some(commit) => {
                write!(f, "{} that no merge takes (`git show {commit:.12}`)", self.what)
            }
            None => write!(f, "{} that cannot be read", self.what),
        }
    }
}

impl Repo {
    /// Puts the agent's new commits first in `commits`, which has the worktree's `HEAD` and branch.
    pub(crate) async fn take_history(
        &self,
        tree: &Tree,
        from_setup: &BTreeSet<&Path>,
        commits: &mut Vec<String>,
    ) -> Result<AgentHistory, Error> {
        let Some(state) = off_thread(&tree.path, |top| Ok(PrivateDir::of(top).state())).await?
        else {
            return Ok(AgentHistory::default());
        };
        let mut tips = Vec::new();
        for id in state.head.iter().chain(&state.tip).chain(&state.merging) {
            tips.extend((!tips.contains(id)).then(|| id.clone()));
        }
        let last = state.last.commit.clone();
        let is_in_charge =
            commits.iter().all(|it| [&last, &tree.base].contains(&it) || tips.contains(it));
        let mut history = AgentHistory {
            caught_up: self.caught_up(Some(&state.last)).await?,
            seen: [state.head.clone(), state.tip.clone()],
            state: is_in_charge.then_some(state),
            refusal: String::new(),
        };
        if tips.iter().all(|it| *it == last) {
            return Ok(history);
        }
        if let Some(refusal) = self.take_unless_refused(tree, from_setup, &tips).await? {
            return Ok(AgentHistory { refusal, ..history });
        }
        // If the agent has amended or dropped the last commit that it was given, so does the branch.
        commits.retain(|it| *it != last && !tips.contains(it));
        let shared = self.git(["merge-base", self.target()]).args(&tips).line().await.ok();
        history.caught_up = match shared {
            Some(shared) if !self.contains(&tree.base, &shared).await? => Some(shared),
            _ => None,
        };
        commits.splice(..0, tips);
        Ok(history)
    }

    pub(crate) async fn caught_up(&self, last: Option<&Handover>) -> Result<Option<String>, Error> {
        match last.and_then(|it| it.caught_up.as_ref()) {
            Some(commit) => self.find(commit).await,
            None => Ok(None),
        }
    }

    /// Decides whether the files, whose tree is `content`, are left out. If so, it also takes from
    /// `commits` those that are no part of the work.
    pub(crate) async fn hold(
        &self,
        history: &AgentHistory,
        commits: &mut Vec<String>,
        content: &str,
    ) -> Result<Option<Hold>, Error> {
        let Some(state) = &history.state else { return Ok(None) };
        if state.is_rebasing {
            return Ok(Some(Hold::Unfinished("rebase")));
        }
        let newest = commits[0].clone();
        if let Some(operation) = state.stopped {
            let patch = self.git(["diff-tree", "-p", "-U0", "--no-ext-diff", "--no-textconv"]);
            let patch = patch.args([&newest, content]).bytes().await?;
            if !patch.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"+<<<<<<< ")) {
                return Ok(None);
            }
            commits.retain(|it| *it == newest || !state.merging.contains(it));
            return Ok(Some(Hold::Unfinished(operation)));
        }
        let is_elsewhere = !state.is_on_branch && state.head.as_ref() == Some(&newest);
        let Some(tip) = state.tip.as_ref().filter(|it| is_elsewhere && commits[1..].contains(it))
        else {
            return Ok(None);
        };
        let own = self.git(["rev-list", "-1", &newest, "--not", tip, "--branches", "--remotes"]);
        if self.content_of(&newest).await? != content
            || !own.args(["--tags"]).line().await?.is_empty()
        {
            return Ok(None);
        }
        commits.remove(0);
        Ok(Some(Hold::Visiting))
    }

    /// Those of `others` that neither `commits` nor the user's refs contain.
    pub(crate) async fn take_side_work(
        &self,
        tree: &Tree,
        others: Vec<(String, String)>,
        commits: &[String],
    ) -> Result<Vec<SideWork>, Error> {
        let (staged, mut found) = (self.stage(tree).await?, Vec::new());
        for (what, id) in others {
            let own = self.git_on(&staged).args(["rev-list", "-1", &id, "--not"]).args(commits);
            let own = own.args(["--branches", "--remotes", "--tags", "--"]).line().await;
            if own.is_ok_and(|it| it.is_empty()) {
                continue;
            }
            let taken = self.take(tree, &staged, std::slice::from_ref(&id)).await;
            found.push(SideWork { what, commit: taken.is_ok().then_some(id) });
            if found.len() == MOST_NAMED {
                break;
            }
        }
        Ok(found)
    }

    /// Returns the words for a commit message if the commits cannot be taken.
    async fn take_unless_refused(
        &self,
        tree: &Tree,
        from_setup: &BTreeSet<&Path>,
        tips: &[String],
    ) -> Result<Option<String>, Error> {
        let staged = self.stage(tree).await?;
        let new = |options: &[&str]| {
            let listing = self.git_on(&staged).args(["rev-list"]).args(options).args(tips);
            listing.args(["--not", &tree.base, "--branches", "--remotes", "--"]).bytes()
        };
        let taken = async {
            match self.forbidden_file(tree, &staged, new(&[]).await?, from_setup).await? {
                Some(file) => Ok(Some(format!("they add {file:?}, which is never committed"))),
                None => self.take(tree, &staged, tips).await.map(|()| None),
            }
        };
        let why = match taken.await {
            Ok(None) => return Ok(None),
            Ok(Some(why)) => why,
            Err(Error::Git { message, .. }) => {
                format!("Git refused them ({})", one_line(&message, 200))
            }
            Err(other) => return Err(other),
        };
        let messages = new(&["--reverse", "--no-commit-header", "--format=%B"]).await;
        let messages = name(&messages.unwrap_or_default());
        let messages = head(&messages, KEPT_MESSAGE_BYTES);
        Ok(Some(format!(
            "This takes the place of the agent's own commits, since {why}.\n\n{messages}"
        )))
    }

    /// A file that one of the commits adds, and that the setup made or that is secret and ignored.
    /// Only `git add --force` takes one.
    async fn forbidden_file(
        &self,
        tree: &Tree,
        staged: &DraftFolder,
        commits: Vec<u8>,
        from_setup: &BTreeSet<&Path>,
    ) -> Result<Option<String>, Error> {
        let listing =
            self.git_on(staged).args(["diff-tree", "--stdin", "-r", "-c", "--root", "-z"]);
        let listing =
            listing.args(["--no-commit-id", "--name-only", "--no-renames", "--diff-filter=A"]);
        let added = listing.input(commits).bytes().await?;
        if let Some(file) = fields(&added).find(|file| is_within(file, from_setup)) {
            return Ok(Some(name(file)));
        }
        let secrets = fields(&added).filter(|file| secrecy(path(file)).is_some());
        // With `./`, no name is read as a pathspec's magic.
        let secrets: Vec<_> = secrets.map(|file| [b"./", file].concat()).collect();
        if secrets.is_empty() || !is_folder(&tree.path) {
            return Ok(None);
        }
        let asking = self.git_in(&tree.path).args(["check-ignore", "--no-index", "-z", "--stdin"]);
        let (_, ignored) = asking.input(joined(secrets.iter().map(Vec::as_slice))).answer().await?;
        Ok(fields(&ignored).next().map(|file| name(file.strip_prefix(b"./").unwrap_or(file))))
    }

    async fn stage(&self, tree: &Tree) -> Result<DraftFolder, Error> {
        let users = self.common_dir.join("objects");
        off_thread(&tree.path, move |top| PrivateDir::of(top).stage_objects(&users)).await
    }

    /// The user's repository and settings, with the staged objects as well.
    fn git_on(&self, staged: &DraftFolder) -> Git {
        self.git([]).objects(staged.path())
    }

    async fn take(&self, tree: &Tree, staged: &DraftFolder, tips: &[String]) -> Result<(), Error> {
        let pack = staged.path().join("outgoing");
        let packing = self.git_on(staged).args(["pack-objects", "-q", "--revs", "--stdout"]);
        let packing = packing.args(["--local", "--non-empty", "--missing=allow-promisor"]);
        let wanted = format!("{}\n^{}\n", tips.join("\n"), tree.base);
        packing.input(wanted.into()).writing(File::create(&pack).map_err(at(&pack))?).run().await?;

        let large_files = self.common_dir.join("lfs/objects");
        off_thread(&tree.path, move |top| PrivateDir::of(top).copy_large_files(&large_files))
            .await?;
        if pack.metadata().map_err(at(&pack))?.len() > 0 {
            let checking = self.git(["index-pack", "--stdin", "--strict"]);
            checking.reading(File::open(&pack).map_err(at(&pack))?).uninterrupted().run().await?;
        }
        // A forged object has arrived under its true name, and not under the one that was asked for.
        for tip in tips {
            if self.find(tip).await?.as_ref() != Some(tip) {
                let message = format!("{tip} is not a commit");
                return Err(Error::Git { verb: "index-pack".into(), message });
            }
        }
        Ok(())
    }
}
