//! The rules on a call's data: budgets for the size of a result, and redactions.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::{Deserialize, Serialize, Serializer};

use crate::{JsonPath, Patterns, RuleScope};

/// What a model's context has room for many times over.
const MODEST_TOKENS: usize = 8000;
/// The most text that a tool can have Claude Code take, with `anthropic/maxResultSizeChars`.
const LARGEST_TEXT_CHARS: usize = 500_000;
/// Cline drops the middle of a result whose JSON has more characters.
const CLINE_MAX_BYTES: usize = 8000;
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

impl OutputRule {
    pub(crate) fn sets_budget(&self) -> bool {
        self.max_tokens.is_some() || self.max_bytes.is_some() || self.overflow.is_some()
    }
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

/// The largest result that a caller is given whole. A bound of `usize::MAX` is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Budget {
    pub tokens: usize,
    /// Of the result's JSON.
    pub bytes: usize,
    /// Of the result's text, without its images and other media.
    pub chars: usize,
    pub overflow: Overflow,
}

impl Default for Budget {
    fn default() -> Self {
        Self::UNLIMITED
    }
}

impl Budget {
    pub const UNLIMITED: Self = Self {
        tokens: usize::MAX,
        bytes: usize::MAX,
        chars: usize::MAX,
        overflow: Overflow::Spill,
    };
    /// Cuts only what no client would hand its model whole.
    pub const LARGEST: Self = Self { chars: LARGEST_TEXT_CHARS, ..Self::UNLIMITED };
    const MODEST: Self = Self { tokens: MODEST_TOKENS, ..Self::UNLIMITED };

    /// Combines `rules`. Each bound is the lowest that any of them sets. `overflow` comes from the
    /// tightest of those that set it.
    pub(crate) fn of<'a>(rules: impl Iterator<Item = &'a OutputRule> + Clone) -> Self {
        let own_budget = |rule: &OutputRule| {
            Some(Self::of_keys(rule.max_tokens, rule.max_bytes, rule.overflow?))
        };
        let tightest = rules.clone().filter_map(own_budget).min_by_key(Self::rank);
        let tokens = rules.clone().filter_map(|rule| rule.max_tokens).min();
        let bytes = rules.filter_map(|rule| rule.max_bytes).min();
        match (tokens, bytes, tightest) {
            (None, None, None) => Self::UNLIMITED,
            _ => Self::of_keys(tokens, bytes, tightest.unwrap_or_default().overflow),
        }
    }

    /// An `overflow` with no bound would mean nothing, so it has a modest one.
    fn of_keys(tokens: Option<usize>, bytes: Option<usize>, overflow: Overflow) -> Self {
        let unset = if bytes.is_some() { Self::UNLIMITED } else { Self::MODEST };
        Self {
            tokens: tokens.unwrap_or(unset.tokens),
            bytes: bytes.unwrap_or(unset.bytes),
            overflow,
            ..unset
        }
    }

    /// The budget for an agent that the gateway runs, as no client guards that one's context.
    pub fn for_own_agent(self) -> Self {
        if self.tokens == usize::MAX { Self { tokens: MODEST_TOKENS, ..self } } else { self }
    }

    /// The budget for what the gateway itself writes under this one: a preview or a page. If the
    /// client cut that again, the model would miss text that it is told it has seen.
    ///
    /// `client` is `name/version`.
    pub fn for_pages(self, client: Option<&str>) -> Self {
        let client = client.unwrap_or_default().to_lowercase();
        let mut budget = Self { chars: usize::MAX, ..self };
        let is_unbounded = self.tokens == usize::MAX && self.bytes == usize::MAX;
        // Claude Code moves over 50,000 characters to a file, and a modest page has fewer.
        if is_unbounded || client.starts_with("claude-code") {
            budget.tokens = budget.tokens.min(MODEST_TOKENS);
        }
        if client.contains("cline") {
            budget.bytes = budget.bytes.min(CLINE_MAX_BYTES);
        }
        budget
    }

    pub fn tightest(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.min(other.tokens),
            bytes: self.bytes.min(other.bytes),
            chars: self.chars.min(other.chars),
            overflow: std::cmp::min_by_key(self, other, Self::rank).overflow,
        }
    }

    /// Sorts tighter budgets first.
    fn rank(&self) -> (usize, Overflow) {
        (self.bytes.min(self.tokens.saturating_mul(BYTES_PER_TOKEN)), self.overflow)
    }

    /// Whether a text of this length fits without being counted. No token or character is shorter
    /// than a byte.
    pub fn fits_by_length(&self, bytes: usize) -> bool {
        bytes <= self.tokens.min(self.bytes).min(self.chars)
    }
}

#[derive(Debug, Clone, Serialize)]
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

impl Redaction {
    /// Whether it takes more than credentials out of results: such values as a schema describes.
    pub(crate) fn rewrites_data(&self) -> bool {
        let is_of_data = |detector| !Detector::CREDENTIALS.contains(detector);
        self.in_results
            && (!self.paths.is_empty()
                || !self.patterns.is_empty()
                || self.detectors.iter().any(is_of_data))
    }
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

/// A line such as `DB_PASSWORD=…`, unless its value is a variable or a placeholder.
const SECRET_SETTING: &str = r#"(?mx) ^ ([0-9]+[:-])? (export\x20)?
    [A-Z0-9_]* (KEY|SECRET|TOKEN|PASSWORD|PASSWD|PASS|CREDENTIALS?|DSN|DATABASE_URL) (_[A-Z0-9_]*)?
    = ["']? [^\s"'$<{(`] .{5,}"#;

/// All that policy says about the data of one call.
#[derive(Debug, Clone, Default)]
pub struct Shaping {
    /// The operator's. Where that is unlimited, the caller's endpoint may have a default.
    pub budget: Budget,
    pub enforces_schema: bool,
    /// The redactions to apply to the result.
    pub results: Vec<Arc<Redaction>>,
    /// The redactions to apply to the arguments.
    pub arguments: Vec<Arc<Redaction>>,
}

impl Shaping {
    /// For the output of a search through whole folders, which can show lines of `.env` without
    /// saying where they are from. A rule that takes API keys out of it then takes those too.
    pub fn add_secret_settings(&mut self) {
        static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SECRET_SETTING).ok());
        let for_keys = self.results.iter_mut().find(|it| it.detectors.contains(&Detector::ApiKeys));
        if let Some(rule) = for_keys {
            Arc::make_mut(rule).patterns.extend(PATTERN.clone());
        }
    }
}
