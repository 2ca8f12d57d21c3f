//! The Agent Client Protocol: Gemini, OpenCode, Antigravity and custom adapters.
//! The bookmark is the session's id and its cost so far.

mod calls;
mod launch;
mod session;
mod updates;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;
use volery_spec::{ApprovalMode, NotReady};

use crate::engine::CliKind;
use crate::rpc::PendingRequests;
use crate::turn::{Driver, Headless, TurnState};
use crate::wire::{Lenient, plain};
use crate::{
    CliEvent, Launch, NOBODY_ANSWERS, PermissionAnswer, Prompt, SERVER, Tokens, TurnOutcome,
};
pub(crate) use launch::{antigravity, gemini};
use session::HandshakeStep;
use updates::Updates;

/// OpenCode may ask about an MCP call a moment before it sends the arguments.
const INPUT_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn headless(
    engine: CliKind,
    launch: &Launch,
    first: Prompt,
) -> Result<Headless, NotReady> {
    let bookmark = launch.bookmark.as_ref().and_then(|it| serde_json::from_str(it).ok());
    let driver = Acp {
        engine,
        launch: launch.clone(),
        saved: bookmark.unwrap_or_default(),
        can_resume: false,
        model: launch.model.clone(),
        first: Some(first),
        unacknowledged_first: None,
        pending: PendingRequests::with_version(),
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
struct SavedSession {
    session: String,
    cost: f64,
}

/// A request of ours that awaits its reply.
enum AcpRequest {
    Step(HandshakeStep),
    First,
    Steer(u64),
}

struct Acp {
    engine: CliKind,
    launch: Launch,
    saved: SavedSession,
    can_resume: bool,
    model: Option<String>,
    /// The first prompt. Until it is sent, updates only replay the earlier conversation.
    first: Option<Prompt>,
    unacknowledged_first: Option<u64>,
    pending: PendingRequests<AcpRequest>,
    updates: Updates,
    /// Permission requests that wait for their call's input.
    held: Vec<Value>,
    /// Whether the turn's usage is still to be counted. Prompts that share a turn each report the
    /// same usage.
    is_uncounted: bool,
    /// The sum of Gemini's context after each call: all that a cancelled turn tells of its usage.
    context_tokens: u64,
    /// The cost of this launch so far.
    cost: f64,
    is_interrupted: bool,
}

impl Driver for Acp {
    fn start(&mut self, turn: &mut TurnState) {
        self.initialize(turn);
    }

    fn receive(&mut self, message: &Value, turn: &mut TurnState) {
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/update"), None) if self.first.is_none() => {
                self.updated(&message["params"]["update"], turn);
            }
            (Some("session/request_permission"), Some(_)) => self.requested(message, turn),
            (Some(_), Some(id)) => {
                let error = json!({"code": -32601, "message": NOBODY_ANSWERS});
                turn.send(json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
            (None, Some(id)) => match self.pending.take(id) {
                Some(AcpRequest::Step(step)) => self.on_handshake_reply(step, message, turn),
                Some(AcpRequest::First) => self.replied(None, message, turn),
                Some(AcpRequest::Steer(prompt)) => self.replied(Some(prompt), message, turn),
                None => {}
            },
            _ => {}
        }
    }

    /// ACP does not define a second prompt during a turn, and Gemini then cancels the first.
    fn steer(&mut self, prompt: Prompt, turn: &mut TurnState) {
        if matches!(self.engine, CliKind::OpenCode | CliKind::Antigravity) {
            self.prompt(AcpRequest::Steer(prompt.id), &prompt.text, turn);
        }
    }

    fn interrupt(&mut self, turn: &mut TurnState) {
        self.is_interrupted = true;
        self.updates.flush(turn);
        let params = json!({"sessionId": self.saved.session});
        turn.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": params}));
        for request in turn.withdraw_questions().iter().chain(&std::mem::take(&mut self.held)) {
            choose(request, None, turn);
        }
    }

    fn answer(&mut self, request: Value, answer: PermissionAnswer, turn: &mut TurnState) {
        choose(
            &request,
            Some(if answer == PermissionAnswer::Allow { "allow_once" } else { "reject_once" }),
            turn,
        );
    }

    fn wake(&mut self, turn: &mut TurnState) {
        std::mem::take(&mut self.held).iter().for_each(|request| self.ask(request, turn));
    }

    fn lost(&mut self, _stderr: &str, turn: &mut TurnState) {
        self.updates.flush(turn);
    }
}

impl Acp {
    fn prompt(&mut self, pending: AcpRequest, text: &str, turn: &mut TurnState) {
        let prompt = [json!({"type": "text", "text": plain(text)})];
        let params = json!({"sessionId": self.saved.session, "prompt": prompt});
        self.pending.send(pending, "session/prompt", params, turn);
    }

    /// ACP acknowledges a prompt only by working on it.
    fn at_work(&mut self, turn: &mut TurnState) {
        if let Some(first) = self.unacknowledged_first.take() {
            self.bookmark(turn);
            turn.emit(CliEvent::Acked(first));
        }
    }

    fn bookmark(&self, turn: &mut TurnState) {
        if self.can_resume {
            turn.emit(CliEvent::Bookmark(json!(self.saved).to_string()));
        }
    }

    fn updated(&mut self, update: &Value, turn: &mut TurnState) {
        if self.updates.take(update, turn) {
            self.is_uncounted = true;
            self.at_work(turn);
            let is_about =
                |it: &mut Value| it["params"]["toolCall"]["toolCallId"] == update["toolCallId"];
            for request in self.held.extract_if(.., is_about).collect::<Vec<_>>() {
                self.ask(&request, turn);
            }
        } else if update["sessionUpdate"] == "usage_update" {
            if self.engine == CliKind::Gemini {
                self.context_tokens += update["used"].count();
            }
            let total = update["cost"]["amount"].as_f64().unwrap_or_default();
            if update["cost"]["currency"] == "USD" && total > 0.0 && total != self.saved.cost {
                // A lower total means that the CLI has started counting from zero again.
                self.cost += if total > self.saved.cost { total - self.saved.cost } else { total };
                self.saved.cost = total;
                turn.emit(CliEvent::Cost(self.cost));
                self.bookmark(turn);
            }
        }
    }

    fn requested(&mut self, request: &Value, turn: &mut TurnState) {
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

    fn ask(&mut self, request: &Value, turn: &mut TurnState) {
        let part = &request["params"]["toolCall"];
        let call = self.updates.calls.entry(part["toolCallId"].text().into()).or_default();
        call.update(part);
        call.tell_once(turn);
        let never_asks = match self.engine {
            CliKind::Gemini => launch::approval_mode(&self.launch) == ApprovalMode::Yolo,
            _ => self.launch.bypass,
        };
        if never_asks || call.remote().is_some_and(|(server, _)| server == SERVER) {
            choose(request, Some("allow_once"), turn);
        } else {
            turn.ask(request.clone(), call.call(), call.action(self.engine, &self.launch.cwd));
        }
    }

    fn replied(&mut self, steer: Option<u64>, reply: &Value, turn: &mut TurnState) {
        self.updates.flush(turn);
        let result = &reply["result"];
        self.count(result, turn);
        match (session::error(reply), result["stopReason"].text()) {
            // A steering message that the CLI refuses stays unacknowledged.
            (Some(_), _) if steer.is_some() => {}
            (Some(why), _) => turn.fail(&why),
            (None, "end_turn") => {
                self.at_work(turn);
                steer.into_iter().for_each(|prompt| turn.emit(CliEvent::Acked(prompt)));
            }
            // The prompt was cancelled by a steering message, which continues the turn.
            (None, "cancelled") if !self.is_interrupted && !self.pending.is_empty() => {}
            (None, "cancelled") => turn.end(TurnOutcome::Interrupted),
            (None, reason) => turn.fail(&format!("it stopped early ({reason})")),
        }
        if self.pending.is_empty() {
            turn.answered(&self.updates.said);
        }
    }

    fn count(&mut self, result: &Value, turn: &mut TurnState) {
        let context =
            Tokens { input: std::mem::take(&mut self.context_tokens), ..Tokens::default() };
        if !result["usage"].is_object() {
            turn.used(self.model.clone(), context);
        } else if std::mem::take(&mut self.is_uncounted) {
            // If several models are listed, Gemini's router has made small calls beside those of
            // the main model.
            let models = result["_meta"]["quota"]["model_usage"].list().iter();
            let main = models.max_by_key(|it| it["token_count"]["input_tokens"].count());
            let model = main.and_then(|it| it["model"].string()).or(self.model.clone());
            turn.used(model, updates::tokens(&result["usage"]));
        }
    }
}

/// Picks the option of this kind, or cancels the request. It never picks an option that would also
/// cover later calls.
fn choose(request: &Value, kind: Option<&str>, turn: &mut TurnState) {
    let options = request["params"]["options"].list();
    let outcome = match kind.and_then(|kind| options.iter().find(|it| it["kind"] == kind)) {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    };
    turn.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"outcome": outcome}}));
}
