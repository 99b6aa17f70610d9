//! Valid JSON that keeps a larger value's shape, and says where something is left out.

use std::borrow::Cow;
use std::cell::OnceCell;

use toolgate_wire::json::{as_str_lossy, first_children, quote};
use toolgate_wire::stand_in::omitted;

use super::{Redact, head_and_tail, readable};

const MAX_CHILDREN: usize = 2000;
const MAX_KEY_BYTES: usize = 200;
/// Each level reads all that is under it again.
const MAX_DEPTH: usize = 12;
/// A value shorter than this is no longer than the note that would replace it.
const SHORT: usize = 50;
/// This many elements of an array are enough to show what the rest are like.
const SAMPLES: usize = 3;

/// A JSON value to be previewed. It is parsed only as far as it is shown, and only once for any
/// number of renderings.
pub struct JsonPreview<'a> {
    json: &'a str,
    redact: Redact<'a>,
    children: OnceCell<Children<'a>>,
    text: OnceCell<Cow<'a, str>>,
}

/// The members of an object, or the elements of an array.
struct Children<'a> {
    /// Up to [`MAX_CHILDREN`], with their keys.
    first: Vec<(Cow<'a, str>, JsonPreview<'a>)>,
    count: usize,
}

impl<'a> JsonPreview<'a> {
    pub fn new(json: &'a str, redact: Redact<'a>) -> Self {
        Self { json, redact, children: OnceCell::new(), text: OnceCell::new() }
    }

    /// Valid JSON of about `allowance` bytes.
    pub fn render(&self, allowance: usize, depth: usize) -> String {
        let bytes = self.json.len();
        let has_room = depth < MAX_DEPTH && (allowance >= 2 * SHORT || depth == 0);
        match self.json.as_bytes().first() {
            _ if bytes <= allowance.max(SHORT) => self.json.to_owned(),
            // Part of a Base64 string would be of no use.
            Some(b'"') if is_base64(self.json) => gap(format_args!("{bytes} bytes of Base64")),
            Some(b'"') => quote(&head_and_tail(self.text(), allowance)),
            Some(b'[') if has_room => self.array(allowance, depth + 1),
            Some(b'{') if has_room => self.object(allowance, depth + 1),
            Some(b'[') => format!("[{}]", gap(format_args!("{bytes} bytes"))),
            Some(b'{') => format!(r#"{{"…":{}}}"#, gap(format_args!("{bytes} bytes"))),
            _ => gap(format_args!("{bytes} digits")),
        }
    }

    fn text(&self) -> &str {
        self.text.get_or_init(|| readable(as_str_lossy(self.json).unwrap_or_default(), self.redact))
    }

    fn children(&self) -> &Children<'a> {
        self.children.get_or_init(|| {
            let (first, count) = first_children(self.json, MAX_CHILDREN);
            let first = first.into_iter().map(|(key, json)| (key, Self::new(json, self.redact)));
            Children { first: first.collect(), count }
        })
    }

    /// The leading elements, each shortened so that there is room for [`SAMPLES`] of them.
    fn array(&self, allowance: usize, depth: usize) -> String {
        let Children { first: elements, count } = self.children();
        let mut shown = Vec::new();
        let mut left = allowance.saturating_sub(SHORT);
        let share = (left / SAMPLES.min(*count).max(1)).max(left.min(4 * SHORT));
        for (_, element) in elements {
            if element.json.len().min(share.max(SHORT)) > left {
                break;
            }
            let json = element.render(share, depth);
            left = left.saturating_sub(json.len() + 1);
            shown.push(json);
        }
        if shown.len() < *count {
            shown.push(gap(format_args!("{} of {count} items", count - shown.len())));
        }
        format!("[{}]", shown.join(","))
    }

    /// As many keys as there is room for. Short values stay whole, and long ones share the rest.
    fn object(&self, allowance: usize, depth: usize) -> String {
        let Children { first: members, count } = self.children();
        let mut kept = Vec::new();
        let mut left = allowance.saturating_sub(SHORT);
        for (key, value) in members {
            let key = quote(&head_and_tail(key, MAX_KEY_BYTES));
            let Some(rest) = left.checked_sub(key.len() + 2 + value.json.len().min(SHORT)) else {
                break;
            };
            left = rest;
            kept.push((key, value));
        }
        // Max-min fair shares: a value that wants no more than an equal share of what is left gets
        // all that it wants, from the smallest up.
        let mut wants: Vec<_> =
            kept.iter().map(|(_, value)| value.json.len().saturating_sub(SHORT)).collect();
        wants.sort_unstable_by(|a, b| b.cmp(a));
        while let Some(want) = wants.last().copied().filter(|want| *want <= left / wants.len()) {
            left -= want;
            wants.pop();
        }
        let share = left.checked_div(wants.len()).map_or(allowance, |share| share + SHORT);
        let mut shown: Vec<_> = kept
            .iter()
            .map(|(key, value)| format!("{key}:{}", value.render(share, depth)))
            .collect();
        if shown.len() < *count {
            let rest = gap(format_args!("{} of {count} keys", count - shown.len()));
            shown.push(format!(r#""…":{rest}"#));
        }
        format!("{{{}}}", shown.join(","))
    }
}

/// The stand-in for something that is left out, as a JSON string.
fn gap(what: std::fmt::Arguments<'_>) -> String {
    quote(&omitted(what))
}

/// Whether a JSON string looks like Base64, judged by its start.
fn is_base64(json: &str) -> bool {
    const SAMPLE: usize = 256;
    let start = json.as_bytes().get(1..=SAMPLE).unwrap_or_default();
    start.iter().any(u8::is_ascii_uppercase)
        && start.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte))
}
