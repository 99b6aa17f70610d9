//! `policy explain`.

use std::io::{self, Write};

use toolgate_catalog::Lock;
use toolgate_config::Config;
use toolgate_engine::{Explanation, Supposed};
use toolgate_policy::Labels;
use toolgate_store::Suspension;
use toolgate_wire::json::parse_strict;
use toolgate_wire::text::printable;

use crate::args::{ExplainArgs, Format};
use crate::commands::call::read_arguments;
use crate::commands::{Outcome, Verdict};
use crate::error::Error;
use crate::output::table;
use crate::process::with_store_interruptible;

pub fn run(config: &Config, lock: &Lock, args: ExplainArgs, format: Format) -> Outcome {
    let (principal, run) =
        (args.caller.principal(config)?, args.run.as_deref().unwrap_or_default());
    let arguments = parse_strict(&read_arguments(args.args)?)
        .map_err(|e| Error::Usage(format!("--args: {e}")))?;
    let (mut labels, suspensions) = current_state(config, &principal.name, run)?;
    if run.is_empty() {
        labels.run.clear();
    }
    labels.run.extend(args.labels.iter().cloned());
    labels.principal.extend(args.labels);
    let supposed = Supposed {
        tool: &args.tool,
        arguments,
        principal,
        client: args.client.as_deref(),
        run,
        labels: &labels,
        suspensions: &suspensions,
    };
    let (explanation, out) = (supposed.explain(config, lock)?, &mut io::stdout().lock());
    if format.json {
        return Ok(writeln!(out, "{}", explanation.to_json()).map(|()| Verdict::Good)?);
    }
    let Explanation { action, reason, policy, is_listed, rules, limits, shaping, .. } =
        &explanation;
    let (tool, budget) = (&policy.tool, shaping.budget);
    let listed =
        |names: Vec<&str>| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    let set = |names: &std::collections::BTreeSet<String>| {
        listed(names.iter().map(String::as_str).collect())
    };
    let (effect, risk, trust) = (tool.effect.as_str(), tool.risk.as_str(), tool.trust.as_str());
    let hidden = if *is_listed { "" } else { "; it cannot see this tool" };
    writeln!(out, "{}: {}\n", action.as_str(), printable(reason))?;
    writeln!(
        out,
        "tool       {}: {effect}, {risk} risk, {trust}; labels: {}",
        printable(&tool.name),
        set(&tool.labels)
    )?;
    writeln!(
        out,
        "principal  {}; groups: {}{hidden}",
        principal.name,
        listed(principal.groups.iter().map(String::as_str).collect())
    )?;
    writeln!(
        out,
        "gathered   by the run: {}; by the principal: {}",
        set(&labels.run),
        set(&labels.principal)
    )?;
    writeln!(out, "limits     {}", listed(limits.iter().map(String::as_str).collect()))?;
    let bytes =
        explanation.max_bytes().map(|bytes| format!(" or {bytes} bytes")).unwrap_or_default();
    writeln!(
        out,
        "output     {} tokens{bytes}, then {}; redactions: {}\n",
        budget.tokens,
        budget.overflow.as_str(),
        set(&explanation.redactions())
    )?;
    table(out, ["RULE", "ACTION", "OUTCOME"], rules)?;
    Ok(Verdict::Good)
}

/// Creates no state folder where there is none.
fn current_state(
    config: &Config,
    principal: &str,
    run: &str,
) -> Result<(Labels, Vec<Suspension>), Error> {
    if config.gateway.stores.postgres.is_none() && !config.gateway.state.exists() {
        return Ok(Default::default());
    }
    with_store_interruptible(config, async |store| {
        Ok((store.labels(principal, run).await?, store.stopped().await?.suspensions))
    })
}
