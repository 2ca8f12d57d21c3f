//! The one dispatch of tool calls: [`ToolJob::new`] picks the work by the kind of tool, and
//! [`ToolJob::run`] does it. Whatever does the work, its output is masked and bounded.
//!
//! A call that only sends, waits, submits, plans or starts a sub-agent is no job. The core carries
//! those out itself.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::Mutex;
use volery_project::{AgentIdentity, wording};
use volery_spec::{TaskTool, ToolError, ToolName};
use volery_tools::{Action, Invocation, ToolContext, ToolImage, ToolOutput, bounded, watching};

use super::toolbox::Toolbox;
use crate::embedding_budget::Payer;
use crate::handle::Handle;
use crate::toolpacks::{self, ToolCaller};

/// Gets the output of a command as it comes.
pub(crate) type OnOutput = Box<dyn FnMut(String) + Send>;

/// The work of one tool call.
pub(crate) enum ToolJob {
    Action(Action),
    /// The instructions of a skill that runs inline.
    Skill(String),
    KbSearch {
        query: String,
        top_k: Option<u32>,
    },
    KbIndex {
        paths: Vec<String>,
    },
    McpSearch {
        query: String,
    },
    Mcp {
        tool: ToolName,
        arguments: Map<String, Value>,
    },
    Pack {
        tool: ToolName,
        arguments: Value,
    },
    Task {
        tool: TaskTool,
        arguments: Value,
    },
}

impl ToolJob {
    pub fn new(toolbox: &Toolbox, tool: &ToolName, arguments: Value) -> Result<Self, ToolError> {
        if let Some(deferred) = toolbox.deferred.get(tool) {
            deferred.check(&arguments).map_err(|why| toolbox.context.secrets.mask(why))?;
        }
        match (tool, arguments) {
            (ToolName::Builtin(tool), arguments) => {
                Self::of_invocation(toolbox, Invocation::parse(*tool, &arguments)?)
            }
            (ToolName::Mcp(_), Value::Object(arguments)) => {
                Ok(Self::Mcp { tool: tool.clone(), arguments })
            }
            (ToolName::Pack(_), arguments @ Value::Object(_)) => {
                if let Some((_, tool)) = toolbox.resources.pack_tool(tool) {
                    toolpacks::check_arguments(tool, &arguments)?;
                }
                Ok(Self::Pack { tool: tool.clone(), arguments })
            }
            (ToolName::Task(tool), arguments @ Value::Object(_)) => {
                Ok(Self::Task { tool: *tool, arguments })
            }
            (ToolName::Mcp(_) | ToolName::Pack(_) | ToolName::Task(_), _) => {
                Err(ToolError::new("the arguments must be a JSON object"))
            }
            (ToolName::Cli(_), _) => Err(ToolError::new("a coding CLI carries out its own calls")),
        }
    }

    pub fn of_invocation(toolbox: &Toolbox, invocation: Invocation) -> Result<Self, ToolError> {
        Ok(match invocation {
            Invocation::Action(action) => Self::Action(action),
            Invocation::Skill { skill, args } => {
                Self::Skill(wording::skill(&skill, toolbox.skill(&skill)?, args.as_deref()))
            }
            Invocation::KbSearch { query, top_k } => Self::KbSearch { query, top_k },
            Invocation::McpSearch { query } => Self::McpSearch { query },
            Invocation::KbIndex { paths } => Self::KbIndex { paths },
            Invocation::Send { .. }
            | Invocation::Wait { .. }
            | Invocation::Submit { .. }
            | Invocation::Agenda(_)
            | Invocation::Subagent { .. } => {
                return Err(ToolError::new("the core carries out this call"));
            }
        })
    }

    pub fn action(&self) -> Option<&Action> {
        if let Self::Action(action) = self { Some(action) } else { None }
    }

    /// What it would change, for a person who is asked.
    pub fn preview(&self, toolbox: &Toolbox) -> Option<String> {
        self.action()?.preview(&toolbox.context)
    }

    /// `approved_diff` is the change that a person was shown, perhaps hours ago. The job then runs only
    /// if it would still make that change.
    pub async fn run(
        self,
        toolbox: Arc<Toolbox>,
        caller: ToolCaller,
        host: Handle,
        approved_diff: Option<String>,
        on_output: Option<OnOutput>,
    ) -> ToolOutput {
        // Two approved changes to one file must not both pass the comparison.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = if approved_diff.is_some() { Some(ONE_AT_A_TIME.lock().await) } else { None };
        if approved_diff.is_some() && self.preview(&toolbox) != approved_diff {
            let changed = "Nothing was written: a file has changed since the user was shown this \
                           edit. Read it, then make the call again.";
            let objection = self.action().and_then(|action| action.objection(&toolbox.context));
            return Err(ToolError::new(objection.as_deref().unwrap_or(changed))).into();
        }

        let Toolbox { resources, context, .. } = &*toolbox;
        let knowledge = resources.knowledge.as_ref().ok_or("This project has no knowledge base.");
        let told = |error: volery_kb::Error| ToolError::new(error);
        let payer = || Payer { agent: Some(caller.agent.clone()), host: Arc::new(host.clone()) };
        let output: ToolOutput = match self {
            // These two are of a bounded size already.
            Self::Action(action) => {
                let Some(on_output) = on_output.filter(|_| action.runs_command(context)) else {
                    return action.run(context.clone()).await;
                };
                let run = |watcher| {
                    let sandbox = context.sandbox.watched(watcher);
                    action.run(Arc::new(ToolContext { sandbox, ..ToolContext::clone(context) }))
                };
                return watching(&context.secrets, on_output, run).await;
            }
            Self::Skill(text) => return Ok(context.secrets.mask(text)).into(),
            Self::KbSearch { query, top_k } => {
                async { knowledge?.search_text(query, top_k, payer()).await.map_err(told) }
                    .await
                    .into()
            }
            Self::KbIndex { paths } => {
                async { knowledge?.index_text(paths, payer()).await.map_err(told) }.await.into()
            }
            Self::McpSearch { query } => {
                let toolbox = toolbox.clone();
                let search = tokio::task::spawn_blocking(move || toolbox.deferred.search(&query));
                search.await.map_err(ToolError::new).flatten().into()
            }
            Self::Mcp { tool, arguments } => {
                let mut called = resources.mcp.call(&tool, arguments).await;
                if let Some(deferred) = toolbox.deferred.get(&tool).filter(|_| called.failed) {
                    called.text = deferred.explain(called.text);
                }
                let image =
                    called.image.map(|(media_type, base64)| ToolImage { media_type, base64 });
                ToolOutput { text: called.text, failed: called.failed, image, exit_code: None }
            }
            Self::Pack { tool, arguments } => match resources.pack_tool(&tool) {
                Some((pack, tool)) => {
                    let ran = Box::pin(pack.run_tool(tool, arguments, caller, context, host)).await;
                    ran.map_err(|why| format!("{} failed: {why}", tool.name).into()).into()
                }
                None => Err(format!("no toolpack has the tool `{tool}`").into()).into(),
            },
            Self::Task { tool, arguments } => {
                let identity = AgentIdentity::new(&caller.agent, caller.activation);
                let (dir, host) =
                    (resources.dir.clone(), Arc::new(host.for_agent(identity.clone())));
                Box::pin(volery_service::call_within(dir, host, identity, tool, arguments))
                    .await
                    .into()
            }
        };
        ToolOutput { text: bounded(context, output.text).await, ..output }
    }
}
