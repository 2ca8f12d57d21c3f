//! Hot reload: noticing that the configuration's files have changed, and loading them again.

use std::collections::BTreeSet;
use std::sync::Arc;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use volery_config::CONFIG_FOLDERS;
use volery_core::{Content, Input, Timestamp};
use volery_project::trust::{self, Work};
use volery_project::{Error, Origin};

use crate::committer::Committer;
use crate::config_stamp::ConfigStamp;
use crate::sink::Sink;

pub(crate) struct Reloader {
    changes: Sink<()>,
    /// As of the last load.
    pub stamp: ConfigStamp,
    /// Whether edits apply while it runs, which needs a config folder.
    is_hot: bool,
    /// `None` if the system refused a file watcher.
    watcher: Option<RecommendedWatcher>,
    has_reported_no_watcher: bool,
    /// When the files will have been still for long enough.
    pub due: Option<Timestamp>,
    /// Errors are reported once, however often the same files are loaded.
    last_errors: Option<String>,
}

impl Reloader {
    pub fn new(committer: &mut Committer, changes: Sink<()>) -> Result<Self, Error> {
        let mut reloader = Self {
            changes,
            stamp: ConfigStamp::default(),
            is_hot: false,
            watcher: None,
            has_reported_no_watcher: false,
            due: None,
            last_errors: None,
        };
        reloader.follow(committer)?;
        Ok(reloader)
    }

    /// Takes up the files that the project is now made of.
    pub fn follow(&mut self, committer: &mut Committer) -> Result<(), Error> {
        let Origin { root, sources, .. } = committer.dir().origin()?;
        let paths = volery_config::watched(&root, &sources);
        // Renewing the stamp of the same files would hide an edit that has not been loaded.
        if *self.stamp.paths != paths {
            self.stamp = ConfigStamp::of(paths.into());
        }
        let folders = CONFIG_FOLDERS.map(|name| root.join(name));
        self.is_hot = committer.project().spec().watch.enabled
            && folders.iter().any(|folder| folder.is_dir());
        if !self.is_hot {
            self.watcher = None;
        } else if let Err(error) = self.watch()
            && !std::mem::replace(&mut self.has_reported_no_watcher, true)
        {
            committer.decide(Input::Notice(format!("cannot watch the config folder, so edits apply only with your next message: {error}")))?;
        }
        Ok(())
    }

    fn watch(&mut self) -> notify::Result<()> {
        let changes = self.changes.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            // Loading the files reads them, which must not count.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                changes.send(());
            }
        };
        let watcher = match self.watcher.take() {
            Some(watcher) => self.watcher.insert(watcher),
            None => self.watcher.insert(notify::recommended_watcher(on_event)?),
        };
        // What does not exist yet, or is replaced by a rename, shows only in the folder above it.
        let places = self.stamp.paths.iter().flat_map(|path| path.ancestors().take(2));
        let folders: BTreeSet<_> = places.filter(|path| path.is_dir()).collect();
        folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))
    }

    /// Whether the config folder is followed, and has changed since the last load.
    pub fn is_stale(&self) -> bool {
        self.is_hot && self.stamp.has_changed()
    }

    /// A broken or untrusted edit keeps the old configuration.
    pub fn reload(&mut self, committer: &mut Committer) -> Result<(), Error> {
        self.due = None;
        let origin = committer.dir().origin()?;
        let before = self.stamp.renewed();
        let source = origin.source(committer.dir().name());
        let loaded = volery_config::load_or_default(&source, &volery_config::variable);
        let loaded = loaded.map_err(|errors| errors.to_string()).and_then(|loaded| {
            // What an agent may have written becomes an approval, which asks for the same trust.
            if !committer.project().is_config_suspect()
                && loaded.spec != **committer.project().spec()
            {
                trust::check(&loaded, origin.file.as_deref(), Work::Agents)
                    .map_err(|error| error.to_string())?;
            }
            Ok(loaded)
        });
        match loaded {
            Ok(loaded) => {
                self.last_errors = None;
                committer.dir().home().register(
                    committer.dir().name(),
                    &Origin { sources: loaded.sources, ..origin },
                )?;
                if committer.reconfigure(Arc::new(loaded.spec))? && !loaded.notices.is_empty() {
                    committer.decide(Input::Notice(loaded.notices.to_string()))?;
                }
            }
            Err(errors) => {
                if self.last_errors.replace(errors.clone()).as_ref() != Some(&errors) {
                    let errors = committer.keep(Content::Text(errors));
                    committer.decide(Input::ConfigRejected(errors))?;
                }
            }
        }
        self.stamp = before.clone();
        self.follow(committer)?;
        // An edit during the load may not be part of it.
        if before.has_changed() {
            self.stamp = before;
        }
        Ok(())
    }
}
