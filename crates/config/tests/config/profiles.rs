//! `extends` and its merge rules.

use serde_json::json;

use crate::project::Project;

const BASE: &str = "\
task: base
channels: ['#a', '#b']
limits: {concurrentActivations: 4}
backend:
  runner: {model: p/m, maxIterations: 9, models: {presets: {p/m: {provider: gw, model: m}}}}
agents:
  pm: {displayName: Base, role: lead, env: {A: a}}
";

fn over_base(yaml: &str) -> Project {
    let provider =
        "backend: {runner: {models: {providers: {gw: {type: openai-compatible, baseURLEnv: U}}}}}";
    Project::new(&format!("{yaml}\nextends: [@import(base.yaml), {{task: second}}]"))
        .file("base.yaml", format!("{BASE}extends: {{{provider}}}"))
}

#[test]
fn maps_merge_and_later_lists_and_scalars_replace() {
    let spec =
        over_base("channels: ['#c']\nagents: {w: , pm: {display_name: Own, env: {B: b}}}").spec();
    let pm = &spec.agents["pm"];
    assert_eq!(spec.task.as_deref(), Some("second"));
    assert_eq!(spec.channels, ["#c".into()]);
    assert_eq!(spec.roster(), ["pm", "w"]);
    assert_eq!((pm.display_name.as_deref(), &*pm.role), (Some("Own"), "lead"));
    assert_eq!(json!(pm.env), json!({"A": "a", "B": "b"}));
}

#[test]
fn null_removes_a_profiles_value_and_an_absent_one_does_not() {
    let spec = over_base(
        "task:\nlimits: {concurrent_activations: ${UNSET}}\nbackend: {runner: {max_iterations: null}}",
    )
    .spec();
    assert_eq!(spec.task.as_deref(), Some("second"));
    assert_eq!(spec.limits.concurrent_activations, 4);
    assert_eq!(spec.backend.runner.max_iterations, None);
    assert_eq!(over_base("agents: {pm: null, w: }").spec().roster(), ["w"]);
}

#[test]
fn extends_works_in_sections_but_not_in_user_maps() {
    let project = Project::with_models(
        "agents:
  extends: [{codeReviewer: {role: r}}]
  w: {extends: @import(w.yaml), role: own, env: {extends: x, camelCase: y}}",
    );
    let spec = project.file("w.yaml", "role: base\nprompt: Work.").spec();
    assert_eq!(spec.roster(), ["codeReviewer", "w"]);
    assert_eq!([&spec.agents["w"].role, &spec.agents["w"].prompt], ["own", "Work."]);
    assert_eq!(json!(spec.agents["w"].env), json!({"extends": "x", "camelCase": "y"}));
}

#[test]
fn a_profile_that_is_lost_causes_no_other_errors() {
    let agents = "agents: {pm: {model: fast}}\ncommunication: {coordinator_agent: lead}";
    assert_eq!(
        Project::new(&format!("extends: base.yaml\n{agents}")).errors(),
        ["1 `extends` takes a map or a list of maps"]
    );
    assert_eq!(
        Project::new(&format!("extend: {{}}\n{agents}")).errors(),
        ["1 unknown key `extend` -> `extends`"]
    );
}
