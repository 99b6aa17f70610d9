//! The process's one allowance of memory for what callers and upstreams send it.
//!
//! Each call has a [`Claim`], which grows *before* the memory is spent: as its request or its result
//! is read, and for as long as either is a tree. A claim that finds no room waits. While it does, the
//! socket or the pipe is not read, which is how the sender is slowed down.
//!
//! A request that finds no room in time is refused, as nothing has been done for it yet. A call
//! that is under way must be able to finish, so it may overdraw the allowance, one call at a time.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use crate::pool::{Demand, Holder, Pool, Share};

pub const DEFAULT_ALLOWANCE: usize = 128 << 20;
/// What a call takes for itself. It also covers a message or a tree of up to [`INCLUDED_BYTES`].
const CALL_BYTES: usize = 16 << 10;
const INCLUDED_BYTES: usize = 8 << 10;
/// How many copies of a message exist at once, as it is read, redacted, recorded and written.
const COPIES: usize = 4;
/// What an object and any other value take in a tree, and in the copy that conditions read.
const OBJECT_BYTES: usize = 800;
const VALUE_BYTES: usize = 112;
/// A result whose tree would be larger is not made into one.
pub const MAX_RESULT_TREE_BYTES: usize = 128 << 20;
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
/// A call that overdraws for longer is taken to have stalled, as on a peer that has stopped sending
/// or reading.
const TURN: Duration = Duration::from_secs(5);

static ALLOWANCE: LazyLock<Pool> = LazyLock::new(|| Pool::new(DEFAULT_ALLOWANCE));

/// In bytes.
pub fn allowance() -> &'static Pool {
    &ALLOWANCE
}

/// About the most memory that `json` takes as a tree. What is inside its strings counts too, as
/// those may be decoded and read as JSON in turn.
pub fn tree_bytes(json: &str) -> usize {
    let bytes = json.as_bytes();
    let count = |mark| memchr::memchr_iter(mark, bytes).count();
    // `\u007b` is a brace.
    let escaped = if json.contains(r"\u00") { json.matches(r"\u007").count() } else { 0 };
    (count(b'{') + escaped) * OBJECT_BYTES
        + (count(b',') + 2 * count(b'[')) * VALUE_BYTES
        + 2 * json.len()
}

#[derive(Debug, thiserror::Error)]
#[error("The gateway has no memory free for this request (`limits.memory`). Try again shortly")]
pub struct NoMemory;

/// The memory of one call, or of the message that is being read from one pipe or stream. It is
/// given back when the last clone is dropped.
#[derive(Debug, Clone, Default)]
pub struct Claim(Arc<Parts>);

#[derive(Debug, Default)]
struct Parts {
    holder: Holder,
    request: Part,
    result: Part,
}

#[derive(Debug, Default)]
struct Part(Mutex<Option<Share>>);

impl Claim {
    pub fn new(holder: Holder) -> Self {
        Self(Arc::new(Parts { holder, ..Parts::default() }))
    }

    pub fn holder(&self) -> &Holder {
        &self.0.holder
    }

    /// Makes room for the call, with a request of `bytes` in all.
    pub async fn hold_request(&self, bytes: usize) -> Result<(), NoMemory> {
        self.hold_unfinished_request(bytes * COPIES).await
    }

    /// Makes room for a request that is still arriving, and so has no copies yet.
    pub async fn hold_unfinished_request(&self, bytes: usize) -> Result<(), NoMemory> {
        let Some(amount) = self.0.request.lacks(CALL_BYTES + not_included(bytes)) else {
            return Ok(());
        };
        let demand = || Demand { borrower: None, ..self.demand(amount) };
        let share = match allowance().try_meet(demand()) {
            Some(share) => share,
            None => {
                let waiting = timeout(REQUEST_PATIENCE, allowance().meet(demand()));
                Box::pin(waiting).await.map_err(|_| NoMemory)?
            }
        };
        self.0.request.add(share);
        Ok(())
    }

    /// Makes room for a result of `bytes` in all.
    pub async fn hold_result(&self, bytes: usize) {
        if let Some(amount) = self.0.result.lacks(not_included(bytes.saturating_mul(COPIES))) {
            self.0.result.add(Box::pin(self.borrow(amount)).await);
        }
    }

    /// Like [`hold_result`](Self::hold_result), and gives back what a larger one has needed.
    pub async fn hold_only_result(&self, bytes: usize) {
        self.keep_of_result(bytes.saturating_mul(COPIES));
        self.hold_result(bytes).await;
    }

    /// Makes room for work that takes `bytes`, such as a [tree](tree_bytes), until the share is
    /// dropped. `None` if it is too little to count.
    pub async fn hold_briefly(&self, bytes: usize) -> Option<Share> {
        match not_included(bytes) {
            0 => None,
            amount => Some(Box::pin(self.borrow(amount)).await),
        }
    }

    /// Room for a notification of `bytes` until the share is dropped. Nothing waits for one.
    pub fn try_hold_notification(&self, bytes: usize) -> Result<Option<Share>, NoMemory> {
        match not_included(bytes) {
            0 => Ok(None),
            amount => {
                let demand = Demand { borrower: None, ..self.demand(amount) };
                allowance().try_meet(demand).map(Some).ok_or(NoMemory)
            }
        }
    }

    /// Takes over what `reader` holds for a result, which has turned out to be this call's.
    pub fn take_result_from(&self, reader: &Self) {
        let held = reader.0.result.0.lock().take();
        if let Some(mut share) = held {
            share.transfer(self.holder(), self.id());
            self.0.result.add(share);
        }
    }

    /// Gives back the room for the result, but for what is kept of it.
    pub fn keep_of_result(&self, bytes: usize) {
        if let Some(share) = &mut *self.0.result.0.lock() {
            share.shrink_to(bytes);
        }
    }

    /// Whether it is waiting for room, so that whatever it is for is not being read.
    pub fn is_waiting(&self) -> bool {
        allowance().is_awaited_by(self.id())
    }

    /// Waits for room, or for a turn at overdrawing.
    async fn borrow(&self, amount: usize) -> Share {
        let mut share = pin!(allowance().meet(self.demand(amount)));
        loop {
            let turn = allowance().turn();
            match timeout(TURN, &mut share).await {
                Ok(share) => return share,
                Err(_) => allowance().end_turn(turn),
            }
        }
    }

    fn demand(&self, amount: usize) -> Demand {
        Demand {
            holder: self.0.holder.clone(),
            amount,
            held_by_call: self.0.request.amount() + self.0.result.amount(),
            borrower: Some(self.id()),
        }
    }

    fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

fn not_included(bytes: usize) -> usize {
    if bytes <= INCLUDED_BYTES { 0 } else { bytes }
}

impl Part {
    fn amount(&self) -> usize {
        self.0.lock().as_ref().map_or(0, Share::amount)
    }

    /// `None` if it has `wanted` already.
    fn lacks(&self, wanted: usize) -> Option<usize> {
        wanted.checked_sub(self.amount()).filter(|lacking| *lacking > 0)
    }

    fn add(&self, more: Share) {
        match &mut *self.0.lock() {
            Some(share) => share.merge(more),
            none => *none = Some(more),
        }
    }
}
