//! Commands that run on this machine, outside the sandbox, when something has happened.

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

            pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Hook> {
                [$(&mut self.$key),*].into_iter().flatten()
            }
        }
    };
}

hooks! {
    /// A task has started to run. This does not fire when the task is only queued.
    TaskStart = on_task_start,
    /// A task has completed.
    TaskComplete = on_task_complete,
    /// A task has failed.
    TaskFail = on_task_fail,
    /// A task has been cancelled.
    TaskCancel = on_task_cancel,
    /// A task has run out of time.
    TaskTimeout = on_task_timeout,
    /// A task cannot go on by itself.
    TaskBlock = on_task_block,
    /// The first task of a task team has started.
    TeamStart = on_team_start,
    /// A task team is complete: all its tasks have ended, or with a strategy, its coordinator has
    /// completed.
    TeamComplete = on_team_complete,
    /// The project needs a person, or a task has failed or timed out. This works in any project, with or without tasks.
    Attention = on_attention,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    /// The command, which `/bin/sh -c` runs in the project's root. Volery substitutes nothing in
    /// it, so the shell expands any `${VAR}`.
    pub command: String,
    /// Seconds until it gets SIGTERM. SIGKILL follows 2 s later.
    #[serde(default = "default_timeout")]
    #[schemars(range(min = 1, max = 86_400))]
    pub timeout: u32,
}

fn default_timeout() -> u32 {
    30
}
