//! Plan mode: a chat and its sub-agents may only read, whatever the permission rules and grants allow.

use volery_spec::{TaskTool, Tool, ToolError, ToolName, USER};

use super::Project;
use crate::{Agent, CallFacts, ChatMode, Intent};

const REFUSAL: &str = "the chat is in plan mode, where nothing may be changed and no command may run. \
                       Read what you need, then answer with your plan. Only the user can end plan mode";

impl Project {
    /// Whether the agent is a chat in plan mode, or a sub-agent of one.
    pub fn is_planning(&self, agent: &Agent) -> bool {
        self.top_of(agent).is_some_and(|top| top.chat.mode == ChatMode::Plan)
    }

    pub(super) fn fits_mode(&self, agent: &Agent, tool: &ToolName) -> Result<(), ToolError> {
        if self.is_planning(agent) && !changes_nothing(tool) { Err(REFUSAL.into()) } else { Ok(()) }
    }

    /// As `fits_mode`. Some coding CLIs can read only by a command, so one may run in the CLI's
    /// sandbox, which is read-only in plan mode.
    pub(super) fn request_fits_mode(
        &self,
        agent: &Agent,
        facts: &CallFacts,
    ) -> Result<(), ToolError> {
        match (facts.tool.builtin(), facts.escape) {
            (Some(Tool::Shell), None) => Ok(()),
            _ => self.fits_mode(agent, &facts.tool),
        }
    }

    /// As `fits_mode`. A message to another agent is refused too, since that one could do the work.
    pub(super) fn intent_fits_mode(&self, agent: &Agent, intent: &Intent) -> Result<(), ToolError> {
        match intent {
            Intent::Send(message) if message.to.as_deref() == Some(USER) => Ok(()),
            Intent::Wait { notify: None } => Ok(()),
            _ => intent.tool().map_or(Ok(()), |tool| self.fits_mode(agent, &tool)),
        }
    }
}

/// A new tool is refused until it is known to be harmless.
fn changes_nothing(tool: &ToolName) -> bool {
    tool.is_read_only()
        || matches!(
            tool,
            ToolName::Builtin(Tool::Task | Tool::PlanStatus | Tool::ScheduleList)
                | ToolName::Task(TaskTool::Status | TaskTool::TaskResult | TaskTool::Wait)
        )
}
