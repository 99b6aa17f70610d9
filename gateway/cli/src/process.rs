//! The runtime, and the signals that ask the process to stop.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use toolgate_config::{Config, Namespace};
use toolgate_engine::{AdapterFactory, Engine};
use toolgate_store::Store;
#[cfg(unix)]
use toolgate_store::StoreError;

use crate::adapters;
use crate::error::Error;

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
    with_adapters(
        config,
        Box::new(move |n: &Namespace| {
            adapters::for_namespace(n, &secrets).ok().filter(|_| wanted(n))
        }),
        async |engine, store, signals| {
            record_inventory(config)?;
            work(engine, store, signals).await
        },
    )
}

/// Makes these files the ones whose loss is noticed. Blocks.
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
        let engine = Engine::start(Arc::clone(config), store.clone(), adapter_for)?;
        let outcome = work(&engine, &store, signals).await;
        engine.close().await?;
        outcome
    })
}

/// Runs `work`, which changes the store. No signal stops it between a change and its record.
pub fn with_store<T>(
    config: &Config,
    work: impl AsyncFnOnce(&Store) -> Result<T, Error>,
) -> Result<T, Error> {
    with_store_interruptible(config, async |store| {
        let _caught = Signals::new().map_err(Error::Process)?;
        work(store).await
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

/// SIGTERM, SIGINT and SIGHUP, caught from the moment that this is made.
pub struct Signals {
    #[cfg(unix)]
    stop: [Signal; 2],
    hang_ups: HangUps,
}

#[derive(Default)]
pub struct HangUps(#[cfg(unix)] Option<Signal>);

impl HangUps {
    pub async fn next(&mut self) {
        #[cfg(unix)]
        if let Some(signal) = &mut self.0 {
            signal.recv().await;
            return;
        }
        std::future::pending().await
    }
}

#[cfg(unix)]
impl Signals {
    pub fn new() -> std::io::Result<Self> {
        let stop = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        Ok(Self { stop, hang_ups: HangUps(Some(signal(SignalKind::hangup())?)) })
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.stop;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = self.hang_ups.next() => {}
        }
    }
}

#[cfg(not(unix))]
impl Signals {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { hang_ups: HangUps::default() })
    }

    async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}

impl Signals {
    /// From now on SIGHUP does not ask the process to stop.
    pub fn take_hang_ups(&mut self) -> HangUps {
        std::mem::take(&mut self.hang_ups)
    }

    pub async fn or_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            done = work => Ok(done),
            () = self.next() => Err(Error::Interrupted),
        }
    }
}
