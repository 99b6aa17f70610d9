//! What `check` can say of contracts once it knows the pinned tools.

use toolgate_catalog::{Lock, canonical_name, pinned_tools};
use toolgate_config::{
    AGENT_PREFIX, Config, Diagnostic, NamePattern, SEPARATOR, Strategy, nearest,
};

use crate::input;

pub fn lint(config: &Config, lock: &Lock) -> Vec<Diagnostic> {
    let pinned =
        lock.namespaces.iter().filter(|(namespace, _)| config.namespace(namespace).is_some());
    let tools = Vec::from_iter(pinned.flat_map(|(namespace, pins)| {
        pinned_tools(pins).map(move |(tool, _)| canonical_name(namespace, tool))
    }));
    let agents = Vec::from_iter(config.agents.iter().map(|agent| agent.name.clone()));
    // Nothing is known yet of a namespace without pins.
    let is_unpinned = |name: &str| {
        config.namespaces.iter().any(|own| {
            !lock.namespaces.contains_key(&own.name)
                && (name.starts_with('*') || name.split(SEPARATOR).next() == Some(&own.name))
        })
    };
    let mut problems = Vec::new();
    for agent in &config.agents {
        problems.extend(
            agent
                .tools
                .iter()
                .filter(|pattern| !is_unpinned(&pattern.text))
                .filter_map(|pattern| unmatched(pattern, &tools, "tool")),
        );
        problems.extend(
            agent
                .plan
                .agents
                .iter()
                .flatten()
                .filter_map(|pattern| unmatched(pattern, &agents, "agent")),
        );
        for (tool, place) in agent
            .plan
            .switch_to
            .iter()
            .filter(|(tool, _)| !tools.contains(tool) && !is_unpinned(tool))
        {
            problems.push(
                Diagnostic::warning(format!("`{tool}` is no tool"))
                    .at(place)
                    .help("write one whole name, as NAMESPACE__name"),
            );
        }
        if let Some((Err(why), (_, place))) =
            input::validator(agent).zip(agent.input_schema.as_ref())
        {
            problems
                .push(Diagnostic::error(format!("`input_schema` cannot be used: {why}")).at(place));
        }
        if agent.plan.strategy == Strategy::Hierarchical
            && config
                .namespaces
                .iter()
                .any(|namespace| namespace.is_prefix_of(&format!("{AGENT_PREFIX}x")))
        {
            problems.push(
                Diagnostic::error(format!(
                    "a namespace has the prefix that `{}` needs for other agents",
                    agent.name
                ))
                .help("give it another `prefix`"),
            );
        }
    }
    for account in config.gateway.principals.accounts() {
        for name in account.agents.iter().flatten().filter(|name| !agents.contains(name)) {
            let message = format!(
                "the principal `{}` is confined to `{name}`, and there is no agents/{name}.agent.yaml",
                account.principal.name
            );
            problems.push(Diagnostic::warning(message).in_file(&config.gateway.file));
        }
    }
    problems
}

fn unmatched(pattern: &NamePattern, names: &[String], kind: &str) -> Option<Diagnostic> {
    if names.iter().any(|name| pattern.matches(name)) {
        return None;
    }
    let problem =
        Diagnostic::warning(format!("`{}` matches no {kind}", pattern.text)).at(&pattern.place);
    Some(match nearest(&pattern.text, names.iter().map(String::as_str)) {
        Some(name) => problem.help(format!("did you mean `{name}`?")),
        None if kind == "tool" => problem.help("a tool is written NAMESPACE__name"),
        None => problem,
    })
}
