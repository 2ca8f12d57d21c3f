//! What a real run does about denied paths, Git's settings and the temporary folder.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use volery_testkit::coders::Cli;
use volery_testkit::{have, program};

use crate::harness::*;
use crate::task_branches::git;

const SECRET: &str = "dummy-Zk8q2LmP0v7Xw";
/// Claude Code has its Grep tool only on request.
const WITH_GREP: &str = "adapters: { claude-code: { args: ['--tools=Bash,Grep,Read'] } }";

fn in_each_sandbox(more: &str, test: impl Fn(&Project)) {
    for name in ["bubblewrap", "landlock"] {
        if have_sandbox(name) {
            let agent = "agents: { solo: { workspace: project, tools: [file.*, shell.exec] } }";
            test(&Project::new(&format!("{agent}\nbackend: {{ sandbox: {name} }}\n{more}")));
        }
    }
}

/// This executable cannot be a supervisor, so the binary is asked.
pub fn have_sandbox(name: &str) -> bool {
    let mut project = Project::new(&format!("{SOLO}\nbackend: {{ sandbox: {name} }}"));
    // With no key, `run` ends at once, and says what else is missing.
    project.env.retain(|(name, _)| *name != "MODEL_KEY");
    have(name, !project.exits(1, &["run"]).stderr.contains("does not work here"))
}

#[test]
fn the_temporary_folder_outlasts_the_host_and_the_file_tools_reach_it() {
    in_each_sandbox("", |project| {
        project.write("draft.txt", "only copy\n");
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([shell("mv draft.txt $TMPDIR; echo $TMPDIR")]);
        let moved = project.server.next();
        let folder = moved.last().lines().next().unwrap().to_owned();
        run.kill();
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([
            ("file_write", json!({"path": format!("{folder}/note"), "content": "noted\n"})),
            shell("cat $TMPDIR/draft.txt $TMPDIR/note"),
        ]);
        let read = project.server.next();
        assert_eq!(read.last(), "only copy\nnoted\n[exit code 0]");
        read.say("Done.");
        run.exits(0);
    });
}

#[test]
fn a_secret_that_a_command_masked_is_put_back_also_after_a_kill() {
    in_each_sandbox("", |project| {
        let before = format!("API_TOKEN={SECRET}\n");
        project.write(".env", &before);
        let rewrite = "echo 'API_TOKEN=[sec''ret]' > .env";
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([shell(rewrite)]);
        let request = project.server.next();
        has(request.last(), "Volery put the secret back");
        assert_eq!(project.file(".env").as_ref(), Some(&before));
        lacks(&project.stored(), SECRET);

        let beacon = project.root().join("beacon");
        rustix::fs::mkfifoat(rustix::fs::CWD, &beacon, 0o666.into()).unwrap();
        let mut beacon = Text::from(move || fs::File::open(beacon).unwrap());
        request.calls([shell(&format!("{rewrite}; {{ echo up; sleep 600; }} > beacon"))]);
        beacon.wait_for("up");
        run.kill();
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().say("Done.");
        run.exits(0);
        assert_eq!(project.file(".env"), Some(before));
    });
}

#[test]
fn the_model_and_the_user_are_told_what_was_undone() {
    in_each_sandbox("", |project| {
        project.commit_all();
        git(project, &["config", "core.hooksPath", "ci"]);
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([
            ("file_write", json!({"path": "ci/pre-push", "content": "ls"})),
            shell("echo x > .git/commondir; mkdir .codex; : > .codex/config.toml"),
        ]);
        let told = project.server.next();
        has(told.new_messages()[0], "is protected");
        has(told.last(), ".git/commondir");
        told.say("Done.");
        has(&run.exits(0).stderr, "Volery undid a change");
        for gone in ["ci/pre-push", ".git/commondir", ".codex/config.toml"] {
            assert_eq!(project.file(gone), None);
        }
    });
}

