//! What a repair finds, and its words for the ledger and the caller.

use std::fmt;

use toolgate_wire::json::unescape_step;
use toolgate_wire::text::excerpt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Change {
    PlainDigits,
    /// JSON was taken out of the wrapping that is named.
    Decoded(&'static str),
    /// The value was given the type that is named.
    Converted(&'static str),
    MatchedOption,
    Wrapped,
    /// A required member is missing, and is checked as if it had its default.
    AssumedDefault,
    DroppedNull,
    DroppedBlank,
    DroppedStray,
    /// An unknown key was kept, so the call will be refused.
    Kept(Objection),
}

/// Why leaving out an unknown key could lose what the caller meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Objection {
    Resembles(String),
    BelongsIn(String),
    HoldsParameters,
    Softens,
    MayNarrow,
    WouldBeLost,
    NothingElseGiven,
}

/// How far a change goes, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Spelling,
    Value,
}

impl Change {
    /// `None` if nothing was changed.
    pub fn severity(&self) -> Option<Severity> {
        match self {
            Self::Kept(_) => None,
            Self::PlainDigits => Some(Severity::Spelling),
            _ => Some(Severity::Value),
        }
    }
}

pub struct Finding {
    pub pointer: String,
    pub change: Change,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = field_name(&self.pointer);
        match &self.change {
            Change::PlainDigits => write!(f, "wrote the integer `{field}` in plain digits"),
            Change::Decoded(wrapping) => write!(f, "decoded `{field}` from {wrapping}"),
            Change::Converted(kind) => write!(f, "converted `{field}` to {kind}"),
            Change::MatchedOption => write!(f, "spelt `{field}` as its schema does"),
            Change::Wrapped => write!(f, "put `{field}` in a list"),
            Change::AssumedDefault => write!(f, "left the required `{field}` to its default"),
            Change::DroppedNull => write!(f, "left out `{field}`, which was null"),
            Change::DroppedBlank => write!(f, "left out `{field}`, which was blank"),
            Change::DroppedStray => write!(f, "left out `{field}`, which is not a parameter"),
            Change::Kept(objection) => write!(f, "`{field}` is not a parameter{objection}"),
        }
    }
}

/// The rest of a sentence that says that a key is not a parameter.
impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resembles(name) => write!(f, "; did you mean `{name}`?"),
            Self::BelongsIn(name) => write!(f, " here; put it in `{}`.", excerpt(name, 200)),
            Self::HoldsParameters => f.write_str("; give what it holds in its place."),
            Self::Softens => f.write_str(", so the call would take effect in full."),
            Self::MayNarrow => f.write_str(", and without it the call may change more than meant."),
            Self::WouldBeLost => {
                f.write_str(", so the service would not get it; use one that is, or leave it out.")
            }
            Self::NothingElseGiven => f.write_str(", and no parameter stands beside it."),
        }
    }
}

/// `/edits/0/text` as `edits[0].text`.
pub fn field_name(pointer: &str) -> String {
    let mut name = String::new();
    for step in pointer.split('/').skip(1) {
        if step.parse::<usize>().is_ok() && !name.is_empty() {
            name.extend(["[", step, "]"]);
        } else {
            name.push_str(if name.is_empty() { "" } else { "." });
            name.push_str(&unescape_step(step));
        }
    }
    excerpt(&name, 200).into_owned()
}
