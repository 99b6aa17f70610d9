//! Who wants to hear of changes to an upstream's resources. It is subscribed once for all of them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolgate_adapter::{Connection, Progress};
use toolgate_wire::Abilities;

type Listener = (Progress, Abilities);

#[derive(Default)]
pub struct Watches {
    /// By the upstream's own URI. The engine's cap on watches bounds it.
    listeners: Arc<Mutex<HashMap<String, Vec<Listener>>>>,
    turn: tokio::sync::Mutex<()>,
    shrunk: Notify,
}

/// Listens for as long as it lasts.
pub struct Watch<'a> {
    watches: &'a Watches,
    uri: &'a str,
    listener: &'a Progress,
}

impl Watches {
    pub fn add<'a>(
        &'a self,
        uri: &'a str,
        listener: &'a Progress,
        abilities: Abilities,
    ) -> Watch<'a> {
        self.listeners
            .lock()
            .entry(uri.to_owned())
            .or_default()
            .push((Arc::clone(listener), abilities));
        Watch { watches: self, uri, listener }
    }

    /// Subscribes `connection` to what is wanted now, and to nothing else.
    pub async fn apply(&self, connection: &dyn Connection) {
        let _turn = self.turn.lock().await;
        let listeners = Arc::clone(&self.listeners);
        let wanted = listeners
            .lock()
            .iter()
            .flat_map(|(uri, all)| all.iter().map(|(_, abilities)| (uri.clone(), *abilities)))
            .collect();
        let updated = move |uri: &str| {
            listeners.lock().get(uri).into_iter().flatten().for_each(|(listener, _)| listener(uri))
        };
        connection.subscribe(wanted, Arc::new(updated)).await;
    }

    /// Keeps a new connection subscribed. Never returns.
    pub async fn follow(&self, connection: &dyn Connection) -> std::convert::Infallible {
        loop {
            self.apply(connection).await;
            self.shrunk.notified().await;
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut all = self.watches.listeners.lock();
        if let Some(listeners) = all.get_mut(self.uri) {
            listeners.retain(|(other, _)| !Arc::ptr_eq(other, self.listener));
            if listeners.is_empty() {
                all.remove(self.uri);
            }
            self.watches.shrunk.notify_one();
        }
    }
}
