//! The rules of `allow`, `ask` and `deny`.

use serde_json::json;

use crate::project::{Project, brief};

fn policy(text: &str) -> Project {
    Project::empty().file(".volery/policy/permissions.yaml", text)
}

#[test]
fn a_rule_is_a_name_or_a_map() {
    let lists = json!({
        "allow": ["edit_file", {"command": "cargo fetch", "network": true}, {"unsandboxed": true}],
        "ask": [{"tool": "request_*", "host": "*.example.org:8443"}, {"host": "[::1]"}],
        "deny": [{"path": "*.pem"}, {"tool": "read_file", "path": "/workspace/a/**"}],
    });
    assert_eq!(json!(policy(&lists.to_string()).spec().permissions), lists);
}

#[test]
fn a_rule_that_could_never_fit_is_an_error() {
    for (text, expected) in [
        ("deny: [{tool: execute, path: a}]", "`execute` has no `path`"),
        ("deny: [{tool: exec, command: a}]", "unknown tool `exec`"),
        ("deny: [{path: a, host: b}]", "only one of"),
        ("deny: [{}]", "has no `path`, `host` or `command`"),
        ("allow: [{tool: execute, command: \"${UNSET}\"}]", "has no `path`, `host` or `command`"),
        ("allow: [{comand: a}]", "-> `command`"),
        ("ask: [{network: true}]", "belong under `allow`"),
        ("allow: [{host: a, network: true}]", "only commands"),
        ("allow: [{command: \"git *\"}]", "invalid command prefix"),
        ("deny: [{host: \"https://a.test\"}]", "invalid host"),
        ("deny: [{path: \"~/.ssh\"}]", "`~` is not expanded"),
        ("deny: [{path: ../a}]", "no `.`, `..`"),
        ("deny: [{path: \"[a\"}]", "invalid path"),
    ] {
        let errors = policy(text).errors();
        assert!(errors.len() == 1 && errors[0].contains(expected), "{text}: {errors:?}");
    }
}

#[test]
fn a_leading_slash_that_was_meant_as_an_anchor_gets_a_notice() {
    let notices = brief(&policy("deny: [{path: /our-secrets}]").loaded().notices);
    assert!(notices.iter().any(|it| it.contains("is an absolute path")), "{notices:?}");
}
