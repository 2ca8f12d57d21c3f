//! The files of `examples/`, unchanged, run as their pages say.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use volery_testkit::coders::Cli::{Claude, Codex};
use volery_testkit::{ModelServer, have};

use crate::harness::*;

/// Makes a copy of the example all that is in the root.
fn copy(example: &str, project: &Project) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(example);
    fs::remove_dir_all(project.root()).unwrap();
    assert!(
        Command::new("cp").arg("-R").arg(source).arg(project.root()).status().unwrap().success()
    );
}

/// The example with a vendor's model, whose URL is the test's server.
fn example(name: &str, check: &[&str]) -> Project {
    let mut project = Project::new("");
    copy(name, &project);
    assert_eq!(project.exits(0, check).stderr, "");
    project.env = vec![
        ("VOLERY_TRUST", "0".into()),
        ("MODEL", "deepseek/deepseek-chat".into()),
        ("DEEPSEEK_API_KEY", KEY.into()),
        ("DEEPSEEK_BASE_URL", project.server.url()),
    ];
    project
}

/// Serves a search engine's results and the page that they name. Also returns that page's URL.
fn web(project: &mut Project) -> (ModelServer, String) {
    let site = ModelServer::with(|request| {
        let page = format!("http://{}/herons", request.headers["host"]);
        let results = json!({"results": [{"title": "Herons", "url": page, "content": "Waders."}]});
        match request.path.starts_with("/search") {
            true => request.status(200, "content-type: application/json\r\n", &results.to_string()),
            false => request.status(200, "content-type: text/html\r\n", "<p>They eat <b>fish</b>."),
        }
        None
    });
    let url = format!("http://{}", site.address());
    project.env.extend([
        ("INTRANET_HOST", site.address().to_string()),
        ("SEARCH_PROVIDER", "searxng".into()),
        ("SEARCH_URL", url.clone()),
    ]);
    (site, url + "/herons")
}

#[test]
fn the_research_team_searches_reads_and_reports() {
    let mut project = example("research", &["check", "team.yaml"]);
    let (_site, page) = web(&mut project);
    project.exits(0, &["trust", "team.yaml"]);
    let (models, notes) = (&project.server, "/artifacts/researcher-1/notes.md");
    let run = project.spawn(&["run", "team.yaml", "-m", "How do herons live?"]);
    let lead = models.next_from("lead");
    has(lead.system(), "Split the question");
    has(lead.last(), "How do herons live?");
    lead.calls([send("researcher-1", "Their food."), send("researcher-2", "Their nests."), wait()]);

    let [first, second] = ["researcher-1", "researcher-2"].map(|id| models.next_from(id));
    has(first.system(), "read the primary sources");
    has(second.last(), "Their nests.");
    second.calls([send("user", "No idea.")]);
    let second = models.next_from("researcher-2");
    has(second.last(), "only the coordinator");
    second.calls([wait()]);
    first.call("duckduckgo_search", json!({"query": "heron food"}));
    let first = models.next_from("researcher-1");
    has(first.last(), &page);
    first.call("web_fetch", json!({"url": page}));
    let first = models.next_from("researcher-1");
    has(first.last(), "They eat **fish**.");
    let write = ("file_write", json!({"path": notes, "content": format!("Fish: {page}")}));
    first.calls([write, send("lead", notes), wait()]);

    let lead = models.next_from("lead");
    has(lead.last(), notes);
    lead.call("file_read", json!({"path": notes}));
    let lead = models.next_from("lead");
    has(lead.last(), &format!("Fish: {page}"));
    lead.calls([submit("They eat fish.")]);
    assert_eq!(run.exits(0).stdout, "They eat fish.\n");
    has(&project.exits(0, &["history", "researcher-1", "-p", "research"]).stdout, &page);

    has(&project.exits(0, &["run", "test.yaml", "--new"]).stdout, "Herons mostly eat fish.");
}

