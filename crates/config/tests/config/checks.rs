//! Names that refer to nothing, and settings that do not fit together.

use crate::project::{Project, brief};

#[test]
fn agents_need_safe_distinct_ids() {
    let project = Project::with_models(
        "agents:
  ../up:
  user:
  w: {count: 2, names: [a, b, c]}
  w-2:
  w-3:
  many: {count: 100000, env: {1A: x}}",
    );
    assert_eq!(
        project.errors(),
        [
            "1 there are 100006 agents, but the limit is 100000",
            "2 invalid agent id `../up`",
            "3 an agent cannot be called `user`",
            "4 there are 3 `names`, but `count` is 2",
            "5 `w-2` is also one of the agents that the `count` of `w` makes",
            "7 invalid variable name `1A`",
        ]
    );
}

#[test]
fn references_to_agents_get_the_nearest_id() {
    let project = Project::with_models(
        "agents: {lead: , worker: {count: 2}}
communication: {coordinatorAgent: laed}
scheduler:
  allQuietNudge: {targetAgent: worker}
  quietAgentMonitor:
    rules:
      - {id: a, agent: worker-3, recipient: usr}
      - {id: a, agent: lead, sender: user}
      - {recipient: user}
channels: [general, '#a', '#a']
platforms: [{id: f, kind: feishu}, {id: f, kind: feishu}]",
    );
    assert_eq!(
        project.errors(),
        [
            "2 unknown agent `laed` -> `lead`",
            "4 unknown agent `worker` -> `worker-1`",
            "7 unknown agent `worker-3` -> `worker-1`",
            "7 unknown agent `usr` -> `user`",
            "8 two rules have the id `a`",
            "8 a monitor's `sender` cannot be `user` or empty",
            "9 the key `agent` is missing",
            "10 invalid channel name `general`",
            "10 the channel `#a` is listed twice",
            "11 two platforms have the id `f`",
        ]
    );
}

#[test]
fn providers_and_presets_must_be_whole() {
    let project = Project::new(
        "agents: {a: , b: {model: antropic/m}, c: {model: fats}}
backend:
  runner:
    models:
      providers:
        bare: {type: openai-compatible, script: {a: []}}
        ftp: {type: openai, baseURL: 'ftp://host', timeoutMs: true, headers: {a b: c}}
        mute: {type: script}
        play: {type: script, script: {d: []}}
        untyped: {}
      presets:
        fast: {provider: bar}
        fine: {provider: untyped, model: m}
        mixed: {model-list: [fast, fin], model: m}
        ping: {model_list: [fine, pong]}
        pong: {modelList: [fine, ping]}",
    );
    assert_eq!(
        project.errors(),
        [
            "1 the agent `a` has no model",
            "1 unknown model preset `antropic/m` -> the vendor `anthropic`",
            "1 unknown model preset `fats` -> `fast`",
            "6 an `openai-compatible` provider needs `base_url` or `base_url_env`",
            "6 `script` needs `type: script`",
            "7 `base_url` must be an http or https URL",
            "7 `timeout_ms`: expected a whole number from 1 up or `false`, found `true`",
            "7 invalid header name `a b`",
            "8 a provider of type `script` needs `script`",
            "9 unknown agent `d`",
            "10 the key `type` is missing",
            "12 the key `model` is missing",
            "12 unknown provider `bar` -> `bare`",
            "14 unknown model preset `fin` -> `fine`",
            "14 `model` cannot be used together with `model_list`",
            "16 `model_list` leads back to `ping`",
        ]
    );
}

#[test]
fn tool_names_and_patterns_must_match_something() {
    let project = Project::with_models(
        "agents: {pm: {tools: [read_file, messages_send, files.*, fi*le, '*']}}
tools: {toolpacks: [core, shel], allow_hosts: ['http://localhost']}
permissions: {ask: [kb_index, plan.*], deny: [exec]}",
    );
    assert_eq!(
        project.errors(),
        [
            "1 unknown tool `messages_send` -> `messages.send`",
            "1 no tool matches `files.*` -> `file.*`",
            "1 invalid tool pattern `fi*le`",
            "2 unknown value `shel` for `toolpacks` -> `shell`",
            "2 invalid host `http://localhost`",
            "3 unknown tool `exec` -> `execute`",
        ]
    );
}

