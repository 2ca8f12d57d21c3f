//! Coding CLIs, headless and in panes, that keep only what the driver promises.

use volery_core::*;
use volery_spec::{AgentId, Tool};

use super::host::Host;
use crate::harness::{QUOTE, TEXT};
use crate::task_harness::{cli_session, report, request_to};

#[derive(Default)]
pub struct Turn {
    in_pane: bool,
    is_spawned: bool,
    /// What it was started with, until it has heard that.
    first: Option<Vec<SignalId>>,
    given: Vec<SignalId>,
    steers: Vec<SignalId>,
    asking: Vec<CallId>,
    is_halted: bool,
    is_at_dialog: bool,
    /// A pane that has finished speaking, and waits for a message.
    is_idle: bool,
    /// A pane that has let go of its slot, and cannot be made to wait for another.
    pub has_rested: bool,
}

impl Host {
    pub fn turn(&self, effect: &Effect) -> Option<&Turn> {
        let Effect::StartTurn { agent, request } = effect else { return None };
        self.turns.get(&(agent.clone(), *request))
    }

    pub fn can_move(&self, effect: &Effect) -> bool {
        self.turn(effect)
            .is_none_or(|turn| turn.is_halted || turn.asking.is_empty() && !turn.is_idle)
    }

    pub fn pass_to_turn(&mut self, effect: &Effect) {
        let (Effect::StartTurn { agent, request }
        | Effect::Steer { agent, request }
        | Effect::Reply { agent, request, .. }
        | Effect::Halt { agent, request }) = effect
        else {
            return;
        };
        let activation = self.project.agent(agent.as_str()).and_then(Agent::activation);
        let coding = activation.and_then(|it| it.coding.as_ref()).unwrap();
        let turn = self.turns.entry((agent.clone(), *request)).or_default();
        let unacked = coding.unacked().map(|signal| signal.id);
        let new: Vec<SignalId> = unacked.filter(|id| !turn.given.contains(id)).collect();
        match effect {
            Effect::StartTurn { .. } => {
                assert!(turn.given.is_empty() && !turn.is_spawned, "a turn started twice");
                (turn.in_pane, turn.given, turn.first) = (coding.in_pane, new.clone(), Some(new));
                // An earlier host may have seen a dialog.
                turn.is_at_dialog = coding.in_pane;
            }
            Effect::Steer { .. } => {
                turn.given.extend(&new);
                turn.steers.extend(new);
                turn.is_idle = false;
            }
            Effect::Reply { call, .. } => {
                let place = turn.asking.iter().position(|asked| asked == call);
                turn.asking.remove(place.expect("an answer to nothing, or a second one"));
            }
            _ => {
                assert!(
                    !turn.in_pane || coding.curtailment.is_some(),
                    "a pane spends on if halted"
                );
                turn.is_halted = true;
            }
        }
    }

    pub fn note_resting_panes(&mut self) {
        for ((agent, _), turn) in self.turns.iter_mut().filter(|(_, turn)| turn.in_pane) {
            let task = self.project.task_of(agent);
            turn.has_rested |= task.is_some_and(|task| {
                task.definition.may_delegate || task.progress.question.is_some()
            });
        }
    }

    /// The turn's next step. It stays in flight unless that ends it.
    pub fn turn_news(&mut self, agent: AgentId, request: RequestId, is_tame: bool) -> Input {
        let input = self.turn_step(&agent, request, is_tame);
        let is_over = matches!(input, Input::Coder { event: CoderEvent::Ended { .. }, .. });
        if !is_over && self.project.is_in_turn(&agent, request) {
            self.in_flight.push(Effect::StartTurn { agent, request });
        }
        input
    }

