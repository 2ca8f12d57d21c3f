//! One chat, as every front end that stays with it needs it: the terminal and `volery acp` only parse
//! their input, call this, and show the journal.

mod attachments;
mod commands;
mod earlier;

use std::path::PathBuf;
use std::sync::Arc;

use volery_config::Source;
use volery_core::{
    Agent, ApprovalId, ChatChange, ChatMode, EventKind, Finish, Phase, Project, Refusal, Task,
    Verdict,
};
use volery_project::wording::chat::PLAN_ACCEPTED;
use volery_project::{
    ApprovalView, Command, Error, LiveDelta, ProjectDir, Receipt, UserMessage, View, Window,
};
use volery_runtime::{Client, Deltas};
use volery_spec::{AgentId, Priority, Spec, TaskId, text};

pub use self::attachments::{Attachment, mention};
pub use self::commands::split_command;
pub use self::earlier::earlier_chats;
use crate::exit::Failure;
use crate::output::note;
use crate::project::{Context, Runnable};
use crate::prompt::unless_answered;
use crate::start;

pub struct ChatSession {
    pub context: Context,
    source: Source,
    pub dir: ProjectDir,
    pub client: Client,
    pub view: View,
    /// The configured agent.
    pub agent: AgentId,
    /// The chat is created when it is first needed, so that an empty one leaves nothing in the journal.
    pub id: Option<AgentId>,
    /// The tasks that its work was handed to from here.
    pub handed_over: Vec<TaskId>,
    /// `None` unless it shows replies and output as they arrive.
    deltas: Option<Deltas>,
    has_host: bool,
}

pub enum SessionUpdate {
    /// The journal has more.
    Committed,
    Delta(LiveDelta),
    /// Call [`ChatSession::host_left`].
    HostLeft,
}

impl ChatSession {
    /// Loads the configuration and pins it. No agent runs until [`Self::go_live`].
    pub async fn connect(
        context: &Context,
        file: Option<PathBuf>,
        agent: Option<&str>,
        streams: bool,
    ) -> Result<Self, Failure> {
        let source = context.source(file)?;
        let Runnable { loaded, origin, .. } = context.runnable(&source)?;
        let spec = Arc::new(loaded.spec);
        let agent = agent_named(&spec, agent)?;
        let dir = start::register(&spec, &origin, false).await?;
        let mut client = Client::open(&dir, true).await?;
        let view = View::open(&dir)?;
        client.send(Command::Configure(spec)).await?;
        Ok(Self {
            context: context.clone(),
            source,
            dir,
            client,
            view,
            agent,
            id: None,
            handed_over: Vec::new(),
            deltas: streams.then(Deltas::default),
            has_host: true,
        })
    }

