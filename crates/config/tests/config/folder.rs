//! A config folder: agents, policy, tools and the server's settings, alone and beside a project file.

use serde_json::json;
use volery_config::{render, secrets, state_home, watched};
use volery_spec::{HttpMethod, Span, SummarizeAt, Tool, Workspace};

use crate::project::{Project, brief};

pub const MAIN: &str = ".volery/agents/main.md";
const SERVER: &str = ".volery/server/config.yaml";
const LIMITS: &str = ".volery/policy/limits.yaml";

/// `keys` start on line 3.
pub fn agent(keys: &str) -> String {
    format!("---\nmodel: openai/m\n{keys}\n---\n\nWork.\n")
}

pub fn with_main(keys: &str) -> Project {
    Project::empty().file(MAIN, agent(keys))
}

#[test]
fn a_markdown_agent_has_its_own_defaults_and_an_unsubstituted_body() {
    let text = "---\nmodel: openai/m\nmax_iterations: 0\n---\n\n  Say ${HOME}.\n\n---\nkey: [\n";
    let loaded = Project::empty().file(MAIN, text).loaded();
    let main = &loaded.spec.agents["main"];
    assert_eq!(main.prompt, "  Say ${HOME}.\n\n---\nkey: [");
    assert_eq!((main.workspace, main.max_iterations), (Workspace::Project, Some(20)));
    let granted = Tool::ALL.into_iter().filter(|tool| loaded.spec.grants(main, *tool));
    let tools: Vec<_> = granted.map(Tool::name).collect();
    assert_eq!(
        tools.join(" "),
        "file.read file.write file.patch shell.exec shell.process ls glob grep write_todos"
    );
    assert!(loaded.notices.is_empty(), "{}", loaded.notices);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", agent("description: Über").replace('\n', "\r\n"));
    let agents = Project::empty().file(MAIN, saved).spec().agents;
    assert_eq!(agents, with_main("description: Über").spec().agents);
}

#[test]
fn every_agent_key_works_in_frontmatter() {
    let project = with_main(
        "extends: @import(../../base.yaml)\ncount: 2\nworkspace: private\ntools: [grep, kb_*]\nsummarizeAt: off",
    );
    let loaded = project.file("base.yaml", "role: lead").loaded();
    let main = &loaded.spec.agents["main"];
    assert_eq!(loaded.spec.roster(), ["main-1", "main-2"]);
    assert_eq!((&*main.role, main.summarize_at), ("lead", SummarizeAt::Overflow));
    assert_eq!(
        brief(&loaded.notices),
        [format!(
            "{MAIN}:6 `kb_search` is allowed but not registered, so the agent will not have it"
        )]
    );
}

#[test]
fn each_mistake_is_reported_once_in_its_own_file() {
    let project = Project::new("backend: {runner: {model: openai/m}}")
        .file(MAIN, agent("subagent: [a]\ndisabled_tools: [excute]\nprompt: Twice."))
        .file(".volery/agents/a.md", "---\ndescription: x\n---\n")
        .file(".volery/agents/b.md", "Only a prompt.")
        .file(".volery/agents/c.md", "---\nmodel: openai/m\nWork.")
        .file(".volery/agents/d.md", agent("subagents: [b, mian]"))
        .file(".volery/tools/websearch.yaml", "")
        .file(".volery/tools/http.yaml", "timeout: 30");
    let mut errors: Vec<_> = project.errors().iter().map(|it| it.replace(".volery/", "")).collect();
    errors.sort();
    assert_eq!(
        errors,
        [
            "agents/a.md:1 the agent `a` has no model",
            "agents/b.md:1 the agent `b` has no frontmatter",
            "agents/c.md:1 this frontmatter does not end",
            "agents/d.md:3 unknown agent `mian` -> `main`",
            "agents/main.md:3 unknown key `subagent` -> `subagents`",
            "agents/main.md:4 unknown tool `excute` -> `execute`",
            "agents/main.md:5 this agent has both a `prompt` and a body",
            "tools/http.yaml:1 `timeout`: expected a length of time with its unit, such as `90s`, `24h` or `7d`, found `30`",
            "tools/websearch.yaml unknown tool file `websearch.yaml` -> `web_search.yaml`",
        ]
    );
}

fn chain(last: &str) -> Project {
    with_main("subagents: [a]")
        .file(".volery/agents/a.md", agent("subagents: [b]"))
        .file(".volery/agents/b.md", agent(last))
}

