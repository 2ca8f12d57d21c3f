//! The core and its journal, kept in step: inputs gather into a batch, and one commit saves it.

use std::mem::take;
use std::sync::Arc;

use volery_core::*;
use volery_spec::Spec;
use volery_store::{Entry, Reader, Writer};

use crate::home::{Lock, ProjectDir};
use crate::{Command, Error, Letter, Pulse};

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
    batch: Batch,
    /// Last, so that it is released after the journal has closed.
    _lock: Lock,
}

/// Inputs that are decided together. Its effects may start once it is committed.
#[derive(Default)]
pub(crate) struct Batch {
    pub entries: Vec<Entry>,
    pub effects: Vec<Effect>,
}

impl Batch {
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.entries.iter().flat_map(|entry| &entry.events)
    }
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
            batch: Batch::default(),
            _lock: lock,
        })
    }

    /// Settles what a dead host left in flight.
    pub fn recover(&mut self) -> Result<(), Error> {
        if self.project.head().hosted {
            self.decide(Input::HostLost)?;
            self.commit()?;
            // The host may have died between a commit and these copies.
            self.export_report()?;
            self.export_config()?;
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
    pub fn keep(&mut self, content: Content) -> Stored {
        let stored = Stored { id: self.last_content.issue(), bytes: content.bytes() };
        self.contents.push((stored.id, content));
        stored
    }

    /// Adds an input to the batch, and returns its events.
    pub fn decide(&mut self, input: Input) -> Result<&[Event], Refusal> {
        let (at, contents) = (crate::now(), take(&mut self.contents));
        let Decision { events, effects } = self.project.apply(at, &input)?;
        self.batch.effects.extend(effects);
        Ok(&self.batch.entries.push_mut(Entry { at, input, contents, events }).events)
    }

    /// Adds a command to the batch, and returns the message that it sent.
    pub fn obey(&mut self, command: Command) -> Result<Option<MessageId>, Refusal> {
        let input = match command {
            Command::Configure(spec) if spec == *self.project.spec() => return Ok(None),
            Command::Configure(spec) => Input::Configure(spec),
            Command::Run(letter) => Input::Run { message: letter.map(|letter| self.draft(letter)) },
            Command::Start => Input::Start,
            Command::Stop => Input::Stop,
            Command::Pause => Input::Pause,
            Command::Approve => Input::Approve,
            Command::RequestChanges(letter) => Input::RequestChanges(self.draft(letter)),
            Command::Send(letter) => Input::Send(self.draft(letter)),
            Command::Answer(approval, verdict) => Input::Answer { approval, verdict },
        };
        Ok(self.decide(input)?.iter().find_map(|event| match &event.kind {
            EventKind::MessageCreated(message) if message.from == Party::User => Some(message.id),
            _ => None,
        }))
    }

    fn draft(&mut self, Letter { to, priority, text }: Letter) -> Draft {
        Draft { to, priority, body: self.keep(Content::Text(text)) }
    }

    /// After an error the core is ahead of the journal, so the ledger must not be used again.
    pub fn commit(&mut self) -> Result<Batch, Error> {
        let batch = take(&mut self.batch);
        if batch.entries.is_empty() {
            return Ok(batch);
        }
        self.journal.commit(&batch.entries, self.project.changes())?;
        self.project.mark_saved();
        for event in batch.events() {
            self.last_seq += 1;
            match event.kind {
                EventKind::Configured => self.export_config()?,
                EventKind::Submitted { .. } => self.export_report()?,
                _ => {}
            }
        }
        Ok(batch)
    }

    fn export_config(&self) -> Result<(), Error> {
        self.dir.write(RESOLVED, volery_config::render(self.project.spec()).as_bytes())
    }

    fn export_report(&self) -> Result<(), Error> {
        let Some(report) = self.project.head().report else { return Ok(()) };
        self.dir.write(REPORT, self.journal.content(report.id)?.text().as_bytes())
    }
}

/// Refuses as a new project's first `Run` would, and touches nothing.
pub fn rehearse(spec: &Arc<Spec>, letter: Option<&Letter>) -> Result<(), Error> {
    letter.map(Letter::check).transpose()?;
    let body = Stored { id: ContentId::default(), bytes: 0 };
    let message =
        letter.map(|letter| Draft { to: letter.to.clone(), priority: letter.priority, body });
    let mut project = Project::default();
    project.apply(crate::now(), &Input::Configure(spec.clone()))?;
    project.apply(crate::now(), &Input::Run { message })?;
    Ok(())
}
