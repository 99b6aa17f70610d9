//! `policy explain`.

use std::io::{self, Write};
use std::sync::Arc;

use toolgate_config::Config;
use toolgate_ops::policy::{
    CallAnswer, Explanation, HypotheticalCall, RuleSource, Subject, answer, explain,
};
use toolgate_policy::{Access, Action, Footprint};
use toolgate_wire::json::parse_strict;
use toolgate_wire::text::printable;

use super::subject::{describe_groups, find_subject};
use crate::args::{ExplainArgs, FormatArgs};
use crate::commands::call::read_arguments;
use crate::commands::{CommandResult, Verdict};
use crate::error::Error;
use crate::output::{shell_word, table};
use crate::process::{block_on, has_state, with_observer};

pub fn run(config: &Arc<Config>, args: ExplainArgs, format: FormatArgs) -> CommandResult {
    let subject = find_subject(config, &args.caller, args.groups)?;
    let json = read_arguments(args.args)?;
    let arguments =
        parse_strict(&json).map_err(|error| Error::Usage(format!("--args: {error}")))?;
    let call = HypotheticalCall {
        tool: &args.tool,
        arguments,
        principal: &subject.principal,
        client: args.client.as_deref(),
        run: args.run.as_deref(),
        labels: &args.labels,
    };
    let (explanation, answer) = if has_state(config) {
        with_observer(config, async |engine, store, _| {
            // No real call could have labels that are only supposed.
            let answer = match call.labels {
                [] => Some(answer(engine, &subject, &call, &json).await?),
                _ => None,
            };
            Ok((explain(config, Some(store), call).await?, answer))
        })?
    } else {
        block_on(async { Ok((explain(config, None, call).await?, None)) })?
    };
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", serde_json::json!(explanation.summary(&subject, answer)))?;
    } else {
        print_verdict(out, &explanation, answer.as_ref())?;
        print(out, &explanation, &subject)?;
    }
    Ok(Verdict::Good)
}

/// The rules' decision, and the answer of a real call where that is another.
fn print_verdict(
    out: &mut impl Write,
    Explanation { action, reason, .. }: &Explanation,
    answer: Option<&CallAnswer>,
) -> io::Result<()> {
    writeln!(out, "{}: {}", action.as_str(), printable(reason))?;
    if let Some(answer) = answer.filter(|answer| answer.decision != *action) {
        let fate = match answer.code {
            Some(code) => format!("be refused with {code}"),
            None if answer.decision == Action::Ask => "need approval".to_owned(),
            None => "pass".to_owned(),
        };
        let message = answer.message.as_deref().unwrap_or_default();
        writeln!(out, "But the call would {fate}. {}", printable(message))?;
    }
    writeln!(out)
}

fn print(out: &mut impl Write, explanation: &Explanation, subject: &Subject) -> io::Result<()> {
    let Explanation { policy, is_listed, labels, limits, shaping, .. } = explanation;
    let tool = &policy.tool;
    writeln!(
        out,
        "tool       {}: {}, {} risk, {}; labels: {}",
        printable(&tool.name),
        tool.effect.as_str(),
        tool.risk.as_str(),
        tool.trust.as_str(),
        joined(&tool.labels)
    )?;
    let hidden = if *is_listed { "" } else { "; it cannot see this tool" };
    writeln!(
        out,
        "principal  {}; groups: {}{hidden}",
        subject.principal.name,
        describe_groups(subject)
    )?;
    writeln!(
        out,
        "gathered   by the run: {}; by the principal: {}",
        joined(&labels.run),
        joined(&labels.principal)
    )?;
    print_footprint(out, &explanation.footprint)?;
    let guard = explanation.guard_summary();
    writeln!(
        out,
        "traits     of the tool: {}; of the run: {}",
        joined(&guard.tool_traits),
        joined(&guard.run_traits)
    )?;
    if !guard.origins.is_empty() {
        writeln!(out, "origins    {}", printable(&joined(&guard.origins)))?;
    }
    for concern in &guard.concerns {
        writeln!(out, "concern    {}", printable(concern))?;
    }
    let limits = Vec::from_iter(limits.iter().map(ToString::to_string));
    writeln!(out, "limits     {}", printable(&joined(&limits)))?;
    if !explanation.checks.is_empty() {
        writeln!(out, "checks     {}; not asked here", joined(&explanation.checks))?;
    }
    let tokens = explanation.max_tokens().map(|tokens| format!("{tokens} tokens"));
    let bytes = explanation.max_bytes().map(|bytes| format!("{bytes} bytes"));
    let budget = match Vec::from_iter(tokens.into_iter().chain(bytes)).as_slice() {
        [] => "no budget is set".to_owned(),
        bounds => format!("{}, then {}", bounds.join(" or "), shaping.budget.overflow.as_str()),
    };
    writeln!(out, "output     {budget}; redactions: {}", joined(&explanation.redactions()))?;
    let deciding =
        explanation.rules.iter().find(|rule| Some(&rule.id) == explanation.rule.as_ref());
    if let Some(RuleSource { file, line, .. }) = deciding.and_then(|rule| rule.source.as_ref()) {
        writeln!(out, "rule       at {}:{line}", printable(file))?;
    }
    writeln!(out)?;
    let rows = explanation
        .rules
        .iter()
        .map(|rule| [rule.id.clone(), rule.action.as_str().into(), rule.outcome.clone()]);
    table(out, ["RULE", "ACTION", "OUTCOME"], &Vec::from_iter(rows)).map(drop)
}

/// What the variables `shell` and `touched` hold.
fn print_footprint(out: &mut impl Write, footprint: &Footprint) -> io::Result<()> {
    let Footprint { script, hosts, controls, .. } = footprint;
    for command in &script.commands {
        let words = command.wrappers.iter().chain([&command.name]).chain(&command.args);
        let words = Vec::from_iter(words.map(|word| shell_word(word)));
        writeln!(out, "command    {}", printable(&words.join(" ")))?;
    }
    let lists: [(&str, Vec<&str>); 7] = [
        ("reads", footprint.paths_with(Access::Reads).collect()),
        ("writes", footprint.paths_with(Access::Writes).collect()),
        ("removes", footprint.paths_with(Access::Removes).collect()),
        ("hosts", hosts.iter().map(String::as_str).collect()),
        ("controls", controls.iter().map(Into::into).collect()),
        ("hazards", script.hazards.iter().map(Into::into).collect()),
        ("unknown", script.unknown.iter().map(Into::into).collect()),
    ];
    for (name, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
        writeln!(out, "{name:<11}{}", printable(&joined(items)))?;
    }
    Ok(())
}

fn joined<'a, T: AsRef<str> + 'a>(names: impl IntoIterator<Item = &'a T>) -> String {
    let names = Vec::from_iter(names.into_iter().map(T::as_ref));
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
