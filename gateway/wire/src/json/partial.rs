//! Reads and edits parts of valid JSON that may be too large to take apart whole.

use std::borrow::Cow;

use super::Cursor;

type Member<'a> = (Cow<'a, str>, &'a str);

/// Each member of an object, or each element of an array with no key.
pub fn each_child<'a>(json: &'a str, mut visit: impl FnMut(Option<Cow<'a, str>>, &'a str)) {
    Cursor::new(json).enter(|cursor, key| visit(key, cursor.value()));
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
