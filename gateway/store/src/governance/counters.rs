//! The counters of limits that must outlast a process.

use rusqlite::OptionalExtension;
use toolgate_policy::Counter;

use super::{Outcome, Tables};

impl Tables<'_> {
    pub fn counter(&self, key: &str) -> Outcome<Option<Counter>> {
        let mut query = self
            .db
            .prepare_cached("SELECT count, mark, expires_at FROM counters WHERE key = ?1")?;
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Counter { count: row.get(0)?, mark: row.get(1)?, expires_at: row.get(2)? })
        };
        Ok(query.query_row([key], read).optional()?)
    }

    pub fn set_counter(
        &self,
        key: &str,
        Counter { count, mark, expires_at }: Counter,
    ) -> Outcome<()> {
        let mut update =
            self.db.prepare_cached("INSERT OR REPLACE INTO counters VALUES (?1, ?2, ?3, ?4)")?;
        Ok(update.execute((key, count, mark, expires_at)).map(drop)?)
    }
}
