//! A limited amount of something that callers share: places, connections or bytes.
//!
//! A [`Holder`] that has some of a pool already gets more only while it would then have at most
//! three times what is left. So one holder stops at three quarters, two at three sevenths each, and
//! a newcomer finds room however long the others keep theirs. Nothing is set aside for those who
//! never come, so the number of holders need not be known.
//!
//! Those who wait are served in order, except that one who would be over its share is passed over.
//!
//! Memory is taken piece by piece, so several callers could each hold a part and wait for the rest
//! for ever. A pool therefore lets one *borrower* at a time overdraw it. What is overdrawn takes no
//! room from the others. A borrower can stall, so those who wait may end its turn. It then keeps
//! its overdraft, and the next borrower opens one beside it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// How many times what is left of a pool one holder may have.
const MAX_RATIO: usize = 3;

/// That of the borrower whose turn it is, and those of borrowers whose turns have been ended.
const MAX_OVERDRAFTS: usize = 3;

/// Whose share something counts against.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Holder {
    /// The only caller that the gateway has, which need leave no room for another.
    #[default]
    Sole,
    Named(Arc<str>),
}

/// Clones are the same pool.
#[derive(Debug, Clone)]
pub struct Pool(Arc<Mutex<State>>);

/// A part of a pool, which is given back when this is dropped.
#[derive(Debug)]
pub struct Share {
    pool: Pool,
    holder: Holder,
    /// What counts against the pool's capacity.
    booked: usize,
    overdrawn: usize,
    /// Whose overdraft has `overdrawn`.
    borrower: usize,
}

/// A request for a part of a pool.
#[derive(Debug)]
pub(crate) struct Demand {
    pub holder: Holder,
    pub amount: usize,
    /// What the same call has already. A [`Holder::Sole`] is held to its share by this, so that its
    /// large calls leave room for its small ones.
    pub held_by_call: usize,
    /// Identifies the call, if it may overdraw.
    pub borrower: Option<usize>,
}

#[derive(Debug, Default)]
struct State {
    capacity: usize,
    booked: usize,
    /// Only those that hold something.
    by_holder: HashMap<Arc<str>, usize>,
    overdrafts: Vec<Overdraft>,
    /// How many turns at overdrawing have begun.
    turns: u64,
    /// By ticket, and so in order of arrival. Each has a caller waiting, which bounds them.
    waiting: BTreeMap<u64, Waiter>,
    last_ticket: u64,
}

#[derive(Debug)]
struct Overdraft {
    borrower: usize,
    amount: usize,
    has_turn: bool,
}

#[derive(Debug)]
struct Waiter {
    demand: Demand,
    share: oneshot::Sender<Share>,
}

/// How a demand has been met.
#[derive(Clone, Copy)]
enum Source {
    Capacity,
    Overdraft,
}

/// Takes a waiter out of the queue, however its wait ends.
struct Ticket<'a> {
    pool: &'a Pool,
    number: u64,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Mutex::new(State { capacity, ..State::default() })))
    }

    /// What is held stays held, and counts against the new capacity.
    pub fn resize(&self, capacity: usize) {
        if self.0.lock().capacity != capacity {
            self.change(|state| state.capacity = capacity);
        }
    }

    pub fn in_use(&self) -> usize {
        let state = self.0.lock();
        state.booked + state.overdrafts.iter().map(|overdraft| overdraft.amount).sum::<usize>()
    }

    /// `None` if there is not that much, or `holder` has its share.
    pub fn try_take(&self, holder: &Holder, amount: usize) -> Option<Share> {
        self.try_meet(Demand::plain(holder, amount))
    }

    /// Waits until [`try_take`](Self::try_take) would succeed.
    pub async fn take(&self, holder: &Holder, amount: usize) -> Share {
        self.meet(Demand::plain(holder, amount)).await
    }

    /// Counts something that exists already, whether or not there is room for it.
    pub fn force(&self, holder: &Holder, amount: usize) -> Share {
        self.0.lock().book(holder, amount);
        self.share(Demand::plain(holder, amount), Source::Capacity)
    }

    /// Identifies the latest turn at overdrawing.
    pub(crate) fn turn(&self) -> u64 {
        self.0.lock().turns
    }

    /// Lets the next borrower overdraw too, unless `turn` is over already.
    pub(crate) fn end_turn(&self, turn: u64) {
        self.change(|state| {
            if state.turns == turn {
                state.overdrafts.iter_mut().for_each(|overdraft| overdraft.has_turn = false);
            }
        });
    }

    pub(crate) fn is_awaited_by(&self, borrower: usize) -> bool {
        self.0.lock().waiting.values().any(|waiter| waiter.demand.borrower == Some(borrower))
    }

    pub(crate) fn try_meet(&self, demand: Demand) -> Option<Share> {
        let source = self.0.lock().grant(&demand)?;
        Some(self.share(demand, source))
    }

    pub(crate) async fn meet(&self, demand: Demand) -> Share {
        let (receiver, _ticket) = {
            let mut state = self.0.lock();
            if let Some(source) = state.grant(&demand) {
                return self.share(demand, source);
            }
            let (share, receiver) = oneshot::channel();
            state.last_ticket += 1;
            let number = state.last_ticket;
            state.waiting.insert(number, Waiter { demand, share });
            (receiver, Ticket { pool: self, number })
        };
        match receiver.await {
            Ok(share) => share,
            // The ticket keeps the sender in the queue until it has sent.
            Err(_) => std::future::pending().await,
        }
    }

    fn share(&self, Demand { holder, amount, borrower, .. }: Demand, source: Source) -> Share {
        let borrower = borrower.unwrap_or_default();
        let mut share = Share { pool: self.clone(), holder, booked: 0, overdrawn: 0, borrower };
        match source {
            Source::Capacity => share.booked = amount,
            Source::Overdraft => share.overdrawn = amount,
        }
        share
    }

    /// Makes a change that may leave room for those who wait.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        let served = state.serve_waiters();
        // A share whose waiter has just left is dropped below, which takes the lock.
        drop(state);
        for (Waiter { demand, share }, source) in served {
            let _ = share.send(self.share(demand, source));
        }
    }
}

