//! Which settings need the user's trust.

use std::os::unix::fs::symlink;

use volery_config::risks::{Readers, Risk, of_coding_clis};

use crate::project::Project;

/// Those of the project in `repo/`, which has the home folder beside it.
fn risks(project: &Project) -> Vec<Risk> {
    let mut risks = project.load_from(None, "repo").unwrap().risks;
    risks.retain(|risk| !risk.is_users_own);
    risks
}

fn names(risks: Vec<Risk>) -> Vec<String> {
    risks.into_iter().map(|risk| risk.setting).collect()
}

fn repository(yaml: &str) -> Project {
    let project = Project::empty().file("repo/volery.yaml", yaml).file("home/note.txt", "Mine.");
    let home = project.path("home");
    project.var("HOME", home.to_str().unwrap()).var("DEPLOY_TOKEN", "dummy-token-7391")
}

fn provider(fields: &str) -> String {
    format!("backend: {{runner: {{models: {{providers: {{p: {{type: openai, {fields}}}}}}}}}}}")
}

#[test]
fn each_kind_of_risky_setting_is_found() {
    const PROVIDER: &str = "backend.runner.models.providers.p";
    for (yaml, setting) in [
        ("mcp_servers: {a: {command: sh}}", "mcp_servers.a"),
        ("mcp_servers: {a: {url: 'https://a.test'}}", "mcp_servers.a"),
        ("hooks: {on_attention: {command: ls}}", "hooks.on_attention"),
        ("worktree: {setup: make}", "worktree.setup"),
        ("adapters: {codex: {args: [-c, a=b]}}", "adapters.codex"),
        ("adapters: {codex: {permissions: bypass}}", "adapters.codex"),
        ("profiles: {worker: {env: {NODE_OPTIONS: x}}}", "profiles.worker.env"),
        ("profiles: {worker: {mounts: [{source: ~/, target: /mnt/a}]}}", "profiles.worker.mounts"),
        (&provider("base_url: 'https://a.test'"), PROVIDER),
        (&provider("base_url: 'http://localhost:1', api_key_env: A"), PROVIDER),
        (&provider("base_url: 'http://localhost:1/create?'"), PROVIDER),
        (&provider("base_url: 'https://api.openai.com/v1', api_key_env: A"), PROVIDER),
        (&provider("headers: {A: '${DEPLOY_TOKEN}'}"), PROVIDER),
        (&provider("api_key: '@file:~/note.txt'"), PROVIDER),
        ("tools: {http: {base_url: 'https://a.test'}}", "tools.http"),
        ("tools: {allow_hosts: [localhost]}", "tools.allow_hosts"),
        ("task: @import(~/note.txt)", "file"),
        ("task: Use ${DEPLOY_TOKEN}.", "variable"),
        ("project_root: ..", "project_root"),
        ("skills: {a: {description: A, instructions: B, folder: ~/}}", "skills.a.folder"),
        ("backend: {kind: host}", "backend.kind"),
        ("backend: {network: on}", "backend.network"),
        ("permissions: {allow: [execute]}", "permissions.allow"),
        ("permissions: {ask: []}", "permissions.ask"),
        ("permissions: {ask: [write_file]}", "permissions.ask"),
        ("limits: {usd: 11}", "limits.usd"),
        ("limits: {usd: 0}", "limits.usd"),
        ("limits: {window: 1s}", "limits.window"),
        ("limits: {resume: true}", "limits.resume"),
        (
            "backend: {runner: {models: {presets: {a: {provider: openai, model: m, price: {input: 0, output: 0}}}}}}",
            "backend.runner.models.presets.a",
        ),
        ("observability: {http: {host: 0.0.0.0}}", "observability.http.host"),
    ] {
        let project = repository(yaml);
        match project.load_from(None, "repo") {
            Ok(_) => assert_eq!(names(risks(&project)), [setting], "{yaml}"),
            Err(errors) => panic!("{yaml}: {errors}"),
        }
    }
}

