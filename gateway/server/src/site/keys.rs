//! The keys that check the tokens which the gateway signs for upstreams.

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use serde_json::Value;

use super::SharedSite;
use super::page::PageError;

pub fn routes() -> Router<SharedSite> {
    Router::new().route("/.well-known/jwks.json", get(key_set))
}

async fn key_set(State(site): State<SharedSite>) -> Result<Json<Value>, PageError> {
    let keys = toolgate_oauth::published_keys(&site.config().gateway.stores.encryption_keys);
    keys.map(Json).map_err(|error| PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
