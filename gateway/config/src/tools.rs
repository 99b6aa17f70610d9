//! `[tools.NAME]`: the operator's word on single tools.

use std::collections::BTreeSet;
use std::time::Duration;

use globset::{Glob, GlobMatcher};
use toolgate_policy::{Declared, Effect, Risk};

use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::table::Table;
use crate::{Diagnostic, Place};

#[derive(Debug, Clone, Default)]
pub struct ToolSettings {
    pub declared: Declared,
    pub timeout: Option<Duration>,
    pub risk: Option<Risk>,
    pub labels: BTreeSet<String>,
}

impl ToolSettings {
    /// These settings, with `base` filling the gaps. Labels add up.
    pub(crate) fn over(&self, base: Self) -> Self {
        let declared = Declared {
            effect: self.declared.effect.or(base.declared.effect),
            idempotent: self.declared.idempotent.or(base.declared.idempotent),
        };
        let labels = &self.labels | &base.labels;
        Self {
            declared,
            timeout: self.timeout.or(base.timeout),
            risk: self.risk.or(base.risk),
            labels,
        }
    }
}

#[derive(Debug)]
pub struct ToolRule {
    /// An upstream's name for a tool, or a glob over such names.
    pub pattern: String,
    pub place: Place,
    pub(crate) settings: ToolSettings,
    glob: Option<GlobMatcher>,
}

impl ToolRule {
    /// The rules from the least specific to the most: shorter globs, longer globs, exact names.
    pub(crate) fn read(tools: &Table<'_>) -> Vec<Self> {
        let mut rules: Vec<_> = tools.fields().filter_map(Self::read_one).collect();
        rules.sort_by_key(|rule| (rule.glob.is_none(), rule.pattern.len()));
        rules
    }

    fn read_one(field: Field<'_>) -> Option<Self> {
        let mut table = field.table()?;
        let declared = Declared {
            effect: table.take("effect").and_then(|f| f.one_of(&Effect::ALL, Effect::as_str)),
            idempotent: table.take("idempotent").and_then(Field::boolean),
        };
        let timeout = table.take("timeout").and_then(Field::duration);
        let risk = table.take("risk").and_then(|field| field.one_of(&Risk::ALL, Risk::as_str));
        let labels = table.take("labels").map(Field::names).into_iter().flatten().collect();
        table.refuse(&["hide", "fixed", "rename", "description"]);
        table.ignore(&["retries", "fallback"]);
        table.finish(TOP_KEYS);

        let (pattern, place) = (field.key.trim(), field.key_place());
        let glob = match pattern.contains(['*', '?', '[', '{']).then(|| Glob::new(pattern)) {
            Some(Ok(glob)) => Some(glob.compile_matcher()),
            Some(Err(error)) => {
                let problem = Diagnostic::error(format!("this is not a glob: {}", error.kind()));
                field
                    .reader
                    .report(problem.at(&place).help("`*` matches any text, as in \"get_*\""));
                return None;
            }
            None => None,
        };
        let settings = ToolSettings { declared, timeout, risk, labels };
        Some(Self { pattern: pattern.to_owned(), place, settings, glob })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}
