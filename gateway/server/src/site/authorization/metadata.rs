//! The authorization server's metadata (RFC 8414).
//!
//! With a path in `public_url`, clients look for it in three places. Two have that path at their
//! end, outside what a proxy may pass on. The third is OpenID's, under the path itself. So the
//! document is also served in OpenID's form, although the gateway issues no ID tokens.

use axum::Json;
use axum::extract::State;
use http::StatusCode;
use http::request::Parts;
use serde_json::{Value, json};

use super::{AUTHORIZE, REGISTER, REVOKE, TOKEN, settings_of};
use crate::site::SharedSite;
use crate::site::page::PageError;

const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

pub async fn oauth(State(site): State<SharedSite>, head: Parts) -> Result<Json<Value>, PageError> {
    let visit = site.visit(&head);
    let settings = settings_of(&visit.config)?;
    // Another path at the end would name another issuer.
    let public_url = visit.config.gateway.network.public_url.as_ref();
    let own_path = public_url.map_or("", |url| url.path().trim_matches('/'));
    let asked_path = head.uri.path().splitn(4, '/').nth(3);
    if asked_path.is_some_and(|path| path.trim_end_matches('/') != own_path) {
        return Err(PageError::new(StatusCode::NOT_FOUND, "There is no such issuer."));
    }
    let base = &visit.base;
    Ok(Json(json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}{AUTHORIZE}"),
        "token_endpoint": format!("{base}{TOKEN}"),
        "registration_endpoint": format!("{base}{REGISTER}"),
        "revocation_endpoint": format!("{base}{REVOKE}"),
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "authorization_response_iss_parameter_supported": true,
        "client_id_metadata_document_supported": settings.clients.takes_metadata_documents,
    })))
}

/// The TypeScript clients discard this form if it lacks the members that OpenID requires.
pub async fn open_id(
    State(site): State<SharedSite>,
    head: Parts,
) -> Result<Json<Value>, PageError> {
    let keys_url = format!("{}/.well-known/jwks.json", site.visit(&head).base);
    let Json(mut document) = oauth(State(site), head).await?;
    if let Some(members) = document.as_object_mut() {
        members.insert("jwks_uri".into(), keys_url.into());
        members.insert("subject_types_supported".into(), json!(["public"]));
        members.insert("id_token_signing_alg_values_supported".into(), json!([]));
    }
    Ok(Json(document))
}