    fn turn_step(&mut self, id: &AgentId, request: RequestId, is_tame: bool) -> Input {
        if !is_tame && self.world.setup.is_proxied && self.world.rng.bool() {
            return Input::Charge(self.call_step(id, request).into());
        }
        let (agent, intent) = (id.clone(), self.intent());
        let turn = self.turns.get_mut(&(id.clone(), request)).unwrap();
        let (rng, is_open) = (&mut self.world.rng, self.project.is_in_turn(id, request));
        let roll = if is_tame { 99 } else { rng.u8(..if is_open { 100 } else { 30 }) };
        let call = CallId { reply: self.world.last_reply.issue(), index: 0 };
        let ended = |how| CoderEvent::Ended { how, touched_config: false };
        let event = match roll {
            _ if is_open && !std::mem::replace(&mut turn.is_spawned, true) => CoderEvent::Spawned,
            0..4 if !turn.in_pane => ended(TurnEnd::Crashed("killed".into())),
            62..66 if !turn.in_pane && turn.first.is_none() => {
                let resets_at = rng.bool().then(|| self.world.now.plus(rng.u64(..30_000)));
                ended(TurnEnd::Limited { why: "later".into(), resets_at })
            }
            4 => ended(TurnEnd::Failed("exited".into())),
            5..15 if !turn.in_pane && !self.world.setup.is_proxied => {
                let usage = Usage { input: rng.u64(..8000), ..Usage::default() };
                let price = QUOTE.rates.filter(|_| rng.u8(..4) > 0);
                let usage = usage.priced(price.map(|rates| rates.cost(usage.input, 0)));
                return Input::CoderSpent { agent, model: "cli".into(), usage };
            }
            15..22 => return Input::CliSessionSaved { agent, cli_session: cli_session() },
            _ if turn.first.is_some() => CoderEvent::Acked(turn.first.take().unwrap()),
            30.. if turn.is_halted => ended(TurnEnd::Interrupted),
            30.. if std::mem::take(&mut turn.is_at_dialog) => CoderEvent::Dialog(None),
            30..40 if turn.in_pane => {
                turn.is_at_dialog = true;
                CoderEvent::Dialog(Some(TEXT))
            }
            40..55 if turn.in_pane && !turn.steers.is_empty() => {
                CoderEvent::NotAcked { signals: turn.steers.split_off(0), why: "no proof".into() }
            }
            55.. if !turn.steers.is_empty() => CoderEvent::Acked(turn.steers.split_off(0)),
            _ if turn.in_pane => {
                let task = self.project.task_of(id).filter(|_| is_open);
                let Some(task) = task else { return Input::Tick };
                // It waits only for what it will be told of, and gives up on a review.
                let op = |kind| Input::Task {
                    by: Some(task.id.clone()),
                    op: report(task.id.as_str(), kind),
                };
                let probe = self.world.disk.open().apply(self.world.now, &op("completed"));
                turn.is_idle = task.progress.need.is_some()
                    || probe.as_ref().is_err_and(|why| why.to_string().contains("has not ended"));
                return match probe {
                    _ if turn.is_idle => op("progress"),
                    Ok(_) => op("completed"),
                    Err(_) => op("failed"),
                };
            }
            22..42 => {
                turn.asking.push(call);
                let facts = request_to(Tool::Shell, rng.u8(..4) > 0);
                CoderEvent::PermissionRequested {
                    call,
                    facts,
                    fingerprint: Fingerprint(rng.u32(..2)),
                }
            }
            42..48 => {
                let progress = Some(Fingerprint(rng.u32(..4)));
                CoderEvent::Returned { call, output: TEXT, failed: false, progress }
            }
            48..62 => return Input::CoderActs { agent, intent },
            _ if is_tame && id.as_str() == "b" && !self.has_waited(id) => {
                return Input::CoderActs { agent, intent: Intent::Wait { notify: None } };
            }
            _ => ended(TurnEnd::Answered((roll > 65).then_some(TEXT))),
        };
        Input::Coder { agent, request, event }
    }

    /// Starts another model call, or ends anyone's, at times with all that was reserved for it.
    fn call_step(&mut self, id: &AgentId, turn: RequestId) -> ChargeOp {
        let (calls, rng) = (&self.project.head().coder_calls, &mut self.world.rng);
        let Some(call) = calls.get(rng.usize(..calls.len() + 1)) else {
            let (agent, model) = (id.clone(), "cli".into());
            let request =
                CoderRequest { id: rng.u64(..), agent, turn, model, estimate: QUOTE, min_cap: 0 };
            return ChargeOp::QueueCall(request);
        };
        let met_cap = rng.bool();
        let (input, output) = match call.cap {
            Some(cap) if met_cap => (QUOTE.max_input, cap.into()),
            Some(_) => (100, 1),
            None => (0, 0),
        };
        let usage = Usage { input, output, ..Usage::default() };
        let usage = usage.priced(QUOTE.rates.map(|rates| rates.cost(input, output)));
        ChargeOp::FinishCall { id: call.request.id, usage, met_cap }
    }

    fn has_waited(&self, id: &AgentId) -> bool {
        let activation = self.project.agent(id.as_str()).and_then(Agent::activation);
        activation.and_then(|it| it.coding.as_ref()).is_some_and(|coding| coding.has_waited)
    }
}
