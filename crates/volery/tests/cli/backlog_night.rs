//! A night's backlog on Click's source, with the real Claude Code, the real Codex and the built-in loop.

use rustix::process::Signal;
use serde_json::{Map, Value, json};
use volery_testkit::{coders, python_with};

use crate::backlog::{RUN, assert_only_checked_moves, doing, item, on_night, write};
use crate::delegating::ending;
use crate::harness::*;
use crate::task_branches::git;
use crate::workers::*;

const ENGINES: [&str; 3] = ["claude-code", "codex", "builtin"];
const DIAMONDS: usize = 6;
const NOTES: usize = 2;

const FIRST_TEST: &str = "import unittest, click
from click.testing import CliRunner
class Hello(unittest.TestCase):
    def test_echo(self):
        hello = click.command()(lambda: click.echo('Hello'))
        self.assertEqual(CliRunner().invoke(hello).output, 'Hello\\n')
";

fn click_project() -> Option<Project> {
    let python = python_with(&["click"])?;
    let mut project =
        Project::served_by(server().0, "limits: { concurrent_activations: 4, usd: 0 }");
    let env = coders::set_up(&project.scratch.path().join("home"), &project.server)?;
    project.env.extend(env.into_iter().map(|(name, value)| (&*name.leak(), value)));
    let copy = "import click, shutil; shutil.copytree(click.__path__[0], 'click')";
    Process::spawn(&mut project.command_of(python, &["-c", copy])).exits(0);
    project.write("test_hello.py", FIRST_TEST);
    project.write("CHANGES.txt", "Changes\n");
    project.write(".gitignore", "backlog.yaml\n__pycache__\nsed??????\n");
    project.commit_all();
    write(
        &project,
        json!({"checks": ["python3 -m unittest -q"], "defaults": {"tries": 2}, "tasks": tasks()}),
    );
    Some(project)
}

/// Adds `click.NAME.VALUE`, and a test that imports it. It can be run twice, as after a kill.
fn module(name: &str, code: &str) -> String {
    format!(
        "echo '{code}' > click/{name}.py; echo 'from click.{name} import VALUE' > test_{name}.py"
    )
}

fn note(name: &str) -> String {
    format!("grep -qx {name} CHANGES.txt || echo {name} >> CHANGES.txt")
}

fn tasks() -> Map<String, Value> {
    let mut tasks = Map::new();
    let mut add = |name: &str, after: &[String], objective: String| {
        let mut task =
            json!({"objective": objective, "after": after, "agent": ENGINES[tasks.len() % 3]});
        if task["agent"] == "builtin" {
            task["model"] = json!("main");
        }
        tasks.insert(name.into(), task);
    };
    for number in 0..DIAMONDS {
        let [base, left, right, top] =
            ["base", "left", "right", "top"].map(|it| format!("{it}{number}"));
        add(
            &base,
            &[],
            doing(
                &format!("Add {base}"),
                &format!("{}; {}", module(&base, "VALUE = 1"), note(&base)),
            ),
        );
        for side in [&left, &right] {
            let code = format!("from .{base} import VALUE");
            add(
                side,
                std::slice::from_ref(&base),
                doing(&format!("Add {side}"), &module(side, &code)),
            );
        }
        let code = format!("from . import {left}, {right}; VALUE = {left}.VALUE + {right}.VALUE");
        add(&top, &[left, right], doing(&format!("Add {top}"), &module(&top, &code)));
    }
    for name in (0..NOTES).map(|number| format!("note{number}")) {
        add(&name, &[], doing(&format!("Add {name}"), &note(&name)));
    }
    let rename = "git grep -l measure_table | xargs -r sed -i s/measure_table/table_widths/g";
    add("rename", &[], doing("Add rename", rename) + &order("MEND", rename));
    let uses_old_name = module("widths", "from .formatting import measure_table as VALUE");
    add("widths", &[], doing("Add widths", &uses_old_name) + &order("MEND", rename));
    add(
        "hopeless",
        &[],
        doing(
            "Add hopeless",
            "sed -i s/Hello/Goodbye/2 test_hello.py; echo 'raise SystemError' > test_never.py",
        ),
    );
    add("held", &["hopeless".into()], doing("Add held", "touch held"));
    assert_eq!(tasks.len(), 30);
    tasks
}

fn assert_all_that_can_land_has_once(project: &Project, account: &Value) {
    assert_eq!(account["counts"], json!({"landed": 28, "failed": 1, "held_up": 1}), "{account:#}");
    has(item(account, "hopeless")["why"].as_str().unwrap(), "SystemError");
    let mut wanted: Vec<_> = tasks().keys().map(|name| format!("Add {name}")).collect();
    wanted.retain(|it| !["Add hopeless", "Add held"].contains(&it.as_str()));
    let mut landed = subjects(project, "night");
    wanted.sort();
    landed.sort();
    assert_eq!(landed, wanted);
    assert_eq!(on_night(project, "CHANGES.txt").lines().count(), 1 + DIAMONDS + NOTES);
    has(&on_night(project, "click/widths.py"), "table_widths");
    assert_only_checked_moves(project);
    assert_eq!(git(project, &["status", "--short"]), "");

    git(project, &["merge", "-q", "--ff-only", "night"]);
    Process::spawn(&mut project.command_of("python3".into(), &["-m", "unittest", "-q"])).exits(0);
}

#[test]
fn thirty_tasks_on_three_engines_land_once_each() {
    let Some(project) = click_project() else { return };
    let account = ending(&project, 1, &RUN);
    assert_all_that_can_land_has_once(&project, &account);
    assert!(!events(&project, "merge.returned").is_empty());
}

#[test]
fn they_do_so_through_kills_at_random_moments_also_in_the_queue() {
    let Some(project) = click_project() else { return };
    let seed = std::env::var("VOLERY_KILL_SEED").map_or(18, |it| it.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let moments = [
        "merge.queued",
        "merge.checked",
        "merge.queued",
        "merge.landed",
        "merge.returned",
        "tool.",
        "task.checked",
        "task.reported",
        "worktree.created",
    ];
    let mut kills_in_queue = 0;
    project.exits(0, &[&RUN[..], &["--detach"]].concat());
    while events(&project, "merge.landed").len() < 22 {
        let mut log = project.spawn(&["events", "--follow", "--json", "-n", "0"]);
        // Whichever comes first of two kinds, of which the first comes until all has landed.
        let kinds = [moments[rng.usize(..4)], moments[rng.usize(..moments.len())]];
        let host = project.background_hosts().remove(0).1;
        while !kinds.iter().any(|kind| log.stdout.so_far().contains(&format!("\"type\":\"{kind}")))
        {
            log.stdout.wait_for("\n");
        }
        host.end(Signal::KILL);
        let head = volery_store::Reader::open(&project.state("journal.sqlite")).unwrap().head();
        kills_in_queue += usize::from(head.unwrap().queue.batch.is_some());
        project.exits(0, &[&RUN[..], &["--detach"]].concat());
    }
    let account = ending(&project, 1, &RUN);
    assert_all_that_can_land_has_once(&project, &account);
    assert!(kills_in_queue >= 3, "{kills_in_queue}");
}