#[test]
fn mount_targets_must_be_free_and_absolute() {
    let project = Project::with_models(
        "backend: {docker: {mounts: [{source: ., target: /mnt/a}]}}
agents:
  pm:
    mounts:
      - {source: ., target: mnt}
      - {source: ., target: /}
      - {source: ., target: //workspace/a}
      - {source: ., target: /mnt/../proc}
      - {source: ., target: /mnt/a/}
      - {source: '', target: /devices}",
    );
    assert_eq!(
        project.errors(),
        [
            "5 the mount target `mnt` is not absolute",
            "6 the mount target `/` would hide the whole system",
            "7 the mount target `//workspace/a` lies in `/workspace`, which is reserved",
            "8 the mount target `/mnt/../proc` contains `..`",
            "9 the mount target `/mnt/a/` is used twice",
            "10 a mount's `source` cannot be empty",
        ]
    );
}

#[test]
fn a_mount_that_holds_the_home_folder_is_a_notice() {
    let project = Project::with_models(
        "backend: {docker: {mounts: [{source: '~', target: /mnt/a}]}}
agents:
  pm:
    mounts:
      - {source: users, target: /mnt/b, readonly: false}
      - {source: ~/notes, target: /mnt/c}
      - {source: users/re, target: /mnt/d}",
    )
    .file("users/ren/notes/a", "")
    .file("users/re/a", "");
    let home = project.path("link");
    std::os::unix::fs::symlink("users/ren", &home).unwrap();
    assert_eq!(
        brief(&project.var("HOME", home.to_str().unwrap()).loaded().notices),
        [
            "1 this mount holds your home folder, so agents can read your SSH keys and sign-ins",
            "5 this mount holds your home folder, so agents can read and change your SSH keys and sign-ins",
        ]
    );
}

#[test]
fn likely_slips_are_notices() {
    let project = Project::with_models(
        "agents:
  pm: {tools: ['*', execute], mounts: [{source: gone, target: /mnt/a}]}
scheduler:
  quietAgentMonitor:
    rules: [{agent: pm, message: '{{ agent }} {{quietMinute}}'}]",
    );
    assert_eq!(
        brief(&project.loaded().notices),
        [
            "2 `shell.exec` is allowed but not registered, so the agent will not have it",
            "2 the mount source `gone` does not exist",
            "4 this monitor has rules, but is off by default",
            "5 unknown template variable `quietMinute` stays as written -> `quietMinutes`",
        ]
    );
}

#[test]
fn one_mistake_gives_one_error() {
    let watch = "scheduler: {quiet_agent_monitor: {rules: [{agent: w-2}]}}";
    for (mistake, error) in [
        (
            "agents: {w: {count: two}}",
            "1 `count`: expected a whole number from 1 to 100000, found `two`",
        ),
        ("agents: {w: {cuont: 2, names: [a, b]}}", "1 unknown key `cuont` -> `count`"),
        ("agents: {w: @import(x)}", "1 cannot import `x`: there is no such file"),
        ("agnets: {w: {count: 2}}", "1 unknown key `agnets` -> `agents`"),
        ("agents: [w]", "1 `agents`: expected a map, found a list"),
    ] {
        assert_eq!(Project::with_models(&format!("{mistake}\n{watch}")).errors(), [error]);
    }
    assert_eq!(
        Project::new("agents: {a: , b: {model: m}}\nbackend: {runer: {}}").errors(),
        ["2 unknown key `runer` -> `runner`"]
    );
}

#[test]
fn a_platforms_domain_and_names_are_checked() {
    let entry = |more: &str| {
        Project::with_models(&format!(
            "agents: {{pm: {{}}}}\nplatforms: [{{id: f, kind: feishu, {more}}}]"
        ))
    };
    let url = |more: &str| entry(more).spec().platforms[0].domain.url().to_owned();
    assert_eq!(url("enabled: true"), "https://open.feishu.cn");
    assert_eq!(url("domain: lark"), "https://open.larksuite.com");
    assert_eq!(url("domain: 'http://127.0.0.1:1/'"), "http://127.0.0.1:1");
    entry("inbound: {sender: ops}, outbound: {recipient: ops}").loaded();
    for (more, error) in [
        ("domain: larks", "`domain` must be"),
        ("domain: 'https://me:pw@127.0.0.1'", "`domain` must be"),
        ("inbound: {sender: '#project'}", "`sender` must be"),
        ("outbound: {recipient: ops}", "unknown agent `ops`"),
    ] {
        assert!(entry(more).errors()[0].contains(error), "{more}");
    }
}
