//! Conversations that outgrow the window. The model server checks each request for split rounds.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use volery_testkit::{Exchange, ModelServer, call_event, text_event};

use crate::harness::*;

const WORDS: &str = "Never count a heron twice, 请注意.";

fn team(window: u32, agent: &str) -> String {
    format!(
        "agents: {{ solo: {{ prompt: Count with care., workspace: project, tools: [file.read], {agent} }} }}
limits: {{ tokens: 0 }}
backend: {{ runner: {{ models: {{ presets: {{ main: {{ contextLimit: {window} }} }} }} }} }}"
    )
}

fn is_summary(request: &Exchange) -> bool {
    request.body.get("tools").is_none()
}

fn tokens(request: &Exchange) -> usize {
    request.body.to_string().len() / 4
}

/// Answers with a true count of the input.
fn answer(request: Exchange, said: Value) {
    let usage = json!({"prompt_tokens": tokens(&request), "completion_tokens": 10});
    request.events([
        said,
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}),
    ]);
}

fn read(path: &str, offset: usize, limit: usize) -> Value {
    let arguments = json!({"path": path, "offset": offset, "limit": limit}).to_string();
    call_event(
        json!({"index": 0, "id": format!("c{offset}"), "function": {"name": "file_read", "arguments": arguments}}),
    )
}

fn overflow(request: Exchange, message: &str) {
    request.status(
        400,
        "",
        &json!({"error": {"code": "context_length_exceeded", "message": message}}).to_string(),
    );
}

/// A model with a hard window, which reads a file line by line and notes what it was shown.
#[derive(Default)]
struct Reader {
    steps: usize,
    summaries: usize,
    overflows: usize,
    largest: usize,
    /// Each line that a summary was asked to cover, or that the last request held.
    covered: String,
    previous: Option<Value>,
    faults: Vec<String>,
}

impl Reader {
    fn serve(
        window: usize,
        steps: usize,
        summary: String,
        yaml: &str,
    ) -> (Project, Arc<Mutex<Self>>) {
        let state = Arc::new(Mutex::new(Self::default()));
        let shared = state.clone();
        let server = ModelServer::with(move |request| {
            request.check();
            shared.lock().unwrap().answer(request, window, steps, &summary);
            None
        });
        let project = Project::served_by(server, yaml);
        project.write(
            "birds.txt",
            &(1..=steps)
                .map(|line| format!("bird {line}; {}\n", "seen on the marsh ".repeat(12)))
                .collect::<String>(),
        );
        (project, state)
    }

    fn answer(&mut self, request: Exchange, window: usize, steps: usize, summary: &str) {
        if tokens(&request) > window {
            self.overflows += 1;
            return overflow(request, "The request is too long.");
        }
        self.largest = self.largest.max(tokens(&request));
        if is_summary(&request) {
            (self.summaries, self.previous) = (self.summaries + 1, None);
            self.covered += request.last();
            return answer(request, text_event(summary));
        }
        let mut expect = |holds: bool, what: &str| {
            self.faults.extend((!holds).then(|| format!("step {}: {what}", self.steps)))
        };
        expect(
            request.system().contains("Count the birds.")
                && request.system().contains("Count with care."),
            "task or prompt lost",
        );
        expect(request.texts("user")[0].contains(WORDS), "the user's words are lost");
        expect(
            self.steps == 0 || request.last().contains(&format!("bird {};", self.steps)),
            "the newest result is lost",
        );
        if let Some(previous) = self.previous.replace(request.body.clone()) {
            let is_prefix =
                request.messages().starts_with(previous["messages"].as_array().unwrap());
            expect(is_prefix && request.body["tools"] == previous["tools"], "the prefix changed");
        }
        if self.steps == steps {
            self.covered += &request.texts("tool").concat();
            return answer(request, text_event("Counted."));
        }
        self.steps += 1;
        answer(request, read("birds.txt", self.steps, 1));
    }
}

#[test]
fn pitfall_8_two_thousand_steps_in_a_16k_window_keep_the_task_and_whole_rounds() {
    let (project, reader) = Reader::serve(16_000, 2000, "I am counting.".into(), &team(16_000, ""));
    assert_eq!(project.exits(0, &["run", "-m", WORDS]).stdout, "Counted.\n");
    let reader = reader.lock().unwrap();
    assert_eq!((&reader.faults[..], reader.overflows), (&[][..], 0));
    assert!(
        (12_000..=13_000).contains(&reader.largest),
        "the largest request had {} tokens",
        reader.largest
    );
    assert!((15..=40).contains(&reader.summaries), "{} summaries", reader.summaries);
    let covered: Vec<&str> =
        reader.covered.split(": bird ").skip(1).filter_map(|rest| rest.split(';').next()).collect();
    assert!(
        covered.into_iter().eq((1..=2000).map(|line| line.to_string())),
        "each round is summarised once, or still there"
    );

    let roles = project.column(&["history", "solo"], "role");
    let count = |role: &str| roles.iter().filter(|entry| *entry == role).count();
    assert_eq!(
        [count("tool_result"), count("summary")],
        [2000, reader.summaries],
        "the record is whole"
    );
}

