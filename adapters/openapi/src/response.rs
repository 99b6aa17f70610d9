//! An HTTP response as a tool's result, or as the reason why there is none.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{CONTENT_TYPE, LOCATION};
use http::response::Parts;
use http::{Method, StatusCode};
use toolgate_adapter::{ErrorKind, SendOutcome, UpstreamError};
use toolgate_core::Secrets;
use toolgate_http::{CookieJar, retry_after};
use toolgate_wire::json::{self, Object, ObjectWriter};
use toolgate_wire::result::{text_block, tool_error};
use toolgate_wire::text::excerpt;
use toolgate_wire::{Era, meta, stand_in};

use crate::client::Response;
use crate::conformance::Conformance;
use crate::media::{self, MediaKind};

/// Where paging headers stand in structured content. Claude Code shows a model nothing else.
const HEADERS_KEY: &str = "toolgate_headers";
const PAGING_WORDS: [&str; 12] = [
    "link",
    "page",
    "pages",
    "pagination",
    "paging",
    "total",
    "cursor",
    "continuation",
    "next",
    "offset",
    "hasmore",
    "more",
];
const MAX_HEADERS: usize = 16;
const MAX_HEADER_BYTES: usize = 4096;
/// The image types that model APIs take.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// What it takes to interpret the response to one call.
pub struct ResponseHandler<'a> {
    pub tool: &'a str,
    pub method: &'a Method,
    pub is_read: bool,
    pub conformance: &'a Conformance,
    pub secrets: &'a Secrets,
    /// The tokens that the request carried, which the engine does not know of.
    pub tokens: &'a [&'a Secrets],
    /// Removed from errors only, since a value such as a user's id or a CSRF token is often both a
    /// cookie and what was asked for.
    pub cookies: &'a CookieJar,
}

impl ResponseHandler<'_> {
    pub fn outcome(&self, Response { head, body, .. }: Response) -> SendOutcome {
        let status = head.status;
        let result = match (status.as_u16(), body) {
            (429, body) => {
                return SendOutcome::Refused(UpstreamError {
                    kind: ErrorKind::Busy,
                    ..self.failure(&head, body)
                });
            }
            // A proxy also sends these after it has passed the request on.
            (408 | 499 | 502..=504 | 520..=524, body) => {
                return SendOutcome::Unknown(self.failure(&head, body));
            }
            // A 302 follows both a form that was accepted and one that wants a login.
            (302, body) if !self.is_read => return SendOutcome::Unknown(self.failure(&head, body)),
            (200..=299, Err(error)) if self.is_read => return SendOutcome::Unknown(error),
            (200..=299, Err(error)) => {
                let words =
                    format!("HTTP {status}. The call took effect, and its result is lost: {error}");
                toolgate_wire::result::text_result(&words, Era::Legacy)
            }
            (200..=299 | 304, Ok(body)) => self.success(&head, &body),
            (303, body) if !self.is_read => self.success(&head, &body.unwrap_or_default()),
            (_, body) => {
                let words = error_text(&head, &body.unwrap_or_default(), "\n");
                tool_error(&self.cookies.secrets().redact(&words), Era::Legacy)
            }
        };
        let redact = |result, token: &&Secrets| token.redact_json(result);
        SendOutcome::Answered(Ok(self.tokens.iter().fold(result, redact)))
    }

    /// The response as an error. Credentials are redacted before the text is cut, or half of one
    /// could remain.
    pub fn failure(&self, head: &Parts, body: Result<Vec<u8>, UpstreamError>) -> UpstreamError {
        let mut words = error_text(head, &body.unwrap_or_default(), ": ");
        for secrets in self.tokens.iter().copied().chain([self.secrets, &self.cookies.secrets()]) {
            words = secrets.redact(&words).into_owned();
        }
        UpstreamError {
            retry_after: retry_after(head),
            ..UpstreamError::unavailable(format!("it answered {}", excerpt(&words, 1500)))
        }
    }

    fn success(&self, head: &Parts, body: &[u8]) -> String {
        let text = as_text(head, body);
        let may_be_json = matches!(media::kind(content_type(head)), MediaKind::Json)
            || content_type(head).is_empty();
        let json =
            text.as_deref().map(str::trim).filter(|text| may_be_json && json::is_valid(text));
        let headers = shown_headers(head, self.method == Method::HEAD);
        let mut content = vec![match &text {
            _ if body.is_empty() => text_block(&format!("HTTP {}", head.status)),
            Some(text) => text_block(json.unwrap_or(text)),
            None => binary_block(&media::essence(content_type(head)), body),
        }];
        if !headers.is_empty() {
            let lines =
                Vec::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}")));
            content.push(text_block(&format!("Response headers:\n{}", lines.join("\n"))));
        }

        let mut result = ObjectWriter::default();
        result.raw("content", &format!("[{}]", content.join(",")));
        if let Some(json) = json.filter(|json| json.starts_with(['{', '['])) {
            let is_needed = |name: &str| is_paging(name) || head.status == StatusCode::ACCEPTED;
            result.raw(
                "structuredContent",
                &with_headers(json, headers.iter().filter(|(name, _)| is_needed(name))),
            );
        }
        if head.status.is_success()
            && self.method != Method::HEAD
            && let Some(problem) = self.conformance.problem(self.tool, head.status.as_u16(), json)
        {
            let meta = ObjectWriter::default().string(meta::OUTPUT_PROBLEM, &problem).finish();
            result.raw("_meta", &meta);
        }
        result.finish()
    }
}

