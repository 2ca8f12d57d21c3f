use volery_spec::{BuiltinPack, Tool, Toolpack};

use crate::project::Project;

#[test]
fn suzumios_entries_select_the_built_in_packs() {
    let expected = [BuiltinPack::Plan, BuiltinPack::Scheduler].map(Toolpack::Builtin);
    for entries in [
        "plan, scheduler",
        "{path: a, id: plan}, {path: ./toolpacks/scheduler, id: scheduler}",
        "{path: toolpacks/plan/}, {path: ../scheduler}",
    ] {
        let project = Project::new(&format!("tools: {{toolpacks: [{entries}]}}"))
            .file("toolpacks/plan/suzumio.toolpack.json", "\u{feff}{\"id\": \"plan\"}");
        assert_eq!(project.loaded().spec.tools.toolpacks, expected, "{entries}");
    }
}

#[test]
fn a_folder_of_that_name_with_another_id_is_its_own_pack() {
    let project = Project::new("tools: {toolpacks: [{path: plan}]}")
        .file(
            "plan/suzumio.toolpack.json",
            r#"{"id": "floor-plans", "webui": [{"id": "a", "title": "A"}]}"#,
        )
        .file("plan/controller.mjs", "");
    assert!(matches!(project.loaded().spec.tools.toolpacks[..], [Toolpack::Local(_)]));
}

#[test]
fn a_markdown_agent_needs_no_entry_for_a_tool_that_it_names() {
    let agent = |tools: &str| format!("---\nmodel: deepseek/flash\ntools: [{tools}]\n---\nWork.");
    let project = Project::new("name: birds")
        .file(".volery/agents/main.md", agent("plan.*"))
        .file(".volery/agents/other.md", agent("'*'"));
    let spec = project.loaded().spec;
    let plans = |id: &str| spec.grants(&spec.agents[id], Tool::PlanCreate);
    assert_eq!((plans("main"), plans("other")), (true, false));
}
