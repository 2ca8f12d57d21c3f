//! A model that plays any number of workers and reviewers, on any engine, by what their prompts say.
//!
//! A worker runs the latest `DO<<command>>` that it was told, and reports. When its work comes back
//! it keeps both sides of every conflict, and runs `MEND<<command>>` if it has one. An engine that
//! takes over runs `STRONG<<command>>`. It reports `SAY<<type>>`, or else `completed`. A reviewer asks
//! for changes while a file holds the word `TYPO`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use volery_testkit::coders::Request;
use volery_testkit::{Exchange, ModelServer};

use crate::harness::*;
use crate::task_branches::git;

pub const BUILT_IN: &str = "submit: { agent: builtin, model: main }";

const KEEP_BOTH: &str = "git grep -lE '^<{7} ' | xargs -r sed -i -E '/^(<{7}|={7}|>{7})( |$)/d'";
const SENT_BACK: &str = "your task is not complete";

/// What the model was told anew in each request.
#[derive(Clone, Default)]
pub struct Heard(Arc<Mutex<Vec<String>>>);

impl Heard {
    /// The number of requests whose news holds all of these.
    pub fn count(&self, parts: &[&str]) -> usize {
        let all = self.0.lock().unwrap();
        all.iter().filter(|news| parts.iter().all(|part| news.contains(part))).count()
    }
}

enum Step {
    Run(String),
    Report(Value),
    Stop,
}

/// The last such instruction, and where it stands.
fn instruction<'a>(text: &'a str, word: &str) -> Option<(usize, &'a str)> {
    let (before, rest) = text.rsplit_once(&format!("{word}<<"))?;
    Some((before.len(), rest.split_once(" >>;").or(rest.split_once(">>;"))?.0))
}

fn next_step(all: &str, news: &str) -> Step {
    let is_review = all.contains("Review the work on the task");
    let takes_over = all.contains("# You take over");
    let is_sent_back = news.contains(SENT_BACK);
    if !is_sent_back && !news.contains("DO<<") {
        if ["End your turn now.", "end your turn"].iter().any(|it| news.contains(it)) {
            return Step::Stop;
        }
        if news.contains("ran-2") && is_review {
            let verdict = if news.contains("found-2") { "request_changes" } else { "approve" };
            let message = if news.contains("found-2") { "There is a typo." } else { "Good." };
            return Step::Report(
                json!({"type": "completed", "message": message, "verdict": verdict}),
            );
        }
        if news.contains("ran-2") {
            let kind =
                instruction(all, "SAY").filter(|_| !takes_over).map_or("completed", |it| it.1);
            return Step::Report(json!({"type": kind, "message": "I made the change."}));
        }
    }
    let told = instruction(all, if takes_over { "STRONG" } else { "DO" });
    let command = match (told, all.rfind(SENT_BACK)) {
        _ if is_review => "git grep -q TYPO -- '*.txt' && echo found-$((1+1))".into(),
        (Some((at, command)), back) if back < Some(at) => command.into(),
        _ if let Some((_, command)) = instruction(all, "BOTCH") => command.into(),
        _ => format!("{KEEP_BOTH}; {}", instruction(all, "MEND").map_or("true", |it| it.1)),
    };
    Step::Run(format!("{command}; echo ran-$((1+1))"))
}

pub fn server() -> (ModelServer, Heard) {
    let heard = Heard::default();
    let log = heard.clone();
    let server = ModelServer::with(move |exchange| {
        answer(exchange, &log);
        None
    });
    (server, heard)
}

fn answer(exchange: Exchange, heard: &Heard) {
    if exchange.body.is_null() || exchange.path.contains("count_tokens") {
        return exchange.status(404, "", "");
    }
    if exchange.cli().is_none() {
        let news = exchange.new_messages().join("\n");
        heard.0.lock().unwrap().push(news.clone());
        return match next_step(&exchange.texts("user").join("\n"), &news) {
            Step::Run(command) => exchange.calls([shell(&command)]),
            Step::Report(report) => exchange.call("report_task_event", report),
            Step::Stop => exchange.say("Bye."),
        };
    }
    let request = Request(exchange);
    if request.0.body["tools"].as_array().is_none_or(Vec::is_empty) {
        return request.say("ok");
    }
    let news = request.new_messages();
    heard.0.lock().unwrap().push(news.clone());
    match next_step(&request.text(), &news) {
        Step::Run(command) => request.shell(&command),
        Step::Report(report) => request.volery("report_task_event", report),
        Step::Stop => request.say("Bye."),
    }
}

/// An instruction for the model, such as `order("DO", "touch a")`.
pub fn order(word: &str, command: &str) -> String {
    format!(" {word}<<{command} >>;")
}

/// A repository whose check, `sh check.sh`, fails while a file holds `BUG`, or while both `left` and
/// `right` exist. Its tasks run on the built-in loop. `None` is a skip.
pub fn workshop(yaml: &str) -> Option<(Project, Heard)> {
    volery_testkit::program("git")?;
    let (server, heard) = server();
    let project = Project::served_by(server, &format!("{BUILT_IN}\n{yaml}"));
    project.write("check.sh", "! grep -n BUG *.txt && ! ls left right 2>/dev/null\n");
    project.write("birds.txt", "crow\n");
    project.write("CHANGES.txt", "Changes\n");
    project.write(".gitignore", "backlog.*\n*.log\n");
    project.commit_all();
    Some((project, heard))
}

/// The subjects of the commits that the branch has and `HEAD` lacks, oldest first.
pub fn subjects(project: &Project, branch: &str) -> Vec<String> {
    let log = git(project, &["log", "--reverse", "--format=%s", &format!("HEAD..{branch}")]);
    log.lines().map(String::from).collect()
}

pub fn events(project: &Project, kind: &str) -> Vec<Value> {
    let mut all = project.json(&["events", "-n", "1000000"]);
    all.retain(|event| event["type"] == kind);
    all
}
