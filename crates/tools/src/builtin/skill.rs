//! `skill`. The runtime answers it with the skill's instructions, or gives those to a sub-agent.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::arguments::{LongText, Result, ShortText, Text};
use crate::invocation::{Arguments, Invocation};

#[derive(Deserialize, JsonSchema)]
pub(super) struct SkillArgs {
    /// Its name
    #[schemars(extend("aliases" = ["name"]))]
    skill: ShortText,
    /// Its input
    #[schemars(extend("aliases" = ["arguments"]))]
    args: Option<LongText>,
}

impl Arguments for SkillArgs {
    const DESCRIPTION: &str = "Load a skill's instructions.";

    fn invocation(self) -> Result<Invocation> {
        Ok(Invocation::Skill {
            skill: self.skill.trimmed(),
            args: self.args.map(Text::into_string),
        })
    }
}
