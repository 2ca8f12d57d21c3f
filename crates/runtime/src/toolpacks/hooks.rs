//! Runs scheduler hooks: soon after something has happened, and on a slow tick. A project with no
//! hook has no tick.

use std::sync::Arc;

use serde_json::Value;
use tokio::task::JoinSet;
use volery_core::{EventKind, Input, Party, Timestamp};
use volery_spec::text::one_line;
use volery_tools::Secrets;

use super::bridge::{HandlerKind, PackBridge};
use super::failure::PackFailure;
use super::pack::Pack;
use crate::committer::Committer;
use crate::handle::Handle;
use crate::sink::Sink;

/// The pause between runs: after a new event, with no event, and the longest after failures.
const SOONEST_MS: u64 = 500;
const TICK_MS: u64 = 10_000;
const LONGEST_BACKOFF_MS: u64 = 600_000;

#[derive(Default)]
pub(crate) struct PackHooks {
    hooks: Vec<HookState>,
    running: JoinSet<()>,
}

struct HookState {
    pack: Arc<Pack>,
    is_running: bool,
    /// An event has come since the last run began.
    has_new_events: bool,
    last_end: Timestamp,
    /// Failures in a row.
    failures: u32,
    last_reported: Option<String>,
}

/// How a run ended. `Ok` says whether the module turned out to have a hook.
pub(crate) struct HookOutcome {
    pack: String,
    outcome: Result<bool, PackFailure>,
}

impl HookState {
    fn due(&self) -> Option<Timestamp> {
        let pause = match self.failures {
            0 if self.has_new_events => SOONEST_MS,
            failures => (TICK_MS << failures.min(16)).min(LONGEST_BACKOFF_MS),
        };
        (!self.is_running).then(|| self.last_end.plus(pause))
    }
}

impl PackHooks {
    /// Switches to a new configuration's packs. A hook of the old ones that is running may finish.
    pub fn follow(&mut self, packs: &[Arc<Pack>]) {
        let old = std::mem::take(&mut self.hooks);
        let hook = |pack: &Arc<Pack>| HookState {
            is_running: old
                .iter()
                .any(|it| it.is_running && it.pack.manifest.id == pack.manifest.id),
            pack: pack.clone(),
            has_new_events: true,
            last_end: Timestamp::default(),
            failures: 0,
            last_reported: None,
        };
        self.hooks = packs.iter().filter(|pack| pack.manifest.may_have_hook).map(hook).collect();
    }

    pub fn notice(&mut self, event: &EventKind) {
        let is_relevant = match event {
            // A pack's own messages would keep its hook running.
            EventKind::MessageCreated(message) => !matches!(message.from, Party::Monitor(_)),
            EventKind::StatusChanged { .. } | EventKind::Resumed => true,
            other => other.ends().is_some(),
        };
        self.hooks.iter_mut().for_each(|hook| hook.has_new_events |= is_relevant);
    }

    pub fn due(&self, committer: &Committer) -> Option<Timestamp> {
        self.hooks
            .iter()
            .filter_map(HookState::due)
            .min()
            .filter(|_| committer.project().runs_pack_hooks())
    }

    /// Whether a working hook has yet to run on the latest events.
    pub fn is_behind(&self, committer: &Committer) -> bool {
        committer.project().runs_pack_hooks()
            && self
                .hooks
                .iter()
                .any(|hook| hook.failures == 0 && (hook.has_new_events || hook.is_running))
    }

    /// To be called after a commit, since hooks read the journal.
    pub fn start_due(
        &mut self,
        committer: &Committer,
        secrets: &Arc<Secrets>,
        host: &Handle,
        hook_outcomes: &Sink<HookOutcome>,
    ) {
        while self.running.try_join_next().is_some() {}
        let is_due = |hook: &&mut HookState| {
            committer.project().runs_pack_hooks()
                && hook.due().is_some_and(|due| due <= volery_project::now())
        };
        for hook in self.hooks.iter_mut().filter(is_due) {
            (hook.is_running, hook.has_new_events) = (true, false);
            let bridge = PackBridge::new(
                hook.pack.clone(),
                secrets.clone(),
                HandlerKind::Hook,
                Arc::new(host.clone()),
            );
            let hook_outcomes = hook_outcomes.clone();
            self.running.spawn(async move {
                let ran = bridge.run_controller("", Value::Null).await;
                let (pack, outcome) = (bridge.pack.manifest.id.clone(), ran.map(|it| it == true));
                hook_outcomes.send(HookOutcome { pack, outcome });
            });
        }
    }

    pub fn ended(&mut self, HookOutcome { pack, outcome }: HookOutcome, committer: &mut Committer) {
        self.hooks.retain(|hook| hook.pack.manifest.id != pack || !matches!(outcome, Ok(false)));
        let Some(hook) = self.hooks.iter_mut().find(|hook| hook.pack.manifest.id == pack) else {
            return;
        };
        (hook.is_running, hook.last_end) = (false, volery_project::now());
        hook.failures = if outcome.is_ok() { 0 } else { hook.failures.saturating_add(1) };
        let Err(why) = outcome else { return };
        let why = one_line(&committer.masked(why.to_string()), 1_000);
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
