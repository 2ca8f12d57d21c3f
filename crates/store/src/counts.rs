//! Totals of the whole record. Unlike the other queries, this one reads every event.

use std::collections::BTreeMap;

use crate::{Reader, Result};

impl Reader {
    /// Returns the totals under the names that a toolpack's `store.projectStats()` uses.
    pub fn counts(&self) -> Result<BTreeMap<&'static str, u64>> {
        let sql = "SELECT event ->> '$.type', count(*) FROM events GROUP BY 1";
        let mut statement = self.db.prepare(sql)?;
        let rows = statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let by_type: BTreeMap<String, u64> = rows.collect::<rusqlite::Result<_>>()?;
        let sum = |types: &[&str]| types.iter().filter_map(|name| by_type.get(*name)).sum::<u64>();
        let started = sum(&["activation.started"]);
        let ended = sum(&["activation.completed", "activation.failed", "activation.cancelled"]);
        let history =
            ["activation.started", "activation.joined", "model.replied", "tool.completed"];
        Ok(BTreeMap::from([
            ("messageCount", sum(&["message.created"])),
            ("activationCount", started),
            ("runningActivationCount", started - ended),
            ("failedActivationCount", sum(&["activation.failed"])),
            ("toolCallCount", sum(&["tool.completed"])),
            ("historyMessageCount", sum(&history)),
            ("historyCompactionCount", sum(&["history.compacted"])),
            ("eventCount", by_type.values().sum()),
        ]))
    }
}
