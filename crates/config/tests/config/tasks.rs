//! Defaults for tasks and teams, strategies and panes.

use volery_config::{Source, load_or_default};
use volery_spec::{Multiplexer, PaneBackend, Spec};

use crate::project::Project;
use crate::render::assert_survives;

const EXAMPLE: &str = include_str!("../../../../examples/volery.example.yaml");

#[test]
fn the_example_loads_however_it_is_saved_and_names_every_key() {
    let project = Project::new(EXAMPLE);
    let spec = project.spec();
    assert_eq!(project.notices(), [""; 0]);
    assert_survives(&spec, Project::empty());
    let saved = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    assert_eq!(project.file("volery.yaml", saved).spec(), spec);

    let schema = schemars::schema_for!(Spec).to_value();
    let sections = "ProjectLabels Tui SubmitDefaults TeamDefaults Roles WaitDefaults Strategy Slot \
        Autonomy WorktreeSettings Adapter AdapterOptions Multiplexer Hooks Hook";
    for section in sections.split(' ') {
        for key in schema["$defs"][section]["properties"].as_object().unwrap().keys() {
            assert!(EXAMPLE.contains(&format!(" {key}:")), "{section}.{key}");
        }
    }
}

#[test]
fn what_is_named_must_exist() {
    let project = Project::new(
        "submit: {role: reviwer, agent: builtin, model: sonnet, timeout_ms: 0}
teams: {roles: {finisher: finisher, boss: worker, worker: auto}}
tui: {scope: all}
project: {id: a b}
strategies:
  s:
    recommended_team:
      a: {role: task, agent: codx, position: lead}
      b: {agent: builtin, model: nothing}
      c: {role: own, model: nothing}
      d: {role: worker, model: anything}
profiles: {own: {description: d, agent_kind: builtin}}",
    );
    assert_eq!(
        project.errors(),
        [
            "1 unknown role `reviwer` -> `reviewer`",
            "1 unknown model preset `sonnet`",
            "1 `timeout_ms`: expected a whole number from 1 up, found `0`",
            "2 unknown role `finisher` -> `pr-finisher`",
            "2 unknown key `boss`",
            "3 unknown value `all` for `scope`",
            "4 invalid project id `a b`",
            "8 unknown role `task`",
            "8 unknown agent kind `codx` -> `codex`",
            "8 unknown value `lead` for `position`",
            "9 unknown model preset `nothing`",
            "10 unknown model preset `nothing`",
        ]
    );
}

#[test]
fn a_slot_cannot_bypass() {
    let project = Project::new(
        "strategies: {s: {recommended_team: {a: {adapter_options: {dangerously_skip_permissions: true}}}}}",
    );
    assert_eq!(
        project.notices(),
        ["1 `dangerously_skip_permissions` has no effect: a strategy's slot always asks"]
    );
}

#[test]
fn a_multiplexer_has_several_spellings() {
    let some = |backend, strict| Some(Multiplexer { backend, strict });
    for (yaml, expected) in [
        ("multiplexer: zellij", some(PaneBackend::Zellij, false)),
        ("multiplexer: herdr\nmultiplexer_strict: true", some(PaneBackend::Herdr, true)),
        ("multiplexer: {strict: true}", some(PaneBackend::Tmux, true)),
        (
            "extends: {multiplexer: {strict: true}}\nmultiplexer: herdr",
            some(PaneBackend::Herdr, true),
        ),
        ("multiplexer: {}", some(PaneBackend::Tmux, false)),
        ("multiplexer: ${UNSET}", None),
        ("multiplexer_strict: true", None),
    ] {
        let spec = Project::new(yaml).spec();
        assert_eq!(spec.multiplexer, expected, "{yaml}");
        assert_survives(&spec, Project::empty());
    }
    assert_eq!(
        Project::new("multiplexer: {strict: false}\nmultiplexer_strict: true").errors(),
        ["2 `multiplexer_strict` differs from `multiplexer.strict`"]
    );
}

#[test]
fn no_configuration_is_a_project_with_every_default() {
    let project = Project::empty()
        .file("shop/.git/x", "")
        .file("shop/src/.cuekit/tasks/t_1/transcript.txt", "")
        .file("home/.cuekit/agents/own.md", "---\ndescription: Mine\n---\n");
    let home = project.path("home");
    let project = project.var("HOME", home.to_str().unwrap());
    let source = Source { file: None, cwd: project.path("shop/src"), name: None };
    assert!(project.load_from(None, "shop/src").is_err());
    let loaded = load_or_default(&source, &project.env()).unwrap();
    assert_eq!(loaded.root, project.path("shop"));
    assert_eq!(loaded.spec.profiles["own"].description, "Mine");

    let missing = Source { file: Some("gone.yaml".into()), ..source.clone() };
    assert!(load_or_default(&missing, &project.env()).is_err());
    let project = project.file("shop/volery.yaml", "");
    assert_eq!(project.load_from(None, "shop/src").unwrap().spec, loaded.spec);
    let project = project.file("shop/volery.yaml", "agnets:");
    assert!(load_or_default(&source, &project.env()).is_err());
}
