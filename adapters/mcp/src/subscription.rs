//! Keeps open whatever a server needs in order to announce changes between calls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use toolgate_adapter::Outcome;
use toolgate_wire::Era;
use toolgate_wire::json::ObjectWriter;

use crate::handshake::Agreement;
use crate::peer::Peer;
use crate::transport::Transport;

pub const LISTEN: &str = "subscriptions/listen";
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);

pub async fn keep(peer: Arc<Peer>, agreement: Agreement) {
    let mut pause = FIRST_PAUSE;
    while agreement.announces_changes && !peer.context.is_lost() {
        let opened = Instant::now();
        if !listen(&peer, &agreement).await {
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

/// Returns when the stream ends, and says whether another is worth opening.
async fn listen(peer: &Peer, agreement: &Agreement) -> bool {
    match (agreement.version.era(), &peer.transport) {
        (Era::Legacy, Transport::Stdio(_) | Transport::Sse(_)) => false,
        (Era::Legacy, Transport::Http(http)) => http.listen().await,
        (Era::Modern, _) => {
            let mut params = ObjectWriter::default();
            params.raw("notifications", r#"{"toolsListChanged":true,"promptsListChanged":true}"#);
            let outcome = peer.ask(LISTEN, Some(agreement.version), params).await;
            !matches!(outcome, Outcome::Answered(Err(_)) | Outcome::Refused(_))
        }
    }
}
