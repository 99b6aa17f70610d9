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
use toolgate_wire::{Abilities, Era, Version};

use crate::handshake::Agreement;
use crate::peer::Peer;
use crate::transport::Transport;

pub const LISTEN: &str = "subscriptions/listen";
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// How long a server is given to confirm a subscription.
const CONFIRMATION: Duration = Duration::from_secs(2);
/// A server that wants to ask on its own stream must find it open. Some send no head until they have an event.
const STREAM_OPENING: Duration = Duration::from_millis(100);

/// For changes of its lists and, on a legacy session's stream, for all that belongs to no call.
pub async fn of_lists(peer: &Arc<Peer>, agreement: &Agreement) -> Option<AbortOnDropHandle<()>> {
    let filter = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true });
    let (is_needed, patience) = match (agreement.version.era(), &peer.transport) {
        (Era::Modern, _) => (agreement.announces_changes, Duration::ZERO),
        (Era::Legacy, Transport::Http(_)) => (
            agreement.announces_changes
                || agreement.takes_subscriptions
                || peer.context.declared.has_any(Abilities::QUESTIONS),
            STREAM_OPENING,
        ),
        (Era::Legacy, _) => (false, Duration::ZERO),
    };
    if is_needed {
        Some(start(peer, agreement.version, filter.to_string(), patience).await)
    } else {
        None
    }
}

/// The resources that a connection is subscribed to.
#[derive(Default)]
pub struct Watched {
    uris: BTreeSet<String>,
    stream: Option<AbortOnDropHandle<()>>,
}

impl Watched {
    pub async fn set(&mut self, peer: &Arc<Peer>, version: Version, uris: BTreeSet<String>) {
        if uris == self.uris {
            return;
        }
        if version.era() == Era::Legacy {
            let new = uris.difference(&self.uris).map(|uri| ("resources/subscribe", uri));
            for (method, uri) in
                new.chain(self.uris.difference(&uris).map(|uri| ("resources/unsubscribe", uri)))
            {
                let _ = timeout(
                    CONFIRMATION,
                    peer.ask(
                        method,
                        Some(version),
                        ObjectWriter::default().string("uri", uri).clone(),
                    ),
                )
                .await;
            }
        } else if uris.is_empty() {
            self.stream = None;
        } else {
            // The old stream lasts until the new one is confirmed, so that no update falls between them.
            self.stream = Some(
                start(
                    peer,
                    version,
                    json!({ "resourceSubscriptions": uris }).to_string(),
                    CONFIRMATION,
                )
                .await,
            );
        }
        self.uris = uris;
    }
}

async fn start(
    peer: &Arc<Peer>,
    version: Version,
    filter: String,
    patience: Duration,
) -> AbortOnDropHandle<()> {
    let acknowledged = peer.context.acknowledged.notified();
    let keeping = AbortOnDropHandle::new(tokio::spawn(keep(Arc::clone(peer), version, filter)));
    let _ = timeout(patience, acknowledged).await;
    keeping
}

async fn keep(peer: Arc<Peer>, version: Version, filter: String) {
    let (mut pause, mut events) = (FIRST_PAUSE, Decoder::new(peer.context.max_message_bytes));
    while !peer.context.is_lost() {
        let opened = Instant::now();
        let is_worth_another = match &peer.transport {
            Transport::Http(http) if version.era() == Era::Legacy => http.listen(&mut events).await,
            _ => {
                let outcome = peer
                    .ask(
                        LISTEN,
                        Some(version),
                        ObjectWriter::default().raw("notifications", &filter).clone(),
                    )
                    .await;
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
        // A stream that ends at once says nothing. One that had lasted may have ended in a restart.
        if has_lasted {
            peer.context.announce_change();
        }
        pause = MAX_PAUSE.min(pause * 2);
    }
}
