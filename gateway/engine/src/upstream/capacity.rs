//! An upstream's cap on running calls, and the queue of those that wait for a permit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Capacity {
    /// It is replaced when a reload changes the cap. Running calls do not count against the new
    /// one.
    current: Mutex<Cap>,
    queued: AtomicUsize,
}

struct Cap {
    max: usize,
    semaphore: Arc<Semaphore>,
}

/// Counts a call as queued until it is dropped.
struct Queued<'a>(&'a AtomicUsize);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Cap {
    fn new(max: usize) -> Self {
        Self { max, semaphore: Arc::new(Semaphore::new(max)) }
    }
}

impl Capacity {
    pub fn new() -> Self {
        Self { current: Mutex::new(Cap::new(0)), queued: AtomicUsize::new(0) }
    }

    fn semaphore(&self, max: usize) -> Arc<Semaphore> {
        let mut cap = self.current.lock();
        if cap.max != max {
            *cap = Cap::new(max);
        }
        Arc::clone(&cap.semaphore)
    }

    /// `None` if `max` calls are running.
    pub fn try_take(&self, max: usize) -> Option<OwnedSemaphorePermit> {
        self.semaphore(max).try_acquire_owned().ok()
    }

    /// First come, first served. `None` if the queue is full.
    pub async fn queue(&self, max: usize, max_queue: usize) -> Option<OwnedSemaphorePermit> {
        let ahead = self.queued.fetch_add(1, Ordering::Relaxed);
        let _queued = Queued(&self.queued);
        if ahead < max_queue { self.semaphore(max).acquire_owned().await.ok() } else { None }
    }

    pub fn queued(&self) -> usize {
        self.queued.load(Ordering::Relaxed)
    }
}
