//! Strings that differ with the caller: `${principal}`, `${principal:token}` and
//! `${principal:jwt}`.
//!
//! Other references are filled in as a file is read. These are kept, and filled in for each caller.
//! A name comes from an identity provider, and may hold anything. So it is percent-encoded, and can
//! then be no path separator, option or shell syntax, and no two principals share a spelling.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::reader::Expanded;

/// Stands for `${principal}` in the gateway's own requests, such as those that list tools. No
/// principal's name is spelled so.
pub const GATEWAY_NAME: &str = "_toolgate";

const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'@').remove(b'+').remove(b'.').remove(b'-').remove(b'_');

/// What a reference to the caller stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallerValue {
    Name,
    /// A token that the caller has pasted.
    PastedToken,
    /// A short-lived token that the gateway signs, and that names the caller.
    SignedToken,
}

impl CallerValue {
    pub(crate) const ALL: [Self; 3] = [Self::Name, Self::PastedToken, Self::SignedToken];

    /// What stands between `${` and `}`.
    pub fn reference(self) -> &'static str {
        match self {
            Self::Name => "principal",
            Self::PastedToken => "principal:token",
            Self::SignedToken => "principal:jwt",
        }
    }

    /// Where it can stand, for one that stands elsewhere.
    pub(crate) fn places(self) -> &'static str {
        match self {
            Self::Name => {
                "it can stand in a source's `headers`, `env` and arguments, and in a tool's `fixed`"
            }
            Self::PastedToken => {
                "it can stand in a source's `headers` and `env`; other users can see arguments"
            }
            Self::SignedToken => {
                "it can stand in `headers`, and in the `env` of `[command]`; \
                 a server's process would outlive it"
            }
        }
    }
}

/// One caller's values.
#[derive(Clone, Copy, Default)]
pub struct CallerValues<'a> {
    /// `None` for the gateway itself.
    pub principal: Option<&'a str>,
    pub pasted_token: Option<&'a str>,
    pub signed_token: Option<&'a str>,
}

/// A string that may have references to the caller in it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct CallerText(Vec<TextPart>);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum TextPart {
    Text(String),
    Caller(CallerValue),
}

// The text can hold credentials.
impl fmt::Debug for CallerText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CallerText(..)")
    }
}

impl CallerText {
    pub(crate) fn of(expanded: &Expanded) -> Self {
        let text_between = |range| {
            let text: &str = expanded.text.get(range).unwrap_or_default();
            (!text.is_empty()).then(|| TextPart::Text(text.to_owned()))
        };
        let mut parts = Vec::new();
        let mut start = 0;
        for &(offset, value) in &expanded.caller_values {
            parts.extend(text_between(start..offset));
            parts.push(TextPart::Caller(value));
            start = offset;
        }
        parts.extend(text_between(start..expanded.text.len()));
        Self(parts)
    }

    pub(crate) fn parts(&self) -> &[TextPart] {
        &self.0
    }

    pub fn uses(&self, value: CallerValue) -> bool {
        self.0.contains(&TextPart::Caller(value))
    }

    /// Whether it is the same for all callers.
    pub(crate) fn is_constant(&self) -> bool {
        self.0.iter().all(|part| matches!(part, TextPart::Text(_)))
    }

    /// `None` if it needs a token that `values` lacks.
    pub fn fill(&self, values: CallerValues<'_>) -> Option<String> {
        let mut filled = String::new();
        for part in &self.0 {
            match part {
                TextPart::Text(text) => filled.push_str(text),
                TextPart::Caller(CallerValue::Name) => filled.push_str(&spelling(values.principal)),
                TextPart::Caller(CallerValue::PastedToken) => filled.push_str(values.pasted_token?),
                TextPart::Caller(CallerValue::SignedToken) => filled.push_str(values.signed_token?),
            }
        }
        Some(filled)
    }

    /// With `${principal}` filled in. Empty if it needs a token.
    pub fn with_name(&self, principal: Option<&str>) -> String {
        self.fill(CallerValues { principal, ..CallerValues::default() }).unwrap_or_default()
    }
}

/// What `${principal}` becomes. `None` is the gateway itself.
pub fn spelling(principal: Option<&str>) -> String {
    let Some(name) = principal else { return GATEWAY_NAME.to_owned() };
    // At the start, these would make `..`, a hidden file, an option, or the gateway's own name.
    let rest = name.trim_start_matches(['.', '-', '_', '+', '@']);
    let leading = name.strip_suffix(rest).unwrap_or_default();
    let leading = utf8_percent_encode(leading, NON_ALPHANUMERIC);
    leading.chain(utf8_percent_encode(rest, ENCODED)).collect()
}
