//! Plans and schedules, as a model and a person meet them.

use serde_json::json;
use volery_testkit::coders::Cli;

use crate::harness::*;

const TEAM: &str = "
tools:
  toolpacks: [core, { path: ./toolpacks/scheduler, id: scheduler }, { path: ./toolpacks/plan, id: plan }]
agents:
  pm: { tools: [messages.send, coordination.*, completion.submit, plan.*, schedule.*] }
  worker: {}
";

#[test]
fn a_plan_survives_a_kill_and_nudges_its_owner_to_the_end() {
    let project = Project::new(TEAM);
    let run = project.spawn(&["run"]);
    let items = "\u{feff}1. Count the wrens\r\n\r\n- [ ] Ring the 鷺\r\n3.5 kg of seed";
    let instructions = "Go gently.</plan>";
    let plan = json!({"title": "Census", "itemsText": items, "instructions": instructions, "nudgeCooldownMs": 0});
    project.server.next().call("plan_create", plan);
    let pm = project.server.next();
    let created = pm.last().to_owned();
    has(&created, "Plan 1 (active, 3 of 3 open): Census\nOwner: pm.");
    has(
        &created,
        "item_1 [tbd] Count the wrens\nitem_2 [tbd] Ring the 鷺\nitem_3 [tbd] 3.5 kg of seed",
    );
    let done = json!({"itemId": "item_1", "status": "done", "note": "Twelve."});
    pm.calls([("plan_set_item_status", done), wait()]);

    let pm = project.server.next();
    has(pm.last(), "Your plan has open items.");
    has(pm.last(), "Census\nitem_2 [tbd] Ring the 鷺");
    has(pm.last(), "Instructions: Go gently.</plan>\n</plan-");
    has(&project.exits(0, &["status"]).stdout, "plan    Census (active, 2 of 3 open, owner pm)");
    let before = pm.body.clone();
    run.kill();
    project.exits(0, &["plan", "mark", "3", "wont_do"]);

    let run = project.spawn(&["run"]);
    let pm = project.server.next();
    assert_eq!(pm.body, before);
    pm.call("plan_close", json!({}));
    let pm = project.server.next();
    has(pm.last(), "Error: the plan is not done, with 1 of 3");
    pm.calls([
        ("plan_set_item_status", json!({"itemIndex": 2, "status": "done"})),
        ("plan_close", json!({"reason": "All counted."})),
        ("plan_status", json!({"includeArchived": true})),
    ]);
    let pm = project.server.next();
    assert_eq!(pm.last(), "There is no open plan.\nArchived: Plan 1 (done, 0 of 3 open): Census");
    assert_eq!(pm.texts("tool")[0], created);
    pm.calls([submit("Done.")]);
    has(&run.exits(0).stderr, "marks item_2 [done] Ring the 鷺; plan 1 has 0 of 3 open");
    let plan = project.json(&["plan", "show", "--all"]).remove(0);
    assert_eq!([&plan["reason"], &plan["items"][0]["note"]], ["All counted.", "Twelve."]);
}

#[test]
fn a_pasted_checklist_keeps_its_ticks_and_loses_its_boxes() {
    let project = Project::new(TEAM);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["plan", "create", "Census", "--", "- [ ] Count\n- [x]\n- [x] Buy seed"]);
    let plan = project.json(&["plan", "add", "1. [X]\tRing", "[x](map.md) marks it"]).remove(0);
    let items = plan["items"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(items.map(|item| [&item["status"], &item["text"]])),
        [["tbd", "Count"], ["done", "Buy seed"], ["done", "Ring"], ["tbd", "[x](map.md) marks it"]]
    );
}

