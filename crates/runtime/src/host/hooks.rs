//! Hooks. Each runs under a process of its own, so that the project process never waits for one or
//! cuts it short.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use volery_core::{
    Approval, ApprovalId, Body, Event, EventKind, Outlook, Project, ReportKind, Task, TaskReport,
    TaskStatus, Team, Timestamp,
};
use volery_project::Error;
use volery_project::resolver::Resolver;
use volery_sandbox::{ExitStatus, HelperName, Program};
use volery_spec::{HookEvent, TaskId, TeamId};

use crate::committer::Committer;
use crate::environment;

pub(crate) const ROLE: HelperName = HelperName("hook");
const LOG: &str = "hooks.log";
const TEXT_CHARS: usize = 500;
/// An approval is announced only after this long. `--yes` answers sooner, and then nobody is
/// needed.
const APPROVAL_GRACE_MS: u64 = 1_000;

#[derive(Default)]
pub(super) struct HookRunner {
    /// Approvals that are yet to be announced, oldest first.
    waiting: Vec<(Timestamp, ApprovalId)>,
    outlook: Option<Outlook>,
}

/// What a hook's variables are filled from.
#[derive(Default)]
struct Occasion<'a> {
    task: Option<&'a str>,
    team: Option<&'a TeamId>,
    /// Why the user is needed, for `on_attention`.
    reason: &'a str,
    summary: Option<Body>,
}

impl HookRunner {
    pub fn due(&self) -> Option<Timestamp> {
        self.waiting.first().map(|(due, _)| *due)
    }

    /// Starts the hooks that are due. `events` must be committed already.
    pub fn fire(&mut self, committer: &Committer, events: &[Event], is_closing: bool) {
        let project = committer.project();
        if project.spec().hooks == Default::default() {
            return self.waiting.clear();
        }
        for event in events {
            self.fire_for(committer, event);
        }
        let now = volery_project::now();
        for (_, id) in self.waiting.extract_if(.., |(due, _)| is_closing || *due <= now) {
            // A user in a chat sees the approval there. People on a chat platform may have no right
            // to answer, so those approvals are still announced.
            let is_seen = |open: &Approval| {
                let chat =
                    open.agent().and_then(|id| project.agent(project.chat_above(id)?.as_str()));
                chat.is_some_and(|chat| chat.platform_chat().is_none())
            };
            if let Some(open) = project.approvals().find(|open| open.id == id && !is_seen(open)) {
                let summary = Some(Body::Text(format!("Approval {id} waits for an answer.")));
                let task = open.agent().and_then(|agent| agent.task());
                run(
                    committer,
                    HookEvent::Attention,
                    &Occasion { task, reason: "approval", summary, team: None },
                );
            }
        }
        let outlook = committer.host_status().outlook;
        let is_news = self.outlook.replace(outlook).is_some_and(|last| last != outlook);
        let reason = match outlook {
            Outlook::Stalled if is_news && !project.head().only_tasks => "stalled",
            Outlook::Failed if is_news && !project.head().only_tasks => "failed",
            _ => return,
        };
        run(committer, HookEvent::Attention, &Occasion { reason, ..Occasion::default() });
    }

    fn fire_for(&mut self, committer: &Committer, Event { agent, kind }: &Event) {
        let task = agent.as_ref().and_then(|agent| agent.task());
        let (event, reason, summary) = match kind {
            EventKind::TaskStarted { .. } => (Some(HookEvent::TaskStart), "", None),
            EventKind::TaskEnded { status, result, .. } => match status {
                TaskStatus::Blocked => (Some(HookEvent::TaskBlock), "blocked", result.clone()),
                TaskStatus::Completed => (Some(HookEvent::TaskComplete), "", result.clone()),
                TaskStatus::Cancelled => (Some(HookEvent::TaskCancel), "", result.clone()),
                TaskStatus::TimedOut => (Some(HookEvent::TaskTimeout), "timed_out", result.clone()),
                _ => (Some(HookEvent::TaskFail), "failed", result.clone()),
            },
            EventKind::TeamStarted { .. } => (Some(HookEvent::TeamStart), "", None),
            EventKind::TeamCompleted { .. } => (Some(HookEvent::TeamComplete), "", None),
            EventKind::TaskReported {
                report: TaskReport { kind: ReportKind::HelpRequested, message, .. },
                ..
            } => (None, "help", Some(Body::Stored(*message))),
            EventKind::TaskDialog { screen: Some(screen), .. } => {
                (None, "dialog", Some(Body::Stored(*screen)))
            }
            EventKind::LimitReached { .. }
                if committer.project().resumes_at(agent.as_ref()).is_some() =>
            {
                return;
            }
            EventKind::LimitReached { .. } => (None, "limit", None),
            EventKind::BacklogHalted { why, .. } => (None, "halted", Some(why.clone())),
            EventKind::Submitted { report } => (None, "report", Some(Body::Stored(*report))),
            EventKind::ApprovalRequested(approval) => {
                return self.waiting.push((approval.asked_at.plus(APPROVAL_GRACE_MS), approval.id));
            }
            _ => return,
        };
        let occasion = Occasion { task, team: kind.team(), reason, summary };
        for event in event.into_iter().chain((!reason.is_empty()).then_some(HookEvent::Attention)) {
            run(committer, event, &occasion);
        }
    }
}