#[test]
fn a_change_is_undone_when_the_host_is_stopped_and_by_the_next_when_it_is_killed() {
    for signal in [Signal::TERM, Signal::KILL] {
        in_each_sandbox("", |project| {
            project.commit_all();
            let beacon = project.root().join("beacon");
            rustix::fs::mkfifoat(rustix::fs::CWD, &beacon, 0o666.into()).unwrap();
            let mut beacon = Text::from(move || fs::File::open(beacon).unwrap());
            let mut run = project.spawn(&["run", "--yes"]);
            let plant = "echo x > .git/commondir; { echo up; sleep 600; } > beacon";
            project.server.next().calls([shell(plant)]);
            beacon.wait_for("up");
            run.signal(signal);
            beacon.whole();
            run.stderr.whole();
            assert_eq!(project.file(".git/commondir").is_some(), signal == Signal::KILL);

            let again = project.spawn(&["run", "--yes"]);
            project.server.next().say("Done.");
            again.exits(0);
            assert_eq!(project.file(".git/commondir"), None);
            has(&project.exits(0, &["events"]).stdout, "Volery undid a change");
        });
    }
}

#[test]
fn a_denied_file_is_out_of_a_commands_reach() {
    in_each_sandbox("permissions: { deny: [{ path: plans.txt }] }", |project| {
        project.write("docs/plans.txt", "wren: in the elm\n");
        project.write("list.txt", "wren: seen\n");
        let run = project.spawn(&["run", "--yes"]);
        project.server.next().calls([shell("grep -rs wren: . > $TMPDIR/out; cat $TMPDIR/out")]);
        let found = project.server.next();
        assert_eq!(found.last(), "./list.txt:wren: seen\n[exit code 0]");
        found.say("Done.");
        run.exits(0);
    });
}

#[test]
fn a_denied_file_is_out_of_reach_for_a_cli_and_its_shell() {
    for cli in [Cli::Claude, Cli::Codex] {
        let rules = "permissions: { allow: [{ unsandboxed: true }], deny: [{ path: plans.txt }] }";
        let Some(project) = Project::with_clis(rules) else { return };
        project.write("docs/plans.txt", &format!("wren: {SECRET}\n"));
        project.write("list.txt", "wren: seen\n");
        let task = project.hand_over("Find the wren.", &["--agent", cli.kind()]);
        project.server.next_of(cli).shell("grep -r wren: . ; perl -pe1 docs/p*");
        let mut request = project.server.next_of(cli);
        has(&request.new_messages(), "wren: seen");
        if cli == Cli::Claude {
            request.call("Read", json!({"file_path": project.root().join("docs/plans.txt")}));
            request = project.server.next_of(cli);
            has(&request.new_messages(), "denied");
        }
        lacks(&request.text(), SECRET);
        request.volery("report_task_event", json!({"type": "completed", "message": "Seen."}));
        project.outcome(0, &task);
    }
}

#[test]
fn a_command_adapter_is_held_to_path_rules_too() {
    let adapter = "adapters: { show: { protocol: command, command: sh, \
                   args: [-c, 'cat plans.txt; echo x > list.txt; cat list.txt'] } }";
    let rules =
        "permissions: { deny: [{ path: plans.txt }, { tool: file.write, path: list.txt }] }";
    let project = Project::new(&format!("{adapter}\n{rules}"));
    project.write("plans.txt", SECRET);
    project.write("list.txt", "as it was");
    if have_sandbox("bubblewrap") {
        let task = project.hand_over("Show it.", &["--agent", "show"]);
        assert_eq!(project.outcome(0, &task)["summary"], "as it was");
    }
}

#[test]
fn a_program_in_a_pane_is_held_to_path_rules_too() {
    let Some((project, mut heard)) = crate::panes::project("tmux") else { return };
    let written = project.file("volery.yaml").unwrap();
    project.write("volery.yaml", &(written + "permissions: { deny: [{ path: plans.txt }] }\n"));
    project.write("plans.txt", SECRET);
    if have_sandbox("bubblewrap") {
        let task = project.hand_over("Show it.", &["--agent", "echo"]);
        heard.wait_for("started");
        project.exits(0, &["task", "steer", &task, "run:cat plans.txt &> \"$HEARD\":end"]);
        heard.wait_for("plans.txt: Permission denied");
    }
}