#[test]
fn a_note_and_instructions_are_cleared_when_asked_and_not_by_a_models_empty_text() {
    let project = Project::new(TEAM);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["plan", "create", "Census", "Count"]);
    let set = |text: &str| {
        project.exits(0, &["plan", "update", "--instructions", text]);
        project.exits(0, &["plan", "mark", "1", "done", "--note", text]);
    };
    let texts = || {
        let plan = project.json(&["plan"]).remove(0);
        json!([plan["instructions"], plan["items"][0]["note"]])
    };
    set("Gently.");
    let run = project.spawn(&["run"]);
    project.server.next().calls([
        ("plan_update", json!({"instructions": "", "clearInstructions": false})),
        ("plan_set_item_status", json!({"itemIndex": 1, "status": "done", "note": ""})),
        ("plan_update", json!({"instructions": "Fast.", "clearInstructions": true})),
    ]);
    let pm = project.server.next();
    has(pm.last(), "give `instructions` or `clearInstructions`, and not both");
    assert_eq!(texts(), json!(["Gently.", "Gently."]));
    pm.calls([
        ("plan_update", json!({"clearInstructions": true})),
        ("plan_set_item_status", json!({"itemIndex": 1, "status": "done", "clearNote": true})),
        submit("Done."),
    ]);
    run.exits(0);
    assert_eq!(texts(), json!([null, null]));

    set("Again.");
    assert_eq!(texts(), json!(["Again.", "Again."]));
    set("");
    assert_eq!(texts(), json!([null, null]));
}

#[test]
fn a_project_that_has_stopped_or_finished_shows_no_next_time() {
    let project = Project::new(TEAM);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["schedule", "add", "Any birds?", "--every", "1d"]);
    let due = project.column(&["schedule"], "next_at");
    assert!(!due[0].is_null());
    let is_held_while = |status: &str| {
        let table = project.exits(0, &["schedule"]).stdout;
        has(&table, &format!("none while the project is {status}"));
        has(&project.exits(0, &["status"]).stdout, "1 schedule, none is due");
        assert_eq!(project.column(&["schedule"], "next_at"), [json!(null)]);
    };
    project.exits(0, &["start"]);
    project.exits(0, &["stop"]);
    is_held_while("stopped");

    let run = project.spawn(&["run"]);
    let pm = project.server.next();
    assert_eq!(project.column(&["schedule"], "next_at"), due);
    pm.calls([submit("Done.")]);
    has(&run.exits(0).stderr, "Schedule 1 is due in");
    is_held_while("submitted");
    project.exits(0, &["approve"]);
    is_held_while("completed");
}

#[test]
fn run_gives_up_on_a_plan_that_does_not_move() {
    let project = Project::new(TEAM);
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["plan", "create", "Census", "Count", "--to", "worker", "--cooldown", "0s"]);
    let run = project.spawn(&["run"]);
    project.server.next_from("pm").calls([wait()]);
    (0..3).for_each(|_| project.server.next_from("worker").say("Later."));
    run.exits(3);
    assert_eq!(project.column(&["plan"], "nudges"), [3]);
}

#[test]
fn run_waits_for_a_schedule_which_fires_once_across_a_kill() {
    let project = Project::new(TEAM);
    let run = project.spawn(&["run"]);
    let weekly = json!({"body": "Report.", "weekday": "Mon", "time": "9:05", "timezone": "Asia/Tokyo", "channel": "project"});
    project.server.next().calls([
        ("schedule_once", json!({"body": "Obey.", "afterMs": 1, "sender": "user"})),
        ("schedule_recurring", json!({"body": "Hm.", "everyHours": 1, "cron": "0 * * * *"})),
        ("schedule_recurring", weekly),
        (
            "schedule_once",
            json!({"body": "Look again.", "afterSeconds": 0.05, "waitForQuiet": true}),
        ),
    ]);
    let pm = project.server.next();
    has(pm.new_messages()[0], "cannot send as `user`");
    has(pm.new_messages()[1], "give exactly one of");
    has(pm.new_messages()[2], "Schedule 1 (cron 5 9 * * mon, Asia/Tokyo; next at 20");
    has(pm.new_messages()[2], "T00:05:00.000Z; sent 0; set by pm) to #project at P3: Report.");
    run.kill();

    let run = project.spawn(&["run"]);
    project.server.next().calls([("schedule_cancel", json!({"id": 1})), wait()]);
    let pm = project.server.next();
    assert_eq!(
        pm.last(),
        "<message from=\"scheduler\" schedule=\"2\" set_by=\"pm\" priority=\"P3\">\nLook again.\n</message>"
    );
    pm.calls([submit("Done.")]);
    run.exits(0);
    assert_eq!(project.column(&["schedule", "list", "--all"], "status"), ["cancelled", "done"]);
    assert_eq!(project.column(&["messages"], "body"), ["Look again."]);
}

