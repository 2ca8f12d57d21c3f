//! A model, and the server that a test answers it from.

use std::sync::Arc;

use serde_json::{Value, json};
use volery_core::{Image, Reply, ToolCall};
use volery_models::{
    AssistantTurn, Completion, Endpoint, HistoryTurn, Model, ModelError, ModelRequest,
    ProviderAccess, ToolResult, ToolSchema,
};
use volery_spec::{AgentSpec, Tuning};
use volery_testkit::{Dialect, Exchange, ModelServer, SignedReply};

pub const PIXELS: &str = "cGl4ZWxz";

pub struct Harness {
    pub model: Model,
    pub server: ModelServer,
    pub system: &'static str,
    pub tools: Vec<ToolSchema>,
    pub cap: u32,
    pub runtime: tokio::runtime::Runtime,
}

/// `provider` and `preset` are objects of settings, and `preset.agent` an agent's. Sends nothing.
pub fn model(
    name: &str,
    url: &str,
    dialect: Dialect,
    mut provider: Value,
    mut preset: Value,
) -> Model {
    provider["type"] = dialect.name().into();
    if volery_spec::Vendor::named(name).is_none() {
        provider["base_url"] = url.into();
    }
    preset.as_object_mut().unwrap().entry("model").or_insert("wren".into());
    let headers = |settings: &Value| -> Vec<_> {
        let entries = settings["headers"].as_object().into_iter().flatten();
        entries.map(|(name, value)| (name.clone(), value.as_str().unwrap().to_owned())).collect()
    };
    let connection = ProviderAccess {
        base_url: url.into(),
        key: Some("dummy".into()),
        headers: headers(&provider),
    };
    let endpoint = Endpoint::new(name, &serde_json::from_value(provider).unwrap(), &connection);
    let headers = headers(&preset);
    let agent = preset.as_object_mut().unwrap().shift_remove("agent").unwrap_or(json!({}));
    let tuning = Tuning::from(&serde_json::from_value::<AgentSpec>(agent).unwrap());
    let preset = serde_json::from_value(preset).unwrap();
    Model::remote(Arc::new(endpoint.unwrap()), preset, &tuning, &headers).unwrap()
}

impl Harness {
    pub fn new(dialect: Dialect) -> Self {
        Self::with(dialect, json!({}), json!({}))
    }

    pub fn of(dialect: Dialect, id: &str) -> Self {
        Self::with(dialect, json!({}), json!({"model": id}))
    }

    pub fn with(dialect: Dialect, provider: Value, preset: Value) -> Self {
        let server = ModelServer::start();
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": {"at": {"type": "string"}},
            "additionalProperties": false,
        });
        let parameters = serde_json::value::to_raw_value(&schema).unwrap();
        Self {
            model: model("mock", &server.url(), dialect, provider, preset),
            server,
            system: "Watch birds.",
            tools: vec![ToolSchema {
                name: "look".into(),
                description: "Look.".into(),
                parameters,
            }],
            cap: 16_384,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap(),
        }
    }

    /// Returns the request's body, and the outcome.
    pub fn ask(
        &self,
        turns: &[HistoryTurn],
        answer: impl FnOnce(Exchange) + Send,
    ) -> (Value, Result<Completion, ModelError>) {
        let call = self.model.prepare(&ModelRequest {
            system: self.system,
            tools: &self.tools,
            turns,
            speaker: ["ada", "ada"],
            replies: 0,
            output_cap: self.cap,
        });
        std::thread::scope(|scope| {
            let client = scope.spawn(|| self.runtime.block_on(call.send(|_| {})));
            let exchange = self.server.next();
            let body = exchange.body.clone();
            answer(exchange);
            (body, client.join().unwrap())
        })
    }

    pub fn body(&self, turns: &[HistoryTurn]) -> Value {
        self.ask(turns, |it| {
            it.reply(&SignedReply { signature: "s", text: "Done.", ..SignedReply::default() })
        })
        .0
    }

    /// Adds a signed reply with two calls to `turns`, and returns the request that led to it.
    pub fn step(&self, turns: &mut Vec<HistoryTurn>, signature: &str) -> Value {
        let calls = vec![("a", "look", json!({"at": "sky"})), ("b", "look", json!({}))];
        let (body, answer) =
            self.ask(turns, |it| it.reply(&SignedReply { signature, text: "Looking.", calls }));
        turns.push(round(answer.unwrap().reply));
        body
    }

    pub fn streamed(&self, turns: &[HistoryTurn], events: Value) -> Result<Completion, ModelError> {
        self.ask(turns, |mut it| it.begin(events.as_array().unwrap().clone())).1
    }

    pub fn rejected(&self, turns: &[HistoryTurn], status: u16, message: &str) -> ModelError {
        let body = json!({"error": {"message": message}}).to_string();
        self.ask(turns, |it| it.status(status, "", &body)).1.unwrap_err()
    }
}

pub fn user(text: &str) -> HistoryTurn {
    HistoryTurn::User(text.into())
}

pub fn hello() -> Vec<HistoryTurn> {
    vec![user("Hello.")]
}

/// The reply as it comes back from a journal, with a result for each call.
pub fn round(reply: Reply) -> HistoryTurn {
    let reply: Reply = serde_json::from_str(&serde_json::to_string(&reply).unwrap()).unwrap();
    let results =
        vec![ToolResult { text: "A wren.".into(), failed: false, image: None }; reply.calls.len()];
    HistoryTurn::Assistant(AssistantTurn::new(reply, results).unwrap())
}

pub fn call(id: &str, name: &str, arguments: &str) -> ToolCall {
    ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() }
}

/// A round of two calls: the first returns an image, and the second fails with no text.
pub fn pictured(media_type: &str, base64: &str) -> HistoryTurn {
    let image = Some(Image { media_type: media_type.into(), base64: base64.into() });
    let results = vec![
        ToolResult { text: "[picture]".into(), failed: false, image },
        ToolResult { text: String::new(), failed: true, image: None },
    ];
    let calls = vec![call("p", "look", "{}"), call("q", "look", "{}")];
    HistoryTurn::Assistant(
        AssistantTurn::new(Reply { calls, ..Reply::default() }, results).unwrap(),
    )
}

pub fn holds(body: &Value, text: &str) -> bool {
    body.to_string().contains(text)
}
