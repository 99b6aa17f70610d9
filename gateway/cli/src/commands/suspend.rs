//! `suspend` and `resume`. They must work in an emergency, so they do not insist that the other
//! files are in order.

use std::io::{self, Write};

use toolgate_config::Config;
use toolgate_ops::suspensions::{self, NameLookup, Suspended};
use toolgate_store::{Suspension, Target};

use super::{CommandResult, Verdict};
use crate::args::{FormatArgs, OperatorArgs, SuspendArgs, SuspensionKind};
use crate::error::Error;
use crate::output::table;
use crate::process::with_store;
use crate::survey::survey;

const UNVERIFIED: &str = "Nobody of this name has made a call yet. \
    It must be spelt as the provider's tokens spell it.";

impl From<SuspensionKind> for Target {
    fn from(kind: SuspensionKind) -> Self {
        match kind {
            SuspensionKind::Tool => Self::Tool,
            SuspensionKind::Namespace => Self::Namespace,
            SuspensionKind::Principal => Self::Principal,
        }
    }
}

pub fn suspend(config: &Config, args: SuspendArgs) -> CommandResult {
    let SuspendArgs { kind, name, reason, operator, format } = args;
    let Some((kind, name)) = kind.zip(name) else { return list(config, format) };
    let lookup = look_up(config, kind, &name)?;
    let Suspended { suspension, is_unverified } = with_store(config, async |store| {
        Ok(suspensions::suspend(store, &lookup, reason.as_deref(), &operator.identity()).await?)
    })?;
    if is_unverified {
        writeln!(io::stderr(), "{UNVERIFIED}")?;
    }
    let out = &mut io::stdout().lock();
    if format.json {
        writeln!(out, "{}", suspension.to_json())?;
    } else {
        writeln!(out, "The {} {} is suspended.", suspension.target.as_str(), suspension.name)?;
    }
    Ok(Verdict::Good)
}

pub fn resume(
    config: &Config,
    kind: SuspensionKind,
    name: &str,
    operator: &OperatorArgs,
) -> CommandResult {
    let lookup = look_up(config, kind, name)?;
    let lifted = with_store(config, async |store| {
        Ok(suspensions::resume(store, &lookup, None, &operator.identity()).await?)
    })?;
    writeln!(io::stdout(), "The {} {} is resumed.", lifted.target.as_str(), lifted.name)?;
    Ok(Verdict::Good)
}

/// Starts upstreams only for a tool that the lock does not know.
fn look_up<'a>(
    config: &'a Config,
    kind: SuspensionKind,
    name: &'a str,
) -> Result<NameLookup<'a>, Error> {
    let mut lookup = NameLookup::new(config, kind.into(), name);
    lookup.add_survey(survey(config, |namespace| lookup.must_ask(namespace))?);
    Ok(lookup)
}

fn list(config: &Config, format: FormatArgs) -> CommandResult {
    let all = with_store(config, async |store| Ok(suspensions::list(store).await?))?;
    let out = &mut io::stdout().lock();
    if format.json {
        all.iter().try_for_each(|suspension| writeln!(out, "{}", suspension.to_json()))?;
    } else if all.is_empty() {
        writeln!(out, "Nothing is suspended.")?;
    } else {
        let rows = all.into_iter().map(|Suspension { target, name, by, reason }| {
            [target.as_str().to_owned(), name, by, reason.unwrap_or_default()]
        });
        table(out, ["KIND", "NAME", "BY", "REASON"], &Vec::from_iter(rows))?;
    }
    Ok(Verdict::Good)
}
