//! Answers what a pack's process asks of its project. The process is not trusted: whom it acts for
//! is fixed here, and what it changes passes the core like any other command.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use volery_core::{
    ActivationId, AgentState, CallFacts, CallId, Intent, PackAction, PackRequest, PackTrigger,
    Project, RoundCall,
};
use volery_project::{Command, Created, Error, View};
use volery_service::Connector;
use volery_spec::{AgentId, Priority};
use volery_tools::Secrets;

use super::failure::RequestError;
use super::pack::Pack;
use super::requests;

/// The most messages and signals that one call may make, including its `callSupport` requests.
const MAX_ACTIONS: u32 = 100;

#[derive(Clone)]
pub(super) struct PackBridge {
    pub(super) pack: Arc<Pack>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) role: HandlerKind,
    pub(super) caller: Option<ToolCaller>,
    host: Arc<dyn Connector>,
    actions: Arc<AtomicU32>,
}

/// Which of its module's exports a process calls.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum HandlerKind {
    Runner,
    Support,
    Entry,
    Hook,
}

/// The tool call that a job belongs to.
#[derive(Clone)]
pub(crate) struct ToolCaller {
    pub agent: AgentId,
    pub activation: ActivationId,
    pub call: CallId,
}

#[derive(Deserialize)]
struct SupportArgs {
    tool: String,
    #[serde(default)]
    input: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PendingSignalsArgs {
    agent: Option<AgentId>,
    include_not_ready: bool,
}

type BridgeResult = Result<Value, RequestError>;

impl PackBridge {
    pub(super) fn new(
        pack: Arc<Pack>,
        secrets: Arc<Secrets>,
        role: HandlerKind,
        host: Arc<dyn Connector>,
    ) -> Self {
        Self { pack, secrets, role, caller: None, host, actions: Arc::default() }
    }

