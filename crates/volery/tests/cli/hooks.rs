use crate::harness::*;

const SH: &str =
    "adapters: { sh: { protocol: command, command: sh, args: [-c, 'eval \"$(head -n 1)\"'] } }";

/// Each event writes a line, and `script` runs first.
fn hooked(script: &str) -> (Project, Text) {
    let events = [
        "task_start",
        "task_complete",
        "task_fail",
        "task_cancel",
        "task_timeout",
        "task_block",
        "team_start",
        "team_complete",
        "attention",
    ];
    let line =
        r#"echo "$CUEKIT_EVENT $VOLERY_STATUS [$CUEKIT_TASK_ID] $VOLERY_REASON." > "$HEARD""#;
    let hooks = events
        .map(|event| format!("  on_{event}:\n    command: |\n      {script}\n      {line}\n"))
        .concat();
    let mut project = Project::new(&format!("{SH}\nproject: {{ id: aviary }}\nhooks:\n{hooks}"));
    let heard = project.listen("HEARD");
    (project, heard)
}

#[test]
fn each_event_runs_its_hook() {
    let (project, mut heard) = hooked("true");
    let mut expect = |parts: &[String]| heard.wait_for_all(parts);
    let submit = |script: &str, flags: &[&str]| {
        project.hand_over(script, &[&["--agent", "sh"], flags].concat())
    };

    let task = submit("exit 4", &[]);
    expect(&[format!("on_task_start running [{task}]"), format!("on_task_fail failed [{task}]")]);
    expect(&[format!("on_attention failed [{task}] failed.")]);
    let task = submit("sleep 600", &["--timeout", "1ms"]);
    expect(&[format!("on_task_timeout timed_out [{task}]")]);
    expect(&[format!("on_attention timed_out [{task}] timed_out.")]);
    let task = submit("volery task report --type blocked --message 'No key.'", &[]);
    expect(&[
        format!("on_task_block blocked [{task}] ."),
        format!("on_attention blocked [{task}] blocked."),
    ]);
    project.exits(0, &["task", "cancel", &task]);
    expect(&[format!("on_task_cancel cancelled [{task}]")]);
    let task = submit("volery task report --type help_requested --message 'Which wood?'", &[]);
    expect(&[format!("on_attention running [{task}] help.")]);

    let team = project.json(&["team", "create", "Owls"]).remove(0);
    let task = submit("echo done", &["--team", team["team_id"].as_str().unwrap()]);
    let complete = format!("on_task_complete completed [{task}]");
    expect(&["on_team_start running []".into(), complete, "on_team_complete completed []".into()]);
}

#[test]
fn values_arrive_as_text_and_keys_do_not() {
    let (project, mut heard) = hooked(
        r#"echo "<$CUEKIT_OBJECTIVE|$CUEKIT_PROJECT_ID|$CUEKIT_AGENT_KIND|$MODEL_KEY$VOLERY_VERDICT>" > "$HEARD""#,
    );
    let objective = r#"echo ok # $(touch x) `touch x` "; touch x; " '; touch x; '"#;
    let task = project.hand_over(objective, &["--agent", "sh"]);
    heard.wait_for_all(&[
        format!("<{objective}|aviary|sh|>"),
        "on_task_start".into(),
        "on_task_complete".into(),
    ]);
    project.outcome(0, &task);
    assert_eq!(project.file("x"), None);

    let review = ": ; volery task report --type completed --verdict request_changes -m No";
    let engine =
        "adapters: { sh: { protocol: command, command: sh, args: [-c, 'eval \"$(grep ^:)\"'] } }";
    let yaml = project.file("volery.yaml").unwrap().replace(SH, engine);
    project.write("volery.yaml", &yaml);
    project.hand_over(review, &["--agent", "sh", "--role", "reviewer"]);
    heard.wait_for("|sh|request_changes>");
}

#[test]
fn a_hook_that_hangs_or_fails_changes_nothing_and_is_ended() {
    let hooks = r#"
hooks:
  on_task_start:
    - { command: 'trap "echo ended > $HEARD; exit" TERM; sleep 600 & wait', timeout: 2 }
    - { command: exit 7 }"#;
    let mut project = Project::new(&format!("{SH}{hooks}"));
    let mut heard = project.listen("HEARD");
    let task = project.hand_over("echo ok", &["--agent", "sh"]);
    assert_eq!(project.outcome(0, &task)["summary"], "ok");
    heard.wait_for("ended");
    has(
        &std::fs::read_to_string(project.state("hooks.log")).unwrap(),
        "on_task_start: exit status: 7",
    );
}

#[test]
fn attention_is_called_for_any_project() {
    let hook = r#"hooks: { on_attention: { command: 'echo "$VOLERY_REASON $VOLERY_SUMMARY" > "$HEARD"' } }"#;
    let mut project = Project::new(&format!(
        "{hook}\nagents: {{ pm: {{ workspace: project, tools: [shell.exec, completion.submit] }} }}"
    ));
    let mut heard = project.listen("HEARD");
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("true")]);
    run.exits(3);
    heard.wait_for("approval Approval 1 waits");
    let run = project.spawn(&["run", "--yes"]);
    project.server.next().calls([submit("Nine birds.")]);
    run.exits(0);
    heard.wait_for("report Nine birds.");
}
