//! Which namespaces must be started for a job that does not need them all.

use std::collections::HashSet;

use toolgate_config::{Config, Namespace, SEPARATOR};

/// The `wanted` namespaces, and all that their tools can fall back on.
pub fn with_fallbacks(
    config: &Config,
    wanted: &dyn Fn(&Namespace) -> bool,
) -> impl Fn(&Namespace) -> bool + use<> {
    let mut unvisited = Vec::from_iter(config.namespaces.iter().filter(|own| wanted(own)));
    let mut names = HashSet::new();
    while let Some(namespace) = unvisited.pop() {
        if !names.insert(namespace.name.clone()) {
            continue;
        }
        for fallback in
            namespace.tools.iter().flat_map(|rule| rule.settings.fallback.iter().flatten())
        {
            if let Some((owner, _)) = fallback.tool.split_once(SEPARATOR) {
                unvisited.extend(config.namespace(owner));
            }
        }
    }
    move |namespace| names.contains(&namespace.name)
}

/// The namespaces that an agent's tools can be in, and their fallbacks.
pub fn within_contract(config: &Config, agent: &str) -> impl Fn(&Namespace) -> bool + use<> {
    let patterns = config.agent(agent).map_or(&[][..], |agent| &agent.tools);
    with_fallbacks(config, &|namespace| {
        let prefix = format!("{}{SEPARATOR}", namespace.name);
        let mut fixed_parts =
            patterns.iter().filter_map(|pattern| pattern.text.split(['*', '?', '[', '{']).next());
        fixed_parts.any(|start| start.starts_with(&prefix) || prefix.starts_with(start))
    })
}
