//! `policies/*.toml`. All the documents together form one policy, in which each id is unique.

mod cases;
mod limits;
mod output;
mod redactions;
mod rules;
pub(crate) mod scope;
pub(crate) mod terms;

use std::collections::HashMap;
use std::marker::PhantomData;

use cases::CaseKeys;
pub use cases::{EarlierExchange, PolicyTest};
use limits::CallLimitKeys;
use output::OutputKeys;
use redactions::RedactionKeys;
use rules::RuleKeys;
pub(crate) use rules::RuleMode;
use serde_json::{Value, json};
use toml::de::DeValue;
use toolgate_policy::{Condition, Limit, OutputRule, Policy, Redaction, Rule};

use crate::reader::types::Deferred;
use crate::reader::{Field, Key, Keys, Reader, Table, ValueType, keys};
use crate::{Diagnostic, Place};

keys! {
    /// A file of toolgate's policies/ folder.
    pub struct PolicyKeys<'a> {
        /// Rules that decide on calls.
        rule: ArrayOfTables<RuleKeys<'a>>,
        /// Limits on calls.
        limit: ArrayOfTables<CallLimitKeys<'a>>,
        /// Tests of the rules.
        test: ArrayOfTables<CaseKeys<'a>>,
        /// Budgets for results.
        output: ArrayOfTables<OutputKeys<'a>>,
        /// Redactions.
        redact: ArrayOfTables<RedactionKeys<'a>>,
    }
}

#[derive(Debug, Default)]
pub struct Policies {
    pub policy: Policy,
    pub cases: Vec<PolicyTest>,
    /// Where each rule, limit, budget and redaction was written, by its id.
    pub origins: HashMap<String, PolicyOrigin>,
    /// Each of those tables as it was written, after its key, such as `rule`. Unlike what was made
    /// of it, that is the same in every release.
    pub written: Vec<(&'static str, Value)>,
}

/// Where a table with an id was written, for problems that show only beside the pinned tools.
#[derive(Debug)]
pub struct PolicyOrigin {
    pub id: Place,
    pub table: Place,
    pub when: Option<Place>,
    pub cost: Option<Place>,
    /// Each pattern's key, text and place.
    pub patterns: Vec<(&'static str, String, Place)>,
}

impl PolicyOrigin {
    pub(crate) fn new(id: Place, table: &Table<'_>) -> Self {
        Self { id, table: table.whole_place(), when: None, cost: None, patterns: Vec::new() }
    }

    /// Notes the globs that the expression at `place` gives to `succeeded`.
    fn note_history(&mut self, expression: Option<&Condition>, place: Option<Place>) {
        let Some((expression, place)) = expression.zip(place) else { return };
        for glob in expression.history_patterns() {
            self.patterns.push(("succeeded", glob.source().to_owned(), place.clone()));
        }
    }
}

/// Gathers the tables of the policy's documents.
#[derive(Default)]
pub struct PoliciesBuilder {
    rules: Vec<Rule>,
    limits: Vec<Limit>,
    outputs: Vec<OutputRule>,
    redactions: Vec<Redaction>,
    cases: Vec<PolicyTest>,
    origins: HashMap<String, PolicyOrigin>,
    written: Vec<(&'static str, Value)>,
}

impl PoliciesBuilder {
    pub fn read_document(&mut self, keys: PolicyKeys<'_>) {
        let reader = keys.table.reader;
        for (rule, origin) in tables(&keys.rule).filter_map(rules::read) {
            self.register_id(&rule.id, origin, reader);
            self.rules.push(rule);
        }
        for (limit, origin) in tables(&keys.limit).filter_map(limits::read) {
            self.register_id(&limit.id, origin, reader);
            self.limits.push(limit);
        }
        self.cases.extend(tables(&keys.test).filter_map(PolicyTest::read));
        for (rule, origin) in tables(&keys.output).filter_map(output::read) {
            self.register_id(&rule.id, origin, reader);
            self.outputs.push(rule);
        }
        for (redaction, origin) in tables(&keys.redact).filter_map(redactions::read) {
            self.register_id(&redaction.id, origin, reader);
            self.redactions.push(redaction);
        }
        for key in ["rule", "limit", "output", "redact"] {
            let array = keys.table.get(key).and_then(|field| field.value().as_array());
            let tables = array.into_iter().flat_map(|array| array.iter());
            self.written.extend(tables.map(|table| (key, as_written(table.get_ref()))));
        }
        keys.check_keys();
    }

    fn register_id(&mut self, id: &str, origin: PolicyOrigin, reader: &Reader<'_>) {
        let Some(first) = self.origins.get(id) else {
            self.origins.insert(id.to_owned(), origin);
            return;
        };
        let help =
            format!("it is also at {}; the ledger needs each id to mean one thing", first.id);
        let problem = Diagnostic::error(format!("the id `{id}` is used twice"));
        reader.report(problem.at(&origin.id).help(help));
    }

    pub fn build(self) -> Policies {
        Policies {
            policy: Policy::new(self.rules, self.limits).with_output(self.outputs, self.redactions),
            cases: self.cases,
            origins: self.origins,
            written: self.written,
        }
    }
}

/// A value as JSON. A number that JSON cannot hold exactly becomes a string.
pub(crate) fn as_written(value: &DeValue<'_>) -> Value {
    match value {
        DeValue::String(text) => text.to_string().into(),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.as_str().into(), Value::from),
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(array) => array.iter().map(|item| as_written(item.get_ref())).collect(),
        DeValue::Table(table) => {
            let entries = table.iter();
            entries
                .map(|(key, item)| (key.get_ref().to_string(), as_written(item.get_ref())))
                .collect()
        }
    }
}

/// TOML's `[[key]]`.
pub struct ArrayOfTables<K>(PhantomData<K>);

impl<'a, K: ValueType<'a>> ValueType<'a> for ArrayOfTables<K> {
    type Value = Vec<Deferred<'a, K>>;

    fn read(field: Field<'a>) -> Option<Self::Value> {
        let elements = field.elements(&format!("[[{}]]", field.key))?;
        Some(elements.into_iter().map(Deferred::new).collect())
    }

    fn schema() -> Value {
        json!({ "type": "array", "items": K::schema() })
    }
}

fn tables<'a, K: ValueType<'a>>(key: &Key<'a, ArrayOfTables<K>>) -> impl Iterator<Item = K::Value> {
    key.read().into_iter().flatten().filter_map(|table| table.read())
}
