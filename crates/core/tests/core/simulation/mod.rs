//! A seeded team of erratic agents and users. At every commit the run is forked and the host is
//! killed three ways; each fork must recover, run dry and keep every invariant.

mod audit;
mod chance;
mod disk;
mod host;
mod landing;
mod month;
mod task_audit;
mod tasks;
mod turns;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use volery_core::*;
use volery_spec::Spec;

use self::audit::Audit;
use self::disk::Disk;
use self::host::{Host, World};
use crate::harness::spec;

const COMMITS: usize = 110;
const BUDGET: f64 = 20.0;

#[derive(Clone, Copy)]
struct Setup {
    slots: usize,
    /// With tasks, teams, worktrees and coding CLIs.
    has_tasks: bool,
    /// The CLIs' model calls pass the proxy, and so the budget binds them.
    is_proxied: bool,
}

impl Setup {
    fn config(self, variant: bool, usd: f64) -> Arc<Spec> {
        let rule =
            json!({"id": "r", "agent": "a", "initial_delay_ms": 5000, "repeat_delay_ms": 50_000});
        let monitor = json!({"enabled": true, "rules": [rule]});
        let mut agents = json!({"mute": {"tools": ["file.*"]}, "a": {"model": "either", "subagents": ["b"]}, "pm": {"subagents": ["a", "b"]}});
        if self.has_tasks {
            agents["b"] = json!({"agent_kind": "codex", "workspace": "worktree"});
            agents["mute"]["agent_kind"] = json!(if variant { "codex" } else { "builtin" });
        }
        spec(json!({
            "agents": agents,
            "backend": {"runner": {"models": {"presets": {"either": {"model_list": ["x", "y"]}}}}},
            "permissions": {"ask": if variant { ["execute", "messages.send"] } else { ["write_file", "read_file"] }, "answer_within": if variant { "5s" } else { "0" }},
            "limits": {"concurrent_activations": self.slots, "usd": usd, "window": "0", "max_wait": "20s", "hops_without_progress": 3, "max_depth": 2, "max_subagents": 5},
            "scheduler": {
                "max_signals_per_activation": 3,
                "failed_nudge": {"enabled": true},
                "all_quiet_nudge": {"enabled": variant},
                "quiet_agent_monitor": monitor,
                "failed_agent_monitor": monitor,
            },
        }))
    }
}

fn simulate(seed: u64, setup: Setup) -> BTreeSet<String> {
    let world = World {
        setup,
        rng: Rng::with_seed(seed),
        now: Timestamp(0),
        last_reply: ContentId(0),
        disk: Disk::default(),
        audit: Audit::default(),
    };
    let mut host = Host::start(world);
    let mut replica = Project::default();
    let mut seen = BTreeSet::new();
    let mut opening = vec![
        Input::HostStarted,
        Input::Run { message: None },
        Input::Configure(setup.config(seed.is_multiple_of(2), BUDGET)),
    ];
    for _ in 0..COMMITS {
        let input = opening.pop().or_else(|| host.estimate()).unwrap_or_else(|| host.anything());
        let before = host.world.clone();
        let decided = host.commit(&input);
        assert_eq!(
            before.disk.open().apply(before.now, &input),
            decided,
            "a reopened project decides otherwise"
        );
        let Ok(decision) = decided else { continue };
        opening.extend(host::booking(&decision));
        let journalled = serde_json::from_str(&serde_json::to_string(&input).unwrap()).unwrap();
        assert_eq!(
            replica.apply(before.now, &journalled).as_ref(),
            Ok(&decision),
            "a replay decides otherwise"
        );

        let committed = host.world.clone();
        host.facts(&decision.effects);
        // Killed before the commit, between the commit and its effects, and with the effects under way.
        for world in [before, committed, host.world.clone()]
            .into_iter()
            .filter(|world| world.disk.head.hosted)
        {
            seen.extend(Host::recover(world).seen);
        }
    }
    seen
}

/// Returns the kinds of thing that happened.
#[expect(clippy::print_stdout, reason = "a failure must name its seed")]
fn simulate_all(seeds: u64, setup: impl Fn(u64) -> Setup) -> BTreeSet<String> {
    let seeds =
        std::env::var("VOLERY_SIMULATION_SEEDS").map_or(seeds, |count| count.parse().unwrap());
    let seeds = (0..seeds).inspect(|seed| println!("seed {seed}"));
    seeds.flat_map(|seed| simulate(seed, setup(seed))).collect()
}

#[test]
fn a_kill_at_any_commit_loses_nothing_and_repeats_nothing() {
    let seen = simulate_all(24, |_| Setup { slots: 2, has_tasks: false, is_proxied: false });
    let expected = [
        "Denied",
        "Done",
        "HopsWithoutProgress",
        "Interrupted",
        "Joined",
        "NotStarted",
        "Refused",
        "RepeatedCalls",
        "Sent",
        "Submitted",
        "Unanswered",
        "Unknown",
        "Usd",
        "Waiting",
    ];
    assert_eq!(Vec::from_iter(seen), expected);
}

#[test]
fn after_a_kill_at_any_commit_every_task_ends_once_or_needs_a_person() {
    let seen = simulate_all(15, |seed| Setup {
        slots: 1 + seed as usize % 3,
        has_tasks: true,
        is_proxied: false,
    });
    let expected = "Checked(false) Checked(true) Crashed Forgotten Limited NotHeard Ruled TaskBlocked \
                    TaskCancelled TaskCompleted TaskFailed TaskTimedOut TeamCompleted Usd";
    let missed: Vec<&str> = expected.split(' ').filter(|kind| !seen.contains(*kind)).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn clis_behind_the_proxy_never_pass_the_budget_whenever_the_host_is_killed() {
    let slots = |seed| 2 + seed as usize % 3;
    let seen =
        simulate_all(8, |seed| Setup { slots: slots(seed), has_tasks: true, is_proxied: true });
    let expected = ["CallFinished", "CallsLost", "TaskCompleted", "Usd"];
    assert_eq!(Vec::from_iter(expected.into_iter().filter(|kind| !seen.contains(*kind))), [""; 0]);
}
