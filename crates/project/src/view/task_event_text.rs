//! Describes the events of coding CLIs, tasks and task teams in one line each.

use volery_core::{
    Checks, Content, ContentId, EventKind, Reply, ReportKind, ReviewVerdict, TaskReport, TaskStatus,
};
use volery_spec::TeamId;
use volery_spec::text::one_line;

use super::phrases::{LINE_CHARS, call_words};
use super::{Tone, View};
use crate::Error;

impl View {
    pub(super) fn task_words(&self, event: &EventKind) -> Result<(Tone, String), Error> {
        use EventKind::*;
        let line = |id: ContentId| self.text(id).map(|text| one_line(&text, LINE_CHARS));
        let body = |body| self.journal.body(body).map(|text| one_line(&text, LINE_CHARS));
        Ok(match event {
            CoderStarted { engine, resumes: false } => (Tone::Detail, format!("starts {engine}")),
            CoderStarted { engine, resumes: true } => {
                (Tone::Detail, format!("resumes its conversation in {engine}"))
            }
            CoderSaid { reply } => match self.journal.content(*reply)? {
                Content::Reply(Reply { ref calls, .. }) if let [call] = &calls[..] => {
                    (Tone::Action, call_words(call))
                }
                said if said.text().is_empty() => (Tone::Detail, "thinks".into()),
                said => (Tone::Aside, format!("says: {}", one_line(said.text(), LINE_CHARS))),
            },
            CoderAcked { .. } => (Tone::Detail, "has received its messages".into()),
            CoderRuled { call, denial } => {
                let call = call_words(&self.journal.call(*call)?);
                match denial {
                    None => (Tone::Detail, format!("is allowed {call}")),
                    Some(denial) => (Tone::Warning, format!("is refused {call}. {denial}")),
                }
            }
            CoderSpent { model, usage } => (
                Tone::Detail,
                format!(
                    "{model}: {} tokens in and {} out, {}",
                    usage.input, usage.output, usage.usd
                ),
            ),
            CoderHalted => (Tone::Warning, "its turn is cut off".into()),
            CoderLimited { error, until } => (
                Tone::Warning,
                format!("waits until {}: {error}", super::phrases::local_time(*until)),
            ),
            CoderCrashed { error } => (Tone::Warning, format!("its CLI is started again: {error}")),
            WorktreeCreated { branch } => (Tone::Aside, format!("works on the branch {branch}")),
            WorktreeMerged { into } => (Tone::Good, format!("its work is merged as {into}")),
            TaskSubmitted { objective, .. } => {
                (Tone::Speech, format!("is given: {}", line(*objective)?))
            }
            TaskStarted { .. } => (Tone::Aside, "starts its task".into()),
            TaskReported { report: TaskReport { verdict: Some(verdict), message, .. }, .. } => {
                let is_good = *verdict == ReviewVerdict::Approve;
                let tone = if is_good { Tone::Good } else { Tone::Warning };
                (tone, format!("reports its verdict, {verdict}: {}", line(*message)?))
            }
            TaskReported { report, .. } => {
                let tone = match report.kind {
                    ReportKind::HelpRequested => Tone::Warning,
                    ReportKind::Other(_) => Tone::Speech,
                    _ => Tone::Detail,
                };
                (tone, format!("reports {}: {}", report.kind.as_str(), line(report.message)?))
            }
            TaskSteered { message, .. } => {
                let text = self.journal.body(&self.journal.message(*message)?.body)?;
                (Tone::Detail, format!("is steered: {}", one_line(&text, LINE_CHARS)))
            }
            TaskNotAcked { why, .. } => (Tone::Bad, format!("did not take a message: {why}")),
            TaskDialog { task, screen: Some(_) } => (
                Tone::Warning,
                format!("waits at a dialog; answer it with `volery task attach {task}`"),
            ),
            TaskDialog { screen: None, .. } => (Tone::Aside, "is past its dialog".into()),
            TaskChecked { checks: Checks { passed: true, .. }, .. } => {
                (Tone::Good, "the checks pass".into())
            }
            TaskChecked { checks, .. } => {
                (Tone::Bad, format!("does not pass its checks. {}", line(checks.output)?))
            }
            TaskEnded { status, result, .. } => {
                let result = result.as_ref().map(|body| self.journal.body(body)).transpose()?;
                let tone = if *status == TaskStatus::Completed { Tone::Good } else { Tone::Bad };
                (tone, format!("{status}: {}", one_line(&result.unwrap_or_default(), LINE_CHARS)))
            }
            TaskReopened { .. } => (Tone::Detail, "is reopened".into()),
            TaskTakenOver { engine, .. } => (Tone::Warning, format!("is taken over by {engine}")),
            MergeQueued { target, .. } => {
                (Tone::Detail, format!("joins the merge queue for {target}"))
            }
            MergeChecked { target, owners, checks, .. } => {
                let what = match owners.len() {
                    0 => "the starting commit".into(),
                    1 => format!("{target} with 1 task merged in"),
                    count => format!("{target} with {count} tasks merged in"),
                };
                match checks.passed {
                    true => (Tone::Aside, format!("the checks pass on {what}")),
                    false => (Tone::Warning, format!("the checks fail on {what}")),
                }
            }
            MergeReturned { why, .. } => {
                (Tone::Warning, format!("gets its work back: {}", body(why)?))
            }
            MergeRefused { why, .. } => (Tone::Bad, format!("does not land: {}", body(why)?)),
            MergeLanded { target, commit: Some(commit), .. } => {
                (Tone::Good, format!("lands on {target} as {commit:.12}"))
            }
            MergeLanded { target, commit: None, .. } => {
                (Tone::Good, format!("adds nothing to {target}"))
            }
            BacklogHalted { team, why } => {
                (Tone::Bad, format!("backlog {team} is halted: {}", body(why)?))
            }
            TaskForgotten { task } => (Tone::Detail, format!("task {task} removed")),
            TeamCreated { team } => (Tone::Detail, format!("team {team} created")),
            TeamStarted { team } => (Tone::Aside, format!("team {team} started")),
            TeamNoted { report, .. } => {
                (Tone::Speech, format!("notes {}: {}", report.kind.as_str(), line(report.message)?))
            }
            TeamCompleted { team } => self.team_ending(team)?,
            TeamForgotten { team } => (Tone::Detail, format!("team {team} removed")),
            _ => (Tone::Detail, String::new()),
        })
    }

    /// A team without a strategy is over when its tasks are, however they ended.
    fn team_ending(&self, id: &TeamId) -> Result<(Tone, String), Error> {
        let project = self.project()?;
        let Some(team) = project.team(id.as_str()) else {
            return Ok((Tone::Aside, format!("team {id} has ended")));
        };
        if team.backlog.is_some() {
            return Ok((Tone::Aside, format!("backlog {id} has come to rest")));
        }
        let members = project.members_of(id);
        let done = members.iter().filter(|it| it.progress.status == TaskStatus::Completed).count();
        Ok(if team.settings.strategy.is_some() || done == members.len() {
            (Tone::Good, format!("team {id} is complete"))
        } else {
            let all = members.len();
            (Tone::Warning, format!("team {id} has ended, with {done} of {all} completed"))
        })
    }
}
