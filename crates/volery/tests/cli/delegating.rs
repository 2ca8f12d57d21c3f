//! What the tests of tasks share. Their engine, `sh`, runs a script from its objective.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use serde_json::Value;

use crate::harness::*;

/// In a later turn it answers with all that it was told. A role's instructions come first in the
/// prompt, so the script is the line that starts with `: `.
const ENGINE: &str = r#"#!/bin/sh
prompt=$(cat)
script=$(printf '%s\n' "$prompt" | grep -m 1 '^: ')
mark=${XDG_RUNTIME_DIR:-$TMPDIR}/ran.$(printf %s "$VOLERY_AGENT_TOKEN" | cksum | tr -d ' ')
if [ -n "$script" ] && mkdir "$mark" 2>/dev/null; then eval "$script"; else printf 'told: %s\n' "$prompt"; fi
"#;

/// It has no sandbox, since its scripts play a user's hand as well as an agent's.
pub const SH: &str = "adapters: { sh: { protocol: command, command: ./engine, sandbox: false } }";

/// `yaml` has to have the adapter. Scripts find `volery` on their `PATH`.
pub fn with_engine(yaml: &str) -> Project {
    let project = Project::new(yaml);
    install(&project, "engine");
    project
}

pub fn install(project: &Project, path: &str) {
    install_script(project, path, ENGINE);
}

pub fn install_script(project: &Project, path: &str, script: &str) {
    // A file that this process has open for writing may be inherited by another test's child for a
    // moment, and could not be run then.
    let write = "mkdir -p \"$(dirname \"$2\")\" && printf %s \"$1\" > \"$2\" && chmod +x \"$2\"";
    let mut command = project.command_of("sh".into(), &["-c", write, "sh", script, path]);
    Process::spawn(&mut command).exits(0);
}

pub fn script(text: &str) -> String {
    format!(": ; {}", text.replace("volery ", concat!(env!("CARGO_BIN_EXE_volery"), " ")))
}

#[track_caller]
pub fn one(project: &Project, args: &[&str]) -> Value {
    let [only] = project.json(args).try_into().unwrap();
    only
}

/// The JSON of a command that exits so.
#[track_caller]
pub fn ending(project: &Project, code: i32, args: &[&str]) -> Value {
    serde_json::from_str(&project.exits(code, &[args, &["--json"]].concat()).stdout).unwrap()
}

#[track_caller]
pub fn give(project: &Project, text: &str, flags: &[&str]) -> String {
    let task = one(project, &[&["task", "submit", &script(text), "--agent", "sh"], flags].concat());
    task["task_id"].as_str().unwrap().into()
}

/// As `give`, and the task completes.
#[track_caller]
pub fn finish(project: &Project, text: &str, flags: &[&str]) -> String {
    let id = give(project, text, flags);
    project.exits(0, &["task", "wait", &id]);
    id
}

#[track_caller]
pub fn status(project: &Project, id: &str) -> Value {
    one(project, &["task", "status", id])
}

pub fn fed(project: &Project, args: &[&str], input: Vec<u8>) -> Process {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::thread::spawn(move || writer.write_all(&input));
    Process::spawn(project.command(args).stdin(Stdio::from(reader)))
}

/// Holds a script until the test opens it.
pub struct Gate {
    /// What the script runs in order to wait.
    pub wait: String,
    arrivals: Text,
    /// Open for reading too, so that neither end blocks in opening, and no word is lost.
    pipes: [File; 2],
}

impl Gate {
    pub fn new(project: &Project, name: &str) -> Self {
        let paths = ["in", "out"].map(|end| project.scratch.path().join(format!("{name}.{end}")));
        let pipes = paths.clone().map(|path| {
            rustix::fs::mkfifoat(rustix::fs::CWD, &path, 0o600.into()).unwrap();
            File::options().read(true).write(true).open(path).unwrap()
        });
        let wait =
            format!("echo here > {}; read word < {}", paths[0].display(), paths[1].display());
        let reader = pipes[0].try_clone().unwrap();
        Self { wait, arrivals: Text::from(|| reader), pipes }
    }

    #[track_caller]
    pub fn reached(&mut self) {
        self.arrivals.wait_for("here");
    }

    pub fn open(&mut self) {
        self.pipes[1].write_all(b"go\n").unwrap();
    }
}

pub fn read(project: &Project, path: &str) -> String {
    fs::read_to_string(project.root().join(path)).unwrap()
}
