//! Advisory locks, which last until the end of their transaction.
//!
//! A transaction takes all that it needs in one statement, before it reads what they protect, and
//! that statement takes them in one fixed order. So no two transactions wait for each other.
//!
//! During a rolling upgrade, replicas of an earlier release share these locks, so the names must
//! not change. The first release takes a principal's lock before any counter's, and so does this.

use super::connection::Transaction;
use crate::error::Result;

/// What a lock protects.
#[derive(Debug, Clone, Copy)]
pub enum AdvisoryLock<'a> {
    /// A call's hash or its idempotency key, against another replica starting the same call.
    Repeat(&'a str),
    /// A principal's labels, and its requests for approval.
    Principal(&'a str),
    /// One approval, against being spent or given back twice.
    Approval(&'a str),
    Counter(&'a str),
    /// The choice of a principal's implicit run.
    ImplicitRun(&'a str),
    /// The checkpoints of an agent's run.
    Run {
        principal: &'a str,
        run: &'a str,
    },
    /// The choice of the replica that holds a subject.
    Home(&'a str),
    Artifacts,
    Reviews,
    Pruning,
    Format,
    Import,
}

impl AdvisoryLock<'_> {
    fn name(self) -> String {
        match self {
            Self::Repeat(hash) => hash.to_owned(),
            Self::Principal(name) => format!("principal {name}"),
            Self::Approval(id) => format!("approval {id}"),
            Self::Counter(key) => format!("counter {key}"),
            Self::ImplicitRun(principal) => format!("implicit run {principal}"),
            Self::Run { principal, run } => format!("run {principal}\n{run}"),
            Self::Home(subject) => format!("home {subject}"),
            Self::Artifacts => "artifacts ".into(),
            Self::Reviews => "shown ".into(),
            Self::Pruning => "prune ".into(),
            Self::Format => "format ".into(),
            Self::Import => "migration ".into(),
        }
    }
}

impl Transaction<'_> {
    /// Waits for all of `locks`. Call it once in a transaction.
    pub async fn lock(&self, locks: &[AdvisoryLock<'_>]) -> Result<()> {
        if locks.is_empty() {
            return Ok(());
        }
        let sql = "SELECT count(pg_advisory_xact_lock(hash)) FROM (
                SELECT DISTINCT NOT starts_with(name, 'principal ') AS is_later,
                    hashtextextended(name, 0) AS hash
                FROM unnest($1::TEXT[]) name ORDER BY 1, 2
            ) sorted";
        let names = Vec::from_iter(locks.iter().map(|lock| lock.name()));
        self.run(sql, &[&names]).await?;
        Ok(())
    }
}
