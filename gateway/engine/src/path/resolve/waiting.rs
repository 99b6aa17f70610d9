//! Gives the upstreams that could own a name their chance to come up.

use std::time::Duration;

use tokio::time::timeout;
use toolgate_config::SEPARATOR;

use super::Outage;
use super::lookup::Lookup;
use crate::call::{Call, Origin};
use crate::engine::Engine;
use crate::upstream::still_starting;

/// Waits until each possible owner of the tool has been tried, or one of several has listed it.
pub async fn for_tool(call: &Call<'_>, lookup: &Lookup, patience: Duration) -> Vec<Outage> {
    let snapshot = &lookup.snapshot;
    let name = snapshot.full_name(&call.endpoint, &call.name);
    // All but a client use the canonical name, which begins with the namespace's.
    let named_owner = match (&call.origin, name.split_once(SEPARATOR)) {
        (Origin::Client, _) | (_, None) => None,
        (_, Some((namespace, _))) => snapshot.config.index_of(namespace),
    };
    let owners = named_owner.map_or_else(|| possible_owners(lookup, &name), |owner| vec![owner]);

    let mut outages = Vec::new();
    let try_all = async {
        for &namespace in &owners {
            let Some(upstream) = snapshot.upstreams.get(namespace) else { continue };
            let live = timeout(patience, upstream.live()).await;
            if let Err(cause) = live.unwrap_or_else(|_| Err(still_starting())) {
                outages.push(Outage { namespace, cause });
            }
        }
    };
    tokio::select! {
        () = until_listed(call.engine, &name), if owners.len() != 1 => {}
        () = try_all => {}
    }
    outages
}

async fn until_listed(engine: &Engine, name: &str) {
    let mut changes = engine.changes();
    while engine.snapshot().catalog.tool(name).is_none() {
        // The engine holds the sender, so this cannot fail.
        let _ = changes.changed().await;
    }
}

/// The indexes of the namespaces that have, or may have, a tool of this name.
fn possible_owners(lookup: &Lookup, name: &str) -> Vec<usize> {
    let catalog = &lookup.pass.catalog;
    let namespaces = &lookup.pass.config.namespaces;
    let known = catalog.tool(name).map(|tool| tool.namespace);
    let known = known.or_else(|| catalog.withheld_as(name).map(|tool| tool.namespace));
    let by_prefix = || namespaces.iter().position(|namespace| namespace.is_prefix_of(name));
    let mut owners = match lookup.only.or(known).or_else(by_prefix) {
        Some(owner) => vec![owner],
        None => (0..)
            .zip(namespaces)
            .filter(|(_, namespace)| namespace.prefix.is_empty())
            .map(|(index, _)| index)
            .collect(),
    };
    // A name that was never pinned is no reason to start a server.
    let sleeps = |index: usize| {
        let upstream = lookup.snapshot.upstreams.get(index);
        upstream.is_some_and(|own| own.is_idle() && catalog.is_pinned(&own.namespace.name))
    };
    owners.retain(|index| known == Some(*index) || !sleeps(*index));
    owners
}

/// Waits for the `owner` of a prompt, URI or task or, where it has none yet, for all upstreams
/// that are starting.
pub async fn for_subject(lookup: &Lookup, owner: Option<usize>) -> Vec<Outage> {
    let upstream = owner.and_then(|index| lookup.snapshot.upstreams.get(index));
    let (Some(namespace), Some(upstream)) = (owner, upstream) else {
        lookup.snapshot.starting_attempts().await;
        return Vec::new();
    };
    match upstream.live().await {
        Ok(_) => Vec::new(),
        Err(cause) => vec![Outage { namespace, cause }],
    }
}
