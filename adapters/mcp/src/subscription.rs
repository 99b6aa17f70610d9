//! Keeps open whatever a server needs in order to speak between calls.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use toolgate_adapter::SendOutcome;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::sse::Decoder;
use toolgate_wire::{ClientCapabilities, Era, Version};

use crate::handshake::Agreement;
use crate::peer::Peer;
use crate::transport::Transport;

pub const LISTEN: &str = "subscriptions/listen";
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long a server is given to confirm a subscription.
const CONFIRMATION: Duration = Duration::from_secs(2);
/// How long a legacy session's stream is awaited. A server that wants to ask on it must find it
/// open, and some send no head until they have an event.
const STREAM_OPENING: Duration = Duration::from_millis(100);

/// Listens for changes of the server's lists and, on a legacy session's stream, for all that
/// belongs to no call. `None` if that takes no stream.
pub async fn of_lists(peer: &Arc<Peer>, agreement: &Agreement) -> Option<AbortOnDropHandle<()>> {
    let wants_session_stream = agreement.announces_changes
        || agreement.takes_subscriptions
        || peer.context.declared.has_any(ClientCapabilities::QUESTIONS);
    let wait = match (agreement.version.era(), &peer.transport) {
        (Era::Modern, _) if agreement.announces_changes => Duration::ZERO,
        (Era::Legacy, Transport::Http(_)) if wants_session_stream => STREAM_OPENING,
        _ => return None,
    };
    let filter = json!({
        "toolsListChanged": true,
        "promptsListChanged": true,
        "resourcesListChanged": true,
    });
    Some(start(peer, agreement.version, filter.to_string(), wait).await)
}

/// The resources that a connection is subscribed to.
#[derive(Default)]
pub struct ResourceSubscriptions {
    uris: BTreeSet<String>,
    stream: Option<AbortOnDropHandle<()>>,
}

impl ResourceSubscriptions {
    pub async fn set(&mut self, peer: &Arc<Peer>, version: Version, uris: BTreeSet<String>) {
        if uris == self.uris {
            return;
        }
        if version.era() == Era::Legacy {
            let added = uris.difference(&self.uris).map(|uri| ("resources/subscribe", uri));
            let removed = self.uris.difference(&uris).map(|uri| ("resources/unsubscribe", uri));
            for (method, uri) in added.chain(removed) {
                let params = ObjectWriter::default().string("uri", uri).clone();
                let _ = timeout(CONFIRMATION, peer.ask(method, Some(version), params)).await;
            }
        } else if uris.is_empty() {
            self.stream = None;
        } else {
            // The old stream lasts until the new one is confirmed, so that no update is missed.
            let filter = json!({ "resourceSubscriptions": uris }).to_string();
            self.stream = Some(start(peer, version, filter, CONFIRMATION).await);
        }
        self.uris = uris;
    }
}

/// Opens a stream in a task of its own, and waits up to `wait` for the server to confirm it.
async fn start(
    peer: &Arc<Peer>,
    version: Version,
    filter: String,
    wait: Duration,
) -> AbortOnDropHandle<()> {
    let acknowledged = peer.context.acknowledged.notified();
    let keeping =
        AbortOnDropHandle::new(tokio::spawn(keep_open(Arc::clone(peer), version, filter)));
    let _ = timeout(wait, acknowledged).await;
    keeping
}

/// Opens the stream again whenever it ends, with a growing pause, unless the server refuses it.
async fn keep_open(peer: Arc<Peer>, version: Version, filter: String) {
    let mut pause = FIRST_PAUSE;
    let mut events = Decoder::new(peer.context.max_message_bytes);
    while !peer.context.is_lost() {
        let opened = Instant::now();
        let is_worth_another = match &peer.transport {
            Transport::Http(http) if version.era() == Era::Legacy => http.listen(&mut events).await,
            _ => {
                let params = ObjectWriter::default().raw("notifications", &filter).clone();
                let outcome = peer.ask(LISTEN, Some(version), params).await;
                !matches!(outcome, SendOutcome::Answered(Err(_)) | SendOutcome::Refused(_))
            }
        };
        if !is_worth_another {
            return;
        }
        let has_lasted = opened.elapsed() >= MAX_PAUSE;
        if has_lasted {
            pause = FIRST_PAUSE;
        }
        sleep(pause).await;
        // A stream that had lasted may have ended in a restart. One that ends at once says nothing.
        if has_lasted {
            peer.context.announce_change();
        }
        pause = MAX_PAUSE.min(pause * 2);
    }
}
