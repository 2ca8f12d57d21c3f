//! Shell text reaches the shell as written.

use std::process::Command;

use crate::project::Project;
use crate::render::assert_survives;

fn with_hook(command: &str) -> Project {
    Project::new(&format!("hooks: {{on_task_fail: {{command: {}}}}}", serde_json::json!(command)))
}

#[test]
fn commands_are_never_substituted() {
    for command in [
        "${SET}",
        "${UNSET}",
        "echo ${UNSET} $${SET} $$ ${SET:-a,b} ${A:-${B}} ${#SET} ${SET%.*}",
        r#"curl -d @file:x -d @- "${URL:-"http://h"}" @import(x"#,
        "for f in *; do [ -f \"$f\" ] && { echo ${f}; }; done",
    ] {
        let quoted = serde_json::json!(command);
        for written in [command.into(), quoted.to_string(), format!("|-\n        {command}")] {
            let project = Project::new(&format!(
                "extends: {{worktree: {{setup: below}}}}
hooks:
  on_attention:
    command: {written}
worktree:
  setup: {written}
checks: {written}
strategies:
  s:
    checks:
      - {written}"
            ));
            let spec = project.var("SET", "x").spec();
            assert_eq!(spec.hooks.on_attention[0].command, command);
            assert_eq!(spec.worktree.setup, [command]);
            assert_eq!(spec.checks, [command]);
            assert_eq!(spec.strategies["s"].checks, [command]);
            assert_survives(&spec, Project::empty());
        }
    }
}

#[test]
fn an_event_takes_one_hook_or_a_list() {
    let yaml = "hooks:\n  onTaskStart: {command: a}\n  on_task_fail: [{command: b}, {command: c, timeout: '${T}'}]";
    let hooks = Project::new(yaml).var("T", "5").spec().hooks;
    let all = hooks.on_task_start.iter().chain(&hooks.on_task_fail);
    let all: Vec<_> = all.map(|hook| (&*hook.command, hook.timeout)).collect();
    assert_eq!(all, [("a", 30), ("b", 30), ("c", 5)]);

    let broken = "hooks:
  on_task_completed: {command: a}
  on_task_fail: {timeout: 1}
  on_task_block: echo
  on_attention: {command: ' '}";
    assert_eq!(
        Project::new(broken).errors(),
        [
            "2 unknown key `on_task_completed` -> `on_task_complete`",
            "3 the key `command` is missing",
            "4 `on_task_block`: expected a map, found a single value",
            "5 this command is empty",
        ]
    );
}

#[test]
fn the_warning_of_single_quotes_agrees_with_the_shell() {
    for command in [
        r#"echo 'display "Done: $CUEKIT_OBJECTIVE"'"#,
        "echo 'a' '${VOLERY_SUMMARY}'",
        "# it's\necho '$VOLERY_SUMMARY'",
        r#"echo "it's $VOLERY_SUMMARY, isn't it""#,
        r#"echo 'a'"$CUEKIT_OBJECTIVE"'b $HOME'"#,
        r"echo \' $VOLERY_SUMMARY \'",
        "sh -ec 'echo $VOLERY_SUMMARY'",
    ] {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", command]).env("CUEKIT_OBJECTIVE", "wren").env("VOLERY_SUMMARY", "wren");
        let expands = String::from_utf8(shell.output().unwrap().stdout).unwrap().contains("wren");
        assert_eq!(with_hook(command).notices().is_empty(), expands, "{command}");
    }
}

#[test]
fn the_warning_shows_a_form_that_passes() {
    let notices =
        with_hook("osascript -e 'display notification \"$CUEKIT_OBJECTIVE\"'").loaded().notices;
    let help = notices.iter().next().unwrap().help.clone().unwrap();
    let form = help.split_once(": ").unwrap().1;
    assert!(form.starts_with("osascript") && form.ends_with("-- \"$CUEKIT_OBJECTIVE\""), "{form}");
    assert_eq!(with_hook(form).notices(), [""; 0]);
}
