//! The settings for containers.

use volery_spec::Network;

use crate::project::{Project, brief};

#[test]
fn a_container_has_a_network_by_default_only_where_no_agent_has_the_users_files() {
    let network = |agents, rest| {
        let yaml = format!("agents: {{{agents}}}\nbackend: {{image: a, {rest}}}");
        Project::new(&yaml).spec().backend.network.direct()
    };
    let [private, in_worktree] =
        ["a: {model: openai/gpt-5}", "a: {model: openai/gpt-5, workspace: worktree}"];
    assert_eq!([network(private, ""), network("", "docker: {network: host}")], [Network::On; 2]);
    assert_eq!([network(in_worktree, ""), network("", "")], [Network::Off; 2]);
    for rest in ["network: off", "docker: {network: none}", "kind: local"] {
        assert_eq!(network(private, rest), Network::Off, "{rest}");
    }
}

#[test]
fn a_setting_without_effect_gives_a_notice() {
    let yaml = "backend: {kind: local, image: a, controllerUrl: 'http://a', docker: {cpus: 1}}";
    let notices = brief(&Project::new(yaml).loaded().notices).join("\n");
    for key in ["image", "controller_url", "docker.cpus"] {
        assert!(notices.contains(&format!("`{key}` has no effect")), "{notices}");
    }
    let notices = |url| {
        let yaml = format!("backend: {{image: a, controller_url: '{url}'}}");
        brief(&Project::new(&yaml).loaded().notices).len()
    };
    assert_eq!(["http://a:1", "https://a", "http://a/api", "a"].map(notices), [0, 1, 1, 1]);
}

#[test]
fn what_no_container_could_run_with_is_an_error() {
    let yaml = "backend: {image: '', network: on, docker: {network: none, memory_mb: 4, cpus: -1, pids: 2}}";
    let errors = Project::new(yaml).errors().join("\n");
    for key in ["image", "docker.network", "docker.memory_mb", "docker.cpus", "docker.pids"] {
        assert!(errors.contains(&format!("`{key}`")), "{errors}");
    }
}

#[test]
fn a_limit_on_commands_needs_trust_if_it_could_be_a_raise() {
    let project = |limits| Project::new(&format!("backend: {{limits: {{{limits}}}}}"));
    assert!(project("memory_mb: 512, pids: 100, temp_mb: 100").loaded().risks.is_empty());
    assert_eq!(project("memory_mb: 0, pids: 100000, temp_mb: 100000").loaded().risks.len(), 3);
    assert_eq!(project("memory_mb: 4, pids: 2").errors().len(), 2);
}