/// A hook that cannot start is logged, and changes nothing.
fn run(committer: &Committer, event: HookEvent, occasion: &Occasion<'_>) {
    let (spec, dir) = (committer.project().spec(), committer.dir());
    for (index, hook) in spec.hooks.on(event).iter().enumerate() {
        let Ok(mut log) = File::options().create(true).append(true).open(dir.path().join(LOG))
        else {
            return;
        };
        let start = || {
            let setting = format!("hooks.{}", event.name());
            volery_project::trust::check_pinned(dir, spec, &setting).map_err(io::Error::other)?;
            let mut command = tokio::process::Command::from(ROLE.command()?);
            let restored = Resolver::default().restored(spec).map_err(io::Error::other)?;
            let hook = restored.hooks.on(event).get(index).unwrap_or(hook);
            command.args([hook.timeout.to_string(), hook.command.clone()]);
            command.env_clear().envs(environment::without_keys(spec, None));
            for (name, value) in variables(committer, event, occasion).map_err(io::Error::other)? {
                let value: String = value.chars().filter(|c| *c != '\0').take(TEXT_CHARS).collect();
                command.env(format!("CUEKIT_{name}"), &value).env(format!("VOLERY_{name}"), value);
            }
            command.current_dir(dir.origin().map_err(io::Error::other)?.root);
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()
        };
        match start() {
            Ok(mut child) => drop(tokio::spawn(async move { child.wait().await })),
            Err(error) => {
                drop(writeln!(log, "{} {}: {error}", volery_project::now(), event.name()))
            }
        }
    }
}

fn variables(
    committer: &Committer,
    event: HookEvent,
    occasion: &Occasion<'_>,
) -> Result<[(&'static str, String); 16], Error> {
    let (project, journal) = (committer.project(), committer.journal());
    let task = occasion.task.and_then(|id| project.task(id));
    let team = occasion.team.or(task.and_then(|task| task.definition.team.as_ref()));
    let team = team.and_then(|id| project.team(id.as_str()));
    let definition = task.map(|task| &task.definition);
    let objective = definition
        .map(|definition| definition.objective)
        .or(team.and_then(|team| team.settings.objective));
    let text = |body: Option<&Body>| body.map_or(Ok(String::new()), |body| journal.body(body));
    let (status, start, end) = match (task, team) {
        // A quick task may have ended within the commit that started it.
        (Some(_), _) if event == HookEvent::TaskStart => {
            (Some(TaskStatus::Running.to_string()), None, None)
        }
        (Some(Task { progress, .. }), _) => {
            (Some(progress.status.to_string()), progress.started_at, progress.ended_at)
        }
        (None, Some(team)) if event == HookEvent::TeamComplete => {
            (Some(team_status(project, team)), team.started_at, team.completed_at)
        }
        (None, team) => (team.map(|_| TaskStatus::Running.to_string()), None, None),
    };
    let verdict = task.map(|task| serde_json::json!(task.progress.verdict));
    fn shown(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    Ok([
        ("EVENT", event.name().into()),
        ("TASK_ID", shown(occasion.task.map(TaskId::from))),
        ("STATUS", shown(status)),
        ("AGENT_KIND", shown(definition.map(|definition| &definition.kind))),
        ("AGENT_MODEL", shown(definition.and_then(|definition| definition.model.as_ref()))),
        ("OBJECTIVE", text(objective.map(Body::Stored).as_ref())?),
        ("TEAM_ID", shown(team.map(|team| &team.id))),
        ("POSITION", shown(definition.and_then(|definition| definition.position))),
        ("STRATEGY", shown(team.and_then(|team| team.settings.strategy.as_ref()))),
        ("SESSION_ID", committer.dir().name().into()),
        ("PROJECT_ID", shown(project.spec().project.id.as_ref())),
        ("DURATION_MS", shown(start.zip(end).map(|(start, end)| end.since(start)))),
        ("PROJECT", committer.dir().name().into()),
        ("SUMMARY", text(occasion.summary.as_ref())?),
        ("VERDICT", verdict.as_ref().and_then(|it| it.as_str()).unwrap_or_default().into()),
        ("REASON", if event == HookEvent::Attention { occasion.reason } else { "" }.into()),
    ])
}

fn team_status(project: &Project, team: &Team) -> String {
    let mut statuses: Vec<_> =
        project.members_of(&team.id).iter().map(|task| task.progress.status).collect();
    statuses.dedup();
    match statuses[..] {
        _ if team.settings.strategy.is_some() => TaskStatus::Completed.to_string(),
        [common] => common.to_string(),
        _ => "mixed".into(),
    }
}

/// The helper process that waits for one hook, so that its failure is logged even if the project
/// process has exited by then. The hook gets this process's folder, environment and log.
pub(crate) async fn run_to_end(args: &[OsString]) -> io::Result<()> {
    let [seconds, script] = args else { return Err(io::ErrorKind::InvalidInput.into()) };
    let seconds = seconds.to_string_lossy().parse().map_err(io::Error::other)?;
    let program = Program {
        name: "/bin/sh".into(),
        args: vec!["-c".into(), script.to_string_lossy().into()],
        cwd: std::env::current_dir()?,
        env: std::env::vars().collect(),
    };
    let fault = match program.run_in_foreground(Duration::from_secs(seconds)).await {
        Ok(ExitStatus::Exited(0)) => return Ok(()),
        Ok(ExitStatus::Exited(code)) => format!("exit status: {code}"),
        Ok(ExitStatus::TimedOut) => format!("timed out after {seconds}s"),
        Ok(status) => status.to_string(),
        Err(error) => error.reason().into(),
    };
    Err(io::Error::other(format!("{}: {fault}", std::env::var("VOLERY_EVENT").unwrap_or_default())))
}