pub fn content_type(head: &Parts) -> &str {
    head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The body as text, in the charset that the response names. `None` for what is not text.
///
/// `toolgate_wire::text::decode` will not do: it knows no other charsets, and refuses bad bytes
/// where a response must still be shown.
fn as_text(head: &Parts, body: &[u8]) -> Option<String> {
    const NEVER_TEXT: [&str; 4] = ["image/", "audio/", "video/", "application/pdf"];
    let media = content_type(head);
    let essence = media::essence(media);
    let charset = media::charset(media).or_else(|| xml_charset(body));
    let is_text = match media::kind(media) {
        MediaKind::Json | MediaKind::Text | MediaKind::Form => true,
        _ if NEVER_TEXT.iter().any(|start| essence.starts_with(start)) => false,
        _ => str::from_utf8(body)
            .is_ok_and(|text| !text.contains(|c: char| c.is_control() && !c.is_whitespace())),
    };
    if !is_text {
        return None;
    }
    let (text, _, is_lossy) = charset.unwrap_or(encoding_rs::UTF_8).decode(body);
    Some(if is_lossy { stand_in::mark_undecodable(&text) } else { text.into_owned() })
}

fn xml_charset(body: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let prolog = body.strip_prefix(b"<?xml")?.split(|byte| *byte == b'>').next()?;
    let (_, rest) = str::from_utf8(prolog).ok()?.split_once("encoding")?;
    // A prolog that reads as ASCII is not in UTF-16, whatever it says.
    let label = rest.split(['"', '\'']).nth(1)?;
    encoding_rs::Encoding::for_label(label.as_bytes()).map(encoding_rs::Encoding::output_encoding)
}

fn binary_block(media: &str, body: &[u8]) -> String {
    let data = STANDARD.encode(body);
    let media = if media.is_empty() { media::BYTES } else { media };
    let mut block = ObjectWriter::default();
    if IMAGES.contains(&media) || media.starts_with("audio/") {
        let kind = media.split('/').next().unwrap_or_default();
        return block.string("type", kind).string("data", &data).string("mimeType", media).finish();
    }
    let resource = ObjectWriter::default()
        .string("uri", "toolgate:response")
        .string("mimeType", media)
        .string("blob", &data)
        .finish();
    block.string("type", "resource").raw("resource", &resource).finish()
}

/// The status, where a redirect leads, and the body.
fn error_text(head: &Parts, body: &[u8], separator: &str) -> String {
    let mut words = format!("HTTP {}", head.status);
    if head.status.is_redirection()
        && let Some(to) = head.headers.get(LOCATION)
    {
        words += &format!(" to {}, which is not followed", String::from_utf8_lossy(to.as_bytes()));
    }
    let text = as_text(head, body)
        .unwrap_or_else(|| format!("({} bytes of {})", body.len(), content_type(head)));
    if body.is_empty() { words } else { format!("{words}{separator}{}", text.trim()) }
}

fn is_paging(name: &str) -> bool {
    name == "content-range"
        || name.ends_with("nexttoken")
        || name.split(['-', '_']).any(|word| {
            PAGING_WORDS
                .iter()
                .any(|known| word == *known || (known.len() > 4 && word.contains(known)))
        })
}

/// The headers that the model is shown. They are chosen by name, as others could hold a session.
/// A HEAD request shows more, having nothing else to tell.
fn shown_headers(head: &Parts, is_head: bool) -> Vec<(&str, String)> {
    let is_shown = |name: &str| {
        is_paging(name)
            || name.ends_with("location")
            || (is_head
                && ["content-type", "content-length", "etag", "last-modified"].contains(&name))
    };
    let named = head.headers.keys().filter(|name| is_shown(name.as_str())).map(|name| {
        let values = head
            .headers
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()));
        (name.as_str(), Vec::from_iter(values).join(", "))
    });
    named.filter(|(_, value)| value.len() <= MAX_HEADER_BYTES).take(MAX_HEADERS).collect()
}

/// Adds `headers` to the structured content. They come first, where a preview of a long result
/// keeps them. An array goes under `items`.
fn with_headers<'h>(json: &str, headers: impl Iterator<Item = &'h (&'h str, String)>) -> String {
    let mut named = ObjectWriter::default();
    headers.for_each(|(name, value)| _ = named.string(name, value));
    if named.is_empty() {
        return json.to_owned();
    }
    // The response may have that key itself, as when it comes from another gateway.
    let own = Object::parse_with_duplicates(json).unwrap_or_default();
    let mut key = HEADERS_KEY.to_owned();
    while own.get(&key).is_some() {
        key.push('_');
    }
    let lead = format!(r#"{{"{key}":{}"#, named.finish());
    match json.strip_prefix('{').map(str::trim_start) {
        Some("}") => format!("{lead}}}"),
        Some(members) => format!("{lead},{members}"),
        None => format!(r#"{lead},"items":{json}}}"#),
    }
}
