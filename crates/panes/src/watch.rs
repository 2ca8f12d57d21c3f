//! Follows what a pane shows, across lost connections to its proxy.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::wire::{JsonLines, PaneRequest};
use crate::{Pane, PaneEvent, PaneState};

/// The pause doubles up to this, for a pane that has not started or whose socket was deleted.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct PaneWatcher {
    pane: Pane,
    wire: Option<JsonLines>,
    last: Option<PaneEvent>,
    pause: Duration,
    next_try: Instant,
}

impl Pane {
    pub fn watch(&self) -> PaneWatcher {
        let pause = Duration::from_millis(5);
        PaneWatcher { pane: self.clone(), wire: None, last: None, pause, next_try: Instant::now() }
    }
}

impl PaneWatcher {
    /// Returns the pane's current state first, and then each change. After `Exited`, returns that
    /// again. Cancel-safe.
    pub async fn next(&mut self) -> PaneEvent {
        loop {
            if let Some(wire) = &mut self.wire {
                match wire.receive().await {
                    Ok(event) if self.last.as_ref() == Some(&event) => continue,
                    Ok(event) => return self.last.insert(event).clone(),
                    Err(_) => self.wire = None,
                }
            }
            if let PaneState::Exited(code) = self.pane.state().await {
                return PaneEvent::Exited(code);
            }
            sleep_until(self.next_try).await;
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
            self.next_try = Instant::now() + self.pause;
            self.wire = self.pane.request(PaneRequest::Watch).await.ok();
        }
    }
}
