//! The Agent Client Protocol: Gemini, OpenCode, Antigravity and custom adapters.
//! The bookmark is the session's id and its cost so far.

mod calls;
mod launch;
mod session;
mod updates;

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;
use volery_spec::ApprovalMode;

use crate::engine::Engine;
use crate::turn::{Driver, Headless, Turn};
use crate::wire::{Lenient, plain};
use crate::{Answer, CliEvent, Ending, Launch, NOBODY_ANSWERS, Prompt, SERVER, Tokens};
pub(crate) use launch::{antigravity, gemini};
use session::Step;
use updates::Updates;

/// OpenCode may ask about an MCP call a moment before it sends the arguments.
const INPUT_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn headless(engine: Engine, launch: &Launch, first: Prompt) -> Result<Headless, String> {
    let bookmark = launch.bookmark.as_ref().and_then(|it| serde_json::from_str(it).ok());
    let driver = Acp {
        engine,
        launch: launch.clone(),
        place: bookmark.unwrap_or_default(),
        can_resume: false,
        model: launch.model.clone(),
        first: Some(first),
        unheard_first: None,
        awaited: HashMap::new(),
        requests: 0,
        updates: Updates::default(),
        held: Vec::new(),
        is_uncounted: true,
        context_tokens: 0,
        cost: 0.0,
        is_interrupted: false,
    };
    Ok(Headless { program: launch::program(engine, launch)?, driver: Box::new(driver) })
}

#[derive(Default, Serialize, Deserialize)]
struct Place {
    session: String,
    cost: f64,
}

/// A request of ours that awaits its reply.
enum Awaited {
    Step(Step),
    First,
    Steer(u64),
}

struct Acp {
    engine: Engine,
    launch: Launch,
    place: Place,
    can_resume: bool,
    model: Option<String>,
    /// Until it is sent, all updates are history.
    first: Option<Prompt>,
    unheard_first: Option<u64>,
    awaited: HashMap<u64, Awaited>,
    requests: u64,
    updates: Updates,
    /// Permission requests that wait for their call's input.
    held: Vec<Value>,
    /// Prompts that shared a turn each reply with its usage.
    is_uncounted: bool,
    /// The sum of Gemini's context after each call: all that a cancelled turn tells of its usage.
    context_tokens: u64,
    /// Of this launch.
    cost: f64,
    is_interrupted: bool,
}

impl Driver for Acp {
    fn start(&mut self, turn: &mut Turn) {
        self.greet(turn);
    }

    fn receive(&mut self, message: &Value, turn: &mut Turn) {
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/update"), None) if self.first.is_none() => {
                self.updated(&message["params"]["update"], turn);
            }
            (Some("session/request_permission"), Some(_)) => self.requested(message, turn),
            (Some(_), Some(id)) => {
                let error = json!({"code": -32601, "message": NOBODY_ANSWERS});
                turn.send(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
            (None, Some(id)) => match self.awaited.remove(&id.count()) {
                Some(Awaited::Step(step)) => self.stepped(step, message, turn),
                Some(Awaited::First) => self.replied(None, message, turn),
                Some(Awaited::Steer(prompt)) => self.replied(Some(prompt), message, turn),
                None => {}
            },
            _ => {}
        }
    }

    /// A second prompt makes Gemini cancel the first, and the protocol promises nothing.
    fn steer(&mut self, prompt: Prompt, turn: &mut Turn) {
        if matches!(self.engine, Engine::OpenCode | Engine::Antigravity) {
            self.prompt(Awaited::Steer(prompt.id), &prompt.text, turn);
        }
    }

    fn interrupt(&mut self, turn: &mut Turn) {
        self.is_interrupted = true;
        self.updates.flush(turn);
        let params = json!({"sessionId": self.place.session});
        turn.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}));
        for request in turn.withdraw_questions().iter().chain(&std::mem::take(&mut self.held)) {
            choose(request, None, turn);
        }
    }

    fn answer(&mut self, request: Value, answer: Answer, turn: &mut Turn) {
        choose(
            &request,
            Some(if answer == Answer::Allow { "allow_once" } else { "reject_once" }),
            turn,
        );
    }

    fn wake(&mut self, turn: &mut Turn) {
        std::mem::take(&mut self.held).iter().for_each(|request| self.ask(request, turn));
    }

    fn lost(&mut self, _stderr: &str, turn: &mut Turn) {
        self.updates.flush(turn);
    }
}

