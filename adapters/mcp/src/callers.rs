//! The calls in flight on one connection, so that what a server says in passing reaches the right caller.
//!
//! A legacy server's questions and log messages name no call. One that comes on a call's own stream
//! is that call's. Any other is delivered only if all the calls that it could belong to are one client's.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolgate_adapter::{Progress, Relay};

/// How long a server may still be at work on a call that was given up on.
const AFTERLIFE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Caller {
    pub progress: Option<Progress>,
    pub relay: Relay,
}

pub enum Unclear {
    NoCall,
    SeveralClients,
}

#[derive(Default)]
pub struct Callers(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// By request id. The engine's cap on calls in flight bounds it.
    running: BTreeMap<u64, Caller>,
    /// When each principal last left a call unanswered.
    abandoned: HashMap<Arc<str>, Instant>,
}

/// Lasts as long as the request.
pub struct Attending<'a>(&'a Callers, u64);

impl Callers {
    pub fn attend(&self, id: u64, progress: Option<Progress>, relay: Relay) -> Attending<'_> {
        self.0.lock().running.insert(id, Caller { progress, relay });
        Attending(self, id)
    }

    /// `stream` is the request on whose stream the message came.
    pub fn find(&self, stream: Option<u64>) -> Result<Caller, Unclear> {
        let Inner { running, abandoned } = &*self.0.lock();
        let found = stream.map_or(running.values().next_back(), |id| running.get(&id));
        let found @ Caller { relay: Relay { principal, client, .. }, .. } =
            found.ok_or(Unclear::NoCall)?;
        let is_same = |Caller { relay, .. }: &Caller| {
            client.is_some() && relay.client == *client && relay.principal == *principal
        };
        let is_clear = stream.is_some()
            || ((running.len() == 1 || running.values().all(is_same))
                && abandoned
                    .iter()
                    .all(|(owner, at)| owner == principal || at.elapsed() >= AFTERLIFE));
        is_clear.then(|| found.clone()).ok_or(Unclear::SeveralClients)
    }
}

impl Attending<'_> {
    /// The server is done with the request.
    pub fn finish(self) {
        self.0.0.lock().running.remove(&self.1);
    }
}

impl Drop for Attending<'_> {
    fn drop(&mut self) {
        let Inner { running, abandoned } = &mut *self.0.0.lock();
        if let Some(caller) = running.remove(&self.1) {
            abandoned.retain(|_, at| at.elapsed() < AFTERLIFE);
            abandoned.insert(caller.relay.principal, Instant::now());
        }
    }
}
