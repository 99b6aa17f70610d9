//! Checks fallbacks, compensations and canaries against the pinned tools. Each is used only when
//! something has gone wrong already, so a mistake in one would otherwise show too late.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;
use toolgate_config::{
    ArgumentSource, Canary, Config, Diagnostic, Handoff, Namespace, Place, SEPARATOR, nearest,
};
use toolgate_policy::Effect;
use toolgate_wire::Era;

use crate::{Catalog, Tool, canonical_name};

const MAPPING_HELP: &str =
    "give it `args = { ITS_ARGUMENT = \"own_argument\" }`, or `fixed` values";

pub fn lint_handoffs(config: &Config, catalog: &Catalog) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    for tool in catalog.compiled() {
        for handoff in &tool.fallback {
            let Some(target) = catalog.canonical(&handoff.tool) else { continue };
            let found = [
                check_cycle(catalog, tool, target),
                check_arguments(tool, handoff, target),
                check_equivalence(tool, target),
            ];
            problems.extend(found.into_iter().flatten().map(|problem| problem.at(&handoff.place)));
        }
        if let Some(handoff) = &tool.compensate
            && let Some(target) = catalog.canonical(&handoff.tool)
            && let Some(problem) = check_arguments(tool, handoff, target)
        {
            problems.push(problem.at(&handoff.place));
        }
    }
    for namespace in &config.namespaces {
        let settings = namespace.tools.iter().map(|rule| &rule.settings);
        let handoffs = settings
            .flat_map(|settings| settings.fallback.iter().flatten().chain(&settings.compensate));
        for handoff in handoffs {
            problems.extend(check_exists(config, catalog, &handoff.tool, &handoff.place));
        }
        if let Some(canary) = &namespace.canary {
            problems.extend(check_canary(config, catalog, namespace, canary));
        }
    }
    problems.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
    problems
}

/// Reports a tool that does not exist. Nothing can be said of a namespace that has no pins yet.
fn check_exists(
    config: &Config,
    catalog: &Catalog,
    name: &str,
    place: &Place,
) -> Option<Diagnostic> {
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

fn check_canary(
    config: &Config,
    catalog: &Catalog,
    namespace: &Namespace,
    canary: &Canary,
) -> Option<Diagnostic> {
    let name = canonical_name(&namespace.name, &canary.tool);
    let Some(tool) = catalog.canonical(&name) else {
        return check_exists(config, catalog, &name, &canary.place);
    };
    let problem = Diagnostic::error(format!("a canary must be a read, and {name} is not"));
    (tool.behaviour.effect != Effect::Read)
        .then(|| problem.at(&canary.place).help("name another tool, or state this one's `effect`"))
}

/// Reports a chain of fallbacks from `fallback` that leads back to `tool`.
fn check_cycle(catalog: &Catalog, tool: &Tool, fallback: &Tool) -> Option<Diagnostic> {
    let mut seen = HashSet::new();
    let mut open = vec![fallback];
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
    let name = &tool.canonical_name;
    seen.contains(name).then(|| {
        Diagnostic::error(format!("the fallbacks of {name} lead back to it"))
            .help("remove one link of the cycle")
    })
}

/// The value at `pointer` in the tool's listed definition, or null.
fn listed(tool: &Tool, pointer: &str) -> Value {
    serde_json::from_str::<Value>(tool.json(Era::Modern))
        .ok()
        .and_then(|mut tool| tool.pointer_mut(pointer).map(Value::take))
        .unwrap_or_default()
}

/// A tool's listed input schema.
struct InputSchema(Value);

impl InputSchema {
    fn of(tool: &Tool) -> Self {
        Self(listed(tool, "/inputSchema"))
    }

    fn property(&self, name: &str) -> Option<&Value> {
        self.0.get("properties")?.get(name)
    }

    fn property_names(&self) -> impl Iterator<Item = &str> {
        let properties = self.0.get("properties").and_then(Value::as_object);
        properties.into_iter().flat_map(|all| all.keys()).map(String::as_str)
    }

    fn has_properties(&self) -> bool {
        self.property_names().next().is_some()
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let required = self.0.get("required").and_then(Value::as_array);
        required.into_iter().flatten().filter_map(Value::as_str)
    }

    fn is_closed(&self) -> bool {
        self.0.get("additionalProperties") == Some(&Value::Bool(false))
    }
}

/// An argument that the target of a handoff would get.
struct PassedArgument<'a> {
    /// Its schema in the original tool, if it comes from there.
    schema: Option<&'a Value>,
    /// Every call passes it.
    is_certain: bool,
}

