//! Asks an upstream what it offers.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::timeout;
use toolgate_adapter::{Connection, ConnectionEvent, Delegation, Offer, UpstreamError};
use toolgate_catalog::{Finding, Listing, Pins, pinned_tools};
use toolgate_config::{Namespace, OwnPath};
use toolgate_core::Event;

const MAX_LISTINGS_IN_A_ROW: usize = 3;
const MAX_RECORDED_FINDINGS: usize = 50;

pub async fn fetch_listing(
    connection: &dyn Connection,
    namespace: &Arc<Namespace>,
) -> Result<Listing, UpstreamError> {
    fetch_listing_of(None, connection, namespace).await
}

/// [`fetch_listing`], over a connection that may be one `owner`'s own.
pub async fn fetch_listing_of(
    owner: Option<&Delegation>,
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
    let paths = owner.map(|owner| owner.settings.own_paths(&owner.principal)).unwrap_or_default();
    let read = move || {
        // Servers write the folders that they were given into their descriptions.
        for definition in offer.tools.iter_mut().chain(offer.prompts.iter_mut().flatten()) {
            for OwnPath { of_caller, of_gateway } in &paths {
                *definition = definition.replace(of_caller, of_gateway);
            }
        }
        read_offer(offer, &namespace)
    };
    spawn_blocking(read).await.map_err(interrupted)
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
