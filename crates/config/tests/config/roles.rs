//! The layers of profiles for tasks.

use volery_spec::{AgentSpec, Tool, built_in_profiles};

use crate::project::{Project, brief};
use crate::render::assert_survives;

/// With `home/` as the home folder.
fn at_home(project: Project) -> Project {
    let home = project.path("home");
    project.var("HOME", home.to_str().unwrap())
}

fn profile(keys: &str, body: &str) -> String {
    format!("---\n{keys}\n---\n{body}\n")
}

#[test]
fn layers_merge_field_by_field() {
    let project =
        at_home(Project::new("profiles: {reviewer: {max_iterations: 7}, scout: {tags: []}}"))
            .file("home/.cuekit/state.db", "")
            .file(
                "home/.cuekit/agents/mine.md",
                profile(
                    "id: reviewer\nmodel: opus\ntags: a, b c\ninstructions_mode: append",
                    "User.",
                ),
            )
            .file(
                "home/.config/volery/agents/scout.md",
                profile("agent_kind: codex\ntags: [x]", ""),
            )
            .file(".volery/agents/reviewer.md", profile("instructionsMode: append", "Project."))
            .file(".cuekit/agents/worker.md", profile("agent_kind: claude-code", "Only this."));
    let loaded = project.loaded();
    let (spec, built_in) = (&loaded.spec, built_in_profiles());
    assert!(spec.agents.is_empty() && loaded.notices.is_empty(), "{}", loaded.notices);
    let reviewer = AgentSpec {
        model: "opus".into(),
        tags: vec!["a".into(), "b c".into()],
        prompt: format!("{}\n\n---\n\nUser.\n\n---\n\nProject.", built_in["reviewer"].prompt),
        max_iterations: Some(7),
        ..built_in["reviewer"].clone()
    };
    let scout = AgentSpec {
        agent_kind: Some("codex".into()),
        model: "".into(),
        ..built_in["scout"].clone()
    };
    let worker = AgentSpec { prompt: "Only this.".into(), ..built_in["worker"].clone() };
    assert_eq!(spec.profiles.values().collect::<Vec<_>>(), [&reviewer, &scout, &worker]);
    assert_eq!(spec.roles().len(), 9);
    assert!(loaded.sources.contains(&project.path("home/.config/volery/agents/scout.md")));

    assert_survives(spec, Project::empty());
    assert_survives(spec, project);
}

#[test]
fn a_new_profile_is_a_markdown_agent_with_no_model() {
    let project = at_home(Project::with_models("submit: {role: own}"))
        .file("xdg/volery/agents/own.md", profile("description: d", "Do."));
    let xdg = project.path("xdg");
    let spec = project.var("XDG_CONFIG_HOME", xdg.to_str().unwrap()).spec();
    let own = &spec.profiles["own"];
    assert_eq!(
        *own,
        AgentSpec { description: "d".into(), prompt: "Do.".into(), ..AgentSpec::profile("own") }
    );
    assert!(spec.grants(own, Tool::Shell));
    let (_, on_a_cli) = spec.role("worker").unwrap();
    assert!(!spec.grants(on_a_cli, Tool::Shell) && spec.grants_to_own_loop(on_a_cli, Tool::Shell));
}

#[test]
fn the_git_roots_profiles_reach_a_project_below_it() {
    let project = Project::empty()
        .file(".git/x", "")
        .file(".cuekit/agents/own.md", profile("description: d", ""))
        .file("app/.cuekit.yaml", "submit: {role: own}");
    let loaded = project.load_from(None, "app").unwrap();
    assert_eq!(loaded.sources.last(), Some(&project.path(".cuekit/agents/own.md")));
    assert!(volery_config::watched(&loaded.root, &[]).contains(&project.path(".cuekit/agents")));
}

#[test]
fn in_the_home_folder_the_users_layer_applies_once() {
    let project = at_home(Project::empty())
        .file("home/.cuekit/state.db-wal", "")
        .file("home/.cuekit/agents/scout.md", profile("instructions_mode: append", "Once."));
    let loaded = project.load_from(None, "home").unwrap();
    assert_eq!(loaded.spec.profiles["scout"].prompt.matches("Once.").count(), 1);
    assert_eq!(brief(&loaded.notices), [""; 0]);
}

#[test]
fn mistakes_in_the_projects_profiles_are_errors() {
    let project = Project::new("submit: {role: open}")
        .file(".cuekit/agents/a.md", profile("id: worker", ""))
        .file(".cuekit/agents/auto.md", profile("description: d", ""))
        .file(".cuekit/agents/b.md", profile("id: ../b\ndescription: d", ""))
        .file(".cuekit/agents/new.md", profile("agent_kind: codx\ntools: [grpe]", ""))
        .file(".cuekit/agents/open.md", "---\ndescription: d\n")
        .file(".volery/agents/worker.md", profile("instructions_mode: add", ""));
    assert_eq!(
        project.errors(),
        [
            ".volery/agents/worker.md:2 unknown value `add` for `instructions_mode`",
            ".cuekit/agents/a.md:2 two profiles have the id `worker`",
            ".cuekit/agents/auto.md:1 a profile cannot be called `auto`",
            ".cuekit/agents/b.md:2 invalid profile id `../b`",
            ".cuekit/agents/new.md:1 the profile `new` has no `description`",
            ".cuekit/agents/new.md:2 unknown agent kind `codx` -> `codex`",
            ".cuekit/agents/new.md:3 unknown tool `grpe` -> `grep`",
            ".cuekit/agents/open.md:1 this frontmatter does not end",
        ]
    );
}

#[test]
fn a_users_broken_profile_stops_only_a_project_that_names_it() {
    let file = "home/.cuekit/agents/reviewer.md";
    for text in [
        b"no frontmatter".to_vec(),
        b"\xff\xfe-\0".to_vec(),
        profile("model: [", "").into(),
        profile("agent_kind: from-another-project", "").into(),
        profile("extends: @import(../broken.yaml)", "").into(),
    ] {
        let project = at_home(Project::new(""))
            .file(file, &text)
            .file("home/.cuekit/broken.yaml", "modle: x")
            .file("home/.cuekit/agents/scout.md", profile("model: opus", ""));
        let loaded = project.loaded();
        let notice = format!("{file} your profile `reviewer` is left out of this project");
        assert_eq!(brief(&loaded.notices), [notice]);
        assert_eq!(
            loaded.spec.profiles.keys().map(|id| id.as_str()).collect::<Vec<_>>(),
            ["scout"]
        );
        assert!(loaded.sources.contains(&project.path(file)));
        let errors = project.file("volery.yaml", "teams: {roles: {reviewer: reviewer}}").errors();
        assert!(errors.len() == 1 && errors[0].starts_with("home/.cuekit/"), "{errors:?}");
    }
}

#[test]
fn an_agent_is_a_role_and_hides_a_profile() {
    let project = at_home(Project::with_models(
        "agents: {worker: {prompt: Mine.}, scout: , task: {prompt: No.}}",
    ))
    .file("home/.cuekit/agents/scout.md", profile("model: opus", ""))
    .file(".cuekit/agents/worker.md", profile("model: opus", ""));
    let spec = project.spec();
    assert_eq!(spec.role("worker").unwrap().1.prompt, "Mine.");
    assert_eq!(
        project.notices(),
        [".cuekit/agents/worker.md:1 the agent `worker` hides this profile"]
    );
    // OpenHeron's starter has an agent of this name.
    assert_eq!(spec.member("task~t_0123456789ab").unwrap().entry.prompt, "");
}
