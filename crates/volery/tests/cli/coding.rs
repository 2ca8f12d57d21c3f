//! Projects whose agents are coding CLIs, real or played by a script.

use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;
use volery_testkit::coders;

use crate::harness::*;

impl Project {
    /// With the real Claude Code and Codex on its `PATH`. `None` is a skip.
    pub fn with_clis(yaml: &str) -> Option<Self> {
        let mut project = Self::served_by(coders::server(), yaml);
        let env = coders::set_up(&project.scratch.path().join("home"), &project.server)?;
        project.env.extend(env.into_iter().map(|(name, value)| (&*name.leak(), value)));
        Some(project)
    }

    /// Makes the root a repository, with all that is in it committed.
    pub fn commit_all(&self) {
        for args in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "Start"]] {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]).args(args);
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(self.root());
            assert!(git.status().unwrap().success());
        }
    }

    /// Returns the task's id.
    #[track_caller]
    pub fn hand_over(&self, objective: &str, flags: &[&str]) -> String {
        let created = self.json(&[&["task", "submit", objective], flags].concat());
        created[0]["task_id"].as_str().unwrap().into()
    }

    /// Attaches to the task's pane. Returns the screen and the keyboard.
    pub fn attach(&self, task: &str) -> (Process, std::fs::File) {
        let mut attach = self.command(&["task", "attach", task]);
        attach.env("TERM", "xterm");
        Process::wholly_on_terminal(attach)
    }

    /// Waits for the task, checks the exit code of that, and returns its status.
    #[track_caller]
    pub fn outcome(&self, code: i32, task: &str) -> Value {
        self.exits(code, &["task", "wait", task]);
        self.json(&["task", "status", task]).remove(0)
    }

    /// Returns once such an event is in the journal.
    #[track_caller]
    pub fn await_event(&self, text: &str) {
        self.spawn(&["events", "--follow"]).stdout.wait_for(text);
    }

    pub fn kill_host(&self) {
        self.background_hosts().remove(0).1.end(rustix::process::Signal::KILL);
    }

    pub fn file(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root().join(path)).ok()
    }

    /// A named pipe outside the root, with all that any process writes to it.
    pub fn listen(&mut self, variable: &'static str) -> Text {
        let folder = self.scratch.path().to_owned();
        self.listen_in(&folder, variable)
    }

    pub fn listen_in(&mut self, folder: &std::path::Path, variable: &'static str) -> Text {
        let path = folder.join(variable);
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, 0o666.into()).unwrap();
        self.env.push((variable, path.display().to_string()));
        let pipe = File::options().read(true).write(true).open(path).unwrap();
        Text::from(|| pipe)
    }
}
