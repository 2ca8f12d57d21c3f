//! `task`, which starts a sub-agent. The core carries it out.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::arguments::{LongText, Parameters, Result, ShortText};
use crate::invocation::{Arguments, Invocation};

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("ignored" = ["model", "effort", "run_in_background"]))]
pub(super) struct SubagentArgs {
    /// The sub-agent's id
    #[schemars(extend("aliases" = ["agent", "agent_type", "subagent"]))]
    subagent_type: ShortText,
    /// The whole brief: goal, context and what to report
    #[schemars(extend("aliases" = ["prompt", "task", "message"]))]
    description: LongText,
}

impl Arguments for SubagentArgs {
    const DESCRIPTION: &str = "Give a job to a sub-agent and get its answer. It sees only the \
                               description. Several calls in one message run at once.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::Subagent { agent: self.subagent_type.trimmed(), brief: self.description.0 })
    }

    /// Where a call has a `prompt` too, `description` is only its title.
    fn shorthand(arguments: &Value) -> Option<Result<Invocation>> {
        let (title, prompt) =
            arguments["description"].as_str().zip(arguments["prompt"].as_str())?;
        let mut arguments = arguments.clone();
        arguments["description"] = format!("{title}\n\n{prompt}").trim().into();
        arguments["prompt"] = Value::Null;
        Some(Parameters::<Self>::default().parse(&arguments).and_then(Self::invocation))
    }
}