    pub async fn go_live(&mut self) -> Result<(), Failure> {
        self.deltas.iter_mut().for_each(|deltas| *deltas = self.client.deltas());
        self.has_host = true;
        Ok(self.client.go_live().await?)
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<SessionUpdate, Failure> {
        let Self { client, deltas, has_host, .. } = self;
        tokio::select! {
            Some(delta) = async { deltas.as_mut()?.next().await } => Ok(SessionUpdate::Delta(delta)),
            changed = client.changed(), if *has_host => match changed {
                Ok(()) => Ok(SessionUpdate::Committed),
                Err(Error::HostLeft) => Ok(SessionUpdate::HostLeft),
                Err(error) => Err(error.into()),
            },
            else => std::future::pending().await,
        }
    }

    /// Has another host go on with a turn that someone follows. Otherwise the next command finds one.
    pub async fn host_left(&mut self, is_followed: bool) -> Result<(), Failure> {
        self.has_host = false;
        if is_followed { self.find_host().await } else { Ok(()) }
    }

    /// Has a new host go on with the chat, if the last one has left.
    pub async fn find_host(&mut self) -> Result<(), Failure> {
        match self.id.clone().filter(|_| !self.has_host) {
            Some(id) => self.send(Command::ResumeChat(id)).await.map(drop),
            None => Ok(()),
        }
    }

    /// Sending again is safe, because a host answers every command that it has committed before it
    /// exits.
    pub async fn send(&mut self, command: Command) -> Result<Receipt, Failure> {
        loop {
            let was_host = self.client.is_host();
            match start::send_or_host(&mut self.client, &self.dir, command.clone()).await {
                Err(Error::HostLeft) => self.reconnect().await?,
                outcome => {
                    let receipt = outcome?;
                    if self.client.is_host() && !was_host {
                        self.go_live().await?;
                    }
                    return Ok(receipt);
                }
            }
        }
    }

    /// Becomes the host, or finds the new one.
    async fn reconnect(&mut self) -> Result<(), Failure> {
        self.client = Client::open(&self.dir, true).await?;
        // While there was no host, nothing watched the configuration files for changes.
        match self.context.runnable(&self.source) {
            Ok(now) => drop(self.client.send(Command::Configure(Arc::new(now.loaded.spec))).await?),
            Err(errors) => {
                note(format_args!("{errors}\nThe previous configuration still applies."))
            }
        }
        self.go_live().await
    }

    /// The chat's id, once it exists.
    pub async fn open(&mut self) -> Result<AgentId, Failure> {
        if self.id.is_none() {
            self.id = self.send(Command::OpenChat(self.agent.clone())).await?.created.chat;
        }
        Ok(self.id.clone().ok_or(Error::HostLost("it did not say what it made".into()))?)
    }

    /// Turns to an earlier chat, or with no `id` to a new one.
    pub async fn switch(&mut self, agent: AgentId, id: Option<AgentId>) {
        self.leave().await;
        (self.agent, self.id) = (agent, id);
    }

    /// Ends the chat's background processes, which a host that stays would keep.
    pub async fn leave(&mut self) {
        let (Some(id), Ok(project)) = (self.id.clone(), self.view.project()) else { return };
        if project.processes_of(&id).next().is_some() {
            // It fails only if they or their host have ended meanwhile.
            let _ = self.client.send(Command::LeaveChat(id)).await;
        }
    }

    pub async fn change(&mut self, change: ChatChange<String>) -> Result<(), Failure> {
        let id = self.open().await?;
        self.send(Command::ChangeChat(id, change)).await.map(drop)
    }

    /// Starts a turn, or reaches the agent at its next step.
    pub async fn say(&mut self, text: String) -> Result<(), Failure> {
        let to = Some(self.open().await?.to_string());
        self.send(Command::Converse(UserMessage::new(to, Priority::P1, text))).await.map(drop)
    }

    /// Whether the last thing in a chat in plan mode is its agent's answer.
    pub fn has_new_plan(&self, project: &Project) -> Result<bool, Failure> {
        let Some(id) = self.id.as_ref().filter(|_| self.mode(project) == ChatMode::Plan) else {
            return Ok(false);
        };
        let last = self.view.journal.events(Some(id), Window::Last(1)).map_err(Error::from)?.pop();
        Ok(last.is_some_and(|last| {
            matches!(last.kind, EventKind::ActivationCompleted { finish: Finish::Replied, .. })
        }))
    }

    /// Ends plan mode, and has the agent carry its plan out.
    pub async fn accept_plan(&mut self, more: &str) -> Result<(), Failure> {
        self.change(ChatChange::Mode(ChatMode::Default)).await?;
        self.say(format!("{PLAN_ACCEPTED} {more}").trim_end().into()).await
    }

    pub async fn interrupt(&mut self) -> Result<(), Failure> {
        let Some(id) = self.id.clone() else { return Ok(()) };
        match self.send(Command::Interrupt(id)).await {
            Ok(_) | Err(Failure::Runtime(Error::Refused(Refusal::Stale))) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    pub async fn answer(&mut self, id: ApprovalId, verdict: Verdict) -> Result<(), Failure> {
        match self.send(Command::Answer(id, verdict)).await {
            Err(Failure::Runtime(error)) => Ok(unless_answered::<()>(Err(error))?),
            outcome => outcome.map(drop),
        }
    }

    /// The open approvals of this chat and of the tasks that it handed over, and with `others` all that
    /// are no chat's. With `yes`, the routine ones are allowed first.
    pub async fn approvals(
        &mut self,
        others: bool,
        yes: bool,
    ) -> Result<Vec<ApprovalView>, Failure> {
        loop {
            let mut open = self.view.approvals()?;
            open.retain(|it| match (&it.chat, &it.task_id) {
                (Some(_), _) => it.chat == self.id,
                (_, Some(task)) if self.handed_over.contains(task) => true,
                _ => others && it.sender.is_none(),
            });
            match open.iter().find(|approval| yes && approval.is_routine) {
                Some(routine) => self.answer(routine.id, Verdict::AllowUnseen).await?,
                None => return Ok(open),
            }
        }
    }

    pub fn row<'a>(&self, project: &'a Project) -> Option<&'a Agent> {
        project.agent(self.id.as_ref()?.as_str())
    }

    pub fn mode(&self, project: &Project) -> ChatMode {
        self.row(project).map(|row| row.chat.mode).unwrap_or_default()
    }

    /// The open tasks that the agent has started.
    pub fn tasks<'a>(&'a self, project: &'a Project) -> impl Iterator<Item = &'a Task> {
        self.id.iter().flat_map(|chat| project.tasks_below(chat))
    }

    pub fn is_in_turn(&self, project: &Project) -> bool {
        self.id.as_ref().is_some_and(|id| project.is_in_mid_turn(id))
    }

    /// Whether its turn waits for the user's next message, because of a limit or a stop.
    pub fn is_held(&self, project: &Project) -> bool {
        // A chat that was shelved only because its host exited is not held: the next host continues
        // it.
        let is_stopped = |chat: &Agent| project.is_parked(chat) && chat.activation().is_none();
        let tree = self.id.iter().flat_map(|chat| project.subagents_of(chat).chain([chat]));
        let mut activations = tree.filter_map(|id| project.agent(id.as_str())?.activation());
        project.head().limit.is_some()
            || project.head().hosted && self.row(project).is_some_and(is_stopped)
            || activations.any(|activation| matches!(activation.phase, Phase::Held(_)))
    }

    /// Whether a host is taking its turn further, whoever started that.
    pub fn is_at_work(&self, project: &Project) -> bool {
        let is_parked = self.row(project).is_some_and(|row| project.is_parked(row));
        self.has_host && self.is_in_turn(project) && !is_parked && !self.is_held(project)
    }
}

pub fn agent_named(spec: &Spec, name: Option<&str>) -> Result<AgentId, Failure> {
    if spec.agents.is_empty() {
        return Err(Failure::usage(
            "the project has no agents to talk to. `volery init` writes a starter configuration",
        ));
    }
    let name = name.unwrap_or(spec.communication.coordinator_agent.as_str());
    spec.member(name).map(|member| member.id).ok_or_else(|| {
        let valid = spec.roster();
        let nearest = text::nearest(name, valid.iter().map(String::as_str)).map(String::from);
        Error::from(Refusal::UnknownRecipient { name: name.into(), nearest, valid }).into()
    })
}
