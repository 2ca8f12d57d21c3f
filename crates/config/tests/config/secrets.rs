//! Secrets stay references, resolve at use, and appear in no message.

use volery_config::render;
use volery_config::secrets::{expand, files, restore, restore_command, reveal};

use crate::project::Project;

fn key_of(project: &Project) -> Result<String, String> {
    reveal(&project.provider().api_key.unwrap(), &project.env()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_not_stored(project: &Project) {
    let spec = project.spec();
    let stored = render(&spec) + &serde_json::to_string(&spec).unwrap();
    assert!(!stored.contains("s3cr3t"), "{stored}");
}

#[test]
fn every_way_to_give_a_key_stays_a_reference() {
    for (written, file) in [
        ("${KEY}", None),
        ("s3cr3t", Some("volery.yaml")),
        ("${UNSET:-s3cr3t}", Some("volery.yaml")),
        ("@file:keys/a.txt", Some("keys/a.txt")),
        ("'@file:${DIR}/a.txt'", Some("keys/a.txt")),
        ("@import(keys/a.txt)", Some("keys/a.txt")),
        ("@import(keys/b.yaml)", Some("keys/b.yaml")),
        ("@import(keys/c.yaml)", Some("keys/a.txt")),
    ] {
        let project = Project::with_provider(&format!("apiKey: {written}"))
            .var("KEY", " s3cr3t\n")
            .var("DIR", "keys")
            .file("keys/a.txt", "s3cr3t\r\n")
            .file("keys/b.yaml", "s3cr3t")
            .file("keys/c.yaml", "@file:a.txt");
        assert_not_stored(&project);
        assert_eq!(key_of(&project).as_deref(), Ok("s3cr3t"), "{written}");
        assert_eq!(files(&project.spec()), Vec::from_iter(file.map(|name| project.path(name))));
    }
}

#[test]
fn a_literal_key_is_read_again_from_its_place() {
    let providers = |key: &str| {
        format!("a/b#~: {{<<: &shared {{apiKey: {key}}}, type: openai}}\ngw: {{<<: *shared}}")
    };
    let project =
        Project::with_models("backend: {runner: {models: {providers: @import(p#1.yaml)}}}")
            .file("p#1.yaml", providers("first"));
    let key = project.provider().api_key.unwrap();
    let project = project.file("p#1.yaml", format!("# rotated\n{}", providers("second")));
    assert_eq!(reveal(&key, &project.env()).unwrap(), "second");

    let project = project.file("p#1.yaml", providers(&format!("'{key}'")));
    let error = reveal(&key, &project.env()).unwrap_err().to_string();
    assert!(error.ends_with("p#1.yaml no longer holds a secret at /a~1b~2~0/<</apiKey"), "{error}");
}

#[test]
fn a_missing_secret_loads_and_is_named_at_use() {
    let unset = "the environment variable KEY is not set, or is empty";
    let project = Project::with_provider("api_key: ${KEY}");
    assert_eq!(key_of(&project).unwrap_err(), unset);
    assert_eq!(key_of(&project.var("KEY", " ")).unwrap_err(), unset);

    let project = Project::with_provider("api_key: @file:key");
    let file = project.path("key").display().to_string();
    let missing = format!("cannot read a secret from {file}: there is no such file");
    assert_eq!(key_of(&project).unwrap_err(), missing);
    let empty = format!("{file} is empty, but should hold a secret");
    assert_eq!(key_of(&project.file("key", "\n")).unwrap_err(), empty);
}

#[test]
fn headers_expand_at_use_with_the_parts_to_mask() {
    let project = Project::with_provider(
        "headers:
  Authorization: Bearer ${TOKEN}
  X-Api-Key: Basic s3cr3t
  X-Title: $${My} ${UNSET:-app}
  X-Optional: ${UNSET}
  X-Broken: a ${UNSET}",
    )
    .var("TOKEN", "s3cr3t");
    assert_not_stored(&project);
    let headers = project.provider().headers;
    let expanded = |name: &str| {
        let expanded =
            expand(name, &headers[name], &project.env()).map_err(|error| error.to_string())?;
        Ok::<_, String>(expanded.map(|e| {
            let secrets =
                std::collections::BTreeSet::from_iter(e.secrets.into_iter().map(|it| it.value));
            format!("{} {:?}", e.value, Vec::from_iter(secrets))
        }))
    };
    assert_eq!(headers["Authorization"].as_str(), "Bearer ${TOKEN}");
    assert_eq!(expanded("Authorization").unwrap().unwrap(), r#"Bearer s3cr3t ["s3cr3t"]"#);
    assert_eq!(expanded("X-Api-Key").unwrap().unwrap(), r#"Basic s3cr3t ["s3cr3t"]"#);
    assert_eq!(expanded("X-Title").unwrap().unwrap(), "${My} app []");
    assert_eq!(expanded("X-Optional"), Ok(None));
    assert!(expanded("X-Broken").unwrap_err().contains("UNSET"));
}

#[test]
fn other_holders_of_secrets_store_none() {
    let project = Project::with_models(
        "agents: {pm: {env: {A: ${TOKEN}, GH_TOKEN: ${UNSET:-s3cr3t}, DB_PASSWORD: s3cr3t, B: ghp_s3cr3t000}}}
backend: {docker: {proxy: {https: 'http://me:s3cr3t@proxy:3128', http: ${TOKEN}}}}
platforms: [{id: f, kind: feishu, appSecret: s3cr3t}]",
    )
    .var("TOKEN", "s3cr3t");
    assert_not_stored(&project);
    let secret = project.spec().platforms[0].app_secret.clone().unwrap();
    assert_eq!(reveal(&secret, &project.env()).unwrap(), "s3cr3t");
}

#[test]
fn a_secret_within_an_argument_a_url_or_a_command_is_stored_as_a_fingerprint() {
    let yaml = "mcp_servers:
  a: {command: db, args: [--token, s3cr3t-1, '--api-key=s3cr3t-02', 'postgres://ann:s3cr3t@db/birds']}
  b: {url: 'https://example.org/s3cr3t4Zq9XaB3dE5fG/mcp?version=2024-02-15-preview'}
hooks: {on_attention: {command: 'curl -H \"Authorization: Bearer s3cr3t-05\" https://example.org'}}
worktree: {setup: 'NPM_TOKEN=s3cr3t-06 make'}";
    let project = Project::with_models(yaml);
    assert_not_stored(&project);
    let mut spec = project.spec();
    let shown = render(&spec);
    for kept in ["postgres://ann:redacted-6-", "/mcp?version=2024-02-15-preview", "curl -H"] {
        assert!(shown.contains(kept), "{shown}");
    }
    assert_eq!(restore(&mut spec.clone()).unwrap().len(), 6);
    let stored = spec.clone();
    restore(&mut spec).unwrap();
    assert_eq!(spec.worktree.setup, ["NPM_TOKEN=s3cr3t-06 make"]);
    assert_eq!(spec.mcp_servers["a"].args[1], "s3cr3t-1");

    let project = project.file("volery.yaml", yaml.replace("s3cr3t-06", "s3cr3t-07"));
    assert_ne!(project.spec().worktree, stored.worktree);
    let error = restore(&mut stored.clone()).err().unwrap().to_string();
    assert!(error.contains("NPM_TOKEN=redacted-9-"), "{error}");
}

#[test]
fn a_secret_of_any_spelling_in_any_command_is_stored_as_a_fingerprint_and_put_back() {
    for command in [
        "mysql -u root -ps3cr3t birds",
        "PGPASSWORD='s3cr3t$b;c' psql",
        r#"redis-cli -a "s3cr3t\$it's" ping && sshpass -p 's3cr3t'\''s' ssh db"#,
    ] {
        let quoted = serde_json::Value::from(command);
        let project = Project::with_models(&format!(
            "strategies: {{a: {{checks: [{quoted}]}}}}\nworktree: {{setup: {quoted}}}
checks: {quoted}
mcp_servers: {{a: {{command: mysql-mcp, args: ['-ps3cr3t;x', '--token=s3cr3t y']}}}}"
        ));
        assert_not_stored(&project);
        let loaded = project.loaded();
        assert!(!format!("{:?}", loaded.risks).contains("s3cr3t"), "{:?}", loaded.risks);
        assert_eq!(project.notices(), [""; 0]);
        let mut spec = loaded.spec;
        assert_eq!(restore_command(&spec, &spec.strategies["a"].checks[0]).unwrap().0, command);
        restore(&mut spec).unwrap();
        assert_eq!(spec.worktree.setup, [command]);
        assert_eq!(spec.checks, [command]);
        assert_eq!(spec.mcp_servers["a"].args, ["-ps3cr3t;x", "--token=s3cr3t y"]);
    }
}

#[test]
fn a_secret_that_a_shell_would_act_on_is_refused_and_not_shown() {
    for command in [
        r#"notify --token "s3cr3t-0123$(run)""#,
        "eval TOKEN='abcdefgh;run'",
        "echo -----BEGIN PRIVATE KEY-----;run; echo -----END PRIVATE KEY-----",
    ] {
        let project = Project::with_models(&format!("worktree:\n  setup: |-\n    {command}"));
        let errors = project.diagnostics().to_string();
        assert_eq!(project.errors().len(), 1);
        assert!(
            errors.contains("`worktree.setup` holds a secret that cannot be hidden"),
            "{errors}"
        );
        assert!(errors.contains("environment variable") && !errors.contains("run"), "{errors}");
    }
}

#[test]
fn a_file_that_holds_a_hosts_header_is_a_secret_file() {
    let project = Project::new(
        "backend:
  network:
    allow: [{host: ci.example.org, headers: {Authorization: Bearer s3cr3t-0123456789}}]",
    );
    assert_not_stored(&project);
    let loaded = project.loaded();
    assert!(!format!("{:?}", loaded.risks).contains("s3cr3t"), "{:?}", loaded.risks);
    let files = files(&loaded.spec);
    assert!(matches!(&files[..], [file] if file.ends_with("volery.yaml")), "{files:?}");
}

#[test]
fn a_fingerprint_that_was_written_by_hand_cannot_stand_for_shell_code() {
    let mut spec = Project::with_models("").spec();
    let project = Project::with_models("worktree: {setup: \"TOKEN='a;run' make\"}");
    let stored = project.spec();
    spec.secret_sources = stored.secret_sources;
    spec.worktree.setup = vec![stored.worktree.setup[0].replace('\'', "")];
    assert!(restore(&mut spec).is_err());
}

#[test]
fn a_secret_in_a_prompt_is_left_out_and_masked_but_never_put_back() {
    let project = Project::with_models(
        "task: Push with ghp_s3cr3t0001. An example is API_KEY=your_key_here.
agents: {pm: {prompt: 'The password: s3cr3t-0002', env: {ARGS: '${HOME} ghp_s3cr3t0003'}}}
skills: {a: {description: A, instructions: 'Run `mysql -ps3cr3t-0004`.'}}",
    );
    assert_not_stored(&project);
    assert_eq!(project.notices().len(), 3);
    let stored = project.spec();
    assert!(stored.task.as_ref().unwrap().ends_with(". An example is API_KEY=your_key_here."));
    let mut spec = stored.clone();
    let masked = Vec::from_iter(restore(&mut spec).unwrap().into_iter().map(|it| it.value));
    assert_eq!(masked, ["ghp_s3cr3t0001", "s3cr3t-0002", "s3cr3t-0004"]);
    assert_eq!(spec, stored);

    let _edited = project.file("volery.yaml", "");
    assert!(restore(&mut spec).unwrap().is_empty());
}

#[test]
fn no_diagnostic_shows_a_secret() {
    for fields in [
        "{api_key: s3cr3t, timeout_ms: soon}",
        "{timeout_ms: soon, apiKey: 'a,b: s3cr3t'}",
        "{api_kye: s3cr3t}",
        "{api_key s3cr3t}",
        "{api_key:s3cr3t}",
        "api_key: \"s3cr3t",
        "api_key:\n  @s3cr3t",
        "api_key:\n  - s3cr3t",
        "api_key: s3cr3t\napi_key: s3cr3t",
        "api_key_env: sk-s3cr3t",
        "api_key_env: ${KEY}",
        "{api_key: ${UNSET:-s3cr3t}, type: nope}",
        "{options: {a: &k s3cr3t}, api_key: *k, type: nope}",
        "headers: 'Authorization: Bearer s3cr3t'",
        "base_url: https://me:s3cr3t@host",
        "base_url: ${KEY}",
        "{timeout_ms: soon, options: {a: mysql -ps3cr3t -e ghp_s3cr3t0001}}",
        "timeout_ms: ${KEY}",
        "type: ${KEY}",
        "timeout_ms: @import(key.txt)",
    ] {
        let project =
            Project::with_provider(fields).var("KEY", "sk-s3cr3t").file("key.txt", "s3cr3t");
        let errors = project.diagnostics();
        let shown = format!("{errors}{}", serde_json::to_string(&errors).unwrap());
        assert!(!shown.contains("s3cr3t"), "{shown}");
    }
}

#[test]
fn an_agent_is_not_given_a_providers_key() {
    let project = Project::with_models(
        "backend: {runner: {models: {providers: {gw: {api_key_env: A, headers: {x-api-key: ${B}}}}}}}
agents:
  pm:
    env:
      ONE: ${A}
      TWO: x${env:B}
      FOUR: @file:key
      A: ${OWN}",
    )
    .file("models.yaml", "backend: {runner: {model: openai/m, models: {providers: {gw: {type: openai, api_key: @file:key}}}}}");
    assert_eq!(
        project.errors(),
        [
            "5 `ONE` passes on `A`, which holds a provider's key",
            "6 `TWO` passes on `B`, which holds a provider's key",
            "7 `FOUR` passes on a file, which holds a provider's key",
        ]
    );
}
