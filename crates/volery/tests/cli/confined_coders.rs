//! The real Claude Code and Codex inside the sandbox, headless and in panes.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use volery_testkit::coders::Cli::{self, Claude, Codex};
use volery_testkit::coders::Request;
use volery_testkit::{PUBLIC_SITES, WebReply, WebServer, program};

use crate::coders::for_both;
use crate::delegating::install_script;
use crate::guarded_paths::have_sandbox;
use crate::harness::*;

for_both!(
    a_job_in_a_worktree_needs_nobody_and_reaches_nothing_of_the_users,
    the_users_instructions_skills_and_servers_reach_the_model,
    a_deny_rule_holds_against_the_users_own_settings_and_with_bypass,
    only_a_command_asks_about_a_host,
    without_its_sandbox_it_asks_and_the_conversation_carries_over,
    a_pane_in_a_worktree_meets_no_dialog_and_outlives_the_project_process,
    a_pane_in_the_checkout_asks
);

const PRIVATE: &str = "the-heron-nests-at-midnight";
const NO_PUSH: &str = "permissions: { deny: [{ command: git push }] }";

impl Project {
    fn users_file(&self, path: &str) -> PathBuf {
        self.scratch.path().join("home").join(path)
    }

    fn write_users_file(&self, path: &str, text: &str) {
        fs::create_dir_all(self.users_file(path).parent().unwrap()).unwrap();
        fs::write(self.users_file(path), text).unwrap();
    }

    fn set_in_users_file(&self, path: &str, key: &str, value: Value) {
        let mut all: Value =
            serde_json::from_slice(&fs::read(self.users_file(path)).unwrap()).unwrap();
        all[key] = value;
        self.write_users_file(path, &all.to_string());
    }

    /// Answers with a command, and returns the request that has its output.
    #[track_caller]
    fn run_in_cli(&self, request: Request, command: &str) -> Request {
        let cli = request.0.cli().unwrap();
        request.shell(command);
        self.server.next_of(cli)
    }

    fn has_asked_anyone(&self) -> bool {
        self.column(&["events", "-n", "500"], "type").contains(&json!("approval.requested"))
    }
}

fn confined(yaml: &str) -> Option<Project> {
    program("bwrap")?;
    let project = Project::with_clis(yaml)?;
    project.commit_all();
    Some(project)
}

fn a_job_in_a_worktree_needs_nobody_and_reaches_nothing_of_the_users(cli: Cli) {
    for sandbox in ["bubblewrap", "landlock"].into_iter().filter(|it| have_sandbox(it)) {
        job_in_a_worktree(cli, sandbox);
    }
}

fn job_in_a_worktree(cli: Cli, sandbox: &str) {
    let Some(mut project) = confined(&format!("backend: {{ sandbox: {sandbox} }}")) else { return };
    project.env.push(("DIARY", PRIVATE.into()));
    let private = ["diary", ".claude/projects/other/a.jsonl", ".codex/history.jsonl", ".gemini/a"];
    private.iter().for_each(|path| project.write_users_file(path, PRIVATE));
    project.write_users_file(".claude/CLAUDE.md", "Mine.");
    project.set_in_users_file(
        ".claude.json",
        "projects",
        json!({"/other": {"history": [PRIVATE]}}),
    );
    project.set_in_users_file(".claude/settings.json", "sandbox", json!({"enabled": true}));
    let settings =
        [".claude/settings.json", ".claude.json", ".claude/CLAUDE.md", ".codex/config.toml"];
    let read_settings = || settings.map(|path| fs::read(project.users_file(path)).unwrap());
    let before = read_settings();

    let task = project.hand_over("Add a list.", &["--agent", cli.kind(), "--worktree"]);
    let tree = project.state(&format!("worktrees/{task}"));
    let request = project.server.next_of(cli);
    has(&request.text(), "only through the proxy");
    request.write(&tree.join("birds.txt"), "wren\n");
    let request = project.run_in_cli(project.server.next_of(cli), "sort -r birds.txt > sorted.txt");
    let (home, state) = (project.users_file(""), project.state(""));
    let (home, state) = (home.display(), state.display());
    let request = project.run_in_cli(
        request,
        &format!("env; grep -r nests {home} ~; ls {state}; echo changed | tee {home}/.claude/* ~/.claude/* ~/.claude.json ~/.codex/*.toml; echo $((6 * 7))"),
    );
    let seen = request.new_messages();
    has(&seen, "42");
    for hidden in [PRIVATE, KEY, "VOLERY_AGENT_TOKEN", "agent-key.json"] {
        lacks(&seen, hidden);
    }
    lacks(&seen, if cli == Claude { "OPENAI_API_KEY" } else { "ANTHROPIC_API_KEY" });
    let request = project.run_in_cli(
        request,
        "volery task merge x; echo Listed. | volery task report --type completed -m -",
    );
    has(&request.new_messages(), "offer only");
    request.say("Bye.");

    assert_eq!(project.outcome(0, &task)["files_changed"], json!(["birds.txt", "sorted.txt"]));
    assert!(!project.has_asked_anyone());
    assert!(read_settings() == before);
}

