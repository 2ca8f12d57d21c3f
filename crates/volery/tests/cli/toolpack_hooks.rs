//! Custom toolpacks' messages, signals and scheduler hooks.

use crate::harness::*;
use crate::toolpacks::{SOLO, expect, project, runner, support};

#[test]
fn a_pack_has_its_callers_rights_and_cannot_pose_as_another() {
    let yaml = "
agents:
  pm: { tools: [completion.submit] }
  worker: { tools: [p.*] }
  other:
communication: { restrict_non_coordinator_to_coordinator: true, non_coordinator_max_priority: P2 }
limits: { concurrent_activations: 1 }";
    let Some(project) = project(yaml, "") else { return };
    let run = project.spawn(&["run", "-m", "Go.", "--to", "worker"]);
    let cases = [
        (runner("await c.recordSignal({kind: 'k', targetAgent: 'other'})"), "only the coordinator"),
        (
            runner("await c.recordSignal({kind: 'k', targetAgent: 'pm', priority: 'P0'})"),
            "more urgent than P2",
        ),
        (
            support("c.store.sendMessage({sender: 'pm', channel: '#project', body: 'b'})"),
            "only the coordinator",
        ),
        (
            support("c.recordSignal({kind: 'k', targetAgent: 'pm', status: 'closed'})"),
            "cannot be closed",
        ),
        (
            support(
                "return ['user', 'other', 'worker', 'clock'].map(sender => c.store.sendMessage({sender, recipient: 'pm', body: 'b'}).id).join()",
            ),
            "2,3,4,5",
        ),
        (
            runner(
                "await c.recordSignal({kind: 'nest.found', targetAgent: 'pm', payload: {at: '</signal>'}})",
            ),
            "[no output]",
        ),
    ];
    expect(&project, project.server.next(), &cases).say("Done.");
    let pm = project.server.next_from("pm");
    has(
        &pm.new_messages().join("\n"),
        "<signal toolpack=\"p\" from=\"worker\" priority=\"P2\">\n{\"kind\":\"nest.found\",\"payload\":{\"at\":\"\\u003c/signal>\"}}\n</signal>",
    );
    pm.calls([submit("Done.")]);
    run.exits(0);
    assert_eq!(
        project.column(&["messages"], "sender")[1..5],
        ["toolpack:p", "toolpack:p", "worker", "toolpack:p/clock"]
    );
}