impl Demand {
    fn plain(holder: &Holder, amount: usize) -> Self {
        Self { holder: holder.clone(), amount, held_by_call: 0, borrower: None }
    }
}

/// Whether a holder that has `held` may take `amount` more, of a pool that has `free` left.
pub fn is_within_share(held: usize, amount: usize, free: usize) -> bool {
    let Some(left) = free.checked_sub(amount) else { return false };
    held == 0 || held + amount <= left.saturating_mul(MAX_RATIO)
}

impl State {
    fn grant(&mut self, demand: &Demand) -> Option<Source> {
        let held = match &demand.holder {
            Holder::Sole => demand.held_by_call,
            Holder::Named(name) => self.by_holder.get(name).copied().unwrap_or(0),
        };
        if is_within_share(held, demand.amount, self.capacity.saturating_sub(self.booked)) {
            self.book(&demand.holder, demand.amount);
            return Some(Source::Capacity);
        }
        let borrower = demand.borrower?;
        if self.overdraft_of(borrower).is_none() {
            let is_taken = self.overdrafts.iter().any(|overdraft| overdraft.has_turn);
            if is_taken || self.overdrafts.len() >= MAX_OVERDRAFTS {
                return None;
            }
            self.turns += 1;
        }
        self.lend(borrower, demand.amount, true);
        Some(Source::Overdraft)
    }

    fn serve_waiters(&mut self) -> Vec<(Waiter, Source)> {
        if self.waiting.is_empty() {
            return Vec::new();
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        let granted = waiting
            .iter()
            .filter_map(|(ticket, waiter)| Some((*ticket, self.grant(&waiter.demand)?)))
            .collect::<Vec<_>>();
        let served = granted
            .into_iter()
            .filter_map(|(ticket, source)| Some((waiting.remove(&ticket)?, source)))
            .collect();
        self.waiting = waiting;
        served
    }

    fn book(&mut self, holder: &Holder, amount: usize) {
        self.booked += amount;
        if let Holder::Named(name) = holder
            && amount > 0
        {
            *self.by_holder.entry(Arc::clone(name)).or_default() += amount;
        }
    }

    fn unbook(&mut self, holder: &Holder, amount: usize) {
        self.booked -= amount;
        if let Holder::Named(name) = holder
            && let Some(held) = self.by_holder.get_mut(name)
        {
            *held -= amount;
            if *held == 0 {
                self.by_holder.remove(name);
            }
        }
    }

    fn overdraft_of(&mut self, borrower: usize) -> Option<&mut Overdraft> {
        self.overdrafts.iter_mut().find(|overdraft| overdraft.borrower == borrower)
    }

    /// `has_turn` is for a borrower that has no overdraft yet.
    fn lend(&mut self, borrower: usize, amount: usize, has_turn: bool) {
        match self.overdraft_of(borrower) {
            Some(overdraft) => overdraft.amount += amount,
            None => self.overdrafts.push(Overdraft { borrower, amount, has_turn }),
        }
    }

    fn repay(&mut self, borrower: usize, amount: usize) {
        if let Some(overdraft) = self.overdraft_of(borrower) {
            overdraft.amount -= amount;
        }
        self.overdrafts.retain(|overdraft| overdraft.amount > 0);
    }
}

impl Share {
    pub fn holder(&self) -> &Holder {
        &self.holder
    }

    pub fn amount(&self) -> usize {
        self.booked + self.overdrawn
    }

    /// Gives back all but `amount`, beginning with what is overdrawn.
    pub fn shrink_to(&mut self, amount: usize) {
        let excess = self.amount().saturating_sub(amount);
        if excess == 0 {
            return;
        }
        let repaid = excess.min(self.overdrawn);
        let unbooked = excess - repaid;
        self.overdrawn -= repaid;
        self.booked -= unbooked;
        self.pool.change(|state| {
            state.repay(self.borrower, repaid);
            state.unbook(&self.holder, unbooked);
        });
    }

