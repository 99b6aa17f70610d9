//! Runs a command's work on a runtime, with a store or an engine that is closed afterwards.

use std::sync::Arc;
use std::time::Duration;

use toolgate_config::{Config, Namespace};
use toolgate_engine::{AdapterFactory, Engine, Notifier};
use toolgate_oauth::Accounts;
use toolgate_ops::audit::changes;
use toolgate_ops::status::observe;
use toolgate_store::{Store, StoreError};

use crate::adapters;
use crate::error::Error;
use crate::signals::Signals;

/// A gateway mostly waits, and each further thread costs memory and wake-ups.
const MAX_WORKERS: usize = 8;

/// Runs `work` to its end, with the signals that ask the process to stop caught for it.
pub fn run<T>(work: impl AsyncFnOnce(Signals) -> Result<T, Error>) -> Result<T, Error> {
    block_on(async { work(Signals::new().map_err(Error::Process)?).await })
}

/// Runs `work` to its end, and catches no signal, so Ctrl-C ends the process at once. The future
/// has this thread to itself, so it may block.
pub fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(workers).enable_all().build().map_err(Error::Process)?;
    let outcome = runtime.block_on(work);
    // Dropping the tasks kills any child that is left. A read of stdin cannot be interrupted, so
    // it is not waited for.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}

/// Runs `work` with an engine that starts the `wanted` namespaces, and closes it whatever happens.
pub fn with_engine<T>(
    config: &Arc<Config>,
    wanted: impl Fn(&Namespace) -> bool + Send + Sync + 'static,
    work: impl AsyncFnOnce(&Arc<Engine>, &Store, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    let secrets = config.secrets.clone();
    let adapter_for: AdapterFactory = Box::new(move |namespace, accounts| {
        let adapter = adapters::for_namespace(namespace, &secrets, accounts).ok()?;
        wanted(namespace).then_some(adapter)
    });
    with_adapters(config, adapter_for, async |engine, store, signals| {
        record_inventory(config)?;
        changes::record_edits(config, store, changes::Cause::Found).await;
        if let Err(error) = engine.accounts().take_over_files(config).await {
            tracing::warn!("the logins of an earlier release stay files for now: {error}");
        }
        work(engine, store, signals).await
    })
}

/// Runs `work`, which asks these `namespaces` for their tools, with the accounts that they may
/// need. It creates no store, and opens none for namespaces that take no account.
pub fn with_accounts<'a, T>(
    config: &Config,
    mut namespaces: impl Iterator<Item = &'a Arc<Namespace>>,
    work: impl AsyncFnOnce(&Accounts, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    let takes_account = namespaces.any(|namespace| namespace.account().is_some());
    run(async |mut signals| {
        let accounts = if takes_account && config.gateway.is_state_known {
            signals.or_interrupted(Accounts::open_if_any(&config.gateway)).await?
        } else {
            Accounts::default()
        };
        let outcome = work(&accounts, signals).await;
        accounts.close().await?;
        outcome
    })
}

/// Records which files the configuration has now, so that a later loss of one is noticed. Blocks.
pub fn record_inventory(config: &Config) -> Result<(), Error> {
    let unusable = |source| StoreError::File { path: config.gateway.state.clone(), source };
    Ok(config.inventory.record(&config.gateway).map_err(unusable)?)
}

pub fn with_adapters<T>(
    config: &Arc<Config>,
    adapter_for: AdapterFactory,
    work: impl AsyncFnOnce(&Arc<Engine>, &Store, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    run(async |signals| {
        let store = Store::open(&config.gateway).await?;
        Notifier::register(&store, config).await;
        let engine = Engine::start(Arc::clone(config), store.clone(), adapter_for)?;
        let outcome = work(&engine, &store, signals).await;
        engine.close().await?;
        outcome
    })
}

/// Runs `work` with an engine that starts no upstream, and knows what the gateways have seen.
pub fn with_observer<T>(
    config: &Arc<Config>,
    work: impl AsyncFnOnce(&Arc<Engine>, &Store, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    run(async |signals| {
        let store = Store::open(&config.gateway).await?;
        let engine = Engine::start_as_observer(Arc::clone(config), store.clone())?;
        let outcome = match observe(&engine, &store).await {
            Ok(()) => work(&engine, &store, signals).await,
            Err(error) => Err(error.into()),
        };
        engine.close().await?;
        outcome
    })
}

/// Whether the store can be opened without creating a state folder.
pub fn has_state(config: &Config) -> bool {
    config.gateway.stores.postgres.is_some() || config.gateway.state.exists()
}

/// Runs `work`, which changes the store. No signal stops it between a change and its record.
/// Its notifications are sent at its end, as no gateway may be running to do that.
pub fn with_store<T>(
    config: &Config,
    work: impl AsyncFnOnce(&Store) -> Result<T, Error>,
) -> Result<T, Error> {
    with_store_interruptible(config, async |store| {
        let _caught = Signals::new().map_err(Error::Process)?;
        Notifier::register(store, config).await;
        let outcome = work(store).await;
        Notifier::start(store, config).close().await;
        outcome
    })
}

/// Runs `work` with the store alone, and closes that whatever happens. Ctrl-C ends the process.
pub fn with_store_interruptible<T>(
    config: &Config,
    work: impl AsyncFnOnce(&Store) -> Result<T, Error>,
) -> Result<T, Error> {
    block_on(async {
        let store = Store::open(&config.gateway).await?;
        let result = work(&store).await;
        store.close().await?;
        result
    })
}

/// Runs `work` as [`with_store_interruptible`] does, or with no store if opening that would create
/// a state folder.
pub fn with_store_if_any<T>(
    config: &Config,
    work: impl AsyncFnOnce(Option<&Store>) -> Result<T, Error>,
) -> Result<T, Error> {
    if has_state(config) {
        with_store_interruptible(config, async |store| work(Some(store)).await)
    } else {
        block_on(work(None))
    }
}
