//! An upstream's cap on running calls, and the queue of those that wait for a place.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Capacity {
    /// With the cap that it was made for. After a reload has changed that, calls that are running
    /// do not count against the new one.
    places: Mutex<(usize, Arc<Semaphore>)>,
    queued: AtomicUsize,
}

struct Queued<'a>(&'a AtomicUsize);

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Capacity {
    pub fn new() -> Self {
        Self { places: Mutex::new((0, Arc::new(Semaphore::new(0)))), queued: AtomicUsize::new(0) }
    }

    fn places(&self, max: usize) -> Arc<Semaphore> {
        let mut places = self.places.lock();
        if places.0 != max {
            *places = (max, Arc::new(Semaphore::new(max)));
        }
        Arc::clone(&places.1)
    }

    pub fn free_place(&self, max: usize) -> Option<OwnedSemaphorePermit> {
        self.places(max).try_acquire_owned().ok()
    }

    /// First come, first served. `None` if the queue is full.
    pub async fn queue(&self, max: usize, max_queue: usize) -> Option<OwnedSemaphorePermit> {
        let ahead = self.queued.fetch_add(1, Ordering::Relaxed);
        let _queued = Queued(&self.queued);
        if ahead < max_queue { self.places(max).acquire_owned().await.ok() } else { None }
    }

    pub fn queued(&self) -> usize {
        self.queued.load(Ordering::Relaxed)
    }
}
