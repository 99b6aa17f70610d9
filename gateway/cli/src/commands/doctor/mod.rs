//! `doctor`: for the identity provider and each upstream, the first step that fails and what to do
//! about it. It calls no tool and pins nothing.

mod checks;
mod examine;
mod provider;

use std::io::{self, Write};
use std::sync::Arc;

use checks::CheckProbe;
pub(super) use examine::is_about_credentials;
use examine::{Diagnosis, DoctorStep, examine};
use provider::ProviderCheck;
use serde_json::{Value, json};
use toolgate_catalog::{Lock, LockFile, Scanner, changes};
use toolgate_config::{Config, Gateway, Namespace};
use toolgate_engine::may_start;
use toolgate_oauth::Accounts;
use toolgate_wire::text::printable;

use super::{CommandResult, Verdict, verdict_after_output};
use crate::args::FormatArgs;
use crate::error::Error;
use crate::output::counted;
use crate::process;

const LEFT_TO_CALLERS: &str =
    "served from its pins; it refuses the gateway itself, so they were not compared";

struct DoctorReport<'a> {
    stores: Vec<StoreCheck>,
    /// `None` without `[auth]`, or if only some upstreams are asked about.
    provider: Option<ProviderCheck>,
    checks: Vec<CheckProbe>,
    /// By namespace.
    upstreams: Vec<(&'a str, Diagnosis)>,
}

/// One of the stores in `[store]`, or its key.
struct StoreCheck {
    name: &'static str,
    /// Why it cannot be used.
    failure: Option<String>,
}

pub fn doctor(config: &Config, names: &[String], format: FormatArgs) -> CommandResult {
    if let Some(name) = names.iter().find(|name| config.namespace(name).is_none()) {
        return Err(Error::Usage(format!("there is no namespaces/{name}.toml")));
    }
    let upstreams = examine_upstreams(config, names)?;
    let probed = process::run(async |_| Ok(toolgate_store::probe(&config.gateway.stores).await))?;
    let stores = probed.into_iter().map(|(name, outcome)| StoreCheck {
        name,
        failure: outcome.err().map(|error| error.to_string()),
    });
    let mut stores = Vec::from_iter(stores);
    if config.gateway.stores.has_encryption_key && stores.iter().all(|own| own.failure.is_none()) {
        stores.extend(process::block_on(check_encryption_key(&config.gateway))?);
    }
    let provider = if names.is_empty() { ProviderCheck::run(&config.gateway)? } else { None };
    let checks = if names.is_empty() { CheckProbe::run_all(&config.gateway)? } else { Vec::new() };
    let report = DoctorReport { stores, provider, checks, upstreams };
    let text = if format.json {
        config.secrets.redact_json(report.to_json().to_string())
    } else {
        config.secrets.redact(&report.to_text()).into_owned()
    };
    verdict_after_output(Verdict::good_if(report.is_sound()), writeln!(io::stdout(), "{text}"))
}

/// `None` if the key decrypts all that the store has.
async fn check_encryption_key(gateway: &Gateway) -> Result<Option<StoreCheck>, Error> {
    let accounts = Accounts::open_if_any(gateway).await;
    let failure = accounts.check_keys().await.err().map(|error| error.to_string());
    accounts.close().await?;
    Ok(failure.map(|failure| StoreCheck { name: "key", failure: Some(failure) }))
}

/// Examines the named upstreams, or all if none is named, at the same time.
fn examine_upstreams<'a>(
    config: &'a Config,
    names: &[String],
) -> Result<Vec<(&'a str, Diagnosis)>, Error> {
    let lock = LockFile::new(&config.gateway.lock).read()?;
    let wanted = config.namespaces.iter().filter(|namespace| {
        may_start(namespace) && (names.is_empty() || names.contains(&namespace.name))
    });
    process::with_accounts(config, wanted.clone(), async |accounts, mut signals| {
        let running = Vec::from_iter(wanted.map(|namespace| {
            let secrets = config.secrets.clone();
            (namespace, tokio::spawn(examine(Arc::clone(namespace), secrets, accounts.clone())))
        }));
        let mut upstreams = Vec::new();
        for (namespace, task) in running {
            let mut diagnosis =
                signals.or_interrupted(task).await?.map_err(|_| Error::Interrupted)?;
            if diagnosis.is_left_to_callers && lock.namespaces.contains_key(&namespace.name) {
                diagnosis.failure = None;
                diagnosis.summary = LEFT_TO_CALLERS.into();
            } else if diagnosis.failure.is_none() {
                check_pins(config, &lock, namespace, &mut diagnosis);
            }
            upstreams.push((&*namespace.name, diagnosis));
        }
        Ok(upstreams)
    })
}

