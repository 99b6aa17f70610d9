//! The labels that runs and principals have gathered from the tools that they called.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use toolgate_core::micros;
use toolgate_policy::Labels;

use super::{Outcome, Tables};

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
        self.hold("principal", principal)?;
        let sql = "SELECT label FROM labels WHERE principal = ?1 AND run = ?2 AND since < ?3 AND expires_at > ?4";
        let of = |run: &str| {
            self.db
                .column::<String>(sql, &[&principal, &run, &since_before, &alive_at])
                .map(BTreeSet::from_iter)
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
        let sql = "INSERT INTO labels VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (principal, run, label) DO UPDATE
                   SET since = CASE WHEN labels.expires_at > ?6 THEN labels.since ELSE ?4 END, expires_at = ?5";
        if !labels.is_empty() {
            self.hold("principal", principal)?;
        }
        for label in labels {
            for (run, memory) in [(run, RUN_MEMORY), ("", PRINCIPAL_MEMORY)] {
                self.db.run(
                    sql,
                    &[&principal, &run, &label, &micros(since), &self.after(memory), &self.now],
                )?;
            }
        }
        Ok(())
    }
}
