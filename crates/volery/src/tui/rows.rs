//! Agents, tasks, teams and approvals as rows, each with the keys that apply to it.

use std::collections::BTreeMap;

use volery_core::{ActivationId, AnswerCode, GrantExtent, Phase, Project, RequestId, Task, Usage};
use volery_project::{
    AgentStatus, AgentView, ApprovalView, Error, LandingStatus, LandingView, StatusView, TaskState,
    TaskView, TeamState, TeamView, View, Window,
};
use volery_spec::text::one_line;
use volery_spec::{AgentId, Position, Priority};

use super::model::{ApprovalAnswer, Indicator, KeyBinding, OnPress, Row, RowId, UiAction};
use crate::show;

pub const ABOUT_CHARS: usize = 200;

/// A cache of why each open activation began, which never changes.
pub type WakeCauses = BTreeMap<ActivationId, String>;

pub fn binding(key: char, label: &'static str, on_press: OnPress) -> KeyBinding {
    KeyBinding { key, label, on_press }
}

pub fn indicator_of(state: TaskState) -> Indicator {
    match state {
        TaskState::Queued | TaskState::Cancelled => Indicator::Idle,
        TaskState::Running => Indicator::Busy,
        TaskState::InputRequired | TaskState::Blocked => Indicator::NeedsPerson,
        TaskState::Completed => Indicator::Good,
        TaskState::Failed | TaskState::TimedOut => Indicator::Bad,
    }
}

/// The cost in dollars, or in tokens if the model has no price.
pub fn cost(usage: Usage) -> String {
    match (usage.usd.0, usage.total()) {
        (0, 0) => String::new(),
        (0, tokens) => format!("{} tok", show::count(tokens)),
        _ => usage.usd.to_string(),
    }
}

fn pane_command(task: &TaskView) -> Option<Vec<String>> {
    task.attach_command.clone().filter(|_| task.started_at.is_some())
}

/// A backlog lands its own work, and its branch is merged with Git.
fn can_merge(row: &Task, task: &TaskView) -> bool {
    let is_merged = |it: &LandingView| it.status == LandingStatus::Landed && it.branch.is_none();
    task.status == TaskState::Completed
        && task.files_changed.as_ref().is_some_and(|files| !files.is_empty())
        && row.definition.item.is_none()
        && row.definition.reviews.is_none()
        && !row.progress.is_landing()
        && !task.landing.as_ref().is_some_and(is_merged)
}

pub struct RowReader<'a> {
    pub view: &'a View,
    pub project: &'a Project,
    pub status: &'a StatusView,
}