impl Acp {
    fn request(&mut self, awaited: Awaited, method: &str, params: Value, turn: &mut Turn) {
        self.requests += 1;
        self.awaited.insert(self.requests, awaited);
        turn.send(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
    }

    fn prompt(&mut self, awaited: Awaited, text: &str, turn: &mut Turn) {
        let prompt = [json!({"type": "text", "text": plain(text)})];
        let params = json!({"sessionId": self.place.session, "prompt": prompt});
        self.request(awaited, "session/prompt", params, turn);
    }

    /// ACP acknowledges a prompt only by working on it.
    fn at_work(&mut self, turn: &mut Turn) {
        if let Some(first) = self.unheard_first.take() {
            self.bookmark(turn);
            turn.tell(CliEvent::Heard(first));
        }
    }

    fn bookmark(&self, turn: &mut Turn) {
        if self.can_resume {
            turn.tell(CliEvent::Bookmark(json!(self.place).to_string()));
        }
    }

    fn updated(&mut self, update: &Value, turn: &mut Turn) {
        if self.updates.take(update, turn) {
            self.is_uncounted = true;
            self.at_work(turn);
            let is_about =
                |it: &mut Value| it["params"]["toolCall"]["toolCallId"] == update["toolCallId"];
            for request in self.held.extract_if(.., is_about).collect::<Vec<_>>() {
                self.ask(&request, turn);
            }
        } else if update["sessionUpdate"] == "usage_update" {
            if self.engine == Engine::Gemini {
                self.context_tokens += update["used"].count();
            }
            let total = update["cost"]["amount"].as_f64().unwrap_or_default();
            if update["cost"]["currency"] == "USD" && total > 0.0 && total != self.place.cost {
                // A lower total has started again from nothing.
                self.cost += if total > self.place.cost { total - self.place.cost } else { total };
                self.place.cost = total;
                turn.tell(CliEvent::Cost(self.cost));
                self.bookmark(turn);
            }
        }
    }

    fn requested(&mut self, request: &Value, turn: &mut Turn) {
        self.at_work(turn);
        self.updates.flush(turn);
        let part = &request["params"]["toolCall"];
        let known = self.updates.calls.get(part["toolCallId"].text());
        if self.is_interrupted {
            choose(request, None, turn);
        } else if part["rawInput"] == json!({}) && known.is_some_and(|call| call.lacks_input()) {
            self.held.push(request.clone());
            turn.alarm = Some(Instant::now() + INPUT_PATIENCE);
        } else {
            self.ask(request, turn);
        }
    }

    fn ask(&mut self, request: &Value, turn: &mut Turn) {
        let part = &request["params"]["toolCall"];
        let call = self.updates.calls.entry(part["toolCallId"].text().into()).or_default();
        call.update(part);
        call.tell_once(turn);
        let never_asks = match self.engine {
            Engine::Gemini => launch::approval_mode(&self.launch) == ApprovalMode::Yolo,
            _ => self.launch.bypass,
        };
        if never_asks || call.remote().is_some_and(|(server, _)| server == SERVER) {
            choose(request, Some("allow_once"), turn);
        } else {
            turn.ask(request.clone(), call.call(), call.action(self.engine, &self.launch.cwd));
        }
    }

    fn replied(&mut self, steer: Option<u64>, reply: &Value, turn: &mut Turn) {
        self.updates.flush(turn);
        let result = &reply["result"];
        self.count(result, turn);
        match (session::error(reply), result["stopReason"].text()) {
            // A refused steer stays unheard.
            (Some(_), _) if steer.is_some() => {}
            (Some(why), _) => turn.fail(&why),
            (None, "end_turn") => {
                self.at_work(turn);
                steer.into_iter().for_each(|prompt| turn.tell(CliEvent::Heard(prompt)));
            }
            // A steer has taken the turn over.
            (None, "cancelled") if !self.is_interrupted && !self.awaited.is_empty() => {}
            (None, "cancelled") => turn.end(Ending::Interrupted),
            (None, reason) => turn.fail(&format!("it stopped early ({reason})")),
        }
        if self.awaited.is_empty() {
            turn.answered(&self.updates.said);
        }
    }

    fn count(&mut self, result: &Value, turn: &mut Turn) {
        let context =
            Tokens { input: std::mem::take(&mut self.context_tokens), ..Tokens::default() };
        if !result["usage"].is_object() {
            turn.used(self.model.clone(), context);
        } else if std::mem::take(&mut self.is_uncounted) {
            // With several, Gemini's router has made small calls beside those of the main model.
            let models = result["_meta"]["quota"]["model_usage"].list().iter();
            let main = models.max_by_key(|it| it["token_count"]["input_tokens"].count());
            let model = main.and_then(|it| it["model"].string()).or(self.model.clone());
            turn.used(model, updates::tokens(&result["usage"]));
        }
    }
}

/// Never picks an option that lasts: without one of this kind, the request is cancelled.
fn choose(request: &Value, kind: Option<&str>, turn: &mut Turn) {
    let options = request["params"]["options"].list();
    let outcome = match kind.and_then(|kind| options.iter().find(|it| it["kind"] == kind)) {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    };
    turn.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"outcome": outcome}}));
}
