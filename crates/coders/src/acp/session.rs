//! The handshake: from `initialize` to the first prompt.

use serde_json::{Value, json};

use super::{Acp, Awaited};
use crate::SERVER;
use crate::engine::Engine;
use crate::turn::Turn;
use crate::wire::Lenient;

const AUTHENTICATION_REQUIRED: i64 = -32000;

pub(super) enum Step {
    Greeting,
    New,
    Load,
    Model,
}

impl Acp {
    pub(super) fn greet(&mut self, turn: &mut Turn) {
        let client = json!({"name": SERVER, "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client});
        self.request(Awaited::Step(Step::Greeting), "initialize", params, turn);
    }

    pub(super) fn stepped(&mut self, step: Step, reply: &Value, turn: &mut Turn) {
        let result = &reply["result"];
        match (step, error(reply)) {
            (Step::Load, Some(why)) if reply["error"]["code"] != AUTHENTICATION_REQUIRED => {
                turn.forgot(&why)
            }
            (Step::Model, Some(why)) => turn.fail(&format!("it refused the `model`: {why}")),
            (_, Some(why)) => turn.fail(&why),
            (Step::Greeting, None) => self.open(&result["agentCapabilities"], turn),
            (Step::New, None) => {
                self.place.session = result["sessionId"].text().into();
                self.choose_model(result, turn);
            }
            (Step::Load, None) => self.choose_model(result, turn),
            (Step::Model, None) => self.begin(turn),
        }
    }

    fn open(&mut self, abilities: &Value, turn: &mut Turn) {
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
            (false, _) => self.request(Awaited::Step(Step::New), "session/new", params, turn),
            (true, Some(method)) if !self.place.session.is_empty() => {
                params["sessionId"] = json!(self.place.session);
                self.request(Awaited::Step(Step::Load), method, params, turn);
            }
            (true, _) => turn.forgot("it cannot load that session"),
        }
    }

    fn choose_model(&mut self, opened: &Value, turn: &mut Turn) {
        let option = opened["configOptions"].list().iter().find(|it| it["category"] == "model");
        let current = option.map_or(&opened["models"]["currentModelId"], |it| &it["currentValue"]);
        // Gemini has it from a flag, and names it in its own way.
        let wanted = self.model.clone().filter(|it| self.engine != Engine::Gemini && current != it);
        let Some(wanted) = wanted else {
            self.model = current.string().or(self.model.take());
            return self.begin(turn);
        };
        let session = &self.place.session;
        let (method, params) = match option {
            Some(it) => (
                "session/set_config_option",
                json!({"sessionId": session, "configId": it["id"], "value": wanted}),
            ),
            None => ("session/set_model", json!({"sessionId": session, "modelId": wanted})),
        };
        self.request(Awaited::Step(Step::Model), method, params, turn);
    }

    fn begin(&mut self, turn: &mut Turn) {
        let Some(first) = self.first.take() else { return };
        let has_instructions = self.launch.bookmark.is_some()
            || matches!(self.engine, Engine::Gemini | Engine::OpenCode);
        let text = if has_instructions { first.text } else { self.launch.instructed(&first.text) };
        self.unheard_first = Some(first.id);
        self.prompt(Awaited::First, &text, turn);
        turn.begin();
    }
}

pub(super) fn error(reply: &Value) -> Option<String> {
    let error = Some(&reply["error"]).filter(|it| !it.is_null())?;
    let details = error["data"]["details"].as_str().map(|it| format!(": {it}"));
    Some(format!("{}{}", error["message"].text(), details.unwrap_or_default()))
}
