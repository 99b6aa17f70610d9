//! Writes a value in one of OpenAPI's styles. Numbers keep their digits, unless they are whole.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, utf8_percent_encode};
use toolgate_wire::json::Tree;
use toolgate_wire::text::{RESERVED, as_integer, percent_encode};

use super::ArgumentError;
use crate::media::{self, MediaKind};
use crate::plan::{Slot, Style};

/// What is still encoded under `allowReserved`: all that would end the value, or change it.
pub const DELIMITING: &AsciiSet = &RESERVED
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',')
    .remove(b'=');

pub type Encode = fn(&str) -> String;

pub fn encoder(slot: &Slot) -> Encode {
    if slot.allow_reserved {
        |text| utf8_percent_encode(text, DELIMITING).to_string()
    } else {
        percent_encode
    }
}

/// A name and its value in a query, a form or a cookie.
pub struct Pair {
    /// Not yet encoded, unlike the value.
    pub name: String,
    pub value: String,
    /// The caller chose the name, as a key of an object.
    pub is_chosen: bool,
}

/// A string as it is, and any other value as JSON.
pub fn text(value: &Tree) -> Cow<'_, str> {
    let integer = value.as_scalar().and_then(as_integer).map(Cow::from);
    integer.or_else(|| value.as_text()).unwrap_or_else(|| value.compact().into())
}

fn in_media<'v>(value: &'v Tree, media: &str) -> Cow<'v, str> {
    if media::kind(media) == MediaKind::Json { value.compact().into() } else { text(value) }
}

/// A value as items, each with its key if it is an object's. Null is absent, as in RFC 6570.
fn items(value: &Tree) -> Vec<(Option<&str>, &Tree)> {
    let mut items = match value {
        Tree::Object(members) => {
            Vec::from_iter(members.iter().map(|(key, member)| (Some(&**key), member)))
        }
        Tree::Array(elements) => elements.iter().map(|element| (None, element)).collect(),
        Tree::Scalar(_) => vec![(None, value)],
    };
    items.retain(|(_, item)| !item.is_null());
    items
}

/// The keys and values of `value` in one delimited list, for a style that does not explode.
fn joined(name: &str, value: &Tree, style: Style, encode: Encode) -> Result<String, ArgumentError> {
    let delimiter = match style {
        Style::SpaceDelimited => " ",
        Style::TabDelimited => "\t",
        Style::PipeDelimited => "|",
        _ => ",",
    };
    let words = Vec::from_iter(
        items(value)
            .into_iter()
            .flat_map(|(key, item)| key.map(Cow::from).into_iter().chain([text(item)])),
    );
    // A comma differs from an encoded one. The other delimiters are encoded themselves.
    let written = if delimiter == "," { delimiter.to_owned() } else { encode(delimiter) };
    if value.as_scalar().is_none()
        && written == encode(delimiter)
        && words.iter().any(|word| word.contains(delimiter))
    {
        return Err(ArgumentError::Delimiter(name.to_owned(), delimiter));
    }
    Ok(Vec::from_iter(words.iter().map(|word| encode(word))).join(&written))
}

/// Writes a value for a query, a form or cookies.
pub fn pairs(
    name: &str,
    slot: &Slot,
    value: &Tree,
    encode: Encode,
) -> Result<Vec<Pair>, ArgumentError> {
    let pair = |name: &str, value| Pair { name: name.to_owned(), value, is_chosen: false };
    let mut pairs = Vec::new();
    match (&slot.media, slot.style()) {
        _ if value.is_null() => {}
        (Some(media), _) => pairs.push(pair(name, encode(&in_media(value, media)))),
        (None, Style::DeepObject) => {
            deep_object(name, value, &mut |name, item| pairs.push(pair(name, encode(&text(item)))))
        }
        (None, _) if slot.explodes() => {
            for (key, item) in items(value) {
                let several = if key.is_some() && matches!(item, Tree::Array(_)) {
                    items(item)
                } else {
                    vec![(None, item)]
                };
                let each = several
                    .into_iter()
                    .map(|(_, item)| pair(key.unwrap_or(name), encode(&text(item))));
                pairs.extend(each.map(|pair| Pair { is_chosen: key.is_some(), ..pair }));
            }
        }
        (None, style) => pairs.push(pair(name, joined(name, value, style, encode)?)),
    }
    Ok(pairs)
}

/// The `deepObject` style. OpenAPI defines one level; below that, this is the form that Rails, PHP
/// and Express read.
fn deep_object(name: &str, value: &Tree, add: &mut impl FnMut(&str, &Tree)) {
    if value.as_scalar().is_some() {
        return add(name, value);
    }
    let is_flat = value.elements().iter().all(|element| element.as_scalar().is_some());
    for (index, (key, item)) in items(value).into_iter().enumerate() {
        let step =
            key.map(String::from).or((!is_flat).then(|| index.to_string())).unwrap_or_default();
        deep_object(&format!("{name}[{step}]"), item, add);
    }
}

/// Writes a value for a path or a header.
pub fn inline(
    name: &str,
    slot: &Slot,
    value: &Tree,
    encode: Encode,
) -> Result<String, ArgumentError> {
    if let Some(media) = &slot.media {
        return Ok(encode(&in_media(value, media)));
    }
    let style = slot.style();
    let named = |key: &str, text: String| match style {
        Style::Matrix if text.is_empty() => encode(key),
        _ => format!("{}={text}", encode(key)),
    };
    let word =
        |key: Option<&str>, text: String| match key.or((style == Style::Matrix).then_some(name)) {
            Some(key) => named(key, text),
            None => text,
        };
    let words = if slot.explodes() {
        Vec::from_iter(items(value).into_iter().map(|(key, item)| word(key, encode(&text(item)))))
    } else {
        vec![word(None, joined(name, value, style, encode)?)]
    };
    Ok(match style {
        Style::Label => format!(".{}", words.join(".")),
        Style::Matrix => format!(";{}", words.join(";")),
        _ => words.join(","),
    })
}

/// Whether any text in `value` has a `.` or `..` segment, which a server that decodes before it
/// routes would resolve.
pub fn has_dot_segment(value: &Tree) -> bool {
    let is_step = |text: &str| text.split(['/', '\\']).any(|part| part == "." || part == "..");
    items(value).into_iter().any(|(key, item)| key.is_some_and(is_step) || is_step(&text(item)))
}
