use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::wire::{Request, Wire};
use crate::{Pane, Sight, State};

/// The pause doubles up to this, for a pane that has not started or whose socket was deleted.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Watch {
    pane: Pane,
    wire: Option<Wire>,
    last: Option<Sight>,
    pause: Duration,
    next_try: Instant,
}

impl Watch {
    pub(crate) fn new(pane: Pane) -> Self {
        let pause = Duration::from_millis(5);
        Self { pane, wire: None, last: None, pause, next_try: Instant::now() }
    }

    /// First how the pane stands, which may have changed while nobody watched, then each change.
    /// After `Exited`, returns that again. Cancel-safe.
    pub async fn next(&mut self) -> Sight {
        loop {
            if let Some(wire) = &mut self.wire {
                match wire.receive().await {
                    Ok(sight) if self.last.as_ref() == Some(&sight) => continue,
                    Ok(sight) => return self.last.insert(sight).clone(),
                    Err(_) => self.wire = None,
                }
            }
            if let State::Exited(code) = self.pane.state().await {
                return Sight::Exited(code);
            }
            sleep_until(self.next_try).await;
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
            self.next_try = Instant::now() + self.pause;
            self.wire = self.pane.request(Request::Watch).await.ok();
        }
    }
}
