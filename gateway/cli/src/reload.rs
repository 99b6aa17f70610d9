//! Applies changed files to a running gateway.
//!
//! The files are polled by content. That behaves the same for every editor, for Kubernetes' swapped
//! links and on network file systems, where change notifications each differ.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use toolgate_config::{Config, Diagnostic, Fingerprint, Purpose, Severity};
use toolgate_engine::Engine;

use crate::process::HangUps;

const POLL: Duration = Duration::from_millis(400);
/// A file that is being saved is empty or absent for a moment, and either is a valid policy that
/// forbids nothing. So files must stay as they are for this long before they count.
const SETTLE: Duration = Duration::from_millis(300);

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
        loop {
            is_asked |= timeout(POLL, hang_ups.next()).await.is_ok();
            let path = self.path.clone();
            let seen = spawn_blocking(move || Fingerprint::take(&path)).await.ok()?;
            if seen == self.tried && !is_asked {
                continue;
            }
            sleep(SETTLE).await;
            let (path, engine, first) =
                (self.path.clone(), Arc::clone(&engine), Arc::clone(&first));
            let applied = spawn_blocking(move || {
                let loaded = toolgate_config::load(&path, Purpose::Reload);
                (Fingerprint::take(&path) == seen).then(|| {
                    apply(&engine, loaded.config, &loaded.diagnostics, &first);
                    seen
                })
            });
            if let Some(tried) = applied.await.ok()? {
                (self.tried, is_asked) = (tried, false);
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
    engine.reload(Arc::new(config));
}
