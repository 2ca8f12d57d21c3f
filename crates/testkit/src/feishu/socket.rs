//! The stand-in's persistent connection. It shares no code with the client that it tests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use prost::Message as _;
use serde_json::Value;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

use super::rest::{self, SOCKET_PATH, client_config};
use super::{Connection, Service, State};
use crate::{Exchange, PATIENCE};

const SERVICE: i32 = 7;
const CONTROL: i32 = 0;
const DATA: i32 = 1;
const AFTER_NO_ANSWER: Duration = Duration::from_secs(15);
const AFTER_AN_ERROR: Duration = Duration::from_millis(100);

/// Fields that the schema requires are optional here, so that a missing one shows.
#[derive(Clone, PartialEq, prost::Message)]
struct Frame {
    #[prost(uint64, optional, tag = "1")]
    seq_id: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    log_id: Option<u64>,
    #[prost(int32, optional, tag = "3")]
    service: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    method: Option<i32>,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(bytes = "vec", tag = "8")]
    payload: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    fn message(method: i32, headers: &[(&str, &str)], payload: &[u8]) -> Message {
        let header = |&(key, value): &(&str, &str)| Header { key: key.into(), value: value.into() };
        let frame = Self {
            seq_id: Some(0),
            log_id: Some(0),
            service: Some(SERVICE),
            method: Some(method),
            headers: headers.iter().map(header).collect(),
            payload: payload.into(),
        };
        Message::binary(frame.encode_to_vec())
    }

    fn header(&self, key: &str) -> Option<&str> {
        self.headers.iter().find(|it| it.key == key).map(|it| it.value.as_str())
    }

    fn is_sound(&self) -> bool {
        self.seq_id.is_some() && self.log_id.is_some() && self.service == Some(SERVICE)
    }
}

/// One thread reads and another delivers. Both write, a whole buffer at a time.
#[derive(Clone, Copy)]
struct Shared<'a> {
    stream: &'a TcpStream,
    writing: &'a Mutex<()>,
}

impl Read for Shared<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

impl Write for Shared<'_> {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let _turn = self.writing.lock().unwrap();
        self.stream.write_all(buffer).map(|()| buffer.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn serve(service: &Service, request: Exchange) {
    let key = request.headers.get("sec-websocket-key").filter(|_| request.path == SOCKET_PATH);
    let Some(key) = key else {
        return rest::answer(&request, 403, "Handshake-Status: 403\r\nHandshake-Msg: no\r\n", "");
    };
    if service.change(|state| state.setup.has_too_many_connections) {
        let headers = format!(
            "Handshake-Status: 514\r\nHandshake-Msg: too many at {SOCKET_PATH}\r\n\
             Handshake-Autherrcode: 1000040350\r\n"
        );
        return rest::answer(&request, 400, &headers, "");
    }
    let mut shared = Shared { stream: &request.stream, writing: &Mutex::new(()) };
    let accepted = format!(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Accept: {}\r\n\r\n",
        derive_accept_key(key.as_bytes())
    );
    // The connection is registered before the handshake is answered, so that a later `cut` finds
    // it.
    let connection_id = service.change(|state| {
        state.record.connections += 1;
        let connection =
            Connection { stream: request.stream.try_clone().unwrap(), is_silent: false };
        state.open_connections.insert(state.record.connections, connection);
        state.record.connections
    });
    // A failure shows again at the first read.
    let _ = shared.write_all(accepted.as_bytes());
    std::thread::scope(|scope| {
        scope.spawn(move || deliver(service, connection_id, shared));
        listen(service, connection_id, shared);
        let _ = request.stream.shutdown(Shutdown::Both);
        service.change(|state| {
            state.open_connections.remove(&connection_id);
            for event in
                state.events.iter_mut().filter(|event| event.connection == Some(connection_id))
            {
                event.due = event.due.map(|_| Instant::now());
            }
        });
    });
}

/// Ends with the connection, or at a frame that the service could not read.
fn listen(service: &Service, connection_id: usize, shared: Shared) {
    let mut socket = WebSocket::from_raw_socket(shared, Role::Server, None);
    while let Ok(message) = socket.read() {
        let Message::Binary(bytes) = message else { continue };
        let Some(frame) = Frame::decode(bytes).ok().filter(Frame::is_sound) else { return };
        let pong = service.change(|state| match (frame.method, frame.header("type")) {
            _ if state.open_connections[&connection_id].is_silent => None,
            (Some(CONTROL), Some("ping")) => {
                state.record.pings += 1;
                let config = client_config(state.setup.ping_seconds).to_string();
                Some(Frame::message(CONTROL, &[("type", "pong")], config.as_bytes()))
            }
            (Some(DATA), Some("event")) => {
                acknowledge(state, &frame);
                None
            }
            _ => None,
        });
        if pong.is_some_and(|pong| socket.send(pong).is_err()) {
            return;
        }
    }
}

fn acknowledge(state: &mut State, frame: &Frame) -> Option<()> {
    let code = serde_json::from_slice::<Value>(&frame.payload).ok()?["code"].as_u64()?;
    let event = state.events.get_mut(frame.header("message_id")?.parse::<usize>().ok()?)?;
    event.due = event.due.filter(|_| code != 200).map(|_| Instant::now() + AFTER_AN_ERROR);
    state.record.acknowledgements.push((event.id.clone(), code));
    Some(())
}

fn deliver(service: &Service, connection_id: usize, shared: Shared) {
    let mut socket = WebSocket::from_raw_socket(shared, Role::Server, None);
    while let Some(frames) = next_event(service, connection_id) {
        if frames.into_iter().any(|frame| socket.send(frame).is_err()) {
            return;
        }
    }
}

/// Waits for the first event that is due. Its frames are sent in reverse order, to test that the
/// client reassembles them.
fn next_event(service: &Service, connection_id: usize) -> Option<Vec<Message>> {
    let mut state = service.state.lock().unwrap();
    let index = loop {
        state.open_connections.get(&connection_id).filter(|open| !open.is_silent)?;
        let now = Instant::now();
        if let Some(index) = state.events.iter().position(|it| it.due.is_some_and(|at| at <= now)) {
            break index;
        }
        let soonest = state.events.iter().filter_map(|event| event.due).min();
        let wait = soonest.map_or(PATIENCE, |due| due - now);
        state = service.changed.wait_timeout(state, wait).unwrap().0;
    };
    let count = state.setup.frames_per_event;
    let event = &mut state.events[index];
    (event.due, event.connection) = (Some(Instant::now() + AFTER_NO_ANSWER), Some(connection_id));
    let pieces = event.payload.chunks(event.payload.len().div_ceil(count));
    let (id, sum) = (index.to_string(), pieces.len().to_string());
    let frame = |(seq, piece): (usize, &[u8])| {
        let headers = [
            ("type", "event"),
            ("message_id", &id),
            ("trace_id", &id),
            ("sum", &sum),
            ("seq", &seq.to_string()),
        ];
        Frame::message(DATA, &headers, piece)
    };
    Some(pieces.enumerate().rev().map(frame).collect())
}
