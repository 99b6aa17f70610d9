//! `suspend` and `resume`.

use std::io::{self, Write};

use toolgate_catalog::{LockFile, facts_offline};
use toolgate_config::{Config, nearest};
use toolgate_engine::SUSPENSION_DELAY;
use toolgate_store::{Suspension, Target};

use super::{Outcome, Verdict};
use crate::args::{Kind, Operator, SuspendArgs};
use crate::error::Error;
use crate::output::table;
use crate::process::with_store;

impl From<Kind> for Target {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Tool => Self::Tool,
            Kind::Namespace => Self::Namespace,
            Kind::Principal => Self::Principal,
        }
    }
}

/// It must work in an emergency, so it does not insist that the other files are in order.
pub fn suspend(config: &Config, is_sound: bool, args: SuspendArgs) -> Outcome {
    let SuspendArgs { kind, name, reason, operator, format } = args;
    let Some((kind, name)) = kind.zip(name) else { return list(config, format.json) };
    let name = match canonical(config, kind, &name) {
        Err(_) if !is_sound => name,
        known => known?,
    };
    let suspension = Suspension { target: kind.into(), name, by: operator.name(), reason };
    with_store(config, async |store| {
        store.suspend(suspension.clone()).await?;
        tokio::time::sleep(SUSPENSION_DELAY).await;
        Ok(())
    })?;
    let said = format!("The {} {} is suspended.", suspension.target.as_str(), suspension.name);
    writeln!(
        io::stdout(),
        "{}",
        if format.json { suspension.to_json().to_string() } else { said }
    )?;
    Ok(Verdict::Good)
}

pub fn resume(config: &Config, kind: Kind, name: String, operator: &Operator) -> Outcome {
    let name = canonical(config, kind, &name).unwrap_or(name);
    let lifted =
        Suspension { target: kind.into(), name: name.clone(), by: operator.name(), reason: None };
    with_store(config, async |store| {
        if !store.resume(lifted.clone()).await? {
            return Err(Error::NotFound(format!(
                "`{name}` is not suspended; `toolgate suspend` lists what is"
            )));
        }
        tokio::time::sleep(SUSPENSION_DELAY).await;
        Ok(())
    })?;
    writeln!(io::stdout(), "The {} {name} is resumed.", lifted.target.as_str())?;
    Ok(Verdict::Good)
}

/// A misspelt name would stop nothing, and look as if it had.
fn canonical(config: &Config, kind: Kind, name: &str) -> Result<String, Error> {
    let known: Vec<&str> = match kind {
        Kind::Tool => {
            return Ok(
                facts_offline(config, &LockFile::new(&config.gateway.lock).read()?, name)?.name
            );
        }
        Kind::Namespace => config.namespaces.iter().map(|namespace| &*namespace.name).collect(),
        Kind::Principal if config.gateway.principals.provider.is_some() => {
            return Ok(name.to_owned());
        }
        Kind::Principal => {
            config.gateway.principals.all().map(|principal| &*principal.name).collect()
        }
    };
    if known.contains(&name) {
        return Ok(name.to_owned());
    }
    let hint =
        nearest(name, known).map(|known| format!("; did you mean `{known}`?")).unwrap_or_default();
    Err(Error::NotFound(format!("there is no {} `{name}`{hint}", Target::from(kind).as_str())))
}

fn list(config: &Config, as_json: bool) -> Outcome {
    let all = with_store(config, async |store| {
        Ok(store.governance.read(|tables| tables.suspensions()).await?)
    })?;
    let out = &mut io::stdout().lock();
    if as_json {
        all.iter().try_for_each(|suspension| writeln!(out, "{}", suspension.to_json()))?;
    } else if all.is_empty() {
        writeln!(out, "Nothing is suspended.")?;
    } else {
        let row = |s: Suspension| {
            [s.target.as_str().to_owned(), s.name, s.by, s.reason.unwrap_or_default()]
        };
        table(
            out,
            ["KIND", "NAME", "BY", "REASON"],
            &all.into_iter().map(row).collect::<Vec<_>>(),
        )?;
    }
    Ok(Verdict::Good)
}
