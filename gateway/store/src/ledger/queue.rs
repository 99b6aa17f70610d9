//! The entries that wait for the writer.
//!
//! The bound is applied before a call is let through, not as its entry is pushed: a call that has
//! run must never lose its record for want of room. So the queue holds at most [`MAX_BYTES`] plus
//! the entries of calls that were already in flight.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, oneshot};
use toolgate_core::{CallRecord, CallState, Event};

use super::{RepeatKey, Settlement};
use crate::StoreError;

const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(Arc<str>);

impl Unavailable {
    pub(super) fn new(cause: &impl ToString) -> Self {
        Self(cause.to_string().into())
    }

    pub(super) fn closed() -> Self {
        Self::new(&StoreError::Closed)
    }
}

/// Told the call's step once its entry is on disk, or `None` if it has a precedent and so no entry.
pub type Waiter = oneshot::Sender<Result<Option<i64>, Unavailable>>;

#[derive(Debug)]
pub enum Record {
    Call(CallRecord),
    Start(CallRecord, RepeatKey),
    Event(Event),
    Settlement(Settlement),
}

impl Record {
    pub fn as_call(&self) -> Option<&CallRecord> {
        if let Self::Call(call) | Self::Start(call, _) = self { Some(call) } else { None }
    }

    fn weight(&self) -> usize {
        self.as_call().map_or(4096, CallRecord::weight)
    }
}

#[derive(Debug)]
pub struct Pending {
    pub record: Record,
    pub waiter: Option<Waiter>,
    /// Counts up from 1.
    pub serial: i64,
}

#[derive(Debug, Default)]
pub struct Queue {
    inner: Mutex<Inner>,
    work: Condvar,
    room: Notify,
}

#[derive(Debug, Default)]
struct Inner {
    pending: Vec<Pending>,
    pushed: i64,
    bytes: usize,
    /// A caller is waiting for one of the pending entries.
    is_urgent: bool,
    /// The writer has been told that there are entries to gather.
    is_announced: bool,
    outage: Option<Unavailable>,
    is_closed: bool,
    /// When the oldest of `pending` came.
    since: Option<Instant>,
    /// The same for the batch that is being written, with its size.
    in_hand: Option<(usize, Instant)>,
}

impl Queue {
    pub fn outage(&self) -> Option<Unavailable> {
        self.inner.lock().outage.clone()
    }

    pub fn backlog(&self) -> (usize, Duration) {
        let inner = self.inner.lock();
        let (in_hand, oldest) = inner.in_hand.unzip();
        (
            inner.pending.len() + in_hand.unwrap_or_default(),
            oldest.or(inner.since).map(|since| since.elapsed()).unwrap_or_default(),
        )
    }

    /// Waits for room, unless an outage means that none is coming.
    pub async fn room(&self) -> Result<(), Unavailable> {
        loop {
            let changed = self.room.notified();
            match &*self.inner.lock() {
                Inner { bytes: ..MAX_BYTES, .. } => return Ok(()),
                Inner { outage: Some(outage), .. } => return Err(outage.clone()),
                _ => {}
            }
            changed.await;
        }
    }

    pub fn push(&self, record: Record, waiter: Option<Waiter>) {
        let mut inner = self.inner.lock();
        if inner.is_closed {
            let (call_id, run) = record.as_call().map(|call| (&call.id, &call.run)).unzip();
            tracing::error!(call_id, run, "the ledger closed before this could be recorded");
            return;
        }
        // A caller that waits wakes the writer with `hurry`.
        let wake = waiter.is_none() && !std::mem::replace(&mut inner.is_announced, true);
        inner.bytes += record.weight();
        inner.pushed += 1;
        let serial = inner.pushed;
        inner.pending.push(Pending { record, waiter, serial });
        inner.since.get_or_insert_with(Instant::now);
        drop(inner);
        if wake {
            self.work.notify_one();
        }
    }

    /// Has the pending entries written without further gathering, if a caller waits for one.
    pub fn hurry(&self) {
        let mut inner = self.inner.lock();
        if !inner.is_urgent && inner.pending.iter().rev().any(|pending| pending.waiter.is_some()) {
            inner.is_urgent = true;
            drop(inner);
            self.work.notify_one();
        }
    }

    pub fn close(&self) {
        let mut inner = self.inner.lock();
        inner.is_closed = true;
        inner.outage.get_or_insert_with(Unavailable::closed);
        self.work.notify_one();
        self.room.notify_waiters();
    }

    /// For the writer: all that is pending, and whether that is the last of it. Entries that
    /// nobody waits for gather until `gather_until`. With none at all, it returns at `idle_until`.
    pub fn take(&self, gather_until: Instant, idle_until: Instant) -> (Vec<Pending>, bool) {
        let mut inner = self.inner.lock();
        inner.in_hand = None;
        self.work.wait_while_until(
            &mut inner,
            |q| q.pending.is_empty() && !q.is_closed,
            idle_until,
        );
        self.work.wait_while_until(&mut inner, |q| !q.is_urgent && !q.is_closed, gather_until);
        let next = Vec::with_capacity(inner.pending.len());
        let batch = std::mem::replace(&mut inner.pending, next);
        (inner.bytes, inner.is_urgent, inner.is_announced) = (0, false, false);
        inner.in_hand = inner.since.take().map(|since| (batch.len(), since));
        self.room.notify_waiters();
        (batch, inner.is_closed)
    }

    /// For the writer: puts a batch that failed back in front. Its waiters are told, and its
    /// `started` entries are dropped, as those calls will now be refused. Returns the backlog.
    pub fn put_back(&self, mut batch: Vec<Pending>, outage: &Unavailable) -> usize {
        let mut inner = self.inner.lock();
        batch.append(&mut inner.pending);
        for waiter in batch.iter_mut().filter_map(|pending| pending.waiter.take()) {
            let _ = waiter.send(Err(outage.clone()));
        }
        batch.retain(|pending| {
            pending.record.as_call().is_none_or(|call| call.state != CallState::Started)
        });
        inner.since = inner
            .in_hand
            .take()
            .map(|(_, since)| since)
            .or(inner.since)
            .filter(|_| !batch.is_empty());
        inner.bytes = batch.iter().map(|pending| pending.record.weight()).sum();
        (inner.pending, inner.is_urgent, inner.outage) = (batch, false, Some(outage.clone()));
        self.room.notify_waiters();
        inner.pending.len()
    }

    /// For the writer: says whether there was an outage to end.
    pub fn end_outage(&self) -> bool {
        let mut inner = self.inner.lock();
        !inner.is_closed && inner.outage.take().is_some()
    }
}
