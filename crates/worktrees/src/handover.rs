//! What a private Git directory gets from the user's repository.
//!
//! The directory is made when a command first needs it, so a worktree that runs none pays nothing,
//! and one from an earlier version gets it too. A command can damage the directory so that writing
//! there fails. That harms only its own Git, and so is no error.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use crate::disk::{SetupRecord, head_of, off_thread, read_plain};
use crate::git::name;
use crate::habits::ignore_line;
use crate::private_dir::{Handover, PrivateDir};
use crate::private_objects::alternates;
use crate::private_refs::Refs;
use crate::scratch_index::ScratchIndex;
use crate::{Error, Repo, Tree};

const REF_PLACES: [&str; 6] = [
    "packed-refs",
    "refs/heads",
    "refs/heads/volery",
    "refs/remotes/origin",
    "refs/tags",
    "reftable",
];

pub(crate) type RefsStamp = Vec<Option<SystemTime>>;

impl Repo {
    /// Makes the worktree's private directory, or gives it what is new in the user's repository.
    /// `config` is for a new one.
    pub(crate) async fn refresh_private_dir(
        &self,
        tree: &Tree,
        config: String,
    ) -> Result<PrivateDir, Error> {
        let _only_writer = SetupRecord::lock(&tree.path).await?;
        let registration = self.registration(&tree.path).await?;
        let head = registration.as_deref().map_or_else(|| tree.reference(), head_of);
        let (head, listing) = tokio::try_join!(self.find(&head), self.list_refs())?;
        let from_setup = SetupRecord::read(&tree.path).await?.map(|it| it.from_setup);

        let (common, own_ref) = (self.common_dir.clone(), tree.reference());
        let (private, state) = off_thread(&tree.path, move |top| {
            let private = PrivateDir::of(top);
            private.make_folders()?;
            let state = private.state().filter(|_| private.has("HEAD"));
            let (refs, symbolic) = parse_refs(&listing, &own_ref);
            if state.is_none() {
                let _ = private.initialise(&config);
                for (name, target) in symbolic {
                    let _ = private.put(name, format!("ref: {target}\n").as_bytes());
                }
            }
            let _ = private.give_refs(refs);
            copy_repository_files(&private, &common, &from_setup.unwrap_or_default());
            Ok((private, state))
        })
        .await?;

        // The user may have committed in the worktree. If the agent has too, the next commit joins both.
        let is_behind = |head: &String| {
            state.as_ref().is_none_or(|it| it.is_untouched() && it.last.commit != *head)
        };
        if let Some(head) = head.filter(is_behind) {
            let git_dir = registration.as_deref().unwrap_or(&self.own_dir);
            let scratch = ScratchIndex::new(|| self.git_in(&tree.path), git_dir).await?;
            scratch.reset(&head).await?;
            let caught_up = state.and_then(|it| it.last.caught_up);
            let handover = Handover { commit: head, reference: tree.reference(), caught_up };
            check_out(&tree.path, handover, &scratch.index()).await?;
        }
        Ok(private)
    }

    /// The part of [`Self::refresh_private_dir`] that is safe while the agent is at work.
    pub(crate) async fn refresh_private_refs(&self, tree: &Tree) -> Result<(), Error> {
        let _only_writer = SetupRecord::lock(&tree.path).await?;
        let refs = parse_refs(&self.list_refs().await?, &tree.reference()).0;
        off_thread(&tree.path, |top| PrivateDir::of(top).give_refs(refs)).await
    }

    /// Changes when a ref in one of the usual places does, and costs no process.
    pub(crate) fn refs_stamp(&self, tree: &Tree) -> RefsStamp {
        let own = tree.reference();
        let beside = own.rsplit_once('/').map(|(folder, _)| folder);
        let changed =
            |place| self.common_dir.join(place).metadata().and_then(|it| it.modified()).ok();
        REF_PLACES.into_iter().chain(beside).map(changed).collect()
    }

    async fn list_refs(&self) -> Result<String, Error> {
        let format = "--format=%(objectname) %(refname) %(symref)";
        self.git(["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"]).line().await
    }

    /// Tells the private directory, if there is one, that the branch is at `commit` now. `index`
    /// describes that commit.
    pub(crate) async fn hand_over(
        &self,
        tree: &Tree,
        commit: &str,
        caught_up: Option<&str>,
        index: &Path,
    ) -> Result<(), Error> {
        match PrivateDir::of(&tree.path).last_handover() {
            Some(_) => check_out(&tree.path, handover(tree, commit, caught_up), index).await,
            None => Ok(()),
        }
    }

    /// As [`Self::hand_over`], but leaves the agent's Git as it is.
    pub(crate) async fn note_handover(
        &self,
        tree: &Tree,
        commit: &str,
        caught_up: Option<&str>,
    ) -> Result<(), Error> {
        let handover = handover(tree, commit, caught_up);
        off_thread(&tree.path, move |top| {
            let private = PrivateDir::of(top);
            let Some(Handover { reference, .. }) = private.last_handover() else { return Ok(()) };
            private.note(&Handover { reference, ..handover })
        })
        .await
    }
}

fn handover(tree: &Tree, commit: &str, caught_up: Option<&str>) -> Handover {
    let caught_up = caught_up.map(Into::into);
    Handover { commit: commit.into(), reference: tree.reference(), caught_up }
}

/// The note comes last. Until it is written the new commit counts as the agent's, which loses nothing.
async fn check_out(worktree: &Path, handover: Handover, index: &Path) -> Result<(), Error> {
    let index = index.to_owned();
    off_thread(worktree, move |top| {
        let private = PrivateDir::of(top);
        private.check_out(&handover, &index).map_or(Ok(()), |()| private.note(&handover))
    })
    .await
}

/// All refs but the worktree's `own`, and the symbolic ones with their targets.
fn parse_refs<'a>(listing: &'a str, own: &str) -> (Refs, Vec<(&'a str, &'a str)>) {
    let (mut refs, mut symbolic) = (Refs::new(), Vec::new());
    for mut words in listing.lines().map(|line| line.split(' ')) {
        let Some((id, name)) = words.next().zip(words.next()) else { continue };
        refs.insert(name.into(), id.into());
        symbolic.extend(words.next().filter(|it| !it.is_empty()).map(|target| (name, target)));
    }
    refs.remove(own);
    (refs, symbolic)
}

fn copy_repository_files(private: &PrivateDir, common: &Path, from_setup: &[Vec<u8>]) {
    let objects = common.join("objects");
    let objects = objects.canonicalize().unwrap_or(objects);
    let _ = private.put("objects/info/alternates", &alternates(&objects));

    let mut excluded = read_plain(&common.join("info/exclude")).unwrap_or_default();
    excluded.extend(from_setup.iter().flat_map(|path| ignore_line(path)));
    let _ = private.put("info/exclude", &excluded);
    let _ =
        read_plain(&common.join("info/attributes")).map(|it| private.put("info/attributes", &it));

    // The agent's own fetches may have cut the history too.
    let theirs = read_plain(&common.join("shallow")).unwrap_or_default();
    let cuts = format!("{}\n{}", name(&theirs), private.read("shallow").unwrap_or_default());
    let cuts: BTreeSet<_> = cuts.split_whitespace().map(|id| format!("{id}\n")).collect();
    if !theirs.is_empty() {
        let _ = private.put("shallow", cuts.into_iter().collect::<String>().as_bytes());
    }
}
