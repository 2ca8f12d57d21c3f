//! The tools that one agent is shown, and what its calls of them ask for.

use serde_json::Value;
use volery_core::{Act, ContentId, Draft, Escape, Intent, Notify, Reply, ToolCall};
use volery_models::{ToolSchema, wire_names};
use volery_spec::{AgentSpec, Network, Priority, Spec, Tool, Workspace, text};
use volery_tools::{Action, Invocation};

const CUT_OFF: &str = "your reply was cut off inside this call's arguments, so it did not run. \
                       Make the call again with less in it, or split the work over several calls";

pub(crate) struct Toolbox {
    tools: Vec<Tool>,
    /// One for each of `tools`.
    pub schemas: Vec<ToolSchema>,
    workspace: Workspace,
    network: Network,
    is_confined: bool,
}

/// Keeps a piece of text for the journal.
type Keep<'a> = dyn FnMut(String) -> ContentId + 'a;

impl Toolbox {
    pub fn new(spec: &Spec, agent: &AgentSpec, is_confined: bool) -> Self {
        let tools: Vec<Tool> = spec.tools_of(agent).collect();
        let schema = |(tool, name): (&Tool, String)| {
            let definition = volery_tools::definition(*tool);
            let parameters =
                serde_json::value::to_raw_value(&definition.parameters).unwrap_or_default();
            ToolSchema { name, description: definition.description.into(), parameters }
        };
        let schemas = tools
            .iter()
            .zip(wire_names(tools.iter().map(|tool| tool.name())))
            .map(schema)
            .collect();
        Self {
            tools,
            schemas,
            workspace: agent.workspace,
            network: spec.backend.network,
            is_confined,
        }
    }

    /// What the tools add to a request.
    pub fn bytes(&self) -> u64 {
        self.schemas
            .iter()
            .map(|tool| {
                (tool.name.len() + tool.description.len() + tool.parameters.get().len()) as u64
            })
            .sum()
    }

    /// The name under which the model knows the tool, if it has it.
    pub fn name_of(&self, tool: Tool) -> Option<&str> {
        self.named().find(|(own, _)| *own == tool).map(|(_, name)| name)
    }

    fn named(&self) -> impl Iterator<Item = (Tool, &str)> {
        self.tools.iter().copied().zip(self.schemas.iter().map(|schema| schema.name.as_str()))
    }

    /// One intent for each call of the reply.
    pub fn intents(&self, reply: &Reply, keep: &mut Keep<'_>) -> Vec<Intent> {
        let intent = |(index, call): (usize, &ToolCall)| {
            // Elsewhere, blank arguments mean none; here they mean that the limit came first.
            let is_cut = reply.truncated
                && index + 1 == reply.calls.len()
                && call.arguments.trim().is_empty();
            let intent = if is_cut { Err(CUT_OFF.into()) } else { self.intent(call, keep) };
            intent.unwrap_or_else(|reason| Intent::Invalid { reason })
        };
        reply.calls.iter().enumerate().map(intent).collect()
    }

    fn intent(&self, call: &ToolCall, keep: &mut Keep<'_>) -> Result<Intent, String> {
        let tool = self.resolve(&call.name)?;
        Ok(match invocation(tool, call)? {
            Invocation::Send { body, recipient, channel, priority } => {
                let channel = channel.map(|name| format!("#{}", name.trim_start_matches('#')));
                Intent::Send(Draft {
                    to: recipient.or(channel).map(short),
                    priority: priority.unwrap_or(Priority::P3),
                    body: keep(body),
                })
            }
            Invocation::Wait { reason, pm, notify_pm } => Intent::Wait {
                notify: notify_pm
                    .unwrap_or(true)
                    .then(|| Notify { to: pm.map(short), reason: reason.map(&mut *keep) }),
            },
            Invocation::Submit { report } => Intent::Submit { report: keep(report) },
            Invocation::Action(action) => Intent::Act(self.act(tool, &action)),
        })
    }

    /// Prompts name tools with dots, so a model may too.
    fn resolve(&self, name: &str) -> Result<Tool, String> {
        let found =
            self.named().find(|(tool, wire)| *wire == name || Tool::named(name) == Some(*tool));
        found.map(|(tool, _)| tool).ok_or_else(|| {
            let names: Vec<&str> = self.named().map(|(_, name)| name).collect();
            let valid = if names.is_empty() {
                "You have no tools".into()
            } else {
                format!("Your tools: {}", names.join(", "))
            };
            format!("you have no tool `{}`. {valid}", text::one_line(name, 80))
        })
    }

    fn act(&self, tool: Tool, action: &Action) -> Act {
        let escape = match tool {
            Tool::Shell if !self.is_confined => Some(Escape::Unsandboxed),
            _ if action.wants_network() && self.network == Network::Off => Some(Escape::Network),
            _ => None,
        };
        Act { tool, workspace: self.workspace, escape }
    }

    /// The action of a call that passed the gate as `cleared`, if it is still the same act.
    pub fn action(&self, call: &ToolCall, cleared: Act) -> Result<Action, String> {
        match invocation(cleared.tool, call)? {
            Invocation::Action(action) if self.act(cleared.tool, &action) == cleared => Ok(action),
            _ => Err("The workspace or sandbox changed after this call was made, so it did not run. Make it again.".into()),
        }
    }
}

/// No valid address is this long, and the core keeps addresses in its state.
fn short(address: String) -> String {
    text::head(address.trim(), 300).into()
}

fn invocation(tool: Tool, call: &ToolCall) -> Result<Invocation, String> {
    Invocation::parse(tool, &arguments(call)?).map_err(|bad| bad.to_string())
}

/// A call's arguments. Broken JSON is never repaired: half a command can be worse than none.
pub(crate) fn arguments(call: &ToolCall) -> Result<Value, String> {
    match call.arguments.trim() {
        "" | "null" => Ok(Value::Object(serde_json::Map::new())),
        json => serde_json::from_str(json).map_err(|error| match error.is_eof() {
            true => CUT_OFF.into(),
            false => format!("the arguments are not valid JSON ({error}), so the call did not run"),
        }),
    }
}
