//! Asks upstreams for their tools, without serving them.

use std::sync::Arc;

use toolgate_adapter::{Adapter, UpstreamError};
use toolgate_catalog::Listing;
use toolgate_config::{Config, Namespace};
use toolgate_engine::{fetch_listing, may_start};
use toolgate_ops::Survey;

use crate::error::Error;
use crate::{adapters, process};

/// Starts the `wanted` namespaces all at once, except blocked ones.
pub fn survey(config: &Config, wanted: impl Fn(&Namespace) -> bool) -> Result<Survey<'_>, Error> {
    let mut namespaces = Vec::from_iter(&config.namespaces);
    namespaces.retain(|namespace| may_start(namespace) && wanted(namespace));
    process::with_accounts(config, namespaces.iter().copied(), async |accounts, mut signals| {
        let mut running = Vec::new();
        for &namespace in &namespaces {
            let adapter = adapters::for_namespace(namespace, &config.secrets, accounts);
            let adapter = adapter.map_err(UpstreamError::unavailable);
            running.push((&**namespace, tokio::spawn(list(adapter, Arc::clone(namespace)))));
        }
        let mut survey = Survey::new();
        for (namespace, task) in running {
            let listing = signals.or_interrupted(task).await?.map_err(|_| Error::Interrupted)?;
            let redact = |error: UpstreamError| config.secrets.redact(&error.message).into_owned();
            survey.push((namespace, listing.map_err(redact)));
        }
        Ok(survey)
    })
}

async fn list(
    adapter: Result<Box<dyn Adapter>, UpstreamError>,
    namespace: Arc<Namespace>,
) -> Result<Listing, UpstreamError> {
    let connection = adapter?.connect().await?;
    let listing = fetch_listing(&*connection, &namespace).await;
    connection.close().await;
    listing
}
