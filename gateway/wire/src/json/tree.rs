//! An editable JSON tree that keeps key order and the spelling of every scalar.

use super::{JsonError, Object, as_array, as_str, push_quoted, quote};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tree {
    Object(Vec<(String, Tree)>),
    Array(Vec<Tree>),
    /// A string, number, boolean or null, as it was written.
    Scalar(String),
}

/// Keeps recursion off the end of the stack. It is above the limit of [`super::parse_strict`],
/// so that whatever passed that can be wrapped in a few more levels.
const MAX_DEPTH: usize = 160;

impl Tree {
    pub const EMPTY_OBJECT: Self = Self::Object(Vec::new());

    /// Reads each level of nesting in a pass of its own, so keep it off the path of a valid call.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        Self::parse_at(serde_json::from_str::<&serde_json::value::RawValue>(text)?.get(), 0)
    }

    fn parse_at(json: &str, depth: usize) -> Result<Self, JsonError> {
        if depth > MAX_DEPTH {
            return Err(JsonError::Syntax(serde::de::Error::custom("nested too deeply")));
        }
        let child = |json| Self::parse_at(json, depth + 1);
        if json.starts_with('{') {
            let object = Object::parse(json)?;
            let members = object.members().map(|(key, json)| Ok((key.to_owned(), child(json)?)));
            members.collect::<Result<_, _>>().map(Self::Object)
        } else if json.starts_with('[')
            && let Some(elements) = as_array(json)
        {
            elements.into_iter().map(child).collect::<Result<_, _>>().map(Self::Array)
        } else {
            Ok(Self::Scalar(json.to_owned()))
        }
    }

    pub fn boolean(flag: bool) -> Self {
        Self::Scalar(flag.to_string())
    }

    pub fn string(text: &str) -> Self {
        Self::Scalar(quote(text))
    }

    pub fn object<K: Into<String>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Object(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    pub fn as_str(&self) -> Option<std::borrow::Cow<'_, str>> {
        match self {
            Self::Scalar(json) => as_str(json),
            _ => None,
        }
    }

    /// The JSON text of a string, number, boolean or null.
    pub fn as_scalar(&self) -> Option<&str> {
        if let Self::Scalar(json) = self { Some(json) } else { None }
    }

    /// A string's text, or a number or boolean as it is written.
    pub fn as_text(&self) -> Option<std::borrow::Cow<'_, str>> {
        self.as_str().or_else(|| self.as_scalar().filter(|json| *json != "null").map(Into::into))
    }

    pub fn is_null(&self) -> bool {
        self.as_scalar() == Some("null")
    }

    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Scalar(json) => json.parse().ok(),
            _ => None,
        }
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// An object's members; none for any other value.
    pub fn members(&self) -> &[(String, Self)] {
        match self {
            Self::Object(members) => members,
            _ => &[],
        }
    }

    /// An array's elements; none for any other value.
    pub fn elements(&self) -> &[Self] {
        match self {
            Self::Array(elements) => elements,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Object(members) = self else { return None };
        members.iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Replaces a member where it stands, or adds it at the end. Only objects are changed.
    pub fn set(&mut self, key: &str, value: Self) {
        if let Some(slot) = self.get_mut(key) {
            *slot = value;
        } else if let Self::Object(members) = self {
            members.push((key.to_owned(), value));
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        let Self::Object(members) = self else { return None };
        let index = members.iter().position(|(name, _)| name == key)?;
        Some(members.remove(index).1)
    }

    /// The value at a JSON Pointer (RFC 6901).
    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Self> {
        pointer.split('/').skip(1).try_fold(self, |node, step| match node {
            Self::Array(elements) => elements.get_mut(step.parse::<usize>().ok()?),
            _ => node.get_mut(&super::unescape_step(step)),
        })
    }

    /// Normalises scalars, so that equal values have equal text: every string, and every number
    /// that is short enough for a double to tell it from others.
    pub fn normalise_scalars(&mut self) {
        match self {
            Self::Object(members) => {
                members.iter_mut().for_each(|(_, value)| value.normalise_scalars())
            }
            Self::Array(elements) => elements.iter_mut().for_each(Self::normalise_scalars),
            Self::Scalar(json) => {
                if let Some(normal) = normalise_scalar(json) {
                    *json = normal;
                }
            }
        }
    }

    pub fn sort_keys(&mut self) {
        match self {
            Self::Object(members) => {
                members.sort_by(|(a, _), (b, _)| a.cmp(b));
                members.iter_mut().for_each(|(_, value)| value.sort_keys());
            }
            Self::Array(elements) => elements.iter_mut().for_each(Self::sort_keys),
            Self::Scalar(_) => {}
        }
    }

    pub fn compact(&self) -> String {
        let mut out = String::new();
        self.write(&mut out, None);
        out
    }

    /// One member or element a line, indented by two spaces.
    pub fn pretty(&self) -> String {
        let mut out = String::new();
        self.write(&mut out, Some(0));
        out
    }

    /// `indent` is the depth of this value, or `None` for the compact layout.
    fn write(&self, out: &mut String, indent: Option<usize>) {
        let (open, close) = if self.is_object() { ('{', '}') } else { ('[', ']') };
        let children: Vec<_> = match self {
            Self::Scalar(json) => return out.push_str(json),
            Self::Array(elements) => elements.iter().map(|element| (None, element)).collect(),
            Self::Object(members) => {
                members.iter().map(|(key, value)| (Some(key), value)).collect()
            }
        };
        let new_line = |out: &mut String, indent: Option<usize>| {
            if let Some(depth) = indent {
                out.push('\n');
                out.extend(std::iter::repeat_n("  ", depth));
            }
        };
        let inner = indent.map(|depth| depth + 1);
        out.push(open);
        for (index, (key, value)) in children.iter().enumerate() {
            if index > 0 {
                out.push(',');
            }
            new_line(out, inner);
            if let Some(key) = key {
                push_quoted(out, key);
                out.push_str(if indent.is_some() { ": " } else { ":" });
            }
            value.write(out, inner);
        }
        if !children.is_empty() {
            new_line(out, indent);
        }
        out.push(close);
    }
}

/// `None` for a scalar that stays as it is written.
fn normalise_scalar(json: &str) -> Option<String> {
    if let Some(text) = as_str(json) {
        return Some(quote(&text));
    }
    let number = json.parse::<f64>().ok()?;
    let (mantissa, exponent) = json.split_at(json.find(['e', 'E']).unwrap_or(json.len()));
    if mantissa.chars().all(|c| "-0.".contains(c)) {
        return Some("0".to_owned());
    }
    let has_fraction = mantissa.contains('.');
    let digits =
        if has_fraction { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
    let is_short = digits.len() + exponent.len() <= 15 && number.is_normal();
    Some(if is_short { format!("{number:e}") } else { [digits, exponent].concat() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_digits_survive_both_layouts() {
        let json = r#"{"z":[9007199254740993,1.10,{}],"a":"\u00e9","e":[]}"#;
        let tree = Tree::parse(json).unwrap();
        assert_eq!(tree.compact(), json);
        assert_eq!(Tree::parse(&tree.pretty()).unwrap().compact(), json);
    }

    #[test]
    fn deep_nesting_is_refused() {
        let error = Tree::parse(&("[".repeat(5000) + &"]".repeat(5000))).unwrap_err();
        assert_eq!(error.to_string(), "nested too deeply");
    }

    #[test]
    fn pointers_unescape_their_steps() {
        let mut tree = Tree::parse(r#"{"a/b":[0,{"~":7}]}"#).unwrap();
        assert_eq!(tree.pointer_mut("/a~1b/1/~0").unwrap().compact(), "7");
    }
}
