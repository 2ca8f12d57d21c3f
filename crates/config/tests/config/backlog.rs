//! Backlogs in YAML.

use std::os::unix::fs::symlink;

use serde_json::json;
use volery_config::backlog::load;
use volery_spec::{Backlog, LaunchMode, Spec, TaskOptions, TaskPriority};

use crate::project::{Project, brief};

/// The backlog in the file `name`, or its errors as `line message`.
pub fn read(project: &Project, name: &str) -> Result<Backlog, Vec<String>> {
    let path = project.path(name);
    let short = |it: &String| it.replace(path.to_str().unwrap(), "").trim_start_matches(':').into();
    load(&path, &Spec::default()).map_err(|errors| brief(&errors).iter().map(short).collect())
}

fn yaml(text: &str) -> Result<Backlog, Vec<String>> {
    read(&Project::empty().file("backlog.yaml", text), "backlog.yaml")
}

fn options(text: &str) -> Vec<TaskOptions> {
    yaml(text).unwrap().items.into_iter().map(|item| item.options).collect()
}

#[test]
fn a_task_comes_after_what_it_waits_for_and_otherwise_in_file_order() {
    let backlog = yaml(
        "into: night/one
checks: make test
tasks:
  docs: {objective: Document weeks., after: [true, 1, 1, null]}
  解析: Parse weeks.
  true: {objective: 7, from: 1}
  1: One
  null: None
  1.10: Last",
    )
    .unwrap();
    let items = Vec::from_iter(backlog.items.iter().map(|it| (it.name.as_str(), it.line)));
    assert_eq!(items, [("解析", 5), ("1", 7), ("true", 6), ("null", 8), ("docs", 4), ("1.10", 9)]);
    assert_eq!(backlog.items[2].objective, "7");
    assert_eq!(backlog.items[4].after, ["true", "1", "null"]);
    assert_eq!(backlog.into.as_deref(), Some("night/one"));
    assert_eq!(backlog.checks.unwrap(), ["make test"]);
    assert_eq!(yaml("tasks: {a: A}").unwrap().checks, None);
    assert_eq!(yaml("checks: []\ntasks: {a: A}").unwrap().checks, Some(vec![]));
}

#[test]
fn an_option_has_the_name_of_its_flag_and_of_its_argument() {
    let project = Project::empty().file("app/x", "").file("plans/out.yaml", "type: object").file(
        "plans/backlog.yaml",
        "tasks:
  flags:
    <<: &same {objective: A, model: m, role: worker, context: C, tries: 20, priority: high,
      unattended: true, worktree: true, metadata: {n: 1, s: '1'}, cwd: ../app}
    agent: codex
    constraint: No
    input: file=a.rs
    expected-output: E
    output-schema: out.yaml
    check: make
    timeout: 1m
    mode: headless
    unsafe-bypass: true
  arguments:
    <<: *same
    agent_kind: [codex]
    constraints: [No]
    inputs: {kind: file, ref: a.rs}
    expected_output: E
    output_schema: {type: object}
    checks: [make]
    timeout_ms: 60000
    adapter_options: {mode: headless, dangerously_skip_permissions: true}",
    );
    let backlog = read(&project, "plans/backlog.yaml").unwrap();
    let expected = json!({
        "agent": ["codex"], "model": ["m"], "role": "worker", "context": "C", "constraints": ["No"],
        "inputs": ["file=a.rs"], "expected_output": "E", "output_schema": {"type": "object"},
        "checks": ["make"], "tries": 20, "timeout_ms": 60000, "priority": "high", "unattended": true,
        "adapter_options": {"mode": "headless", "dangerously_skip_permissions": true},
        "metadata": {"n": 1, "s": "1"}, "cwd": project.path("app"),
    });
    assert_eq!(json!(backlog.items[0].options), expected);
    assert_eq!(json!(backlog.items[1].options), expected);
    assert_eq!(serde_json::from_value::<Backlog>(json!(backlog)).unwrap(), backlog);
}

#[test]
fn a_tasks_own_value_wins_key_by_key() {
    let all = options(
        "defaults: {agent: [claude-code, codex], model: [a, b], check: make, timeout: 1s,
  priority: low, mode: batch, unsafe_bypass: true}
tasks:
  plain: A
  engine: {objective: A, agent: pi, checks: [], timeout: none, unsafe_bypass: false}
  model: {objective: A, model: c, priority: null, timeout_ms: null, adapter_options: null, checks: }",
    );
    assert_eq!(all[0].agent, ["claude-code".into(), "codex".into()]);
    let models = Vec::from_iter(all.iter().map(|it| it.model.join(" ")));
    assert_eq!(models, ["a b", "", "c"]);
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.checks.len())), [1, 0, 1]);
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.timeout_ms)), [Some(1000), Some(0), Some(0)]);
    assert_eq!([all[1].priority, all[2].priority], [Some(TaskPriority::Low), None]);
    assert_eq!(all[1].adapter_options.mode, Some(LaunchMode::Batch));
    assert_eq!(all[1].adapter_options.dangerously_skip_permissions, Some(false));
    assert!(all[2].adapter_options.is_empty());
}

