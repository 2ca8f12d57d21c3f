//! Sub-agents and skills.

use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

fn with_scout(main: &str) -> Project {
    let project = Project::new(
        "backend: { runner: { models: { presets: { cheap: { provider: mock, model: sparrow } } } } }",
    );
    project.write(
        ".volery/agents/main.md",
        &format!("---\nmodel: main\nsubagents: [scout]\n{main}\n---\nLead."),
    );
    project.write(
        ".volery/agents/scout.md",
        "---\nmodel: cheap\ndescription: Finds things.\n---\nLook around.",
    );
    project
}

fn task(description: &str) -> (&'static str, Value) {
    ("task", json!({"subagent_type": "scout", "description": description}))
}

#[test]
fn sub_agents_run_together_each_with_its_own_model_and_a_fresh_context() {
    let project = with_scout("");
    let run = project.spawn(&["run", "-m", "A private word."]);
    let main = project.server.next_from("main");
    has(main.system(), "`scout`: Finds things.");
    main.calls([
        task("Find the wren."),
        ("task", json!({"subagent_type": "scuot", "description": "x"})),
        task("Find the heron."),
    ]);

    // Both ask before either is answered.
    for scout in [project.server.next_from("scout"), project.server.next_from("scout")] {
        assert_eq!((scout.messages().len(), &scout.body["model"]), (2, &json!("sparrow")));
        has(scout.system(), "Look around.");
        for private in ["A private word.", "Lead.", "Count the birds."] {
            lacks(&scout.body.to_string(), private);
        }
        assert!(!scout.tool_names().contains(&"task"));
        let answer = scout.last().replace("Find", "Found");
        scout.say(&answer);
    }
    let main = project.server.next_from("main");
    assert_eq!(
        main.new_messages(),
        [
            "Found the wren.",
            "Error: you have no sub-agent `scuot`. Yours: scout",
            "Found the heron."
        ]
    );
    main.say("Both.");
    let ended = run.exits(0);
    assert_eq!(ended.stdout, "Both.\n");
    has(&ended.stderr, "scout  cheap  200");
    has(&project.exits(0, &["history", "scout~1"]).stdout, "Found the wren.");
}

#[test]
fn pitfall_20_a_kill_with_an_approval_open_in_a_sub_agent_repeats_nothing() {
    let project = with_scout("");
    project.write(".volery/policy/permissions.yaml", "allow: [write_file]");
    let mut run = project.spawn(&["run", "-m", "Go."]);
    project.server.next_from("main").calls([task("One."), task("Two."), task("Three.")]);
    let mut scouts = [(); 3].map(|()| project.server.next_from("scout"));
    scouts.sort_by_key(|scout| {
        ["One.", "Two.", "Three."].iter().position(|brief| *brief == scout.last())
    });
    let [done, asking, _in_flight] = scouts;
    done.say("First.");
    run.stderr.wait_for("says: First.");
    asking.calls([
        ("file_write", json!({"path": "log", "content": "before\n"})),
        shell("echo shown >> log"),
    ]);
    run.stderr.wait_for("needs approval 1");
    let shown = project.json(&["approvals"]).remove(0);
    run.kill();

    assert_eq!([&shown["agent"], &shown["arguments"]["command"]], ["scout~2", "echo shown >> log"]);
    fs::write(project.root().join("log"), "meanwhile\n").unwrap();
    project.exits(0, &["approvals", "allow", shown["id"].as_str().unwrap()]);
    let run = project.spawn(&["run"]);
    for scout in [project.server.next_from("scout"), project.server.next_from("scout")] {
        let answer = if scout.last() == "Three." { "Third." } else { "Second." };
        scout.say(answer);
    }
    let main = project.server.next_from("main");
    assert_eq!(main.new_messages(), ["First.", "Second.", "Third."]);
    main.say("Done.");
    run.exits(0);
    assert_eq!(fs::read_to_string(project.root().join("log")).unwrap(), "meanwhile\nshown\n");
    assert_eq!(project.server.unanswered(), 0);
}

#[test]
fn pitfall_27_a_ceiling_and_deny_bind_a_child_and_the_parents_own_list_does_not() {
    for (main, deny, may_write) in [
        ("disabled_tools: [write_file]", "[]", true),
        ("subagent_tools: [read_file, grep]", "[]", false),
        ("", "[write_file]", false),
    ] {
        let project = with_scout(main);
        project.write(".volery/policy/permissions.yaml", &format!("deny: {deny}"));
        let _run = project.spawn(&["run", "--yes"]);
        project.server.next_from("main").calls([task("Write.")]);
        let scout = project.server.next_from("scout");
        assert_eq!(scout.tool_names().contains(&"file_write"), may_write);
        scout.call("file_write", json!({"path": "written", "content": ""}));
        project.server.next_from("scout");
        assert_eq!(project.root().join("written").exists(), may_write);
    }
}

#[test]
fn a_skill_is_listed_loaded_by_name_and_its_files_are_readable_in_the_sandbox() {
    let mut project =
        Project::new("agents: { solo: { tools: [skill, shell.exec, file.read], skills: [ring] } }");
    let skills = project.scratch.path().join("skills");
    for name in ["ring", "secret"] {
        project.write(
            &format!("../skills/{name}/SKILL.md"),
            &format!("---\ndescription: All about {name}s.\n---\nRun count.sh."),
        );
        project.write(&format!("../skills/{name}/count.sh"), "echo three");
    }
    project.write(".volery/policy/permissions.yaml", "deny: []");
    project.env.push(("EINO_EXT_SKILLS_DIR", skills.display().to_string()));
    let _run = project.spawn(&["run"]);
    let request = project.server.next();
    has(request.system(), "`ring`: All about rings.");
    lacks(&request.body.to_string(), "secret");
    lacks(request.system(), "Run count.sh.");
    let script = |name: &str| shell(&format!("sh {}/{name}/count.sh", skills.display()));
    request.calls([
        ("skill", json!({"skill": "ring"})),
        ("skill", json!({"skill": "secret"})),
        script("ring"),
        script("secret"),
    ]);
    let next = project.server.next();
    has(next.new_messages()[0], &format!("are in {}/ring.\n\nRun count.sh.", skills.display()));
    assert_eq!(
        next.new_messages()[1..3],
        ["Error: you have no skill `secret`. Yours: ring", "three\n[exit code 0]"]
    );
    lacks(next.new_messages()[3], "three");
}

#[test]
fn a_forked_skill_runs_as_a_sub_agent_with_or_without_the_conversation() {
    for (frontmatter, runner, sees_it) in [
        ("context: fork\nmodel: cheap", "main", false),
        ("context: fork_with_context\nagent: scout", "scout", true),
    ] {
        let project = with_scout("");
        project.write(
            ".volery/skills/audit/SKILL.md",
            &format!("---\ndescription: Audits.\n{frontmatter}\n---\nCheck every wing."),
        );
        let _run = project.spawn(&["run", "-m", "A private word."]);
        project.server.next().call("skill", json!({"skill": "audit", "args": "the wren"}));
        let fork = project.server.next_from(runner);
        has(fork.last(), "Check every wing.\n\nApply it to this: the wren");
        assert_eq!(
            (fork.body.to_string().contains("A private word."), &fork.body["model"]),
            (sees_it, &json!("sparrow"))
        );
        fork.say("Both wings are fine.");
        let main = project.server.next_from("main");
        assert_eq!(main.last(), "Both wings are fine.");
        lacks(&main.body.to_string(), "Check every wing.");
    }
}
