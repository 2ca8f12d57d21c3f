//! Encodings, YAML's features, and the limits of size.

use serde_json::json;
use volery_spec::NetworkSetting;

use crate::project::Project;

const TEAM: &str = "\
name: 团队
task: |
  Первая строка

  सेकंड 🦀
agents:
  समीक्षक: &base {displayName: 雪, tools: [file.*]}
  ren:
    <<: *base
    display_name: Ren
";

#[test]
fn a_bom_and_crlf_read_like_a_clean_file() {
    let clean = Project::with_models(TEAM).spec();
    let windows = Project::with_models(&format!("\u{feff}{}", TEAM.replace('\n', "\r\n"))).spec();
    assert_eq!(windows, clean);
    assert_eq!(clean.task.as_deref(), Some("Первая строка\n\nसेकंड 🦀\n"));
}

#[test]
fn own_keys_beat_merged_ones_in_any_spelling() {
    let spec = Project::with_models(TEAM).spec();
    assert_eq!(spec.agents["समीक्षक"].display_name.as_deref(), Some("雪"));
    assert_eq!(spec.agents["ren"].display_name.as_deref(), Some("Ren"));
    assert_eq!(spec.agents["ren"].tools, ["file.*".into()]);
}

#[test]
fn other_encodings_are_named() {
    let utf16: Vec<u8> = "\u{feff}name: a".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(
        Project::empty().file("volery.yaml", utf16).errors(),
        [" cannot read `volery.yaml`: it is UTF-16 or binary; save it as UTF-8"]
    );
    assert_eq!(
        Project::new("task: @import(t.md)").file("t.md", b"ok\ncaf\xe9").errors(),
        ["1 cannot import `t.md`: line 2 is not valid UTF-8; save it as UTF-8"]
    );
}

#[test]
fn pitfall_30_off_is_text_as_key_and_as_value() {
    let project = Project::with_models(
        "backend:
  network: off
  runner:
    models:
      presets:
        off: {provider: gw, model: no, reasoningEffort: off, providerOptions: {off: off, on: true}}
agents: {no: {model: off, env: {MODE: off}}}",
    );
    let spec = project.spec();
    let preset = &spec.backend.runner.models.presets["off"];
    assert_eq!(spec.backend.network, NetworkSetting::OFF);
    assert_eq!(preset.reasoning_effort.as_deref(), Some("off"));
    assert_eq!(json!(preset.provider_options), json!({"off": "off", "on": true}));
    assert_eq!(spec.agents["no"].env["MODE"].as_str(), "off");
    assert_eq!(
        Project::new("scheduler: {noEffectNudge: {enabled: off}}").errors(),
        ["1 `enabled`: expected `true` or `false`, found `off`"]
    );
}

#[test]
fn a_text_field_takes_a_scalar_as_written() {
    let spec =
        Project::with_models("agents: {7: {role: 1.10, env: {N: 007, B: true, E: }}}").spec();
    assert_eq!(spec.agents["7"].role, "1.10");
    assert_eq!(json!(spec.agents["7"].env), json!({"N": "007", "B": "true"}));
}

#[test]
fn markers_in_blocks_strings_and_comments_are_left_alone() {
    let project = Project::with_models(
        r#"# @import(gone.md) ${UNSET}
task: >- # @import(a, b)
  @import(a, b)
  key: @file:x $${X:-a, b}
agents:
  a: {role: "say \"@import(x)\", $${Y}", prompt: 'it''s @import(', displayName: "${Z:-", names: ["}"]}
  b:
    prompt: |-
      @import(x.md)
    role: see @import(x, y)
      and @file:z"#,
    );
    let spec = project.spec();
    assert_eq!(spec.task.as_deref(), Some("@import(a, b) key: @file:x ${X:-a, b}"));
    let (a, b) = (&spec.agents["a"], &spec.agents["b"]);
    assert_eq!([&a.role, &a.prompt], ["say \"@import(x)\", ${Y}", "it's @import("]);
    assert_eq!((a.display_name.as_deref(), &*a.names[0]), (Some("${Z:-"), "}"));
    assert_eq!([&b.prompt, &b.role], ["@import(x.md)", "see @import(x, y) and @file:z"]);
}

#[test]
fn nothing_written_is_dropped_in_silence() {
    let project = Project::with_models(
        "name: a
name: b
channels:
  - #reviews
task: !include task.md
agents: {a: {displayName: x, display_name: y}}",
    );
    assert_eq!(
        project.errors(),
        [
            "2 the key `name` is written twice",
            "4 this list item is empty",
            "5 unknown YAML tag `!include`",
            "6 the key `display_name` is written twice",
        ]
    );
    assert_eq!(
        Project::new("---\nname: a\n---\nname: b\n").errors(),
        ["4 a second YAML document starts here"]
    );
}

#[test]
fn a_file_over_8_mib_is_refused() {
    let project = Project::new("task: @import(t.md)").file("t.md", vec![b'x'; 8 << 20]);
    assert_eq!(project.spec().task.unwrap().len(), 8 << 20);
    let project = project.file("t.md", vec![b'x'; (8 << 20) + 1]);
    assert_eq!(project.errors(), ["1 cannot import `t.md`: it is larger than 8 MiB"]);
}

#[test]
fn bombs_of_aliases_or_imports_are_refused() {
    let too_many = "more than 1000000 values, counting every use of an alias or import";
    let levels =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(10)));
    let aliases = format!("a0: &a0 x\n{}", levels.collect::<String>());
    assert_eq!(Project::new(&aliases).errors(), [format!("7 {too_many}")]);

    let mut imports = Project::new("channels: @import(9.yaml)").file("0.yaml", "x");
    for n in 1..=9 {
        let level = format!("- @import({}.yaml)\n", n - 1).repeat(10);
        imports = imports.file(&format!("{n}.yaml"), level);
    }
    assert!(imports.errors().contains(&format!("6.yaml:1 {too_many}")));

    let text = Project::new(&format!("channels: [{}]", "@import(t.md), ".repeat(100)));
    assert_eq!(
        text.file("t.md", vec![b'x'; 1 << 20]).errors(),
        ["1 more than 64 MiB of text, counting every use of an alias or import"]
    );
}

#[test]
fn endless_nesting_is_refused() {
    assert_eq!(
        Project::new(&"- ".repeat(10_000)).errors(),
        ["1 values are nested more than 100 deep"]
    );
    assert_eq!(
        Project::new("agents: &all {pm: *all}").errors(),
        ["1 this alias is inside the value that it names"]
    );
}
