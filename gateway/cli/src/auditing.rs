//! What a gateway does for auditors while it serves: it publishes signed heads, and sees to it that
//! the ledger tells which settings are in force.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolgate_config::{Config, Diagnostic};
use toolgate_engine::Engine;
use toolgate_ops::audit::changes::{self, Agreement, Cause};
use toolgate_ops::audit::publishing::Publisher;
use toolgate_ops::audit::signing::{SigningError, SigningKey};
use toolgate_store::Store;

use crate::process::with_store;

/// How soon a reload, or the end of a rollout, is noticed. Mostly it costs no look at the store.
const POLL: Duration = Duration::from_secs(2);

/// A gateway's part in publishing heads, from its start until after its last entry.
#[derive(Default)]
pub struct HeadPublishing {
    publisher: Publisher,
    /// The configuration that was last in force, once the gateway has served.
    last_config: Option<Arc<Config>>,
}

/// Fails if heads are to be published, and cannot be signed. Blocks.
pub fn check_key(config: &Config) -> Result<(), SigningError> {
    match config.gateway.signing.heads {
        Some(_) => SigningKey::of(&config.gateway).map(drop),
        None => Ok(()),
    }
}

/// For `check`, which may run where the key is not. Blocks.
pub fn key_problem(config: &Config) -> Option<Diagnostic> {
    let problem = match SigningKey::of(&config.gateway).err()? {
        SigningError::NoKey => return None,
        error @ SigningError::NotPrivate(_) => Diagnostic::error(error.to_string()),
        error => Diagnostic::warning(error.to_string()),
    };
    Some(problem.in_file(&config.gateway.file))
}

impl HeadPublishing {
    /// Keeps the schedule until `serving` ends. A turn that has begun is finished.
    pub async fn during<T>(
        &mut self,
        engine: &Engine,
        store: &Store,
        serving: impl Future<Output = T>,
    ) -> T {
        let ended = CancellationToken::new();
        let serve = async {
            let outcome = serving.await;
            ended.cancel();
            outcome
        };
        let publish = async {
            while !ended.is_cancelled() {
                let wait = self.publish_if_due(engine, store).await;
                ended.run_until_cancelled(sleep(wait)).await;
            }
        };
        let (outcome, ()) = tokio::join!(serve, publish);
        self.last_config = Some(Arc::clone(&engine.snapshot().config));
        outcome
    }

    /// Returns how long to wait before the next look.
    async fn publish_if_due(&mut self, engine: &Engine, store: &Store) -> Duration {
        let config = Arc::clone(&engine.snapshot().config);
        match self.publisher.publish_if_due(&config, store).await {
            Ok(wait) => wait.map_or(POLL, |wait| wait.min(POLL)),
            Err(error) => {
                tracing::warn!("the ledger's head cannot be published for now: {error}");
                5 * POLL
            }
        }
    }

    /// Publishes the last head. Call it after the engine has closed, which writes its entries.
    pub fn finish(mut self) {
        let Some(config) = self.last_config else { return };
        if config.gateway.signing.heads.is_none() {
            return;
        }
        let publish = async |store: &Store| Ok(self.publisher.publish_last(&config, store).await?);
        if let Err(error) = with_store(&config, publish) {
            tracing::error!("the ledger's last head was not published: {error}");
        }
    }
}

/// Compares each configuration that comes into force with what the ledger has been told, again and
/// again for as long as a rollout or a failure leaves that open.
pub async fn keep_settings_recorded(engine: Arc<Engine>, store: Store) {
    let at_start = engine.snapshot().config.gateway.read_at;
    let mut settled = None;
    loop {
        let config = Arc::clone(&engine.snapshot().config);
        if settled != Some(config.gateway.read_at) {
            let cause =
                if config.gateway.read_at == at_start { Cause::Found } else { Cause::Reload };
            match changes::record_all(&config, &store, cause).await {
                Ok(Agreement::Agrees) => settled = Some(config.gateway.read_at),
                Ok(Agreement::IsBehind) => {}
                Err(error) => tracing::debug!("settings cannot be recorded yet: {error}"),
            }
        }
        drop(config);
        sleep(POLL).await;
    }
}
