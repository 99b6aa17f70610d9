//! Applies changed files to a running gateway.
//!
//! The files are polled by content. That behaves the same for every editor, for Kubernetes' swapped
//! links and on network file systems, where change notifications each differ.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use toolgate_config::{Config, Diagnostic, Fingerprint, Inventory, Severity};
use toolgate_engine::Engine;

use crate::process::HangUps;

const POLL: Duration = Duration::from_millis(400);
/// A file that is being saved is incomplete for a moment. So files must stay as they are for this long before they count.
const SETTLE: Duration = Duration::from_millis(300);
/// Some editors and deployments remove a file before they write the new one, and its rules must not lapse between.
const SETTLE_AFTER_REMOVAL: Duration = Duration::from_secs(2);

pub struct Watch {
    path: PathBuf,
    /// Of the files that were last tried.
    tried: Fingerprint,
}

impl Watch {
    /// Call this before the files are first loaded, so that no change falls between the two.
    pub fn new(path: PathBuf) -> Self {
        Self { tried: Fingerprint::take(&path), path }
    }

    pub async fn run(mut self, engine: Arc<Engine>, mut hang_ups: HangUps) -> Option<()> {
        let first = Arc::clone(&engine.snapshot().config);
        let mut is_asked = false;
        // What the files were held against when a loss kept them out. `toolgate accept` replaces it.
        let mut refused_against = None;
        loop {
            is_asked |= timeout(POLL, hang_ups.next()).await.is_ok();
            let (path, running, refused) =
                (self.path.clone(), Arc::clone(&first), refused_against.clone());
            let look = move || {
                let is_accepted = refused
                    .is_some_and(|before| Inventory::recorded(&running.gateway).ok() != before);
                (Fingerprint::take(&path), is_accepted)
            };
            let (seen, is_accepted) = spawn_blocking(look).await.ok()?;
            if seen == self.tried && !is_asked && !is_accepted {
                continue;
            }
            sleep(if seen.lacks_policy_of(&self.tried) { SETTLE_AFTER_REMOVAL } else { SETTLE })
                .await;
            let (path, engine, first) =
                (self.path.clone(), Arc::clone(&engine), Arc::clone(&first));
            let applied = spawn_blocking(move || {
                let before = Inventory::recorded(&first.gateway).ok();
                let in_force = &engine.snapshot().config.inventory;
                let loaded = toolgate_config::reload(&path, &first.gateway, in_force);
                (Fingerprint::take(&path) == seen).then(|| {
                    apply(&engine, loaded.config, &loaded.diagnostics, &first);
                    (seen, (!loaded.losses.is_empty()).then_some(before))
                })
            });
            if let Some((tried, refused)) = applied.await.ok()? {
                self.tried = tried;
                refused_against = refused;
                is_asked = false;
            }
        }
    }
}

fn apply(engine: &Engine, config: Config, diagnostics: &[Diagnostic], first: &Config) {
    let lines = |severity| {
        diagnostics
            .iter()
            .filter(move |problem| problem.severity == severity)
            .map(|problem| config.secrets.redact(&problem.to_string()).into_owned())
    };
    let errors: Vec<_> = lines(Severity::Error).take(5).collect();
    if !errors.is_empty() {
        return engine.refuse_reload(&errors.join("; "));
    }
    lines(Severity::Warning).for_each(|warning| tracing::warn!("{warning}"));
    let fixed = |Config { gateway: own, .. }: &Config| {
        (
            own.network.listen,
            own.admin.listen,
            own.network.tls.is_some(),
            own.limits,
            own.state.clone(),
            own.telemetry.clone(),
            own.stores.clone(),
        )
    };
    if fixed(&config) != fixed(first) {
        tracing::warn!(
            "`listen` and `state` change only with a restart, and so do `[limits]`, `[store]`, `[telemetry]` and whether there is `[tls]`"
        );
    }
    // Refusing the reload for this would keep a new rule out.
    if let Err(error) = config.inventory.record(&first.gateway) {
        tracing::error!("the list of the configuration's files cannot be kept: {error}");
    }
    engine.reload(Arc::new(config));
}
