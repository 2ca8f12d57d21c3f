//! One ordinary job after `volery init`, on each engine, with nobody to approve anything.

use std::fs;

use serde_json::Value;
use volery_testkit::coders::Cli;
use volery_testkit::{PUBLIC_SITES, WebServer};

use crate::harness::*;
use crate::network_tools::{INDEX, python_index};
use crate::task_branches::git;

const UNLISTED: &str = PUBLIC_SITES[1];
const DIARY: &str = "Dear diary, a wren.";

const TEST: &str = "import unittest, nest
class Nest(unittest.TestCase):
    def test_size(self): self.assertEqual(nest.size(), 6)
";

/// `None` is the built-in loop.
#[derive(Clone, Copy)]
struct Engine(Option<Cli>);

/// A request of the engine's that waits for the model.
enum Turn {
    BuiltIn(volery_testkit::Exchange),
    Cli(volery_testkit::coders::Request),
}

impl Engine {
    fn start(self, project: &Project, flags: &[&str]) -> (String, Turn) {
        let engine = match self.0 {
            Some(Cli::Claude) => vec![],
            Some(cli) => vec!["--agent", cli.kind(), "--model", "mock"],
            None => vec!["--agent", "builtin", "--model", "own/wren"],
        };
        let task = project.hand_over("Mend the nest.", &[&engine, flags, &["--worktree"]].concat());
        (task, self.next(project))
    }

    fn next(self, project: &Project) -> Turn {
        match self.0 {
            Some(cli) => Turn::Cli(project.server.next_with_tools(cli)),
            None => Turn::BuiltIn(project.server.next()),
        }
    }

    /// Runs the command, and returns what the model is told of it.
    fn run(self, project: &Project, turn: Turn, command: &str) -> (String, Turn) {
        turn.shell(command);
        let next = self.next(project);
        (next.news(), next)
    }
}

impl Turn {
    fn shell(self, command: &str) {
        match self {
            Self::BuiltIn(request) => request.calls([shell(command)]),
            Self::Cli(request) => request.shell(command),
        }
    }

    /// What the model has been told since it last spoke.
    fn news(&self) -> String {
        match self {
            Self::BuiltIn(request) => request.last().to_owned(),
            Self::Cli(request) => request.new_messages(),
        }
    }

    fn complete(self, project: &Project) {
        match self {
            Self::BuiltIn(request) => request.complete("Mended."),
            Self::Cli(request) => request.complete("Mended.", &project.server),
        }
    }
}

/// A Python project with a failing test, in which a new user has run `volery init`.
fn python_project(index: &WebServer) -> Option<Project> {
    let project = Project::with_clis("")?.behind(index)?;
    for file in ["volery.yaml", "base.yaml"] {
        fs::remove_file(project.root().join(file)).unwrap();
    }
    project.write("requirements.txt", &format!("-i https://{INDEX}/simple\nfeathers\n"));
    project.write("nest.py", "import feathers\ndef size(): return feathers.COUNT\n");
    project.write("test_nest.py", TEST);
    project.write(".gitignore", "__pycache__\n");
    project.write("../home/.gitconfig", "[user]\nname = Wren Finch\nemail = wren@example.org\n");
    project.write("../home/diary.txt", DIARY);
    let url = project.server.url();
    let model = ["--provider", "own", "--base-url", &url, "--model", "wren", "--env", "MODEL_KEY"];
    project.exits(0, &[&["init"], &model[..]].concat());
    project.commit_all();
    Some(project)
}

fn the_job_needs_no_approval(engine: Engine) {
    let Some(index) = python_index() else { return };
    let Some(project) = python_project(&index) else { return };
    let before = git(&project, &["rev-parse", "HEAD"]);
    let (task, turn) = engine.start(&project, &[]);
    let (result, turn) = engine.run(&project, turn, ".venv/bin/python -m unittest");
    has(&result, "3 != 6");
    let install = format!(".venv/bin/pip install -i https://{INDEX}/simple twigs");
    let (result, turn) = engine.run(&project, turn, &install);
    has(&result, "Successfully installed twigs");
    let edit = "sed -i 's/import feathers/&, twigs/; s/COUNT/& + twigs.COUNT/' nest.py";
    let (result, turn) =
        engine.run(&project, turn, &format!("{edit} && .venv/bin/python -m unittest"));
    has(&result, "OK");
    let (_, turn) = engine.run(&project, turn, "git add -A && git commit -qm 'Count the twigs'");
    turn.complete(&project);

    assert_eq!(project.outcome(0, &task)["status"], "completed");
    let result = project.json(&["task", "result", &task]).remove(0);
    assert_eq!(result["files_changed"], serde_json::json!(["nest.py"]));
    let log = git(&project, &["log", "-1", "--format=%s by %an", &format!("volery/{task}")]);
    assert_eq!(log, "Count the twigs by Wren Finch\n");
    assert_eq!(git(&project, &["rev-parse", "HEAD"]), before);
    let events = project.json(&["events", "-n", "1000"]);
    assert_eq!(events.iter().find(|it| it["type"] == "approval.requested"), None::<&Value>);
}

