//! Custom toolpacks beyond a team's own calls: tasks, chats, entries, reloads and the network.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::delegating::{fed, read};
use crate::harness::*;
use crate::toolpacks::{SOLO, expect, project, runner, sandbox_works, support};

#[test]
fn a_task_calls_a_pack_in_its_own_folder_with_no_team_running() {
    let yaml = "profiles: { counter: { description: Counts., agent_kind: builtin, model: main, tools: [p.*] } }
permissions: { allow: [p.*] }";
    let Some(project) = project(yaml, "") else { return };
    let task = project.spawn(&["task", "submit", "Count.", "--role", "counter", "--wait"]);
    let send = "c.store.sendMessage({recipient: 'user', body: 'b'});";
    let cases = [
        (runner("fs.writeFileSync(c.workspace + '/tally', '3'); return c.agentId"), "counter~t_"),
        (("p_sh", json!({"code": "cat tally; echo $SUZUMIO_AGENT"})), "3counter~t_"),
        (
            support(&format!("{send} return `${{c.agent.status}} ${{c.agent.id}}`")),
            "running counter~t_",
        ),
    ];
    expect(&project, project.server.next(), &cases).complete("Three.");
    assert_eq!(task.exits(0).stdout, "Three.\n");
    assert_eq!(read(&project, "tally"), "3");
    assert!(project.column(&["messages"], "sender").contains(&json!("toolpack:p")));
}

#[test]
fn a_chat_calls_a_pack_which_can_speak_as_it_and_wake_it() {
    let Some(project) = project(SOLO, "") else { return };
    let chat = fed(&project, &["chat"], "Count.\n".into());
    let cases = [
        (runner("return c.agentId"), "solo~1"),
        (
            support("c.store.sendMessage({recipient: 'user', body: 'A wren.'}); return c.agent.id"),
            "solo~1",
        ),
        (runner("await c.recordSignal({kind: 'nest', targetAgent: c.agentId})"), "[no output]"),
    ];
    expect(&project, project.server.next(), &cases).say("Counted.");
    let woken = project.server.next();
    has(woken.last(), r#""kind":"nest""#);
    woken.say("A nest too.");
    assert_eq!(chat.exits(0).stdout, "A wren.\nCounted.\nA nest too.\n");
    let messages = project.json(&["messages"]);
    assert_eq!(messages.iter().find(|it| it["body"] == "A wren.").unwrap()["sender"], "solo~1");
}

#[test]
fn an_edited_pack_is_reloaded_for_the_next_activation_and_a_broken_one_is_not() {
    let Some(project) = project("", "") else { return };
    let main = "---\nmodel: main\nworkspace: private\ntools: [p.*]\n---\nCount.";
    project.write(".volery/agents/main.md", main);
    project.write("p/lib/bird", "wren");
    let look = "const lib = process.env.VOLERY_TOOLPACK_DIR + '/lib/';
        return fs.readdirSync(lib).map((name) => fs.readFileSync(lib + name)).join() + '.'";
    let sees = |birds| [(runner(look), birds), (support(look), birds)];
    let mut run = project.spawn(&["run"]);
    let mut request = project.server.next();
    for (file, bird, before, after) in
        [("p/lib/bird", "heron", "wren.", "heron."), ("p/lib/new", "owl", "heron.", "heron,owl.")]
    {
        project.write(file, bird);
        run.stderr.wait_for("the configuration has been reloaded");
        project.exits(0, &["send", "main", "Again."]);
        expect(&project, request, &sees(before)).say("Done.");
        request = expect(&project, project.server.next(), &sees(after));
    }

    let manifest = read(&project, "p/suzumio.toolpack.json");
    project.write("p/suzumio.toolpack.json", "{");
    run.stderr.wait_for("does not load, so the previous one still applies");
    project.exits(0, &["send", "main", "Again."]);
    request.say("Done.");
    let request = expect(&project, project.server.next(), &sees("heron,owl."));

    // The mended pack has a new tool, and a hook where it had none.
    let hook = "export const schedulerTick = (c) =>
  c.hasPendingSignals() ? [] : [{ kind: 'hooked', targetAgent: 'main' }];";
    project.write("p/controller.mjs", hook);
    project.write("p/suzumio.toolpack.json", &manifest.replace("p.sh", "p.script"));
    run.stderr.wait_for("hooked");
    request.say("Done.");
    let woken = project.server.next();
    has(woken.last(), r#""kind":"hooked""#);
    assert_eq!(woken.tool_names(), ["p_run", "p_script"]);
}

#[test]
fn a_packs_network_is_for_its_controller_alone() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let fetch = format!("return (await fetch('http://{}')).text()", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n3 herons").unwrap();
        }
    });
    for sandbox in ["bubblewrap", "landlock"] {
        for (network, answer) in [("on", "3 herons"), ("off", "fetch failed")] {
            let yaml = format!("{SOLO}\nbackend: {{ sandbox: {sandbox} }}");
            let Some(mut project) = project(&yaml, &format!("network: {network}")) else { return };
            if !sandbox_works(&mut project, sandbox) {
                break;
            }
            let run = project.spawn(&["run"]);
            let cases = [(support(&fetch), answer), (runner(&fetch), "fetch failed")];
            expect(&project, project.server.next(), &cases).say("Done.");
            run.exits(0);
        }
    }
}

#[test]
fn a_default_export_serves_entries_unless_it_is_a_factory() {
    let Some(project) = project(SOLO, "") else { return };
    let manifest = json!({"id": "p", "webui": [{"id": "p.board", "title": "Board"}],
        "tools": [{"name": "p.run", "description": "Runs."}]});
    project.write("p/suzumio.toolpack.json", &manifest.to_string());
    let call = |code, export: &str| {
        project.write("p/controller.mjs", &format!("export default {export};"));
        project.exits(0, &["init", "volery.yaml"]);
        project.exits(code, &["toolpack", "call", "p", "p.board"])
    };
    assert_eq!(call(0, "(id) => ({ output: id })").stdout, "p.board\n");
    for factory in
        ["() => ({ 'p.board': () => 'b' })", "() => ({ tools: { 'p.board': () => 'b' } })"]
    {
        has(&call(1, factory).stderr, "is a factory; export createWebuiToolpack for entries");
    }
}