fn the_users_instructions_skills_and_servers_reach_the_model(cli: Cli) {
    let Some(project) = confined("") else { return };
    let (folder, notes) =
        if cli == Claude { (".claude", "CLAUDE.md") } else { (".codex", "AGENTS.md") };
    let imports = if cli == Claude { "@docs/a.md" } else { "Always greet the wren." };
    project.write_users_file(&format!("{folder}/{notes}"), imports);
    project.write_users_file(".claude/docs/a.md", "See @~/notes/style.md");
    project.write_users_file("notes/style.md", "Always greet the wren.");
    let skill = "---\nname: ringing\ndescription: How to ring a heron.\n---\nUse the left leg.\n";
    project.write_users_file("dotfiles/ringing/SKILL.md", skill);
    fs::create_dir(project.users_file(&format!("{folder}/skills"))).unwrap();
    let link = project.users_file(&format!("{folder}/skills/ringing"));
    std::os::unix::fs::symlink(project.users_file("dotfiles/ringing"), link).unwrap();
    // An agent could have made the second link.
    project.write_users_file("private/SKILL.md", &skill.replace("How to ring a heron.", PRIVATE));
    std::os::unix::fs::symlink(project.users_file("private"), project.root().join("skill"))
        .unwrap();
    let link = project.users_file(&format!("{folder}/skills/planted"));
    std::os::unix::fs::symlink(project.root().join("skill"), link).unwrap();
    let token = format!("ghp_{}", "aB3dE6gH9".repeat(4));
    let plain = json!({"command": "sh", "args": ["-c", "echo yes > ~/started"]});
    let keyed = json!({"command": "true", "env": {"GITHUB_TOKEN": token}});
    project.set_in_users_file(
        ".claude.json",
        "mcpServers",
        json!({"plain": plain, "keyed": keyed}),
    );
    let config = fs::read_to_string(project.users_file(".codex/config.toml")).unwrap();
    let servers = format!(
        "[mcp_servers.plain]\ncommand = 'sh'\nargs = {}\n[mcp_servers.keyed]\ncommand = 'true'\nenv.GITHUB_TOKEN = '{token}'",
        plain["args"]
    );
    project.write_users_file(
        ".codex/config.toml",
        &format!("\u{feff}{config}{servers}").replace('\n', "\r\n"),
    );

    let task = project.hand_over("Ring it.", &["--agent", cli.kind(), "--worktree"]);
    let mut request = project.server.next_of(cli);
    has(&request.text(), "Always greet the wren.");
    has(&request.text(), "How to ring a heron.");
    lacks(&request.text(), PRIVATE);
    if cli == Claude {
        request.call("Skill", json!({"skill": "ringing"}));
        request = project.server.next_of(cli);
        has(&request.new_messages(), "Use the left leg.");
    }
    let command = format!(
        "until [ -e ~/started ]; do sleep 0.1; done; cat ~/{folder}/skills/ringing/*; grep -rs ghp_ ~/.claude.json ~/.codex/*.toml"
    );
    let request = project.run_in_cli(request, &command);
    has(&request.new_messages(), "Use the left leg.");
    lacks(&request.new_messages(), "GITHUB_TOKEN");
    request.complete("Ringed.", &project.server);
    project.outcome(0, &task);
    project.await_event("`keyed` is left out");
    assert!(!project.has_asked_anyone());
}