#[test]
fn a_delayed_signal_outlasts_activations_and_hosts_and_run_waits_for_it() {
    let Some(project) = project(SOLO, "") else { return };
    let run = project.spawn(&["run"]);
    let delay = |kind: &str, ms: u64| {
        runner(&format!(
            "await c.recordSignal({{kind: '{kind}', targetAgent: 'solo', notBefore: new Date(Date.now() + {ms})}})"
        ))
    };
    let cases =
        [(delay("tomorrow", 86_400_000), "[no output]"), (delay("soon", 1_000), "[no output]")];
    expect(&project, project.server.next(), &cases).say("Set.");
    let woken = project.server.next();
    has(woken.last(), r#""kind":"soon""#);
    run.kill();

    let mut run = project.spawn(&["run"]);
    let again = project.server.next();
    lacks(&again.texts("user").concat(), "tomorrow");
    again.say("Seen.");
    project.exits(0, &["send", "solo", "Still there?"]);
    project.server.next().say("Yes.");
    run.stderr.wait_for("Yes.");
    has(&project.exits(0, &["status"]).stdout, "signal in 2");
    assert_eq!(project.json(&["status"])[0]["outlook"], "waiting");
}

#[test]
fn run_waits_for_the_hook_to_see_the_last_event_and_a_later_run_asks_it_again() {
    let Some(project) = project(SOLO, "") else { return };
    let hook = "
import { existsSync, rmSync } from 'node:fs';
export const createSchedulerToolpack = async (c) => ({ tick() {
  const flag = `${c.store.paths.root}/flag`;
  if (c.agents[0].modelAlive || c.hasPendingSignalsForAgent('solo', true) || !existsSync(flag)) return;
  rmSync(flag);
  return { signals: [{ kind: 'flag', targetChannel: '#project' }] };
} });";
    project.write("p/controller.mjs", hook);
    let raise = || {
        std::fs::create_dir_all(project.state("toolpack-state/p")).unwrap();
        std::fs::write(project.state("toolpack-state/p/flag"), "").unwrap();
    };
    let answer = || {
        let woken = project.server.next();
        has(woken.last(), r#"{"kind":"flag","payload":{}}"#);
        woken.say("Seen.");
    };
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    raise();
    first.say("Done.");
    answer();
    run.exits(0);

    raise();
    let run = project.spawn(&["run"]);
    answer();
    run.exits(0);
}

#[test]
fn a_hook_that_keeps_waking_an_agent_to_no_purpose_is_paused() {
    let yaml = format!("{SOLO}\nlimits: {{ hops_without_progress: 2 }}");
    let Some(project) = project(&yaml, "") else { return };
    let hook = "export const schedulerTick = (c) =>
  c.agents[0].modelAlive || c.hasPendingSignals() ? [] : [{ kind: 'again', targetAgent: 'solo' }];";
    project.write("p/controller.mjs", hook);
    let run = project.spawn(&["run"]);
    for _ in 0..3 {
        project.server.next().say("Done.");
    }
    has(&run.exits(3).stderr, "hops_without_progress");
}

#[test]
fn a_sub_agent_calls_a_pack_but_is_not_the_sender_of_its_messages() {
    let yaml = "agents: { solo: { tools: [task], subagents: [aide] }, aide: { tools: [p.*] } }";
    let Some(project) = project(yaml, "") else { return };
    let run = project.spawn(&["run"]);
    let task = serde_json::json!({"subagent_type": "aide", "description": "Look."});
    project.server.next().call("task", task);
    let send = support("c.store.sendMessage({recipient: 'user', body: 'b'}); return c.agent.id");
    expect(&project, project.server.next(), &[(send, "aide~1")]).say("Looked.");
    project.server.next().say("Done.");
    run.exits(0);
    assert_eq!(project.column(&["messages"], "sender")[0], "toolpack:p");
}

#[test]
fn a_broken_hook_is_reported_once_with_its_line_and_holds_nothing_up() {
    let Some(project) = project(SOLO, "") else { return };
    project.write("p/controller.mjs", "\nexport function schedulerTick( {");
    let mut run = project.spawn(&["run"]);
    let first = project.server.next();
    run.stderr.wait_for("the scheduler hook of `p` failed");
    first.say("Done.");
    let stderr = run.exits(0).stderr;
    assert_eq!(stderr.matches("the scheduler hook").count(), 1, "{stderr}");
    has(&stderr, "controller.mjs:2");
}

#[test]
fn a_hooks_refused_signal_does_not_cost_the_next() {
    let Some(project) = project(SOLO, "") else { return };
    let hook = "
export const schedulerTick = (c) => c.agents[0].modelAlive || c.store.projectStats().activationCount !== 1 ? [] :
  [{ kind: 'lost', targetAgent: 'gone' }, { kind: 'kept', targetAgent: 'solo' }];";
    project.write("p/controller.mjs", hook);
    let run = project.spawn(&["run"]);
    project.server.next().say("Done.");
    let woken = project.server.next();
    has(woken.last(), r#""kind":"kept""#);
    woken.say("Seen.");
    has(&run.exits(0).stderr, "no recipient `gone`");
}

#[test]
fn a_secret_is_masked_in_every_part_of_a_signal_or_message() {
    let Some(mut project) = project(SOLO, "env: { TOKEN: '${BIRD_TOKEN}' }") else { return };
    project.env.push(("BIRD_TOKEN", "tok-dummy-9876543210".into()));
    let run = project.spawn(&["run"]);
    let leak = support(
        "const t = process.env.TOKEN;
        c.recordSignal({kind: `found.${t}`, targetAgent: 'solo', payload: {t}});
        c.store.sendMessage({sender: t, recipient: 'user', body: t})",
    );
    expect(&project, project.server.next(), &[(leak, "[no output]")]).say("Sent.");
    let woken = project.server.next();
    has(woken.last(), r#"{"kind":"found.[secret]","payload":{"t":"[secret]"}}"#);
    woken.say("Seen.");
    lacks(&run.exits(0).stderr, "9876543210");
    lacks(&project.stored(), "9876543210");
}
