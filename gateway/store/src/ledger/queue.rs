//! The entries that wait for the writer.
//!
//! The bound is applied before a call is let through, not as its entry is pushed: a call that has
//! run must never lose its record for want of room. So the queue holds at most [`MAX_BYTES`] plus
//! the entries of calls that were already in flight.
//!
//! When a batch fails, an outage begins. Everyone who waits is told, admissions are dropped as
//! their calls are now refused, and all other entries stay until they can be written.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use toolgate_core::memory::allowance;
use toolgate_core::{CallRecord, Event, Holder, Share};

use crate::error::{Result, StoreError};
use crate::{AdmitOutcome, Claims, RepeatKey, Settlement};

/// Half of the least allowance of memory, against which the entries count.
const MAX_BYTES: usize = 16 << 20;
/// What an entry that is not a call's counts for.
const OTHER_BYTES: usize = 4096;

/// Why the ledger cannot be written to.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(Arc<str>);

impl Unavailable {
    pub(super) fn new(cause: &StoreError) -> Self {
        Self(cause.to_string().into())
    }

    pub(super) fn closed() -> Self {
        Self::new(&StoreError::Closed)
    }
}

/// Something to be written.
#[derive(Debug)]
pub enum Record {
    Call(CallRecord),
    Admission(Box<PendingAdmission>),
    Event(Event),
    Settlement(Settlement),
}

/// A call whose `started` entry is written only if it is admitted.
#[derive(Debug)]
pub struct PendingAdmission {
    pub record: CallRecord,
    pub repeat_key: RepeatKey,
    pub claims: Claims,
}

/// A caller that waits for its record to be committed.
#[derive(Debug)]
pub enum Waiter {
    Commit(oneshot::Sender<Result<()>>),
    Admission(oneshot::Sender<Result<AdmitOutcome>>),
}

#[derive(Debug)]
pub struct QueuedRecord {
    pub record: Record,
    pub waiter: Option<Waiter>,
    /// The record's place in this queue, counted from 1.
    pub serial: i64,
    /// Its part of the process's allowance of memory.
    _memory: Share,
}

/// What the writer takes at once.
pub struct Batch {
    pub pending: Vec<QueuedRecord>,
    /// The queue is closed, so no other batch follows.
    pub is_last: bool,
}

#[derive(Debug, Default)]
pub struct Queue {
    state: Mutex<State>,
    /// Wakes the writer.
    work: Notify,
    /// Wakes the callers that wait for room.
    room: Notify,
}

#[derive(Debug, Default)]
struct State {
    pending: Vec<QueuedRecord>,
    last_serial: i64,
    bytes: usize,
    /// A caller is waiting for one of the pending entries.
    is_urgent: bool,
    /// The writer has been told that there are entries to gather.
    is_announced: bool,
    outage: Option<Unavailable>,
    is_closed: bool,
    /// When the oldest of `pending` came.
    since: Option<Instant>,
    in_progress: Option<InProgress>,
}

/// The batch that is being written.
#[derive(Debug, Clone, Copy)]
struct InProgress {
    entries: usize,
    since: Instant,
}

impl Record {
    pub fn as_call(&self) -> Option<&CallRecord> {
        match self {
            Self::Call(call) => Some(call),
            Self::Admission(admission) => Some(&admission.record),
            Self::Event(_) | Self::Settlement(_) => None,
        }
    }

    pub fn as_admission(&self) -> Option<&PendingAdmission> {
        if let Self::Admission(admission) = self { Some(admission) } else { None }
    }

    fn weight(&self) -> usize {
        self.as_call().map_or(OTHER_BYTES, CallRecord::weight)
    }
}

/// The admissions among `batch`, in order.
pub fn admissions(batch: &[QueuedRecord]) -> impl Iterator<Item = &PendingAdmission> {
    batch.iter().filter_map(|pending| pending.record.as_admission())
}

impl Waiter {
    fn fail(self, outage: &Unavailable) {
        let error = StoreError::Outage(outage.clone());
        // A caller that has gone needs no answer.
        match self {
            Self::Commit(sender) => drop(sender.send(Err(error))),
            Self::Admission(sender) => drop(sender.send(Err(error))),
        }
    }
}

impl State {
    /// When the oldest unwritten entry came.
    fn oldest(&self) -> Option<Instant> {
        self.in_progress.map(|batch| batch.since).or(self.since)
    }
}

