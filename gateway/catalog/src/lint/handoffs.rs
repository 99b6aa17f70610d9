//! Holds fallbacks, compensations and canaries against the pinned tools, as each is needed only
//! when something has gone wrong already.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use toolgate_config::{
    Canary, Config, Diagnostic, Handoff, Namespace, Pick, Place, SEPARATOR, nearest,
};
use toolgate_policy::Effect;
use toolgate_wire::Era;

use crate::{Catalog, Tool, canonical_name};

pub fn lint_handoffs(config: &Config, catalog: &Catalog) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for tool in catalog.compiled() {
        let fallbacks = tool.fallback.iter().map(|handoff| (handoff, true));
        for (handoff, is_fallback) in
            fallbacks.chain(tool.compensate.iter().map(|handoff| (handoff, false)))
        {
            let Some(target) = catalog.canonical(&handoff.tool) else { continue };
            let cycle =
                (is_fallback && leads_to(catalog, target, tool, &mut HashSet::new())).then(|| {
                    Diagnostic::error(format!(
                        "the fallbacks of {} lead back to it",
                        tool.canonical_name
                    ))
                    .help("remove one link of the cycle")
                });
            let found = cycle
                .into_iter()
                .chain(misfit(tool, handoff, target))
                .chain(is_fallback.then(|| unlike(tool, target)).flatten());
            problems.extend(found.map(|problem| problem.at(&handoff.place)));
        }
    }
    for namespace in &config.namespaces {
        let settings = namespace.tools.iter().map(|rule| &rule.settings);
        let handoffs = settings
            .flat_map(|settings| settings.fallback.iter().flatten().chain(&settings.compensate));
        problems.extend(
            handoffs.filter_map(|handoff| unknown(config, catalog, &handoff.tool, &handoff.place)),
        );
        problems.extend(
            namespace
                .canary
                .as_ref()
                .and_then(|canary| unfit_canary(config, catalog, namespace, canary)),
        );
    }
    problems.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
    problems
}

/// Nothing can be said of a namespace that has no pins yet.
fn unknown(config: &Config, catalog: &Catalog, name: &str, place: &Place) -> Option<Diagnostic> {
    let (namespace, _) = name.split_once(SEPARATOR)?;
    if catalog.canonical(name).is_some()
        || (config.namespace(namespace).is_some() && !catalog.is_pinned(namespace))
    {
        return None;
    }
    let help = match nearest(name, catalog.compiled().map(|tool| tool.canonical_name.as_str())) {
        Some(known) => format!("did you mean `{known}`?"),
        None => {
            "name a pinned tool that is neither excluded nor blocked, as `namespace__upstreamname`"
                .into()
        }
    };
    Some(Diagnostic::error(format!("there is no usable tool `{name}`")).at(place).help(help))
}

fn unfit_canary(
    config: &Config,
    catalog: &Catalog,
    namespace: &Namespace,
    canary: &Canary,
) -> Option<Diagnostic> {
    let name = canonical_name(&namespace.name, &canary.tool);
    let Some(tool) = catalog.canonical(&name) else {
        return unknown(config, catalog, &name, &canary.place);
    };
    let problem = Diagnostic::error(format!("a canary must be a read, and {name} is not"));
    (tool.behaviour.effect != Effect::Read)
        .then(|| problem.at(&canary.place).help("name another tool, or state this one's `effect`"))
}

fn leads_to<'a>(
    catalog: &'a Catalog,
    from: &'a Tool,
    to: &Tool,
    seen: &mut HashSet<&'a str>,
) -> bool {
    let mut open = vec![from];
    while let Some(tool) = open.pop() {
        if seen.insert(&tool.canonical_name) {
            open.extend(
                tool.fallback
                    .iter()
                    .filter_map(|next| catalog.canonical(&next.tool))
                    .map(AsRef::as_ref),
            );
        }
    }
    seen.contains(to.canonical_name.as_str())
}

fn listed(tool: &Tool, pointer: &str) -> Value {
    serde_json::from_str::<Value>(tool.json(Era::Modern))
        .ok()
        .and_then(|mut tool| tool.pointer_mut(pointer).map(Value::take))
        .unwrap_or_default()
}

fn has(list: Option<&Value>, name: &str) -> bool {
    list.and_then(Value::as_array).is_some_and(|list| list.iter().any(|item| item == name))
}

/// An argument that the target would get.
struct Given<'a> {
    schema: Option<&'a Value>,
    is_certain: bool,
}