    /// Adds `other`, which is of the same pool and the same call.
    pub(crate) fn merge(&mut self, mut other: Self) {
        if other.overdrawn > 0 {
            self.borrower = other.borrower;
        }
        self.booked += std::mem::take(&mut other.booked);
        self.overdrawn += std::mem::take(&mut other.overdrawn);
    }

    /// Makes this another call's, even if that takes its holder over its share.
    pub(crate) fn transfer(&mut self, holder: &Holder, borrower: usize) {
        self.pool.change(|state| {
            state.unbook(&self.holder, self.booked);
            state.book(holder, self.booked);
            if self.overdrawn > 0 {
                let has_turn = state.overdraft_of(self.borrower).is_some_and(|it| it.has_turn);
                state.repay(self.borrower, self.overdrawn);
                state.lend(borrower, self.overdrawn, has_turn);
            }
        });
        self.holder = holder.clone();
        self.borrower = borrower;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.pool.0.lock().waiting.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn named(name: &str) -> Holder {
        Holder::Named(name.into())
    }

    fn take_all(pool: &Pool, holder: &Holder) -> Vec<Share> {
        std::iter::from_fn(|| pool.try_take(holder, 1)).collect()
    }

    fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        match future.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => Some(value),
            Poll::Pending => None,
        }
    }

    fn borrowing(borrower: usize, amount: usize) -> Demand {
        Demand { borrower: Some(borrower), ..Demand::plain(&Holder::Sole, amount) }
    }

    #[test]
    fn each_holder_leaves_room_for_the_next_and_a_sole_one_gets_all() {
        let pool = Pool::new(64);
        let held = ["a", "b", "c", "d"].map(|name| take_all(&pool, &named(name)));
        assert_eq!(held.each_ref().map(Vec::len), [48, 12, 3, 1]);
        drop(held);
        assert_eq!(take_all(&pool, &Holder::Sole).len(), 64);
    }

    #[test]
    fn a_place_goes_to_the_first_waiter_that_is_within_its_share() {
        let pool = Pool::new(4);
        let (greedy, other, late) = (named("greedy"), named("other"), named("late"));
        let _held = take_all(&pool, &greedy);
        let last = pool.try_take(&other, 1).unwrap();
        let mut more = pin!(pool.take(&greedy, 1));
        let mut first = pin!(pool.take(&late, 1));
        assert!(poll(more.as_mut()).is_none() && poll(first.as_mut()).is_none());
        drop(last);
        assert!(poll(more).is_none());
        assert!(poll(first).is_some());
    }

    #[test]
    fn one_borrower_at_a_time_overdraws_and_takes_no_room() {
        let pool = Pool::new(100);
        let first = pool.try_meet(borrowing(1, 500)).unwrap();
        let again = pool.try_meet(borrowing(1, 500)).unwrap();
        let mut second = pin!(pool.meet(borrowing(2, 500)));
        assert!(pool.try_take(&Holder::Sole, 100).is_some());
        drop(first);
        assert!(poll(second.as_mut()).is_none());
        drop(again);
        assert_eq!(poll(second).unwrap().amount(), 500);
    }

    #[test]
    fn borrowers_whose_turns_are_ended_let_a_few_others_overdraw_beside_them() {
        let pool = Pool::new(100);
        let mut held = Vec::new();
        for borrower in 1..=MAX_OVERDRAFTS {
            let earlier = pool.turn();
            held.push(pool.try_meet(borrowing(borrower, 500)).unwrap());
            pool.end_turn(earlier);
            assert!(pool.try_meet(borrowing(9, 500)).is_none());
            pool.end_turn(pool.turn());
        }
        assert!(pool.try_meet(borrowing(9, 500)).is_none());
        assert!(pool.try_meet(borrowing(1, 500)).is_some());
        held.remove(0);
        assert!(pool.try_meet(borrowing(9, 500)).is_some());
    }

    #[test]
    fn nothing_is_left_behind_whatever_the_order() {
        let mut rng = fastrand::Rng::with_seed(27);
        let pool = Pool::new(50);
        let holders = [Holder::Sole, named("a"), named("b")];
        let mut shares: Vec<Share> = Vec::new();
        let mut waits = Vec::new();
        for borrower in 0..2000 {
            let holder = rng.choice(&holders).unwrap().clone();
            let borrower = rng.bool().then_some(borrower);
            let demand = Demand { holder, amount: rng.usize(1..40), held_by_call: 0, borrower };
            waits.push(Box::pin(pool.meet(demand)));
            waits.retain_mut(|wait| poll(wait.as_mut()).map(|share| shares.push(share)).is_none());
            assert!(pool.0.lock().booked <= 50);
            if rng.usize(..10) == 0 {
                pool.end_turn(pool.turn());
            }
            rng.shuffle(&mut shares);
            rng.shuffle(&mut waits);
            shares.truncate(rng.usize(..6));
            waits.truncate(rng.usize(..6));
            if let Some(share) = shares.first_mut() {
                share.shrink_to(rng.usize(..40));
            }
        }
        drop((shares, waits));
        let state = pool.0.lock();
        assert!(state.booked == 0 && state.overdrafts.is_empty());
        assert!(state.by_holder.is_empty() && state.waiting.is_empty());
    }
}
