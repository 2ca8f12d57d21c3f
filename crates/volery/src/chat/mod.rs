//! `volery chat`: a conversation with one agent, in the terminal.

mod editor;
mod markdown;
mod resume;
mod screen;
mod slash;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use volery_config::Source;
use volery_core::{Agent, AgentState, Phase, Project, Refusal, Task, Verdict};
use volery_project::{ApprovalView, Command, Error, ProjectDir, Tone, UserMessage, View};
use volery_runtime::{Client, Deltas};
use volery_spec::{AgentId, Priority, Spec, text};

use self::editor::LineEditor;
use self::screen::ChatScreen;
use crate::exit::{Exit, Failure};
use crate::output::note;
use crate::project::{Context, Runnable};
use crate::prompt::{ApprovalPrompt, send_answer};
use crate::{show, start};

const FRAME_TIME: Duration = Duration::from_millis(40);

#[derive(Debug, Args)]
pub struct ChatArgs {
    /// The agent to talk to, or with --continue a chat's id [default: the coordinator]
    pub agent: Option<String>,
    /// Continue the latest chat
    #[arg(short = 'c', long = "continue")]
    pub resume: bool,
    /// Allow sandboxed tool calls without asking
    #[arg(short, long)]
    pub yes: bool,
    /// The project file [default: volery.yaml]
    #[arg(long)]
    pub file: Option<PathBuf>,
}

struct ChatSession<'a> {
    context: &'a Context,
    source: Source,
    dir: ProjectDir,
    client: Client,
    view: View,
    screen: ChatScreen,
    agent: AgentId,
    /// The chat is created with its first message, so that an empty chat leaves nothing in the
    /// journal.
    id: Option<AgentId>,
    yes: bool,
    /// Whether any turn has failed.
    has_failed: bool,
    /// A script's input has ended, so the turn lasts for as long as the chat's tasks get on.
    awaits_tasks: bool,
}

pub async fn command(context: &Context, args: ChatArgs) -> Result<Exit, Failure> {
    if context.output.json {
        return Err(Failure::usage(
            "`volery chat` cannot print JSON. Use `volery run -m TEXT --json`",
        ));
    }
    let source = context.source(args.file)?;
    let Runnable { loaded, origin, .. } = context.runnable(&source)?;
    let spec = Arc::new(loaded.spec);
    let agent = agent_named(&spec, args.agent.as_deref())?;
    let dir = start::register(&spec, &origin, false).await?;
    let mut client = Client::open(&dir, true).await?;
    let view = View::open(&dir)?;
    client.send(Command::Configure(spec)).await?;
    if !start::confirm_config(&mut client, &view, &context.project_flag(&dir)).await? {
        return Ok(Exit::NeedsPerson);
    }
    let screen = ChatScreen::new(context.output, view.last_seq()?);
    let editor = LineEditor::new(dir.typed_lines())?;
    let mut chat = ChatSession {
        context,
        source,
        dir,
        client,
        view,
        screen,
        agent,
        id: None,
        yes: args.yes,
        has_failed: false,
        awaits_tasks: false,
    };
    let outcome = chat.converse(editor, args.resume.then_some(args.agent.as_deref())).await;
    chat.leave().await;
    chat.screen.flush();
    let closed =
        crate::shutdown::close(chat.client, matches!(outcome, Ok(Exit::Done | Exit::Failed))).await;
    outcome.and_then(|exit| closed.map(|()| exit)).map_err(|failure| match chat.id {
        Some(_) => {
            failure.with_resume_command(format!("volery chat --continue -p {}", chat.dir.name()))
        }
        None => failure,
    })
}

