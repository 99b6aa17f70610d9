//! Asks an upstream what it offers.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::timeout;
use toolgate_adapter::{Connection, ConnectionEvent, Offer, UpstreamError};
use toolgate_catalog::{Finding, Listing, Pins, pinned_tools};
use toolgate_config::Namespace;
use toolgate_core::Event;

const MAX_LISTINGS_IN_A_ROW: usize = 3;
const MAX_RECORDED_FINDINGS: usize = 50;

pub async fn fetch_listing(
    connection: &dyn Connection,
    namespace: &Arc<Namespace>,
) -> Result<Listing, UpstreamError> {
    let mut offer = connection.list().await?;
    // Some servers add tools right after their handshake, and say so while they are being listed.
    for _ in 1..MAX_LISTINGS_IN_A_ROW {
        match timeout(Duration::ZERO, connection.next_event()).await {
            Ok(ConnectionEvent::Changed) => offer = connection.list().await?,
            Ok(ConnectionEvent::Lost(cause)) => return Err(cause),
            Err(_) => break,
        }
    }
    let namespace = Arc::clone(namespace);
    spawn_blocking(move || read_offer(offer, &namespace)).await.map_err(interrupted)
}

/// Hashes every definition, so it blocks.
pub fn read_offer(offer: Offer, namespace: &Namespace) -> Listing {
    let Offer { tools, prompts, instructions, resources, skipped, warnings } = offer;
    Listing::new(namespace, tools, prompts.map_err(|error| error.message), instructions)
        .with_omissions(namespace, skipped, warnings)
        .with_resources(namespace, resources)
}

pub fn interrupted(error: JoinError) -> UpstreamError {
    UpstreamError::unavailable(format!("its tools could not be read: {error}"))
}

/// The ledger's record of a namespace's first pins, and of the scan's warnings about them.
pub fn pinned_event(namespace: &str, pins: &Pins, warnings: &[(String, Finding)]) -> Event {
    let warnings = warnings
        .iter()
        .take(MAX_RECORDED_FINDINGS)
        .map(|(name, finding)| format!("{name}: {finding}"));
    let detail = json!({
        "namespace": namespace,
        "tools": pinned_tools(pins).count(),
        "warnings": Vec::from_iter(warnings),
    });
    Event::now("pinned", detail)
}
