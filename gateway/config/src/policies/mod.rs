//! `policies/*.toml`. All the files of the folder form one policy.

mod cases;
mod limits;
mod output;
mod rules;

use std::collections::HashMap;
use std::path::Path;

pub use cases::Case;
use toolgate_policy::{Limit, OutputRule, Policy, Redaction, Rule};

use crate::field::Field;
use crate::table::{Table, Variables};
use crate::{Diagnostic, Findings, Place, folder};

#[derive(Debug, Default)]
pub struct Policies {
    pub policy: Policy,
    pub cases: Vec<Case>,
    /// By id.
    pub origins: HashMap<String, Origin>,
}

/// Where a table with an id was written, for problems that show only beside the pinned tools.
#[derive(Debug)]
pub struct Origin {
    pub id: Place,
    pub when: Option<Place>,
    /// Each pattern as written, with its key.
    pub patterns: Vec<(&'static str, String, Place)>,
}

#[derive(Default)]
struct Collected {
    rules: Vec<Rule>,
    limits: Vec<Limit>,
    outputs: Vec<OutputRule>,
    redactions: Vec<Redaction>,
    cases: Vec<Case>,
    origins: HashMap<String, Origin>,
}

impl Policies {
    pub(crate) fn read(folder: &Path, findings: &mut Findings) -> Self {
        let mut all = Collected::default();
        for file in folder::policy_files(folder, findings) {
            crate::read(crate::SourceFile::read(&file), Variables::Literal, findings, |table| {
                all.read_file(table)
            });
        }
        Self {
            policy: Policy::new(all.rules, all.limits).with_output(all.outputs, all.redactions),
            cases: all.cases,
            origins: all.origins,
        }
    }
}

impl Collected {
    fn read_file(&mut self, mut file: Table<'_>) {
        for (rule, origin) in tables(file.take("rule")).filter_map(rules::read) {
            self.claim(&rule.id, origin, &file);
            self.rules.push(rule);
        }
        for (limit, origin) in tables(file.take("limit")).filter_map(limits::read) {
            self.claim(&limit.id, origin, &file);
            self.limits.push(limit);
        }
        self.cases.extend(tables(file.take("test")).filter_map(Case::read));
        for (rule, origin) in tables(file.take("output")).filter_map(output::read_budget) {
            self.claim(&rule.id, origin, &file);
            self.outputs.push(rule);
        }
        for (rule, origin) in tables(file.take("redact")).filter_map(output::read_redaction) {
            self.claim(&rule.id, origin, &file);
            self.redactions.push(rule);
        }
        file.finish(&[]);
    }

    fn claim(&mut self, id: &str, origin: Origin, file: &Table<'_>) {
        match self.origins.get(id) {
            Some(first) => file.reader.report(
                Diagnostic::error(format!("the id `{id}` is used twice")).at(&origin.id).help(
                    format!(
                        "it is also at {}; the ledger needs each id to mean one thing",
                        first.id
                    ),
                ),
            ),
            None => drop(self.origins.insert(id.to_owned(), origin)),
        }
    }
}

fn tables(field: Option<Field<'_>>) -> impl Iterator<Item = Table<'_>> {
    let elements = field.and_then(|field| field.elements(&format!("[[{}]]", field.key)));
    elements.into_iter().flatten().filter_map(Field::table)
}
