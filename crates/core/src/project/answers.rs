//! What happens when a reply has no usable answer. Such a reply is never taken for an answer.
//!
//! | Who gave it | Is asked again | And at last |
//! |---|---|---|
//! | A task | by a reminder to report | is blocked |
//! | An agent whose text someone waits for | at once, or on a coding CLI by its nudge | fails |
//! | Any other | by its no-effect nudge | stalls its team |
//!
//! A reply that the output cap cut off is also asked for again at once while the cap can grow.

use volery_spec::{AdapterProtocol, Priority};

use super::Project;
use super::activation::RunningAgent;
use crate::{
    Address, Agent, Body, ContentId, EventKind, MessageKind, NudgeKind, Party, ReplyMeta, Role,
    Task, TaskStatus, UnreportedTurns, Warning,
};

const MAX_RETRIES: u32 = 3;
const MAX_REMINDERS: u32 = 2;

impl RunningAgent<'_> {
    /// Acts on the reply, or asks for another. `cap_can_grow` is whether the next has more room.
    pub fn take_reply(mut self, reply: &ReplyMeta, cap_can_grow: bool) {
        let is_unusable = reply.truncated || reply.calls.is_empty() && !reply.has_text;
        let count = &mut self.activation.unusable_replies;
        *count = if is_unusable { *count + 1 } else { 0 };
        let tries = *count;
        // A call that was cut off fails with an error of its own, so the reply needs no retry.
        if !is_unusable || !reply.calls.is_empty() {
            return self.act_on(reply);
        }
        // An agent that has sent its result with a tool may have nothing to add.
        let is_owed = self.owes_answer() && (reply.truncated || !self.activation.useful);
        if tries <= MAX_RETRIES && (is_owed || reply.truncated && cap_can_grow) {
            let warning = if reply.truncated { Warning::CutOff } else { Warning::NoAnswer };
            self.emit(EventKind::Warned { warning });
            return self.advance();
        }
        if !is_owed {
            return self.act_on(reply);
        }
        if !reply.truncated {
            return self.fail(format!("its model gave no answer in {tries} tries"));
        }
        // A partial answer is worth reading, and is marked as cut off. A sub-agent's is dropped,
        // because its parent would take it for a result.
        if reply.has_text && !matches!(self.agent.role, Role::Sub(_)) {
            self.answer(reply.id);
        }
        self.fail("the output cap cut its answer off; raise `max_output_tokens`".into());
    }

    /// Whether someone waits for its text. A task answers by its report.
    fn owes_answer(&self) -> bool {
        let Agent { role, requesters, route, .. } = &self.agent;
        matches!(role, Role::Sub(_))
            || self.answers_with_text()
                && requesters.iter().any(|requester| Self::is_for(route, requester))
    }

    /// Whether it owes an answer, and no nudge or report would follow if it ended now without one.
    pub fn is_last_chance_to_answer(&self) -> bool {
        let nudge = || self.project.next_nudge(NudgeKind::NoEffect, self.activation.nudge);
        self.owes_answer()
            && match self.agent.role {
                Role::Member => nudge().is_none(),
                Role::Chat { .. } => true,
                Role::Sub(_) | Role::Task => false,
            }
    }
}

impl Project {
    /// A `command` adapter has no conversation to be reminded in. Its exit code is its report.
    pub(super) fn runs_a_command(&self, task: &Task) -> bool {
        self.spec.adapter(&task.definition.kind).protocol == Some(AdapterProtocol::Command)
    }

    /// Reminds a task that has ended a turn with no report and nothing to wait for. After a few
    /// reminders, the task is blocked.
    pub(super) fn remind(&mut self, task: &Task, final_text: Option<ContentId>) {
        let before = task.progress.unreported.unwrap_or_default();
        let last_text = final_text.or(before.last_text);
        if before.turns >= MAX_REMINDERS {
            let silence = || Body::Text("It ended its turns with no report and no text.".into());
            let summary = last_text.map_or_else(silence, Body::Stored);
            return self.claim(task, TaskStatus::Blocked, summary, false);
        }
        let unreported = UnreportedTurns { turns: before.turns + 1, last_text };
        self.update_task(&task.agent, |progress| progress.unreported = Some(unreported));
        let verdict = if task.definition.is_review() { " and a `verdict`" } else { "" };
        let obstacle = self.may_complete(task).err().map(|why| format!(" It is {why}."));
        let text = format!(
            "You ended your turn without a report, and only a report ends your task. If work is \
             left, go on with it. Otherwise call the `report_task_event` tool: with `completed` \
             and your whole result{verdict} if the work is done, with `failed` or `blocked` and \
             the reason if it is not, or with `help_requested` to ask a question. A call that is \
             written as text does not run.{}",
            obstacle.unwrap_or_default()
        );
        self.send_to_task(task, MessageKind::Monitor, Body::Text(text));
    }

    pub(super) fn send_to_task(&mut self, task: &Task, kind: MessageKind, body: Body) {
        let (from, to) = (Party::Monitor("volery".into()), Address::Agent(task.agent.clone()));
        self.post(from, to, Priority::P1, kind, body, self.provenance_of(&task.agent).route.into());
    }
}
