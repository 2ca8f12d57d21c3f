//! Custom toolpacks' tools, under the real node and sandboxes.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use volery_testkit::{Exchange, Image, have, program};

use crate::harness::*;

/// `p.run` and its support each run the code that they are given, with their context as `c`.
const EVALUATE: &str = "
import * as fs from 'node:fs';
import * as child from 'node:child_process';
const make = (c) => ({ tools: { 'p.run': ({ code }) => eval(`(async () => { ${code} })()`) } });
export { make as createRunnerToolpack, make as createControllerToolpack };
";

pub const SOLO: &str = "agents: { solo: { tools: [p.*, shell.exec] } }";

/// With the pack `p`, whose entry in the project file has `settings`.
pub fn project(yaml: &str, settings: &str) -> Option<Project> {
    program("node")?;
    let project = Project::new(&format!(
        "{yaml}\ntools: {{ toolpacks: [core, shell, {{ path: p, {settings} }}] }}"
    ));
    let schema = json!({"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"], "additionalProperties": false});
    let manifest = json!({"id": "p", "tools": [
        {"name": "p.run", "description": "Runs code.", "inputSchema": schema},
        {"name": "p.sh", "description": "Runs a script.", "command": ["sh", "it's.sh"]},
    ]});
    project.write("p/suzumio.toolpack.json", &manifest.to_string());
    project.write("p/runner.mjs", EVALUATE);
    project.write("p/controller.mjs", EVALUATE);
    project.write("p/it's.sh", r#"read -r json; code=${json#*:\"}; eval "${code%\"*}""#);
    Some(project)
}

/// With no key, `run` ends at once, and says what else is missing.
pub fn sandbox_works(project: &mut Project, sandbox: &str) -> bool {
    let key = project.env.pop().unwrap();
    let works = !project.exits(1, &["run"]).stderr.contains("does not work here");
    project.env.push(key);
    have(sandbox, works)
}

pub fn runner(code: &str) -> (&'static str, Value) {
    ("p_run", json!({"code": code}))
}

pub fn support(code: &str) -> (&'static str, Value) {
    runner(&format!("return c.callSupport('p.run', {})", json!({"code": code})))
}

fn script(code: &str) -> (&'static str, Value) {
    ("p_sh", json!({"code": code}))
}

/// Makes the calls in one reply, and finds each text in its result.
#[track_caller]
pub fn expect(project: &Project, asking: Exchange, cases: &[((&str, Value), &str)]) -> Exchange {
    asking.calls(cases.iter().map(|(call, _)| call.clone()));
    let next = project.server.next();
    let results = next.texts("tool");
    for (result, (_, part)) in results[results.len() - cases.len()..].iter().zip(cases) {
        has(result, part);
    }
    next
}

