//! The rules on a call's data: budgets for the size of a result, and redactions.

use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize, Serializer};

use crate::{JsonPath, Patterns, RuleScope};

const DEFAULT_MAX_TOKENS: usize = 8000;
/// Only for telling which of two budgets is the tighter.
const BYTES_PER_TOKEN: usize = 4;

#[derive(Debug, Serialize)]
pub struct OutputRule {
    pub id: String,
    pub scope: RuleScope,
    pub clients: Patterns,
    pub max_tokens: Option<usize>,
    pub max_bytes: Option<usize>,
    pub overflow: Option<Overflow>,
    pub enforces_schema: bool,
}

/// What happens to a result that is over its budget, ordered from the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    Deny,
    Truncate,
    Spill,
}

impl Overflow {
    pub const ALL: [Self; 3] = [Self::Spill, Self::Truncate, Self::Deny];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Truncate => "truncate",
            Self::Spill => "spill",
        }
    }
}

/// The largest result that a caller is given whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    pub tokens: usize,
    pub bytes: usize,
    pub overflow: Overflow,
}

impl Default for Budget {
    fn default() -> Self {
        Self { tokens: DEFAULT_MAX_TOKENS, bytes: usize::MAX, overflow: Overflow::Spill }
    }
}

impl Budget {
    /// Combines `rules`. Each bound is the lowest that any of them sets. `overflow` comes from the
    /// tightest of those that set it.
    pub(crate) fn of<'a>(rules: impl Iterator<Item = &'a OutputRule> + Clone) -> Self {
        let default = Self::default();
        let budget_of = |rule: &OutputRule| Self {
            tokens: rule.max_tokens.unwrap_or(default.tokens),
            bytes: rule.max_bytes.unwrap_or(default.bytes),
            overflow: rule.overflow.unwrap_or(default.overflow),
        };
        let budgets = rules.clone().filter(|rule| rule.overflow.is_some()).map(budget_of);
        Self {
            tokens: rules
                .clone()
                .filter_map(|rule| rule.max_tokens)
                .min()
                .unwrap_or(default.tokens),
            bytes: rules.filter_map(|rule| rule.max_bytes).min().unwrap_or(default.bytes),
            overflow: budgets.min_by_key(Self::rank).unwrap_or(default).overflow,
        }
    }

    pub fn tightest(self, other: Self) -> Self {
        let overflow = std::cmp::min_by_key(self, other, Self::rank).overflow;
        Self { tokens: self.tokens.min(other.tokens), bytes: self.bytes.min(other.bytes), overflow }
    }

    /// Sorts tighter budgets first.
    fn rank(&self) -> (usize, Overflow) {
        (self.bytes.min(self.tokens * BYTES_PER_TOKEN), self.overflow)
    }

    /// Whether a text of this length fits without its tokens being counted. No token is shorter
    /// than a byte.
    pub fn fits_by_length(&self, bytes: usize) -> bool {
        bytes <= self.tokens.min(self.bytes)
    }
}

#[derive(Debug, Serialize)]
pub struct Redaction {
    pub id: String,
    pub scope: RuleScope,
    pub detectors: Vec<Detector>,
    #[serde(serialize_with = "sources")]
    pub patterns: Vec<Regex>,
    pub paths: Vec<JsonPath>,
    pub in_results: bool,
    pub in_arguments: bool,
    /// A match in the arguments refuses the call.
    pub refuses: bool,
}

fn sources<S: Serializer>(patterns: &[Regex], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(patterns.iter().map(Regex::as_str))
}

/// A built-in pattern for one kind of sensitive data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Detector {
    ApiKeys,
    PrivateKeys,
    Jwts,
    Emails,
    Cards,
}

impl Detector {
    pub const ALL: [Self; 5] =
        [Self::ApiKeys, Self::PrivateKeys, Self::Jwts, Self::Emails, Self::Cards];
    pub const CREDENTIALS: [Self; 3] = [Self::ApiKeys, Self::PrivateKeys, Self::Jwts];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ApiKeys => "api-keys",
            Self::PrivateKeys => "private-keys",
            Self::Jwts => "jwts",
            Self::Emails => "emails",
            Self::Cards => "cards",
        }
    }
}

/// All that policy says about the data of one call.
#[derive(Debug, Clone, Default)]
pub struct Shaping {
    pub budget: Budget,
    pub enforces_schema: bool,
    /// The redactions to apply to the result.
    pub results: Vec<Arc<Redaction>>,
    /// The redactions to apply to the arguments.
    pub arguments: Vec<Arc<Redaction>>,
}
