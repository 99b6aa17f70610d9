//! Checks the policy against the pinned tools, to find rules that do not mean what they seem to.

mod approvers;
mod arguments;
mod handoffs;
mod history;
mod limits;
mod namespace;

pub use handoffs::lint_handoffs;
pub use namespace::lint_namespace;
use serde_json::Value;
use toolgate_config::{Config, Diagnostic, Namespace, PolicyOrigin, SEPARATOR, Severity, nearest};
use toolgate_policy::{Action, ClientTool, Condition, Patterns, Rule, ToolFacts, Trust};
use toolgate_wire::Method;

use crate::client_tools::may_name_client_tool;
use crate::{Item, Lock, client_tools, describe, methods, pinned_tools};

const COMMON_TOOLS: &str = "every client's own tools are `builtin__shell`, `builtin__read`, \
    `builtin__write` and `builtin__fetch`";

struct PinnedTool {
    facts: ToolFacts,
    input_schema: Value,
}

/// The known tools, by how readily a rule or a limit is taken to be about them.
struct ToolKinds<'a> {
    real: &'a [PinnedTool],
    pseudo: &'a [PinnedTool],
    of_clients: &'a [PinnedTool],
}

impl<'a> ToolKinds<'a> {
    /// The tools whose arguments the `expressions` of one rule or limit must allow for.
    fn covered<'e>(
        &self,
        origin: &PolicyOrigin,
        mut expressions: impl Iterator<Item = &'e Condition>,
        is_in_scope: impl Fn(&ToolFacts) -> bool,
    ) -> Vec<&'a PinnedTool> {
        let is_covered = |tool: &&PinnedTool| is_in_scope(&tool.facts);
        let mut covered = Vec::from_iter(self.real.iter().filter(is_covered));
        // One that is about tools need not allow for the arguments of pseudo-tools.
        if covered.is_empty() || expressions.any(|read| read.source().contains("uri")) {
            covered.extend(self.pseudo.iter().filter(is_covered));
        }
        // Nor need it allow for a client's own tools, unless it names them.
        if names_client_tools(origin) {
            covered.extend(self.of_clients.iter().filter(is_covered));
        }
        covered
    }
}

pub fn lint_policy(config: &Config, lock: &Lock) -> Vec<Diagnostic> {
    let mut tools = Vec::new();
    for namespace in &config.namespaces {
        for (name, pin) in lock.namespaces.get(&namespace.name).into_iter().flat_map(pinned_tools) {
            let definition: Value = serde_json::from_str(&pin.definition.json).unwrap_or_default();
            let input_schema = definition.get("inputSchema").cloned().unwrap_or_default();
            tools.push(PinnedTool {
                facts: describe(namespace, name, Some(&pin.definition)).0,
                input_schema,
            });
        }
    }
    let real_tools = tools.len();
    tools.extend(config.namespaces.iter().flat_map(|namespace| pseudo_tools(namespace, lock)));
    let first_client_tool = tools.len();
    tools.extend(ClientTool::COMMON.map(|(name, _)| PinnedTool {
        facts: ClientTool::facts(name, &Value::Null),
        input_schema: client_tools::input_schema(name),
    }));
    let (gateway_tools, of_clients) = tools.split_at(first_client_tool);
    let (real, pseudo) = gateway_tools.split_at(real_tools);
    let kinds = ToolKinds { real, pseudo, of_clients };
    let policy = &config.policies.policy;
    let origins = &config.policies.origins;
    let mut problems: Vec<_> = origins
        .values()
        .chain(config.gateway.checks.iter().map(|check| &check.origin))
        .flat_map(|origin| unmatched_patterns(origin, config, lock, &tools))
        .collect();
    for (rule, origin) in
        policy.rules().iter().filter_map(|rule| Some((rule, origins.get(&rule.id)?)))
    {
        let covered =
            kinds.covered(origin, rule.when.iter(), |tool| rule.tool_mismatch(tool).is_none());
        if let Some((when, place)) = rule.when.as_ref().zip(origin.when.as_ref()) {
            problems.extend(
                arguments::check(rule, when, &covered).into_iter().map(|problem| problem.at(place)),
            );
            problems.extend(history::check(when, config, &tools).map(|problem| problem.at(place)));
            problems.extend(outdated_baseline(when.source()).map(|problem| problem.at(place)));
        }
        let unmet = approvers::check(&rule.id, &rule.terms, &config.gateway);
        problems.extend(unmet.into_iter().map(|problem| problem.at(&origin.id)));
        problems.extend(overruled(rule, &covered, config).map(|problem| problem.at(&origin.id)));
    }
    for check in &config.gateway.checks {
        let unmet = approvers::check(&check.rule.id, &check.rule.terms, &config.gateway);
        problems.extend(unmet.into_iter().map(|problem| problem.at(&check.origin.id)));
    }
    problems.extend(limits::check(config, &kinds));
    problems.sort_by(|a, b| (&a.file, a.line, &a.message).cmp(&(&b.file, b.line, &b.message)));
    problems
}

fn names_client_tools(origin: &PolicyOrigin) -> bool {
    let mut patterns = origin.patterns.iter();
    patterns.any(|(key, pattern, _)| *key == "tools" && ClientTool::own_name(pattern).is_some())
}

