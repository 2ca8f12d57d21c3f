use volery_spec::{BuiltinPack, Toolpack};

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