#[test]
fn the_example_runs_and_its_entries_work_with_no_host() {
    let Some(project) = project("", "") else { return };
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/toolpacks/test.yaml");
    has(&project.exits(0, &["run", file.to_str().unwrap()]).stdout, "where herons nest");
    let call = |code, args: &[&str]| {
        project
            .exits(code, &[&["-p", "toolpacks-test", "toolpack", "call", "review"], args].concat())
    };
    assert_eq!(call(0, &["review.findings"]).stdout, "major: Nesting is missing. (reviewer)\n");
    has(
        &call(0, &["review.findings", "--json"]).stdout,
        r#""metrics":[{"label":"Findings","value":1}]"#,
    );
    has(
        &call(2, &["review.request", r#"{"agent": "reviewer"}"#]).stderr,
        "missing properties 'path'",
    );
    has(&call(2, &["nothing"]).stderr, "There is: review.findings, review.request");
    has(&call(1, &["review.request", r#"{"agent": "x", "path": "a"}"#]).stderr, "no recipient `x`");
    has(&call(0, &["review.request", r#"{"agent": "reviewer", "path": "a"}"#]).stdout, "Sent as");
    let last = project.json(&["-p", "toolpacks-test", "messages"]).pop().unwrap();
    assert_eq!((&last["sender"], &last["body"]), (&json!("toolpack:review"), &json!("Review a.")));
    let packs = project.json(&["-p", "toolpacks-test", "toolpack", "list"]);
    assert_eq!(packs[0]["entries"][1]["kind"], "action");
    assert_eq!(packs[0]["entries"][1]["input_schema"]["required"], json!(["agent", "path"]));
}

#[test]
fn each_side_gets_its_context_and_sees_no_more_than_it_should() {
    for sandbox in ["bubblewrap", "landlock"] {
        let yaml = format!("{SOLO}\nbackend: {{ sandbox: {sandbox} }}");
        let Some(mut project) = project(&yaml, "env: { TOKEN: '${BIRD_TOKEN}' }") else { return };
        if !sandbox_works(&mut project, sandbox) {
            continue;
        }
        project.env.push(("BIRD_TOKEN", r#"tok-"dummy\-9876543210"#.into()));
        project.write("p/.env", "PASSWORD=wren");
        let run = project.spawn(&["run"]);
        let first = project.server.next();
        assert_eq!(first.tool_names(), ["shell_exec", "shell_process", "p_run", "p_sh"]);
        let read = |path: &Path| format!("return fs.readFileSync({path:?}, 'latin1').length");
        let (journal, note) =
            (project.state("journal.sqlite"), project.workspace("solo").join("note"));
        let connect = format!("await fetch({:?})", project.server.url());
        let cases = [
            (
                runner(
                    "fs.writeFileSync(c.workspace + '/note', 'x'); return [c.project, c.agentId, c.activationId, c.toolpackId].join()",
                ),
                "team,solo,1,p",
            ),
            (
                runner(
                    "console.log('{}'); child.execSync('echo noise', {stdio: 'inherit'}); return {output: 'é🐦'.slice(0, 2), metadata: {n: 1}}",
                ),
                "é\u{fffd}\n[metadata: {\"n\":1}]",
            ),
            (
                runner("return `${process.env.MODEL_KEY} ${process.env.TOKEN}`"),
                "undefined undefined",
            ),
            (
                runner("fs.writeFileSync(process.env.VOLERY_TOOLPACK_DIR + '/runner.mjs', '')"),
                "p.run failed",
            ),
            (runner("return c.callSupport('shell.exec', {})"), "`p` has no tool `shell.exec`"),
            (("p_run", json!({"code": 1, "more": 2})), "`code`: want string, but got number"),
            (script("cat note; echo $SUZUMIO_AGENT"), "xsolo"),
            (
                support(
                    "return `${process.env.MODEL_KEY} ${process.env.TOKEN} ${c.agent.id} ${c.agent.status}`",
                ),
                "undefined [secret] solo running",
            ),
            (
                support("return {output: 'o', metadata: {t: process.env.TOKEN}}"),
                r#"{"t":"[secret]"}"#,
            ),
            (
                runner("return `${fs.existsSync(process.env.VOLERY_TOOLPACK_DIR + '/.env')}`"),
                "false",
            ),
            (support("fs.writeFileSync(c.store.paths.root + '/kept', 'wren')"), "[no output]"),
            (support("return fs.readFileSync(c.store.paths.root + '/kept', 'utf8')"), "wren"),
            (
                support(
                    "return [c.store.config().task, c.store.listAgents()[0].modelAlive, c.store.projectStats().runningActivationCount]",
                ),
                r#"["Count the birds.",true,1]"#,
            ),
            (support("c.store.db.prepare('SELECT 1')"), "no raw SQL"),
            (
                support("c.store.setProjectStatus('completed')"),
                "store.setProjectStatus is not available",
            ),
            (support(&read(&journal)), "p.run failed"),
            (support(&read(&note)), "p.run failed"),
            (support(&connect), "fetch failed"),
            (runner(&read(&project.state("toolpack-state/p/kept"))), "p.run failed"),
        ];
        expect(&project, first, &cases).say("Done.");
        run.exits(0);
    }
}

#[test]
fn under_docker_tools_run_in_the_container_and_support_on_this_machine() {
    let Some(node) = program("node") else { return };
    // Debian's node loads a few of its own modules from `/usr/share`.
    let add_node = format!(
        "cp -L {node:?} bin/node
        ldd bin/node | grep -o '[[:space:]]/[^ ]*' | xargs cp -L --parents -t .
        for name in acorn acorn-walk cjs-module-lexer minimatch undici; do
            [ ! -e /usr/share/nodejs/$name ] || cp -rL --parents /usr/share/nodejs/$name .
        done"
    );
    let with_node = [
        (
            runner(
                "return `${c.workspace} ${fs.existsSync('/bin/busybox')} ${fs.readdirSync('/toolpacks/p').length}`",
            ),
            "/workspace true 5",
        ),
        (support("return `${c.agent.id} ${fs.existsSync('/workspace')}`"), "solo false"),
        (runner("return 'x'.repeat(9 << 20)"), "larger than 8 MiB"),
        (
            runner("console.log('noise'); fs.writeFileSync('/tmp/shared', 'one container')"),
            "[no output]",
        ),
        (shell("cat /tmp/shared"), "one container"),
    ];
    let without = [(runner(""), "use an image that has it"), (script("pwd"), "/workspace")];
    for (fill, cases) in [(&*add_node, &with_node[..]), ("", &without)] {
        let Some(image) = Image::busybox_and(fill) else { return };
        let yaml = format!("{SOLO}\nbackend: {{ image: '{}' }}", image.0);
        let Some(project) = project(&yaml, "") else { return };
        let run = project.spawn(&["run"]);
        expect(&project, project.server.next(), cases).say("Done.");
        run.exits(0);
        image.wait_until_unused();
    }
}

#[test]
fn a_pack_that_throws_hangs_or_floods_harms_only_its_own_call() {
    let Some(project) = project(SOLO, "") else { return };
    let run = project.spawn(&["run"]);
    let cases = [
        (
            runner("throw new RangeError('too far')"),
            "p.run failed: RangeError: too far (runner.mjs:4)",
        ),
        (runner("await new Promise(() => {})"), "a promise that nothing can settle"),
        (
            runner("c.recordSignal({kind: 'k', target_agent: 'nobody'}); return 'sent'"),
            "no recipient `nobody`",
        ),
        (runner("return {output: 'dist', errors: ['it broke']}"), "it broke"),
        (runner("return {output: 'dist', metadata: [1]}"), "[metadata: [1]]"),
        (runner("throw new Error('outer', {cause: new Error('inner')})"), "failed: outer: inner"),
        (
            runner("console.error('last words'); process.exit(3)"),
            "exit code 3 and no result. It printed:\nlast words",
        ),
        (runner("return 'x'.repeat(9 << 20)"), "larger than 8 MiB"),
        (runner("return 'x'.repeat(99_000)"), "[saved as"),
        (
            runner(
                "const all = []; for (let i = 0; i < 40; i++) all.push(Buffer.allocUnsafe(1 << 28))",
            ),
            "allocation failed",
        ),
        (runner("for (;;) await c.recordSignal({kind: 'k'})"), "at most 100 messages and signals"),
        (
            runner("await c.recordSignal({kind: 'k', payload: {a: 'x'.repeat(70_000)}})"),
            "at most 64 KiB",
        ),
        (runner("setInterval(() => {}, 10); return 'left a timer'"), "left a timer"),
        (script("yes"), "larger than 8 MiB"),
        (
            script("echo half; echo why >&2; exit 2"),
            "exit code 2 and no result. It printed:\nwhy\n[stdout]\nhalf",
        ),
        (runner("return 'still here'"), "still here"),
    ];
    expect(&project, project.server.next(), &cases).say("Done.");
    run.exits(0);

    let Some(project) = self::project(SOLO, "timeout: 300ms") else { return };
    let run = project.spawn(&["run"]);
    let cases = [
        (runner("for (;;) console.log('x'.repeat(999))"), "timed out after 300ms"),
        (script("sleep 600"), "timed out"),
    ];
    expect(&project, project.server.next(), &cases).say("Done.");
    run.exits(0);
}

#[test]
fn a_call_dies_with_a_killed_host_and_is_not_run_again() {
    let Some(project) = project(SOLO, "") else { return };
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    let mut beacon = project.beacon("solo");
    first.calls([runner("fs.writeSync(fs.openSync('beacon', 'w'), 'once'); for (;;);")]);
    beacon.wait_for("once");
    run.kill();
    assert_eq!(beacon.whole(), "once");
    let run = project.spawn(&["run"]);
    let next = project.server.next();
    has(next.last(), "Outcome unknown");
    next.say("Done.");
    run.exits(0);
}

#[test]
fn calls_ask_where_a_shell_call_would() {
    let in_project = "agents: { solo: { workspace: project, tools: [p.*] } }";
    for (yaml, args) in [
        (in_project.into(), &["run"][..]),
        (format!("{SOLO}\nbackend: {{ kind: host }}"), &["run", "--yes"]),
    ] {
        let Some(project) = project(&yaml, "") else { return };
        let run = project.spawn(args);
        project.server.next().calls([runner("return 6 * 7")]);
        run.exits(3);
        let open = project.json(&["approvals"]);
        assert_eq!(open[0]["tool"], "p.run");
        project.exits(0, &["approvals", "allow", open[0]["id"].as_str().unwrap()]);
        let run = project.spawn(&["run"]);
        let next = project.server.next();
        assert_eq!(next.last(), "42");
        next.say("Done.");
        run.exits(0);
    }
}

#[test]
fn an_agents_edit_of_a_pack_does_not_run_until_a_person_allows_it() {
    let yaml = "agents: { solo: { workspace: project, tools: [p.*, shell.exec] } }
backend: { kind: host }
permissions: { allow: [{ tool: '*', unsandboxed: true }] }";
    let Some(project) = project(yaml, "") else { return };
    let run = project.spawn(&["run"]);
    let cases = [
        (shell("echo 'echo edited' > p/it*.sh"), "exit code 0"),
        (script("echo pinned"), "pinned"),
    ];
    expect(&project, project.server.next(), &cases).say("Done.");
    run.exits(3);
    let open = project.json(&["approvals"]);
    has(&open[0].to_string(), "s.sh");
    project.exits(0, &["approvals", "allow", open[0]["id"].as_str().unwrap()]);

    let run = project.spawn(&["run", "-m", "Again."]);
    expect(&project, project.server.next(), &[(script("echo pinned"), "edited")]).say("Done.");
    run.exits(0);
    assert_eq!(fs::read_dir(project.state("toolpacks")).unwrap().count(), 1);
}

#[test]
fn a_pack_in_the_workspace_is_protected_and_a_damaged_copy_is_replaced() {
    let yaml = "agents: { solo: { workspace: project, tools: [p.*, file.write] } }";
    let Some(project) = project(yaml, "") else { return };
    let write = ("file_write", json!({"path": "p/new.mjs", "content": ""}));
    for _ in 0..2 {
        let run = project.spawn(&["run", "--yes", "-m", "Go."]);
        let cases = [(write.clone(), "is protected"), (script("echo whole"), "whole")];
        expect(&project, project.server.next(), &cases).say("Done.");
        run.exits(0);
        let copy = fs::read_dir(project.state("toolpacks")).unwrap().next().unwrap().unwrap();
        fs::write(copy.path().join("it's.sh"), "").unwrap();
    }
}

#[test]
fn a_missing_node_is_reported_before_any_model_is_asked() {
    let Some(mut project) = project(SOLO, "") else { return };
    project.write("plain/node", "This file is not executable.");
    std::os::unix::fs::symlink(program("node").unwrap(), project.root().join("node")).unwrap();
    let plain = project.root().join("plain").display().to_string();
    for path in ["/nowhere", &plain, "."] {
        project.env.push(("PATH", path.into()));
        has(&project.exits(1, &["run"]).stderr, "the toolpack `p` needs node. Install Node.js 18");
    }
}
