//! An upstream's cap on running calls, and the queue of those that wait for a place. Each is sized
//! as it is used, since a reload changes them without restarting the upstream.

use toolgate_config::Namespace;
use toolgate_core::{Holder, Pool, Share};

pub struct Capacity {
    running: Pool,
    queued: Pool,
}

impl Capacity {
    pub fn new() -> Self {
        Self { running: Pool::new(0), queued: Pool::new(0) }
    }

    /// `None` if `max_in_flight` calls are running, or `holder` has its share of those.
    pub fn try_take(&self, namespace: &Namespace, holder: &Holder) -> Option<Share> {
        self.running.resize(namespace.max_in_flight);
        self.running.try_take(holder, 1)
    }

    /// Waits for a place. `None` if the queue is full, or `holder` has its share of that.
    pub async fn queue(&self, namespace: &Namespace, holder: &Holder) -> Option<Share> {
        self.queued.resize(namespace.max_queue);
        let _place_in_queue = self.queued.try_take(holder, 1)?;
        Some(self.running.take(holder, 1).await)
    }

    pub fn queued(&self) -> usize {
        self.queued.in_use()
    }
}
