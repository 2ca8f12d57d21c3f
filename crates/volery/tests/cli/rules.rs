use serde_json::json;

use crate::harness::*;

fn ruled(policy: &str) -> Project {
    let project =
        Project::new("agents: { solo: { workspace: project, tools: [file.*, grep, shell.exec] } }");
    project.write(".volery/policy/permissions.yaml", policy);
    project
}

#[test]
fn pitfall_26_an_allow_rule_covers_no_second_command() {
    for command in ["true && rm kept", r"echo 'a\' ; rm kept", "echo > kept"] {
        let project = ruled("allow: [{ command: \"true\" }, { command: echo }]");
        project.write("kept", "text");
        let run = project.spawn(&["run"]);
        project.server.next().calls([shell("true && echo free")]);
        let next = project.server.next();
        assert_eq!(next.last(), "free\n[exit code 0]");
        next.calls([shell(command)]);
        run.exits(3);
        assert_eq!(project.column(&["approvals"], "arguments"), [json!({"command": command})]);
        assert_eq!(std::fs::read_to_string(project.root().join("kept")).unwrap(), "text");
    }
}

#[test]
fn a_denied_path_reaches_the_model_through_no_file_tool() {
    let project = ruled("deny: [{ path: .env }]");
    project.write(".env", "PASSWORD=hunter2");
    std::os::unix::fs::symlink(".env", project.root().join("link")).unwrap();
    let _run = project.spawn(&["run", "--yes"]);
    project.server.next().calls([
        ("file_read", json!({"file_path": "link"})),
        ("grep", json!({"pattern": "PASSWORD", "output_mode": "content"})),
    ]);
    let results = project.server.next().texts("tool").join("\n");
    has(&results, "path `.env` is denied");
    has(&results, "left out by this project's policy: 1");
    lacks(&results, "hunter2");
}

#[test]
fn a_rule_added_while_a_call_waits_binds_it() {
    let project = ruled("allow: []");
    let run = project.spawn(&["run"]);
    project.server.next().call("file_write", json!({"path": "new.txt", "content": "hi"}));
    run.exits(3);
    project.write(".volery/policy/permissions.yaml", "deny: [{ path: \"*.txt\" }]");
    let run = project.spawn(&["run", "--yes"]);
    project.server.next().say("Done.");
    run.exits(0);
    assert!(!project.root().join("new.txt").exists());
}

#[test]
fn yes_leaves_what_might_be_denied_to_a_person() {
    let project = ruled("deny: [{ command: git push }]");
    let run = project.spawn(&["run", "--yes"]);
    project.server.next().calls([shell("export A=ran; timeout 5 printenv A")]);
    let next = project.server.next();
    assert_eq!(next.last(), "ran\n[exit code 0]");
    next.calls([shell("verb=push; git $verb")]);
    has(&run.exits(3).stderr, "perhaps command `git push`, which is denied");
}

#[test]
fn consent_for_a_chat_stops_at_another_subcommand_or_path() {
    let project = ruled("allow: []");
    let write = |path| ("file_write", json!({"path": path, "content": "hi"}));
    let (input, mut keyboard) = std::io::pipe().unwrap();
    let mut chat = Process::spawn(project.command(&["chat"]).stdin(input));
    std::io::Write::write_all(&mut keyboard, b"Go.\n").unwrap();
    project.server.next().calls([shell("git status")]);
    for (id, scope, covered, other) in [
        ("1", "`git status ...`", shell("git status -s"), shell("git status; git reset --hard")),
        ("2", "this exact command", shell("git status; git reset --hard"), write("a")),
        ("3", "the path `a`", write("./a"), write("b")),
    ] {
        has(&chat.exits(3).stderr, &format!("for this chat covers {scope}"));
        has(&project.exits(0, &["approvals", "allow", id, "--for-chat"]).stdout, scope);
        chat = project.spawn(&["chat", "--continue"]);
        project.server.next().calls([covered]);
        project.server.next().calls([other]);
    }
    chat.exits(3);
    assert_eq!(project.column(&["approvals"], "chat_scope"), ["the path `b`"]);
}
