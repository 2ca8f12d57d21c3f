//! What the screen can show and what a key can do, as plain data.

use volery_core::{AnswerCode, ApprovalId, RequestId, Timestamp, Usd};
use volery_spec::{AgentId, Priority, TaskId, TeamId};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum RowKind {
    #[default]
    Agents,
    Tasks,
    Teams,
    Approvals,
    Projects,
    Backlogs,
}

impl RowKind {
    pub const ALL: [Self; 6] =
        [Self::Agents, Self::Tasks, Self::Teams, Self::Approvals, Self::Projects, Self::Backlogs];
}

/// A tab of the detail pane.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tab {
    Output,
    Overview,
    Events,
    Objective,
    Blackboard,
    Account,
    Call,
    Report,
}

impl Tab {
    /// Whether new lines are added at its end, so that it opens there.
    pub fn follows(self) -> bool {
        matches!(self, Self::Output | Self::Events | Self::Blackboard)
    }
}

/// Identifies a row, wherever it moves in its list.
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
    Backlog(TeamId),
    /// A task, where it is listed under its backlog.
    Item(TaskId),
    Approval(AnswerCode),
    Report(AnswerCode),
    Project,
}

impl RowId {
    pub fn list(&self) -> RowKind {
        match self {
            Self::Agent(_) => RowKind::Agents,
            Self::Task(_) => RowKind::Tasks,
            Self::Team(_) => RowKind::Teams,
            Self::Backlog(_) | Self::Item(_) => RowKind::Backlogs,
            Self::Approval(..) | Self::Report(_) => RowKind::Approvals,
            Self::Project => RowKind::Projects,
        }
    }

    pub fn tabs(&self) -> &'static [Tab] {
        match self {
            Self::Agent(_) => &[Tab::Output, Tab::Overview],
            Self::Backlog(_) => &[Tab::Account, Tab::Events],
            Self::Task(_) | Self::Item(_) => {
                &[Tab::Output, Tab::Overview, Tab::Events, Tab::Objective]
            }
            Self::Team(_) => &[Tab::Overview, Tab::Events, Tab::Blackboard],
            Self::Approval(..) => &[Tab::Call],
            Self::Report(_) => &[Tab::Report],
            Self::Project => &[Tab::Overview, Tab::Events, Tab::Report],
        }
    }
}

/// A row's state in brief, which decides its colour and its mark.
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
    /// Whether `about` holds a countdown, which must be refreshed.
    pub counts_down: bool,
    pub cost: String,
    /// When it began, if its age is shown.
    pub since: Option<Timestamp>,
    pub team: Option<TeamId>,
    /// The agent and request whose reply is streaming in.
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

/// Everything that the header and the lists show of one project.
#[derive(Debug, Clone, Default)]
pub struct ProjectSummary {
    pub name: String,
    pub state: String,
    pub indicator: Indicator,
    pub budget: String,
    pub spent: Usd,
    /// How much of the nearest limit is used, from 0 to 1. `None` if there is no limit.
    pub share_used: Option<f64>,
    /// What waits for a person, in a few words each.
    pub needs: Vec<String>,
    pub rows: Vec<Row>,
    /// How many ended tasks and teams are too old to be listed.
    pub unlisted: usize,
    /// How many backlogs, and tasks under those that are listed, are left out.
    pub unlisted_in_backlogs: usize,
    pub bindings: Vec<KeyBinding>,
}

/// A key that applies to a row or a project in its current state.
#[derive(Debug, Clone, PartialEq)]
pub struct KeyBinding {
    pub key: char,
    pub label: &'static str,
    pub on_press: OnPress,
}

#[derive(Debug, Clone, PartialEq)]
pub enum OnPress {
    Do(UiAction),
    /// Acts only once the end of the row's text is on the screen, so that nothing is approved
    /// unread.
    DoIfRead(UiAction),
    Confirm(String, UiAction),
    /// Asks for text, under this title.
    Write(String, UiAction),
    Attach(Vec<String>),
    /// Zooms in on the output, for an agent that has no pane to attach to.
    Watch,
}

/// A change that the user can ask of a project.
#[derive(Debug, Clone, PartialEq)]
pub enum UiAction {
    Send(AgentId, Priority),
    Interrupt(AgentId),
    Submit,
    SteerTask(TaskId),
    ContinueTask(TaskId),
    MergeTask(TaskId),
    CancelTask(TaskId),
    DeleteTask(TaskId),
    CleanUpTasks,
    ResumeTasks,
    SteerTeam(TeamId),
    CancelTeam(TeamId),
    CleanUpTeam(TeamId),
    DeleteTeam(TeamId),
    Answer(ApprovalId, AnswerCode, ApprovalAnswer),
    Approve(AnswerCode),
    RequestChanges(AnswerCode),
    Start,
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ApprovalAnswer {
    Allow,
    AllowFor(volery_core::GrantExtent),
    Deny,
}

/// An action, with the project that was selected when its key was pressed and any text typed for
/// it.
#[derive(Debug, Clone, PartialEq)]
pub struct UiCommand {
    pub project: String,
    pub action: UiAction,
    pub text: String,
}
