//! Tracks the faults that a person must fix, and reports each once, however often it recurs.

use std::collections::BTreeMap;

use tokio::sync::watch;
use volery_core::BridgeEvent;

use super::Bridge;

/// A part of a bridge that can fail and recover while the others work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Component {
    Link,
    Lane(String),
    /// It sorts last, and so is reported last, since it blocks no message.
    Reactions,
}

#[derive(Default)]
pub(super) struct BridgeHealth(watch::Sender<Option<BTreeMap<Component, String>>>);

impl BridgeHealth {
    /// Records or clears a component's fault. Until the first call, any fault that an earlier
    /// server recorded stays in the journal.
    pub fn set(&self, part: Component, fault: Option<String>) {
        self.0.send_if_modified(|known| {
            let is_first = known.is_none();
            let faults = known.get_or_insert_default();
            let before = match fault.clone() {
                Some(fault) => faults.insert(part, fault),
                None => faults.remove(&part),
            };
            is_first || before != fault
        });
    }
}

impl Bridge {
    /// Records each change of the most important fault in the journal, and announces it. It never
    /// returns.
    pub(super) async fn report_health(&self) {
        let (mut changes, mut announced) = (self.health.0.subscribe(), None);
        changes.mark_changed();
        while changes.changed().await.is_ok() {
            let Some(faults) = changes.borrow_and_update().clone() else { continue };
            let fault = faults.into_values().next();
            let before = announced.replace(fault.clone());
            if before.as_ref() == Some(&fault) {
                continue;
            }
            // The command is refused if the journal already has this fault, which is harmless.
            let platform = self.settings.id.clone();
            let _ = self.commit(BridgeEvent::Fault { platform, fault: fault.clone() }, None).await;
            match fault {
                Some(fault) => {
                    log!(ERROR, self, "fault recorded");
                    self.announce(&fault);
                }
                None if before.is_some() => {
                    log!(INFO, self, "fault cleared");
                    self.announce("is working again");
                }
                None => {}
            }
        }
    }
}
