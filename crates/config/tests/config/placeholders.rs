//! `${VAR}` in ordinary settings.

use serde_json::json;
use volery_spec::{Timeout, Workspace};

use crate::project::Project;

#[test]
fn a_whole_placeholder_takes_its_fields_type() {
    let project = Project::with_models(
        "agents: {w: {count: ${N}, role: ${N}, workspace: ${env:W}, tools: [${T}, ${UNSET}, ${U:-file.*}]}}
communication:
  restrict_non_coordinator_to_coordinator: '${YES}'
task: ${UNSET}",
    );
    let spec = project.var("N", "3").var("W", "project").var("T", "*").var("YES", "true").spec();
    let agent = &spec.agents["w"];
    assert_eq!((agent.count, &*agent.role, agent.workspace), (Some(3), "3", Workspace::Project));
    assert_eq!(agent.tools, ["*".into(), "file.*".into()]);
    assert!(spec.communication.restrict_non_coordinator_to_coordinator);
    assert_eq!(spec.task, None);
}

#[test]
fn a_value_never_changes_the_structure() {
    for value in ["a\nname: other", "x, y]: {", "@import(volery.yaml)", "${B}", "null", "# no"] {
        let spec = Project::new("{name: own, task: ${A}}").var("A", value).var("B", "b").spec();
        assert_eq!((&*spec.name, spec.task.as_deref()), ("own", Some(value)));
    }
}

#[test]
fn longer_text_has_defaults_and_escapes() {
    let project = Project::new("task: ${A}/${EMPTY}/${EMPTY:-d: e}/$${A}/${a.b}/$A/$$");
    let task = project.var("A", "a").var("EMPTY", "").spec().task;
    assert_eq!(task.as_deref(), Some("a//d: e/${A}/${a.b}/$A/$$"));
}

#[test]
fn an_unset_variable_in_longer_text_is_reported_on_its_own_line() {
    assert_eq!(
        Project::new("task: |\n  $${A}\n  ${A}\n  ${B}\n").errors(),
        ["3 the environment variable `A` is not set", "4 the environment variable `B` is not set"]
    );
}

#[test]
fn a_nested_placeholder_is_refused() {
    let project = Project::new("task: ${A:-${B}}").var("B", "b");
    assert_eq!(project.errors(), ["1 a placeholder's default cannot contain braces"]);
}

#[test]
fn free_form_options_are_typed_as_yaml_types_them() {
    let project = Project::with_provider(
        "timeoutMs: ${OFF}\noptions: {a: ${N}, b: '${N}', c: ${N}${N}, d: null, topK: [0x10, 1e3, -2]}",
    );
    let provider = project.var("N", "1").var("OFF", "false").provider();
    assert_eq!(provider.timeout_ms, Some(Timeout::Off(false)));
    assert_eq!(
        json!(provider.options),
        json!({"a": 1, "b": "1", "c": "11", "d": null, "topK": [16, 1000.0, -2]})
    );
}