#[test]
fn delegation_has_no_loop_and_fits_the_depth() {
    assert_eq!(
        chain("subagents: [a]").errors(),
        [".volery/agents/b.md:3 the sub-agents form a loop: `a` -> `b` -> `a`"]
    );
    let shallow = chain("").file(SERVER, "agent: {max_depth: 1}");
    assert_eq!(
        shallow.errors(),
        [
            ".volery/agents/a.md:3 sub-agents go 2 levels deep, but the limit is 1: `main` -> `a` -> `b`"
        ]
    );
    assert!(shallow.diagnostics().to_string().contains("raise `limits.max_depth` to 2"));
    assert_eq!(chain("").spec().limits.max_depth, 4);
    let deep = chain("").file(SERVER, "agent: {max_depth: 2}");
    assert_eq!(deep.spec().limits.max_depth, 2);
    assert_eq!(deep.file(LIMITS, "agent: {max_depth: 1}").errors().len(), 1);
}

#[test]
fn a_policy_only_tightens() {
    let project = with_main("").file(LIMITS, "agent: {max_depth: 6}\nretry: {max_retries: 9}");
    let loaded = project.loaded();
    assert_eq!((loaded.spec.limits.max_depth, loaded.spec.limits.max_retries), (4, 9));
    assert_eq!(
        brief(&loaded.notices),
        [format!("{LIMITS}:1 `max_depth` stays at 4: a policy can only lower it")]
    );
    assert_eq!(project.file(SERVER, "retry: {max_retries: 0}").spec().limits.max_retries, 5);
}

#[test]
fn the_servers_settings_load_and_the_environment_overrides_them() {
    let project = with_main("").file("work/x", "").file(
        SERVER,
        "listen_addr: ':8080'\ndata_dir: state\nlease_ttl: 10m\nwatch: {enabled: false, debounce: 1s}",
    );
    let loaded = project.loaded();
    assert_eq!((loaded.spec.watch.enabled, loaded.spec.watch.debounce), (false, Span(1000)));
    let lines: Vec<_> = loaded.notices.iter().filter_map(|notice| notice.line).collect();
    assert_eq!(lines, [2, 3]);
    assert_eq!(state_home(&project.root(), &project.env()), None);

    let project = project.file(SERVER, "data_dir: /srv/a").var("PROJECT_ROOT", "work");
    assert_eq!(state_home(&project.root(), &project.env()), Some("/srv/a".into()));
    let project = project.var("DATA_DIR", "/srv/b");
    assert_eq!(state_home(&project.root(), &project.env()), Some("/srv/b".into()));
    assert_eq!(project.spec().project_root, Some(project.path("work")));
    assert_eq!(project.file(SERVER, "listen_addr: 8080\nfrontend_mode: x").errors().len(), 2);

    let plain = Project::new("").var("DATA_DIR", "/srv/b").var("PROJECT_ROOT", "/srv");
    assert_eq!((state_home(&plain.root(), &plain.env()), plain.spec().project_root), (None, None));
}

#[test]
fn a_variable_moves_the_openheron_folder() {
    let project =
        Project::empty().file("conf/agents/pm.md", agent("")).var("OPENHERON_CONFIG_DIR", "conf");
    assert_eq!(project.spec().roster(), ["pm"]);
    assert_eq!(
        project.var("OPENHERON_CONFIG_DIR", "gone").errors(),
        ["gone `OPENHERON_CONFIG_DIR` does not name a folder"]
    );
}

#[test]
fn a_file_enables_its_tool() {
    let project = with_main("")
        .file(".volery/tools/http.yaml", "methods: [GET, post]\nheaders: {X-Team: a}")
        .file(".volery/tools/wikipedia.yaml", "# Nothing to set.")
        .file(".volery/tools/kb.yaml", "corpus: docs\nmodel: ''\nsplitter: {headers: ['#']}");
    let loaded = project.loaded();
    let spec = &loaded.spec;
    assert_eq!(spec.tools.http.as_ref().unwrap().methods, [HttpMethod::Get, HttpMethod::Post]);
    let holds = [Tool::Post, Tool::Wikipedia, Tool::KbIndex, Tool::Put, Tool::WebSearch];
    assert_eq!(holds.map(|tool| spec.anyone_holds(tool)), [true, true, true, false, false]);
    let notices: Vec<_> = loaded.notices.iter().filter_map(|notice| notice.line).collect();
    assert_eq!(notices, [2, 3], "{}", loaded.notices);

    let off = project.file(".volery/tools/kb.yaml", "corpus_dir: ''");
    assert!(!off.spec().anyone_holds(Tool::KbSearch));
    let wrong = off
        .file(".volery/tools/kb.yaml", "corpus_dir: docs/../..")
        .file(".volery/tools/web_search.yaml", "provider: searxng");
    assert_eq!(
        wrong.errors(),
        [
            ".volery/tools/kb.yaml:1 `corpus_dir` must lie inside the project",
            ".volery/tools/web_search.yaml:1 `searxng` needs a `base_url`"
        ]
    );
}

