//! The calls in flight on one connection, so that what a server says in passing reaches the right
//! caller.
//!
//! A legacy server's questions and log messages name no call. One that comes on a call's own stream
//! is that call's. Any other is delivered only if all the calls that it could belong to are one
//! client's, counting those that were lately given up on.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::{Progress, Relay};

/// How long a server may still be at work on a call that was given up on.
const ABANDONED_GRACE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct RunningCall {
    pub progress: Option<Progress>,
    pub relay: Relay,
}

/// Why a message has nobody to go to.
pub enum NoCaller {
    NoCall,
    SeveralClients,
}

#[derive(Default)]
pub struct Callers(Mutex<Inner>, pub crate::roots::Roots);

#[derive(Default)]
struct Inner {
    /// By request id. The engine's cap on calls in flight bounds it.
    running: BTreeMap<u64, RunningCall>,
    /// When each principal last left a call unanswered.
    abandoned: HashMap<Arc<str>, Instant>,
}

/// A call's entry among the callers. Dropped without [`Self::finish`], it counts as abandoned.
pub struct Registration<'a> {
    callers: &'a Callers,
    id: u64,
}

impl Callers {
    pub fn register(&self, id: u64, progress: Option<Progress>, relay: Relay) -> Registration<'_> {
        self.0.lock().running.insert(id, RunningCall { progress, relay });
        Registration { callers: self, id }
    }

    /// The caller that a message is for. `stream` is the request on whose stream it came.
    pub fn find(&self, stream: Option<u64>) -> Result<RunningCall, NoCaller> {
        let Inner { running, abandoned } = &*self.0.lock();
        if let Some(id) = stream {
            return running.get(&id).cloned().ok_or(NoCaller::NoCall);
        }
        let latest = running.values().next_back().ok_or(NoCaller::NoCall)?;
        let Relay { principal, client, .. } = &latest.relay;
        let is_same_client = |RunningCall { relay, .. }: &RunningCall| {
            client.is_some() && relay.client == *client && relay.principal == *principal
        };
        let is_one_client = running.len() == 1 || running.values().all(is_same_client);
        let may_be_for_abandoned = abandoned
            .iter()
            .any(|(owner, at)| owner != principal && at.elapsed() < ABANDONED_GRACE);
        if is_one_client && !may_be_for_abandoned {
            Ok(latest.clone())
        } else {
            Err(NoCaller::SeveralClients)
        }
    }
}

impl Registration<'_> {
    /// The server is done with the request.
    pub fn finish(self) {
        self.callers.0.lock().running.remove(&self.id);
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let Inner { running, abandoned } = &mut *self.callers.0.lock();
        if let Some(caller) = running.remove(&self.id) {
            abandoned.retain(|_, at| at.elapsed() < ABANDONED_GRACE);
            abandoned.insert(caller.relay.principal, Instant::now());
        }
    }
}
