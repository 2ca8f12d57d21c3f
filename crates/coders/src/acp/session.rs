//! The handshake: from `initialize` to the first prompt.

use serde_json::{Value, json};

use super::{Acp, AcpRequest};
use crate::SERVER;
use crate::engine::CliKind;
use crate::turn::TurnState;
use crate::wire::Lenient;

const AUTHENTICATION_REQUIRED: i64 = -32000;

pub(super) enum HandshakeStep {
    Initialize,
    New,
    Load,
    Model,
}

impl Acp {
    pub(super) fn initialize(&mut self, turn: &mut TurnState) {
        let client = json!({"name": SERVER, "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client});
        self.pending.send(AcpRequest::Step(HandshakeStep::Initialize), "initialize", params, turn);
    }

    pub(super) fn on_handshake_reply(
        &mut self,
        step: HandshakeStep,
        reply: &Value,
        turn: &mut TurnState,
    ) {
        let result = &reply["result"];
        match (step, error(reply)) {
            (HandshakeStep::Load, Some(why))
                if reply["error"]["code"] != AUTHENTICATION_REQUIRED =>
            {
                turn.session_lost(&why)
            }
            (HandshakeStep::Model, Some(why)) => {
                turn.fail(&format!("it refused the `model`: {why}"))
            }
            (_, Some(why)) => turn.fail(&why),
            (HandshakeStep::Initialize, None) => self.open(&result["agentCapabilities"], turn),
            (HandshakeStep::New, None) => {
                self.saved.session = result["sessionId"].text().into();
                self.choose_model(result, turn);
            }
            (HandshakeStep::Load, None) => self.choose_model(result, turn),
            (HandshakeStep::Model, None) => self.begin(turn),
        }
    }

    fn open(&mut self, abilities: &Value, turn: &mut TurnState) {
        let resume = match abilities["loadSession"] == true {
            true => Some("session/load"),
            false => {
                abilities["sessionCapabilities"]["resume"].as_object().map(|_| "session/resume")
            }
        };
        self.can_resume = resume.is_some();
        let server = &self.launch.server;
        let env: Value =
            server.env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        let server = json!({"name": SERVER, "command": server.command.to_string_lossy(), "args": server.args, "env": env});
        let mut params = json!({"cwd": self.launch.cwd.to_string_lossy(), "mcpServers": [server]});
        match (self.launch.bookmark.is_some(), resume) {
            (false, _) => {
                self.pending.send(AcpRequest::Step(HandshakeStep::New), "session/new", params, turn)
            }
            (true, Some(method)) if !self.saved.session.is_empty() => {
                params["sessionId"] = json!(self.saved.session);
                self.pending.send(AcpRequest::Step(HandshakeStep::Load), method, params, turn);
            }
            (true, _) => turn.session_lost("it cannot load that session"),
        }
    }

    fn choose_model(&mut self, opened: &Value, turn: &mut TurnState) {
        let option = opened["configOptions"].list().iter().find(|it| it["category"] == "model");
        let current = option.map_or(&opened["models"]["currentModelId"], |it| &it["currentValue"]);
        // Gemini has it from a flag, and names it in its own way.
        let wanted =
            self.model.clone().filter(|it| self.engine != CliKind::Gemini && current != it);
        let Some(wanted) = wanted else {
            self.model = current.string().or(self.model.take());
            return self.begin(turn);
        };
        let session = &self.saved.session;
        let (method, params) = match option {
            Some(it) => (
                "session/set_config_option",
                json!({"sessionId": session, "configId": it["id"], "value": wanted}),
            ),
            None => ("session/set_model", json!({"sessionId": session, "modelId": wanted})),
        };
        self.pending.send(AcpRequest::Step(HandshakeStep::Model), method, params, turn);
    }

    fn begin(&mut self, turn: &mut TurnState) {
        let Some(first) = self.first.take() else { return };
        let has_instructions = self.launch.bookmark.is_some()
            || matches!(self.engine, CliKind::Gemini | CliKind::OpenCode);
        let text = if has_instructions { first.text } else { self.launch.instructed(&first.text) };
        self.unacknowledged_first = Some(first.id);
        self.prompt(AcpRequest::First, &text, turn);
        turn.begin();
    }
}

pub(super) fn error(reply: &Value) -> Option<String> {
    let error = Some(&reply["error"]).filter(|it| !it.is_null())?;
    let details = error["data"]["details"].as_str().map(|it| format!(": {it}"));
    Some(format!("{}{}", error["message"].text(), details.unwrap_or_default()))
}
