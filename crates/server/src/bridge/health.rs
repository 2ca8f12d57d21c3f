//! What a person must mend, told once however often it is met.

use std::collections::BTreeMap;

use tokio::sync::watch;
use volery_core::BridgeEvent;

use super::Bridge;

/// Each can fail, and mend, while the others work.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Component {
    Link,
    Lane(String),
    /// Last, since it holds nothing up.
    Reactions,
}

#[derive(Default)]
pub(super) struct BridgeHealth(watch::Sender<Option<BTreeMap<Component, String>>>);

impl BridgeHealth {
    /// Until the first call nothing is known, and an earlier server's verdict stands.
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
    /// Never returns.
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
            // Refused if the journal says so already.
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
