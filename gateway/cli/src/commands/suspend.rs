//! `suspend` and `resume`.

use std::io::{self, Write};

use toolgate_catalog::{Item, Lock, LockFile};
use toolgate_config::{Config, Namespace, OnDrift, SEPARATOR, nearest};
use toolgate_engine::{PrincipalName, SUSPENSION_DELAY};
use toolgate_store::{Store, Suspension, Target};
use toolgate_wire::Method;

use super::{Outcome, Verdict};
use crate::args::{Kind, Operator, SuspendArgs};
use crate::error::Error;
use crate::output::table;
use crate::process::with_store;
use crate::survey::survey;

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
pub fn suspend(config: &Config, args: SuspendArgs) -> Outcome {
    let SuspendArgs { kind, name, reason, operator, format } = args;
    let Some((kind, name)) = kind.zip(name) else { return list(config, format.json) };
    let name = canonical(config, kind, &name)?;
    let suspension = Suspension { target: kind.into(), name, by: operator.name(), reason };
    with_store(config, async |store| {
        if suspension.target == Target::Principal {
            check_principal(config, store, &suspension.name).await?;
        }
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

/// A glob, a misspelling or another letter case would stop nothing, and look as if it had.
fn canonical(config: &Config, kind: Kind, name: &str) -> Result<String, Error> {
    let lock = LockFile::new(&config.gateway.lock).read();
    let known = match kind {
        Kind::Principal => return Ok(name.to_owned()),
        Kind::Namespace => {
            // A running gateway still serves one whose file is now broken, or gone.
            let pinned = lock.iter().flat_map(|lock| lock.namespaces.keys());
            let all = config.namespaces.iter().map(|namespace| &namespace.name).chain(pinned);
            Vec::from_iter(all.map(|name| (name.clone(), name.clone())))
        }
        Kind::Tool => {
            let mut known =
                lock.as_ref().map(|lock| pinned_names(config, lock)).unwrap_or_default();
            if !known.iter().any(|(spelling, _)| spelling == name) {
                known.extend(unpinned_names(config, lock.as_ref().ok(), name)?);
            }
            known
        }
    };
    match known.iter().find(|(spelling, _)| spelling == name) {
        Some((_, canonical)) => Ok(canonical.clone()),
        None => Err(mistaken(
            kind,
            name,
            nearest(name, known.iter().map(|(spelling, _)| spelling.as_str())),
        )),
    }
}

/// Ways to spell a tool, each with its canonical name.
type Spellings = Vec<(String, String)>;

fn spellings(config: &Config, namespace: &str, item: &Item) -> Spellings {
    let canonical = match item {
        Item::Tool(tool) => format!("{namespace}{SEPARATOR}{tool}"),
        Item::Prompt(prompt) => format!("{namespace}{SEPARATOR}prompts/{prompt}"),
        Item::Instructions => return Vec::new(),
    };
    let listed =
        config.namespace(namespace).filter(|_| item.as_tool().is_some()).map(|own| item.name(own));
    [canonical.clone()]
        .into_iter()
        .chain(listed)
        .map(|spelling| (spelling, canonical.clone()))
        .collect()
}

fn pinned_names(config: &Config, lock: &Lock) -> Spellings {
    let methods =
        [Method::ReadResource, Method::Complete].map(|method| Item::Tool(method.as_str().into()));
    let mut known = Spellings::new();
    for (namespace, pins) in &lock.namespaces {
        known.extend(
            pins.keys().chain(&methods).flat_map(|item| spellings(config, namespace, item)),
        );
    }
    // One tool's listed name must not shadow another's canonical one.
    known.sort_by_key(|(spelling, canonical)| spelling != canonical);
    known
}

/// Asks the upstreams that could serve a tool of this name without a pin for it.
fn unpinned_names(config: &Config, lock: Option<&Lock>, name: &str) -> Result<Spellings, Error> {
    let is_candidate = |namespace: &Namespace| {
        let is_pinned = lock.is_some_and(|lock| lock.namespaces.contains_key(&namespace.name));
        let is_named = name.split_once(SEPARATOR).is_some_and(|(stem, _)| stem == namespace.name);
        (!is_pinned || namespace.on_drift == OnDrift::Warn)
            && (is_named || namespace.prefix.is_empty() || namespace.is_prefix_of(name))
    };
    let mut known = Spellings::new();
    for (namespace, listing) in survey(config, is_candidate)? {
        let unlisted = |cause| {
            let own = &namespace.name;
            Error::NotFound(format!(
                "nothing was suspended, as the tools of `{own}` cannot be listed ({cause}); `toolgate suspend namespace {own}` stops them all"
            ))
        };
        known.extend(
            listing
                .map_err(unlisted)?
                .items
                .keys()
                .flat_map(|item| spellings(config, &namespace.name, item)),
        );
    }
    Ok(known)
}

async fn check_principal(config: &Config, store: &Store, name: &str) -> Result<(), Error> {
    let principals = &config.gateway.principals;
    match PrincipalName::look_up(name, principals, store).await? {
        PrincipalName::Known => Ok(()),
        PrincipalName::Unseen => Ok(writeln!(
            io::stderr(),
            "Nobody of this name has made a call yet. It must be spelt as the provider's tokens spell it."
        )?),
        PrincipalName::Mistaken(Some(meant)) if principals.provider.is_some() => {
            Err(Error::NotFound(format!(
                "`{name}` has made no call; did you mean `{meant}`? If not, add `[principals.{name:?}]` to gateway.toml first"
            )))
        }
        PrincipalName::Mistaken(meant) => Err(mistaken(Kind::Principal, name, meant.as_deref())),
    }
}

fn mistaken(kind: Kind, name: &str, meant: Option<&str>) -> Error {
    let hint = match meant {
        _ if name.contains(['*', '?']) => "; give one whole name, not a pattern".to_owned(),
        Some(meant) => format!("; did you mean `{meant}`?"),
        None => String::new(),
    };
    Error::NotFound(format!("there is no {} `{name}`{hint}", Target::from(kind).as_str()))
}

fn list(config: &Config, as_json: bool) -> Outcome {
    let all = with_store(config, async |store| Ok(store.stopped().await?.suspensions))?;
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
