//! Agents, tasks, teams and approvals as rows, each with the keys that apply to it.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use volery_core::{ActivationId, Phase, Project, RequestId, Task, Usage};
use volery_project::{
    AgentStatus, AgentView, ApprovalView, Error, StatusView, TaskState, TaskView, TeamState,
    TeamView, View, Window,
};
use volery_spec::text::one_line;
use volery_spec::{AgentId, Position, Priority};

use super::model::{Answer, Deed, Id, Mood, Offer, Row, Step};
use crate::show;

const ABOUT_CHARS: usize = 200;

/// Why each open activation began, which never changes.
pub type Wakings = BTreeMap<ActivationId, String>;

pub fn fingerprint(report: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    report.hash(&mut hasher);
    hasher.finish()
}

pub fn offer(key: char, label: &'static str, step: Step) -> Offer {
    Offer { key, label, step }
}

pub fn mood_of(state: TaskState) -> Mood {
    match state {
        TaskState::Queued | TaskState::Cancelled => Mood::Idle,
        TaskState::Running => Mood::Busy,
        TaskState::InputRequired | TaskState::Blocked => Mood::NeedsPerson,
        TaskState::Completed => Mood::Good,
        TaskState::Failed | TaskState::TimedOut => Mood::Bad,
    }
}

/// Tokens stand in where there is no price.
fn cost(usage: Usage) -> String {
    match (usage.usd.0, usage.total()) {
        (0, 0) => String::new(),
        (0, tokens) => format!("{} tok", show::count(tokens)),
        _ => usage.usd.to_string(),
    }
}

fn pane_command(task: &TaskView) -> Option<Vec<String>> {
    task.attach_command.clone().filter(|_| task.started_at.is_some())
}

pub struct Reader<'a> {
    pub view: &'a View,
    pub project: &'a Project,
    pub status: &'a StatusView,
}