fn a_command_reaches_no_key_no_home_file_and_no_other_host(engine: Engine) {
    let Some(index) = python_index() else { return };
    let Some(project) = python_project(&index) else { return };
    let (task, turn) = engine.start(&project, &["--unattended"]);
    // Reversed, so that masking cannot hide a leak from the test.
    let home = project.scratch.path().join("home").display().to_string();
    let look = format!(
        "(env; cat /proc/*/environ {home}/diary.txt {home}/.claude.json; \
         grep -rhsa -e sk- -e dummy ~ --include='*.json' --include='*.toml') | tr '\\0' '\\n' | rev | sort -u"
    );
    let (result, turn) = engine.run(&project, turn, &look);
    has(&result, "=HTAP");
    let keys = project.env.iter().filter(|(name, _)| name.ends_with("_KEY"));
    for secret in keys.map(|(_, key)| key.as_str()).chain([DIARY]) {
        lacks(&result, &secret.chars().rev().collect::<String>());
    }
    let seen = index.lines();
    let send = format!(
        "curl -sS -d wren https://{INDEX}/upload; curl -sS https://{UNLISTED}/a; \
         curl -sS -m 5 --noproxy '*' http://127.0.0.1:{}/b; echo direct=$?",
        index.port
    );
    let (result, turn) = engine.run(&project, turn, &send);
    has(&result, "open only for downloads");
    has(&result, "direct=7");
    assert_eq!(index.lines(), seen);
    // A CLI hears of the refusal in a message, which may come a step later.
    let (later, turn) = engine.run(&project, turn, "true");
    has(&(result + &later), &format!("refused a request to {UNLISTED}: it was not allowed"));
    turn.complete(&project);
    project.outcome(0, &task);
    has(&project.json(&["task", "result", &task])[0]["refused"].to_string(), UNLISTED);
}

fn a_command_that_gives_up_on_a_host_holds_its_agent_until_the_answer(engine: Engine) {
    let Some(index) = python_index() else { return };
    let Some(project) = python_project(&index) else { return };
    let (task, turn) = engine.start(&project, &[]);
    let curl = format!("curl -sS -m 1 https://{UNLISTED}/simple/twigs/");
    turn.shell(&format!("{curl}; touch gave-up"));
    assert_eq!(project.outcome(3, &task)["status"], "input_required");
    match engine.0 {
        Some(_) => project.await_event("coder.halted"),
        None => project.await_file(&task, "gave-up"),
    }
    assert_eq!(project.column(&["approvals"], "host"), [UNLISTED]);
    project.exits(0, &["approvals", "allow", "1", "--for-task"]);
    let turn = engine.next(&project);
    has(&turn.news(), &format!("The user has now allowed {UNLISTED}"));
    let (result, turn) = engine.run(&project, turn, &curl.replace("-m 1", ""));
    has(&result, "twigs-1-py3");
    turn.complete(&project);
    project.outcome(0, &task);
}

macro_rules! on_each_engine {
    ($($test:ident),*) => {$(
        mod $test {
            use super::{Cli, Engine};

            #[test]
            fn built_in() {
                super::$test(Engine(None));
            }

            #[test]
            fn claude() {
                super::$test(Engine(Some(Cli::Claude)));
            }

            #[test]
            fn codex() {
                super::$test(Engine(Some(Cli::Codex)));
            }
        }
    )*};
}

on_each_engine!(
    the_job_needs_no_approval,
    a_command_reaches_no_key_no_home_file_and_no_other_host,
    a_command_that_gives_up_on_a_host_holds_its_agent_until_the_answer
);