impl PassedArgument<'_> {
    /// One that is always there, and of which nothing else is known.
    const OPAQUE: Self = Self { schema: None, is_certain: true };
}

/// The arguments that `handoff` passes on, by the target's names for them. Fails with the name of
/// an argument that it takes from `tool`, and that `tool` does not have.
fn passed_arguments<'a>(
    tool: &Tool,
    schema: &'a InputSchema,
    handoff: &'a Handoff,
) -> Result<BTreeMap<&'a str, PassedArgument<'a>>, &'a str> {
    let from_tool = |name: &str| PassedArgument {
        schema: schema.property(name),
        is_certain: schema.required().any(|required| required == name),
    };
    let mut passed = BTreeMap::new();
    if handoff.args.is_none() {
        passed.extend(schema.property_names().map(|name| (name, from_tool(name))));
    }
    for (name, pick) in handoff.args.iter().flatten() {
        let argument = match top_level_argument(pick) {
            Some(source) if schema.has_properties() && !tool.fixed.contains_key(source) => {
                schema.property(source).ok_or(source)?;
                from_tool(source)
            }
            _ => PassedArgument::OPAQUE,
        };
        passed.insert(name.as_str(), argument);
    }
    passed.extend(handoff.fixed.keys().map(|name| (name.as_str(), PassedArgument::OPAQUE)));
    Ok(passed)
}

fn top_level_argument(pick: &ArgumentSource) -> Option<&str> {
    let ArgumentSource::Argument(pointer) = pick else { return None };
    pointer.strip_prefix('/').filter(|name| !name.contains(['/', '~']))
}

/// An error if no call of `tool` can become one of `target`, and a warning if only some can.
fn check_arguments(tool: &Tool, handoff: &Handoff, target: &Tool) -> Option<Diagnostic> {
    let name = &tool.canonical_name;
    let target_name = &target.canonical_name;
    let error = |why: String| {
        Diagnostic::error(format!("a call of {name} cannot become one of {target_name}: {why}"))
    };
    let schema = InputSchema::of(tool);
    let target_schema = InputSchema::of(target);
    let passed = match passed_arguments(tool, &schema, handoff) {
        Ok(passed) => passed,
        Err(missing) => {
            return Some(error(format!("it has no argument `{missing}`")).help(
                "in `args`, the key is the other tool's argument and the value is this one's",
            ));
        }
    };

    let may_pass_anything =
        handoff.args.is_none() && !schema.has_properties() && !schema.is_closed();
    let mut doubt = None;
    for required in target_schema.required() {
        match passed.get(required) {
            None if !may_pass_anything => {
                return Some(error(format!("nothing supplies `{required}`")).help(MAPPING_HELP));
            }
            Some(PassedArgument { is_certain: true, .. }) => {}
            _ => doubt = Some(format!("it needs `{required}`")),
        }
    }
    for (key, argument) in passed.iter().filter(|(key, _)| !target.fixed.contains_key(**key)) {
        let why = match target_schema.property(key) {
            None if target_schema.is_closed() => format!("it takes no `{key}`"),
            Some(wanted) if argument.schema.is_some_and(|schema| types_clash(schema, wanted)) => {
                format!("its `{key}` has another type")
            }
            _ => continue,
        };
        if argument.is_certain {
            return Some(error(why).help(MAPPING_HELP));
        }
        doubt = Some(why);
    }
    doubt.map(|why| {
        Diagnostic::warning(format!("some calls of {name} will not fit {target_name}: {why}"))
            .help(MAPPING_HELP)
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

/// Warns of a fallback that has side effects which the tool lacks, or another output schema.
fn check_equivalence(tool: &Tool, target: &Tool) -> Option<Diagnostic> {
    let name = &tool.canonical_name;
    let other = &target.canonical_name;
    if tool.behaviour.effect == Effect::Read && target.behaviour.effect != Effect::Read {
        return Some(
            Diagnostic::warning(format!(
                "{name} only reads, and its fallback {other} can change things"
            ))
            .help("if it only reads too, state its `effect`"),
        );
    }
    let schema = listed(tool, "/outputSchema");
    if schema.is_null() || schema == listed(target, "/outputSchema") {
        return None;
    }
    let problem = Diagnostic::warning(format!("{other} does not have the output schema of {name}"));
    Some(problem.help(
        "a result that does not fit is handed over under `preview`, \
         which a program may not expect",
    ))
}
