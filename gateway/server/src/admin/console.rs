//! The console's files, which are compiled in.

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderName, HeaderValue, StatusCode};

use crate::http::reply::{self, Response};

/// With no Trusted Types policy allowed, no string can become markup, even by a mistake in the console.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),*) => { [$((concat!("/console/", $name), include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "api.js",
    "approvals.js",
    "call.js",
    "calls.js",
    "chart.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "main.js",
    "overview.js",
    "parts.js",
    "policy.js",
    "run.js",
    "signin.js",
    "style.css",
    "tools.js",
    "uncertain.js"
];

pub fn page(status: StatusCode) -> Response {
    reply::typed(status, "text/html; charset=utf-8", include_str!("../../console/index.html"))
}

pub fn file(path: &str) -> Option<Response> {
    let (_, text) = FILES.iter().find(|(own, _)| *own == path)?;
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Some(reply::typed(StatusCode::OK, media_type, *text))
}

pub fn safety_headers() -> [(HeaderName, HeaderValue); 4] {
    [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ]
    .map(|(name, value)| (name, HeaderValue::from_static(value)))
}
