//! The registry of Volery's own tools: one line for each.
//!
//! A built-in tool's line is under `mod FILE`, which stands for `crates/tools/src/builtin/FILE.rs`. It
//! gives the variant of [`Tool`], the name, the type of the arguments in that file, and then the four
//! fields of [`ToolTraits`]. None of them has a default. Models are shown the tools in this order.
//!
//! A task tool's entry gives the variant of [`TaskTool`], the name, the type of the arguments in the
//! service of operations, and its description.
//!
//! The registry is a macro so that this crate can know the tools without depending on their code.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::traits::{Asks, BuiltinPack, Offered, ToolEffect, ToolTraits, Topic};
use crate::services::HttpMethod;

/// Passes the registry to the macro `$generate`.
#[macro_export]
macro_rules! tool_registry {
    ($generate:ident) => { $generate! {
        built_in {
            mod coordination {
                Send = "messages.send", SendArgs, Coordinates, Never, None, Pack(Core);
                Wait = "coordination.wait_for_signal", WaitForSignalArgs, Coordinates, Never, None, Pack(Core);
                Submit = "completion.submit", CompletionArgs, Coordinates, Never, None, Pack(Core);
            }
            mod read { FileRead = "file.read" or "read_file", ReadArgs, ReadOnly, Never, Some(Path), Pack(Core); }
            mod patch {
                FileWrite = "file.write" or "write_file", WriteArgs, Writes, InProject, Some(Path), Pack(Core);
                FilePatch = "file.patch" or "edit_file", PatchArgs, Writes, InProject, Some(Path), Pack(Core);
            }
            mod shell { Shell = "shell.exec" or "execute", ShellArgs, Writes, InProject, Some(Command), Pack(Shell); }
            mod process { ShellProcess = "shell.process", ProcessArgs, Writes, InProject, Some(Command), Pack(Shell); }
            mod fetch { WebFetch = "web.fetch", FetchArgs, ReadOnly, Never, Some(Site), Pack(Web); }
            mod ls { Ls = "ls", LsArgs, ReadOnly, Never, Some(Path), Everywhere; }
            mod glob { Glob = "glob", GlobArgs, ReadOnly, Never, Some(Path), Everywhere; }
            mod grep { Grep = "grep", GrepArgs, ReadOnly, Never, Some(Path), Everywhere; }
            mod todos { Todos = "write_todos", TodosArgs, ReadOnly, Never, None, Everywhere; }
            mod subagent { Task = "task", SubagentArgs, Writes, Never, None, WithSubagents; }
            mod skill { Skill = "skill", SkillArgs, ReadOnly, Never, None, WithSkills; }
            mod knowledge {
                KbSearch = "kb_search", KbSearchArgs, ReadOnly, Never, None, WithKnowledgeBase;
                KbIndex = "kb_index", KbIndexArgs, Writes, InProject, None, WithKnowledgeBase;
            }
            mod request {
                Get = "request_get", GetArgs, ReadOnly, Never, Some(Site), WithHttp(Get);
                Post = "request_post", PostArgs, Writes, Always, Some(Site), WithHttp(Post);
                Put = "request_put", PutArgs, Writes, Always, Some(Site), WithHttp(Put);
                Delete = "request_delete", HttpDeleteArgs, Writes, Always, Some(Site), WithHttp(Delete);
            }
            mod web_search {
                WebSearch = "duckduckgo_search" or "web_search", WebSearchArgs, ReadOnly, Never, Some(Site), WithWebSearch;
                Wikipedia = "wikipedia_search", WikipediaArgs, ReadOnly, Never, Some(Site), WithWikipedia;
            }
            mod mcp_search { McpSearch = "mcp.search", McpSearchArgs, ReadOnly, Never, None, WithManyMcpTools; }
            mod plan {
                PlanCreate = "plan.create", PlanCreateArgs, Coordinates, Never, None, Pack(Plan);
                PlanStatus = "plan.status", PlanStatusArgs, Coordinates, Never, None, Pack(Plan);
                PlanUpdate = "plan.update", PlanUpdateArgs, Coordinates, Never, None, Pack(Plan);
                PlanItem = "plan.set_item_status", PlanItemArgs, Coordinates, Never, None, Pack(Plan);
                PlanClose = "plan.close", PlanCloseArgs, Coordinates, Never, None, Pack(Plan);
            }
            mod schedule {
                ScheduleOnce = "schedule.once", OnceArgs, Coordinates, Never, None, Pack(Scheduler);
                ScheduleRecurring = "schedule.recurring", RecurringArgs, Coordinates, Never, None, Pack(Scheduler);
                ScheduleList = "schedule.list", ScheduleListArgs, Coordinates, Never, None, Pack(Scheduler);
                ScheduleCancel = "schedule.cancel", ScheduleCancelArgs, Coordinates, Never, None, Pack(Scheduler);
            }
        }
        for_tasks {
            Submit = "submit_task", SubmitArgs,
                "Give an objective to a fresh coding agent, and get its task_id at once. Then call wait.";
            SubmitTeam = "submit_team_tasks", SubmitTeamArgs,
                "Submit several tasks to a team. Give each a position.";
            CreateTeam = "create_team", CreateTeamArgs,
                "Create an empty team: a group of tasks with a shared blackboard.";
            StartTeam = "start_team_strategy", StartTeamArgs,
                "Start a team from one of the project's strategies. Its coordinator starts the other members.";
            Status = "get_status", StatusArgs,
                "The state of a task or a team, and what it needs.";
            TaskSnapshot = "get_task_snapshot", TaskSnapshotArgs,
                "A task's state, its latest events and the end of its transcript.";
            TaskResult = "get_task_result", TaskArgs,
                "The summary and changed files of a task that has ended.";
            TeamSnapshot = "get_team_snapshot", TeamSnapshotArgs,
                "A team's members, blackboard and attention items.";
            TeamResult = "get_team_result", TeamArgs,
                "A team's final summary and whole timeline.";
            Wait = "wait", WaitArgs,
                "Wait for tasks or a team. Returns as soon as they end, or one needs an answer.";
            List = "list", ListArgs,
                "List tasks, teams, a task's or team's events, adapters, profiles or strategies.";
            Report = "report_task_event", ReportArgs,
                "Report on your own task. completed, failed and blocked end it; help_requested asks a question.";
            Note = "report", NoteArgs,
                "Write on a team's blackboard.";
            SteerTask = "steer_task", SteerTaskArgs,
                "Send a message to a task, and learn whether it was heard. continue reopens one that has ended.";
            SteerTeam = "steer_team", SteerTeamArgs,
                "Send a message to a team's live members, with the latest blackboard entries.";
            Steer = "steer", SteerArgs,
                "steer_task or steer_team, by kind.";
            Cancel = "cancel_tasks", CancelArgs,
                "Cancel tasks, with the tasks that they started.";
            Cleanup = "cleanup", CleanupArgs,
                "Remove the ended tasks of the project or a team. Tasks with unmerged work are kept.";
            Delete = "delete", DeleteArgs,
                "Remove ended tasks by id, an empty team, or all that has ended in a session. Unmerged work is kept.";
        }
    }};
}