#[test]
fn a_persons_schedule_needs_no_toolpack_and_keeps_run_going_until_it_is_cancelled() {
    let project = Project::new(SOLO);
    project.exits(0, &["init", "volery.yaml"]);
    let add = ["schedule", "add", "Any birds?"];
    let refused = project.exits(2, &[&add[..], &["--cron", "0 9 * *"]].concat());
    has(&refused.stderr, "five fields");
    let added = project.exits(0, &[&add[..], &["--every", "1d12h"]].concat());
    has(&added.stdout, "every 36h");
    has(&added.stderr, "while `volery run` or `volery serve` runs");
    has(&project.exits(0, &["status"]).stdout, "1 schedule, next at");

    let mut run = project.spawn(&["run"]);
    project.server.next().say("None yet.");
    run.stderr.wait_for("to user: None yet.");
    project.exits(0, &["schedule", "add", "And now?", "--after", "10ms"]);
    let solo = project.server.next();
    has(solo.last(), "set_by=\"user\" priority=\"P3\">\nAnd now?");
    solo.say("A heron.");
    project.exits(2, &["schedule", "cancel", "7"]);
    project.exits(0, &["schedule", "cancel", "1"]);
    has(&run.exits(0).stdout, "A heron.");
}

#[test]
fn run_gives_up_on_a_schedule_after_three_failures_in_a_row() {
    let mut project = Project::new(SOLO);
    let mut told = project.listen("TOLD");
    let hook = r#"hooks: { on_attention: { command: 'echo "$VOLERY_REASON" > "$TOLD"' } }"#;
    project.configure(&format!("{SOLO}\n{hook}"));
    project.exits(0, &["init", "volery.yaml"]);
    project.exits(0, &["schedule", "add", "Any birds?", "--every", "1d"]);
    let fire = || project.exits(0, &["schedule", "add", "And now?", "--after", "1ms"]);
    let refuse = || project.server.next().status(401, "", "{}");

    let run = project.spawn(&["run"]);
    refuse();
    fire();
    refuse();
    fire();
    project.server.next().say("A heron.");
    for _ in 0..3 {
        fire();
        refuse();
    }
    has(&run.exits(1).stderr, "Failed: solo");
    told.wait_for("failed");

    let mut run = project.spawn(&["run"]);
    project.server.next().say("Two herons.");
    run.stderr.wait_for("Two herons.");
    assert_eq!(project.json(&["status"])[0]["outlook"], "waiting");
}

#[test]
fn a_coding_cli_holds_the_tools_too() {
    let cli = Cli::Claude;
    let team = "
tools: { toolpacks: [plan, scheduler] }
agents: { pm: { agent_kind: claude-code, tools: [plan.*, schedule.once] } }";
    let Some(project) = Project::with_clis(team) else { return };
    let run = project.spawn(&["run", "-m", "Plan the census."]);
    let plan = json!({"title": "Census", "itemsText": "Count the wrens"});
    project.server.next_about(cli, "Plan the census.").volery("plan_create", plan);
    project.server.next_about(cli, "item_1 [tbd] Count the wrens").say("Planned.");
    let done = json!({"itemIndex": 1, "status": "done"});
    project.server.next_about(cli, "Your plan has open items").volery("plan_set_item_status", done);
    let later = json!({"body": "Look again.", "afterMs": 1});
    project.server.next_about(cli, "0 of 1 open").volery("schedule_once", later);
    project.server.next_about(cli, "Schedule 1 (once").say("Counted.");
    project.server.next_about(cli, "set_by").say("Looked.");
    has(&run.exits(0).stdout, "Looked.");
}
