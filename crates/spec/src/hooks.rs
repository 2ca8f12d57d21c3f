//! Commands that run on the host when something has happened.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! hooks {
    ($($(#[$doc:meta])* $event:ident = $key:ident,)*) => {
        /// Each event takes one hook, or a list whose hooks run at the same time.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Hooks {
            $($(#[$doc])* #[serde(skip_serializing_if = "Vec::is_empty")] pub $key: Vec<Hook>,)*
        }

        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum HookEvent {
            $($event,)*
        }

        impl HookEvent {
            pub const ALL: &[Self] = &[$(Self::$event),*];

            /// Its key in `hooks`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$event => stringify!($key),)*
                }
            }
        }

        impl Hooks {
            pub fn on(&self, event: HookEvent) -> &[Hook] {
                match event {
                    $(HookEvent::$event => &self.$key,)*
                }
            }
        }
    };
}

hooks! {
    /// A task's process has been started.
    TaskStart = on_task_start,
    TaskComplete = on_task_complete,
    TaskFail = on_task_fail,
    TaskCancel = on_task_cancel,
    TaskTimeout = on_task_timeout,
    TaskBlock = on_task_block,
    /// A team's first task has been started.
    TeamStart = on_team_start,
    TeamComplete = on_team_complete,
    /// The project needs a person.
    Attention = on_attention,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// Run by `/bin/sh -c`. Values reach it only as environment variables.
    pub command: String,
    /// In seconds. Then it is ended.
    #[serde(default = "default_timeout")]
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout: u32,
}

fn default_timeout() -> u32 {
    30
}
