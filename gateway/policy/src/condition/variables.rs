//! The values of a condition's variables, for one call.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelTimestamp,
    CelUInt,
};
use cel::common::value::Val;
use chrono::{DateTime, Utc};
use serde_json::Value;
use toolgate_shell::{Access, Command, Script};

use super::prepare::HISTORY;
use super::sql::Summary;
use crate::footprint::paths_with;
use crate::guard::Trait;
use crate::{CallFacts, Footprint, PastCall, ToolFacts};

type Boxed<'a> = Box<dyn Val + 'a>;

pub fn variable<'a>(name: &str, tool: &'a ToolFacts, call: CallFacts<'a>) -> Boxed<'a> {
    match name {
        "args" => json(call.arguments),
        "tool" => map([
            ("name", text(&tool.name)),
            ("namespace", text(&tool.namespace)),
            ("effect", text(tool.effect.as_str())),
            ("risk", text(tool.risk.as_str())),
            ("trust", text(tool.trust.as_str())),
            ("labels", texts(&tool.labels)),
            ("traits", words(Trait::words(&tool.profile.traits))),
        ]),
        "principal" => {
            let known =
                [("name", text(&call.principal.name)), ("labels", texts(&call.labels.principal))];
            let has_groups = call.principal.missing_groups_claim.is_none();
            map(known
                .into_iter()
                .chain(has_groups.then(|| ("groups", texts(&call.principal.groups)))))
        }
        "client" => {
            let client = call.client.unwrap_or_default();
            let (name, version) = client.rsplit_once('/').unwrap_or((client, ""));
            let Footprint { cwd, project, home, .. } = call.footprint;
            map([
                ("name", text(name)),
                ("version", text(version)),
                ("cwd", folder(cwd.as_ref())),
                ("project", folder(project.as_ref())),
                ("home", folder(home.as_ref())),
            ])
        }
        "run" => map([
            ("id", text(call.run)),
            ("labels", texts(&call.labels.run)),
            ("traits", words(Trait::words(&call.labels.traits))),
        ]),
        "guard" => {
            let origins = call.guard.origins.iter().map(|(_, origin)| origin.as_str());
            map([("concerns", words(call.guard.kinds())), ("origins", words(origins))])
        }
        "shell" => shell(&call.footprint.script),
        "touched" => touched(call.footprint),
        HISTORY => {
            map(call.history.iter().map(|(glob, calls)| (glob, list(calls.iter().map(past_call)))))
        }
        // `now`
        _ => timestamp(call.now),
    }
}

fn past_call(call: &PastCall) -> Boxed<'_> {
    let known = [
        call.tool.as_ref().map(|tool| ("tool", text(tool))),
        call.arguments.as_ref().map(|arguments| ("args", json(arguments))),
        call.started_at.map(|time| ("started", timestamp(time))),
        call.ended_at.map(|time| ("ended", timestamp(time))),
    ];
    map(known.into_iter().flatten())
}

fn timestamp(time: SystemTime) -> Boxed<'static> {
    Box::new(CelTimestamp::from(DateTime::<Utc>::from(time).fixed_offset()))
}

/// The value of `sql(text, dialect)`.
pub fn sql_summary(summary: Summary) -> Boxed<'static> {
    let owned = |names: BTreeSet<String>| {
        list(names.into_iter().map(|name| Box::new(CelString::from(name)) as Boxed<'static>))
    };
    map([
        ("statements", Box::new(CelInt::from(summary.statements as i64)) as Boxed<'static>),
        ("kinds", owned(summary.kinds)),
        ("tables", owned(summary.tables)),
        ("functions", owned(summary.functions)),
    ])
}

fn shell(script: &Script) -> Boxed<'_> {
    map([
        ("commands", list(script.commands.iter().map(command))),
        ("hazards", names(&script.hazards)),
        ("unknown", names(&script.unknown)),
    ])
}

fn command(command: &Command) -> Boxed<'_> {
    let redirections = command.redirections.iter().map(|redirection| {
        map([("operator", text(&redirection.operator)), ("target", text(&redirection.target))])
    });
    map([
        ("name", text(&command.name)),
        ("args", texts(&command.args)),
        ("wrappers", texts(&command.wrappers)),
        ("redirections", list(redirections)),
        ("paths", texts(command.paths.iter().map(|used| &used.path))),
        ("reads", words(paths_with(&command.paths, Access::Reads))),
        ("writes", words(paths_with(&command.paths, Access::Writes))),
        ("removes", words(paths_with(&command.paths, Access::Removes))),
        ("hosts", texts(command.connections.iter().map(|connection| &connection.host))),
        ("unknown", names(&command.unknown)),
    ])
}

fn touched(footprint: &Footprint) -> Boxed<'_> {
    let changed = footprint.changed().map(|used| used.path.as_str());
    map([
        ("paths", texts(footprint.paths.iter().map(|used| &used.path))),
        ("reads", words(footprint.paths_with(Access::Reads))),
        ("writes", words(footprint.paths_with(Access::Writes))),
        ("removes", words(footprint.paths_with(Access::Removes))),
        ("outside", words(changed.filter(|path| !footprint.is_in_project(path)))),
        ("hosts", texts(&footprint.hosts)),
        ("controls", names(&footprint.controls)),
    ])
}

/// Empty if it is not known.
fn folder(path: Option<&PathBuf>) -> Boxed<'_> {
    text(path.and_then(|path| path.to_str()).unwrap_or_default())
}

fn names<T: Copy + Into<&'static str>>(items: &BTreeSet<T>) -> Boxed<'static> {
    words(items.iter().map(|item| (*item).into()))
}

fn json(value: &Value) -> Boxed<'_> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => Box::new(CelInt::from(signed)),
            (_, Some(large)) => Box::new(CelUInt::from(large)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or_default())),
        },
        Value::String(string) => text(string),
        Value::Array(elements) => list(elements.iter().map(json)),
        Value::Object(members) => {
            map(members.iter().map(|(key, value)| (key.as_str(), json(value))))
        }
    }
}

fn text(text: &str) -> Boxed<'_> {
    Box::new(CelString::from(text))
}

fn texts<'a>(items: impl IntoIterator<Item = &'a String>) -> Boxed<'a> {
    words(items.into_iter().map(String::as_str))
}

fn words<'a>(items: impl IntoIterator<Item = &'a str>) -> Boxed<'a> {
    list(items.into_iter().map(text))
}

fn list<'a>(items: impl Iterator<Item = Boxed<'a>>) -> Boxed<'a> {
    Box::new(CelList::from(Vec::from_iter(items)))
}

fn map<'a>(members: impl IntoIterator<Item = (&'a str, Boxed<'a>)>) -> Boxed<'a> {
    let members = members.into_iter().map(|(key, value)| (CelMapKey::from(key), value));
    Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
}
