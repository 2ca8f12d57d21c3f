//! A helper process that removes this process's containers once this process is gone.
//!
//! A container also ends by itself, in case the reaper is killed too. But while a command runs, that
//! depends on a process in the container, which the command could have killed.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use parking_lot::Mutex;

use super::container::{ContainerFilter, THIS_HOST, remove_all};
use super::engine::Engine;
use crate::helper::HelperName;

pub(crate) const REAPER: HelperName = HelperName("reaper");

const HOST_VARIABLE: &str = "VOLERY_REAPER_OF";

/// Starts this process's reaper, unless it has one. Blocks for that long.
pub(super) fn start(engine: &Engine) -> io::Result<()> {
    static RUNNING: Mutex<Option<Child>> = Mutex::new(None);
    let mut reaper = RUNNING.lock();
    if reaper.as_mut().is_some_and(|it| matches!(it.try_wait(), Ok(None))) {
        return Ok(());
    }
    let mut process = REAPER.command()?;
    process.current_dir("/").env_clear();
    process.env("DOCKER_HOST", &engine.address).env(HOST_VARIABLE, &*THIS_HOST);
    // Out of reach of the terminal's Ctrl-C.
    process.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    *reaper = Some(process.spawn()?);
    Ok(())
}

pub(crate) fn run_reaper() -> i32 {
    i32::from(serve().is_none())
}

fn serve() -> Option<()> {
    let host = std::env::var(HOST_VARIABLE).ok()?;
    io::copy(&mut io::stdin(), &mut io::sink()).ok()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    runtime.block_on(async {
        remove_all(&Engine::connect().await.ok()?, &ContainerFilter::Host(host)).await;
        Some(())
    })
}
