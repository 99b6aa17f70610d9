//! Fills the variables of a path.
//!
//! A value stays within its segment, unless the description declares that it spans several. Either
//! way it cannot end the path, and no segment turns into one that a server would resolve.

use std::ops::Range;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use toolgate_wire::text::{RESERVED, percent_encode};

use super::style::{self, Encode};
use super::template::{self, Extent, TemplatePart};
use super::{ArgumentError, CallArgument};
use crate::plan::ArgumentLocation;

/// What a description's own text may not have in a URL.
const NOT_IN_URLS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
/// What is encoded in a value that spans segments. `%` is, so the server reads what policy judged.
const ENDING_A_PATH: &AsciiSet = &style::DELIMITING.add(b'?');
/// The same under a pattern, where a colon would name another method.
const ALL_BUT_SLASH: &AsciiSet = &RESERVED.remove(b'/');

/// A template with its variables filled.
pub struct Expansion {
    pub text: String,
    /// The parts of `text` that arguments have chosen.
    pub values: Vec<Range<usize>>,
}

/// `template` is a path, or the query that a path has of its own.
pub fn expand(template: &str, given: &[CallArgument<'_>]) -> Result<Expansion, ArgumentError> {
    let is_path = template.starts_with('/');
    let mut expanded = String::new();
    // Each argument that was filled in, with the indexes of its first and last segment.
    let mut filled = Vec::new();
    let mut values = Vec::new();
    for part in template::parts(template) {
        match part {
            TemplatePart::Text(text) => expanded.extend(utf8_percent_encode(text, NOT_IN_URLS)),
            TemplatePart::Variable(name, extent) => {
                let one = given
                    .iter()
                    .find(|one| one.slot.place == ArgumentLocation::Path && one.name() == name);
                let one = one
                    .filter(|one| !one.value.is_null() && !style::has_dot_segment(one.value))
                    .ok_or_else(|| ArgumentError::Segment(name.to_owned()))?;
                let extent = match extent {
                    _ if !is_path => Extent::Segment,
                    Extent::Segment if one.slot.allow_reserved => Extent::Segments,
                    extent => extent,
                };
                let first = expanded.matches('/').count();
                let text = write(one, extent, expanded == "/")?;
                values.push(expanded.len()..expanded.len() + text.len());
                expanded.push_str(&text);
                filled.push((first, expanded.matches('/').count(), one.argument));
            }
        }
    }
    let is_unsound = |first: usize, last: usize| {
        let mut segments = expanded.split('/').take(last + 1).skip(first);
        segments.any(|segment| matches!(segment, "." | ".."))
    };
    match filled.into_iter().find(|(first, last, _)| is_unsound(*first, *last)) {
        Some((.., argument)) => Err(ArgumentError::Segment(argument.to_owned())),
        None => Ok(Expansion { text: expanded, values }),
    }
}

fn write(
    one: &CallArgument<'_>,
    extent: Extent<'_>,
    begins_path: bool,
) -> Result<String, ArgumentError> {
    let encode: Encode = match extent {
        Extent::Segment => percent_encode,
        Extent::Segments => |text| utf8_percent_encode(text, ENDING_A_PATH).to_string(),
        Extent::Pattern(_) => |text| utf8_percent_encode(text, ALL_BUT_SLASH).to_string(),
    };
    let mut text = style::inline(one.name(), one.slot, one.value, encode)?;
    // Azure's resource ids begin with the slash that `/{scope}` has already.
    if begins_path {
        text = text.trim_start_matches('/').to_owned();
    }
    match extent {
        _ if text.bytes().all(|byte| byte == b'/') => {
            Err(ArgumentError::Segment(one.argument.into()))
        }
        Extent::Pattern(pattern) if !fits(pattern, &text) => {
            Err(ArgumentError::Pattern(one.argument.into(), pattern.into()))
        }
        _ => Ok(text),
    }
}

/// The pattern is all that tells such an operation from the others of its method. In it `*` is one
/// segment, and `**` all that remain.
fn fits(pattern: &str, text: &str) -> bool {
    let mut segments = text.split('/');
    for wanted in pattern.split('/') {
        match (wanted, segments.next()) {
            ("**", _) => return true,
            ("*", Some(segment)) if !segment.is_empty() => {}
            (_, Some(segment)) if segment == wanted => {}
            _ => return false,
        }
    }
    segments.next().is_none()
}
