//! The core and its journal, kept in step: inputs gather into a batch, and one commit saves it.

use std::mem::take;
use std::sync::Arc;

use volery_core::*;
use volery_spec::Spec;
use volery_store::{Entry, Reader, Writer};

use crate::home::{Lock, ProjectDir};
use crate::{Command, Error, Letter, Made, Pulse};

const REPORT: &str = "final-report.md";
const RESOLVED: &str = "resolved.yaml";

pub(crate) struct Ledger {
    project: Project,
    journal: Writer,
    dir: ProjectDir,
    last_content: ContentId,
    last_seq: u64,
    /// Text for the next input.
    contents: Vec<(ContentId, Content)>,
    /// Decided, and not yet in the transaction.
    entries: Vec<Entry>,
    /// To be started once the transaction is committed.
    effects: Vec<Effect>,
    news: Vec<(u64, Event)>,
    is_uncommitted: bool,
    are_copies_stale: bool,
    /// Last, so that it is released after the journal has closed.
    _lock: Lock,
}

impl Ledger {
    pub fn open(dir: ProjectDir, lock: Lock) -> Result<Self, Error> {
        let journal = Writer::open(&dir.journal())?;
        Ok(Self {
            project: Project::restore(journal.snapshot()?),
            last_content: journal.last_content_id()?,
            last_seq: journal.last_seq()?,
            journal,
            dir,
            contents: Vec::new(),
            entries: Vec::new(),
            effects: Vec::new(),
            news: Vec::new(),
            is_uncommitted: false,
            are_copies_stale: false,
            _lock: lock,
        })
    }

    /// Settles what a dead host left in flight.
    pub fn recover(&mut self) -> Result<(), Error> {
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

    pub fn pulse(&self) -> Pulse {
        Pulse {
            seq: self.last_seq,
            outlook: self.project.outlook(),
            hosted: self.project.head().hosted,
        }
    }

    /// Holds text for the next input, with which it is committed or dropped.
    pub fn keep(&mut self, content: Content) -> ContentId {
        self.contents.push_mut((self.last_content.issue(), content)).0
    }

    /// Adds an input to the batch, and returns its events.
    pub fn decide(&mut self, input: Input) -> Result<&[Event], Refusal> {
        let (at, contents) = (crate::now(), take(&mut self.contents));
        let Decision { events, effects } = self.project.apply(at, &input)?;
        self.effects.extend(effects);
        Ok(&self.entries.push_mut(Entry { at, input, contents, events }).events)
    }

    /// Adds a command to the batch.
    pub fn obey(&mut self, command: Command) -> Result<Result<Made, Refusal>, Error> {
        let input = match command {
            Command::Configure(spec) => return self.reconfigure(spec).map(|_| Ok(Made::default())),
            Command::Run(letter) => Input::Run { message: letter.map(|letter| self.draft(letter)) },
            Command::Start => Input::Start,
            Command::Stop => Input::Stop,
            Command::Pause => Input::Pause,
            Command::Approve => Input::Approve,
            Command::RequestChanges(letter) => Input::RequestChanges(self.draft(letter)),
            Command::Send(letter) => Input::Send(self.draft(letter)),
            Command::Answer(approval, verdict) => Input::Answer { approval, verdict },
            Command::OpenChat(agent) => Input::OpenChat(Some(agent.to_string())),
            Command::Converse(letter) => Input::Converse(self.draft(letter)),
            Command::ResumeChat(chat) => Input::ResumeChat(chat),
            Command::Interrupt(agent) => Input::Interrupt(agent),
            Command::Compact(agent) => Input::Compact(agent),
        };
        let allowed = self.project.proposal().filter(|(approval, _)| {
            input == Input::Answer { approval: *approval, verdict: Verdict::Allow }
        });
        let mut made = Made::default();
        match self.decide(input) {
            Err(refusal) => return Ok(Err(refusal)),
            Ok(events) => {
                for event in events {
                    match &event.kind {
                        EventKind::MessageCreated(message) if message.from == Party::User => {
                            made.message = Some(message.id)
                        }
                        EventKind::ChatOpened => made.chat.clone_from(&event.agent),
                        _ => {}
                    }
                }
            }
        }
        if let Some(spec) = self.proposed(allowed.map(|(_, proposal)| proposal))? {
            self.decide(Input::Configure(spec))?;
        }
        Ok(Ok(made))
    }

    /// Takes what the files now give. Returns whether that is new, and was pinned.
    pub fn reconfigure(&mut self, spec: Arc<Spec>) -> Result<bool, Error> {
        if spec == *self.project.spec() {
            // Refused unless there was a suspicion to lift.
            let _ = self.decide(Input::ConfigVerified);
            return Ok(false);
        }
        if !self.project.is_config_suspect() {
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

    fn draft(&mut self, Letter { to, priority, text }: Letter) -> Draft {
        Draft { to, priority, body: self.keep(Content::Text(text)) }
    }

    /// Puts the batch so far where `journal` reads it. After an error here or in `commit`, the core
    /// is ahead of the disk and must not be used again.
    fn append(&mut self) -> Result<(), Error> {
        for entry in take(&mut self.entries) {
            self.journal.append(&entry)?;
            self.is_uncommitted = true;
            for event in entry.events {
                self.last_seq += 1;
                self.are_copies_stale |=
                    matches!(event.kind, EventKind::Configured | EventKind::Submitted { .. });
                self.news.push((self.last_seq, event));
            }
        }
        Ok(())
    }

    /// The batch's events since the last call, with their numbers. `journal` can read their text.
    pub fn take_news(&mut self) -> Result<Vec<(u64, Event)>, Error> {
        self.append()?;
        Ok(take(&mut self.news))
    }

    /// Returns the effects that may now start.
    pub fn commit(&mut self) -> Result<Vec<Effect>, Error> {
        self.take_news()?;
        if take(&mut self.is_uncommitted) {
            self.journal.commit(self.project.changes())?;
            self.project.mark_saved();
        }
        if take(&mut self.are_copies_stale) {
            self.dir.write(RESOLVED, volery_config::render(self.project.spec()).as_bytes())?;
            if let Some(report) = self.project.head().report {
                self.dir.write(REPORT, self.journal.content(report)?.text().as_bytes())?;
            }
        }
        Ok(take(&mut self.effects))
    }
}

/// Refuses as a new project's first `Run` would, and touches nothing.
pub fn rehearse(spec: &Arc<Spec>, letter: Option<&Letter>) -> Result<(), Error> {
    letter.map(Letter::check).transpose()?;
    let body = ContentId::default();
    let message =
        letter.map(|letter| Draft { to: letter.to.clone(), priority: letter.priority, body });
    let mut project = Project::default();
    project.apply(crate::now(), &Input::Configure(spec.clone()))?;
    project.apply(crate::now(), &Input::Run { message })?;
    Ok(())
}
