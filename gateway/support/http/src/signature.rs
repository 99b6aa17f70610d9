//! Requests that a service can tell for the gateway's own, signed as
//! [Standard Webhooks](https://www.standardwebhooks.com) specifies.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use toolgate_config::{HttpEndpoint, SigningSecret};

use crate::{OutgoingRequest, post};

/// A POST of JSON with the headers of `endpoint`, which is signed if there is a `secret`. Each try
/// of one message has the same `id`, by which the receiver drops repeats. It must suit a header.
pub fn signed_post(
    endpoint: &HttpEndpoint,
    id: &str,
    body: String,
    secret: Option<&SigningSecret>,
) -> OutgoingRequest {
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let signature = secret.map(|secret| signature(secret.key(), id, seconds, &body));
    let mut request = post("application/json", body);
    request.headers_mut().extend(endpoint.headers.clone());
    let headers = [
        ("webhook-id", Some(id.to_owned())),
        ("webhook-timestamp", Some(seconds.to_string())),
        ("webhook-signature", signature),
    ];
    for (name, value) in headers {
        if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
            request.headers_mut().insert(name, value);
        }
    }
    request
}

fn signature(key: &[u8], id: &str, seconds: u64, body: &str) -> String {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    context.update(format!("{id}.{seconds}.").as_bytes());
    context.update(body.as_bytes());
    format!("v1,{}", STANDARD.encode(context.sign()))
}
