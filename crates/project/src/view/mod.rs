//! A project as front ends show it, read straight from the journal. The serialised form of these
//! types is the `--json` output.

mod agenda;
mod backlog_markdown;
mod backlogs;
mod calls;
mod catalog;
mod conversation;
mod edits;
mod event_text;
mod history;
mod limits;
mod lists;
mod needs;
mod phrases;
mod platforms;
mod refused;
mod senders;
mod sites;
mod status;
mod task_event_text;
mod tasks;
mod teams;
mod timeline;
mod trends;

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Serialize, Serializer};
use volery_core::{
    AnswerCode, Attached, Body, Content, ContentId, Head, Message, Project, Timestamp,
};
use volery_spec::Spec;
use volery_store::{EventRecord, Reader, Window, Writer};

pub use self::agenda::{PlanItemView, PlanView, ScheduleView};
pub use self::backlogs::{BacklogStatus, BacklogView, ItemState, ItemView, NextCommand};
pub use self::calls::{CallView, ToolStatus};
pub use self::catalog::{EngineView, RoleView, SkeletonTask, StrategyView, engines, roles};
pub use self::conversation::{
    CallProgress, CallStep, Received, Speaker, StepKind, TranscriptPage, TranscriptStep,
};
pub use self::edits::FileEdit;
pub use self::event_text::{EventView, span};
pub use self::history::{HistoryEntry, HistoryItem};
pub use self::limits::{BudgetView, LimitView};
pub use self::lists::{ActivationStatus, ActivationView, ApprovalView, MessageView};
pub use self::needs::{Blockers, NeedKind, NeedView};
pub use self::phrases::{Tone, cost};
pub use self::platforms::{OutboxFront, PlatformFault, ResolvedPayload, faults};
pub use self::refused::{RefusedItem, RefusedKind, RefusedView};
pub use self::senders::{SenderStatus, SenderView};
pub use self::sites::SiteView;
pub use self::status::{AgentStatus, AgentView, StatusView};
pub use self::tasks::{
    ChecksView, LandingStatus, LandingView, ReviewVerdict, TaskState, TaskView, TestsView,
    WorktreeView, pane_of,
};
pub use self::teams::{
    Caution, Observed, TeamResult, TeamSnapshot, TeamState, TeamView, blackboard, handoffs,
};
pub use self::timeline::{TimelineEntry, TimelineSource, latest};
pub use self::trends::{MessageFlow, SpendPoint};
use crate::{Error, ProjectDir};

/// A read-only connection to a project's journal. It needs no host.
pub struct View {
    pub journal: Reader,
    dir: ProjectDir,
}

/// Serialises as RFC 3339.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Time(pub Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

impl View {
    pub fn open(dir: &ProjectDir) -> Result<Self, Error> {
        let journal = match Reader::open(&dir.journal()) {
            Err(volery_store::Error::TooOld) => {
                // Only the holder of the lock may migrate.
                if let Some(_lock) = dir.try_lock()? {
                    Writer::open(&dir.journal())?;
                }
                Reader::open(&dir.journal())
            }
            opened => opened,
        }?;
        Ok(Self { journal, dir: dir.clone() })
    }

    /// The state as of the last commit.
    pub fn project(&self) -> Result<Project, Error> {
        Ok(Project::restore(self.journal.snapshot_to_show(crate::now())?))
    }

    /// The configuration that is pinned.
    pub fn spec(&self) -> Result<Arc<Spec>, Error> {
        Ok(self.journal.spec()?)
    }

    pub fn head(&self) -> Result<Head, Error> {
        Ok(self.journal.head()?)
    }

    /// Runs several reads on one state of the journal.
    pub fn at_once<T>(&self, read: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.journal.at_once(|| Ok(read()))?
    }

    pub fn last_seq(&self) -> Result<u64, Error> {
        Ok(self.journal.last_seq()?)
    }

    /// Whether a command of the user's has been carried out under this idempotency key.
    pub fn knows_key(&self, key: &str) -> Result<bool, Error> {
        let receipt =
            self.journal.receipt::<serde::de::IgnoredAny>(&crate::protocol::scoped_key(None, key));
        Ok(receipt?.is_some())
    }

    pub fn records(&self, window: Window) -> Result<Vec<EventRecord>, Error> {
        Ok(self.journal.events(None, window)?)
    }

    /// A reply's text, a tool's output or a message.
    pub fn text(&self, id: ContentId) -> Result<String, Error> {
        Ok(self.journal.content(id)?.into_text())
    }

    pub fn body(&self, message: &Message) -> Result<String, Error> {
        Ok(self.journal.body(&message.body)?)
    }

    /// A message's text, and which of it the user attached.
    fn body_with_attached(&self, body: &Body) -> Result<(String, Option<Attached>), Error> {
        let content = match body {
            Body::Stored(id) => self.journal.content(*id)?,
            Body::Text(text) => return Ok((text.clone(), None)),
        };
        Ok(match content {
            Content::WithAttached { text, attached } => (text, Some(attached)),
            other => (other.into_body(), None),
        })
    }

    /// The report that waits for review.
    pub fn open_report(&self) -> Result<Option<(String, AnswerCode)>, Error> {
        let head = self.journal.head()?;
        let open = head.report.zip(head.report_code());
        open.map(|(report, code)| Ok((self.journal.content(report)?.into_text(), code))).transpose()
    }

    /// The latest report.
    pub fn report(&self) -> Result<Option<String>, Error> {
        let report = self.journal.head()?.report.map(|report| self.journal.content(report));
        Ok(report.transpose()?.map(Content::into_text))
    }
}
