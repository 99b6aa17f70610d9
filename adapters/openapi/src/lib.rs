//! OpenAPI services as upstreams: Swagger 2.0, and OpenAPI 3.0 to 3.2.
//!
//! `description` reads the documents, `convert` makes a definition and a [`plan::Plan`] of each
//! operation, `request` follows that plan for a call, and `response` makes the result.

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

use description::Source;
use toolgate_adapter::{Adapter, Connection, Offer, UpstreamError, async_trait};
use toolgate_config::{OpenApi, Spec};
use toolgate_core::Secrets;

#[derive(Clone)]
pub struct OpenApiAdapter {
    api: Arc<OpenApi>,
    start_timeout: Duration,
    secrets: Secrets,
}

impl OpenApiAdapter {
    pub fn new(api: Arc<OpenApi>, start_timeout: Duration, secrets: Secrets) -> Self {
        Self { api, start_timeout, secrets }
    }
}

#[async_trait]
impl Adapter for OpenApiAdapter {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        Ok(Arc::new(connection::Service::new(self.clone())))
    }
}

pub struct Inspection {
    pub offer: Offer,
    /// Those of the skipped tools that the configuration is to blame for.
    pub lacking_credentials: Vec<String>,
}

/// What a description in a file comes to. `None` for one at a URL. Blocks.
pub fn inspect(api: &OpenApi) -> Option<Result<Inspection, String>> {
    matches!(api.spec, Spec::File(_)).then(|| {
        let source = Source::new(api, tokio::sync::mpsc::channel(1).0)
            .map_err(convert::LoadError::Unreadable);
        let converted = source.and_then(|source| convert::convert(api, &source));
        converted.map(|conversion| conversion.inspection).map_err(|error| error.to_string())
    })
}
