//! The most telling part of a text, in about as many bytes as are allowed.

mod html;
mod json;

use std::borrow::Cow;

use json::JsonPreview;
use toolgate_wire::stand_in::omitted;
use toolgate_wire::text::head;

/// Redacts the text of an HTML page. With the markup gone, it may show a secret that was hidden
/// from the first redaction.
pub type Redact<'a> = &'a dyn Fn(String) -> String;

/// A text or a JSON value that can be rendered at any size.
pub enum Preview<'a> {
    Json(JsonPreview<'a>),
    Text(Cow<'a, str>),
}

impl<'a> Preview<'a> {
    pub fn of_json(json: &'a str, redact: Redact<'a>) -> Self {
        Self::Json(JsonPreview::new(json, redact))
    }

    /// A text that is a JSON object or array is previewed as JSON.
    pub fn of_text(text: &'a str, redact: Redact<'a>) -> Self {
        match text.trim() {
            json if json.starts_with(['{', '[']) && toolgate_wire::json::is_valid(json) => {
                Self::of_json(json, redact)
            }
            _ => Self::Text(readable(text.into(), redact)),
        }
    }

    pub fn render(&self, allowance: usize) -> String {
        match self {
            Self::Json(json) => json.render(allowance, 0),
            Self::Text(text) => head_and_tail(text, allowance),
        }
    }
}

/// The visible text of an HTML page, and any other text as it is.
fn readable<'a>(text: Cow<'a, str>, redact: Redact<'_>) -> Cow<'a, str> {
    html::readable_text(&text).map(redact).map_or(text, Cow::Owned)
}

/// The start and the end of `text`, with a stand-in between them. The end of a log or a trace is
/// often what matters. Whole lines are kept where that costs little.
pub fn head_and_tail(text: &str, allowance: usize) -> String {
    const GAP_BYTES: usize = 40;
    if text.len() <= allowance.max(GAP_BYTES) {
        return text.to_owned();
    }
    let room = allowance.saturating_sub(GAP_BYTES);
    let start = head(text, room * 3 / 4);
    let start = start
        .rsplit_once('\n')
        .filter(|(_, cut)| cut.len() < start.len() / 8)
        .map_or(start, |(lines, _)| lines);
    let end =
        (text.len() - room / 4..=text.len()).find_map(|from| text.get(from..)).unwrap_or_default();
    let end = end
        .split_once('\n')
        .filter(|(cut, _)| cut.len() < end.len() / 4)
        .map_or(end, |(_, lines)| lines);
    let gap = omitted(format_args!("{} bytes", text.len() - start.len() - end.len()));
    format!("{start}\n{gap}\n{end}")
}