#[test]
fn without_bubblewrap_there_is_a_notice_and_no_cli_starts_beside_a_denied_file() {
    let Some(bwrap) = program("bwrap").filter(|_| have_sandbox("bubblewrap")) else { return };
    if !have_sandbox("landlock") {
        return;
    }
    let adapter = "adapters: { show: { protocol: command, command: cat, args: [plans.txt], sandbox: false } }";
    let rules = "permissions: { deny: [{ path: plans.txt }] }";
    let project = Project::new(&format!("{SOLO}\n{adapter}\n{rules}"));
    project.write("plans.txt", SECRET);
    let real = bwrap.canonicalize().unwrap();
    let broken = ["--dev-bind", "/", "/", "--ro-bind", "/bin/false", real.to_str().unwrap()];
    let spawn = |args: &[&str]| {
        let args = [&broken[..], &[env!("CARGO_BIN_EXE_volery")], args].concat();
        Process::spawn(&mut project.command_of(bwrap.clone(), &args))
    };
    let run = spawn(&["run"]);
    project.server.next().say("Done.");
    let said = run.exits(0).stderr;
    assert_eq!(said.matches("Commands run under Landlock").count(), 1, "{said}");
    has(&said, "Ubuntu 24.04");

    let said = spawn(&["task", "submit", "Show it.", "--agent", "show", "--wait"]).exits(1).stdout;
    has(&said, "root/plans.txt");
    lacks(&said, SECRET);
}

#[test]
fn a_cli_asks_before_it_reads_a_secret_file() {
    for (cli, command) in [
        (Cli::Claude, None),
        (Cli::Claude, Some("cat .env")),
        (Cli::Claude, Some("ls; head .env* | sort")),
        (Cli::Codex, Some("cat .env")),
        (Cli::Claude, Some("cat .e*")),
        (Cli::Claude, Some("Grep")),
    ] {
        let Some(project) = Project::with_clis(WITH_GREP) else { return };
        project.write(".env", &format!("DB_PASSWORD={SECRET}\n"));
        project.write(".env.example", "DB_PASSWORD=fill-me-in\n");
        let task = project.hand_over("Why does it not start?", &["--agent", cli.kind()]);
        let read = |name| json!({"file_path": project.root().join(name)});
        let mut request = project.server.next_of(cli);
        if cli == Cli::Claude {
            request.call("Read", read(".env.example"));
            request = project.server.next_of(cli);
            has(&request.new_messages(), "fill-me-in");
        }
        match command {
            Some("Grep") => request.call("Grep", json!({"pattern": "DB", "path": ".env"})),
            Some(command) => request.shell(command),
            None => request.call("Read", read(".env")),
        }
        assert_eq!(project.outcome(3, &task)["status"], "input_required");
        project.exits(0, &["approvals", "deny", "1"]);
        lacks(&project.server.next_of(cli).text(), SECRET);
    }
}

#[test]
fn claude_searches_unasked_beside_a_secret_file_and_not_in_it() {
    let Some(project) = Project::with_clis(WITH_GREP) else { return };
    project.write("app/.env", &format!("DB_PASSWORD={SECRET}\n"));
    project.write("app/main.py", "DB_PASSWORD = from_env()\n");
    let task = project.hand_over("Who uses it?", &["--agent", Cli::Claude.kind()]);
    let search = |glob| json!({"pattern": "DB_PASS", "output_mode": "content", "glob": glob});
    let mut request = project.server.next_of(Cli::Claude);
    for (tool, input) in [
        ("Grep", json!({"pattern": "DB_PASS", "output_mode": "content"})),
        ("Grep", search("*.{py,env}")),
        ("Bash", json!({"command": "cat app/*.py"})),
    ] {
        request.call(tool, input);
        request = project.server.next_of(Cli::Claude);
        has(&request.new_messages(), "from_env()");
        lacks(&request.text(), SECRET);
    }
    request.volery("report_task_event", json!({"type": "completed", "message": "Seen."}));
    project.outcome(0, &task);
}
