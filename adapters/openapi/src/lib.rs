//! OpenAPI services as upstreams: Swagger 2.0, and OpenAPI 3.0 to 3.2.
//!
//! `description` reads the documents, `convert` makes a definition and a [`plan::RequestPlan`] of
//! each operation, `request` follows that plan for a call, and `response` makes the result.

mod auth;
mod client;
mod conformance;
mod connection;
mod convert;
mod description;
mod load;
mod media;
mod plan;
mod prose;
mod request;
mod response;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use description::DocumentSource;
use toolgate_adapter::{Adapter, Connection, Offer, UpstreamError, async_trait};
use toolgate_config::{OpenApi, Spec};
use toolgate_core::Secrets;
use toolgate_oauth::Accounts;

#[derive(Clone)]
pub struct OpenApiAdapter {
    namespace: String,
    api: Arc<OpenApi>,
    start_timeout: Duration,
    secrets: Secrets,
    accounts: Accounts,
}

impl OpenApiAdapter {
    pub fn new(
        namespace: &str,
        api: Arc<OpenApi>,
        start_timeout: Duration,
        secrets: Secrets,
        accounts: Accounts,
    ) -> Self {
        Self { namespace: namespace.to_owned(), api, start_timeout, secrets, accounts }
    }
}

#[async_trait]
impl Adapter for OpenApiAdapter {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        Ok(Arc::new(connection::OpenApiConnection::new(self.clone())))
    }
}

/// The tools that a description converts to.
pub struct Inspection {
    pub offer: Offer,
    /// The names of the tools that are skipped because no credential is configured for them.
    pub lacking_credentials: Vec<String>,
}

/// Converts a description in a file, without a connection. `None` for one at a URL. Blocks.
pub fn inspect(api: &OpenApi) -> Option<Result<Inspection, String>> {
    if !matches!(api.spec, Spec::File(_)) {
        return None;
    }
    // Nothing is fetched for a file.
    let (fetches, _) = tokio::sync::mpsc::channel(1);
    let source = DocumentSource::new(api, fetches).map_err(convert::LoadError::Unreadable);
    let converted = source.and_then(|source| convert::convert(api, &source));
    Some(converted.map(|conversion| conversion.inspection).map_err(|error| error.to_string()))
}
