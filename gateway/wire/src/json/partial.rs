//! Reads and edits parts of valid JSON that may be too large to take apart whole.

use std::borrow::Cow;

use super::Cursor;

type Member<'a> = (Cow<'a, str>, &'a str);

/// Visits each member of an object with its key, or each element of an array with none.
pub fn each_child<'a>(json: &'a str, mut visit: impl FnMut(Option<Cow<'a, str>>, &'a str)) {
    Cursor::new(json).enter(|cursor, key| visit(key, cursor.value()));
}

/// Up to `max` members or elements, and how many there are. An element's key is empty.
pub fn first_children(json: &str, max: usize) -> (Vec<Member<'_>>, usize) {
    let mut children = Vec::new();
    let mut count = 0;
    each_child(json, |key, child| {
        if count < max {
            children.push((key.unwrap_or_default(), child));
        }
        count += 1;
    });
    (children, count)
}

/// The value at a JSON Pointer (RFC 6901).
pub fn pointer<'a>(json: &'a str, pointer: &str) -> Option<&'a str> {
    pointer.split('/').skip(1).try_fold(json, |json, step| {
        let wanted_key = super::unescape_step(step);
        let wanted_index = step.parse().ok();
        let mut index = 0_usize;
        let mut found = None;
        each_child(json, |key, child| {
            if key.map_or(wanted_index == Some(index), |key| key == wanted_key) {
                found = Some(child);
            }
            index += 1;
        });
        found
    })
}

/// `text` with each `(old, new)` edit applied, or `None` if there are no edits.
///
/// Each `old` must be a slice of `text`, as its address gives its position, and the edits must
/// come in order. One that begins inside the one before only lengthens what that one replaces.
pub fn splice<'a>(
    text: &'a str,
    edits: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>,
) -> Option<String> {
    let mut out: Option<String> = None;
    let mut copied = 0;
    for (old, new) in edits {
        let start = old.as_ptr().addr().checked_sub(text.as_ptr().addr())?;
        let out = out.get_or_insert_with(|| String::with_capacity(text.len()));
        if let Some(between) = text.get(copied..start) {
            out.extend([between, new.as_ref()]);
        }
        copied = copied.max(start + old.len());
    }
    Some(out? + text.get(copied..)?)
}