    /// The reply as `glue.mjs` reads it. Boxed, because it recurses: a support call starts a process
    /// that makes requests of its own.
    pub(super) fn answer<'a>(
        &'a self,
        op: &'a str,
        args: Value,
    ) -> Pin<Box<dyn Future<Output = Value> + Send + 'a>> {
        Box::pin(async move {
            let answer = match (op, self.role) {
                ("callSupport", HandlerKind::Runner) => {
                    self.call_support(args).await.map_err(|why| why.to_string())
                }
                _ => self.serve(op, args).await.map_err(|why| format!("{op}: {why}")),
            };
            json!(answer)
        })
    }

    async fn serve(&self, op: &str, args: Value) -> BridgeResult {
        match (op, self.role) {
            ("recordSignal", _) => self.record_signal(args).await,
            (_, HandlerKind::Runner) => {
                Err(RequestError::bad_call("only the controller module can do that"))
            }
            ("sendMessage", _) => self.send_message(args).await,
            ("config", _) => Ok(volery_config::toolpacks::public_config(&self.pack.spec)),
            ("projectStats", _) => self.read(|view| Ok(json!(view.journal.counts()?))).await,
            ("listAgents", _) => self.read(|view| Ok(agents(&view.project()?))).await,
            ("agent", _) if let Some(ToolCaller { agent: id, .. }) = self.caller.clone() => {
                self.read(move |view| Ok(agent(&view.project()?, &id))).await
            }
            ("hasPendingSignals", _) => {
                let asked = requests::parse(args)?;
                self.read(move |view| Ok(has_pending(&view.project()?, &asked).into())).await
            }
            _ => Err(RequestError::bad_call("there is no such request")),
        }
    }

    async fn read(
        &self,
        read: impl FnOnce(&View) -> Result<Value, Error> + Send + 'static,
    ) -> BridgeResult {
        let dir = self.pack.dir.clone();
        Ok(tokio::task::spawn_blocking(move || read(&View::open(&dir)?)).await??)
    }

    async fn call_support(&self, args: Value) -> BridgeResult {
        let SupportArgs { tool, input } = requests::parse(args)?;
        let (pack, spec) = (&self.pack.manifest, self.pack.spec.clone());
        let name = pack.tool(&tool).map(|tool| tool.tool_name());
        let (Some(name), Some(ToolCaller { agent: id, call, .. })) = (name, self.caller.clone())
        else {
            let why = format!("callSupport: `{}` has no tool `{tool}`", pack.id);
            return Err(RequestError::bad_call(why));
        };
        // A tool may call another tool's support only if the rules ask no more for that tool than for
        // this one.
        let is_allowed = self.read(move |view| {
            let project = view.project()?;
            let Some(RoundCall { intent: Intent::Execute(facts), .. }) = project.call(&id, call)
            else {
                return Ok(false.into());
            };
            let other = CallFacts { tool: name.clone(), ..facts.clone() };
            let passes =
                [volery_spec::Ruling::Run, spec.judge(facts)].contains(&spec.judge(&other));
            let holds = project.agent(id.as_str()).is_some_and(|it| it.may_use(&id, &name, &spec));
            Ok((passes && holds).into())
        });
        if is_allowed.await? != true {
            let why = format!("callSupport: this agent may not use `{tool}` without approval");
            return Err(RequestError::bad_call(why));
        }
        Ok(Self { role: HandlerKind::Support, ..self.clone() }.run_controller(&tool, input).await?)
    }

    async fn record_signal(&self, args: Value) -> BridgeResult {
        let request = requests::signal(self.pack.manifest.id.clone(), self.trigger(), args)?;
        self.submit(request).await.map(|_| Value::Null)
    }

    async fn send_message(&self, mut args: Value) -> BridgeResult {
        let request =
            requests::message(self.pack.manifest.id.clone(), self.trigger(), args.clone())?;
        let priority = request.priority.unwrap_or(Priority::P2);
        let id = self.submit(request).await?.message.unwrap_or_default();
        let more = [
            ("id", id.to_string()),
            ("project", self.pack.spec.name.clone()),
            ("priority", priority.to_string()),
            ("createdAt", volery_project::now().to_string()),
        ];
        if let Some(record) = args.as_object_mut() {
            record.extend(more.map(|(key, text)| (key.into(), text.into())));
        }
        Ok(args)
    }

    fn trigger(&self) -> PackTrigger {
        match (self.caller.clone(), self.role) {
            (Some(ToolCaller { agent, call, .. }), _) => PackTrigger::Call { agent, call },
            (None, HandlerKind::Entry) => PackTrigger::Entry,
            (None, _) => PackTrigger::Hook,
        }
    }

    async fn submit(&self, mut request: PackRequest<String>) -> Result<Created, RequestError> {
        if self.actions.fetch_add(1, Ordering::Relaxed) >= MAX_ACTIONS {
            let why = format!("one call makes at most {MAX_ACTIONS} messages and signals");
            return Err(RequestError::bad_call(why));
        }
        request.text = self.secrets.mask(request.text);
        if let PackAction::Signal { kind: label, .. }
        | PackAction::Message { sender: Some(label) } = &mut request.action
        {
            *label = self.secrets.mask(std::mem::take(label));
        }
        Ok(self.host.commit(Command::Toolpack(request)).await?.created)
    }
}

fn agents(project: &Project) -> Value {
    let mut ids: Vec<_> = project.spec().members().map(|member| member.id).collect();
    ids.sort();
    ids.iter().map(|id| agent(project, id)).collect()
}

fn agent(project: &Project, id: &AgentId) -> Value {
    let (Some(member), Some(agent)) =
        (project.spec().member(id.as_str()), project.agent(id.as_str()))
    else {
        return Value::Null;
    };
    let status = match agent.state {
        AgentState::Quiet => "quiet",
        AgentState::Running(_) => "running",
        AgentState::Failed { .. } => "failed",
    };
    json!({
        "id": id,
        "project": project.spec().name,
        "displayName": member.display_name(),
        "role": member.entry.role,
        "status": status,
        "model": member.entry.model,
        "tools": member.entry.tools,
        "activeActivationId": agent.activation().map(|it| it.id.to_string()),
        "modelAlive": agent.activation().is_some(),
        "updatedAt": agent.since.to_string(),
    })
}

fn has_pending(project: &Project, asked: &PendingSignalsArgs) -> bool {
    let has = |id: &AgentId| {
        project.inbox(id).next().is_some()
            || asked.include_not_ready
                && project.timers_of(id).any(|it| it.purpose.is_worth_waiting_for())
    };
    match &asked.agent {
        Some(id) => has(id),
        None => project.spec().members().any(|member| has(&member.id)),
    }
}
