//! The signals that ask the process to stop, or to reload.

use std::io;
use std::pin::pin;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::Error;

/// SIGTERM, SIGINT and SIGHUP, caught from the moment that this is made.
pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_ups: HangUps,
}

/// SIGHUP. The default never yields one.
#[derive(Default)]
pub struct HangUps(Option<Signal>);

impl HangUps {
    pub async fn next(&mut self) {
        match &mut self.0 {
            Some(signal) => _ = signal.recv().await,
            None => std::future::pending().await,
        }
    }
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_ups: HangUps(Some(signal(SignalKind::hangup())?)),
        })
    }

    /// From now on SIGHUP does not ask the process to stop.
    pub fn take_hang_ups(&mut self) -> HangUps {
        std::mem::take(&mut self.hang_ups)
    }

    /// Drops `work` at a signal.
    pub async fn or_interrupted<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            done = work => Ok(done),
            _ = self.terminate.recv() => Err(Error::Interrupted),
            _ = self.interrupt.recv() => Err(Error::Interrupted),
            () = self.hang_ups.next() => Err(Error::Interrupted),
        }
    }

    /// Cancels `cancel` at a signal, and still waits for `work`, so that it can record its end.
    pub async fn cancelling<T>(
        &mut self,
        cancel: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> T {
        let mut work = pin!(work);
        if let Ok(done) = self.or_interrupted(&mut work).await {
            return done;
        }
        cancel.cancel();
        work.await
    }
}
