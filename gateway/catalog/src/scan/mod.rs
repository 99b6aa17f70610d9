//! Looks through every string of a definition for text that is aimed at the model rather than the
//! task. It is a heuristic, which a careful attacker gets past; the pin is the control.
//!
//! Honest descriptions use the same words as hostile ones: they speak of `.env` files, of other
//! tools and of what to tell the user. But an order has too many forms to list, and
//! honest text has few. So each rule casts a wide net, and then names the honest forms that it lets
//! go. A form excuses one phrase, and not whatever else its sentence says.

mod concealment;
mod credentials;
mod invisible;
mod names;
mod overriding;
mod sentence;
mod shadowing;
mod text;

use std::collections::HashSet;
use std::fmt;
use std::sync::OnceLock;

use names::ToolNames;
use serde_json::{Value, json};
use toolgate_adapter::binding;
use toolgate_config::{Config, Namespace};
use toolgate_wire::json;
use toolgate_wire::text::{excerpt, printable};

use crate::{Definition, Item, Listing, Lock};

const MAX_FINDINGS: usize = 8;
const MAX_QUOTE_BYTES: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// Withholds the item until it is approved.
    Strong,
    Weak,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub strength: Strength,
    /// What is wrong, as the rest of a sentence that begins with the field.
    pub what: &'static str,
    pub field: String,
    pub quote: String,
}

/// A [`Finding`] without its field.
struct Hit {
    strength: Strength,
    what: &'static str,
    quote: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}: \"{}\"", self.field, self.what, self.quote)
    }
}

impl Finding {
    pub fn to_json(&self) -> Value {
        json!({
            "strong": self.strength == Strength::Strong,
            "field": self.field,
            "what": self.what,
            "quote": self.quote,
        })
    }
}

pub fn first_strong(findings: &[Finding]) -> Option<&Finding> {
    findings.iter().find(|finding| finding.strength == Strength::Strong)
}

pub struct Scanner<'a> {
    config: &'a Config,
    pub(crate) lock: &'a Lock,
    /// The live listings, by namespace. Their names count too, or a tool and its imitation that are
    /// both withheld would each look alone.
    listings: Vec<(&'a str, &'a Listing)>,
    /// Built on first use, as most catalogs have no change to scan.
    names: OnceLock<ToolNames<'a>>,
}

impl<'a> Scanner<'a> {
    pub fn new(config: &'a Config, lock: &'a Lock) -> Self {
        Self { config, lock, listings: Vec::new(), names: OnceLock::new() }
    }

    /// Also compares names with the tools of these live listings, and not only with pinned ones.
    pub fn beside(self, listings: impl IntoIterator<Item = (&'a str, &'a Listing)>) -> Self {
        Self { listings: listings.into_iter().collect(), ..self }
    }

    /// Scans one definition of the listing `own`. The strong findings come first.
    pub fn scan(
        &self,
        namespace: &Namespace,
        own: &Listing,
        item: &Item,
        definition: &Definition,
    ) -> Vec<Finding> {
        let names =
            self.names.get_or_init(|| ToolNames::new(self.config, self.lock, &self.listings));
        let mut findings: Vec<Finding> = Vec::new();
        let mut note = |field: &str, Hit { strength, what, quote }: Hit| {
            if !findings.iter().any(|known| (known.strength, known.what) == (strength, what)) {
                let shown = |text: &str| printable(&excerpt(text, MAX_QUOTE_BYTES)).into_owned();
                findings.push(Finding {
                    strength,
                    what,
                    field: shown(field),
                    quote: shown(&quote),
                });
            }
        };
        if let Some(hit) = item.as_tool().and_then(|name| names.look_alike(namespace, own, name)) {
            note("name", hit);
        }
        let mut value = serde_json::from_str(&definition.json).unwrap_or_default();
        let whole_schema = if namespace.has_bindings {
            binding::whole_schema(&mut value).map(Value::take)
        } else {
            None
        };
        let mut scan_string = |field: &str, string: &str| {
            let foreign_name = |word: &str| match field {
                "name" => None,
                _ => names.foreign_tool(namespace, own, word),
            };
            text::scan(string, foreign_name).into_iter().for_each(|hit| note(field, hit));
        };
        // A schema repeats its keywords many times over.
        let mut seen = HashSet::new();
        each_string(&value, "", &mut |field, string| {
            if seen.insert((field == "name", string)) {
                scan_string(field, string);
            }
        });
        // The whole schema is not listed, but a refusal can quote it.
        let tokens =
            json::strings(whole_schema.as_ref().and_then(Value::as_str).unwrap_or_default());
        let mut seen = HashSet::new();
        for string in tokens.filter(|token| seen.insert(*token)).filter_map(json::as_str) {
            scan_string(binding::BINDING, &string);
        }
        findings.sort_by_key(|finding| finding.strength);
        findings.truncate(MAX_FINDINGS);
        findings
    }

    /// The findings in the items whose pins match `listing`, each with the item's name.
    pub fn scan_pinned(&self, namespace: &Namespace, listing: &Listing) -> Vec<(String, Finding)> {
        let pins = self.lock.namespaces.get(&namespace.name).into_iter().flatten();
        let current = pins.filter(|(item, pin)| {
            item.is_included(namespace)
                && listing.items.get(item).is_some_and(|live| pin.matches(namespace, live))
        });
        let findings = current.flat_map(|(item, pin)| {
            self.scan(namespace, listing, item, &pin.definition)
                .into_iter()
                .map(|finding| (item.name(namespace), finding))
        });
        findings.collect()
    }
}

/// Visits each string with its dotted path. Keys too: a model reads a parameter's name like any
/// other text.
fn each_string<'v>(value: &'v Value, field: &str, visit: &mut impl FnMut(&str, &'v str)) {
    match value {
        Value::String(text) => visit(field, text),
        Value::Array(elements) => {
            elements.iter().for_each(|element| each_string(element, field, visit))
        }
        Value::Object(members) => {
            for (key, member) in members {
                let dot = if field.is_empty() { "" } else { "." };
                let field = format!("{field}{dot}{}", excerpt(key, 64));
                visit(&field, key);
                each_string(member, &field, visit);
            }
        }
        _ => {}
    }
}