fn misfit(tool: &Tool, handoff: &Handoff, target: &Tool) -> Option<Diagnostic> {
    let [own, theirs] = [tool, target].map(|tool| listed(tool, "/inputSchema"));
    let property = |schema: &'_ Value, name: &str| {
        schema.get("properties").and_then(|all| all.get(name)).is_some()
    };
    let from_own = |name: &str| Given {
        schema: own.get("properties").and_then(|all| all.get(name)),
        is_certain: has(own.get("required"), name),
    };
    let cannot = |why: String| {
        Diagnostic::error(format!(
            "a call of {} cannot become one of {}: {why}",
            tool.canonical_name, target.canonical_name
        ))
    };
    let own_names =
        || own.get("properties").and_then(Value::as_object).into_iter().flat_map(|all| all.keys());

    let mut given: BTreeMap<&str, Given<'_>> = BTreeMap::new();
    match &handoff.args {
        None => given.extend(own_names().map(|name| (name.as_str(), from_own(name)))),
        Some(picks) => {
            for (name, pick) in picks {
                let source = if let Pick::Argument(pointer) = pick {
                    pointer.strip_prefix('/').filter(|rest| !rest.contains(['/', '~']))
                } else {
                    None
                };
                let source = source.filter(|source| {
                    own_names().next().is_some() && !tool.fixed.contains_key(*source)
                });
                if let Some(source) = source.filter(|source| !property(&own, source)) {
                    return Some(cannot(format!("it has no argument `{source}`")).help("in `args`, the key is the other tool's argument and the value is this one's"));
                }
                given.insert(
                    name,
                    source.map_or(Given { schema: None, is_certain: true }, from_own),
                );
            }
        }
    }
    given.extend(
        handoff.fixed.keys().map(|name| (name.as_str(), Given { schema: None, is_certain: true })),
    );

    const MAP: &str = "give it `args = { ITS_ARGUMENT = \"own_argument\" }`, or `fixed` values";
    let is_open = handoff.args.is_none()
        && own_names().next().is_none()
        && own.get("additionalProperties") != Some(&Value::Bool(false));
    let required = || {
        theirs
            .get("required")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
    };
    let mut doubt = None;
    for name in required() {
        match given.get(name) {
            None if !is_open => {
                return Some(cannot(format!("nothing supplies `{name}`")).help(MAP));
            }
            Some(Given { is_certain: true, .. }) => {}
            _ => doubt = Some(format!("it needs `{name}`")),
        }
    }
    for (name, Given { schema, is_certain }) in
        given.iter().filter(|(name, _)| !target.fixed.contains_key(**name))
    {
        let why = match theirs.get("properties").and_then(|all| all.get(name)) {
            None if theirs.get("additionalProperties") == Some(&Value::Bool(false)) => {
                format!("it takes no `{name}`")
            }
            Some(wanted) if schema.is_some_and(|schema| types_clash(schema, wanted)) => {
                format!("its `{name}` has another type")
            }
            _ => continue,
        };
        if *is_certain {
            return Some(cannot(why).help(MAP));
        }
        doubt = Some(why);
    }
    doubt.map(|why| {
        Diagnostic::warning(format!(
            "some calls of {} will not fit {}: {why}",
            tool.canonical_name, target.canonical_name
        ))
        .help(MAP)
    })
}

fn types_clash(one: &Value, other: &Value) -> bool {
    let types = |schema: &Value| {
        let declared = schema.get("type")?;
        let names = declared
            .as_array()
            .map_or(std::slice::from_ref(declared), Vec::as_slice)
            .iter()
            .filter_map(Value::as_str);
        Some(names.map(|name| name.replace("integer", "number")).collect::<HashSet<_>>())
    };
    types(one).zip(types(other)).is_some_and(|(one, other)| one.is_disjoint(&other))
}

fn unlike(tool: &Tool, target: &Tool) -> Option<Diagnostic> {
    let ([own, theirs], (name, other)) = (
        [tool, target].map(|tool| listed(tool, "/outputSchema")),
        (&tool.canonical_name, &target.canonical_name),
    );
    if tool.behaviour.effect == Effect::Read && target.behaviour.effect != Effect::Read {
        return Some(
            Diagnostic::warning(format!(
                "{name} only reads, and its fallback {other} can change things"
            ))
            .help("if it only reads too, state its `effect`"),
        );
    }
    let problem = Diagnostic::warning(format!("{other} does not have the output schema of {name}"));
    (!own.is_null() && own != theirs).then(|| {
        problem.help(
            "a result that does not fit is handed over under `preview`, which a program may not expect",
        )
    })
}
