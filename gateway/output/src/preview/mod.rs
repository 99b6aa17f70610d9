//! The most telling part of a text, in about as many bytes as are allowed.

mod html;
mod json;

use std::borrow::Cow;

use json::Node;
use toolgate_wire::stand_in::omitted;
use toolgate_wire::text::head;

/// Redacts text that taking HTML apart has brought to light.
pub type Clean<'a> = &'a dyn Fn(String) -> String;

pub enum Preview<'a> {
    Json(Node<'a>),
    Text(Cow<'a, str>),
}

impl<'a> Preview<'a> {
    pub fn of_json(json: &'a str, clean: Clean<'a>) -> Self {
        Self::Json(Node::new(json, clean))
    }

    pub fn of_text(text: &'a str, clean: Clean<'a>) -> Self {
        match text.trim() {
            json if json.starts_with(['{', '[']) && toolgate_wire::json::is_valid(json) => {
                Self::of_json(json, clean)
            }
            _ => Self::Text(readable(text.into(), clean)),
        }
    }

    pub fn render(&self, allowance: usize) -> String {
        match self {
            Self::Json(node) => node.render(allowance, 0),
            Self::Text(text) => head_and_tail(text, allowance),
        }
    }
}

fn readable<'a>(text: Cow<'a, str>, clean: Clean<'_>) -> Cow<'a, str> {
    html::readable_text(&text).map(clean).map_or(text, Cow::Owned)
}

/// The end of a log or a trace is often what matters. Whole lines are kept where that costs little.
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
