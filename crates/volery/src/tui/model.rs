//! What the screen can show and what a key can do, as plain data.

use volery_core::{ApprovalId, RequestId, Timestamp, Usd};
use volery_spec::{AgentId, Priority, TaskId, TeamId};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum ListKind {
    #[default]
    Agents,
    Tasks,
    Teams,
    Approvals,
    Projects,
}

impl ListKind {
    pub const ALL: [Self; 5] =
        [Self::Agents, Self::Tasks, Self::Teams, Self::Approvals, Self::Projects];
}

/// One way to look at a row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tab {
    Output,
    Overview,
    Events,
    Objective,
    Blackboard,
    Call,
    Report,
}

impl Tab {
    /// Whether it grows at its end, and so opens there.
    pub fn follows(self) -> bool {
        matches!(self, Self::Output | Self::Events | Self::Blackboard)
    }
}

/// Names a row wherever it moves to.
#[derive(Debug, Clone, PartialEq)]
pub struct RowKey {
    pub project: String,
    pub id: RowId,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RowId {
    Agent(AgentId),
    Task(TaskId),
    Team(TeamId),
    /// With the time of asking, since a new run counts from 1 again.
    Approval(ApprovalId, Timestamp),
    /// A hash of its text, so that the next report is another row.
    Report(u64),
    Project,
}

impl RowId {
    pub fn list(&self) -> ListKind {
        match self {
            Self::Agent(_) => ListKind::Agents,
            Self::Task(_) => ListKind::Tasks,
            Self::Team(_) => ListKind::Teams,
            Self::Approval(..) | Self::Report(_) => ListKind::Approvals,
            Self::Project => ListKind::Projects,
        }
    }

    pub fn tabs(&self) -> &'static [Tab] {
        match self {
            Self::Agent(_) => &[Tab::Output, Tab::Overview],
            Self::Task(_) => &[Tab::Output, Tab::Overview, Tab::Events, Tab::Objective],
            Self::Team(_) => &[Tab::Overview, Tab::Events, Tab::Blackboard],
            Self::Approval(..) => &[Tab::Call],
            Self::Report(_) => &[Tab::Report],
            Self::Project => &[Tab::Overview, Tab::Events, Tab::Report],
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Indicator {
    #[default]
    Idle,
    Busy,
    NeedsPerson,
    Good,
    Bad,
}

#[derive(Debug, Clone)]
pub struct Row {
    pub key: RowKey,
    pub name: String,
    pub state: String,
    pub indicator: Indicator,
    /// Why it is awake, what it waits for, or what it is.
    pub about: String,
    /// `about` holds a time that runs down.
    pub counts_down: bool,
    pub cost: String,
    /// Set while its age matters.
    pub since: Option<Timestamp>,
    pub team: Option<TeamId>,
    /// The reply that is arriving.
    pub pending_reply: Option<(AgentId, RequestId)>,
    pub bindings: Vec<KeyBinding>,
}

impl Row {
    pub fn new(
        project: &str,
        id: RowId,
        name: String,
        state: String,
        indicator: Indicator,
    ) -> Self {
        Self {
            key: RowKey { project: project.into(), id },
            name,
            state,
            indicator,
            about: String::new(),
            counts_down: false,
            cost: String::new(),
            since: None,
            team: None,
            pending_reply: None,
            bindings: Vec::new(),
        }
    }
}

/// One project.
#[derive(Debug, Clone, Default)]
pub struct ProjectSummary {
    pub name: String,
    pub state: String,
    pub indicator: Indicator,
    pub budget: String,
    pub spent: Usd,
    /// Of the limit that is nearest. `None` if there is no limit.
    pub share_used: Option<f64>,
    /// What waits for a person, in a few words each.
    pub needs: Vec<String>,
    pub rows: Vec<Row>,
    /// Ended tasks and teams that are too old to be listed.
    pub unlisted: usize,
    pub bindings: Vec<KeyBinding>,
}

/// What a key does to a row or a project as it now stands.
#[derive(Debug, Clone, PartialEq)]
pub struct KeyBinding {
    pub key: char,
    pub label: &'static str,
    pub on_press: OnPress,
}

#[derive(Debug, Clone, PartialEq)]
pub enum OnPress {
    Do(UiAction),
    /// Only with the end of the row's text on the screen.
    DoIfRead(UiAction),
    Confirm(String, UiAction),
    /// Asks for text, under this title.
    Write(String, UiAction),
    Attach(Vec<String>),
    /// Fills the screen with the output, for what has no pane.
    Watch,
}

#[derive(Debug, Clone, PartialEq)]
pub enum UiAction {
    Send(AgentId, Priority),
    Interrupt(AgentId),
    Submit,
    SteerTask(TaskId),
    CancelTask(TaskId),
    DeleteTask(TaskId),
    CleanUpTasks,
    ResumeTasks,
    SteerTeam(TeamId),
    CancelTeam(TeamId),
    CleanUpTeam(TeamId),
    DeleteTeam(TeamId),
    Answer(ApprovalId, Timestamp, ApprovalAnswer),
    Approve(u64),
    RequestChanges(u64),
    Start,
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ApprovalAnswer {
    Allow,
    AllowForChat,
    Deny,
}

/// A deed, bound to its project when the key was pressed.
#[derive(Debug, Clone, PartialEq)]
pub struct UiCommand {
    pub project: String,
    pub action: UiAction,
    pub text: String,
}