#[test]
fn the_digest_is_written_on_its_schedule_and_remembers_the_last() {
    let mut project = example("digest", &["check", "team.yaml"]);
    let (_site, page) = web(&mut project);
    project.exits(0, &["trust", "team.yaml"]);
    let run = project.spawn(&["run", "team.yaml", "-m", "Write the digest."]);
    let editor = project.server.next();
    has(editor.system(), "https://www.sqlite.org/changes.html");
    assert_eq!(editor.tool_names(), ["file_read", "file_write", "web_fetch", "schedule_list"]);
    editor.calls([("schedule_list", json!({})), ("web_fetch", json!({"url": page}))]);
    let editor = project.server.next();
    has(editor.new_messages()[0], &jiff::Timestamp::now().strftime("%Y-").to_string());
    has(editor.last(), "They eat **fish**.");
    editor.calls([
        (
            "file_write",
            json!({"path": "/artifacts/editor/today.md", "content": "Herons eat fish."}),
        ),
        ("file_write", json!({"path": "seen.md", "content": page})),
    ]);
    project.server.next().say("Herons eat fish.");
    assert_eq!(run.exits(0).stdout, "Herons eat fish.\n");

    let add = ["schedule", "add", "Write the digest.", "-p", "digest"];
    project.exits(0, &[&add[..], &["--cron", "0 8 * * mon-fri"]].concat());
    project.exits(0, &[&add[..], &["--after", "1ms"]].concat());
    let served = project.serve_with(&["--port", "0"]);
    let editor = project.server.next();
    has(editor.last(), "from=\"scheduler\"");
    editor.call("file_read", json!({"path": "seen.md"}));
    let editor = project.server.next();
    has(editor.last(), &page);
    editor.say("Nothing is new.");
    project.await_event("Nothing is new.");
    has(&project.exits(0, &["messages", "-n", "1", "-p", "digest"]).stdout, "Nothing is new.");
    assert_eq!(served.page("/api/projects/digest/artifacts/editor/today.md"), "Herons eat fish.");
    assert_eq!(project.json(&["status", "digest"])[0]["outlook"], "waiting");
}

#[test]
fn the_assistant_uses_its_skills_within_its_policy() {
    let project = example("assistant", &["check"]);
    project.exits(0, &["trust"]);
    project.write("birds.txt", "wren\n");
    project.commit_all();
    project.write("birds.txt", "wren\nheron\n");
    project.write(".env", "PASSWORD=hunter2");
    let run = project.spawn(&["run", "-m", "Review this, and write the release notes."]);
    let main = project.server.next_from("main");
    has(&main.body.to_string(), "Reviews the uncommitted changes.");
    main.call("skill", json!({"skill": "review"}));

    let critic = project.server.next();
    has(critic.system(), "You review a change");
    has(critic.last(), "git diff-index -p HEAD --");
    assert!(!critic.tool_names().contains(&"file_write"));
    critic.calls([shell("git status --short && git diff-index -p HEAD --")]);
    let critic = project.server.next();
    has(critic.last(), "+heron");
    critic.say("Ready to commit.");

    let main = project.server.next_from("main");
    has(main.last(), "Ready to commit.");
    main.calls([
        ("skill", json!({"skill": "release-notes"})),
        shell("git log --oneline --decorate -n 200 -- && git show --end-of-options HEAD"),
        ("file_read", json!({"path": ".volery/skills/release-notes/template.md"})),
        ("file_read", json!({"path": "birds.txt"})),
        ("file_read", json!({"path": ".env"})),
        shell("git push"),
    ]);
    let main = project.server.next_from("main");
    let wanted = ["template.md", "Start", "### Breaking", "heron", "denied", "denied"];
    assert_eq!(main.new_messages().len(), wanted.len());
    main.new_messages().iter().zip(wanted).for_each(|(result, part)| has(result, part));
    let write = |path| ("file_write", json!({"path": path, "content": "Herons.\n"}));
    main.calls([write("CHANGELOG.md"), write("birds.txt")]);
    has(&run.exits(3).stderr, "birds.txt");
    assert_eq!(project.file("CHANGELOG.md").unwrap(), "Herons.\n");
    assert_eq!(project.file("birds.txt").unwrap(), "wren\nheron\n");

    project.exits(0, &["approvals", "allow", "1"]);
    let run = project.spawn(&["run"]);
    project.server.next_from("main").say("Both are written.");
    assert_eq!(run.exits(0).stdout, "Both are written.\n");
    assert_eq!(project.file("birds.txt").unwrap(), "Herons.\n");
}

#[test]
fn the_assistant_cannot_write_or_read_a_secret_through_git_unasked() {
    let project = example("assistant", &["check"]);
    project.exits(0, &["trust"]);
    project.write("main.c", "wren\n");
    project.commit_all();
    project.write(".env", "PASSWORD=hunter2");
    let run = project.spawn(&["run", "-m", "Look around."]);
    let allowed = [
        "git log --oneline --decorate -n 200 --",
        "git show --end-of-options",
        "git diff-index -p HEAD --",
        "git status",
    ];
    let tries = allowed.map(|it| format!("{it} --output=main.c; {it} --no-index /dev/null .env"));
    project.server.next().calls([shell(&tries.join("; "))]);
    let main = project.server.next();
    lacks(main.last(), "hunter2");
    main.calls([shell("git log --output=main.c")]);
    has(&run.exits(3).stderr, "git log --output");
    project.exits(0, &["approvals", "deny", "1"]);
    let run = project.spawn(&["run"]);
    project.server.next().calls([shell("git diff --no-index /dev/null .env")]);
    has(&run.exits(3).stderr, "--no-index");
    assert_eq!(project.file("main.c").unwrap(), "wren\n");
}