macro_rules! names_and_traits {
    (
        built_in {$(mod $file:ident {$(
            $tool:ident = $name:literal $(or $alias:literal)?, $arguments:ident,
            $effect:ident, $asks:ident, $topic:expr, $offered:expr;
        )+})*}
        for_tasks {$(
            $task_tool:ident = $task_name:literal, $task_arguments:ident,
            $description:literal;
        )*}
    ) => {
        /// A built-in tool.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Tool {
            $($(#[serde(rename = $name)] $tool,)+)*
        }

        impl Tool {
            pub const ALL: [Self; [$($($name,)+)*].len()] = [$($(Self::$tool,)+)*];

            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$tool => $name,)+)*
                }
            }

            /// The tool's other name. A rule on either name applies to both.
            pub fn alias(self) -> Option<&'static str> {
                match self {
                    $($(Self::$tool => None$(.or(Some($alias)))?,)+)*
                }
            }

            pub fn traits(self) -> ToolTraits {
                use {BuiltinPack::*, HttpMethod::*, Offered::*, Topic::*};
                match self {
                    $($(Self::$tool => ToolTraits {
                        effect: ToolEffect::$effect,
                        asks: Asks::$asks,
                        topic: $topic,
                        offered: $offered,
                    },)+)*
                }
            }
        }

        /// A tool of `volery mcp` for tasks and task teams. Tasks on the built-in loop have them too.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum TaskTool {
            $($task_tool,)*
        }

        impl TaskTool {
            pub const ALL: [Self; [$($task_name),*].len()] = [$(Self::$task_tool),*];

            /// Its name for models and MCP clients.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$task_tool => $task_name,)*
                }
            }

            /// Its name in the journal and in the configuration.
            pub fn full_name(self) -> &'static str {
                match self {
                    $(Self::$task_tool => concat!("volery.", $task_name),)*
                }
            }

            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$task_tool => $description,)*
                }
            }
        }
    };
}

tool_registry!(names_and_traits);

impl Tool {
    /// The tool that has this name or alias.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name || tool.alias() == Some(name))
    }

    /// Its name for models, which take no dots.
    pub fn wire_name(self) -> String {
        self.name().replace('.', "_")
    }

    /// The toolpack that must be registered for it.
    pub fn pack(self) -> Option<BuiltinPack> {
        if let Offered::Pack(pack) = self.traits().offered { Some(pack) } else { None }
    }

    /// Whether a coding CLI can hold it. A CLI brings its own tools for everything else.
    pub fn is_for_coders(self) -> bool {
        self.traits().effect == ToolEffect::Coordinates
    }

    /// Whether it is about plans or schedules.
    pub fn is_for_agenda(self) -> bool {
        matches!(self.pack(), Some(BuiltinPack::Plan | BuiltinPack::Scheduler))
    }
}

impl TaskTool {
    /// What the configuration's names of these tools start with.
    pub const PREFIX: &str = "volery.";

    /// Those that a configured agent can name in its `tools`.
    pub const FOR_AGENTS: [Self; 6] =
        [Self::Submit, Self::Status, Self::TaskResult, Self::Wait, Self::SteerTask, Self::Cancel];
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
