//! One session: takes the editor's calls about it, and follows each prompt's turn to its end.

use std::rc::Rc;

use agent_client_protocol_schema::v1::{
    self as acp, AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, Cost,
    Error as RpcError, ErrorCode, PermissionOption, PromptRequest, PromptResponse,
    RequestPermissionRequest, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigSelectOption, SessionMode, SessionModeState, SetSessionConfigOptionResponse,
    SetSessionModeResponse, StopReason, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
    UnstructuredCommandInput, UsageUpdate,
};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use volery_core::{AgentState, ChatChange, ChatMode, Project, Subject, Verdict};
use volery_project::ApprovalView;
use volery_runtime::Consent;

use super::approvals::{self, Answer};
use super::peer::{Call, EditorReply, Peer, error_of};
use super::updates::{Updates, mode_id};
use crate::exit::Failure;
use crate::output::note;
use crate::session::{ChatSession, SessionUpdate, split_command};

const MODES: [(ChatMode, &str, &str); 2] = [
    (ChatMode::Default, "Default", "Changes files and runs commands, as the project's rules allow"),
    (ChatMode::Plan, "Plan", "Only reads, until you accept its plan"),
];

/// Each command's name, a hint of its input, and its purpose.
const COMMANDS: [(&str, Option<&str>, &str); 4] = [
    ("compact", None, "Summarise the conversation now"),
    ("cost", None, "Show what the chat and the project have used"),
    ("undo", None, "Take back the last turn's changes to files"),
    ("task", Some("what to do"), "Hand the work to a worktree in the background"),
];

pub struct EditorSession {
    chat: ChatSession,
    peer: Rc<Peer>,
    updates: Updates,
    yes: bool,
    /// The ids of the prompts that wait for the end of the turn. Later ones have joined the first's.
    prompts: Vec<Option<Value>>,
    question: Option<OpenQuestion>,
}

struct OpenQuestion {
    /// `None` if it is about a plan.
    approval: Option<ApprovalView>,
    /// The editor knows it as a call of its own, which must be closed too.
    own_call: Option<acp::ToolCallId>,
    reply: oneshot::Receiver<EditorReply>,
}

impl EditorSession {
    pub fn new(chat: ChatSession, id: String, peer: Rc<Peer>, yes: bool) -> Result<Self, Failure> {
        let workspace = chat.chat_context()?.workspace().to_owned();
        let mut updates = Updates::new(peer.clone(), id.into(), workspace, chat.view.last_seq()?);
        let project = chat.view.project()?;
        updates.adopt(chat.id.iter().flat_map(|id| project.subagents_of(id)).cloned());
        Ok(Self { chat, peer, updates, yes, prompts: Vec::new(), question: None })
    }

    pub fn replay(&mut self) -> Result<(), Failure> {
        Ok(self.updates.replay(&self.chat)?)
    }

    /// Newer editors read only the options, so the mode is one of those too.
    pub fn settings(&self) -> Result<(SessionModeState, Vec<SessionConfigOption>), Failure> {
        let project = self.chat.view.project()?;
        let current = mode_id(self.chat.mode(&project));
        let modes = MODES
            .map(|(mode, name, about)| SessionMode::new(mode_id(mode), name).description(about));
        let choices = MODES.map(|(mode, name, about)| {
            SessionConfigSelectOption::new(mode_id(mode), name).description(about)
        });
        let mode = SessionConfigOption::select("mode", "Mode", current, Vec::from(choices));
        let mut options = vec![mode.category(SessionConfigOptionCategory::Mode)];
        let models = self.chat.models(&project);
        if let Some(current) = models.first().cloned() {
            let choice = |name: String| SessionConfigSelectOption::new(name.clone(), name);
            let choices: Vec<_> = models.into_iter().map(choice).collect();
            let model = SessionConfigOption::select("model", "Model", current, choices);
            options.push(model.category(SessionConfigOptionCategory::Model));
        }
        Ok((SessionModeState::new(current, modes.into()), options))
    }

    /// Runs until `calls` is closed. A turn that is under way then waits for the session to be loaded.
    pub async fn serve(mut self, mut calls: mpsc::UnboundedReceiver<Call>) {
        let mut outcome = self.offer_commands();
        loop {
            if let Err(failure) = outcome {
                let is_lost = !failure.is_refusal();
                note(format_args!("error: {failure}"));
                self.end_turn(Err(failure.into()));
                if is_lost {
                    break;
                }
            }
            outcome = tokio::select! {
                biased;
                call = calls.recv() => match call {
                    Some(call) => self.take_call(call).await,
                    None => break,
                },
                Some(reply) = async { Some((&mut self.question.as_mut()?.reply).await) } => {
                    self.take_answer(reply.ok()).await
                }
                update = self.chat.next() => self.take_update(update).await,
            };
        }
        self.end_turn(Ok(StopReason::Cancelled));
        self.chat.leave().await;
        if let Err(error) = self.chat.client.close().await {
            note(format_args!("error: {error}"));
        }
    }

