//! Applies changed files to a running gateway.
//!
//! A reload is tried when the files change, on SIGHUP, and when `toolgate accept files` lifts a
//! refusal. What was read counts only if the files stayed the same from a moment before the reading
//! until after it, so that half a save is never put in force. Files with an error change nothing,
//! and are not tried again until one of those three things happens.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{sleep, timeout};
use toolgate_config::{Config, FileWatcher, Fingerprint, Gateway, Inventory, Loaded, Severity};
use toolgate_engine::Engine;
use toolgate_ops::audit::changes::{self, Cause};
use toolgate_store::Store;

use crate::signals::HangUps;

const POLL: Duration = Duration::from_millis(400);
/// How long files must stay as they are, since one that is being saved is incomplete for a moment.
const SETTLE: Duration = Duration::from_millis(300);
/// Some editors and deployments remove a policy file before they write the new one, and its rules
/// must not lapse between.
const SETTLE_AFTER_REMOVAL: Duration = Duration::from_secs(2);
const MAX_ERRORS_SHOWN: usize = 5;
const NEEDS_RESTART: &str = "`listen` and `state` change only with a restart, and so do \
    `[limits]`, `[store]`, `[telemetry]` and whether there is `[tls]`";

pub struct Reloader {
    path: PathBuf,
    files: FileWatcher,
    /// The files as they were when they were last loaded, whether or not they were put in force.
    tried: Fingerprint,
    /// Set while the files are kept out because something that was there is gone.
    refusal: Option<RefusedForLoss>,
}

struct RefusedForLoss {
    /// The inventory that showed the loss, if it could be read. `toolgate accept` replaces it.
    against: Option<Inventory>,
}

impl Reloader {
    /// Call this before the files are first loaded, so that no change falls between the two.
    pub fn new(path: PathBuf) -> Self {
        let watched = path.clone();
        let mut files = FileWatcher::new(move || toolgate_config::files(&watched));
        Self { tried: files.poll_blocking(), files, path, refusal: None }
    }

    /// Runs until the runtime shuts down.
    pub async fn run(
        mut self,
        engine: Arc<Engine>,
        store: Store,
        mut hang_ups: HangUps,
    ) -> Result<(), JoinError> {
        let at_start = Arc::clone(&engine.snapshot().config);
        let mut got_sighup = false;
        loop {
            got_sighup |= timeout(POLL, hang_ups.next()).await.is_ok();
            let seen = self.files.poll().await?;
            if seen == self.tried && !got_sighup && !self.is_loss_accepted(&at_start).await? {
                continue;
            }
            let is_policy_removed = seen.removed_since(&self.tried).any(is_policy);
            sleep(if is_policy_removed { SETTLE_AFTER_REMOVAL } else { SETTLE }).await;

            let recorded = recorded_inventory(&at_start).await?;
            let loaded = self.load(&engine, &at_start).await?;
            if self.files.poll().await? != seen {
                continue;
            }
            got_sighup = false;
            self.tried = seen;
            self.refusal =
                (!loaded.losses.is_empty()).then_some(RefusedForLoss { against: recorded });
            let engine = Arc::clone(&engine);
            let at_start = Arc::clone(&at_start);
            let store = store.clone();
            spawn_blocking(move || apply(&engine, &store, loaded, &at_start.gateway)).await?;
        }
    }

    async fn is_loss_accepted(&self, at_start: &Arc<Config>) -> Result<bool, JoinError> {
        match &self.refusal {
            Some(refusal) => Ok(recorded_inventory(at_start).await? != refusal.against),
            None => Ok(false),
        }
    }

    async fn load(&self, engine: &Engine, at_start: &Arc<Config>) -> Result<Loaded, JoinError> {
        let path = self.path.clone();
        let at_start = Arc::clone(at_start);
        let current = Arc::clone(&engine.snapshot().config);
        spawn_blocking(move || {
            toolgate_config::reload(&path, &at_start.gateway, &current.inventory)
        })
        .await
    }
}

fn is_policy(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with("policies"))
}

/// `None` if it cannot be read, which loading reports as a loss.
async fn recorded_inventory(at_start: &Arc<Config>) -> Result<Option<Inventory>, JoinError> {
    let at_start = Arc::clone(at_start);
    spawn_blocking(move || Inventory::recorded(&at_start.gateway).ok()).await
}

/// Puts `loaded` in force, or tells the engine why it stays out. Blocks.
fn apply(engine: &Engine, store: &Store, loaded: Loaded, at_start: &Gateway) {
    let Loaded { config, diagnostics, .. } = loaded;
    let messages = |severity| {
        let problems = diagnostics.iter().filter(move |problem| problem.severity == severity);
        problems.map(|problem| config.secrets.redact(&problem.to_string()).into_owned())
    };
    let errors: Vec<_> = messages(Severity::Error).take(MAX_ERRORS_SHOWN).collect();
    if !errors.is_empty() {
        return engine.refuse_reload(&errors.join("; "));
    }
    for warning in messages(Severity::Warning) {
        tracing::warn!("{warning}");
    }
    if needs_restart(at_start, &config.gateway) {
        tracing::warn!("{NEEDS_RESTART}");
    }
    // Refusing the reload for this would keep a new rule out.
    if let Err(error) = config.inventory.record(at_start) {
        tracing::error!("the list of the configuration's files cannot be kept: {error}");
    }
    let config = Arc::new(config);
    engine.reload(Arc::clone(&config));
    Handle::current().block_on(changes::record_edits(&config, store, Cause::Reload));
}

fn needs_restart(old: &Gateway, new: &Gateway) -> bool {
    old.network.listen != new.network.listen
        || old.network.tls.is_some() != new.network.tls.is_some()
        || old.admin.listen != new.admin.listen
        || old.limits != new.limits
        || old.state != new.state
        || old.stores != new.stores
        || old.telemetry != new.telemetry
}
