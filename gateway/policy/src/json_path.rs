//! The part of JSONPath that names places without looking at values.

use std::str::FromStr;

use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
pub struct JsonPath(pub Vec<Step>);

#[derive(Debug, Clone, Serialize)]
pub struct Step {
    /// At any depth below, as in `..name`.
    pub descends: bool,
    /// A key or an index. `None` for any.
    pub name: Option<String>,
}

/// `$.a.b`, `$.a[*].b`, `$.a[0]`, `$['a b']`, `$..b`.
impl FromStr for JsonPath {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (mut rest, mut steps) = (text.strip_prefix('$').ok_or(())?, Vec::new());
        while !rest.is_empty() {
            let undotted = rest.strip_prefix("..").or(rest.strip_prefix('.'));
            let (name, after) = match undotted.unwrap_or(rest).strip_prefix('[') {
                Some(inner) => bracketed(inner).ok_or(())?,
                None => dotted(undotted.ok_or(())?).ok_or(())?,
            };
            steps.push(Step { descends: rest.starts_with(".."), name: name.map(Into::into) });
            rest = after;
        }
        (1..=32).contains(&steps.len()).then_some(Self(steps)).ok_or(())
    }
}

fn dotted(text: &str) -> Option<(Option<&str>, &str)> {
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-@$".contains(c));
    (is_plain || name == "*").then_some((is_plain.then_some(name), rest))
}

fn bracketed(text: &str) -> Option<(Option<&str>, &str)> {
    for (opening, closing) in [("'", "']"), ("\"", "\"]")] {
        if let Some((name, rest)) =
            text.strip_prefix(opening).and_then(|quoted| quoted.split_once(closing))
        {
            return Some((Some(name), rest)).filter(|_| !name.contains(opening));
        }
    }
    let (index, rest) = text.split_once(']')?;
    (index == "*" || index.parse::<usize>().is_ok())
        .then_some(((index != "*").then_some(index), rest))
}
