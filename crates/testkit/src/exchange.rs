//! One request to the model server, and the ways to answer it. Methods that look into a request
//! or make events are for Chat Completions, unless they go by the `Dialect`.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::dialect::is_legal;
use crate::{Dialect, PATIENCE, SignedReply, call_event, finish_event, text_event};

pub struct Exchange {
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
    /// The body as it came.
    pub bytes: Vec<u8>,
    /// The output that an answer to a coding CLI counts.
    pub output_tokens: u64,
    pub(crate) stream: TcpStream,
}

impl Exchange {
    /// `None` if the client went away first.
    pub(crate) fn read(stream: TcpStream) -> Option<Self> {
        stream.set_nodelay(true).ok()?;
        let mut reader = BufReader::new(&stream);
        let mut lines =
            reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let path = lines.next()?.split(' ').nth(1)?.to_owned();
        let header = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        let headers: HashMap<_, _> = lines.filter_map(header).collect();
        let mut body =
            vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
        reader.read_exact(&mut body).ok()?;
        Some(Self {
            path,
            headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            bytes: body,
            output_tokens: 10,
            stream,
        })
    }

    pub fn dialect(&self) -> Dialect {
        Dialect::of(&self.path)
    }

    /// Fails on what makes a real server answer 400.
    #[track_caller]
    pub fn check(&self) {
        self.dialect().check(&self.body);
        assert!(
            self.tool_names().into_iter().all(is_legal),
            "an illegal tool name: {}",
            self.body["tools"]
        );
        let (mut ids, mut open) = (HashSet::new(), Vec::new());
        for message in self.messages() {
            if message["role"] == "tool" {
                assert_eq!(open.pop(), message["tool_call_id"].as_str(), "a result out of place");
                continue;
            }
            assert_eq!(open, [""; 0], "calls with no result");
            for call in message["tool_calls"].as_array().into_iter().flatten().rev() {
                let (id, function) = (call["id"].as_str().unwrap(), &call["function"]);
                assert!(is_legal(id) && ids.insert(id), "a bad or repeated id: {call}");
                assert!(is_legal(function["name"].as_str().unwrap()), "an illegal name: {call}");
                let arguments =
                    serde_json::from_str::<Value>(function["arguments"].as_str().unwrap());
                assert!(
                    arguments.is_ok_and(|arguments| arguments.is_object()),
                    "broken arguments: {call}"
                );
                open.push(id);
            }
        }
        assert_eq!(open, [""; 0], "calls with no result");
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn system(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap_or_default()
    }

    /// The id with which the system prompt opens.
    pub fn agent(&self) -> &str {
        self.system().split('`').nth(1).unwrap_or_default()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    /// The text of each message with this role, without briefings.
    pub fn texts(&self, role: &str) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == role)
            .filter_map(without_briefing)
            .collect()
    }

    /// The text of each message since the model last spoke, without briefings.
    pub fn new_messages(&self) -> Vec<&str> {
        let known =
            self.messages().iter().rposition(|message| message["role"] == "assistant").unwrap_or(0);
        self.messages()[known + 1..].iter().filter_map(without_briefing).collect()
    }

    pub fn last(&self) -> &str {
        self.new_messages().pop().unwrap_or_default()
    }

    pub fn say(self, text: &str) {
        self.events([text_event(text), finish_event("stop")]);
    }

    /// Reports that its task is complete.
    pub fn complete(self, result: &str) {
        self.call("report_task_event", json!({"type": "completed", "message": result}));
    }

    pub fn call(self, tool: &str, arguments: Value) {
        self.calls([(tool, arguments)]);
    }

    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, Value)>) {
        let turn = self.messages().len();
        let event = |(index, (name, arguments)): (usize, (&str, Value))| {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            call_event(
                json!({"index": index, "id": format!("call_{turn}_{index}"), "type": "function", "function": function}),
            )
        };
        self.events(calls.into_iter().enumerate().map(event).chain([finish_event("tool_calls")]));
    }

    /// Answers in the request's own dialect.
    pub fn reply(mut self, reply: &SignedReply<'_>) {
        self.begin(self.dialect().events(reply));
    }

    /// A stream whose pieces reach the client one by one, however the network joins them.
    pub fn pieces<'a>(mut self, pieces: impl IntoIterator<Item = &'a [u8]>) {
        let mut response = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n".to_vec();
        for piece in pieces.into_iter().filter(|piece| !piece.is_empty()).chain([&[][..]]) {
            response.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        }
        self.write(&response);
    }

    /// A whole stream, with its closing event.
    pub fn events(mut self, events: impl IntoIterator<Item = Value>) {
        self.begin(events);
        self.write(b"data: [DONE]\n\n");
    }

    /// The start of a stream, which ends when the exchange is dropped.
    pub fn begin(&mut self, events: impl IntoIterator<Item = Value>) {
        let events: String = events.into_iter().map(|event| format!("data: {event}\n\n")).collect();
        self.write(format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{events}").as_bytes());
    }

    /// `headers` are whole lines, each ending in CRLF.
    pub fn status(mut self, status: u16, headers: &str, body: &str) {
        let length = body.len();
        self.write(format!("HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n{body}").as_bytes());
    }

    /// Returns whether the client is still there.
    pub fn write(&mut self, bytes: &[u8]) -> bool {
        self.stream.write_all(bytes).is_ok()
    }

    #[track_caller]
    pub fn wait_for_hangup(mut self) {
        self.stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let outcome = self.stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(
            matches!(outcome, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)),
            "the client stayed: {outcome:?}"
        );
    }
}

/// A message's text without the date and the like, which differ from run to run.
fn without_briefing(message: &Value) -> Option<&str> {
    let mut text = message["content"].as_str()?;
    while let Some(briefing) = text.strip_prefix("<context>\n") {
        text = briefing.split_once("\n</context>\n\n")?.1;
    }
    Some(text)
}
