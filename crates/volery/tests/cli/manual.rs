//! Runs what the manual shows: its configuration files, and the commands of its tutorial.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};
use volery_testkit::{Exchange, SignedReply, program};

use crate::harness::{Process, Project};

struct Block {
    /// The heading that it stands under.
    section: String,
    language: String,
    /// The name with which the paragraph before it ends, as in "write `.volery/tools/kb.yaml`:".
    file: Option<String>,
    text: String,
}

fn top() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let below = |path: PathBuf| if path.is_dir() { pages(&path) } else { vec![path] };
    let files = fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path()));
    files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

fn blocks(page: &Path) -> Vec<Block> {
    let page = fs::read_to_string(page).unwrap();
    let (mut blocks, mut section, mut file) = (Vec::new(), "", None);
    for (event, range) in Parser::new(&page).into_offset_iter() {
        let source = page.get(range).unwrap().trim_end();
        match event {
            Event::Start(Tag::Heading { .. }) => (section, file) = (source, None),
            Event::End(TagEnd::Paragraph) => {
                file = source.strip_suffix("`:").and_then(|text| text.rsplit('`').next());
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => blocks.push(Block {
                section: section.into(),
                language: language.into_string(),
                file: file.take().map(String::from),
                text: source.split_once('\n').unwrap().1.trim_end_matches('`').into(),
            }),
            _ => {}
        }
    }
    blocks
}

/// With nothing in its root.
fn empty_project() -> Project {
    let project = Project::new("");
    fs::remove_dir_all(project.root()).unwrap();
    fs::create_dir(project.root()).unwrap();
    project
}

/// The files under one heading make a project. A YAML block that names no file is `volery.yaml`.
#[test]
fn every_yaml_block_passes_volery_check() {
    let (mut checked, mut faults) = (0, Vec::new());
    for page in [vec![top().join("README.md")], pages(&top().join("docs"))].concat() {
        for section in blocks(&page).chunk_by(|one, next| one.section == next.section) {
            let place = format!("{}, {}", page.display(), section[0].section);
            let mut files = BTreeMap::new();
            for Block { language, file, text, .. } in section {
                let is_yaml = ["yaml", "yml"].contains(&language.as_str());
                let Some(file) = file.as_deref().or(is_yaml.then_some("volery.yaml")) else {
                    continue;
                };
                let is_read = file == "volery.yaml"
                    || file.starts_with(".volery/")
                    || file.starts_with("backlog.")
                    || section.iter().any(|it| it.text.contains(&format!("@import({file})")));
                assert!(is_read || !is_yaml, "{place}: nothing reads {file}");
                assert!(files.insert(file, text).is_none(), "{place}: two blocks are {file}");
                checked += usize::from(is_yaml);
            }
            if files.is_empty() {
                continue;
            }
            let project = empty_project();
            files.iter().for_each(|(file, text)| project.write(file, text));
            for file in files.keys().filter(|file| file.starts_with("backlog.")) {
                let loaded =
                    volery_config::backlog::load(&project.root().join(file), &Default::default());
                faults.extend(loaded.err().map(|why| format!("{place}:\n{why}")));
            }
            if files.keys().all(|file| file.starts_with("backlog.")) {
                continue;
            }
            let ended = project.command(&["check"]).output().unwrap();
            if !ended.status.success() || !ended.stderr.is_empty() {
                faults.push(format!("{place}:\n{}", String::from_utf8_lossy(&ended.stderr)));
            }
        }
    }
    assert!(checked > 20, "only {checked} YAML blocks were found");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn call(request: Exchange, tool: &str, arguments: Value) {
    let id = format!("call_{}", request.messages().len());
    request.reply(&SignedReply {
        signature: "signed",
        text: "",
        calls: vec![(&id, tool, arguments)],
    });
}

/// Without the words that differ from run to run: times, ids and counts.
fn steady(line: &str) -> String {
    let words = line.split_whitespace().filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
    Vec::from_iter(words).join(" ")
}

#[test]
fn the_tutorial_ends_in_a_merged_change_and_shows_what_it_says() {
    let mut project = empty_project();
    // The tutorial takes another course if a coding CLI is on the `PATH`.
    let programs = project.scratch.path().join("home/.local/bin");
    fs::create_dir_all(&programs).unwrap();
    symlink(env!("CARGO_BIN_EXE_volery"), programs.join("volery")).unwrap();
    for name in ["sh", "bash", "cat", "git"] {
        let Some(found) = program(name) else { return };
        symlink(found, programs.join(name)).unwrap();
    }
    let identity = "[user]\nname = Ada\nemail = ada@example.org\n";
    fs::write(project.scratch.path().join("home/.gitconfig"), identity).unwrap();
    project.env = vec![
        ("PATH", programs.display().to_string()),
        ("VOLERY_TRUST", "0".into()),
        ("ANTHROPIC_BASE_URL", project.server.url()),
    ];

    let blocks = blocks(&top().join("docs/tutorial.md"));
    let (typed, shown): (Vec<_>, Vec<_>) = blocks.iter().partition(|it| it.language == "sh");
    let typed = typed.iter().map(|it| it.text.as_str()).filter(|it| !it.starts_with("cargo "));
    let shell = project.command_of(programs.join("sh"), &["-ec", &String::from_iter(typed)]);
    let (run, _keyboard) = Process::wholly_on_terminal(shell);

    let models = &project.server;
    call(models.next(), "file_read", json!({"path": "stats.py"}));
    let fix = "    if not numbers:\n        return 0\n    return sum";
    let patch = json!({"file_path": "stats.py", "old_string": "    return sum", "new_string": fix});
    call(models.next(), "file_patch", patch);
    let report = json!({"type": "completed", "message": "mean([]) returns 0."});
    call(models.next(), "report_task_event", report);
    call(models.next(), "file_read", json!({"path": "stats.py"}));
    let reviewer = models.next();
    assert!(reviewer.body.to_string().contains("if not numbers"), "it lacks the worker's change");
    let message = "The empty list is handled, and other inputs are unchanged.";
    let report = json!({"type": "completed", "verdict": "approve", "message": message});
    call(reviewer, "report_task_event", report);

    let screen = console::strip_ansi_codes(&run.exits(0).stderr).into_owned();
    let mut lines = screen.split(['\r', '\n']).map(steady);
    for line in shown.iter().flat_map(|it| it.text.lines()).filter(|line| *line != "…") {
        assert!(lines.any(|it| it == steady(line)), "{line:?} is not in its place in:\n{screen}");
    }
    assert!(project.file("stats/stats.py").unwrap().contains(fix));
}
