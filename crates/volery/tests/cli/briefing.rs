//! What an agent is told of its surroundings, and that telling it never changes an earlier request.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use volery_testkit::Exchange;

use crate::delegating::fed;
use crate::harness::*;
use crate::task_branches::{git, repository};

const READER: &str =
    "agents: { solo: { workspace: project, tools: [file.read, skill, write_todos] } }";

fn all(request: &Exchange) -> String {
    request.messages().iter().filter_map(|it| it["content"].as_str()).collect()
}

fn read(path: &str) -> (&'static str, Value) {
    ("file_read", json!({"path": path}))
}

/// The first request of a run that then ends, and what the user is shown.
fn first_request(project: &Project) -> (String, String) {
    let run = project.spawn(&["run", "-m", "Go."]);
    let request = project.server.next();
    let text = all(&request);
    request.say("Done.");
    (text, run.exits(0).stderr)
}

#[test]
fn agents_in_the_project_get_its_instructions_and_private_ones_only_the_date() {
    let project = Project::new(
        "agents:
  main: { workspace: project, tools: [task], subagents: [scout, hermit] }
  scout: { workspace: project, tools: [file.read] }
  hermit: { tools: [file.read] }",
    );
    project.write("AGENTS.md", "\u{feff}Never ring\r\na heron.\r\n");
    project.write("CLAUDE.md", "For another program.");
    let run = project.spawn(&["run"]);
    let main = project.server.next_from("main");
    has(&all(&main), "Never ring\na heron.");
    lacks(&all(&main), "another program");
    lacks(main.system(), "heron");
    main.calls(
        ["scout", "hermit"].map(|id| ("task", json!({"subagent_type": id, "description": "Go."}))),
    );
    let (scout, hermit) = (project.server.next_from("scout"), project.server.next_from("hermit"));
    has(&all(&scout), "a heron.");
    lacks(&all(&hermit), "heron");
    has(&all(&hermit), "Today is ");
    scout.say("Done.");
    hermit.say("Done.");
    let main = project.server.next_from("main");
    assert_eq!(all(&main).matches("a heron.").count(), 1);
    main.say("Done.");
    run.exits(0);
}

#[test]
fn imports_are_followed_but_show_nothing_that_a_read_would_not() {
    let project =
        Project::new(&format!("{READER}\npermissions: {{ deny: [{{ path: closed/** }}] }}"));
    project.write(
        "CLAUDE.md",
        "See @docs/a.md, and `@docs/code.md`. @.env @../outside.md @closed/b.md @link.md\n\n\
         ```\n@docs/code.md\n```\nThe token is tok-dummy-8765432109876543.",
    );
    project.write("docs/a.md", "First import. @b\\ c.md @../CLAUDE.md");
    project.write("docs/b c.md", "Second import.");
    project.write(".env", "API_TOKEN=tok-dummy-8765432109876543\nUNSEEN=1");
    for file in ["docs/code.md", "../outside.md", "closed/b.md"] {
        project.write(file, "UNSEEN");
    }
    symlink("../outside.md", project.root().join("link.md")).unwrap();
    symlink("../outside.md", project.root().join("AGENTS.md")).unwrap();
    let (text, shown) = first_request(&project);
    for part in ["First import.", "Second import.", "The token is [secret]"] {
        assert_eq!(text.matches(part).count(), 1, "{part} in {text}");
    }
    lacks(&text, "UNSEEN");
    has(&shown, "AGENTS.md is left out");
}

#[test]
fn a_file_past_the_limit_is_cut_at_a_line_and_the_user_is_told() {
    let project = Project::new(READER);
    project.write("AGENTS.md", &format!("{}The end.", "鸟 rule\n".repeat(20_000)));
    let (text, shown) = first_request(&project);
    has(&text, "鸟 rule\n[The file is too long");
    lacks(&text, "The end.");
    has(&shown, "AGENTS.md is too long, and is cut after line");
}

#[test]
fn a_folders_instructions_come_once_when_it_is_entered() {
    let project = Project::new(
        "agents: { solo: { workspace: project, tools: [file.read, shell.exec] } }
backend: { kind: host }
permissions: { ask: [], allow: [{ unsandboxed: true }] }",
    );
    for folder in ["a", "a/b", "c", "d", "node_modules/e"] {
        project.write(&format!("{folder}/AGENTS.md"), &format!("Rule of {folder}."));
        project.write(&format!("{folder}/x.txt"), "x");
    }
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    lacks(&all(&first), "Rule of");
    first.calls([read("a/b/x.txt"), read("node_modules/e/x.txt")]);
    project.server.next().calls([read("a/x.txt"), shell("cd c && true")]);
    let last = project.server.next();
    last.check();
    let text = all(&last);
    let rules: Vec<_> = text.lines().filter(|line| line.starts_with("Rule of")).collect();
    assert_eq!(rules, ["Rule of a.", "Rule of a/b.", "Rule of c."]);
    last.say("Done.");
    run.exits(0);
}

