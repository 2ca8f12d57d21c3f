//! A model that answers from a file. It keeps no state: an agent's position in its script is the
//! number of replies in its journal, so a scripted run resumes like any other.

use volery_core::{Reply, ToolCall, Usage};
use volery_spec::{Preset, ScriptedReplies, ScriptedReply, ScriptedUsage, text};

use crate::names::legal_name;
use crate::prices::Pricing;
use crate::{Completion, HistoryTurn, ModelError, ModelRequest};

const SUMMARY: &str = "The work so far followed the script.";

#[derive(Debug)]
pub(crate) struct ScriptedModel {
    pub script: ScriptedReplies,
    pub preset: Preset,
    pub pricing: Pricing,
}

impl ScriptedModel {
    pub fn new(script: ScriptedReplies, preset: &Preset) -> Self {
        let pricing = Pricing::written(preset.price.unwrap_or_default());
        Self { script, preset: preset.clone(), pricing }
    }

    /// Returns the answer, and the milliseconds that it should take.
    pub fn answer(&self, request: &ModelRequest<'_>) -> (Result<Completion, ModelError>, u64) {
        let Some(number) = request.replies.checked_add(1) else {
            let reply = Reply { text: SUMMARY.into(), ..Reply::default() };
            return (Ok(Completion { reply, usage: Usage::default() }), 0);
        };
        let [agent, _] = request.speaker;
        let replies = request.speaker.iter().find_map(|name| self.script.get(*name));
        let Some(step) =
            replies.and_then(|replies| replies.get(usize::try_from(request.replies).ok()?))
        else {
            return (
                Err(ModelError::fatal(format!("the script has no reply {number} for `{agent}`"))),
                0,
            );
        };
        let received_since_last_reply = received_since_last_reply(request.turns);
        if let Some(expected) = step
            .expect
            .as_ref()
            .filter(|expected| !received_since_last_reply.contains(expected.as_str()))
        {
            let got = text::one_line(&received_since_last_reply, 400);
            let message = format!(
                "reply {number} of `{agent}` in the script expects {expected:?}, but it received: {got}"
            );
            return (Err(ModelError::fatal(message)), 0);
        }
        let ScriptedUsage { input, output } = step.usage.unwrap_or_default();
        let usage =
            Usage { input, output: output.min(request.output_cap.into()), ..Usage::default() };
        let usage = self.pricing.bill(usage.into());
        (Ok(Completion { reply: reply(step, number), usage }), step.delay_ms.unwrap_or(0))
    }
}

/// What the agent has received since its last reply.
fn received_since_last_reply(turns: &[HistoryTurn]) -> String {
    let last_reply = turns.iter().rposition(|turn| matches!(turn, HistoryTurn::Assistant(_)));
    let texts = turns.iter().skip(last_reply.unwrap_or(0)).flat_map(|turn| match turn {
        HistoryTurn::User(text) | HistoryTurn::UserWithImages(text, _) => vec![text.as_str()],
        HistoryTurn::Assistant(round) => {
            round.calls().map(|(_, result)| result.text.as_str()).collect()
        }
    });
    texts.collect::<Vec<_>>().join("\n")
}

fn reply(step: &ScriptedReply, number: u64) -> Reply {
    let calls = step.calls.iter().enumerate().map(|(index, call)| ToolCall {
        id: format!("script_{number}_{index}"),
        name: legal_name(&call.tool).into(),
        arguments: serde_json::Value::Object(call.args.clone()).to_string(),
    });
    Reply {
        text: step.text.clone().unwrap_or_default(),
        calls: calls.collect(),
        ..Reply::default()
    }
}