#[test]
fn the_bug_fix_team_is_done_once_it_has_a_review_and_the_tests_pass() {
    const BUG: &str = "def mean(xs):\n    return sum(xs) / len(xs)\n";
    const TEST: &str = "from stats import mean\n\ndef test_empty():\n    assert mean([]) == 0\n";
    const FIX: &str = "def mean(xs):\n    return sum(xs) / len(xs) if xs else 0\n";
    let Some(project) = Project::with_clis("") else { return };
    copy("bugfix", &project);
    let pytest = project.command_of("python3".into(), &["-m", "pytest", "--version"]).output();
    if !have("pytest", pytest.is_ok_and(|it| it.status.success())) {
        return;
    }
    assert_eq!(project.exits(0, &["check"]).stderr, "");
    project.write("stats.py", BUG);
    project.write(".gitignore", "__pycache__/\n");
    project.commit_all();
    let team =
        project.spawn(&["team", "start", "bugfix", "mean([]) crashes", "--worktree", "--wait"]);
    let lead = || project.server.next_about(Claude, "You coordinate a team");
    let fixer = || project.server.next_about(Claude, "You are a worker");
    let hand_out =
        |objective, position| json!({"tasks": [{"objective": objective, "position": position}]});
    let done = |message| json!({"type": "completed", "message": message});

    let request = lead();
    has(&request.text(), "mean([]) crashes");
    has(&request.text(), "Never weaken or skip a test.");
    request.volery("submit_team_tasks", hand_out("Fix mean.", "worker"));
    lead().volery("wait", json!({"kind": "team", "timeout_ms": null}));

    let request = fixer();
    has(&request.text(), "Reproduce the failure first.");
    let worker = project.json(&["task", "list"]).remove(1);
    let [name, worker] = ["session_id", "task_id"].map(|key| worker[key].as_str().unwrap());
    let tree = project.scratch.path().join(format!("state/projects/{name}/worktrees/{worker}"));
    request.write(&tree.join("test_stats.py"), TEST);
    fixer().shell("python3 -m pytest");
    let request = fixer();
    has(&request.new_messages(), "ZeroDivisionError");
    request.call("Read", json!({"file_path": tree.join("stats.py")}));
    fixer().write(&tree.join("stats.py"), FIX);
    fixer().volery("report_task_event", done("It divided by zero."));
    fixer().say("Bye.");

    let request = lead();
    has(&request.new_messages(), "It divided by zero.");
    request.volery("report_task_event", done("Fixed."));
    let request = lead();
    has(&request.new_messages(), "reviewer");
    request.volery("submit_team_tasks", hand_out("Review the fix.", "reviewer"));
    lead().volery("wait", json!({"kind": "team", "timeout_ms": null}));
    project.server.next_about(Codex, "Review the fix.").shell("git push");
    project.server.next_about(Codex, "denied").shell("cat stats.py");
    let request = project.server.next_of(Codex);
    has(&request.new_messages(), "if xs else 0");
    let approval = json!({"type": "completed", "message": "Approved.", "verdict": "approve"});
    request.volery("report_task_event", approval);
    project.server.next_of(Codex).say("Bye.");
    let request = lead();
    has(&request.new_messages(), "Approved.");
    request.volery("report_task_event", done("Fixed and reviewed."));
    lead().say("Bye.");
    has(&team.exits(0).stdout, "Fixed and reviewed.");

    let coordinator = project.column(&["task", "list"], "task_id").remove(0);
    let status = project.json(&["task", "status", coordinator.as_str().unwrap()]).remove(0);
    assert_eq!(status["checks"]["passed"], true, "{status}");
    let team = status["team_id"].as_str().unwrap();
    let diff = crate::task_branches::git(&project, &["diff", &format!("HEAD...volery/{team}")]);
    has(&diff, "+    assert mean([]) == 0");
    assert_eq!(project.file("stats.py").unwrap(), BUG);
    project.exits(0, &["team", "merge", team]);
    assert_eq!(project.file("stats.py").unwrap(), FIX);
    project.exits(0, &["task", "cleanup"]);
    assert!(project.json(&["task", "list"]).is_empty());
}
