//! The events that tell of changes. Each is a name and the members of its detail.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use toolgate_config::LOCAL_PRINCIPAL;

use super::recorded::Change;

pub type Draft = (&'static str, Map<String, Value>);

/// A principal is added before its keys, and removed after them.
pub fn of_access(changes: &[Change]) -> Vec<Draft> {
    let mut drafts = Vec::from_iter(changes.iter().flat_map(of_one));
    drafts.sort_by_key(|(name, _)| match *name {
        "key_removed" => 1,
        "key_added" => 2,
        "principal_removed" => 3,
        _ => 0,
    });
    drafts
}

fn of_one(Change { subject, from, to }: &Change) -> Vec<Draft> {
    let (kind, name) = subject.split_once(':').unwrap_or_default();
    let named = |key: &str, mut detail: Map<String, Value>| {
        detail.insert(key.into(), name.into());
        detail
    };
    let differences = || Map::from_iter([("changes".into(), differences(from, to))]);
    let role = |side: &Option<Value>| members(side).remove("role").unwrap_or_default();
    match (kind, from, to) {
        ("key", ..) => {
            let sides = [("key_removed", from), ("key_added", to)].into_iter();
            sides
                .filter(|(_, side)| side.is_some())
                .map(|(event, side)| (event, members(side)))
                .collect()
        }
        ("principal", None, _) if name != LOCAL_PRINCIPAL => {
            vec![("principal_added", named("principal", members(to)))]
        }
        ("principal", _, None) if name != LOCAL_PRINCIPAL => {
            vec![("principal_removed", named("principal", members(from)))]
        }
        ("principal", ..) => vec![("principal_changed", named("principal", differences()))],
        ("role", ..) => {
            let roles = Map::from_iter([("from".into(), role(from)), ("to".into(), role(to))]);
            vec![("role_changed", named("group", roles))]
        }
        ("admin", ..) => vec![("admin_changed", differences())],
        ("provider", ..) => vec![("provider_changed", differences())],
        // A later release has recorded a kind of thing that this one does not know.
        _ => Vec::new(),
    }
}

pub fn of_policy(changes: &[Change], policy_hash: &str) -> Vec<Draft> {
    let mut added = Vec::new();
    let mut removed = Vec::new();
    let mut changed = Vec::new();
    for Change { subject, from, to } in changes {
        let (kind, id) = subject.split_once(':').unwrap_or_default();
        let (list, key, value) = match (from, to) {
            (None, _) => (&mut added, "definition", members(to).into()),
            (_, None) => (&mut removed, "definition", members(from).into()),
            _ => (&mut changed, "changes", differences(from, to)),
        };
        let mut item = Map::from_iter([("kind".into(), kind.into()), ("id".into(), id.into())]);
        if kind != "redact" {
            item.insert(key.into(), value);
        }
        list.push(Value::from(item));
    }
    let detail = Map::from_iter([
        ("policy_hash".into(), policy_hash.into()),
        ("added".into(), added.into()),
        ("removed".into(), removed.into()),
        ("changed".into(), changed.into()),
    ]);
    vec![("policy_changed", detail)]
}

/// Each key whose value differs, with its `from` and `to`. Null stands for not set.
fn differences(from: &Option<Value>, to: &Option<Value>) -> Value {
    let from = members(from);
    let to = members(to);
    let keys = BTreeSet::from_iter(from.keys().chain(to.keys()));
    let differing = keys.into_iter().filter(|key| from.get(*key) != to.get(*key));
    let change = |key: &String| serde_json::json!({ "from": from.get(key), "to": to.get(key) });
    differing.map(|key| (key.as_str(), change(key))).collect()
}

fn members(side: &Option<Value>) -> Map<String, Value> {
    side.as_ref().and_then(Value::as_object).cloned().unwrap_or_default()
}