fn agent_named(spec: &Spec, name: Option<&str>) -> Result<AgentId, Failure> {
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

impl ChatSession<'_> {
    /// Runs the chat until the user leaves. `resume` is `Some` for `--continue`, with the agent or
    /// chat that was named, if any.
    async fn converse(
        &mut self,
        mut editor: LineEditor,
        resume: Option<Option<&str>>,
    ) -> Result<Exit, Failure> {
        let project = self.view.project()?;
        match resume {
            Some(name) => self.resume(&project, name)?,
            None => self.mention_shelved(&project),
        }
        self.client.go_live().await?;
        self.greet(project.spec());
        let mut ending = match &self.id {
            Some(id) if project.is_in_mid_turn(id) => {
                self.take_turn(Some(Command::ResumeChat(id.clone()))).await
            }
            _ => Ok(None),
        };
        loop {
            match ending {
                Ok(Some(exit)) => return Ok(exit),
                Ok(None) => {}
                Err(Failure::Runtime(error @ (Error::Usage(_) | Error::Refused(_)))) => {
                    note(format_args!("error: {error}"))
                }
                Err(failure) => return Err(failure),
            }
            let Some(line) = self.read(&mut editor).await? else {
                return self.end_of_input().await;
            };
            ending = match slash::parse(&line) {
                Some((name, rest)) => self.run_slash_command(name, rest).await,
                None if line.trim().is_empty() => self.watch().await,
                None => self.say(line).await,
            };
        }
    }

    /// A person has seen each failure, and can come back for a task's result. A script has only the
    /// output and the exit code.
    async fn end_of_input(&mut self) -> Result<Exit, Failure> {
        let (is_script, project) = (!std::io::stdin().is_terminal(), self.view.project()?);
        if is_script && (self.tasks(&project).next().is_some() || self.is_in_turn(&project)) {
            self.awaits_tasks = true;
            if let Some(exit) = self.take_turn(None).await? {
                return Ok(exit);
            }
        }
        self.screen.catch_up(&self.view)?;
        self.screen.flush();
        let project = self.view.project()?;
        let open: Vec<&str> = self.tasks(&project).map(|task| task.id.as_str()).collect();
        if !open.is_empty() {
            let flag = self.context.project_flag(&self.dir);
            note(format_args!(
                "The chat's tasks have not all ended: {}. `volery task list{flag}` shows them, and `volery chat{flag} --continue` takes up their results.",
                open.join(", ")
            ));
        }
        Ok(match is_script {
            true if self.has_failed => Exit::Failed,
            true if !open.is_empty() => Exit::NeedsPerson,
            _ => Exit::Done,
        })
    }

    fn tasks<'a>(&'a self, project: &'a Project) -> impl Iterator<Item = &'a Task> {
        self.id.iter().flat_map(|chat| project.tasks_below(chat))
    }

    fn greet(&mut self, spec: &Spec) {
        let model = spec
            .member(self.agent.as_str())
            .map(|member| {
                member.entry.coder().map_or(member.entry.model.clone(), ToString::to_string)
            })
            .unwrap_or_default();
        self.screen.print_note(
            Tone::Aside,
            &format!("{} on {model} · /help lists the commands", self.agent),
        );
    }

    /// Ends the chat's background processes, which a host that stays would keep.
    async fn leave(&mut self) {
        let (Some(id), Ok(project)) = (self.id.clone(), self.view.project()) else { return };
        if project.processes_of(&id).next().is_some() {
            // It fails only if they or their host have ended meanwhile.
            let _ = self.client.send(Command::LeaveChat(id)).await;
        }
    }

    async fn new_chat(&mut self, agent: AgentId, spec: &Spec) {
        self.leave().await;
        (self.agent, self.id) = (agent, None);
        self.screen.show_chat(None, []);
        self.greet(spec);
    }

    /// Reads a line, and meanwhile prints what happens above it.
    async fn read(&mut self, editor: &mut LineEditor) -> Result<Option<String>, Failure> {
        self.screen.catch_up(&self.view)?;
        self.screen.flush();
        let mut reading = editor.start()?;
        let mut has_host = true;
        let lost = loop {
            tokio::select! {
                read = &mut reading => return Ok(editor.finish(read.map_err(std::io::Error::other)?)?),
                changed = self.client.changed(), if has_host => match changed.map_err(Failure::from).and_then(|()| self.screen.catch_up(&self.view)) {
                    Ok(()) => editor.print_above(self.screen.take_lines()),
                    // The next message reconnects, or makes this process the host.
                    Err(Failure::Runtime(Error::HostLeft)) => has_host = false,
                    Err(lost) => break lost,
                },
            }
        };
        // The editor holds the terminal in raw mode until it has read a line.
        editor.print_above(format!("{lost}. Press Enter to leave.\n"));
        let _ = reading.await;
        Err(lost)
    }

    async fn say(&mut self, text: String) -> Result<Option<Exit>, Failure> {
        if self.id.is_none() {
            self.id = self.send(Command::OpenChat(self.agent.clone())).await?.created.chat;
            self.screen.show_chat(self.id.clone(), []);
        }
        let to = self.id.as_ref().map(ToString::to_string);
        self.take_turn(Some(Command::Converse(UserMessage::new(to, Priority::P1, text)))).await
    }

    async fn take_turn(&mut self, command: Option<Command>) -> Result<Option<Exit>, Failure> {
        self.follow_to_end(command).await?;
        let project = self.view.project()?;
        let chat = self.id.as_ref().and_then(|id| project.agent(id.as_str()));
        self.has_failed |= chat.is_some_and(|it| matches!(it.state, AgentState::Failed { .. }));
        let ending = self.report_pause()?;
        self.context_use()?;
        Ok(ending)
    }

    /// Handles what happened while the user was typing, such as a new approval.
    async fn watch(&mut self) -> Result<Option<Exit>, Failure> {
        self.follow_to_end(None).await?;
        Ok(None)
    }

    /// Follows a turn to its end, and reconnects if the host exits meanwhile.
    async fn follow_to_end(&mut self, mut command: Option<Command>) -> Result<(), Failure> {
        loop {
            match self.follow_turn(&mut command).await {
                Err(Failure::Runtime(Error::HostLeft)) => self.reconnect().await?,
                outcome => return outcome,
            }
            command = command.or(self.id.clone().map(Command::ResumeChat));
        }
    }

    /// Sends `command`, and shows the turn until the agent is quiet or waits for something that
    /// this process cannot give. `command` is cleared once it is committed, so that a retry does
    /// not repeat it.
    async fn follow_turn(&mut self, command: &mut Option<Command>) -> Result<(), Failure> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut deltas =
            if self.screen.is_live() { self.client.deltas() } else { Deltas::default() };
        if let Some(unsent) = command {
            start::send_or_host(&mut self.client, &self.dir, unsent.clone()).await?;
            *command = None;
            if self.client.is_host() && !self.client.host_status().hosted {
                self.client.go_live().await?;
                deltas = if self.screen.is_live() { self.client.deltas() } else { deltas };
            }
        }
        self.screen.start_turn();
        let (mut prompt, mut frames) =
            (ApprovalPrompt::default(), tokio::time::interval(FRAME_TIME));
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let mut has_changed = true;
        loop {
            if std::mem::take(&mut has_changed) && self.refresh(&mut prompt).await? {
                return Ok(());
            }
            tokio::select! {
                changed = self.client.changed() => has_changed = changed.map(|()| true)?,
                Some(delta) = deltas.next() => self.screen.stream(delta),
                _ = frames.tick(), if self.screen.is_live() && !prompt.is_open() => self.screen.draw(),
                answer = prompt.answer() => {
                    if let Some((id, verdict)) = answer {
                        send_answer(&mut self.client, id, verdict).await?;
                    }
                    has_changed = true;
                }
                _ = interrupt.recv() => {
                    if prompt.is_open() {
                        note("");
                    }
                    return self.interrupt().await;
                }
            }
        }
    }

    async fn interrupt(&mut self) -> Result<(), Failure> {
        let Some(id) = self.id.clone() else { return Ok(()) };
        match self.client.send(Command::Interrupt(id)).await {
            Ok(_) | Err(Error::Refused(Refusal::Stale)) => self.screen.catch_up(&self.view),
            Err(error) => Err(error.into()),
        }
    }

    /// Shows what is new and deals with approvals. Returns whether the turn is over.
    async fn refresh(&mut self, prompt: &mut ApprovalPrompt) -> Result<bool, Failure> {
        let project = self.view.project()?;
        let mut open = self.view.approvals()?;
        open.retain(|approval| approval.sender.is_none());
        let ours =
            open.iter().filter(|approval| approval.chat.is_none() || approval.chat == self.id);
        let (covered, rest): (Vec<&ApprovalView>, Vec<_>) =
            ours.partition(|approval| self.yes && approval.is_routine);
        for approval in &covered {
            send_answer(&mut self.client, approval.id, Verdict::AllowUnseen).await?;
        }
        prompt.keep_only(&rest);
        if prompt.is_open() {
            return Ok(false);
        }
        self.screen.catch_up(&self.view)?;
        if let Some(approval) = rest.first().filter(|_| prompt.can_ask()) {
            self.screen.flush();
            prompt.ask(approval);
            return Ok(false);
        }
        if !self.screen.is_live() {
            self.screen.flush();
        }
        let waits_for_us = rest.iter().any(|approval| approval.chat.is_some());
        let goes_on = self.is_in_turn(&project)
            || self.awaits_tasks && self.tasks(&project).any(|task| project.gets_on(task));
        Ok(covered.is_empty() && (waits_for_us || !goes_on || self.is_held(&project)))
    }

    fn is_in_turn(&self, project: &Project) -> bool {
        self.id.as_ref().is_some_and(|id| project.is_in_mid_turn(id))
    }

    fn is_held(&self, project: &Project) -> bool {
        // A chat that was shelved only because its host exited is not held: the next host continues
        // it.
        let is_stopped = |chat: &Agent| project.is_parked(chat) && chat.activation().is_none();
        let chat = self.id.as_ref().and_then(|id| project.agent(id.as_str()));
        let tree = self.id.iter().flat_map(|chat| project.subagents_of(chat).chain([chat]));
        let mut activations = tree.filter_map(|id| project.agent(id.as_str())?.activation());
        project.head().limit.is_some()
            || project.head().hosted && chat.is_some_and(is_stopped)
            || activations.any(|activation| matches!(activation.phase, Phase::Held(_)))
    }

    /// Says why an unfinished turn is paused. If there is no terminal to ask on, returns the exit
    /// code.
    fn report_pause(&mut self) -> Result<Option<Exit>, Failure> {
        self.screen.flush();
        if !self.is_in_turn(&self.view.project()?) {
            return Ok(None);
        }
        let status = self.view.status(true)?;
        status.limits_reached.iter().for_each(|limit| note(&limit.message));
        let waiting: Vec<_> =
            status.approvals.iter().filter(|approval| approval.chat == self.id).collect();
        if ApprovalPrompt::default().can_ask() {
            note(if waiting.is_empty() {
                "Paused. Send a message to continue."
            } else {
                "A call still waits for your approval. Press Enter to be asked again."
            });
            return Ok(None);
        }
        waiting.iter().for_each(|approval| note(show::approval(approval)));
        let flag = self.context.project_flag(&self.dir);
        note(format_args!(
            "The chat needs a person. Continue it with `volery chat{flag} --continue`."
        ));
        Ok(Some(Exit::NeedsPerson))
    }

    fn context_use(&mut self) -> Result<(), Failure> {
        let project = self.view.project()?;
        if let Some(chat) = self
            .id
            .as_ref()
            .and_then(|id| project.agent(id.as_str()))
            .filter(|chat| chat.context_usage.window > 0)
        {
            let (tokens, window) = (chat.context_usage.tokens, chat.context_usage.window);
            let percent = tokens.saturating_mul(100) / window;
            let context_use = format!(
                "context {} of {} ({percent}%) · {}",
                show::count(tokens),
                show::count(window),
                show::usage(chat.total_usage())
            );
            self.screen
                .print_note(if percent >= 80 { Tone::Warning } else { Tone::Aside }, &context_use);
        }
        Ok(())
    }
}
