//! Follows the chat's turns: what is new, what waits for an answer, and how each ended.

use std::collections::BTreeSet;
use std::io::IsTerminal;

use volery_core::{Agent, AgentState, ApprovalId, ChatMode, Project};
use volery_project::Tone;
use volery_spec::text::printable;

use super::{Ending, TerminalChat};
use crate::exit::{Exit, Failure};
use crate::prompt::Question;
use crate::show;

#[derive(Default)]
pub struct TurnState {
    /// A turn is being shown, and its end has not been.
    pub is_followed: bool,
    pub question: Option<Question>,
    /// Approvals that the user has passed over. An empty line brings them back.
    passed_over: BTreeSet<ApprovalId>,
    /// An empty line has asked for the approvals of other work than the chat's.
    wants_all_approvals: bool,
    /// An approval waits until the user has finished typing.
    pub has_unasked: bool,
    pub mode: ChatMode,
    /// The agent has just answered in plan mode.
    pub has_plan: bool,
    unread_messages: usize,
    /// Whether any turn has failed, or any message was refused.
    pub has_failed: bool,
    /// A script's input has ended, so the turn lasts for as long as the chat's tasks get on.
    awaits_tasks: bool,
}

impl TurnState {
    pub fn status(&self) -> String {
        let waiting = match self.unread_messages {
            _ if self.has_unasked => {
                "an approval waits until your line is sent or cleared · ".into()
            }
            0 => String::new(),
            1 => "1 message waits for its next step · ".into(),
            count => format!("{count} messages wait for its next step · "),
        };
        waiting + "Ctrl-C interrupts"
    }
}

impl TerminalChat {
    /// Call it once a command has set the agent to work.
    pub(super) fn follow(&mut self) {
        if !std::mem::replace(&mut self.turn.is_followed, true) {
            self.screen.start_turn();
        }
        self.turn.has_plan = false;
    }

    pub(super) fn ask_again(&mut self) {
        self.turn.passed_over.clear();
        self.turn.wants_all_approvals = true;
    }

    /// Shows what is new, deals with approvals, and notices the start and the end of a turn.
    pub(super) async fn refresh(&mut self) -> Ending {
        // The state is read first, so that all that led to it is shown before its end is.
        let project = self.session.view.project()?;
        if self.can_ask && self.session.is_at_work(&project) {
            self.follow();
        }
        let TurnState { is_followed, wants_all_approvals, question, .. } = &self.turn;
        let others = *is_followed || *wants_all_approvals || question.is_some();
        let open = self.session.approvals(others, self.yes).await?;
        self.turn.wants_all_approvals &= !open.is_empty();
        if let Some(closed) =
            self.turn.question.take_if(|it| open.iter().all(|open| open.id != it.id))
        {
            self.screen.print_note(Tone::Aside, closed.why_closed());
        }
        self.turn.mode = self.session.mode(&project);
        // Nothing may come between a question and what it is about.
        if self.turn.question.is_some() {
            return Ok(None);
        }
        self.screen.show_chat(self.session.id.as_ref(), &project);
        self.screen.tasks.clone_from(&self.session.handed_over);
        self.screen.catch_up(&self.session.view)?;
        let inbox = self.session.id.iter().flat_map(|id| project.inbox(id));
        self.turn.unread_messages = inbox.filter(|it| it.cause.users_message().is_some()).count();

        let next = open.iter().find(|it| self.can_ask && !self.turn.passed_over.contains(&it.id));
        self.turn.has_unasked = next.is_some() && !self.editor.is_idle();
        if let Some(approval) = next.filter(|_| !self.turn.has_unasked) {
            self.input.discard_typed();
            self.screen.print(&Question::text(approval));
            self.screen.asked_diff.clone_from(&approval.diff);
            self.turn.question = Some(Question::about(approval));
            return Ok(None);
        }
        let is_stuck = !self.can_ask && open.iter().any(|approval| approval.chat.is_some());
        let goes_on = self.session.is_in_turn(&project)
            || self.turn.awaits_tasks && self.session.tasks(&project).any(|it| project.gets_on(it));
        match self.turn.is_followed && (is_stuck || !goes_on || self.session.is_held(&project)) {
            true => self.end_turn(&project),
            false => Ok(None),
        }
    }