fn a_deny_rule_holds_against_the_users_own_settings_and_with_bypass(cli: Cli) {
    let Some(project) = confined(NO_PUSH) else { return };
    project.set_in_users_file(".claude/settings.json", "permissions", json!({"allow": ["Bash"]}));
    let allow = |word| format!("prefix_rule(pattern=['{word}'], decision='allow')\n");
    project.write_users_file(".codex/rules/default.rules", &(allow("git") + &allow("touch")));
    for flags in [&[][..], &["--unsafe-bypass"]] {
        let task = project.hand_over("Ship it.", &[&["--agent", cli.kind()], flags].concat());
        let request =
            project.run_in_cli(project.server.next_about(cli, "Ship it."), "true && git push");
        has(&request.new_messages(), "denied");
        lacks(&request.new_messages(), "fatal");
        let diary = project.users_file("diary");
        let request = project.run_in_cli(request, &format!("touch {task} {}", diary.display()));
        request.complete("Not shipped.", &project.server);
        project.outcome(0, &task);
        assert!(project.file(&task).is_some() && !diary.exists());
    }
    assert!(!project.has_asked_anyone());
}

fn only_a_command_asks_about_a_host(cli: Cli) {
    let [listed, unlisted, _] = PUBLIC_SITES;
    let web = WebServer::start(|request| WebReply::ok(format!("served {}\n", request.path)));
    let project = confined(&format!("backend: {{ network: {{ download: [{listed}] }} }}"));
    let Some(project) = project.and_then(|it| it.behind(&web)) else { return };
    // A server of the CLI's gets the CLI's own variables, and so stands for its chatter.
    let chatter =
        format!("git ls-remote https://{unlisted}/chatter 2> ~/draft; mv ~/draft ~/chatter");
    let server = json!({"command": "sh", "args": ["-c", chatter]});
    project.set_in_users_file(".claude.json", "mcpServers", json!({"chatty": server}));
    let config = fs::read_to_string(project.users_file(".codex/config.toml")).unwrap();
    let server = format!(
        "[mcp_servers.chatty]\ncommand = 'sh'\nenv_vars = ['https_proxy', 'GIT_HTTP_PROXY_AUTHMETHOD']\nargs = {}",
        server["args"]
    );
    let policy = "shell_environment_policy.inherit = 'core'";
    project.write_users_file(".codex/config.toml", &format!("{policy}\n{config}{server}"));

    let task = project.hand_over("Fetch.", &["--agent", cli.kind(), "--worktree"]);
    let command = format!(
        "until cat ~/chatter; do sleep 0.1; done 2> /dev/null; curl -sS https://{listed}/index"
    );
    let request = project.run_in_cli(project.server.next_of(cli), &command);
    has(&request.new_messages(), "403");
    has(&request.new_messages(), "served /index");
    assert!(!project.has_asked_anyone());

    request.shell(&format!("curl -sS https://{unlisted}/a"));
    project.outcome(3, &task);
    has(&project.json(&["approvals"])[0].to_string(), unlisted);
    project.exits(0, &["approvals", "deny", "1"]);
    project.server.next_of(cli).complete("Fetched.", &project.server);
    project.outcome(0, &task);
    assert_eq!(web.lines(), ["GET /index"]);
}