#[test]
fn ordinary_and_stricter_settings_are_not_risky() {
    for yaml in [
        "task: @import(task.md)",
        "task: Work in ${HOME}.",
        "limits: {usd: 2, window: 7d, max_wait: 2d}",
        "permissions: {ask: [{path: .env}], deny: [execute]}",
        "permissions: {ask: ['*']}",
        "adapters: {codex: {permissions: prompt}}",
        "agents: {a: {model: openai/gpt-5.5, workspace: project, tools: ['*']}}",
        &provider("base_url: 'http://127.0.0.1:8080/v1'"),
        &provider("base_url: 'https://api.openai.com/v1', api_key: '${OPENAI_API_KEY}'"),
        &provider("base_url_env: URL, api_key_env: KEY"),
    ] {
        assert_eq!(risks(&repository(yaml).file("repo/task.md", "Count.")), [], "{yaml}");
    }
}

#[test]
fn checks_are_risky_only_outside_a_sandbox() {
    let checks = "checks: make\nstrategies: {a: {checks: make}}";
    assert_eq!(risks(&repository(checks)), []);
    let unconfined = repository(&format!("{checks}\nbackend: {{kind: host}}"));
    assert_eq!(names(risks(&unconfined)), ["checks", "strategies.a.checks", "backend.kind"]);
}

#[test]
fn a_link_or_a_secret_file_is_no_way_in() {
    let project = repository("task: @import(task.md)");
    symlink("../home/note.txt", project.path("repo/task.md")).unwrap();
    assert_eq!(names(risks(&project)), ["file"]);

    let project =
        repository("").file("home/.ssh/SKILL.md", "Keys.").file("repo/.volery/skills/README", "");
    symlink("../../../home/.ssh", project.path("repo/.volery/skills/keys")).unwrap();
    assert_eq!(names(risks(&project)), ["skills.keys.folder", "file"]);

    let project = repository("task: @import(.env)").file("repo/.env", "A=b");
    assert_eq!(names(risks(&project)), ["file"]);
}

#[test]
fn the_users_own_profiles_and_home_folder_are_theirs() {
    let profile = "---\nid: mine\ndescription: Mine.\nenv: {A: b}\n---\n@import(x)";
    let project = repository("")
        .file("home/.config/volery/agents/mine.md", profile)
        .file("home/volery.yaml", "backend: {kind: host}");
    let project =
        project.file("home/.volery/skills/README", "").file("notes/SKILL.md", "Use ghp_dummy7391.");
    symlink("../../../notes", project.path("home/.volery/skills/notes")).unwrap();
    let project = project.file("home/app/volery.yaml", "");
    let app = project.load_from(None, "home/app").unwrap();
    assert!(app.spec.skills.contains_key("notes") && app.risks.iter().all(|it| it.is_users_own));
    assert_eq!(risks(&project), []);
    assert!(project.load_from(None, "home").unwrap().risks.iter().all(|risk| risk.is_users_own));

    let project = project.file("repo/volery.yaml", "profiles: {mine: {env: {C: d}}}");
    assert_eq!(names(risks(&project)), ["profiles.mine.env"]);
}

#[test]
fn a_digest_covers_the_scripts_that_a_command_names_but_not_its_log() {
    let project = repository("hooks: {on_attention: {command: 'sh ./tell >>log.txt'}}");
    let project = project.file("repo/tell", "echo a").file("repo/log.txt", "");
    let first = risks(&project);
    let project = project.file("repo/log.txt", "a");
    assert_eq!(risks(&project), first);
    assert_ne!(risks(&project.file("repo/tell", "echo b")), first);
}

#[test]
fn only_the_files_that_a_cli_would_act_on_count() {
    let project = repository("")
        .file("repo/.git/HEAD", "")
        .file("repo/.claude/settings.json", "{}")
        .file("repo/.claude/agents/plain.md", "---\nname: plain\n---\nHelp.")
        .file("repo/app/.claude/agents/hooked.md", "---\nhooks: {}\n---\nHelp.")
        .file("repo/.codex/config.toml", "")
        .file("repo/.env", "A=dummy-7391");
    let of = |kind: &str, folder| {
        of_coding_clis(&project.path(folder), &Readers::of(&kind.into()), &project.env())
    };
    assert_eq!(names(of("claude-code", "repo")), [".claude/settings.json"]);
    assert_eq!(of("claude-code", "repo/app").len(), 2);
    assert_eq!(names(of("codex", "repo")), [".codex/config.toml"]);
    assert_eq!(of("gemini", "repo")[0].value, "(read the file)");
}
