//! The counters of limits that must outlast a process, where no Redis keeps them.

use toolgate_policy::Counter;

use super::{Outcome, Tables};

impl Tables<'_> {
    pub fn counter(&self, key: &str) -> Outcome<Option<Counter>> {
        self.hold("counter", key)?;
        self.db.row("SELECT count, mark, expires_at FROM counters WHERE key = ?1", &[&key], |row| {
            Ok(Counter { count: row.get(0)?, mark: row.get(1)?, expires_at: row.get(2)? })
        })
    }

    pub fn set_counter(
        &self,
        key: &str,
        Counter { count, mark, expires_at }: Counter,
    ) -> Outcome<()> {
        let sql = "INSERT INTO counters VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (key) DO UPDATE SET count = ?2, mark = ?3, expires_at = ?4";
        self.db.run(sql, &[&key, &count, &mark, &expires_at]).map(drop)
    }
}
