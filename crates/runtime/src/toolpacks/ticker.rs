//! Runs scheduler hooks: soon after something has happened, and on a slow tick. A project with no
//! hook has no tick.

use std::sync::Arc;

use serde_json::Value;
use tokio::task::JoinSet;
use volery_core::{EventKind, Input, Party, Timestamp};
use volery_spec::text::one_line;
use volery_tools::Secrets;

use super::controller::Role;
use super::{Bridge, Pack};
use crate::committer::Committer;
use crate::handle::Handle;
use crate::sink::Sink;

/// From the end of one run to the start of the next: with news, with none, and at most after failures.
const SOONEST_MS: u64 = 500;
const TICK_MS: u64 = 10_000;
const LONGEST_BACKOFF_MS: u64 = 600_000;

#[derive(Default)]
pub(crate) struct Ticker {
    hooks: Vec<Hook>,
    running: JoinSet<()>,
}

struct Hook {
    pack: Arc<Pack>,
    is_running: bool,
    /// Something has happened that no run has begun after.
    has_news: bool,
    last_end: Timestamp,
    /// In a row.
    failures: u32,
    last_reported: Option<String>,
}

/// How a run ended: with whether the module turned out to have a hook, or with an error.
pub(crate) struct Tick {
    pack: String,
    outcome: Result<bool, String>,
}

impl Hook {
    fn due(&self) -> Option<Timestamp> {
        let pause = match self.failures {
            0 if self.has_news => SOONEST_MS,
            failures => (TICK_MS << failures.min(16)).min(LONGEST_BACKOFF_MS),
        };
        (!self.is_running).then(|| self.last_end.plus(pause))
    }
}

impl Ticker {
    /// Takes up a new configuration's packs. A run of an old one is let finish.
    pub fn follow(&mut self, packs: &[Arc<Pack>]) {
        let old = std::mem::take(&mut self.hooks);
        let hook = |pack: &Arc<Pack>| Hook {
            is_running: old
                .iter()
                .any(|it| it.is_running && it.pack.manifest.id == pack.manifest.id),
            pack: pack.clone(),
            has_news: true,
            last_end: Timestamp::default(),
            failures: 0,
            last_reported: None,
        };
        self.hooks = packs.iter().filter(|pack| pack.manifest.may_have_hook).map(hook).collect();
    }

    pub fn notice(&mut self, event: &EventKind) {
        let is_news = match event {
            // A pack's own messages would keep its hook running.
            EventKind::MessageCreated(message) => !matches!(message.from, Party::Monitor(_)),
            EventKind::StatusChanged { .. } | EventKind::Resumed => true,
            other => other.ends().is_some(),
        };
        self.hooks.iter_mut().for_each(|hook| hook.has_news |= is_news);
    }

    pub fn due(&self, committer: &Committer) -> Option<Timestamp> {
        self.hooks
            .iter()
            .filter_map(Hook::due)
            .min()
            .filter(|_| committer.project().runs_pack_hooks())
    }

    /// Whether a hook that works has yet to answer the latest news.
    pub fn is_behind(&self, committer: &Committer) -> bool {
        committer.project().runs_pack_hooks()
            && self
                .hooks
                .iter()
                .any(|hook| hook.failures == 0 && (hook.has_news || hook.is_running))
    }

    /// To be called after a commit, since hooks read the journal.
    pub fn start_due(
        &mut self,
        committer: &Committer,
        secrets: &Arc<Secrets>,
        host: &Handle,
        ticks: &Sink<Tick>,
    ) {
        while self.running.try_join_next().is_some() {}
        let is_due = |hook: &&mut Hook| {
            committer.project().runs_pack_hooks()
                && hook.due().is_some_and(|due| due <= volery_project::now())
        };
        for hook in self.hooks.iter_mut().filter(is_due) {
            (hook.is_running, hook.has_news) = (true, false);
            let bridge =
                Bridge::new(hook.pack.clone(), secrets.clone(), Role::Hook, Arc::new(host.clone()));
            let ticks = ticks.clone();
            self.running.spawn(async move {
                let ran = bridge.run_controller("", Value::Null).await;
                let (pack, outcome) = (bridge.pack.manifest.id.clone(), ran.map(|it| it == true));
                ticks.send(Tick { pack, outcome });
            });
        }
    }

    pub fn ended(&mut self, Tick { pack, outcome }: Tick, committer: &mut Committer) {
        self.hooks.retain(|hook| hook.pack.manifest.id != pack || outcome != Ok(false));
        let Some(hook) = self.hooks.iter_mut().find(|hook| hook.pack.manifest.id == pack) else {
            return;
        };
        (hook.is_running, hook.last_end) = (false, volery_project::now());
        hook.failures = if outcome.is_ok() { 0 } else { hook.failures.saturating_add(1) };
        let Err(why) = outcome else { return };
        let why = one_line(&committer.masked(why), 1_000);
        if hook.failures == 1 && hook.last_reported.replace(why.clone()).as_ref() != Some(&why) {
            let _ = committer.decide(Input::Notice(format!(
                "the scheduler hook of `{pack}` failed, and runs less often until it works: {why}"
            )));
        }
    }

    pub async fn stop(&mut self) {
        self.running.shutdown().await;
    }
}
