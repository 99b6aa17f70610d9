//! The runtime, and the signals that ask the process to stop.

use std::sync::Arc;
use std::time::Duration;

use toolgate_config::{Config, Namespace};
use toolgate_engine::Engine;

use crate::adapters;
use crate::error::Error;

/// A gateway mostly waits, and each further thread costs memory and wake-ups.
const MAX_WORKERS: usize = 8;

/// Runs `work` to its end. The future itself has this thread to itself, so it may block.
pub fn run<T>(work: impl AsyncFnOnce(Signals) -> Result<T, Error>) -> Result<T, Error> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(workers).enable_all().build().map_err(Error::Process)?;
    let outcome = runtime.block_on(async { work(Signals::new().map_err(Error::Process)?).await });
    // Dropping the tasks kills any child that is left. A read of stdin cannot be interrupted, so
    // it is not waited for.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}

/// Runs `work` with an engine that starts the `wanted` namespaces, and closes it whatever happens.
pub fn with_engine<T>(
    config: &Config,
    wanted: impl Fn(&Namespace) -> bool,
    work: impl AsyncFnOnce(&Arc<Engine>, Signals) -> Result<T, Error>,
) -> Result<T, Error> {
    run(async |signals| {
        let engine = Engine::start(config, |namespace| {
            adapters::for_namespace(namespace, &config.secrets).ok().filter(|_| wanted(namespace))
        })?;
        let outcome = work(&engine, signals).await;
        engine.close().await?;
        outcome
    })
}

/// SIGTERM, SIGINT and SIGHUP, caught from the moment that this is made.
#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
            signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt, hang_up] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hang_up.recv() => {}
        }
    }
}

#[cfg(not(unix))]
pub struct Signals;

#[cfg(not(unix))]
impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self)
    }

    pub async fn next(&mut self) {
        let _ = tokio::signal::ctrl_c().await;
    }
}

impl Signals {
    pub async fn or_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            done = work => Ok(done),
            () = self.next() => Err(Error::Interrupted),
        }
    }
}
