//! Writes a process's batches to `ledger.db`, and the claims of their admissions to
//! `governance.db`.
//!
//! SQLite has no transaction across two files in WAL mode, so an admission is made whole by order:
//!
//! 1. The writer takes the write lock of `governance.db` if any admission has claims, and then the
//!    ledger's. Nothing takes them the other way round. Only then does it decide anything.
//! 2. It commits the ledger. If that fails, the claims are rolled back with it.
//! 3. It commits `governance.db`, synced if an approval is spent.
//! 4. Only now is a caller told that it is admitted.
//!
//! So nothing is ever spent without a `started` entry, and no call is sent unless both have
//! committed. If the second commit fails, the calls that had claims are refused, and their open
//! calls and keys are released. A crash between the two leaves a call that was never sent as
//! `uncertain`, as a crash just after both does.
//!
//! A failure of `governance.db` alone is no outage. It fails the admissions that have claims, and
//! the rest of the batch is written.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::Connection;

use super::append::{Appender, settle_orphans};
use super::{blocks, identity, repeats};
use crate::error::Result;
use crate::folder::StateFolder;
use crate::ledger::queue::{PendingAdmission, QueuedRecord, Record, admissions};
use crate::ledger::repeats::Abandoned;
use crate::ledger::steps::Steps;
use crate::ledger::writer::{Journal, WriteProbe};
use crate::sqlite::admissions::{durability_of, spend};
use crate::sqlite::format::LEDGER;
use crate::sqlite::governance::{self, Governance, copy_of};
use crate::sqlite::opened_file::OpenedFile;
use crate::sqlite::owners::ProcessLock;
use crate::sqlite::statements::Statements;
use crate::witness::{Position, Witness};
use crate::{AdmitOutcome, clock};

/// How long a batch waits for `governance.db`. It does not hold the ledger's lock meanwhile, so the
/// wait delays no other process.
const GOVERNANCE_TIMEOUT: Duration = Duration::from_secs(3);
/// The same after such a wait has failed, so that not every batch is held up.
const GOVERNANCE_RETRY_TIMEOUT: Duration = Duration::from_millis(50);
/// After this many entries, it looks for a full block to summarise.
const SUMMARISE_EVERY: usize = 512;

pub struct FileJournal {
    db: Connection,
    governance: Arc<Governance>,
    governance_timeout: Duration,
    owner: ProcessLock,
    folder: StateFolder,
    file: OpenedFile,
    witness: Witness,
    /// The ledger's last entry as this process last saw it.
    last_seen: Position,
    /// At most one batch's, as nothing more is written until they are released.
    abandoned: Vec<Abandoned>,
    /// Entries written since it last looked for a full block.
    unsummarised: usize,
}

/// A batch's transaction on `governance.db`, or why it has none. `None` if it needs none.
type ClaimsTransaction<'a> = Option<Result<governance::Transaction<'a>>>;

impl FileJournal {
    /// Joins the folder, and settles the calls that dead processes left `started`.
    pub fn new(db: Connection, folder: &StateFolder, governance: Arc<Governance>) -> Result<Self> {
        let journal = Self {
            last_seen: identity::position(&db)?,
            db,
            governance,
            governance_timeout: GOVERNANCE_TIMEOUT,
            owner: ProcessLock::register(folder)?,
            folder: folder.clone(),
            file: OpenedFile::new(LEDGER.path(folder)),
            witness: folder.witness(LEDGER.database),
            abandoned: Vec::new(),
            unsummarised: 0,
        };
        journal.witness.write(&journal.last_seen)?;
        journal.recover();
        Ok(journal)
    }

    fn write_batch(&mut self, batch: &[QueuedRecord]) -> Result<Vec<Result<AdmitOutcome>>> {
        let durability = admissions(batch)
            .filter(|admission| !admission.claims.is_empty())
            .map(|admission| durability_of(&admission.claims))
            .max();
        let mut claims: ClaimsTransaction<'_> =
            durability.map(|durability| self.governance.begin(durability, self.governance_timeout));
        match &claims {
            Some(Ok(_)) => self.governance_timeout = GOVERNANCE_TIMEOUT,
            Some(Err(_)) => self.governance_timeout = GOVERNANCE_RETRY_TIMEOUT,
            None => {}
        }

        let mut appender = Appender::begin(&self.db, &self.owner.id)?;
        let mut outcomes = append_all(&self.db, &mut appender, &mut claims, batch)?;
        self.last_seen = appender.commit()?;
        self.witness.advance(&self.last_seen);
        self.unsummarised += batch.len();

        if let Some(Ok(transaction)) = claims
            && let Err(error) = transaction.commit()
        {
            for (admission, outcome) in admissions(batch).zip(&mut outcomes) {
                if admission.claims.is_empty() {
                    continue;
                }
                if matches!(outcome, Ok(AdmitOutcome::Admitted { .. })) {
                    self.abandoned.push(Abandoned::of(&admission.record));
                }
                // A refusal may rest on what another admission of the batch had spent.
                *outcome = Err(copy_of(&error));
            }
        }
        Ok(outcomes)
    }

