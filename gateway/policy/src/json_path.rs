//! The subset of JSONPath that selects by key and index, with no filters on values.

use std::str::FromStr;

use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct JsonPath(pub Vec<PathSegment>);

#[derive(Debug, Clone, Serialize)]
pub struct PathSegment {
    /// At any depth below, as in `..name`.
    pub descends: bool,
    /// A key or an index. `None` for any.
    pub name: Option<String>,
}

/// `$.a.b`, `$.a[*].b`, `$.a[0]`, `$['a b']`, `$..b`.
impl FromStr for JsonPath {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut rest = text.strip_prefix('$').ok_or(())?;
        let mut segments = Vec::new();
        while !rest.is_empty() {
            let undotted = rest.strip_prefix("..").or(rest.strip_prefix('.'));
            let (name, after) = match undotted.unwrap_or(rest).strip_prefix('[') {
                Some(inner) => bracketed(inner).ok_or(())?,
                None => dotted(undotted.ok_or(())?).ok_or(())?,
            };
            segments
                .push(PathSegment { descends: rest.starts_with(".."), name: name.map(Into::into) });
            rest = after;
        }
        if (1..=32).contains(&segments.len()) { Ok(Self(segments)) } else { Err(()) }
    }
}

/// Splits the text after a dot into a name (`None` for `*`) and the rest.
fn dotted(text: &str) -> Option<(Option<&str>, &str)> {
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-@$".contains(c));
    match name {
        "*" => Some((None, rest)),
        _ if is_plain => Some((Some(name), rest)),
        _ => None,
    }
}

/// Splits the text after a `[` into a name or an index (`None` for `*`) and the rest.
fn bracketed(text: &str) -> Option<(Option<&str>, &str)> {
    for (opening, closing) in [("'", "']"), ("\"", "\"]")] {
        if let Some((name, rest)) =
            text.strip_prefix(opening).and_then(|quoted| quoted.split_once(closing))
        {
            return (!name.contains(opening)).then_some((Some(name), rest));
        }
    }
    let (index, rest) = text.split_once(']')?;
    match index {
        "*" => Some((None, rest)),
        _ if index.parse::<usize>().is_ok() => Some((Some(index), rest)),
        _ => None,
    }
}