#[test]
fn summarize_at_takes_a_share_a_count_or_0() {
    for (setting, largest) in [("25%", 3700..=4100), ("2500", 2200..=2600), ("0", 7000..=16_000)] {
        let (project, reader) = Reader::serve(
            16_000,
            60,
            "Counting.".into(),
            &team(16_000, &format!("summarize_at: {setting}")),
        );
        project.exits(0, &["run", "-m", WORDS]);
        let reader = reader.lock().unwrap();
        assert!(
            largest.contains(&reader.largest) && reader.faults.is_empty(),
            "{setting}: {} {:?}",
            reader.largest,
            reader.faults
        );
    }
}

#[test]
fn an_overflow_teaches_a_window_that_the_configuration_does_not_know() {
    let (project, reader) = Reader::serve(6000, 200, "Counting.".into(), &team(260_000, ""));
    has(&project.exits(0, &["run", "-m", WORDS]).stderr, "shrinks its request");
    let reader = reader.lock().unwrap();
    assert_eq!((&reader.faults[..], reader.overflows), (&[][..], 1));
}

#[test]
fn pitfall_15_a_summary_that_is_huge_or_missing_still_shrinks_the_request() {
    for summary in ["Birds. ".repeat(20_000), String::new()] {
        let (project, reader) = Reader::serve(8000, 120, summary, &team(8000, ""));
        project.exits(0, &["run", "-m", WORDS]);
        let reader = reader.lock().unwrap();
        assert_eq!((&reader.faults[..], reader.overflows), (&[][..], 0));
        assert!(reader.summaries < 12, "{} summaries", reader.summaries);
    }
}

#[test]
fn pitfall_15_a_request_that_never_fits_fails_after_a_few_tries() {
    let server = ModelServer::with(|request| {
        match request.texts("tool").len() {
            _ if is_summary(&request) => answer(request, text_event("Little so far.")),
            0 if !request.last().contains("summarised") => {
                answer(request, read("volery.yaml", 1, 9))
            }
            _ => overflow(request, "The request is too long."),
        }
        None
    });
    let project = Project::served_by(server, &team(16_000, ""));
    has(&project.exits(1, &["run"]).stderr, "still too large after 4 tries at shrinking it");
    assert!(
        project
            .column(&["events"], "type")
            .iter()
            .filter(|kind| *kind == "model.requested")
            .count()
            <= 10
    );
}

#[test]
fn pitfall_15_one_result_larger_than_the_window_is_trimmed_and_its_record_is_not() {
    let project = Project::new(&team(8000, ""));
    project.write(
        "long.txt",
        &(1..=1500).map(|line| format!("line {line} of 漢字\n")).collect::<String>(),
    );
    let run = project.spawn(&["run"]);
    answer(project.server.next(), read("long.txt", 1, 2000));
    let request = project.server.next();
    assert!(tokens(&request) + request.body["max_tokens"].as_u64().unwrap() as usize <= 8000);
    for part in ["line 1 of", "left out here", "line 1500 of"] {
        has(request.last(), part);
    }
    request.say("Done.");
    has(&run.exits(0).stderr, "too long for main");
    has(&project.exits(0, &["history", "solo"]).stdout, "line 750 of");
}

#[test]
fn a_kill_during_or_after_a_summary_changes_nothing() {
    let project = Project::new(&team(16_000, "summarize_at: 1500"));
    project.write("birds.txt", &"a bird seen on the marsh\n".repeat(400));
    let mut run = project.spawn(&["run", "-m", WORDS]);
    let mut request = project.server.next();
    while !is_summary(&request) {
        let offset = request.messages().len();
        answer(request, read("birds.txt", offset, 60));
        request = project.server.next();
    }
    for next in [Some("I saw many."), None] {
        run.kill();
        run = project.spawn(&["run"]);
        let again = project.server.next();
        assert_eq!(again.body, request.body);
        if let Some(summary) = next {
            answer(again, text_event(summary));
            request = project.server.next();
            has(
                request.texts("user")[0],
                &format!("{WORDS}\n</message>\n\n<summary>\nI saw many."),
            );
        }
    }
}

#[test]
fn a_short_message_between_two_that_are_too_long_stays_whole() {
    let project = Project::new(&team(16_000, ""));
    project.exits(0, &["init", "volery.yaml"]);
    for text in [&"log line\n".repeat(3500), WORDS, &"other line\n".repeat(3000)] {
        project.exits(0, &["send", "solo", text]);
    }
    let _run = project.spawn(&["run"]);
    let request = project.server.next();
    has(request.last(), WORDS);
    assert!(tokens(&request) < 16_000);
}

#[test]
fn a_model_that_declines_to_summarise_does_not_stop_its_agent() {
    let project = Project::new(&team(16_000, "summarize_at: 1500"));
    project.write("birds.txt", &"a bird seen on the marsh\n".repeat(400));
    let run = project.spawn(&["run"]);
    let mut request = project.server.next();
    while !is_summary(&request) {
        let offset = request.messages().len();
        answer(request, read("birds.txt", offset, 60));
        request = project.server.next();
    }
    request.events([volery_testkit::finish_event("content_filter")]);
    answer(project.server.next(), text_event("Done."));
    has(&run.exits(0).stderr, "keeps only an excerpt");
}

#[test]
fn a_long_message_that_no_summary_can_remove_is_not_summarised_at_every_step() {
    let (project, reader) =
        Reader::serve(260_000, 30, "Counting.".into(), &team(260_000, "summarize_at: 3000"));
    project.exits(0, &["run", "-m", &format!("{WORDS} {}", "Mind the reeds. ".repeat(1200))]);
    assert!(reader.lock().unwrap().summaries <= 3);
}
