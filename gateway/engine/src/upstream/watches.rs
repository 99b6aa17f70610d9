//! Who wants to hear of changes to an upstream's resources. It is subscribed once for all of them.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use toolgate_adapter::{Connection, Progress};
use toolgate_wire::ClientCapabilities;

struct Listener {
    notify: Progress,
    abilities: ClientCapabilities,
}

#[derive(Default)]
pub struct Watches {
    /// By the upstream's own URI. The engine's cap on watches bounds it.
    listeners: Arc<Mutex<HashMap<String, Vec<Listener>>>>,
    /// Held while subscribing, so that an older set of URIs cannot overtake a newer one.
    subscribing: tokio::sync::Mutex<()>,
    /// Told when a listener has gone.
    shrunk: Notify,
}

/// One listener's subscription. Dropping it unsubscribes.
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
        abilities: ClientCapabilities,
    ) -> Watch<'a> {
        let entry = Listener { notify: Arc::clone(listener), abilities };
        self.listeners.lock().entry(uri.to_owned()).or_default().push(entry);
        Watch { watches: self, uri, listener }
    }

    /// Subscribes `connection` to what is wanted now, and to nothing else.
    pub async fn apply(&self, connection: &dyn Connection) {
        let _subscribing = self.subscribing.lock().await;
        let listeners = Arc::clone(&self.listeners);
        let wanted = listeners
            .lock()
            .iter()
            .flat_map(|(uri, all)| all.iter().map(|one| (uri.clone(), one.abilities)))
            .collect();
        let updated = move |uri: &str| {
            for listener in listeners.lock().get(uri).into_iter().flatten() {
                (listener.notify)(uri);
            }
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
            listeners.retain(|other| !Arc::ptr_eq(&other.notify, self.listener));
            if listeners.is_empty() {
                all.remove(self.uri);
            }
            self.watches.shrunk.notify_one();
        }
    }
}
