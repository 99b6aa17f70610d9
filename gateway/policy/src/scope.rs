//! Which tools and callers a rule or a limit is about.

use std::collections::BTreeSet;

use globset::{Glob, GlobMatcher};
use serde::{Serialize, Serializer};

use crate::{Principal, ToolFacts};

/// The characters that do not stand for themselves in a glob.
const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// Globs, of which those written `!glob` are exceptions. With only exceptions, or with nothing at
/// all, everything else matches.
#[derive(Debug, Clone, Default)]
pub struct Patterns {
    wanted: Vec<Pattern>,
    excepted: Vec<Pattern>,
}

#[derive(Debug, Clone)]
struct Pattern {
    source: String,
    matcher: Matcher,
}

/// Most patterns are a name or a prefix, which need no regex to be compiled and run.
#[derive(Debug, Clone)]
enum Matcher {
    Exact,
    Prefix,
    Glob(Box<GlobMatcher>),
}

impl Pattern {
    fn new(source: &str) -> Result<Self, globset::Error> {
        let is_plain = |text: &str| !text.contains(SPECIAL);
        let matcher = match source.strip_suffix('*') {
            None if is_plain(source) => Matcher::Exact,
            Some(prefix) if is_plain(prefix) => Matcher::Prefix,
            _ => Matcher::Glob(Box::new(Glob::new(source)?.compile_matcher())),
        };
        Ok(Self { source: source.into(), matcher })
    }

    fn is_match(&self, name: &str) -> bool {
        match &self.matcher {
            Matcher::Exact => name == self.source,
            Matcher::Prefix => name.starts_with(self.source.trim_end_matches('*')),
            Matcher::Glob(glob) => glob.is_match(name),
        }
    }
}

impl Patterns {
    pub fn add(&mut self, pattern: &str) -> Result<(), globset::Error> {
        let (list, glob) = match pattern.strip_prefix('!') {
            Some(glob) => (&mut self.excepted, glob),
            None => (&mut self.wanted, pattern),
        };
        list.push(Pattern::new(glob.trim())?);
        Ok(())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matches_set([name].into_iter())
    }

    pub(crate) fn matches_all(&self) -> bool {
        self.wanted.is_empty() && self.excepted.is_empty()
    }

    /// Whether only what is named matches, and not everything but the exceptions.
    pub(crate) fn wants_some(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// A name that matches begins with one of these. Each comes with whether it is the whole name.
    pub(crate) fn beginnings(&self) -> Vec<(&str, bool)> {
        if !self.wants_some() {
            return vec![("", false)];
        }
        let mut all = Vec::new();
        for Pattern { source, .. } in &self.wanted {
            all.push(
                source.split_once(SPECIAL).map_or((&**source, true), |(start, _)| (start, false)),
            );
        }
        all
    }

    /// The wanted globs and the exceptions, each sorted.
    pub(crate) fn sources(&self) -> (BTreeSet<&str>, BTreeSet<&str>) {
        fn sorted(globs: &[Pattern]) -> BTreeSet<&str> {
            globs.iter().map(|glob| glob.source.as_str()).collect()
        }
        (sorted(&self.wanted), sorted(&self.excepted))
    }

    /// Whether at least one of `names` is wanted, and none of them is excepted.
    pub fn matches_set<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> bool {
        let hits =
            |globs: &[Pattern]| names.clone().any(|name| globs.iter().any(|g| g.is_match(name)));
        (self.wanted.is_empty() || hits(&self.wanted)) && !hits(&self.excepted)
    }

    fn excepts_any(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.excepted.iter().any(|glob| glob.is_match(name)))
    }

    /// Whether this is certain to match all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_within = |some: &[Pattern], all: &[Pattern]| {
            some.iter().all(|glob| all.iter().any(|one| one.source == glob.source))
        };
        let wants_all = self.wanted.is_empty()
            || (!other.wanted.is_empty() && is_within(&other.wanted, &self.wanted));
        wants_all && is_within(&self.excepted, &other.excepted)
    }
}

/// In sorted order, since this goes into the policy's hash.
impl Serialize for Patterns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.sources().serialize(serializer)
    }
}

/// The tools and callers that a rule applies to. Every field must match.
#[derive(Debug, Clone, Default, Serialize)]
pub struct RuleScope {
    pub tools: Patterns,
    pub effects: Patterns,
    pub risks: Patterns,
    pub trust: Patterns,
    pub labels: Patterns,
    pub principals: Patterns,
    pub groups: Patterns,
}

impl RuleScope {
    /// The fields that [`tool_mismatch`](Self::tool_mismatch) goes by.
    pub(crate) fn tool_patterns(&self) -> [&Patterns; 5] {
        [&self.tools, &self.effects, &self.risks, &self.trust, &self.labels]
    }

    /// The configuration key that puts `tool` out of scope, if any does.
    pub fn tool_mismatch(&self, tool: &ToolFacts) -> Option<&'static str> {
        first_failed([
            ("tools", self.tools.matches(&tool.name)),
            ("effects", self.effects.matches(tool.effect.as_str())),
            ("risks", self.risks.matches(tool.risk.as_str())),
            ("trust", self.trust.matches(tool.trust.as_str())),
            ("labels", self.labels.matches_set(tool.labels.iter().map(String::as_str))),
        ])
    }

    /// The configuration key that puts the caller out of scope, if any does. A caller whose groups
    /// are unknown is out of scope only where that is certain.
    pub fn caller_mismatch(&self, principal: &Principal) -> Option<&'static str> {
        let is_in_groups = self.groups.matches_set(principal.groups.iter().map(String::as_str));
        first_failed([
            ("principals", self.principals.matches(&principal.name)),
            ("groups", is_in_groups || self.missing_claim(principal).is_some()),
        ])
    }

    /// The groups claim that the caller's token lacks, if that leaves open whether it is in scope.
    pub(crate) fn missing_claim<'a>(&self, principal: &'a Principal) -> Option<&'a str> {
        let claim = principal.missing_groups_claim.as_deref()?;
        let is_surely_in = self.groups.excepted.is_empty()
            && self.groups.matches_set(principal.groups.iter().map(String::as_str));
        (!is_surely_in && !self.groups.excepts_any(&principal.groups)).then_some(claim)
    }

    /// Whether every caller in `other` is certain to be in this scope too.
    pub fn covers_callers_of(&self, other: &Self) -> bool {
        self.principals.covers(&other.principals) && self.groups.covers(&other.groups)
    }
}

fn first_failed<const N: usize>(checks: [(&'static str, bool); N]) -> Option<&'static str> {
    checks.into_iter().find(|(_, passed)| !passed).map(|(key, _)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_agree_with_the_glob() {
        let mut rng = fastrand::Rng::with_seed(11);
        let mut text = |letters: &[char]| {
            String::from_iter((0..rng.usize(..4)).filter_map(|_| rng.choice(letters)))
        };
        for _ in 0..500 {
            let source = text(&['a', 'é', '/', '.', ',', '*', '*', '?']);
            let pattern = Pattern::new(&source).unwrap();
            let glob = Glob::new(&source).unwrap().compile_matcher();
            for name in (0..20).map(|_| text(&['a', 'é', '/', '.', ',', '\n'])) {
                assert_eq!(pattern.is_match(&name), glob.is_match(&name), "{source:?} {name:?}");
            }
        }
    }
}
