//! The core and its journal, kept in step: inputs gather into a batch, and one commit saves it.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use volery_core::{
    AgendaAnswer, ChargeOp, CoderEvent, Content, ContentId, Decision, Effect, Event, EventKind,
    Input, Outlook, Project, Refusal,
};
use volery_models::{NoPrice, Pricing};
use volery_project::copies::{self, RESOLVED};
use volery_project::home::Lock;
use volery_project::{Error, HostStatus, ProjectDir};
use volery_spec::Spec;
use volery_store::{JournalEntry, Reader, Writer};
use volery_tools::Secrets;

use crate::handle::HostMode;
use crate::meters::Meters;

pub(crate) struct Committer {
    project: Project,
    journal: Writer,
    dir: ProjectDir,
    last_content: ContentId,
    last_seq: u64,
    /// The sequence number of the last event that an earlier host wrote.
    pub inherited_seq: u64,
    /// Text for the next input.
    contents: Vec<(ContentId, Content)>,
    /// Decided, and not yet in the transaction.
    entries: Vec<JournalEntry>,
    /// To be started once the transaction is committed.
    effects: Vec<Effect>,
    news: Vec<(u64, Event)>,
    /// The events of the open transaction, if there are hooks to tell.
    for_hooks: Vec<Event>,
    is_uncommitted: bool,
    /// The batch has an effect, or an input that is more than a CLI's account of its work.
    is_urgent: bool,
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
    /// The last field, so that it is released after the journal has closed.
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
            is_urgent: false,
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
            let last = self.journal.inputs(volery_store::Window::Last(1))?.pop();
            self.decide(last.map_or(Input::HostLost, |(at, _)| Input::HostLostSince(at)))?;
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

    /// Drops the text that was held for an input that is not coming.
    pub fn discard_kept(&mut self) {
        self.contents.clear();
    }

    /// Stores the receipt of a keyed command, in the transaction of its effect.
    pub fn remember(&mut self, key: &str, receipt: &impl serde::Serialize) -> Result<(), Error> {
        self.journal.remember(key, receipt)?;
        self.is_uncommitted = true;
        Ok(())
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

    /// Also returns the result of a plan or schedule call.
    pub fn decide_and_answer(
        &mut self,
        input: Input,
    ) -> Result<(&[Event], Option<Box<AgendaAnswer>>), Refusal> {
        let (at, contents) = (volery_project::now(), take(&mut self.contents));
        let Decision { events, effects, answer, abandoned } = self.project.apply(at, &input)?;
        self.is_urgent |= !effects.is_empty() || !is_account(&input);
        self.effects.extend(effects);
        let place = self.entries.len();
        self.entries.push(JournalEntry { at, input, contents, events });
        if !abandoned.is_empty() {
            self.decide(self.meters.book(abandoned))?;
        }
        Ok((&self.entries[place].events, answer))
    }

    /// Tells the user, once, how a model with no known price is charged.
    pub fn note_price(&mut self, model: &str, pricing: &Pricing) {
        if let Some(how) = pricing.no_price()
            && self.noted_prices.get(model) != Some(&how)
            && let Some(notice) =
                volery_project::prices::price_notice(self.project.spec(), model, pricing)
        {
            self.noted_prices.insert(model.into(), how);
            let _ = self.decide(Input::Notice(notice));
        }
    }

    /// Takes the configuration that the files now give. If an agent may have written them, it
    /// becomes a proposal for a person to approve. Returns whether it is new and was pinned.
    pub fn reconfigure(&mut self, spec: Arc<Spec>) -> Result<bool, Error> {
        if spec == *self.project.spec() {
            // The core refuses this unless it suspected an agent of changing the files.
            let _ = self.decide(Input::ConfigVerified);
            return Ok(false);
        }
        if !self.project.is_config_suspect() {
            // The sender may have skipped the trust check because it expected an approval. None
            // will be asked for, so check here.
            if let Err(error) = volery_project::trust::check_pinned(&self.dir, &spec, "") {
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

    /// The configuration that a proposal holds.
    pub fn proposed(&mut self, proposal: Option<ContentId>) -> Result<Option<Arc<Spec>>, Error> {
        let Some(proposal) = proposal else { return Ok(None) };
        self.append()?;
        Ok(if let Content::Proposal { spec, .. } = self.journal.content(proposal)? {
            Some(spec)
        } else {
            None
        })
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

    /// Whether there is something to commit, and nothing waits for that.
    pub fn can_wait(&self) -> bool {
        self.is_uncommitted && !self.is_urgent
    }

    /// Returns the effects that may now start.
    pub fn commit(&mut self) -> Result<Vec<Effect>, Error> {
        self.take_events()?;
        self.is_urgent = false;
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

/// Whether the input tells what a coding CLI has done. The CLI goes on without waiting for its commit,
/// so a kill can always lose the latest. A model call whose end is lost is booked in full.
fn is_account(input: &Input) -> bool {
    match input {
        Input::Coder { event, .. } => {
            matches!(event, CoderEvent::Output(_) | CoderEvent::Returned { .. })
        }
        Input::Charge(op) => matches!(**op, ChargeOp::FinishCall { .. }),
        _ => false,
    }
}