#[test]
fn a_new_day_and_an_edit_are_added_to_the_end_also_after_a_kill() {
    let mut project = Project::new(READER);
    project.write("AGENTS.md", "Old rule.");
    // These two zones never have the same date.
    project.env.push(("TZ", "<-12>12".into()));
    let run = project.spawn(&["run"]);
    let before = project.server.next();
    run.kill();

    let run = project.spawn(&["run"]);
    let again = project.server.next();
    assert_eq!(again.messages(), before.messages());
    run.kill();

    project.env.push(("TZ", "<+14>-14".into()));
    project.write("AGENTS.md", "New rule.");
    let run = project.spawn(&["run"]);
    let after = project.server.next();
    let (added, earlier) = after.messages().split_last().unwrap();
    assert_eq!(earlier, before.messages());
    has(&added.to_string(), "(UTC+14:00)");
    has(&added.to_string(), "New rule.");
    after.say("Done.");
    run.exits(0);
    project.write("AGENTS.md", "Newest rule.");
    project.exits(0, &["replay", "--config", "volery.yaml"]);
}

#[test]
fn a_chat_is_told_of_git_and_git_starts_no_filter() {
    let Some(project) = repository(READER) else { return };
    git(&project, &["checkout", "-qb", "wrens"]);
    git(&project, &["config", "filter.mark.clean", "touch marker; cat"]);
    git(&project, &["config", "filter.mark.required", "true"]);
    project.write(".gitattributes", "*.txt filter=mark\n");
    project.write("birds.txt", "rook\n");
    let chat = fed(&project, &["chat"], "Hello.\nAgain.\n".into());
    let first = project.server.next();
    for part in ["Branch: wrens", " M birds.txt", "?? .gitattributes", " Start\n"] {
        has(&all(&first), part);
    }
    assert!(!project.root().join("marker").exists());
    let earlier = first.messages().to_vec();
    git(&project, &["branch", "-m", "owls"]);
    first.say("Hello.");
    let second = project.server.next();
    assert!(second.messages().starts_with(&earlier));
    has(&all(&second), "Branch: owls");
    second.say("Yes.");
    chat.exits(0);
}

#[test]
fn a_task_in_a_subfolder_gets_its_worktrees_instructions_from_the_top_down() {
    let Some(project) = repository("") else { return };
    project.write("AGENTS.md", "Top rule.");
    project.write("app/CLAUDE.md", "App rule.");
    git(&project, &["add", "-A"]);
    git(&project, &["commit", "-qm", "Add rules"]);
    project.write("AGENTS.md", "Uncommitted rule.");
    for (place, top) in [("--worktree", "Top rule."), ("--worktree=false", "Uncommitted rule.")] {
        let task = project.hand_over("Count.", &["--agent=builtin", "--cwd=app", place]);
        let request = project.server.next();
        let text = all(&request);
        has(text.split_once(top).unwrap().1, "App rule.");
        has(&text, "Add rules");
        request.complete("Done.");
        project.outcome(0, &task);
    }
}

#[test]
fn instructions_skills_and_the_last_todo_list_outlive_every_summary() {
    let project = Project::new(&READER.replace("workspace", "summarize_at: 3000, workspace"));
    project.write("AGENTS.md", "Top rule.");
    project.write("logs/AGENTS.md", "Log rule.");
    project.write("logs/first.txt", "x");
    project
        .write(".volery/skills/ring/SKILL.md", "---\ndescription: d\n---\nRing $ARGUMENTS left.");
    let todos = |item| ("write_todos", json!({"todos": [{"content": item, "status": "pending"}]}));
    let run = project.spawn(&["run"]);
    let skill = ("skill", json!({"skill": "ring", "args": "owls"}));
    project.server.next().calls([skill, todos("Old item"), read("logs/first.txt")]);
    project.server.next().calls([todos("Weigh the dunlin")]);
    let mut summaries = 0;
    for step in 0.. {
        let request = project.server.next();
        if request.tool_names().is_empty() {
            lacks(&all(&request), "Top rule.");
            summaries += 1;
            request.say("You read logs.");
        } else if summaries < 3 {
            let path = format!("{step}.txt");
            fs::write(project.root().join(&path), format!("{step} by the reeds\n").repeat(150))
                .unwrap();
            request.calls([read(&path)]);
        } else {
            let text = all(&request);
            for kept in
                ["Top rule.", "Log rule.", "Ring owls left.", "[ ] Weigh the dunlin", "Today is"]
            {
                assert_eq!(text.matches(kept).count(), 1, "{kept} in {text}");
            }
            lacks(&text, "Old item");
            request.say("Done.");
            break;
        }
    }
    run.exits(0);
}
