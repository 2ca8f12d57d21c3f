//! Drives a coding CLI through its own protocol, one turn for each process.
//!
//! It knows nothing of tasks or policy: questions go up as [`News`], and answers come down as
//! [`Order`]s. `docs/coding-clis.md` is the manual.

mod command;
mod contract;
mod engine;
mod process;

use tokio::sync::mpsc::UnboundedReceiver;
use volery_sandbox::Program;

pub use contract::*;
pub use engine::{locate, own_vendor};

use engine::Engine;

/// Runs one turn in one process. Dropping the future kills the process tree.
///
/// Closing `orders` interrupts. `main` must begin with [`volery_sandbox::run_helper_if_asked`].
pub async fn run(
    launch: Launch,
    first: Prompt,
    orders: UnboundedReceiver<Order>,
    mut news: impl FnMut(News) + Send,
) -> Ending {
    match Engine::of(&launch.kind, &launch.adapter) {
        Ok(Engine::Command) => command::run(&launch, first, orders, &mut news).await,
        Ok(_) => Ending::Failed(format!("this version cannot drive `{}`", launch.kind)),
        Err(why) => Ending::Failed(why),
    }
}

/// The command line for a terminal pane.
pub fn interactive(launch: &Launch, prompt: &str) -> Result<Program, String> {
    match Engine::of(&launch.kind, &launch.adapter)? {
        Engine::Command => {
            let mut program = launch.program();
            program.args.push(launch.instructed(prompt));
            Ok(program)
        }
        _ => Err(format!("`{}` has no pane", launch.kind)),
    }
}