/// The callers' side.
impl Queue {
    pub fn outage(&self) -> Option<Unavailable> {
        self.state.lock().outage.clone()
    }

    pub fn backlog(&self) -> usize {
        let state = self.state.lock();
        state.pending.len() + state.in_progress.map_or(0, |batch| batch.entries)
    }

    pub fn lag(&self) -> Duration {
        self.state.lock().oldest().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Waits for room, unless an outage means that none is coming.
    pub async fn room(&self) -> Result<(), Unavailable> {
        loop {
            let changed = self.room.notified();
            match &*self.state.lock() {
                State { bytes: ..MAX_BYTES, .. } => return Ok(()),
                State { outage: Some(outage), .. } => return Err(outage.clone()),
                _ => {}
            }
            changed.await;
        }
    }

    /// A caller that gives a `waiter` must then call [`hurry`](Self::hurry).
    pub fn push(&self, record: Record, waiter: Option<Waiter>) {
        let memory = allowance().force(&Holder::Sole, record.weight());
        let mut state = self.state.lock();
        if state.is_closed {
            let call_id = record.as_call().map(|call| &call.id);
            let run = record.as_call().map(|call| &call.run);
            tracing::error!(call_id, run, "the ledger closed before this could be recorded");
            return;
        }
        let announces = waiter.is_none() && !state.is_announced;
        state.is_announced |= announces;
        state.bytes += memory.amount();
        state.last_serial += 1;
        let serial = state.last_serial;
        state.pending.push(QueuedRecord { record, waiter, serial, _memory: memory });
        state.since.get_or_insert_with(Instant::now);
        drop(state);
        if announces {
            self.work.notify_one();
        }
    }

    /// Has the pending entries written without further gathering, if a caller waits for one.
    pub fn hurry(&self) {
        let mut state = self.state.lock();
        if !state.is_urgent && state.pending.iter().rev().any(|pending| pending.waiter.is_some()) {
            state.is_urgent = true;
            drop(state);
            self.work.notify_one();
        }
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.outage.get_or_insert_with(Unavailable::closed);
        self.work.notify_one();
        self.room.notify_waiters();
    }
}

/// The writer's side.
impl Queue {
    /// Takes all that is pending. Entries that nobody waits for gather until `gather_until`. With
    /// no entries at all, it returns an empty batch at `idle_until`.
    pub async fn take(&self, gather_until: Instant, idle_until: Instant) -> Batch {
        self.state.lock().in_progress = None;
        self.wait(idle_until, |state| !state.pending.is_empty() || state.is_closed).await;
        self.wait(gather_until, |state| state.is_urgent || state.is_closed).await;

        let mut state = self.state.lock();
        let next = Vec::with_capacity(state.pending.len());
        let pending = std::mem::replace(&mut state.pending, next);
        state.bytes = 0;
        state.is_urgent = false;
        state.is_announced = false;
        state.in_progress =
            state.since.take().map(|since| InProgress { entries: pending.len(), since });
        self.room.notify_waiters();
        Batch { pending, is_last: state.is_closed }
    }

    async fn wait(&self, deadline: Instant, is_ready: fn(&State) -> bool) {
        while !is_ready(&self.state.lock()) && Instant::now() < deadline {
            // Woken or timed out, the condition decides.
            let _ = tokio::time::timeout_at(deadline.into(), self.work.notified()).await;
        }
    }

    /// Begins or continues an outage, and puts the `unwritten` part of a batch back in front.
    /// Returns the backlog.
    pub fn put_back(&self, mut unwritten: Vec<QueuedRecord>, outage: &Unavailable) -> usize {
        let mut state = self.state.lock();
        unwritten.append(&mut state.pending);
        for waiter in unwritten.iter_mut().filter_map(|pending| pending.waiter.take()) {
            waiter.fail(outage);
        }
        unwritten.retain(|pending| pending.record.as_admission().is_none());
        state.since = if unwritten.is_empty() { None } else { state.oldest() };
        state.in_progress = None;
        state.bytes = unwritten.iter().map(|pending| pending.record.weight()).sum();
        state.pending = unwritten;
        state.is_urgent = false;
        state.outage = Some(outage.clone());
        self.room.notify_waiters();
        state.pending.len()
    }

    /// Says whether there was an outage to end.
    pub fn end_outage(&self) -> bool {
        let mut state = self.state.lock();
        !state.is_closed && state.outage.take().is_some()
    }
}
