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
        for pattern in agent.tools.iter().filter(|pattern| !is_unpinned(&pattern.text)) {
            let help = "a tool is written NAMESPACE__name";
            problems.extend(unmatched(pattern, &tools, "tool", Some(help)));
        }
        for pattern in agent.plan.agents.iter().flatten() {
            problems.extend(unmatched(pattern, &agents, "agent", None));
        }
        for (tool, place) in &agent.plan.switch_to {
            if !tools.contains(tool) && !is_unpinned(tool) {
                let problem = Diagnostic::warning(format!("`{tool}` is no tool")).at(place);
                problems.push(problem.help("write one whole name, as NAMESPACE__name"));
            }
        }
        if let Some((_, place)) = &agent.input_schema
            && let Some(Err(why)) = input::validator(agent)
        {
            let problem = Diagnostic::error(format!("`input_schema` cannot be used: {why}"));
            problems.push(problem.at(place));
        }
        if agent.plan.strategy == Strategy::Hierarchical && is_agent_prefix_taken(config) {
            let name = &agent.name;
            let message =
                format!("a namespace has the prefix that `{name}` needs for other agents");
            problems.push(Diagnostic::error(message).help("give it another `prefix`"));
        }
    }
    for account in config.gateway.principals.accounts() {
        for name in account.agents.iter().flatten().filter(|name| !agents.contains(name)) {
            let message = format!(
                "the principal `{}` is confined to `{name}`, and there is no \
                 agents/{name}.agent.yaml",
                account.principal.name
            );
            problems.push(Diagnostic::warning(message).in_file(&config.gateway.file));
        }
    }
    problems
}

fn is_agent_prefix_taken(config: &Config) -> bool {
    let any_agent = format!("{AGENT_PREFIX}x");
    config.namespaces.iter().any(|namespace| namespace.is_prefix_of(&any_agent))
}

/// A warning if `pattern` matches none of `names`. It gets `help` if no name is even near.
fn unmatched(
    pattern: &NamePattern,
    names: &[String],
    noun: &str,
    help: Option<&'static str>,
) -> Option<Diagnostic> {
    if names.iter().any(|name| pattern.matches(name)) {
        return None;
    }
    let problem =
        Diagnostic::warning(format!("`{}` matches no {noun}", pattern.text)).at(&pattern.place);
    Some(match (nearest(&pattern.text, names.iter().map(String::as_str)), help) {
        (Some(name), _) => problem.help(format!("did you mean `{name}`?")),
        (None, Some(help)) => problem.help(help),
        (None, None) => problem,
    })
}
