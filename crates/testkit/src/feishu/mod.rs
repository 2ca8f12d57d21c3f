//! A stand-in for Feishu on loopback: its REST API and its persistent connection. The official
//! Python SDK runs against it in the tests of `volery-platforms`.

mod message;
mod rest;
mod socket;

use std::collections::{HashMap, HashSet, VecDeque};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::Instant;

pub use message::Message;

use crate::{Exchange, PATIENCE};

pub const APP_ID: &str = "cli_standin";
pub const APP_SECRET: &str = "standin-app-secret";
/// The bot's open id.
pub const BOT: &str = "ou_bot";
pub const MAX_BODY_BYTES: usize = 150_000;

/// How the app is set up, and how the service behaves. `StandIn::set` changes it at any time.
pub struct Setup {
    pub secret: String,
    pub has_bot: bool,
    /// Without `im:message`, sends and reactions each need a scope of their own.
    pub scopes: Vec<&'static str>,
    pub is_on_other_domain: bool,
    pub has_too_many_connections: bool,
    /// Every request gets a 503.
    pub is_down: bool,
    /// Chats that the bot is not in.
    pub left: Vec<String>,
    /// Messages that their senders took back.
    pub recalled: Vec<String>,
    /// What happens to the next sends, one each.
    pub send_faults: VecDeque<SendFault>,
    pub frames_per_event: usize,
    pub token_seconds: u64,
    /// The interval that a pong asks for. The endpoint's answer always says two minutes.
    pub ping_seconds: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum SendFault {
    /// HTTP 429, with the seconds until the limit ends.
    RateLimited(u64),
    /// The message is posted, and the connection closes with no answer.
    AnswerLost,
    /// HTTP 400 with this code.
    Refused(i64),
    /// This HTTP status with a page of HTML, as from a gateway.
    Page(u16),
}

/// A message from the bot that reached a chat.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sent {
    pub id: String,
    /// The `receive_id`, or the chat of the message that it answers.
    pub chat: String,
    /// `None` for a reply.
    pub id_type: Option<String>,
    pub reply_to: Option<String>,
    pub text: String,
    pub uuid: Option<String>,
    pub body_bytes: usize,
}

/// What the service has seen so far.
#[derive(Debug, Clone, Default)]
pub struct Record {
    pub sent: Vec<Sent>,
    /// Requests to send, refused and repeated ones too.
    pub send_attempts: usize,
    /// A message's id and the emoji.
    pub reactions: Vec<(String, String)>,
    /// A message's id and the code, which is 200 for success.
    pub acknowledgements: Vec<(String, u64)>,
    /// Connections ever opened.
    pub connections: usize,
    pub pings: usize,
    pub tokens: usize,
    pub bot_lookups: usize,
}

impl Record {
    pub fn is_acknowledged(&self, id: &str) -> bool {
        self.acknowledgements.iter().any(|(of, code)| of == id && *code == 200)
    }

    pub fn texts_in(&self, chat: &str) -> Vec<&str> {
        self.sent.iter().filter(|it| it.chat == chat).map(|it| it.text.as_str()).collect()
    }
}

struct Event {
    id: String,
    payload: Vec<u8>,
    /// When it is next delivered. `None` once it is acknowledged.
    due: Option<Instant>,
    /// The connection that it last went out on.
    connection: Option<usize>,
}

struct Connection {
    stream: TcpStream,
    is_silent: bool,
}

struct State {
    setup: Setup,
    record: Record,
    events: Vec<Event>,
    /// The chat of each message, by the message's id, whether a person or the bot sent it.
    chats: HashMap<String, String>,
    tokens: HashSet<String>,
    open_connections: HashMap<usize, Connection>,
    /// How many of `record.sent` the test has taken.
    taken: usize,
    is_closed: bool,
}

struct Service {
    address: SocketAddr,
    state: Mutex<State>,
    changed: Condvar,
}

impl Service {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock().unwrap());
        self.changed.notify_all();
        result
    }
}

/// The running service, which a test controls and inspects.
pub struct StandIn {
    service: Arc<Service>,
    accepting: Option<JoinHandle<()>>,
}

