//! Tool calls that have ended, and counts of calls and failures for each tool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use volery_core::{CallId, EventKind};
use volery_spec::{AgentId, Spec, Tool, ToolName, text};
use volery_store::{EventRecord, Window};

use super::{Time, View};
use crate::Error;
use crate::wording::{self, arguments};

/// A call's output, and each text in its arguments, is cut to this length.
const TEXT_BYTES: usize = 2000;
const COUNTED_CALLS: u64 = 5000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct CallView {
    /// The sequence number of its result.
    pub seq: u64,
    pub at: Time,
    pub agent: Option<AgentId>,
    pub call: CallId,
    pub tool: String,
    pub arguments: Value,
    pub failed: bool,
    pub output: String,
    /// Whether long text was cut. The agent's history has all of it.
    pub truncated: bool,
}

/// One tool's use, counted over the project's latest 5,000 calls.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct ToolStatus {
    pub tool: String,
    /// The configured agents that may call it.
    pub agents: Vec<AgentId>,
    pub calls: u64,
    pub failed: u64,
    pub last_call_at: Option<Time>,
    pub last_error: Option<String>,
}

fn declared(spec: &Spec) -> Vec<ToolName> {
    let custom = spec.custom_packs().flat_map(|(_, pack)| &pack.tools);
    let custom = custom.map(|tool| tool.tool_name());
    Tool::ALL.iter().map(|tool| (*tool).into()).chain(custom).collect()
}

/// Returns whether anything was cut.
fn shorten(value: &mut Value) -> bool {
    match value {
        Value::String(whole) => cut(whole),
        Value::Array(items) => items.iter_mut().map(shorten).filter(|cut| *cut).count() > 0,
        Value::Object(keys) => keys.values_mut().map(shorten).filter(|cut| *cut).count() > 0,
        _ => false,
    }
}

fn cut(whole: &mut String) -> bool {
    let is_long = whole.len() > TEXT_BYTES;
    whole.truncate(text::head(whole, TEXT_BYTES).len());
    is_long
}

impl View {
    pub fn tool_calls(
        &self,
        agent: Option<&AgentId>,
        window: Window,
    ) -> Result<Vec<CallView>, Error> {
        let tools = declared(&*self.spec()?);
        let by_model_name: BTreeMap<_, _> =
            tools.iter().map(|tool| (tool.as_str().replace('.', "_"), tool.as_str())).collect();
        let mut calls = Vec::new();
        for EventRecord { seq, at, agent, kind } in
            self.journal.events_of_type("tool.completed", agent, window)?
        {
            let EventKind::ToolCompleted { call, outcome, .. } = kind else { continue };
            let (created, result) =
                (self.journal.call(call)?, wording::outcome(&outcome, &self.journal)?);
            let known = by_model_name
                .get(&created.name)
                .copied()
                .or(Tool::named(&created.name).map(Tool::name));
            let mut arguments = arguments(&created).unwrap_or(Value::String(created.arguments));
            let mut output = result.text;
            calls.push(CallView {
                seq,
                at: Time(at),
                agent,
                call,
                tool: known.map_or(created.name, String::from),
                truncated: shorten(&mut arguments) | cut(&mut output),
                arguments,
                failed: result.failed,
                output,
            });
        }
        Ok(calls)
    }

    /// Each tool that an agent holds or has called, by name.
    pub fn tool_status(&self) -> Result<Vec<ToolStatus>, Error> {
        let spec = self.spec()?;
        let mut tools = BTreeMap::<String, ToolStatus>::new();
        for call in self.tool_calls(None, Window::Last(COUNTED_CALLS))? {
            let status = tools.entry(call.tool).or_default();
            (status.calls, status.last_call_at) = (status.calls + 1, Some(call.at));
            if call.failed {
                (status.failed, status.last_error) = (status.failed + 1, Some(call.output));
            }
        }
        for tool in declared(&spec) {
            tools.entry(tool.as_str().into()).or_default();
        }
        let named = tools.into_iter().map(|(tool, status)| {
            let name = Tool::named(&tool).map_or(ToolName::from(tool.as_str()), Into::into);
            let holders = spec.members().filter(|it| spec.grants(it.entry, name.clone()));
            ToolStatus { agents: holders.map(|it| it.id).collect(), tool, ..status }
        });
        Ok(named.filter(|it| it.calls > 0 || !it.agents.is_empty()).collect())
    }

    /// Totals for the whole journal. It reads all of it, so it is slow for a long run.
    pub fn counts(&self) -> Result<BTreeMap<&'static str, u64>, Error> {
        Ok(self.journal.counts()?)
    }
}