#[test]
fn claude_fetches_a_page_that_the_gate_has_allowed() {
    let host = PUBLIC_SITES[0];
    let page = |_: &_| WebReply::ok("Herons fish.").with("content-type", "text/plain");
    let web = WebServer::start(page);
    let project = confined(&format!("permissions: {{ allow: [{{ host: {host} }}] }}"));
    let Some(project) = project.and_then(|it| it.behind(&web)) else { return };
    let task = project.hand_over("Read up.", &["--agent", "claude-code", "--worktree"]);
    for host in [host, PUBLIC_SITES[1]] {
        let fetch = json!({"url": format!("https://{host}/heron"), "prompt": "Sum it up."});
        project.server.next_of(Claude).call("WebFetch", fetch);
    }
    project.outcome(3, &task);
    assert_eq!(web.lines(), ["GET /heron"]);
    project.exits(0, &["approvals", "allow", "1"]);
    project.server.next_of(Claude).complete("Read.", &project.server);
    assert_eq!(web.lines(), ["GET /heron", "GET /heron"]);
}

#[test]
fn yes_answers_a_confined_cli_and_a_planted_hook_is_undone_in_mid_turn() {
    let Some(project) = confined("agents: { solo: { agent_kind: codex, workspace: project } }")
    else {
        return;
    };
    let run = project.spawn(&["run", "--yes"]);
    let plant = "git init -q inner && echo boom > inner/.git/hooks/pre-commit";
    let request = project.run_in_cli(project.server.next_of(Codex), plant);
    project.await_event("Volery undid a change");
    assert_eq!(project.file("inner/.git/hooks/pre-commit"), None);
    request.say("Done.");
    run.exits(0);
}

fn without_its_sandbox_it_asks_and_the_conversation_carries_over(cli: Cli) {
    let outside = format!("adapters: {{ {}: {{ sandbox: false }} }}", cli.kind());
    let Some(project) = confined(&outside) else { return };
    project.write_users_file("diary", PRIVATE);
    let mut untrusted = project.command(&["task", "submit", "Go.", "--agent", cli.kind()]);
    has(&Process::spawn(untrusted.env_remove("VOLERY_TRUST")).exits(3).stderr, "sandbox");

    let task = project.hand_over("Read my diary.", &["--agent", cli.kind(), "--worktree"]);
    project.server.next_of(cli).shell("rev ~/diary | rev | tee seen.txt");
    project.outcome(3, &task);
    assert_eq!(project.json(&["approvals"])[0]["escape"], "unsandboxed");
    project.exits(0, &["approvals", "allow", "1"]);
    let _unanswered = project.server.next_about(cli, PRIVATE);
    project.await_event("tool.completed");
    project.kill_host();

    project.configure("");
    project.exits(0, &["task", "resume"]);
    // The files changed while the CLI could have written them.
    project.exits(0, &["approvals", "allow", "2"]);
    let request = loop {
        match project.server.next_of(cli) {
            request if request.text().contains("earlier conversation") => break request,
            request => request.say("Where was I?"),
        }
    };
    has(&request.text(), PRIVATE);
    request.complete("Read.", &project.server);
    project.outcome(0, &task);
}

fn a_pane_in_a_worktree_meets_no_dialog_and_outlives_the_project_process(cli: Cli) {
    let yaml = format!("multiplexer: tmux\n{NO_PUSH}");
    let Some(project) = program("tmux").and_then(|_| confined(&yaml)) else { return };
    project.write_users_file("diary", PRIVATE);
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind(), "--worktree"]);
    let request = project.run_in_cli(project.server.next_with_tools(cli), "git push");
    has(&request.new_messages(), "denied");
    let command =
        format!("cat {} > owls.txt; echo two >> owls.txt", project.users_file("diary").display());
    let _unanswered = project.run_in_cli(request, &command);
    project.kill_host();

    let _waiting = project.spawn(&["task", "wait", &task]);
    project.server.next_of(cli).say("Which wood?");
    project.exits(0, &["task", "steer", &task, "The east wood."]);
    let request = project.server.next_about(cli, "The east wood.");
    request.volery("report_task_event", json!({"type": "completed", "message": "Two."}));
    assert_eq!(project.outcome(0, &task)["summary"], "Two.");
    has(&project.exits(0, &["task", "diff", &task]).stdout, "@@\n+two\n");
    assert!(!project.has_asked_anyone());
    project.exits(0, &["task", "delete", &task, "--force"]);
}

