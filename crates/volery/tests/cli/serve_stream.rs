//! The event stream of `volery serve`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpStream;

use reqwest::Method;
use reqwest::blocking::{RequestBuilder, Response};
use rustix::process::Signal;
use serde_json::{Value, json};
use volery_testkit::text_event;

use crate::harness::*;
use crate::served::{Served, body};

const PATH: &str = "/api/projects/team/stream";

pub struct Stream {
    lines: Lines<BufReader<Response>>,
    /// The id of each frame that had one.
    ids: Vec<u64>,
}

impl Stream {
    fn open(request: RequestBuilder) -> Self {
        let response = request.send().unwrap().error_for_status().unwrap();
        Self { lines: BufReader::new(response).lines(), ids: Vec::new() }
    }

    /// From the first event on.
    pub fn of(served: &Served) -> Self {
        Self::open(served.request(Method::GET, &format!("{PATH}?after=0&deltas=true")))
    }

    fn next(&mut self) -> Option<(String, Value)> {
        let (mut name, mut data, mut id) = (String::new(), None, None);
        loop {
            match self.lines.next()?.ok()?.split_once(": ") {
                Some(("event", text)) => name = text.into(),
                Some(("data", text)) => data = Some(serde_json::from_str(text).unwrap()),
                Some(("id", text)) => id = Some(text.parse::<u64>().unwrap()),
                _ if let Some(data) = data.take() => {
                    self.ids.extend(id);
                    return Some((name, data));
                }
                _ => {}
            }
        }
    }

    /// The data of the next frame of this name.
    #[track_caller]
    pub fn until(&mut self, name: &str) -> Value {
        let found = std::iter::from_fn(|| self.next()).find(|(own, _)| own == name);
        found.unwrap_or_else(|| panic!("the stream ended before {name}")).1
    }

    pub fn drain(&mut self) {
        while self.next().is_some() {}
    }
}

#[test]
fn it_resumes_with_no_gap_or_repeat_across_a_restart_and_changes_of_host() {
    let project = Project::new(SOLO);
    let run = project.spawn(&["run"]);
    let first = project.server.next();
    let served = project.serve_with(&["--port", "0"]);
    let mut stream = Stream::of(&served);
    first.say("One.");
    run.exits(0);
    stream.until("host.stopped");
    stream.until("host.started");
    project.exits(0, &["send", "solo", "Two?"]);
    let _cut_off = project.server.next();
    let message = stream.until("message.created");
    assert_eq!(
        (&message["type"], &message["seq"]),
        (&"message.created".into(), &(*stream.ids.last().unwrap()).into())
    );
    served.process.kill();

    let senders = (0..4).map(|_| project.spawn(&["send", "solo", "Meanwhile."]));
    senders.collect::<Vec<_>>().into_iter().for_each(|sender| drop(sender.exits(0)));
    let served = project.serve_with(&["--port", "0"]);
    // More than the server reads at a time.
    let read = |number| ("file_read", json!({"path": format!("{number}.txt")}));
    for round in 0..8 {
        project.server.next().calls((0..30).map(|call| read(round * 30 + call)));
    }
    let _last = project.server.next();
    project.exits(0, &["stop"]);
    let resumed = served.request(Method::GET, &format!("{PATH}?after=0"));
    let mut rest = Stream::open(resumed.header("last-event-id", *stream.ids.last().unwrap()));
    rest.until("activation.cancelled");
    assert!(rest.ids.len() > 200, "{}", rest.ids.len());
    let ids = [stream.ids, rest.ids].concat();
    assert_eq!(ids, (1..=ids.len() as u64).collect::<Vec<_>>());

    let from = |id| served.request(Method::GET, PATH).header("last-event-id", id);
    has(&body(from("wren"), 400), "not a number");
    has(&body(from("99999"), 409), "after=0");
}

#[test]
fn replies_stream_in_from_a_host_in_another_process() {
    let project = Project::new(SOLO);
    let _run = project.spawn(&["run"]);
    let mut request = project.server.next();
    let served = project.serve_with(&["--port", "0"]);
    let mut stream = Stream::of(&served);
    request.begin([text_event("Wre")]);
    assert_eq!(stream.until("delta")["text"], "Wre");
}

#[test]
fn a_client_that_never_reads_holds_up_no_agent_no_other_client_and_no_shutdown() {
    let project = Project::new(SOLO);
    let served = project.serve();
    let address = served.url.strip_prefix("http://").unwrap();
    let mut deaf = TcpStream::connect(address).unwrap();
    let head = format!("Host: {address}\r\nAuthorization: Bearer {}", served.token);
    write!(deaf, "GET {PATH}?deltas=true HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    deaf.peek(&mut [0]).unwrap();

    project.exits(0, &["start"]);
    project.exits(0, &["send", "solo", "Sing."]);
    // More than the sockets' buffers hold. The reply is cut off, so that none of it is stored.
    let mut request = project.server.next();
    let mut listener = Stream::of(&served);
    request.begin((0..96).map(|_| text_event(&"chirp ".repeat(12_000))));
    (0..96).for_each(|_| drop(listener.until("delta")));
    project.exits(0, &["send", "solo", "Enough.", "--priority", "P0"]);
    project.server.next().say("Done.");
    listener.until("activation.completed");
    served.process.signal(Signal::TERM);
    served.process.exits(0);
}