fn check_pins(config: &Config, lock: &Lock, namespace: &Namespace, diagnosis: &mut Diagnosis) {
    let Some(listing) = diagnosis.listing.take() else { return };
    let name = &namespace.name;
    let is_pinned = lock.namespaces.contains_key(name);
    let drifted = changes(namespace, Some(&listing), &Scanner::new(config, lock));
    if !is_pinned && config.gateway.frozen {
        let what = "it has no pins, and the gateway is `frozen`";
        diagnosis.failure = Some(DoctorStep::Pins.fails(what, "run `toolgate lock`"));
    } else if is_pinned && let Some(first) = drifted.first() {
        let mut what = format!("{}: {}", first.name, first.drift);
        if drifted.len() > 1 {
            what += &format!(", and {} more", drifted.len() - 1);
        }
        let fix = format!("review it with `toolgate lock diff {name}`");
        diagnosis.failure = Some(DoctorStep::Pins.fails(what, fix));
    } else {
        if is_pinned {
            diagnosis.passed.push(DoctorStep::Pins);
        }
        let tools = counted(listing.tool_names().count(), "tool");
        let pins = if is_pinned { "as pinned" } else { "to be pinned when first served" };
        diagnosis.summary = format!("{tools}, {pins}; {}", diagnosis.summary);
    }
}

impl DoctorReport<'_> {
    fn broken_upstreams(&self) -> usize {
        self.upstreams.iter().filter(|(_, diagnosis)| diagnosis.failure.is_some()).count()
    }

    fn is_sound(&self) -> bool {
        self.broken_upstreams() == 0
            && self.provider.as_ref().is_none_or(ProviderCheck::is_sound)
            && self.checks.iter().all(|check| check.failure.is_none())
            && self.stores.iter().all(|store| store.failure.is_none())
    }

    fn to_json(&self) -> Value {
        let stores = self.stores.iter().map(|store| {
            let StoreCheck { name, failure } = store;
            json!({ "name": name, "ok": failure.is_none(), "detail": failure })
        });
        let upstreams = self.upstreams.iter().map(|(name, diagnosis)| {
            let failure = diagnosis.failure.as_ref();
            json!({
                "name": name,
                "ok": failure.is_none(),
                "passed": Vec::from_iter(diagnosis.passed.iter().map(|step| step.as_str())),
                "step": failure.map(|failure| failure.step.as_str()),
                "detail": failure.map_or(&diagnosis.summary, |failure| &failure.what),
                "fix": failure.map(|failure| &failure.fix),
            })
        });
        json!({
            "ok": self.is_sound(),
            "stores": Vec::from_iter(stores),
            "provider": self.provider.as_ref().map(ProviderCheck::to_json),
            "checks": Vec::from_iter(self.checks.iter().map(CheckProbe::to_json)),
            "upstreams": Vec::from_iter(upstreams),
        })
    }

    fn to_text(&self) -> String {
        let mut text = String::new();
        for StoreCheck { name, failure } in &self.stores {
            text += &match failure {
                Some(failure) => format!("✗ {}\n\n", printable(failure)),
                None => format!("✓ {name}\n\n"),
            };
        }
        text.extend(self.provider.as_ref().map(ProviderCheck::to_text));
        text.extend(self.checks.iter().map(CheckProbe::to_text));
        for (name, diagnosis) in &self.upstreams {
            text += &upstream_text(name, diagnosis);
        }
        let all = counted(self.upstreams.len(), "upstream");
        text += &match self.broken_upstreams() {
            _ if self.upstreams.is_empty() => {
                "There is no upstream; `toolgate import` and `toolgate add` make some.".into()
            }
            0 => format!("No problem in {all}."),
            broken => format!("Problems in {broken} of {all}."),
        };
        for store in self.stores.iter().filter(|store| store.failure.is_some()) {
            text += &format!(" The store {} cannot be used.", store.name);
        }
        for check in self.checks.iter().filter(|check| check.failure.is_some()) {
            text += &format!(" The check {} cannot be reached.", check.name);
        }
        if self.provider.as_ref().is_some_and(|provider| !provider.is_sound()) {
            text += " The identity provider cannot be used.";
        }
        text
    }
}

fn upstream_text(name: &str, Diagnosis { passed, failure, summary, .. }: &Diagnosis) -> String {
    let mut steps = Vec::from_iter(passed.iter().map(|step| format!("✓ {}", step.as_str())));
    steps.extend(failure.as_ref().map(|failure| format!("✗ {}", failure.step.as_str())));
    let detail = match failure {
        Some(failure) => format!("{}\n  Fix: {}", printable(&failure.what), failure.fix),
        None => printable(summary).into_owned(),
    };
    format!("{name}: {}\n  {detail}\n\n", steps.join("  "))
}