    fn release_abandoned(&mut self) -> Result<()> {
        if self.abandoned.is_empty() {
            return Ok(());
        }
        let transaction = self.db.begin_writing()?;
        for call in &self.abandoned {
            repeats::release(&transaction, call)?;
        }
        transaction.commit()?;
        self.abandoned.clear();
        Ok(())
    }

    fn try_release_abandoned(&mut self) {
        if let Err(error) = self.release_abandoned() {
            tracing::warn!("cannot release the keys of refused calls yet: {error}");
        }
    }

    fn summarise(&mut self) {
        let most = 1 + std::mem::take(&mut self.unsummarised) as i64 / blocks::ENTRIES;
        // Queries are right without it.
        let _ = blocks::catch_up(&self.db, most, &mut |_, _| {});
    }

    fn recover(&self) {
        if let Err(error) = settle_orphans(&self.db, &self.folder, &self.owner.id) {
            tracing::warn!("cannot settle the calls of dead processes yet: {error}");
        }
    }
}

/// Its methods block, so its writer has a thread of its own.
#[async_trait]
impl Journal for FileJournal {
    const UPKEEP: Duration = Duration::from_secs(5);

    async fn write(&mut self, batch: &[QueuedRecord]) -> Result<Vec<Result<AdmitOutcome>>> {
        self.file.check_in_place()?;
        if !identity::contains(&self.db, &self.last_seen)? {
            return Err(LEDGER.replaced(&self.folder));
        }
        self.release_abandoned()?;
        // A call that another process left behind a moment ago must count as uncertain already.
        if admissions(batch).next().is_some() {
            settle_orphans(&self.db, &self.folder, &self.owner.id)?;
        }
        let outcomes = self.write_batch(batch)?;
        // The batch is committed, so it must not be reported as failed from here on.
        self.try_release_abandoned();
        Ok(outcomes)
    }

    fn after_batch(&mut self) {
        if self.unsummarised >= SUMMARISE_EVERY {
            self.summarise();
        }
    }

    async fn upkeep(&mut self, is_in_outage: bool) -> Result<WriteProbe> {
        if !is_in_outage {
            self.summarise();
        }
        self.try_release_abandoned();
        self.recover();
        // What fails here fails the next write too, which reports it.
        let _ = repeats::sweep(&self.db, clock::now());
        Ok(WriteProbe::Untested)
    }

    async fn close(&mut self) {
        self.try_release_abandoned();
    }
}

/// Returns what became of each admission. An error is the ledger's, and fails the whole batch.
fn append_all(
    db: &Connection,
    appender: &mut Appender<'_>,
    claims: &mut ClaimsTransaction<'_>,
    batch: &[QueuedRecord],
) -> Result<Vec<Result<AdmitOutcome>>> {
    let mut steps = Steps::needed_by(batch);
    reserve_steps(db, &mut steps, appender.now())?;
    let mut outcomes = Vec::new();
    for QueuedRecord { record, .. } in batch {
        match record {
            Record::Call(call) => appender.append_call(call, steps.take(call))?,
            Record::Event(event) => appender.append_event(event)?,
            Record::Settlement(settlement) => drop(appender.settle(settlement)?),
            Record::Admission(admission) => {
                let PendingAdmission { record, repeat_key, .. } = &**admission;
                if repeats::earlier_call(db, repeat_key, appender.now())?.is_some() {
                    outcomes.push(Ok(AdmitOutcome::Repeat));
                    continue;
                }
                outcomes.push(match spend_claims(claims, admission) {
                    Ok(Ok(())) => {
                        let step = steps.take(record);
                        appender.append_call(record, step)?;
                        Ok(AdmitOutcome::Admitted { step: Some(step) })
                    }
                    Ok(Err(refusal)) => Ok(refusal),
                    Err(error) => Err(error),
                });
            }
        }
    }
    return_steps(db, &mut steps)?;
    Ok(outcomes)
}

fn spend_claims(
    transaction: &mut ClaimsTransaction<'_>,
    admission: &PendingAdmission,
) -> Result<Result<(), AdmitOutcome>> {
    let claims = &admission.claims;
    match transaction {
        Some(Ok(transaction)) if !claims.is_empty() => {
            transaction.atomically(|db, now| spend(db, claims, now))
        }
        Some(Err(error)) if !claims.is_empty() => Err(copy_of(error)),
        _ => Ok(Ok(())),
    }
}

fn reserve_steps(db: &Connection, steps: &mut Steps<'_>, now: i64) -> Result<()> {
    let add = "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5)
        ON CONFLICT (principal, run) DO UPDATE SET steps = steps + ?4, active_at = ?5";
    // Cheaper than `RETURNING`, which builds a table each time.
    let read = "SELECT steps FROM runs WHERE principal = ?1 AND run = ?2";
    for run in steps.runs() {
        db.run(add, (run.principal, run.run, run.is_implicit, run.unused, now))?;
        run.last_reserved = db.scalar(read, (run.principal, run.run))?;
    }
    Ok(())
}

fn return_steps(db: &Connection, steps: &mut Steps<'_>) -> Result<()> {
    let sql = "UPDATE runs SET steps = steps - ?3 WHERE principal = ?1 AND run = ?2";
    for run in steps.runs() {
        db.run(sql, (run.principal, run.run, run.unused))?;
    }
    Ok(())
}
