//! The core and its journal, kept in step: inputs gather into a batch, and one commit saves it.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use sha2::{Digest as _, Sha256};
use volery_core::{
    AgendaAnswer, Agent, Content, ContentId, Decision, Effect, Event, EventKind, Input, Intent,
    Outlook, PackRequest, Project, Refusal, UnroutedMessage, Verdict,
};
use volery_models::{NoPrice, Tariff};
use volery_spec::{AgentId, Spec, Tool, USER};
use volery_store::{Entry, Reader, Writer};
use volery_tools::{Invocation, Secrets};

use super::HostMode;
use super::copies::{self, RESOLVED};
use super::meters::Meters;
use crate::agent::coordination;
use crate::home::{Lock, ProjectDir};
use crate::{AgentIdentity, Command, Created, Error, HostStatus, UserMessage, hex, tasks};

pub(crate) struct Committer {
    project: Project,
    journal: Writer,
    dir: ProjectDir,
    last_content: ContentId,
    last_seq: u64,
    /// The last event of earlier hosts.
    pub inherited_seq: u64,
    /// Text for the next input.
    contents: Vec<(ContentId, Content)>,
    /// Decided, and not yet in the transaction.
    entries: Vec<Entry>,
    /// To be started once the transaction is committed.
    effects: Vec<Effect>,
    news: Vec<(u64, Event)>,
    /// The events of the open transaction, if there are hooks to tell.
    for_hooks: Vec<Event>,
    is_uncommitted: bool,
    are_copies_stale: bool,
    /// Masked in what agents report. Known once the host is live.
    pub secrets: Arc<Secrets>,
    pub mode: HostMode,
    pub meters: Meters,
    /// The models whose price the user has been told of.
    noted_prices: HashMap<String, NoPrice>,
    pins: u32,
    /// A scheduler hook has yet to see the latest events, and may find more work.
    pub awaits_pack_hooks: bool,
    /// Last, so that it is released after the journal has closed.
    _lock: Lock,
}

impl Committer {
    pub fn open(dir: ProjectDir, lock: Lock) -> Result<Self, Error> {
        let journal = Writer::open(&dir.journal())?;
        Ok(Self {
            project: Project::restore(journal.snapshot()?),
            last_content: journal.last_content_id()?,
            last_seq: journal.last_seq()?,
            inherited_seq: journal.last_seq()?,
            journal,
            dir,
            contents: Vec::new(),
            entries: Vec::new(),
            effects: Vec::new(),
            news: Vec::new(),
            for_hooks: Vec::new(),
            is_uncommitted: false,
            are_copies_stale: false,
            secrets: Arc::default(),
            mode: HostMode::All,
            meters: Meters::default(),
            noted_prices: HashMap::new(),
            pins: 0,
            awaits_pack_hooks: true,
            _lock: lock,
        })
    }

