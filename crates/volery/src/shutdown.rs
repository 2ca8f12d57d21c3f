//! Closes the client at the end of a foreground command, which may be the project's host.

use tokio::signal::unix::{SignalKind, signal};
use volery_runtime::Client;

use crate::exit::Failure;
use crate::output::note;

/// Unfinished tasks move to a background host. If `should_wait`, first waits for the tasks that
/// would not survive the move.
pub async fn close(mut client: Client, should_wait: bool) -> Result<(), Failure> {
    if should_wait && client.is_host() && client.host_status().has_fragile_tasks {
        note(
            "Waiting for tasks that run in this process and could not be resumed after it exits. Ctrl-C ends them.",
        );
        let [mut interrupt, mut terminate] =
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        while client.host_status().has_fragile_tasks {
            tokio::select! {
                changed = client.changed() => changed?,
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
            }
        }
    }
    Ok(client.close().await?)
}
