//! Running totals of spend, so that the spend of any period takes two look-ups.

use rusqlite::{Connection, OptionalExtension, params};
use volery_core::{Amount, Timestamp, Usd};

use crate::{Reader, Result};

/// Reads the latest row at or before this second.
fn row(db: &Connection, second: i64) -> Result<Option<(i64, Amount)>> {
    let sql = "SELECT * FROM totals WHERE second <= ? ORDER BY second DESC LIMIT 1";
    let found = db.prepare_cached(sql)?.query_row([second], |row| {
        let (second, usd, tokens, unpriced) = row.try_into()?;
        Ok((second, Amount { usd: Usd(usd), tokens, unpriced }))
    });
    Ok(found.optional()?)
}

pub(crate) fn book(db: &Connection, at: Timestamp, amount: Amount) -> Result<()> {
    let (last, before) = row(db, i64::MAX)?.unwrap_or_default();
    let Amount { usd, tokens, unpriced } = before.plus(amount);
    // A provider may report any count, and an overflow here would fail the commit and end the
    // process.
    let [usd, tokens, unpriced] = [usd.0, tokens, unpriced].map(|it| it.min(i64::MAX as u64));
    // The clock may have been set back.
    let second = last.max(at.0 / 1000);
    db.prepare_cached("REPLACE INTO totals VALUES (?, ?, ?, ?)")?
        .execute(params![second, usd, tokens, unpriced])?;
    Ok(())
}

impl Reader {
    /// All that had been spent by the end of that second.
    pub fn spent_by(&self, at: Timestamp) -> Result<Amount> {
        Ok(row(&self.db, at.0 / 1000)?.unwrap_or_default().1)
    }

    /// The first and the last second in which anything was spent.
    pub fn spending_period(&self) -> Result<Option<(Timestamp, Timestamp)>> {
        let sql = "SELECT (SELECT min(second) FROM totals), (SELECT max(second) FROM totals)";
        let (first, last): (Option<i64>, Option<i64>) =
            self.db.prepare_cached(sql)?.query_row([], |row| row.try_into())?;
        Ok(first.zip(last).map(|(first, last)| (Timestamp(first * 1000), Timestamp(last * 1000))))
    }
}