impl StandIn {
    /// Starts the service with a correctly configured app, whose bot is in every chat.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let setup = Setup {
            secret: APP_SECRET.into(),
            has_bot: true,
            scopes: vec!["im:message"],
            is_on_other_domain: false,
            has_too_many_connections: false,
            is_down: false,
            left: Vec::new(),
            recalled: Vec::new(),
            send_faults: VecDeque::new(),
            frames_per_event: 1,
            token_seconds: 7200,
            ping_seconds: 120,
        };
        let state = Mutex::new(State {
            setup,
            record: Record::default(),
            events: Vec::new(),
            chats: HashMap::new(),
            tokens: HashSet::new(),
            open_connections: HashMap::new(),
            taken: 0,
            is_closed: false,
        });
        let address = listener.local_addr().unwrap();
        let service = Arc::new(Service { address, state, changed: Condvar::new() });
        let shared = service.clone();
        let accepting = std::thread::spawn(move || {
            let is_open = |_: &TcpStream| !shared.state.lock().unwrap().is_closed;
            for stream in listener.incoming().flatten().take_while(is_open) {
                let service = shared.clone();
                std::thread::spawn(move || match Exchange::read(stream) {
                    Some(request) if request.path.starts_with("/ws/") => {
                        socket::serve(&service, request);
                    }
                    Some(request) => rest::serve(&service, request),
                    None => {}
                });
            }
        });
        Self { service, accepting: Some(accepting) }
    }

    /// What `domain` is set to.
    pub fn url(&self) -> String {
        format!("http://{}", self.service.address)
    }

    pub fn set<T>(&self, change: impl FnOnce(&mut Setup) -> T) {
        self.service.change(|state| change(&mut state.setup));
    }

    /// A person mentions the bot in a group. Returns the message's id.
    pub fn say(&self, chat: &str, sender: &str, text: &str) -> String {
        self.deliver(&Message::to_bot(chat, sender, text))
    }

    /// Delivers it, on this connection or a later one, until it is acknowledged. Returns its id.
    pub fn deliver(&self, message: &Message) -> String {
        self.service.change(|state| {
            let id = format!("om_in{}", state.events.len());
            state.chats.insert(id.clone(), message.chat.clone());
            state.push(&id, message.event(&id).to_string().into());
            id
        })
    }

    /// Delivers any bytes as an event, which the record knows as `id`.
    pub fn deliver_raw(&self, id: &str, payload: &[u8]) {
        self.service.change(|state| state.push(id, payload.into()));
    }

    /// Delivers a message once more, as the service may even after an acknowledgement.
    pub fn redeliver(&self, id: &str) {
        self.service.change(|state| {
            let event = state.events.iter().find(|event| event.id == id).unwrap();
            state.push(id, event.payload.clone());
        });
    }

    /// Cuts the open connections without a closing handshake.
    pub fn cut(&self) {
        self.service.change(|state| {
            state
                .open_connections
                .values()
                .for_each(|open| drop(open.stream.shutdown(Shutdown::Both)));
        });
    }

    /// The open connections stay open, and carry nothing more.
    pub fn fall_silent(&self) {
        self.service
            .change(|state| state.open_connections.values_mut().for_each(|it| it.is_silent = true));
    }

    pub fn expire_tokens(&self) {
        self.service.change(|state| state.tokens.clear());
    }

    pub fn record(&self) -> Record {
        self.service.state.lock().unwrap().record.clone()
    }

    /// Waits until `holds`, and returns the record of that moment.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Record) -> bool) -> Record {
        self.wait(what, |state| holds(&state.record)).record.clone()
    }

    #[track_caller]
    pub fn await_acknowledgement(&self, id: &str) {
        drop(self.wait(&format!("{id} acknowledged"), |state| state.record.is_acknowledged(id)));
    }

    /// The bot's messages, each once and in order.
    #[track_caller]
    pub fn next_sent(&self) -> Sent {
        let mut state = self.wait("a message", |state| state.record.sent.len() > state.taken);
        state.taken += 1;
        state.record.sent[state.taken - 1].clone()
    }

    #[track_caller]
    fn wait(&self, what: &str, holds: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let Service { state, changed, .. } = &*self.service;
        let waited = changed.wait_timeout_while(state.lock().unwrap(), PATIENCE, |it| !holds(it));
        let (state, wait) = waited.unwrap();
        if wait.timed_out() {
            let record = format!("{:?}", state.record);
            // A panic under the lock would poison it for `drop`.
            drop(state);
            panic!("Feishu never saw {what}: {record:.4000}");
        }
        state
    }
}

impl State {
    fn push(&mut self, id: &str, payload: Vec<u8>) {
        self.events.push(Event {
            id: id.into(),
            payload,
            due: Some(Instant::now()),
            connection: None,
        });
    }
}

/// Closes the port and the connections.
impl Drop for StandIn {
    fn drop(&mut self) {
        self.service.state.clear_poison();
        self.service.change(|state| state.is_closed = true);
        self.cut();
        drop(TcpStream::connect(self.service.address));
        self.accepting.take().map(JoinHandle::join);
    }
}
