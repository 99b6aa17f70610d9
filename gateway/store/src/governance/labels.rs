//! The labels that runs and principals have gathered from the tools that they called.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use toolgate_policy::Labels;

use super::{Outcome, Tables};
use crate::micros;

/// After the label was last gathered. A run's last as long as a session can.
const RUN_MEMORY: Duration = Duration::from_secs(90 * 24 * 3600);
const PRINCIPAL_MEMORY: Duration = Duration::from_secs(24 * 3600);

impl Tables<'_> {
    pub fn labels(&self, principal: &str, run: &str) -> Outcome<Labels> {
        self.labels_between(principal, run, i64::MAX, self.now)
    }

    /// The labels as a call that started at `time` found them, as far as they are still kept.
    pub fn labels_at(&self, principal: &str, run: &str, time: SystemTime) -> Outcome<Labels> {
        self.labels_between(principal, run, micros(time), micros(time))
    }

    fn labels_between(
        &self,
        principal: &str,
        run: &str,
        since_before: i64,
        alive_at: i64,
    ) -> Outcome<Labels> {
        let mut query = self.db.prepare_cached(
            "SELECT label FROM labels WHERE principal = ?1 AND run = ?2 AND since < ?3 AND expires_at > ?4",
        )?;
        let mut of = |run| -> rusqlite::Result<BTreeSet<String>> {
            query.query_map((principal, run, since_before, alive_at), |row| row.get(0))?.collect()
        };
        let run = of(run)?;
        Ok(Labels { principal: &of("")? | &run, run })
    }

    /// `since` is when the gathering call started.
    pub fn gather(
        &self,
        principal: &str,
        run: &str,
        labels: &BTreeSet<String>,
        since: SystemTime,
    ) -> Outcome<()> {
        let mut update = self.db.prepare_cached(
            "INSERT INTO labels VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
             SET since = iif(expires_at > ?6, since, excluded.since), expires_at = excluded.expires_at",
        )?;
        for label in labels {
            for (run, memory) in [(run, RUN_MEMORY), ("", PRINCIPAL_MEMORY)] {
                update.execute((
                    principal,
                    run,
                    label,
                    micros(since),
                    self.after(memory),
                    self.now,
                ))?;
            }
        }
        Ok(())
    }
}
