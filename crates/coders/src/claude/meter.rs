//! Counts each model call as it streams, and tops up from the totals of a result.

use std::collections::HashMap;

use serde_json::Value;

use crate::turn::TurnState;
use crate::wire::Lenient;
use crate::{CliEvent, Tokens};

const CALL: [&str; 4] =
    ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
const TOTAL: [&str; 4] =
    ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"];

#[derive(Default)]
pub(super) struct TokenTally {
    /// What is counted of each message, by its id.
    messages: HashMap<String, Tokens>,
    /// The id and model of the message that streams, by the call of its sub-agent.
    streaming: HashMap<String, (String, String)>,
    /// What is counted of the conversation's totals, by model.
    models: HashMap<String, Tokens>,
    earlier_cost: f64,
    /// Set if a resumed conversation did not say what its totals were at the start.
    lacks_baseline: bool,
}

impl TokenTally {
    pub(super) fn resume(&mut self, session: &Value) {
        self.lacks_baseline = !session.is_object();
        self.earlier_cost = session["total_cost_usd"].as_f64().unwrap_or_default();
        self.models = totals(&session["model_usage"]);
    }

    pub(super) fn event(&mut self, line: &Value, turn: &mut TurnState) {
        let (event, agent) = (&line["event"], line["parent_tool_use_id"].text());
        if event["type"] == "message_start" {
            let [id, model] = ["id", "model"].map(|key| event["message"][key].text().to_owned());
            self.streaming.insert(agent.into(), (id, model));
            self.message(event, turn);
        } else if event["type"] == "message_delta"
            && let Some((id, model)) = self.streaming.get(agent).cloned()
        {
            self.count(&id, &model, &event["usage"], turn);
        }
    }

    pub(super) fn message(&mut self, holder: &Value, turn: &mut TurnState) {
        let message = &holder["message"];
        self.count(message["id"].text(), message["model"].text(), &message["usage"], turn);
    }

    fn count(&mut self, id: &str, model: &str, usage: &Value, turn: &mut TurnState) {
        let counted = self.messages.entry(id.into()).or_default();
        let more = Tokens::of_parts(usage, CALL).beyond(*counted);
        *counted = counted.plus(more);
        self.add(model, more, turn);
    }

    fn add(&mut self, model: &str, more: Tokens, turn: &mut TurnState) {
        let counted = self.models.entry(model.into()).or_default();
        *counted = counted.plus(more);
        turn.used(Some(model.into()), more);
    }

    pub(super) fn result(&mut self, line: &Value, turn: &mut TurnState) {
        if self.lacks_baseline {
            return;
        }
        let totals = totals(&line["modelUsage"]);
        let sum =
            |all: &HashMap<_, Tokens>| all.values().copied().fold(Tokens::default(), Tokens::plus);
        // A gateway may answer under another model's name, so the sums bound each model's share.
        let mut missing = sum(&totals).beyond(sum(&self.models));
        for (model, total) in totals {
            let own = total.beyond(self.models.get(&model).copied().unwrap_or_default());
            let more = own.beyond(own.beyond(missing));
            missing = missing.beyond(more);
            self.add(&model, more, turn);
        }
        self.cost(line["total_cost_usd"].as_f64(), turn);
    }

    /// `report` starts like `Estimated cost: $0.0123`.
    pub(super) fn cost_so_far(&self, report: &str, turn: &mut TurnState) {
        let amount = report.split_once('$').and_then(|(_, rest)| rest.split_whitespace().next());
        // The figure is rounded, and booked cost cannot be taken back. So use its lower bound.
        let floor = |amount: &str| {
            let places = amount.split_once('.')?.1.len().try_into().ok()?;
            Some(amount.parse::<f64>().ok()? - 0.5 / 10_f64.powi(places))
        };
        self.cost(amount.and_then(floor), turn);
    }

    fn cost(&self, total: Option<f64>, turn: &mut TurnState) {
        let cost = total.unwrap_or_default() - self.earlier_cost;
        if cost > 0.0 && !self.lacks_baseline {
            turn.emit(CliEvent::Cost(cost));
        }
    }
}

fn totals(by_model: &Value) -> HashMap<String, Tokens> {
    let mut totals = HashMap::<String, Tokens>::new();
    for (name, usage) in by_model.as_object().into_iter().flatten() {
        // A suffix such as `[1m]` names a context window, and no message has it.
        let total = totals.entry(name.split('[').next().unwrap_or(name).into()).or_default();
        *total = total.plus(Tokens::of_parts(usage, TOTAL));
    }
    totals
}