    /// Settles what a dead host left in flight.
    pub fn recover(&mut self) -> Result<(), Error> {
        self.are_copies_stale =
            self.last_seq > 0 && copies::is_any_missing(&self.dir, &self.project);
        if self.project.head().hosted {
            self.decide(Input::HostLost)?;
            // The host may have died between a commit and its copies.
            self.are_copies_stale = true;
            self.commit()?;
        }
        Ok(())
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn journal(&self) -> &Reader {
        &self.journal
    }

    pub fn dir(&self) -> &ProjectDir {
        &self.dir
    }

    pub fn host_status(&self) -> HostStatus {
        let has_hooks = || self.project.spec().custom_packs().any(|(_, it)| it.may_have_hook);
        let outlook = match self.project.outlook() {
            Outlook::Quiet | Outlook::Stalled | Outlook::Failed
                if self.awaits_pack_hooks && has_hooks() =>
            {
                Outlook::Waiting
            }
            outlook => outlook,
        };
        HostStatus {
            seq: self.last_seq,
            outlook,
            hosted: self.project.head().hosted,
            has_tasks: self.project.has_tasks_under_way(),
            has_fragile_tasks: self.project.has_fragile_tasks(),
            is_background: self.mode != HostMode::All,
            is_served: self.mode == HostMode::Served,
            pins: self.pins,
        }
    }

    /// Holds text for the next input, with which it is committed or dropped.
    pub fn keep(&mut self, content: Content) -> ContentId {
        self.contents.push_mut((self.last_content.issue(), content)).0
    }

    pub fn masked(&self, text: String) -> String {
        self.secrets.mask(text)
    }

    /// Text of an earlier input, which may be of this batch.
    pub fn text(&self, id: ContentId) -> Result<String, Refusal> {
        let mut batch = self.entries.iter().flat_map(|entry| &entry.contents);
        let found = batch.find(|(own, _)| *own == id).map(|(_, content)| Ok(content.clone()));
        let content = found.unwrap_or_else(|| self.journal.content(id));
        content.map(Content::into_text).map_err(|error| Refusal::NotReady(error.to_string()))
    }

    /// Adds an input to the batch, and returns its events.
    pub fn decide(&mut self, input: Input) -> Result<&[Event], Refusal> {
        self.decide_and_answer(input).map(|(events, _)| events)
    }

    fn decide_and_answer(
        &mut self,
        input: Input,
    ) -> Result<(&[Event], Option<Box<AgendaAnswer>>), Refusal> {
        let (at, contents) = (crate::now(), take(&mut self.contents));
        let Decision { events, effects, answer, abandoned } = self.project.apply(at, &input)?;
        self.effects.extend(effects);
        let place = self.entries.len();
        self.entries.push(Entry { at, input, contents, events });
        if !abandoned.is_empty() {
            self.decide(self.meters.book(abandoned))?;
        }
        Ok((&self.entries[place].events, answer))
    }

    /// Tells the user, once, how a model with no known price is charged.
    pub fn note_price(&mut self, model: &str, tariff: &Tariff) {
        if let Some(how) = tariff.no_price()
            && self.noted_prices.get(model) != Some(&how)
            && let Some(notice) = crate::prices::price_notice(self.project.spec(), model, tariff)
        {
            self.noted_prices.insert(model.into(), how);
            let _ = self.decide(Input::Notice(notice));
        }
    }

    /// Adds a command to the batch.
    pub fn handle(
        &mut self,
        command: Command,
        by: Option<&AgentIdentity>,
    ) -> Result<Result<Created, Refusal>, Error> {
        let outcome = match (command, by) {
            (Command::Once { key, command }, _) => self.handle_once(key, *command, by)?,
            (command, Some(identity)) => {
                identity.check(&self.project).and_then(|()| self.handle_agent(command, identity))
            }
            (command, None) => self.handle_user(command)?,
        };
        // The text of a command that was refused before it became an input.
        self.contents.clear();
        Ok(outcome)
    }

    fn handle_once(
        &mut self,
        key: String,
        command: Command,
        by: Option<&AgentIdentity>,
    ) -> Result<Result<Created, Refusal>, Error> {
        let key = keyed(by, &key);
        let digest = hex(&Sha256::digest(serde_json::to_vec(&command).unwrap_or_default())[..16]);
        if let Some((earlier, created)) = self.journal.receipt::<(String, Created)>(&key)? {
            return Ok(match earlier == digest {
                true => Ok(Created { is_repeat: true, ..created }),
                false => Err(Refusal::KeyReused),
            });
        }
        let outcome = self.handle(command, by)?;
        if let Ok(created) = &outcome {
            self.journal.remember(&key, &(digest, created))?;
            self.is_uncommitted = true;
        }
        Ok(outcome)
    }

    fn handle_agent(
        &mut self,
        command: Command,
        identity: &AgentIdentity,
    ) -> Result<Created, Refusal> {
        match (command, identity.task()) {
            (Command::Task(command), Some(task)) => tasks::handle(self, Some(task), command),
            (Command::Call { tool, arguments }, None) => {
                self.call(Some(&identity.agent), tool, &arguments)
            }
            _ => Err(Refusal::Forbidden(
                "an agent's token does not allow that; only the user can do it".into(),
            )),
        }
    }

    /// `by` is a coding CLI or a script's agent, or `None` for the user.
    fn call(
        &mut self,
        by: Option<&AgentId>,
        tool: Tool,
        arguments: &serde_json::Value,
    ) -> Result<Created, Refusal> {
        let invocation =
            Invocation::parse(tool, arguments).map_err(|bad| Refusal::Invalid(bad.to_string()))?;
        let intent =
            coordination(invocation, &mut |text| self.keep(Content::Text(self.masked(text))));
        let input = match (by, intent) {
            (Some(agent), Ok(intent)) if self.runs_own_loop(agent) => {
                Input::ScriptActs { agent: agent.clone(), intent }
            }
            (Some(agent), Ok(intent)) => Input::CoderActs { agent: agent.clone(), intent },
            (None, Ok(Intent::Agenda(op))) => Input::Agenda(op),
            _ => return Err(Refusal::Forbidden(format!("you have no tool `{tool}`"))),
        };
        self.decide_and_answer(input)
            .map(|(events, answer)| Created { answer, ..Created::of(events) })
    }

    fn runs_own_loop(&self, agent: &AgentId) -> bool {
        let open = self.project.agent(agent.as_str()).and_then(Agent::activation);
        open.is_some_and(|open| open.coding.is_none())
    }

    fn handle_user(&mut self, command: Command) -> Result<Result<Created, Refusal>, Error> {
        let input = match command {
            Command::Once { key, command } => return self.handle_once(key, *command, None),
            Command::Task(command) => return Ok(tasks::handle(self, None, command)),
            Command::Call { tool, arguments } => return Ok(self.call(None, tool, &arguments)),
            Command::Configure(spec) => {
                return self.reconfigure(spec).map(|_| Ok(Created::default()));
            }
            Command::Run(message) => {
                Input::Run { message: message.map(|message| self.draft(message)) }
            }
            Command::Toolpack(PackRequest { pack, occasion, to, priority, text, action }) => {
                let text = self.keep(Content::Text(text));
                Input::PackActs(Box::new(PackRequest {
                    pack,
                    occasion,
                    to,
                    priority,
                    text,
                    action,
                }))
            }
            Command::Bridge(news) => {
                Input::Bridge(news.map(|text| self.keep(Content::Text(text))).into())
            }
            Command::StepAside => {
                return Ok(Err(Refusal::NotNow("only a server steps aside".into())));
            }
            Command::ForgetSender(id) => Input::ForgetSender(id),
            Command::Charge(op) => Input::Charge(op.into()),
            Command::Start => Input::Start,
            Command::Stop => Input::Stop,
            Command::Pause => Input::Pause,
            Command::Approve => Input::Approve,
            Command::RequestChanges(message) => Input::RequestChanges(self.draft(message)),
            Command::Send(message) => Input::Send(self.draft(message)),
            Command::Answer(approval, verdict) => Input::Answer { approval, verdict },
            Command::OpenChat(agent) => Input::OpenChat(Some(agent.to_string())),
            Command::Converse(message) => Input::Converse(self.draft(message)),
            Command::ResumeChat(chat) => Input::ResumeChat(chat),
            Command::Interrupt(agent) => Input::Interrupt(agent),
            Command::Compact(agent) => Input::Compact(agent),
        };
        let proposal = self.project.proposal();
        let events = match self.decide(input) {
            Err(refusal) => return Ok(Err(refusal)),
            Ok(events) => events,
        };
        let allowed = proposal.filter(|(approval, _)| {
            let allowed =
                EventKind::ApprovalAnswered { approval: *approval, verdict: Verdict::Allow };
            events.iter().any(|event| event.kind == allowed)
        });
        let created = Created::of(events);
        if let Some(spec) = self.proposed(allowed.map(|(_, proposal)| proposal))? {
            if let Err(error) = crate::trust::approve(&self.dir, self.project.spec(), &spec) {
                self.decide(Input::Notice(format!("your trust was not recorded: {error}")))?;
            }
            self.decide(Input::Configure(spec))?;
        }
        Ok(Ok(created))
    }

    /// Takes what the files now give. Returns whether that is new, and was pinned.
    pub fn reconfigure(&mut self, spec: Arc<Spec>) -> Result<bool, Error> {
        if spec == *self.project.spec() {
            // Refused unless there was a suspicion to lift.
            let _ = self.decide(Input::ConfigVerified);
            return Ok(false);
        }
        if !self.project.is_config_suspect() {
            // The sender may have counted on an approval, for a suspicion that has since been lifted.
            if let Err(error) = crate::trust::check_pinned(&self.dir, &spec, "") {
                let why = self.keep(Content::Text(error.to_string()));
                return Ok(self.decide(Input::ConfigRejected(why)).map(|_| false)?);
            }
            return Ok(self.decide(Input::Configure(spec)).is_ok());
        }
        let latest =
            self.project.proposal().map(|(_, proposal)| proposal).or(self.project.head().declined);
        if self.proposed(latest)?.as_ref() != Some(&spec) {
            let [old, new] = [self.project.spec(), &spec].map(|spec| volery_config::render(spec));
            let proposal = self
                .keep(Content::Proposal { diff: volery_tools::diff(RESOLVED, &old, &new), spec });
            self.decide(Input::ProposeConfig(proposal))?;
        }
        Ok(false)
    }

    fn proposed(&mut self, proposal: Option<ContentId>) -> Result<Option<Arc<Spec>>, Error> {
        let Some(proposal) = proposal else { return Ok(None) };
        self.append()?;
        Ok(if let Content::Proposal { spec, .. } = self.journal.content(proposal)? {
            Some(spec)
        } else {
            None
        })
    }

    fn draft(&mut self, UserMessage { to, priority, text }: UserMessage) -> UnroutedMessage {
        UnroutedMessage { to, priority, body: self.keep(Content::Text(text)) }
    }

    /// Puts the batch so far where `journal` reads it. After an error here or in `commit`, the core
    /// is ahead of the disk and must not be used again.
    fn append(&mut self) -> Result<(), Error> {
        for entry in take(&mut self.entries) {
            self.journal.append(&entry)?;
            self.is_uncommitted = true;
            for event in entry.events {
                self.last_seq += 1;
                volery_telemetry::logs::record(self.dir.name(), self.last_seq, entry.at, &event);
                self.are_copies_stale |=
                    matches!(event.kind, EventKind::Configured | EventKind::Submitted { .. });
                self.pins += u32::from(matches!(event.kind, EventKind::Configured));
                if self.project.spec().hooks != Default::default() {
                    self.for_hooks.push(event.clone());
                }
                self.news.push((self.last_seq, event));
            }
        }
        Ok(())
    }

    /// The batch's events since the last call, with their numbers. `journal` can read their text.
    pub fn take_events(&mut self) -> Result<Vec<(u64, Event)>, Error> {
        self.append()?;
        Ok(take(&mut self.news))
    }

    /// The events of the last commit.
    pub fn take_events_for_hooks(&mut self) -> Vec<Event> {
        take(&mut self.for_hooks)
    }

    /// Returns the effects that may now start.
    pub fn commit(&mut self) -> Result<Vec<Effect>, Error> {
        self.take_events()?;
        if take(&mut self.is_uncommitted) {
            self.journal.commit(self.project.changes())?;
            self.project.mark_saved();
        }
        if self.are_copies_stale {
            self.are_copies_stale = !copies::refresh(&self.dir, &self.project, &self.journal)?;
        }
        Ok(take(&mut self.effects))
    }
}

/// Each sender has idempotency keys of its own.
pub(crate) fn keyed(by: Option<&AgentIdentity>, key: &str) -> String {
    format!("{}:{key}", by.map_or(USER, |identity| identity.agent.as_str()))
}

/// Refuses as a new project's first `Run` would, and touches nothing.
pub fn check_first_run(spec: &Arc<Spec>, message: Option<&UserMessage>) -> Result<(), Error> {
    message.map(UserMessage::check).transpose()?;
    let body = ContentId::default();
    let message = message.map(|message| UnroutedMessage {
        to: message.to.clone(),
        priority: message.priority,
        body,
    });
    let mut project = Project::default();
    project.apply(crate::now(), &Input::Configure(spec.clone()))?;
    project.apply(crate::now(), &Input::Run { message })?;
    Ok(())
}