/// Warns of the baseline rule in its older form. The baseline is copied into each deployment, so a
/// better one does not reach those that exist.
fn outdated_baseline(condition: &str) -> Option<Diagnostic> {
    let bare: String =
        condition.chars().filter(|c| !c.is_whitespace() && !"\"'".contains(*c)).collect();
    (bare.contains("[path,source,destination") && bare.contains("pathParts(")).then(|| {
        Diagnostic::warning(
            "this older baseline rule looks for credential files in only four arguments, \
             so `HEAD:.env` gets past it",
        )
        .help(r#"replace the condition: `when = "size(credentialFiles(args)) > 0"`"#)
    })
}

/// A namespace's prompts, resource reads and completions.
fn pseudo_tools(namespace: &Namespace, lock: &Lock) -> Vec<PinnedTool> {
    let Some(pins) = lock.namespaces.get(&namespace.name) else { return Vec::new() };
    let pseudo_tool = |name: &str, method, prompt| PinnedTool {
        facts: methods::facts(namespace, name),
        input_schema: methods::input_schema(method, prompt),
    };
    let mut tools = Vec::new();
    for (item, pin) in pins {
        if let Item::Prompt(name) = item {
            let name = format!("{}{name}", methods::PROMPTS);
            tools.push(pseudo_tool(&name, Method::GetPrompt, Some(&pin.definition)));
        }
    }
    for method in [Method::ReadResource, Method::Complete] {
        tools.push(pseudo_tool(method.as_str(), method, None));
    }
    tools
}

/// Reports each pattern in a rule's scope that matches no known tool, principal, group or label.
fn unmatched_patterns(
    origin: &PolicyOrigin,
    config: &Config,
    lock: &Lock,
    tools: &[PinnedTool],
) -> Vec<Diagnostic> {
    let principals = config.gateway.principals.all();
    let unpinned = config.namespaces.iter().filter(|n| !lock.namespaces.contains_key(&n.name));
    let mut problems = Vec::new();
    for (key, written, place) in &origin.patterns {
        // The globs of `succeeded` name tools as those of `tools` do.
        let key = if *key == "succeeded" { &"tools" } else { key };
        let pattern = written.trim_start_matches('!').trim();
        let prefix = pattern.split(SEPARATOR).next().unwrap_or_default();
        let spans_namespaces = prefix.contains(['*', '?', '{', '[']);
        let may_match_unpinned =
            unpinned.clone().any(|namespace| spans_namespaces || prefix == namespace.name);
        let (kind, known): (_, Vec<&String>) = match *key {
            // Nothing can be said of tools that have not been pinned yet.
            "tools" if may_match_unpinned || may_name_client_tool(pattern) => continue,
            "tools" => ("pinned tool", tools.iter().map(|tool| &tool.facts.name).collect()),
            "principals" | "groups" if config.gateway.principals.provider.is_some() => continue,
            "principals" => {
                ("principal", principals.clone().map(|principal| &principal.name).collect())
            }
            "groups" => (
                "principal's group",
                principals.clone().flat_map(|principal| &principal.groups).collect(),
            ),
            // Until the operator has labelled a tool, rules about labels wait for their first use.
            "labels"
                if unpinned.clone().next().is_none()
                    && tools.iter().flat_map(|tool| &tool.facts.labels).any(is_operators) =>
            {
                ("tool's label", tools.iter().flat_map(|tool| &tool.facts.labels).collect())
            }
            _ => continue,
        };
        let mut glob = Patterns::default();
        if glob.add(pattern).is_ok() && !known.iter().any(|name| glob.matches(name)) {
            let help = match nearest(pattern, known.iter().map(|name| name.as_str())) {
                _ if ClientTool::own_name(pattern).is_some() => COMMON_TOOLS.into(),
                Some(name) => format!("did you mean `{name}`?"),
                None if *key == "tools" => {
                    "policies name a tool `namespace__upstreamname`, whatever its prefix".into()
                }
                None => "correct it, or remove it".into(),
            };
            // A pattern over all namespaces may be meant for servers that are yet to be added.
            let severity = if *key == "tools" && !spans_namespaces {
                Severity::Error
            } else {
                Severity::Warning
            };
            problems.push(
                Diagnostic::new(severity, format!("`{pattern}` matches no {kind}"))
                    .at(place)
                    .help(help),
            );
        }
    }
    problems
}

/// Whether a label is none that a service or `import` gives.
fn is_operators(label: &String) -> bool {
    !label.starts_with("category:") && label != "client-asks"
}

/// Warns of an `allow` for which something stronger always matches too.
fn overruled(allow: &Rule, covered: &[&PinnedTool], config: &Config) -> Option<Diagnostic> {
    if allow.action != Action::Allow || allow.is_audit {
        return None;
    }
    let always_beats = |rule: &Rule, tool: &ToolFacts| {
        let is_same =
            |when: &Condition| allow.when.as_ref().is_some_and(|own| own.source() == when.source());
        rule.action > Action::Allow
            && !rule.is_audit
            && rule.uris.is_none()
            && rule.when.as_ref().is_none_or(is_same)
            && rule.scope.tool_mismatch(tool).is_none()
            && rule.scope.covers_callers_of(&allow.scope)
    };
    let rules = config.policies.policy.rules();
    let obstacle = |tool: &&PinnedTool| match rules
        .iter()
        .find(|rule| always_beats(rule, &tool.facts))
    {
        Some(rule) => Some(format!("`{}` ({}) always matches too", rule.id, rule.action.as_str())),
        None => (tool.facts.trust == Trust::Blocked).then(|| "its namespace is blocked".to_owned()),
    };
    let obstacles: Vec<_> = covered.iter().map(obstacle).collect::<Option<_>>()?;
    let problem = Diagnostic::warning(format!(
        "the allow `{}` can never take effect: {}",
        allow.id,
        obstacles.first()?
    ));
    Some(problem.help(
        "`deny` and `ask` beat `allow`; give the stronger rule an exception, as in \"!name\"",
    ))
}
