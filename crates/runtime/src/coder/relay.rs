//! Passes a CLI's events on, with a checkpoint ahead of each result that may have changed files.

use std::collections::HashSet;

use tokio::sync::mpsc::UnboundedReceiver;
use volery_coders::CliEvent;

use super::TurnEvent;
use crate::checkpoints::Changing;

/// A CLI does not say what its tools do. One that is wrongly listed here only makes a checkpoint late.
const READERS: [&str; 6] = ["read", "grep", "glob", "ls", "webfetch", "websearch"];

/// The CLI does not wait for the checkpoint, but its next call needs a model's reply first.
pub(super) async fn pass_on(
    mut events: UnboundedReceiver<CliEvent>,
    mut changing: Option<&mut Changing>,
    emit: &impl Fn(TurnEvent),
) {
    let mut reads = HashSet::new();
    while let Some(event) = events.recv().await {
        match (&event, &mut changing) {
            (CliEvent::Called { id, call }, _)
                if READERS.iter().any(|name| call.name.eq_ignore_ascii_case(name)) =>
            {
                reads.insert(id.clone());
            }
            (CliEvent::Returned { id, .. }, Some(changing)) if !reads.remove(id) => {
                changing.record().await;
            }
            _ => {}
        }
        emit(TurnEvent::Cli(event));
    }
}
