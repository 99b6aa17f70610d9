//! `[[test]]`: a call, and the decision that it should get.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde_json::Value;
use toolgate_policy::{Action, Labels};

use crate::Place;
use crate::field::Field;
use crate::table::Table;

#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub place: Place,
    pub tool: String,
    pub arguments: Value,
    pub expect: Action,
    /// One that must be among those that decide.
    pub rule: Option<String>,
    pub principal: Option<String>,
    /// In place of the principal's own.
    pub groups: Option<Vec<String>>,
    pub client: Option<String>,
    pub labels: Labels,
    /// Besides the tool's own.
    pub tool_labels: BTreeSet<String>,
    pub now: Option<SystemTime>,
}

impl Case {
    pub(super) fn read(mut table: Table<'_>) -> Option<Self> {
        let name = table.take("name").and_then(Field::word);
        let tool = table.require("tool").and_then(Field::word);
        let arguments =
            table.take("args").filter(|field| field.table().is_some()).and_then(Field::json);
        let expect =
            table.require("expect").and_then(|field| field.one_of(&Action::ALL, Action::as_str));
        let [rule, principal, client] =
            ["rule", "principal", "client"].map(|k| table.take(k).and_then(Field::word));
        let groups = table.take("groups").map(Field::names);
        let [run, mut of_principal, tool_labels] =
            ["run_labels", "principal_labels", "tool_labels"].map(|key| {
                BTreeSet::from_iter(table.take(key).map(Field::names).unwrap_or_default())
            });
        of_principal.extend(run.iter().cloned());
        let now = table.take("now").and_then(time);
        table.finish(&[]);
        Some(Self {
            name: name.or_else(|| tool.clone())?,
            place: table.place(),
            tool: tool?,
            arguments: arguments.unwrap_or_else(|| serde_json::json!({})),
            expect: expect?,
            labels: Labels { run, principal: of_principal },
            rule,
            principal,
            groups,
            client,
            tool_labels,
            now,
        })
    }
}

fn time(field: Field<'_>) -> Option<SystemTime> {
    let time =
        field.json()?.as_str().and_then(|text| humantime::parse_rfc3339_weak(text.trim()).ok());
    time.or_else(|| field.reject("is not a time in UTC", "write it like 2026-01-31T09:00:00Z"))
}