#[test]
fn a_review_takes_nothing_from_the_defaults() {
    let review =
        |it| yaml(&format!("defaults: {{model: m}}\n{it}\ntasks: {{a: A}}")).unwrap().review;
    assert_eq!([review(""), review("review: false")], [None, None]);
    assert_eq!(review("review: true"), Some(TaskOptions::default()));
    assert_eq!(review("review: {}"), Some(TaskOptions::default()));
    assert_eq!(json!(review("review: {agent: codex}")), json!({"agent": ["codex"]}));
}

#[test]
fn an_objective_is_not_cut_short_at_a_number_sign() {
    let cut = "tasks:\n  a: Fix issue #12 now\n  b:\n    objective: Close #x";
    let error = |line| format!("{line} YAML ends this objective at the `#`");
    assert_eq!(yaml(cut).unwrap_err(), [2, 4].map(error));
    assert!(yaml("tasks:\n  a: 'Fix #12' #quoted\n  b: Fix it # soon").is_ok());
}

#[test]
fn nothing_is_filled_in_or_imported() {
    for text in ["${PATH}", "${UNSET}", "a $${B} ${C:-${D}}", "@import(other.yaml)", "@import(a) b"]
    {
        let file = format!(
            "checks: {text}\ntasks:\n  a: {text}\n  b:\n    objective: B\n    context: {text}\n    metadata:\n      m: {text}"
        );
        let backlog = yaml(&file).unwrap();
        assert_eq!(backlog.checks.unwrap(), [text]);
        assert_eq!(backlog.items[0].objective, text);
        assert_eq!(
            json!(backlog.items[1].options),
            json!({"context": text, "metadata": {"m": text}})
        );
    }
    assert_eq!(yaml("extends: {into: a}\ntasks: {a: A}").unwrap_err(), ["1 unknown key `extends`"]);
}