    fn offer_commands(&self) -> Result<(), Failure> {
        let spec = self.chat.view.spec()?;
        let skills = self.chat.skills(&spec).into_iter();
        let skills = skills.map(|(name, it)| {
            (name.as_str(), Some("what to apply it to"), it.description.as_str())
        });
        let commands = COMMANDS.into_iter().chain(skills).map(|(name, hint, purpose)| {
            let input = hint
                .map(|it| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(it)));
            AvailableCommand::new(name, purpose).input(input)
        });
        let commands = AvailableCommandsUpdate::new(commands.collect());
        self.updates.send(acp::SessionUpdate::AvailableCommandsUpdate(commands));
        Ok(())
    }

    async fn take_update(&mut self, update: Result<SessionUpdate, Failure>) -> Result<(), Failure> {
        match update? {
            SessionUpdate::Committed => {}
            SessionUpdate::HostLeft => self.chat.host_left(!self.prompts.is_empty()).await?,
            SessionUpdate::Delta(delta) => return Ok(self.updates.stream(delta, &self.chat)?),
        }
        self.refresh().await
    }

    async fn take_call(&mut self, call: Call) -> Result<(), Failure> {
        match call.method.as_str() {
            "session/cancel" => return self.cancel().await,
            "session/set_mode" => {
                let set = async {
                    let mode = call.params::<acp::SetSessionModeRequest>()?.mode_id;
                    self.set_option("mode", &mode.0).await
                };
                let outcome = set.await;
                self.peer.respond(call.id, outcome.map(|_| SetSessionModeResponse::new()));
            }
            "session/set_config_option" => {
                let set = async {
                    let request: acp::SetSessionConfigOptionRequest = call.params()?;
                    let value = request.value.as_value_id().map_or("", |value| &value.0);
                    self.set_option(&request.config_id.0, value).await
                };
                let outcome = set.await;
                self.peer.respond(call.id, outcome.map(SetSessionConfigOptionResponse::new));
            }
            _ => match self.prompt(&call).await {
                Ok(true) => self.prompts.push(call.id),
                done => self
                    .peer
                    .respond(call.id, done.map(|_| PromptResponse::new(StopReason::EndTurn))),
            },
        }
        self.refresh().await
    }

    async fn set_option(
        &mut self,
        option: &str,
        value: &str,
    ) -> Result<Vec<SessionConfigOption>, RpcError> {
        match (option, MODES.iter().find(|(mode, ..)| mode_id(*mode) == value)) {
            ("mode", Some((mode, ..))) => self.chat.change(ChatChange::Mode(*mode)).await?,
            ("model", _) if !value.is_empty() => self.chat.set_model(value).await?,
            _ => {
                return Err(error_of(
                    ErrorCode::InvalidParams,
                    format!("there is no {option} `{value}`"),
                ));
            }
        }
        Ok(self.settings()?.1)
    }

    /// Returns whether it has set the agent to work.
    async fn prompt(&mut self, call: &Call) -> Result<bool, RpcError> {
        let (words, attachments) = super::prompt::message(call.params::<PromptRequest>()?.prompt)?;
        let spec = self.chat.view.spec().map_err(Failure::from)?;
        self.updates.start_turn();
        // A message that answers a plan takes the place of the question.
        if self.question.as_ref().is_some_and(|it| it.approval.is_none()) {
            self.close_question(false);
        }
        let text = match split_command(&words) {
            Some(("compact", _)) => return Ok(self.chat.compact().await.map(|()| true)?),
            Some(("cost", _)) => {
                self.updates.say(&self.chat.cost()?.replace('\n', "  \n"));
                return Ok(false);
            }
            Some(("undo", "")) => {
                self.updates.say(&self.chat.undo().await?.replace('\n', "  \n"));
                return Ok(false);
            }
            Some(("task", objective)) => {
                self.updates.say(&self.chat.hand_over(objective).await?);
                return Ok(false);
            }
            command => command.and_then(|(name, args)| self.chat.skill_message(&spec, name, args)),
        };
        self.chat.say_with(text.unwrap_or(words), attachments, Consent::Given).await?;
        Ok(true)
    }

    async fn cancel(&mut self) -> Result<(), Failure> {
        // Each prompt that the agent has not read yet starts another activation.
        for _ in 0..self.prompts.len().max(1) {
            self.chat.interrupt().await?;
        }
        self.updates.catch_up(&self.chat)?;
        self.end_turn(Ok(StopReason::Cancelled));
        Ok(())
    }

    /// Tells what is new, asks what must be asked, and notices the end of the turn.
    async fn refresh(&mut self) -> Result<(), Failure> {
        // The state is read first, so that all that led to it is told before its end is.
        let project = self.chat.view.project()?;
        let open = self.chat.approvals(!self.prompts.is_empty(), self.yes).await?;
        self.updates.catch_up(&self.chat)?;
        let asked = self.question.as_ref().and_then(|question| question.approval.as_ref());
        if asked.is_some_and(|asked| open.iter().all(|it| it.id != asked.id)) {
            self.close_question(false);
        }
        if self.prompts.is_empty() || self.question.is_some() {
            return Ok(());
        }
        if let Some(approval) = open.into_iter().next() {
            return self.ask_approval(approval);
        }
        if self.chat.is_in_turn(&project) && !self.chat.is_held(&project) {
            return Ok(());
        }
        if self.chat.has_new_plan(&project)? {
            let (call, options) = approvals::plan_request(self.chat.view.last_seq()?);
            self.ask(None, true, call, options);
            return Ok(());
        }
        let ending = self.ending(&project)?;
        self.end_turn(ending);
        Ok(())
    }

    fn ask_approval(&mut self, approval: ApprovalView) -> Result<(), Failure> {
        let stored = self.chat.view.journal.approvals().map_err(volery_project::Error::from)?;
        let call =
            stored.into_iter().find(|it| it.id == approval.id).and_then(|it| match it.subject {
                Subject::Call { call, .. } if approval.chat.is_some() => Some(call),
                _ => None,
            });
        call.map(|call| self.updates.announce(call, &self.chat.view)).transpose()?;
        let (update, options) = approvals::request(&approval, call, &self.updates);
        self.ask(Some(approval), call.is_none(), update, options);
        Ok(())
    }

    fn ask(
        &mut self,
        approval: Option<ApprovalView>,
        is_own_call: bool,
        call: ToolCallUpdate,
        options: Vec<PermissionOption>,
    ) {
        let own_call = is_own_call.then(|| call.tool_call_id.clone());
        if let Some(id) = own_call.clone() {
            let title = call.fields.title.clone().unwrap_or_default();
            self.updates.send(acp::SessionUpdate::ToolCall(acp::ToolCall::new(id, title)));
        }
        let request = RequestPermissionRequest::new(self.updates.session.clone(), call, options);
        let reply = self.peer.request("session/request_permission", request);
        self.question = Some(OpenQuestion { approval, own_call, reply });
    }

    fn close_question(&mut self, is_allowed: bool) -> Option<ApprovalView> {
        let OpenQuestion { approval, own_call, .. } = self.question.take()?;
        if let Some(id) = own_call {
            let status =
                if is_allowed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
            let update = ToolCallUpdate::new(id, ToolCallUpdateFields::new().status(status));
            self.updates.send(acp::SessionUpdate::ToolCallUpdate(update));
        }
        approval
    }

    async fn take_answer(&mut self, reply: Option<EditorReply>) -> Result<(), Failure> {
        let asked = self.question.as_ref().and_then(|question| question.approval.as_ref());
        let Answer::Verdict(verdict) = approvals::answer(reply, asked.map_or(&[], |it| &it.offers))
        else {
            return self.cancel().await;
        };
        let is_allowed = !matches!(verdict, Verdict::Deny { .. });
        match self.close_question(is_allowed) {
            Some(approval) => self.chat.answer(approval.id, verdict).await?,
            None if is_allowed => {
                self.chat.accept_plan("").await?;
                let options = acp::ConfigOptionUpdate::new(self.settings()?.1);
                self.updates.send(acp::SessionUpdate::ConfigOptionUpdate(options));
            }
            None => {
                let ending = self.ending(&self.chat.view.project()?)?;
                self.end_turn(ending);
            }
        }
        self.refresh().await
    }

    /// Tells what the chat has used and why it is paused, if it is. Returns how its prompts end.
    fn ending(&mut self, project: &Project) -> Result<Result<StopReason, RpcError>, Failure> {
        let Some(row) = self.chat.row(project) else { return Ok(Ok(StopReason::EndTurn)) };
        if row.context_usage.window > 0 {
            let usage = row.total_usage();
            let cost = (usage.unpriced == 0).then(|| Cost::new(usage.usd.into(), "USD"));
            let update = UsageUpdate::new(row.context_usage.tokens, row.context_usage.window);
            self.updates.send(acp::SessionUpdate::UsageUpdate(update.cost(cost)));
        }
        Ok(match &row.state {
            _ if self.chat.is_in_turn(project) => {
                let limits = self.chat.view.status(true)?.limits_reached;
                limits.iter().for_each(|limit| self.updates.say(&limit.message));
                self.updates.say("Paused. Send a message to continue.");
                Ok(StopReason::MaxTurnRequests)
            }
            AgentState::Failed { error, .. } => Err(error_of(ErrorCode::InternalError, error)),
            _ if row.ran_out_of_steps => Ok(StopReason::MaxTurnRequests),
            _ => Ok(StopReason::EndTurn),
        })
    }

    fn end_turn(&mut self, ending: Result<StopReason, RpcError>) {
        self.close_question(false);
        for id in self.prompts.drain(..) {
            self.peer.respond(id, ending.clone().map(PromptResponse::new));
        }
    }
}
