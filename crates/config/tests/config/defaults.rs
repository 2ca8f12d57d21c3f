//! Defaults that depend on other settings, and other spellings.

use volery_spec::{BackendKind, Scheduler, Spec};

use crate::project::Project;

#[test]
fn an_empty_file_is_every_default() {
    let spec = Project::new("# nothing yet\n").spec();
    assert_eq!(spec, Spec { name: spec.name.clone(), ..Spec::default() });
}

#[test]
fn counted_agents_get_ids_names_roles_and_a_model() {
    let spec =
        Project::with_models("agents: {one: {count: 1}, w: {count: 3, names: [Akari]}}").spec();
    let members: Vec<_> = spec
        .members()
        .map(|m| format!("{} {} {} {}", m.id, m.display_name(), m.entry.role, m.entry.model))
        .collect();
    assert_eq!(
        members,
        ["one one one main", "w-1 Akari w main", "w-2 w-2 w main", "w-3 w-3 w main"]
    );
    assert_eq!(spec.backend.runner.models.presets["main"].context_limit, Some(260_000));
}

#[test]
fn every_default_of_pm_is_the_coordinator() {
    for (team, coordinator) in [
        ("agents: {a: , main: , pm: }", "pm"),
        ("agents: {a: , main: }", "main"),
        ("agents: {pm: {count: 2}, a: }", "pm-1"),
        ("agents: {a: , pm: }\ncommunication: {coordinatorAgent: a}", "a"),
    ] {
        let spec = Project::with_models(&format!(
            "{team}
platforms: [{{id: f, kind: feishu}}]
scheduler:
  quietAgentMonitor: {{rules: [{{agent: a}}]}}
  failedAgentMonitor: {{rules: [{{agent: a, recipient: user}}, {{agent: a}}]}}"
        ))
        .spec();
        let failed = &spec.scheduler.failed_agent_monitor.rules[1];
        let resolved = [
            &spec.communication.coordinator_agent,
            &spec.scheduler.all_quiet_nudge.target_agent,
            &spec.scheduler.quiet_agent_monitor.rules[0].recipient,
            &failed.recipient,
            &spec.platforms[0].inbound.recipient,
        ];
        assert_eq!(resolved.map(|id| id.as_str()), [coordinator; 5]);
        assert_eq!(failed.id, format!("1:a:monitor->{coordinator}"));
        assert_eq!(failed.initial_delay_ms, 1_800_000);
    }
}

#[test]
fn each_nudge_keeps_its_own_defaults() {
    let project = Project::new(
        "scheduler:
  kind: nonpreemptive-mailbox
  maxPromptMessages: 5
  noEffectNudge: {maxConsecutive: 1}
  failedNudge: {enabled: true}",
    );
    let mut expected = Scheduler { max_signals_per_activation: 5, ..Scheduler::default() };
    expected.no_effect_nudge.max_consecutive = 1;
    expected.failed_nudge.enabled = true;
    assert_eq!(project.spec().scheduler, expected);
}

#[test]
fn an_image_chooses_docker_unless_a_kind_is_written() {
    let kind = |yaml| Project::new(yaml).spec().backend.kind;
    assert_eq!(kind("backend: {image: runner}"), BackendKind::DockerChat);
    assert_eq!(kind("backend: {image: runner, kind: local}"), BackendKind::Local);
}

#[test]
fn mount_sources_start_at_the_top_level_file() {
    let project = Project::with_models("agents: {pm: @import(team/pm.yaml)}")
        .file("team/pm.yaml", "mounts: [{source: ./ref, target: /a}, {source: ~/x, target: /b}]")
        .file("ref/notes.md", "");
    let home = project.path("home");
    let project = project.var("HOME", home.to_str().unwrap());
    let mounts = &project.spec().agents["pm"].mounts;
    assert_eq!([&mounts[0].source, &mounts[1].source], [&project.path("ref"), &home.join("x")]);
    assert!(mounts[0].readonly);
}