impl RowReader<'_> {
    pub fn row(
        &self,
        id: RowId,
        name: impl ToString,
        state: impl ToString,
        indicator: Indicator,
    ) -> Row {
        Row::new(&self.status.name, id, name.to_string(), state.to_string(), indicator)
    }

    fn pending_reply(&self, id: &AgentId) -> Option<(AgentId, RequestId)> {
        let agent = self.project.agent(id.as_str()).filter(|_| self.status.hosted)?;
        let is_thinking = matches!(agent.activation()?.phase, Phase::Thinking(_));
        is_thinking.then(|| (id.clone(), agent.last_request))
    }

    /// A task's agent is listed only while it works, and gets its task's key bindings.
    pub fn agents(&self, tasks: &[Row], wake_causes: &mut WakeCauses) -> Result<Vec<Row>, Error> {
        let (mut known, mut rows) = (std::mem::take(wake_causes), Vec::new());
        for agent in &self.status.agents {
            let is_running = agent.status == AgentStatus::Running;
            if agent.id.task().is_some() && !is_running {
                continue;
            }
            let mut row = self.agent(agent);
            let open = self.project.agent(agent.id.as_str()).and_then(|it| it.activation());
            if let Some(task) = agent.id.task() {
                let task = tasks.iter().find(|row| row.name == task);
                row.bindings = task.map(|task| task.bindings.clone()).unwrap_or_default();
            } else if let Some(id) = open.map(|open| open.id) {
                let cause = match known.remove(&id) {
                    Some(cause) => cause,
                    None => wake_cause(self.view, id)?,
                };
                row.about = format!("{} · woke for {cause}", row.about);
                wake_causes.insert(id, cause);
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn agent(&self, agent: &AgentView) -> Row {
        let (id, is_running) = (&agent.id, agent.status == AgentStatus::Running);
        let asks = self.status.approvals.iter().any(|open| open.agent.as_ref() == Some(id));
        let indicator = match agent.status {
            _ if asks => Indicator::NeedsPerson,
            AgentStatus::Running if agent.held => Indicator::Idle,
            AgentStatus::Running => Indicator::Busy,
            AgentStatus::Failed => Indicator::Bad,
            AgentStatus::Quiet | AgentStatus::Removed => Indicator::Idle,
        };
        let about = match (agent.detail.as_str(), agent.pending_signals) {
            ("", 0) => "waits for a message".into(),
            ("", signals) => format!("{signals} in its inbox"),
            (detail, 0) => detail.into(),
            (detail, signals) => format!("{detail} · {signals} in its inbox"),
        };
        let send = OnPress::Write(format!("To {id}"), UiAction::Send(id.clone(), Priority::P2));
        let interrupt = OnPress::Confirm(
            format!("Interrupt {id}? It stops until its next message."),
            UiAction::Interrupt(id.clone()),
        );
        let takes_mail = agent.parent.is_none() && agent.status != AgentStatus::Removed;
        let bindings = [
            takes_mail.then(|| binding('s', "send", send)),
            (is_running && agent.parent.is_none()).then(|| binding('c', "interrupt", interrupt)),
            Some(binding('a', "watch", OnPress::Watch)),
        ];
        Row {
            about,
            counts_down: self.status.hosted
                && ["nudge in", "signal in", "retries"]
                    .iter()
                    .any(|it| agent.detail.starts_with(it)),
            cost: cost(agent.usage),
            since: (is_running && self.status.hosted).then_some(agent.since.0),
            pending_reply: self.pending_reply(id),
            bindings: bindings.into_iter().flatten().collect(),
            ..self.row(RowId::Agent(id.clone()), id, show::name(&agent.status), indicator)
        }
    }

    pub fn task(&self, row: &Task) -> Result<Row, Error> {
        let (id, task) = (&row.id, self.view.task(row.id.as_str())?);
        let objective = one_line(&task.objective, ABOUT_CHARS);
        let about = match (&task.needs, &task.waits_for) {
            (Some(need), _) => {
                format!("{}: {}", show::name(&need.kind), one_line(&need.message, ABOUT_CHARS))
            }
            (None, Some(what)) => format!("waits for {what} · {objective}"),
            (None, None) if let Some(landing) = &task.landing => {
                let name = task.name.as_ref().map(|it| format!("{it} · ")).unwrap_or_default();
                format!("{name}{} · {objective}", one_line(&landing.to_string(), ABOUT_CHARS))
            }
            (None, None) => {
                let who = task.name.clone().or(task.position.map(|it| it.to_string()));
                let who = who.unwrap_or(task.agent_kind.to_string());
                let verdict = task.verdict.map(|it| format!("{it} · ")).unwrap_or_default();
                format!("{verdict}{who} · {objective}")
            }
        };
        let named = format!("{id} ({})", one_line(&objective, 60));
        let steer = OnPress::Write(format!("Steer {id}"), UiAction::SteerTask(id.clone()));
        let cancel = OnPress::Confirm(format!("Cancel {named}?"), UiAction::CancelTask(id.clone()));
        let delete = format!("Delete {named}? It is kept if it has unmerged work.");
        let delete = OnPress::Confirm(delete, UiAction::DeleteTask(id.clone()));
        let go_on = format!("Continue {}", task.name.as_deref().unwrap_or(id.as_str()));
        let go_on = OnPress::Write(go_on, UiAction::ContinueTask(id.clone()));
        let merge = format!("Merge {named} into your checkout? A conflict goes back to its agent.");
        let merge = OnPress::Confirm(merge, UiAction::MergeTask(id.clone()));
        let (is_final, is_landing) = (row.progress.status.is_final(), row.progress.is_landing());
        let (state, indicator) = match task.landing.as_ref().map(|it| it.status) {
            Some(LandingStatus::InReview) => ("in_review".into(), Indicator::Busy),
            Some(LandingStatus::Queued) => ("merging".into(), Indicator::Busy),
            Some(LandingStatus::Refused) => (task.status.to_string(), Indicator::Bad),
            _ => (task.status.to_string(), indicator_of(task.status)),
        };
        let bindings = [
            match is_final {
                true => (!is_landing).then(|| binding('s', "continue", go_on)),
                false => task.supports_steering.then(|| binding('s', "steer", steer)),
            },
            can_merge(row, &task).then(|| binding('m', "merge", merge)),
            Some(match pane_command(&task) {
                Some(command) => binding('a', "attach", OnPress::Attach(command)),
                None => binding('a', "watch", OnPress::Watch),
            }),
            (!is_final || is_landing).then(|| binding('c', "cancel", cancel)),
            (!task.status.is_live() && !is_landing).then(|| binding('d', "delete", delete)),
        ];
        Ok(Row {
            about,
            cost: cost(task.usage),
            since: task.started_at.filter(|_| task.status.is_live()).map(|at| at.0),
            team: task.team_id.clone(),
            pending_reply: self.pending_reply(&row.agent),
            bindings: bindings.into_iter().flatten().collect(),
            ..self.row(RowId::Task(id.clone()), id, state, indicator)
        })
    }

    pub fn team(&self, team: TeamView) -> Row {
        let (id, tasks) = (&team.team_id, &team.tasks);
        let named = format!("{id} ({})", one_line(&team.title, 60));
        let indicator = match team.status {
            _ if tasks.iter().any(|task| task.needs.is_some()) => Indicator::NeedsPerson,
            TeamState::Like(state) => indicator_of(state),
            TeamState::Empty | TeamState::Mixed => Indicator::Idle,
        };
        let is_open = matches!(indicator, Indicator::Busy | Indicator::NeedsPerson);
        let leader = tasks.iter().filter(|task| task.position == Some(Position::Coordinator));
        let pane = leader.chain(tasks).filter(|task| task.status.is_live()).find_map(pane_command);
        let steer = OnPress::Write(format!("Steer all of {id}"), UiAction::SteerTeam(id.clone()));
        let (key, label, question, action): (_, _, _, fn(_) -> UiAction) = match is_open {
            true => ('c', "cancel", format!("Cancel every task of {named}?"), UiAction::CancelTeam),
            false if tasks.is_empty() => {
                ('d', "delete", format!("Delete {named}?"), UiAction::DeleteTeam)
            }
            false => {
                let question = format!("Remove the tasks of {named}? Unmerged work is kept.");
                ('c', "clean up", question, UiAction::CleanUpTeam)
            }
        };
        let bindings = [
            is_open.then(|| binding('s', "steer", steer)),
            pane.map(|command| binding('a', "attach", OnPress::Attach(command))),
            Some(binding(key, label, OnPress::Confirm(question, action(id.clone())))),
        ];
        Row {
            about: match team.run_summary.as_str() {
                "" => team.title.clone(),
                counts => format!("{} · {counts}", team.title),
            },
            cost: cost(team.usage),
            bindings: bindings.into_iter().flatten().collect(),
            ..self.row(RowId::Team(id.clone()), id, team.status, indicator)
        }
    }

    pub fn approval(&self, approval: &ApprovalView) -> Row {
        let ApprovalView { id, asked_at, code, arguments, .. } = approval;
        let answer = |answer| UiAction::Answer(*id, code.clone(), answer);
        let deny = OnPress::Write(
            format!("Deny approval {id}: why? (optional)"),
            answer(ApprovalAnswer::Deny),
        );
        let allow_for = |extent: &GrantExtent| {
            let (key, label) = match extent {
                GrantExtent::Chat => ('Y', "allow for the chat"),
                GrantExtent::Task => ('Y', "allow for the task"),
                GrantExtent::Run => ('Y', "allow for the run"),
                GrantExtent::Project => ('P', "allow for the project"),
            };
            binding(key, label, OnPress::DoIfRead(answer(ApprovalAnswer::AllowFor(*extent))))
        };
        let bindings = [binding('y', "allow", OnPress::DoIfRead(answer(ApprovalAnswer::Allow)))]
            .into_iter()
            .chain(approval.offers.iter().map(allow_for))
            .chain([binding('n', "deny", deny)]);
        let subject =
            ["command", "cmd", "path", "file_path", "url"].map(|key| arguments[key].as_str());
        let subject = subject
            .into_iter()
            .flatten()
            .chain(approval.host.as_deref())
            .next()
            .unwrap_or_default();
        let other = match (&approval.host, &approval.sender) {
            (Some(_), _) => "host",
            (_, Some(_)) => "sender",
            _ => "configuration",
        };
        let tool = approval.tool.as_ref().map_or(other.into(), ToString::to_string);
        Row {
            about: match &approval.agent {
                Some(agent) => format!("{agent} · {}", one_line(subject, ABOUT_CHARS)),
                None if let Some(sender) = &approval.sender => sender.name(),
                None => "changed during a tool call".into(),
            },
            since: Some(asked_at.0),
            bindings: bindings.collect(),
            ..self.row(
                RowId::Approval(code.clone()),
                format!("#{id}"),
                tool,
                Indicator::NeedsPerson,
            )
        }
    }

    pub fn report(&self, text: &str, code: AnswerCode) -> Row {
        let changes =
            OnPress::Write("What should change?".into(), UiAction::RequestChanges(code.clone()));
        Row {
            about: one_line(text, ABOUT_CHARS),
            bindings: vec![
                binding('y', "approve", OnPress::DoIfRead(UiAction::Approve(code.clone()))),
                binding('n', "request changes", changes),
            ],
            ..self.row(RowId::Report(code), "report", "submitted", Indicator::NeedsPerson)
        }
    }
}

pub fn wake_cause(view: &View, id: ActivationId) -> Result<String, Error> {
    let only = Window::After { cursor: id.0.saturating_sub(1), limit: 1 };
    Ok(view.activations(only)?.pop().map(|it| it.woken_by).unwrap_or_default())
}
