//! How problems are shown.

use serde_json::json;

use crate::project::Project;

fn with_mistake_in_an_import() -> Project {
    Project::with_models("agents:\n  pm: @import(team/pm.yaml)")
        .file("team/pm.yaml", "role: lead\r\n# c\r\ntools: [${T:-file.*}, mesages.send]\r\n")
}

#[test]
fn text_has_the_place_a_snippet_and_the_nearest_name() {
    assert_eq!(
        with_mistake_in_an_import().diagnostics().to_string(),
        "\
error: unknown tool `mesages.send`
 --> team/pm.yaml:3:23
  |
3 | tools: [${T:-file.*}, mesages.send]
  |                       ^^^^^^^^^^^^
  |
  = help: did you mean `messages.send`?"
    );
}

#[test]
fn json_has_the_same() {
    assert_eq!(
        json!(with_mistake_in_an_import().diagnostics()),
        json!([{
            "severity": "error",
            "file": "team/pm.yaml",
            "line": 3,
            "column": 23,
            "message": "unknown tool `mesages.send`",
            "help": "did you mean `messages.send`?",
            "snippet": "tools: [${T:-file.*}, mesages.send]",
        }])
    );
}

#[test]
fn with_no_near_name_the_choices_are_listed() {
    let errors = json!(Project::new("backend: {network: false}").diagnostics());
    assert_eq!(errors[0]["help"], "the choices are `off`, `on`");
}

#[test]
fn a_pasted_no_break_space_is_named() {
    let shown = Project::new("name:\u{a0}demo\ntask: t").diagnostics().to_string();
    assert!(shown.contains("has a no-break space"), "{shown}");
}

#[test]
fn control_characters_never_reach_the_terminal() {
    for yaml in ["\"\\e[2J\\n\\u202e\": 1", "name: a\u{1b}[2J\u{7}", "task: @import(\u{202e}x)"] {
        let shown = Project::new(yaml).diagnostics().to_string();
        assert!(shown.contains('\u{fffd}') && !shown.contains(['\u{1b}', '\u{7}', '\u{202e}']));
    }
}

#[test]
fn a_long_line_is_cut_around_its_true_column() {
    let errors = Project::new(&format!("{{task: {}, nmae: x}}", "漢".repeat(5000))).diagnostics();
    let error = errors.iter().next().unwrap();
    assert_eq!(error.snippet, Some(format!("…{}, nmae: x}}", "漢".repeat(90))));
    assert!(errors.to_string().contains("volery.yaml:1:5010"));
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let keys: String = (0..2000).map(|n| format!("x{n}: 1\n")).collect();
    let shown = Project::new(&keys).diagnostics().to_string();
    assert_eq!(shown.matches("error: ").count(), 50);
    assert!(shown.ends_with("… and 1950 more"));
}

#[test]
fn damaged_files_give_errors_and_never_a_panic() {
    let sound: Vec<char> = crate::render::EVERYTHING.chars().collect();
    let junk: Vec<char> = "\n\t :-#&*!|>'\"%@`{}[],$?\\漢\u{0}".chars().collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut project = Project::empty();
    let mut refused = 0;
    for _ in 0..300 {
        let mut text = sound.clone();
        for _ in 0..3 {
            let at = random.usize(..text.len() - 3);
            text.splice(at..at + random.usize(..3), random.choice(junk.iter().copied()));
        }
        project = project.file("volery.yaml", String::from_iter(text));
        if let Err(errors) = project.load_from(None, "") {
            assert!(errors.iter().all(|error| error.file.is_some()), "{errors}");
            assert!(errors.to_string().starts_with("error: "));
            refused += 1;
        }
    }
    assert!(refused > 200);
}
