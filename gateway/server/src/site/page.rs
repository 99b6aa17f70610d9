//! A page of HTML, and an error as one.

use std::sync::LazyLock;
use std::time::SystemTime;

use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, LOCATION, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use http::{HeaderValue, StatusCode};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use toolgate_core::Digest;
use toolgate_store::StoreError;

use crate::http::body::BodyError;

/// It is part of each page, so that a page needs to know no address, and is allowed by its hash.
const STYLE: &str = concat!(include_str!("../../console/colours.css"), include_str!("style.css"));

static POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = STANDARD.encode(Digest::of(STYLE).0);
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub struct Page {
    title: String,
    body: Markup,
    status: StatusCode,
    forms_may_leave: bool,
}

impl Page {
    /// The title is also the page's heading.
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), body, status: StatusCode::OK, forms_may_leave: false }
    }

    pub fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// Lets the answer to a form redirect to another origin. Browsers hold each further redirect
    /// to `form-action` too, and where a provider sends them next is not known, so none is named.
    pub fn forms_may_leave(self) -> Self {
        Self { forms_may_leave: true, ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · toolgate" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    main {
                        p.brand { "toolgate" }
                        h1 { (self.title) }
                        (self.body)
                    }
                }
            }
        };
        let forms = if self.forms_may_leave { "" } else { "; form-action 'self'" };
        let policy = [(CONTENT_SECURITY_POLICY, format!("{}{forms}", *POLICY))];
        (self.status, policy, Html(document.into_string())).into_response()
    }
}

pub struct PageError {
    status: StatusCode,
    message: String,
    /// The text and the address of a link that leads on.
    link: Option<(&'static str, String)>,
}

impl PageError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), link: None }
    }

    pub fn link(self, text: &'static str, address: String) -> Self {
        Self { link: Some((text, address)), ..self }
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        let body = html! {
            p.notice.bad role="alert" { (with_code(&self.message)) }
            @if let Some((text, address)) = self.link {
                p { a.button href=(address) { (text) } }
            }
        };
        let title = match self.status {
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::NOT_FOUND => "Not found",
            status if status.is_server_error() => "Something is wrong",
            _ => "That did not work",
        };
        Page::new(title, body).status(self.status).into_response()
    }
}

impl From<StoreError> for PageError {
    /// The cause can name paths and hosts, and the reader may be a stranger.
    fn from(error: StoreError) -> Self {
        tracing::warn!("a page cannot be served: {error}");
        let why = "The gateway cannot use its store just now; its log says why. Try again shortly.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

impl From<BodyError> for PageError {
    fn from(error: BodyError) -> Self {
        Self::new(error.status(), error)
    }
}

/// Has the browser get `address`, whatever method it came with.
pub fn redirect(address: &str) -> Response {
    (StatusCode::SEE_OTHER, [(LOCATION, address)]).into_response()
}

/// Adds the headers that a handler has not set itself.
pub async fn add_safety_headers(mut response: Response) -> Response {
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        // Under `no-referrer`, a browser would send `Origin: null` with the site's own forms.
        (REFERRER_POLICY, "same-origin"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (X_FRAME_OPTIONS, "DENY"),
    ];
    for (name, text) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(text));
    }
    response
}

/// A message that was written for a terminal, with what stands between backticks set as code.
fn with_code(message: &str) -> Markup {
    html! {
        @for (index, part) in message.split('`').enumerate() {
            @if index % 2 == 0 { (part) } @else { code { (part) } }
        }
    }
}

/// A time to the minute. The page has no script, and so does not know the reader's time zone.
pub fn utc(time: SystemTime) -> Markup {
    let exact = humantime::format_rfc3339_seconds(time).to_string();
    let minute = exact.rsplit_once(':').map_or(&*exact, |(minute, _)| minute).replace('T', " ");
    html! { time datetime=(exact) { (minute) " UTC" } }
}
