//! Writes a replica's batches, each exactly once, however its connection breaks.
//!
//! When the answer to a commit is lost, nobody knows whether it happened. So each batch also stores
//! the serial of its last record, and after any failure the journal connects anew and reads that.
//!
//! - Records up to that serial are not written again.
//! - The admissions of the batch were reported as failed, so their calls were never sent. If the
//!   commit had happened, their open calls and keys are released and their claims given back,
//!   before anything else is written.
//!
//! A counter that a stalled replica holds must not stop the ledger. So a batch that the server
//! rolls back over a lock is written again without the admissions that have claims, which fail.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::{batch, liveness, repeats};
use crate::error::{Result, StoreError};
use crate::ledger::queue::{QueuedRecord, admissions};
use crate::ledger::repeats::Abandoned;
use crate::ledger::writer::{Journal, WriteProbe};
use crate::postgres::admissions::{locks_for, refund};
use crate::postgres::connection::Connection;
use crate::postgres::{Server, identity};
use crate::{AdmitOutcome, Claims, clock};

const MAX_BATCH_RECORDS: usize = 256;
/// The server has one table for the locks of all transactions, with room for some thousands.
const MAX_BATCH_LOCKS: usize = 512;
const UPKEEPS_PER_SWEEP: u64 = 30;

pub struct SharedJournal {
    server: Server,
    me: Arc<str>,
    /// The identity of the database that it began with.
    identity: String,
    /// `None` after a failure.
    session: Option<WriterSession>,
    /// The connection that holds the lock which shows this replica to be alive.
    liveness: Option<Connection>,
    /// At most one batch's, as nothing more is written until they are undone.
    unconfirmed: Vec<Unconfirmed>,
    upkeeps: u64,
}

/// The connection that batches are written on.
struct WriterSession {
    connection: Connection,
    began: Instant,
    /// The serial of the last record that the database had when this session began.
    written: i64,
}

/// An admission whose commit failed, and may have happened.
struct Unconfirmed {
    call: Abandoned,
    refund: Option<Claims>,
}

impl SharedJournal {
    pub async fn open(server: Server, me: Arc<str>, identity: String) -> Result<Self> {
        let mut journal = Self {
            server,
            me,
            identity,
            session: None,
            liveness: None,
            unconfirmed: Vec::new(),
            upkeeps: 0,
        };
        journal.session = Some(journal.take_session().await?);
        Ok(journal)
    }

    /// The caller puts the session back if all that it does with it succeeds.
    async fn take_session(&mut self) -> Result<WriterSession> {
        if !self.liveness.as_ref().is_some_and(Connection::is_open) {
            let connection = self.server.dedicated().await?;
            liveness::hold_lock(&connection, &self.me).await?;
            self.liveness = Some(connection);
        }
        if let Some(session) = self.session.take()
            && session.connection.is_open()
        {
            return Ok(session);
        }
        let connection = self.server.dedicated().await?;
        let began = Instant::now();
        identity::check_is(&connection, &self.identity).await?;
        let written = liveness::join(&connection, &self.me, self.server.lease).await?;
        self.undo_unconfirmed(&connection).await?;
        Ok(WriterSession { connection, began, written })
    }

    /// It gives nothing back twice, even if the answer to its own commit is lost.
    async fn undo_unconfirmed(&mut self, connection: &Connection) -> Result<()> {
        if self.unconfirmed.is_empty() {
            return Ok(());
        }
        let refunds = self.unconfirmed.iter().filter_map(|admission| admission.refund.as_ref());
        let locks = Vec::from_iter(refunds.flat_map(locks_for));
        let transaction = connection.begin().await?;
        transaction.lock(&locks).await?;
        for admission in &self.unconfirmed {
            let was_committed = repeats::release(&transaction, &admission.call).await?;
            if was_committed && let Some(claims) = &admission.refund {
                refund(&transaction, claims).await?;
            }
        }
        transaction.commit().await?;
        self.unconfirmed.clear();
        Ok(())
    }

    async fn try_write(
        &mut self,
        batch: &[QueuedRecord],
        contention: Option<&str>,
    ) -> Result<Vec<Result<AdmitOutcome>>> {
        let session = self.take_session().await?;
        let outcomes = self.commit(&session, batch, contention).await?;
        self.session = Some(session);
        Ok(outcomes)
    }

    async fn commit(
        &mut self,
        session: &WriterSession,
        batch: &[QueuedRecord],
        contention: Option<&str>,
    ) -> Result<Vec<Result<AdmitOutcome>>> {
        // What an earlier session wrote holds no admission, as those are never tried again.
        let (_, unwritten) =
            batch.split_at(batch.partition_point(|pending| pending.serial <= session.written));
        let Some(last) = unwritten.last() else { return Ok(Vec::new()) };
        let transaction = session.connection.begin().await?;
        liveness::note_written(&transaction, &self.me, last.serial).await?;
        let outcomes = batch::append_all(&transaction, &self.me, unwritten, contention).await?;
        if let Err(error) = transaction.commit().await {
            for (admission, outcome) in admissions(unwritten).zip(outcomes) {
                if matches!(outcome, Ok(AdmitOutcome::Admitted { .. })) {
                    let call = Abandoned::of(&admission.record);
                    let refund = admission.claims.clone().refundable();
                    self.unconfirmed.push(Unconfirmed { call, refund });
                }
            }
            return Err(error);
        }
        Ok(outcomes)
    }

    async fn clear_up(&self, session: &WriterSession) -> Result<()> {
        let WriterSession { connection, began, .. } = session;
        liveness::settle_orphans(connection, &self.me, began.elapsed()).await?;
        if self.upkeeps.is_multiple_of(UPKEEPS_PER_SWEEP) {
            repeats::sweep(connection, clock::now()).await?;
            liveness::forget_the_long_dead(connection).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Journal for SharedJournal {
    const UPKEEP: Duration = Duration::from_secs(1);

    fn capacity(batch: &[QueuedRecord]) -> usize {
        let mut locks = 0;
        let fits = |pending: &&QueuedRecord| {
            locks += pending.record.as_admission().map_or(0, |one| batch::locks_of(one).len());
            locks <= MAX_BATCH_LOCKS
        };
        batch.iter().take(MAX_BATCH_RECORDS).take_while(fits).count().max(1)
    }

    async fn write(&mut self, batch: &[QueuedRecord]) -> Result<Vec<Result<AdmitOutcome>>> {
        let has_claims = admissions(batch).any(|admission| !admission.claims.is_empty());
        match self.try_write(batch, None).await {
            // Replicas of the first release lock their counters in another order.
            Err(StoreError::Deadlock) => self.try_write(batch, None).await,
            Err(StoreError::Contended(why)) if has_claims => {
                self.try_write(batch, Some(&why)).await
            }
            written => written,
        }
    }

    async fn upkeep(&mut self, _: bool) -> Result<WriteProbe> {
        self.upkeeps += 1;
        self.server.close_idle();
        let session = self.take_session().await?;
        identity::check_is(&session.connection, &self.identity).await?;
        liveness::renew(&session.connection, &self.me).await?;
        if let Err(error) = self.clear_up(&session).await {
            tracing::warn!("cannot clear up after other replicas yet: {error}");
        }
        self.session = Some(session);
        Ok(WriteProbe::Writable)
    }

    async fn close(&mut self) {
        if !self.unconfirmed.is_empty() {
            // If this fails too, other replicas settle those calls as `uncertain`.
            self.session = self.take_session().await.ok();
        }
        if let Some(session) = &self.session {
            // If this fails, the lease runs out instead.
            let _ = liveness::leave(&session.connection, &self.me).await;
        }
    }
}
