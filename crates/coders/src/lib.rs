//! Drives a coding CLI through its own protocol, one turn for each process.
//!
//! It knows nothing of tasks or policy: questions go up as [`CliEvent`], and answers come down as
//! [`TurnCommand`]s. `docs/guides/coding-clis.md` is the manual.

mod acp;
mod claude;
mod codex;
mod command;
mod contract;
mod engine;
mod opencode;
mod pane;
mod pi;
mod process;
mod turn;
mod wire;

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

pub use contract::{
    Answer, Call, CliAction, CliEvent, Ending, Launch, PathRules, Prompt, Server, Tokens,
    TurnCommand,
};
use engine::Engine;
pub use engine::{locate, own_vendor};
pub use pane::interactive;

/// The name under which a CLI knows [`Server`].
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
    mut news: impl FnMut(CliEvent) + Send,
) -> Ending {
    let first_id = first.id;
    let prepared = match Engine::of(&launch.kind, &launch.adapter) {
        Ok(Engine::Command) => return command::run(&launch, first, orders, &mut news).await,
        Ok(Engine::Claude) => claude::headless(&launch, first),
        Ok(Engine::Codex) => Ok(codex::headless(&launch, first)),
        Ok(Engine::Pi) => pi::headless(&launch, first),
        Ok(engine @ (Engine::Gemini | Engine::OpenCode | Engine::Antigravity | Engine::Acp)) => {
            acp::headless(engine, &launch, first)
        }
        Err(why) => Err(why),
    };
    match prepared {
        Ok(headless) => turn::run(&launch, headless, first_id, orders, &mut news).await,
        Err(why) => Ending::Failed(why),
    }
}