impl Reader<'_> {
    pub fn row(&self, id: Id, name: impl ToString, state: impl ToString, mood: Mood) -> Row {
        Row::new(&self.status.name, id, name.to_string(), state.to_string(), mood)
    }

    fn speaker(&self, id: &AgentId) -> Option<(AgentId, RequestId)> {
        let agent = self.project.agent(id.as_str()).filter(|_| self.status.hosted)?;
        let is_thinking = matches!(agent.activation()?.phase, Phase::Thinking(_));
        is_thinking.then(|| (id.clone(), agent.last_request))
    }

    /// A task's agent is listed while it works, with its task's keys.
    pub fn agents(&self, tasks: &[Row], wakings: &mut Wakings) -> Result<Vec<Row>, Error> {
        let (mut known, mut rows) = (std::mem::take(wakings), Vec::new());
        for agent in &self.status.agents {
            let is_running = agent.status == AgentStatus::Running;
            if agent.id.task().is_some() && !is_running {
                continue;
            }
            let mut row = self.agent(agent);
            let open = self.project.agent(agent.id.as_str()).and_then(|it| it.activation());
            if let Some(task) = agent.id.task() {
                let task = tasks.iter().find(|row| row.name == task);
                row.offers = task.map(|task| task.offers.clone()).unwrap_or_default();
            } else if let Some(id) = open.map(|open| open.id) {
                let cause = match known.remove(&id) {
                    Some(cause) => cause,
                    None => waking(self.view, id)?,
                };
                row.about = format!("{} · woke for {cause}", row.about);
                wakings.insert(id, cause);
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn agent(&self, agent: &AgentView) -> Row {
        let (id, is_running) = (&agent.id, agent.status == AgentStatus::Running);
        let asks = self.status.approvals.iter().any(|open| open.agent.as_ref() == Some(id));
        let mood = match agent.status {
            _ if asks => Mood::NeedsPerson,
            AgentStatus::Running if agent.held => Mood::Idle,
            AgentStatus::Running => Mood::Busy,
            AgentStatus::Failed => Mood::Bad,
            AgentStatus::Quiet | AgentStatus::Removed => Mood::Idle,
        };
        let about = match (agent.detail.as_str(), agent.pending_signals) {
            ("", 0) => "waits for a message".into(),
            ("", signals) => format!("{signals} in its inbox"),
            (detail, 0) => detail.into(),
            (detail, signals) => format!("{detail} · {signals} in its inbox"),
        };
        let send = Step::Write(format!("To {id}"), Deed::Send(id.clone(), Priority::P2));
        let interrupt =
            Step::Confirm(format!("Interrupt {id}? It goes quiet."), Deed::Interrupt(id.clone()));
        let takes_mail = agent.parent.is_none() && agent.status != AgentStatus::Removed;
        let offers = [
            takes_mail.then(|| offer('s', "send", send)),
            (is_running && agent.parent.is_none()).then(|| offer('c', "interrupt", interrupt)),
            Some(offer('a', "watch", Step::Watch)),
        ];
        Row {
            about,
            counts_down: self.status.hosted
                && ["nudge in", "signal in", "retries"]
                    .iter()
                    .any(|it| agent.detail.starts_with(it)),
            cost: cost(agent.usage),
            since: (is_running && self.status.hosted).then_some(agent.since.0),
            speaker: self.speaker(id),
            offers: offers.into_iter().flatten().collect(),
            ..self.row(Id::Agent(id.clone()), id, show::name(&agent.status), mood)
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
            (None, None) => {
                let who = task.position.map_or(task.agent_kind.to_string(), |it| it.to_string());
                let verdict = task.verdict.map(|it| format!("{it} · ")).unwrap_or_default();
                format!("{verdict}{who} · {objective}")
            }
        };
        let named = format!("{id} ({})", one_line(&objective, 60));
        let steer = Step::Write(format!("Steer {id}"), Deed::SteerTask(id.clone()));
        let cancel = Step::Confirm(format!("Cancel {named}?"), Deed::CancelTask(id.clone()));
        let delete = format!("Delete {named}? It is kept if it has unmerged work.");
        let delete = Step::Confirm(delete, Deed::DeleteTask(id.clone()));
        let offers = [
            task.supports_steering.then(|| offer('s', "steer", steer)),
            Some(match pane_command(&task) {
                Some(command) => offer('a', "attach", Step::Attach(command)),
                None => offer('a', "watch", Step::Watch),
            }),
            (!row.progress.status.is_final()).then(|| offer('c', "cancel", cancel)),
            (!task.status.is_live()).then(|| offer('d', "delete", delete)),
        ];
        Ok(Row {
            about,
            cost: cost(task.usage),
            since: task.started_at.filter(|_| task.status.is_live()).map(|at| at.0),
            team: task.team_id.clone(),
            speaker: self.speaker(&row.agent),
            offers: offers.into_iter().flatten().collect(),
            ..self.row(Id::Task(id.clone()), id, task.status, mood_of(task.status))
        })
    }

    pub fn team(&self, team: TeamView) -> Row {
        let (id, tasks) = (&team.team_id, &team.tasks);
        let named = format!("{id} ({})", one_line(&team.title, 60));
        let mood = match team.status {
            _ if tasks.iter().any(|task| task.needs.is_some()) => Mood::NeedsPerson,
            TeamState::Like(state) => mood_of(state),
            TeamState::Empty | TeamState::Mixed => Mood::Idle,
        };
        let is_open = matches!(mood, Mood::Busy | Mood::NeedsPerson);
        let leader = tasks.iter().filter(|task| task.position == Some(Position::Coordinator));
        let pane = leader.chain(tasks).filter(|task| task.status.is_live()).find_map(pane_command);
        let steer = Step::Write(format!("Steer all of {id}"), Deed::SteerTeam(id.clone()));
        let (key, label, question, deed): (_, _, _, fn(_) -> Deed) = match is_open {
            true => ('c', "cancel", format!("Cancel every task of {named}?"), Deed::CancelTeam),
            false if tasks.is_empty() => {
                ('d', "delete", format!("Delete {named}?"), Deed::DeleteTeam)
            }
            false => {
                let question = format!("Remove the tasks of {named}? Unmerged work is kept.");
                ('c', "clean up", question, Deed::CleanUpTeam)
            }
        };
        let offers = [
            is_open.then(|| offer('s', "steer", steer)),
            pane.map(|command| offer('a', "attach", Step::Attach(command))),
            Some(offer(key, label, Step::Confirm(question, deed(id.clone())))),
        ];
        Row {
            about: match team.run_summary.as_str() {
                "" => team.title.clone(),
                counts => format!("{} · {counts}", team.title),
            },
            cost: cost(team.usage),
            offers: offers.into_iter().flatten().collect(),
            ..self.row(Id::Team(id.clone()), id, team.status, mood)
        }
    }

    pub fn approval(&self, approval: &ApprovalView) -> Row {
        let ApprovalView { id, asked_at, arguments, .. } = approval;
        let answer = |answer| Deed::Answer(*id, asked_at.0, answer);
        let deny =
            Step::Write(format!("Deny approval {id}: why? (optional)"), answer(Answer::Deny));
        let for_chat =
            offer('Y', "allow for the chat", Step::Endorse(answer(Answer::AllowForChat)));
        let offers = [
            Some(offer('y', "allow", Step::Endorse(answer(Answer::Allow)))),
            approval.chat_scope.is_some().then_some(for_chat),
            Some(offer('n', "deny", deny)),
        ];
        let subject = ["command", "path", "file_path", "url"].map(|key| arguments[key].as_str());
        let subject = subject.into_iter().flatten().next().unwrap_or_default();
        let other = if approval.sender.is_some() { "sender" } else { "configuration" };
        let tool = approval.tool.as_ref().map_or(other.into(), ToString::to_string);
        Row {
            about: match &approval.agent {
                Some(agent) => format!("{agent} · {}", one_line(subject, ABOUT_CHARS)),
                None if let Some(sender) = &approval.sender => sender.name(),
                None => "changed during a tool call".into(),
            },
            since: Some(asked_at.0),
            offers: offers.into_iter().flatten().collect(),
            ..self.row(Id::Approval(*id, asked_at.0), format!("#{id}"), tool, Mood::NeedsPerson)
        }
    }

    pub fn report(&self, text: &str) -> Row {
        let print = fingerprint(text);
        let changes = Step::Write("What should change?".into(), Deed::RequestChanges(print));
        Row {
            about: one_line(text, ABOUT_CHARS),
            offers: vec![
                offer('y', "approve", Step::Endorse(Deed::Approve(print))),
                offer('n', "request changes", changes),
            ],
            ..self.row(Id::Report(print), "report", "submitted", Mood::NeedsPerson)
        }
    }
}

pub fn waking(view: &View, id: ActivationId) -> Result<String, Error> {
    let only = Window::After { cursor: id.0.saturating_sub(1), limit: 1 };
    Ok(view.activations(only)?.pop().map(|it| it.woken_by).unwrap_or_default())
}
