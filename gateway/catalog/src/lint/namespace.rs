//! Finds the names in a namespace's file that stand for no tool.

use toolgate_config::{Diagnostic, NamePattern, Namespace, SEPARATOR, nearest};

/// `known` are the upstream's tools. The lock lacks those that are excluded, so `exclude` is
/// checked only against a live listing.
pub fn lint_namespace(namespace: &Namespace, known: &[&str], is_live: bool) -> Vec<Diagnostic> {
    let rules = namespace.tools.iter().map(|rule| &rule.pattern);
    let excluded = if is_live { &namespace.exclude[..] } else { &[] };
    let patterns = rules.chain(&namespace.include).chain(excluded);
    let warn = |NamePattern { text, place, .. }: &NamePattern| {
        let unprefixed = text.split_once(SEPARATOR).map_or(&**text, |(_, name)| name);
        let help = match nearest(unprefixed, known.iter().copied()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "use the upstream's own name for a tool, without the prefix".to_owned(),
        };
        let kind = if is_live { "tool" } else { "pinned tool" };
        Diagnostic::warning(format!("`{text}` matches no {kind}")).at(place).help(help)
    };
    let names_pseudo_tool = |pattern: &NamePattern| {
        ["resources/", "prompts/", "completion/"]
            .iter()
            .any(|start| pattern.text.starts_with(start))
    };
    patterns
        .filter(|pattern| {
            !names_pseudo_tool(pattern) && !known.iter().any(|name| pattern.matches(name))
        })
        .map(warn)
        .collect()
}
