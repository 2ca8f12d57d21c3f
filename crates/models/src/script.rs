//! A model that answers from a file. It keeps no state: an agent's position in its script is the
//! number of replies in its journal, so a scripted run resumes like any other.

use volery_core::{Reply, ToolCall, Usage};
use volery_spec::{Preset, Script, ScriptedReply, ScriptedUsage, text};

use crate::names::legal_name;
use crate::prices::Tariff;
use crate::{Answer, Failure, Request, Turn};

const SUMMARY: &str = "The work so far followed the script.";

#[derive(Debug)]
pub(crate) struct ScriptedModel {
    pub script: Script,
    pub preset: Preset,
    pub tariff: Tariff,
}

impl ScriptedModel {
    pub fn new(script: Script, preset: &Preset) -> Self {
        let tariff = Tariff::written(preset.price.unwrap_or_default());
        Self { script, preset: preset.clone(), tariff }
    }

    /// Returns the answer, and the milliseconds that it should take.
    pub fn answer(&self, request: &Request<'_>) -> (Result<Answer, Failure>, u64) {
        let Some(number) = request.replies.checked_add(1) else {
            let reply = Reply { text: SUMMARY.into(), ..Reply::default() };
            return (Ok(Answer { reply, usage: Usage::default() }), 0);
        };
        let [agent, _] = request.speaker;
        let replies = request.speaker.iter().find_map(|name| self.script.get(*name));
        let Some(step) =
            replies.and_then(|replies| replies.get(usize::try_from(request.replies).ok()?))
        else {
            return (
                Err(Failure::fatal(format!("the script has no reply {number} for `{agent}`"))),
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
            return (Err(Failure::fatal(message)), 0);
        }
        let ScriptedUsage { input, output } = step.usage.unwrap_or_default();
        let usage =
            Usage { input, output: output.min(request.output_cap.into()), ..Usage::default() };
        let usage = self.tariff.bill(usage.into());
        (Ok(Answer { reply: reply(step, number), usage }), step.delay_ms.unwrap_or(0))
    }
}

/// What the agent has received since its last reply.
fn received_since_last_reply(turns: &[Turn]) -> String {
    let last_reply = turns.iter().rposition(|turn| matches!(turn, Turn::Assistant(_)));
    let texts = turns.iter().skip(last_reply.unwrap_or(0)).flat_map(|turn| match turn {
        Turn::User(text) => vec![text.as_str()],
        Turn::Assistant(round) => round.calls().map(|(_, result)| result.text.as_str()).collect(),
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
