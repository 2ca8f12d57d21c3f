//! JSON-RPC with the editor: one message on each line of stdin and stdout.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};

use agent_client_protocol_schema::v1::{Error as RpcError, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::exit::Failure;

/// It leaves room for the most images that a message can have.
const MESSAGE_BYTES: u64 = 32 << 20;

/// A request, or with no `id` a notification.
pub struct Call {
    pub id: Option<Value>,
    pub method: String,
    params: Value,
}

/// A result, or the editor's error.
pub type EditorReply = Result<Value, Value>;

#[derive(Default)]
pub struct Peer {
    last_id: Cell<u64>,
    awaited: RefCell<HashMap<u64, oneshot::Sender<EditorReply>>>,
}

impl Call {
    pub fn params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        let no_params = json!({});
        T::deserialize(if self.params.is_null() { &no_params } else { &self.params }).map_err(
            |error| error_of(ErrorCode::InvalidParams, format!("{}: {error}", self.method)),
        )
    }

    pub fn default_param(&mut self, key: &str, value: Value) {
        if let Some(params) = self.params.as_object_mut() {
            params.entry(key).or_insert(value);
        }
    }

    pub fn session_id(&self) -> &str {
        self.params["sessionId"].as_str().unwrap_or_default()
    }
}

impl Peer {
    /// The editor's messages, until its input ends. A thread reads them, so that neither side waits
    /// for the other to stop writing.
    pub fn listen() -> mpsc::UnboundedReceiver<Result<Value, RpcError>> {
        let (to, messages) = mpsc::unbounded_channel();
        std::thread::spawn(move || -> io::Result<()> {
            let (mut input, mut line) = (io::stdin().lock(), Vec::new());
            while input.by_ref().take(MESSAGE_BYTES).read_until(b'\n', &mut line)? > 0 {
                if line.len() as u64 == MESSAGE_BYTES && !line.ends_with(b"\n") {
                    input.skip_until(b'\n')?;
                    let why = "a message holds at most 32 MiB";
                    let _ = to.send(Err(error_of(ErrorCode::InvalidRequest, why)));
                } else if !line.trim_ascii().is_empty() {
                    let parsed =
                        serde_json::from_slice(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line));
                    let _ = to.send(parsed.map_err(|why| error_of(ErrorCode::ParseError, why)));
                }
                line.clear();
            }
            Ok(())
        });
        messages
    }

    /// Hands a reply to whoever awaits it, and returns any other message.
    pub fn receive(&self, message: Result<Value, RpcError>) -> Option<Call> {
        let error = match message {
            Ok(Value::Object(mut fields)) => {
                let [id, method, params, result, error] =
                    ["id", "method", "params", "result", "error"].map(|key| fields.remove(key));
                if let Some(Value::String(method)) = method {
                    return Some(Call { id, method, params: params.unwrap_or_default() });
                }
                if let Some(reply) = result.map(Ok).or(error.map(Err)) {
                    let _ = self.awaited.borrow_mut().remove(&id?.as_u64()?)?.send(reply);
                    return None;
                }
                RpcError::invalid_request()
            }
            Ok(_) => RpcError::invalid_request(),
            Err(error) => error,
        };
        self.respond(Some(Value::Null), Err::<(), _>(error));
        None
    }

    /// A notification gets no response.
    pub fn respond(&self, id: Option<Value>, outcome: Result<impl Serialize, RpcError>) {
        match (id, outcome) {
            (Some(id), Ok(result)) => write(json!({"id": id, "result": result})),
            (Some(id), Err(error)) => write(json!({"id": id, "error": error})),
            (None, _) => {}
        }
    }

    pub fn notify(&self, method: &str, params: impl Serialize) {
        write(json!({"method": method, "params": params}));
    }

    pub fn request(&self, method: &str, params: impl Serialize) -> oneshot::Receiver<EditorReply> {
        let (id, (to, reply)) = (self.last_id.get() + 1, oneshot::channel());
        self.last_id.set(id);
        self.awaited.borrow_mut().insert(id, to);
        write(json!({"id": id, "method": method, "params": params}));
        reply
    }
}

/// A failure is ignored: an editor that has gone also ends the input.
fn write(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(format!("{message}\n").as_bytes()).and_then(|()| stdout.flush());
}

/// Editors show an error's message, and few show its data.
pub fn error_of(code: ErrorCode, message: impl ToString) -> RpcError {
    RpcError::new(code.into(), message.to_string())
}

impl From<Failure> for RpcError {
    fn from(failure: Failure) -> Self {
        let is_usage = matches!(failure, Failure::Runtime(volery_project::Error::Usage(_)));
        let code = if is_usage { ErrorCode::InvalidParams } else { ErrorCode::InternalError };
        error_of(code, console::strip_ansi_codes(&failure.to_string()))
    }
}