#[test]
fn every_problem_is_reported_in_one_pass() {
    let errors = yaml(
        "into: two words
check: ['']
reveiw: true
defaults: {agent: [codex, claud-code], tries: 21}
tasks:
  parser: {objectve: A, role: wroker}
  docs: {objective: A, after: [parsr, docs]}
  a: {objective: A, after: b}
  b: {objective: A, after: a}
  a: Again
  empty:
  blank: {objective: ' ', timeout: 0}
  a/b: {objective: A, timeout: 1s, timeout_ms: 5}
  c: {objective: A, worktree: false, team_id: t, position: worker, wait: true}
  d: {objective: A, model: '', input: ['', {kind: A, ref: b}]}
  e: [A]
  f: {objective: A, after: c, from: d, output_schema: {type: 1}}",
    )
    .unwrap_err();
    let expected = [
        "1 invalid branch name `two words`",
        "2 this command is empty",
        "3 unknown key `reveiw` -> `review`",
        "4 unknown agent kind `claud-code` -> `claude-code`",
        "4 `tries`: expected a whole number from 1 to 20, found `21`",
        "6 unknown key `objectve` -> `objective`",
        "6 unknown role `wroker` -> `worker`",
        "7 unknown task `parsr` -> `parser`",
        "7 `docs` cannot come after itself",
        "9 these tasks wait for each other in a circle: `a` -> `b` -> `a`",
        "10 the key `a` is written twice",
        "11 this task has no objective",
        "12 this task has no objective",
        "12 `timeout`: expected `none`, or a length of time",
        "13 invalid task name `a/b`",
        "13 write `timeout` or `timeout_ms`, and not both",
        "14 `worktree: false` has no meaning in a backlog",
        "14 `team` has no meaning in a backlog",
        "14 `position` has no meaning in a backlog",
        "14 `wait` has no meaning in a backlog",
        "15 this model's name is empty",
        "15 this input is empty",
        "15 an input's `kind` is a lowercase word",
        "16 `e`: expected text or a map, found a list",
        "17 the key `after` is written twice",
        "17 invalid `output_schema`",
    ];
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, start) in errors.iter().zip(expected) {
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn a_file_with_no_tasks_is_an_error() {
    for text in ["", "# Later.\n", "tasks:", "tasks: {}", "into: a"] {
        assert_eq!(yaml(text).unwrap_err(), ["1 this backlog has no tasks"], "{text}");
    }
    for text in ["task: {a: A}", "tasks: [A]", "- A", "tasks: {"] {
        assert_eq!(yaml(text).unwrap_err().len(), 1, "{text}");
    }
    assert!(read(&Project::empty(), "gone.yaml").unwrap_err()[0].contains("no such file"));
}

#[test]
fn names_follow_their_rules() {
    let task = |name: &str| yaml(&format!("tasks: {{'{name}': A}}")).is_ok();
    assert!(task(&"語".repeat(64)) && task("हिन्दी_1.a-b"));
    assert!(![&"a".repeat(65), "", "..", "-f", "a b"].into_iter().any(task));
    let branch = |name: &str| yaml(&format!("into: '{name}'\ntasks: {{a: A}}")).is_ok();
    assert!(["night", "a/b.c", "夜", "a@b", "2027"].into_iter().all(branch));
    let bad =
        ["", "-a", "a..b", "a/", "/a", "a//b", "a/.b", "a.lock", "a.", "a@{1}", "HEAD", "a~1"];
    assert!(!bad.into_iter().any(branch));
}

#[test]
fn a_schema_file_stays_within_the_backlogs_folder() {
    let schema = |path: &str| {
        let project = Project::empty()
            .file("outside.json", "{}")
            .file("in/sub/a.json", r#"{"title": "${A}", "const": "@import(b.json)"}"#)
            .file("in/.env", "A=b")
            .file("in/list.json", "[]")
            .file("in/b.yaml", format!("tasks: {{a: {{objective: A, output_schema: {path}}}}}"));
        symlink("../outside.json", project.path("in/link.json")).unwrap();
        read(&project, "in/b.yaml").map(|mut it| it.items.remove(0).options.output_schema)
    };
    assert_eq!(
        schema("sub/a.json"),
        Ok(Some(json!({"title": "${A}", "const": "@import(b.json)"})))
    );
    for path in ["../outside.json", "../gone.json", "link.json", "/gone.json"] {
        assert_eq!(
            schema(path).unwrap_err(),
            [format!("1 `{path}` leads out of the backlog's folder")]
        );
    }
    assert_eq!(schema(".env").unwrap_err(), ["1 `.env` is not a JSON or YAML file"]);
    assert_eq!(schema("c.json").unwrap_err(), ["1 cannot read `c.json`: there is no such file"]);
    assert!(schema("list.json").unwrap_err()[0].contains("must be a JSON Schema"));
    assert!(schema("{$ref: sub/a.json}").unwrap_err()[0].contains("leads outside it"));
}

#[test]
fn both_formats_are_decoded_as_other_files_are() {
    for (name, text) in [
        ("b.yaml", "into: a\ntasks:\n  a: |\n    É\n    語\n"),
        ("b.MD", "---\ninto: a\n---\n- [ ] É\n  語\n"),
    ] {
        let of = |bytes: &[u8]| read(&Project::empty().file(name, bytes), name);
        let plain = of(text.as_bytes());
        assert_eq!(plain.as_ref().unwrap().items[0].objective, "É\n語");
        assert_eq!(of(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes()), plain);
        let wide = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert!(of(&wide).unwrap_err()[0].contains("save it as UTF-8"));
    }
}

/// `count` tasks, each of which waits for the next. The last waits for `last`.
fn chain(count: usize, last: &str) -> String {
    let links = (1..count).map(|n| format!("  t{n}: {{objective: A, after: t{}}}\n", n + 1));
    format!("tasks:\n{}  t{count}: {{objective: A, after: [{last}]}}", String::from_iter(links))
}

#[test]
fn the_longest_chain_loads_and_more_is_refused() {
    let items = yaml(&chain(10_000, "")).unwrap().items;
    assert_eq!((&*items[0].name, items[0].line, &*items[9999].name), ("t10000", 10_001, "t1"));
    let errors = yaml(&chain(10_000, "t1")).unwrap_err();
    assert!(errors.len() == 1 && errors[0].contains("`t6` -> 9988 more -> `t9995`"), "{errors:?}");
    assert_eq!(yaml(&chain(10_001, "")).unwrap_err(), ["10002 a backlog has at most 10000 tasks"]);
    assert_eq!(yaml(&chain(10_000, "").replace("after: t", "after: u")).unwrap_err().len(), 500);
    let swollen = format!("defaults: {{context: {}}}\n{}", "a".repeat(1 << 20), chain(100, ""));
    assert!(yaml(&swollen).unwrap_err()[0].contains("more than 64 MiB of options"));
}
