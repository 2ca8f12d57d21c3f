//! Rendered text loads, from any folder, to the same spec.

use fastrand::Rng;
use serde_json::{Value, json};
use volery_config::render;
use volery_spec::Spec;

use crate::project::Project;

/// Something from every section, in the spellings that people use.
pub const EVERYTHING: &str = r##"task: |
  Keep $${HOME} and ${WHO:-me}.
agents:
  lead: &lead {displayName: 雪, tools: ["*"], env: {A: "${A}", N: 1}}
  w:
    extends: [*lead]
    count: "${N:-2}"
    mounts: [{source: ./ref, target: /mnt/ref, description: Notes}]
tools: {toolpacks: [core]}
permissions: {ask: []}
platforms: [{id: f, kind: feishu, appSecret: hush}]
scheduler:
  kind: nonpreemptive-mailbox
  failedNudge: {backoffFactor: 1.5}
  quietAgentMonitor: {enabled: true, rules: [{agent: w-1, message: "{{agent}}"}]}
backend:
  runner:
    model: main
    models:
      providers:
        gw: {type: openai-compatible, baseURL: "http://h/v1", apiKey: hush, timeoutMs: false}
        play: {type: script, script: {w: [{text: "${X}", calls: [{tool: t}]}]}}
      presets:
        main: {provider: gw, model: 4, topP: 1}
        any: {model-list: [main]}
"##;

#[track_caller]
pub fn assert_survives(spec: &Spec, elsewhere: Project) -> Project {
    let text = render(spec);
    let elsewhere = elsewhere.file("volery.yaml", &text);
    let again = elsewhere.load_from(None, "").unwrap_or_else(|errors| panic!("{errors}\n{text}"));
    assert_eq!(&again.spec, spec, "{text}");
    assert_eq!(render(&again.spec), text);
    elsewhere
}

#[test]
fn a_full_project_and_an_empty_one_survive() {
    assert_survives(&Project::new(EVERYTHING).spec(), Project::empty().var("HOME", "/home/x"));
    assert_survives(&Project::new("").spec(), Project::empty());
}

#[test]
fn the_text_is_readable() {
    let project = Project::new(EVERYTHING);
    let text = render(&project.spec());
    let root = project.root().display().to_string();
    for part in [
        "task: |\n  Keep $${HOME} and me.\nagents:\n  lead:\n    role: lead\n    display_name: 雪\n",
        "    count: 2\n",
        &format!("    mounts:\n      - source: {root}/ref\n        target: /mnt/ref\n"),
        "  coordinator_agent: lead\n",
        "- text: \"${X}\"\n",
    ] {
        assert!(text.contains(part), "{part:?} is not in\n{text}");
    }
}

fn awkward_text(random: &mut Rng) -> String {
    const PARTS: &[&str] = &[
        "a",
        "word",
        "漢",
        "🦀",
        " ",
        "  ",
        "\t",
        "\n",
        "\n",
        "\n\n",
        "\r",
        "\u{0}",
        "\u{1b}",
        "\u{7f}",
        "\u{85}",
        "\u{a0}",
        "\u{2028}",
        "\u{feff}",
        "\u{ffff}",
        "$",
        "${",
        "${A}",
        "$${",
        "${A:-",
        "}",
        "{",
        "[",
        "]",
        ",",
        ":",
        ": ",
        "#",
        " #",
        "-",
        "- ",
        "?",
        "|",
        ">",
        "&",
        "*",
        "!",
        "%",
        "'",
        "\"",
        "\\",
        "@",
        "@import(",
        "@import(a)",
        ")",
        "@file:x",
        "---",
        "...",
        "<<",
        "~",
        "null",
        "true",
        "off",
        "1",
        "1.0",
        "0x1",
        "1e3",
        "inf",
        "extends",
    ];
    let length = [0, 1, 1, 2, 3, 8][random.usize(..6)];
    (0..length).map(|_| PARTS[random.usize(..PARTS.len())]).collect()
}

fn awkward_value(random: &mut Rng, depth: usize) -> Value {
    match random.usize(..if depth == 0 { 5 } else { 7 }) {
        0 => [json!(null), json!(true), json!(u64::MAX), json!(-3)][random.usize(..4)].clone(),
        1 => json!(f64::from_bits(random.u64(..))),
        2..5 => awkward_text(random).into(),
        5 => (0..random.usize(..3)).map(|_| awkward_value(random, depth - 1)).collect(),
        _ => Value::Object(awkward_map(random, depth - 1)),
    }
}

fn awkward_map(random: &mut Rng, depth: usize) -> serde_json::Map<String, Value> {
    (0..random.usize(..5)).map(|_| (awkward_text(random), awkward_value(random, depth))).collect()
}

#[test]
fn any_text_survives() {
    let mut spec = Project::new(EVERYTHING).spec();
    let mut elsewhere = Project::empty().var("A", "set");
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        spec.task = Some(awkward_text(random));
        let agent = &mut spec.agents["w"];
        agent.prompt = awkward_text(random);
        agent.names = vec![awkward_text(random), awkward_text(random)];
        let value = format!("x{}", awkward_text(random).replace('\0', ""));
        agent.env.insert("V".into(), value.as_str().into());
        let providers = &mut spec.backend.runner.models.providers;
        providers["gw"].options = awkward_map(random, 3);
        providers["gw"].options.insert("k".repeat(random.usize(..1500)), awkward_value(random, 1));
        let reply = &mut providers["play"].script.as_mut().unwrap()["w"][0];
        reply.text = Some(awkward_text(random));
        reply.calls[0].args = awkward_map(random, 2);
        elsewhere = assert_survives(&spec, elsewhere);
    }
}