    fn end_turn(&mut self, project: &Project) -> Ending {
        self.turn.is_followed = false;
        let row = self.session.row(project);
        self.turn.has_failed |= row.is_some_and(|it| matches!(it.state, AgentState::Failed { .. }));
        self.turn.has_plan = self.can_ask && self.session.has_new_plan(project)?;
        let ending = if self.session.is_in_turn(project) { self.report_pause()? } else { None };
        row.into_iter().for_each(|row| self.show_meter(row));
        match ending {
            None if self.turn.awaits_tasks => self.exit_code().map(Some),
            ending => Ok(ending),
        }
    }

    /// Ends the user's own command if one runs, and otherwise the turn.
    pub(super) async fn interrupt(&mut self) -> Ending {
        if let Some(command) = &self.command {
            command.stop();
            return Ok(None);
        }
        let question = self.turn.question.take();
        self.turn.passed_over.extend(question.map(|question| question.id));
        self.turn.has_plan = false;
        self.session.interrupt().await?;
        if self.turn.awaits_tasks {
            return self.exit_code().map(Some);
        }
        self.refresh().await
    }

    /// Says why an unfinished turn is paused. If there is no terminal to ask on, returns the exit
    /// code.
    fn report_pause(&mut self) -> Ending {
        let status = self.session.view.status(true)?;
        status.limits_reached.iter().for_each(|it| self.screen.print(&printable(&it.message)));
        if self.can_ask {
            self.screen.print("Paused. Send a message to continue.");
            return Ok(None);
        }
        for approval in status.approvals.iter().filter(|it| it.chat == self.session.id) {
            self.screen.print(&printable(&show::approval(approval)));
        }
        let flag = self.session.context.project_flag(&self.session.dir);
        self.screen.print(&format!(
            "The chat needs a person. Continue it with `volery chat{flag} --continue`."
        ));
        Ok(Some(Exit::NeedsPerson))
    }

    fn show_meter(&mut self, chat: &Agent) {
        let (tokens, window) = (chat.context_usage.tokens, chat.context_usage.window);
        let Some(percent) = tokens.saturating_mul(100).checked_div(window) else { return };
        let meter = format!(
            "context {} of {} ({percent}%) · {}",
            show::count(tokens),
            show::count(window),
            show::usage(chat.total_usage())
        );
        self.screen.print_note(if percent >= 80 { Tone::Warning } else { Tone::Aside }, &meter);
    }

    /// A person has seen each failure, and can come back for a task's result. A script has only the
    /// output and the exit code.
    pub(super) async fn end_of_input(&mut self) -> Ending {
        let project = self.session.view.project()?;
        let has_work =
            self.session.tasks(&project).next().is_some() || self.session.is_in_turn(&project);
        if has_work && !std::io::stdin().is_terminal() {
            self.turn.awaits_tasks = true;
            self.follow();
            self.session.find_host().await?;
            return self.refresh().await;
        }
        self.exit_code().map(Some)
    }

    fn exit_code(&mut self) -> Result<Exit, Failure> {
        self.screen.catch_up(&self.session.view)?;
        let project = self.session.view.project()?;
        let open: Vec<&str> = self.session.tasks(&project).map(|task| task.id.as_str()).collect();
        if !open.is_empty() {
            let flag = self.session.context.project_flag(&self.session.dir);
            self.screen.print(&format!(
                "The chat's tasks have not all ended: {}. `volery task list{flag}` shows them, and `volery chat{flag} --continue` takes up their results.",
                open.join(", ")
            ));
        }
        Ok(match std::io::stdin().is_terminal() {
            false if self.turn.has_failed => Exit::Failed,
            false if !open.is_empty() => Exit::NeedsPerson,
            _ => Exit::Done,
        })
    }
}
