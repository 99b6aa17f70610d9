//! Reads and edits parts of JSON that may be too large to take apart whole.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Text;

type Member<'a> = (Cow<'a, str>, &'a str);

/// Hands each member of an object, or each element of an array with no key, to its function.
struct Each<F>(F);

impl<'a, F: FnMut(Option<Cow<'a, str>>, &'a str)> Visitor<'a> for Each<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut seq: A) -> Result<(), A::Error> {
        while let Some(element) = seq.next_element::<&RawValue>()? {
            self.0(None, element.get());
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<Text<'a>, &RawValue>()? {
            self.0(Some(key.0), value.get());
        }
        Ok(())
    }
}

/// Says whether `json` was an object or an array that could be read to its end.
pub fn each_child<'a>(json: &'a str, visit: impl FnMut(Option<Cow<'a, str>>, &'a str)) -> bool {
    json.trim_start().starts_with(['{', '['])
        && serde_json::Deserializer::from_str(json).deserialize_any(Each(visit)).is_ok()
}

/// Up to `max` members or elements, and how many there are. An element's key is empty.
pub fn first_children(json: &str, max: usize) -> (Vec<Member<'_>>, usize) {
    let (mut children, mut count) = (Vec::new(), 0);
    each_child(json, |key, child| {
        children.extend((count < max).then(|| (key.unwrap_or_default(), child)));
        count += 1;
    });
    (children, count)
}

/// The value at a JSON Pointer (RFC 6901).
pub fn pointer<'a>(json: &'a str, pointer: &str) -> Option<&'a str> {
    pointer.split('/').skip(1).try_fold(json, |json, step| {
        let (name, wanted, mut index, mut found) =
            (step.replace("~1", "/").replace("~0", "~"), step.parse().ok(), 0_usize, None);
        each_child(json, |key, child| {
            if key.map_or(wanted == Some(index), |key| key == name) {
                found = Some(child);
            }
            index += 1;
        });
        found
    })
}

/// `text` with slices of it replaced, or `None` if there are none. They come in order, and one
/// that begins inside the one before only lengthens it.
pub fn splice<'a>(
    text: &'a str,
    edits: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>,
) -> Option<String> {
    let (mut out, mut copied) = (None::<String>, 0);
    for (old, new) in edits {
        let (start, out) = (
            old.as_ptr().addr().checked_sub(text.as_ptr().addr())?,
            out.get_or_insert_with(|| String::with_capacity(text.len())),
        );
        if let Some(between) = text.get(copied..start) {
            out.extend([between, new.as_ref()]);
        }
        copied = copied.max(start + old.len());
    }
    Some(out? + text.get(copied..)?)
}
