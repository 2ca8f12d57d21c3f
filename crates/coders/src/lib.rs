//! Drives a coding CLI through its own protocol, one turn for each process.
//!
//! It knows nothing of tasks or policy: questions come out as [`CliEvent`], and answers go in as
//! [`TurnCommand`]s. `docs/guides/coding-clis.md` is the manual.

mod acp;
mod claude;
mod codex;
mod command;
mod confined;
mod contract;
mod engine;
mod home;
mod installation;
mod limits;
mod opencode;
mod pane;
mod pi;
mod process;
mod project_settings;
mod rpc;
mod turn;
mod wire;

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

pub use contract::{
    CliAction, CliCall, CliEvent, CliSandbox, Launch, PathRules, PermissionAnswer, Prompt, Tokens,
    ToolServer, TurnCommand, TurnOutcome,
};
use engine::CliKind;
pub use engine::{locate, own_vendor, program_name};
pub use home::CliHome;
pub use installation::Installation;
pub use pane::interactive;

/// The name under which a CLI knows [`ToolServer`].
const SERVER: &str = "volery";
/// The server's `wait` tool blocks for long.
const TOOL_TIMEOUT: Duration = Duration::from_secs(600);
const NOBODY_ANSWERS: &str = "Nobody can answer here. Decide for yourself, or ask for help with \
                              the report tool of the `volery` MCP server.";

/// Runs one turn in one process. Dropping the future kills the process tree.
///
/// Closing `commands` interrupts. `main` must begin with [`volery_sandbox::run_helper_if_asked`].
pub async fn run(
    launch: Launch,
    first: Prompt,
    orders: UnboundedReceiver<TurnCommand>,
    mut on_event: impl FnMut(CliEvent) + Send,
) -> TurnOutcome {
    let first_id = first.id;
    let prepared = match CliKind::of(&launch.kind, &launch.adapter) {
        Ok(CliKind::Command) => return command::run(&launch, first, orders, &mut on_event).await,
        Ok(CliKind::Claude) => claude::headless(&launch, first),
        Ok(CliKind::Codex) => Ok(codex::headless(&launch, first)),
        Ok(CliKind::Pi) => pi::headless(&launch, first),
        Ok(
            engine @ (CliKind::Gemini | CliKind::OpenCode | CliKind::Antigravity | CliKind::Acp),
        ) => acp::headless(engine, &launch, first),
        Err(why) => Err(why),
    };
    match prepared {
        Ok(headless) => turn::run(&launch, headless, first_id, orders, &mut on_event).await,
        Err(why) => TurnOutcome::Failed(why.into()),
    }
}
