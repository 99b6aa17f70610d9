//! The console's files, which are compiled in.

use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use http::HeaderValue;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::request::Parts;

use super::{SharedAdmin, access};

/// With no Trusted Types policy allowed, no string can become markup, even by a mistake in the
/// console.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SIGN_ON_LINK: &str =
    r#"<a id="sign-on" class="button primary" href="signin" hidden>Sign in with your provider</a>"#;

/// Each file's path on the listener, with its text.
macro_rules! files {
    ($($name:literal),*) => {
        [$((concat!("/console/", $name), include_str!(concat!("../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = &files![
    "actions.js",
    "api.js",
    "approvals.js",
    "bar.js",
    "call.js",
    "calls.js",
    "cards.js",
    "chart.js",
    "colours.css",
    "dom.js",
    "drift.js",
    "format.js",
    "frame.js",
    "grants.js",
    "health.js",
    "icon.svg",
    "live.js",
    "main.js",
    "overview.js",
    "parts.js",
    "policy.js",
    "report.js",
    "router.js",
    "rulings.js",
    "run.js",
    "signin.js",
    "style.css",
    "suspensions.js",
    "tools.js",
    "uncertain.js",
    "values.js"
];

/// The page holds no data and asks for a credential itself, so it is also the body of a refusal.
pub async fn page(State(admin): State<SharedAdmin>, head: Parts) -> Response {
    let has_sign_on = admin.service.engine.snapshot().config.gateway.sign_on.is_some();
    let link = if has_sign_on { SIGN_ON_LINK } else { "" };
    let page = include_str!("../../console/index.html").replace("<!-- sign-on -->", link);
    let mut response = Html(page).into_response();
    if let Err(refusal) = admin.authenticate(&head).await {
        *response.status_mut() = refusal.status;
        response.headers_mut().extend(refusal.headers);
    }
    response
}

/// These need no credential, as a browser sends none for them.
pub async fn file(admin: State<SharedAdmin>, head: Parts) -> Response {
    let Some((path, text)) = FILES.iter().find(|(path, _)| *path == head.uri.path()) else {
        return access::no_such_route(admin, head).await.into_response();
    };
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    ([(CONTENT_TYPE, media_type)], *text).into_response()
}

/// The pages of sign-on have a policy of their own, which stays.
pub async fn add_safety_headers(mut response: Response) -> Response {
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    for (name, text) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(text));
    }
    response
}
