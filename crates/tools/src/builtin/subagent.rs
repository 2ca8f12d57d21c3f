//! `task`, which starts a sub-agent. The core carries it out.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::arguments::{LongText, Result, ShortText};
use crate::invocation::{Arguments, Invocation};

#[derive(Deserialize, JsonSchema)]
pub(super) struct SubagentArgs {
    /// The sub-agent's id
    subagent_type: ShortText,
    /// The whole brief: goal, context and what to report
    description: LongText,
}

impl Arguments for SubagentArgs {
    const DESCRIPTION: &str = "Give a job to a sub-agent and get its answer. It sees only the \
                               description. Several calls in one message run at once.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::Subagent { agent: self.subagent_type.trimmed(), brief: self.description.0 })
    }
}
