//! What a server's `WWW-Authenticate` says about bearer tokens.

use std::time::Duration;

use http::header::{ACCEPT, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue};
use toolgate_adapter::UpstreamError;
use toolgate_config::HttpEndpoint;
use toolgate_http::{Dialer, MAX_REDIRECTS, NextRequest, OutgoingRequest, Redirect};
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::{Version, headers, meta, rpc};
use url::Url;

use crate::rejected;

const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub struct Challenge {
    /// The URL of the server's resource metadata.
    pub metadata: Option<String>,
    pub scope: Option<String>,
    /// The token was good, but not for this request.
    pub lacks_scope: bool,
}

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let values =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut challenges =
            values.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        let bearer =
            challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let param = |name| {
            let (_, value) =
                bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        Some(Self {
            metadata: param("resource_metadata"),
            scope: param("scope"),
            lacks_scope: param("error").as_deref() == Some("insufficient_scope"),
        })
    }

    /// Sends an MCP server requests without a token, until one draws a challenge.
    pub(crate) async fn provoke(endpoint: &HttpEndpoint) -> Result<Self, UpstreamError> {
        for mut request in probes() {
            request.headers_mut().extend(endpoint.headers.clone());
            let headers = tokio::time::timeout(PROBE_TIMEOUT, send_probe(endpoint, request))
                .await
                .map_err(|_| UpstreamError::unavailable("it gave no answer within 15s"))??;
            if let Some(challenge) = Self::read(&headers) {
                return Ok(challenge);
            }
        }
        Ok(Self::default())
    }
}

/// The headers of the response to a probe, after any redirects within the server's origin.
async fn send_probe(
    endpoint: &HttpEndpoint,
    request: OutgoingRequest,
) -> Result<HeaderMap, UpstreamError> {
    let mut endpoint = endpoint.clone();
    let mut url = Url::parse(&endpoint.url.to_string()).map_err(rejected)?;
    for _ in 0..=MAX_REDIRECTS {
        let dialer = Dialer::new(&endpoint).await?;
        let (head, _) = toolgate_http::once(dialer, request.clone()).await?.0.into_parts();
        match Redirect::read(&url, request.method(), true, &head) {
            Some(Redirect { to, next: NextRequest::Repeat, .. }) if to.origin() == url.origin() => {
                endpoint.url = to.as_str().parse().map_err(rejected)?;
                url = to;
            }
            _ => return Ok(head.headers),
        }
    }
    Err(rejected("its redirects lead in a circle"))
}

/// Some servers let anyone begin a session and want a token only after that, so a listing is tried
/// too, in the form of each era.
fn probes() -> [OutgoingRequest; 3] {
    let hello = ObjectWriter::default()
        .string("protocolVersion", Version::NEWEST_LEGACY.as_str())
        .raw("capabilities", "{}")
        .raw("clientInfo", meta::IMPLEMENTATION)
        .finish();
    let about = ObjectWriter::default()
        .string(meta::PROTOCOL_VERSION, Version::MODERN.as_str())
        .raw(meta::CLIENT_CAPABILITIES, "{}")
        .finish();
    let mut modern = probe("tools/list", &ObjectWriter::default().raw("_meta", &about).finish());
    let version = HeaderValue::from_static(Version::MODERN.as_str());
    modern.headers_mut().insert(headers::PROTOCOL_VERSION, version);
    modern.headers_mut().insert(headers::METHOD, HeaderValue::from_static("tools/list"));
    [probe("initialize", &hello), probe("tools/list", "{}"), modern]
}

fn probe(method: &str, params: &str) -> OutgoingRequest {
    let mut request = toolgate_http::post(headers::JSON, rpc::request(1, method, params));
    let accepted = HeaderValue::from_static("application/json, text/event-stream");
    request.headers_mut().insert(ACCEPT, accepted);
    request
}
