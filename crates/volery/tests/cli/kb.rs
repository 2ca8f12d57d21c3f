//! The knowledge base, from the command line and from an agent.

use std::sync::mpsc;

use serde_json::json;
use volery_testkit::{ModelServer, PATIENCE};

use crate::harness::*;

fn with_notes(settings: &str) -> Project {
    let project = Project::new(
        "agents: { solo: { workspace: project, tools: [kb_search, kb_index, file.read] } }",
    );
    project.write(".volery/tools/kb.yaml", &format!("corpus_dir: notes\n{settings}"));
    project.write("notes/birds.md", "# Birds\n\n## Wren\n\nIt eats spiders.\n鹪鹩吃蜘蛛。\n");
    project
}

#[test]
fn notes_are_indexed_searched_and_counted() {
    let project = with_notes("");
    assert_eq!(project.column(&["kb", "status"], "outdated"), [1]);
    let indexed = project.exits(0, &["kb", "index"]);
    has(&indexed.stdout, "1 added");
    has(&indexed.stderr, "Read 1 of 1 notes");
    assert_eq!(project.column(&["kb", "index", "notes/birds.md"], "unchanged"), [1]);
    has(&project.exits(0, &["kb", "status"]).stdout, "1 notes, in 2 passages");
    assert!(project.state("kb/default.sqlite").exists());

    let hit = json!({"file": "notes/birds.md", "line": 6, "heading": "Birds > Wren", "snippet": "鹪鹩吃蜘蛛。"});
    assert_eq!(project.json(&["kb", "search", "蜘蛛"]), [hit]);
    has(
        &project.exits(0, &["kb", "search", "who", "eats", "a", "spider?"]).stdout,
        "notes/birds.md:5",
    );
    has(&project.exits(0, &["kb", "search", "dodo"]).stderr, "No note matches");
    has(&project.exits(2, &["kb", "index", "volery.yaml"]).stderr, "neither a `.md` note");
    has(&Project::new(SOLO).exits(2, &["kb", "status"]).stderr, "corpus_dir");
}

#[test]
fn an_agent_finds_notes_that_it_may_read_and_no_others() {
    let project = with_notes("");
    project.write("notes/private/diary.md", "I fear spiders.");
    project.write(
        ".volery/policy/permissions.yaml",
        "deny: [{ tool: read_file, path: notes/private }]",
    );
    let run = project.spawn(&["run", "--yes"]);
    project.server.next().call("kb_search", json!({"query": "spiders"}));
    let next = project.server.next();
    has(next.last(), "notes/birds.md:5  Birds > Wren");
    lacks(next.last(), "diary");
    project.write("notes/owls.md", "They hoot.");
    next.call("kb_index", json!({"paths": ["notes/owls.md"]}));
    let next = project.server.next();
    has(next.last(), "1 added");
    next.call("file_read", json!({"path": "notes/birds.md"}));
    let next = project.server.next();
    has(next.last(), "It eats spiders.");
    next.say("Done.");
    run.exits(0);
}

#[test]
fn embedding_goes_on_after_a_kill_and_a_missing_key_leaves_the_text() {
    let mut project = with_notes("model: mock/embed\nbatch_size: 1");
    // The usual queue takes only requests for a conversation.
    let (sender, requests) = mpsc::channel();
    let server = ModelServer::with(move |request| sender.send(request).err().map(|lost| lost.0));
    project.env.push(("MODEL_URL", server.url()));
    let next = || requests.recv_timeout(PATIENCE).unwrap();
    let answer = json!({"data": [{"index": 0, "embedding": [1, 0]}]}).to_string();
    let index = project.spawn(&["kb", "index"]);
    let first = next();
    assert_eq!(
        (&first.body["model"], &first.headers["authorization"]),
        (&json!("embed"), &format!("Bearer {KEY}"))
    );
    first.status(200, "", &answer);
    let _unanswered = next();
    index.kill();
    assert_eq!(project.column(&["kb", "status"], "unembedded"), [1]);
    let index = project.spawn(&["kb", "index"]);
    next().status(200, "", &answer);
    has(&index.exits(0).stdout, "Passages embedded: 1");

    project.env.retain(|(name, _)| *name != "MODEL_KEY");
    let found = project.exits(0, &["kb", "search", "spiders"]);
    has(&found.stdout, "notes/birds.md:5");
    has(&found.stderr, "only the text was searched");
    has(&project.exits(1, &["kb", "index"]).stderr, "MODEL_KEY");
}