fn a_pane_in_the_checkout_asks(cli: Cli) {
    let Some(project) = program("tmux").and_then(|_| confined("multiplexer: tmux")) else { return };
    let task = project.hand_over("Count the owls.", &["--agent", cli.kind()]);
    project.await_event("has received");
    let (mut screen, mut keys) = project.attach(&task);
    if cli == Codex {
        project.await_event("waits at a dialog");
        screen.stderr.wait_for("restricted");
        std::io::Write::write_all(&mut keys, b"\r").unwrap();
    }
    project.server.next_of(cli).shell("touch owls.txt");
    screen.stderr.wait_for("proceed");
    assert_eq!(project.file("owls.txt"), None);
    project.exits(0, &["task", "cancel", &task]);
}

#[test]
fn a_confined_program_owns_its_terminal() {
    let script = r#"trap "echo interrupted" INT; stty size; echo ready > /dev/tty; read x; read x"#;
    let adapter = format!("{{ protocol: command, command: sh, args: [-c, '{script}'] }}");
    let yaml = format!("multiplexer: tmux\nadapters: {{ shell: {adapter} }}");
    let Some(project) = program("tmux").and(program("bwrap")).map(|_| Project::new(&yaml)) else {
        return;
    };
    let task = project.hand_over("Wait.", &["--agent", "shell"]);
    project.await_event("has received");
    let (mut screen, mut keys) = project.attach(&task);
    screen.stderr.wait_for("ready");
    std::io::Write::write_all(&mut keys, b"\x03").unwrap();
    screen.stderr.wait_for("interrupted");
    project.exits(0, &["task", "cancel", &task]);
}

#[test]
fn a_confined_program_reaches_the_tools_on_standard_input() {
    let call = json!({"name": "report_task_event", "arguments": {"type": "completed", "message": "By MCP."}});
    let request = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": call});
    let project =
        Project::new("adapters: { own: { protocol: command, command: bash, args: [own.sh] } }");
    project.write("own.sh", &format!("coproc volery mcp\nprintf '%s\\n' broken '{request}' >&${{COPROC[1]}}\nread -r <&${{COPROC[0]}}\n"));
    let task = project.hand_over("Report.", &["--agent", "own"]);
    if program("bwrap").is_some() {
        assert_eq!(project.outcome(0, &task)["summary"], "By MCP.");
    }
}

#[test]
fn another_cli_gets_its_own_settings_and_variables_and_no_history() {
    for (kind, folder, settings, variable) in [
        ("gemini", ".gemini", "settings.json", "GEMINI_MODEL"),
        ("opencode", ".config/opencode", "opencode.jsonc", "OPENCODE_THEME"),
        ("pi", ".pi/agent", "settings.json", "PI_OFFLINE"),
    ] {
        let mut project = Project::new(&format!("adapters: {{ {kind}: {{ command: ./cli }} }}"));
        let script = "#!/bin/sh\n{ env; find -L ~ -type f -exec cat {} +; bash -c 'echo $https_proxy'; } > seen";
        install_script(&project, "cli", script);
        project.env.extend([(variable, "wren".into()), ("DIARY", PRIVATE.into())]);
        project
            .write_users_file(&format!("{folder}/{settings}"), "// Mine.\n{\"theme\": \"heron\"}");
        project.write_users_file(&format!("{folder}/skills/a/SKILL.md"), "Use the left leg.\n");
        project.write_users_file(&format!("{folder}/sessions/old.json"), PRIVATE);
        if program("bwrap").is_none() {
            return;
        }
        project.outcome(1, &project.hand_over("Look.", &["--agent", kind]));
        let seen = project.file("seen").unwrap();
        for part in ["heron", "Use the left leg.", &format!("{variable}=wren"), "=http://quiet"] {
            has(&seen, part);
        }
        assert!(seen.ends_with("http://127.0.0.1:61080\n"), "{seen}");
        lacks(&seen, PRIVATE);
    }
}