#[test]
fn an_mcp_server_has_one_transport_and_a_name_that_patterns_can_use() {
    let project = Project::new(
        "mcp_servers:
  a.b: {command: x}
  both: {command: x, url: 'http://h'}
  neither:
  leaky: {command: x, args: [--key, '${API_KEY}']}",
    )
    .file(".volery/mcps/notes.yaml", "transport: http\ncommand: x")
    .file(MAIN, agent("tools: [mcp.notes.*, mcp__notes__add, mcp.nots.add, mcp.notes]"));
    assert_eq!(
        project.var("API_KEY", "hush").errors(),
        [
            "2 invalid server name `a.b`",
            "3 an MCP server has `command` or `url`, not both",
            "4 an MCP server needs `command` or `url`",
            "5 `API_KEY` looks like a secret, and would be stored here",
            ".volery/mcps/notes.yaml:1 this `transport` does not go with `command`",
            ".volery/agents/main.md:3 unknown MCP server `nots` -> `notes`",
            ".volery/agents/main.md:3 this names an MCP server, but none of its tools",
        ]
    );
}

#[test]
fn credentials_stay_references_in_every_kind_of_file() {
    let project = with_main("env: {DB: 'postgres://u:hush-1@db'}")
        .file(".volery/mcps/gh.yaml", "command: x\nenv: {GH_TOKEN: hush-2, MODE: fast}")
        .file(".volery/tools/http.yaml", "base_url: http://h\nheaders: {Authorization: hush-3}");
    let spec = project.spec();
    assert!(!render(&spec).contains("hush"));
    assert_eq!(json!(spec.mcp_servers["gh"].env["MODE"]), "fast");
    let value =
        secrets::expand("DB", &spec.agents["main"].env["DB"], &project.env()).unwrap().unwrap();
    assert_eq!(value.value, "postgres://u:hush-1@db");
    let files = [".volery/mcps/gh.yaml", ".volery/tools/http.yaml"];
    assert_eq!(secrets::env_files(&spec), [project.path(MAIN)]);
    assert_eq!(secrets::files(&spec), files.map(|file| project.path(file)));
}

#[test]
fn a_rendered_folder_loads_the_same_from_anywhere_and_beside_itself() {
    let project = with_main("subagents: [w]\nmounts: [{source: data, target: /mnt/d}]")
        .file("data/x", "")
        .file(".volery/agents/w.md", "---\nmodel: v/m\nreasoning: off\n---\nSay ${X}.")
        .file(
            ".volery/llm/v.yaml",
            "type: x\nbase_url: http://h\napi_key: '@file:../../data/x'\ntimeout: 5m
models: [{id: m, reasoning: {off: {a: null}}}]",
        )
        .file(".volery/skills/s/SKILL.md", "---\ndescription: d\n---\nRun ${Y}.")
        .file(".volery/mcps/m.yaml", "command: x")
        .file(".volery/tools/kb.yaml", "corpus_dir: data")
        .file(".volery/policy/permissions.yaml", "ask: [execute]")
        .file(SERVER, "agent: {max_depth: 3}")
        .file(LIMITS, "agent: {max_depth: 2}");
    let spec = project.spec();
    assert_eq!(Project::new(&render(&spec)).spec(), spec);
    let beside = project.file("volery.yaml", render(&spec));
    assert_eq!(beside.spec(), spec);
    let errors = beside.file(MAIN, agent("")).errors();
    assert_eq!(errors.len(), 1);
    assert!(errors[0].ends_with(&format!("`agents.main` is also defined, differently, in {MAIN}")));
}

#[test]
fn what_is_watched_includes_what_is_not_there_yet_but_no_state() {
    let project = with_main("").file(".volery/state/db", "").file(".volery/skills/new/x", "");
    let paths = watched(&project.root(), &project.loaded().sources);
    for path in [MAIN, "volery.yaml", ".volery/llm", ".openheron/agents", ".volery/skills/new"] {
        assert!(paths.contains(&project.path(path)), "{path}");
    }
    assert!(!paths.iter().any(|path| path.starts_with(project.path(".volery/state"))));
}

#[test]
fn what_is_not_read_in_the_config_folder_is_named() {
    let project = Project::new("task: @import(.volery/prompts/task.md)")
        .file(".volery/prompts/task.md", "")
        .file(".cuekit/agents/reviewer.md", "---\nid: reviewer\n---\n")
        .file(".volery/skills/.gitkeep", "")
        .file(".volery/policy/limits.yaml", "")
        .file(".volery/policies/permissions.yaml", "")
        .file(".volery/state/db", "")
        .file(".cuekit/tasks/1", "");
    let loaded = project.loaded();
    assert_eq!(
        brief(&loaded.notices),
        [".volery/policies `policies` in the config folder is not read -> `policy`"]
    );
}
