//! The one connection to Redis.
//!
//! Once it has failed, calls are told so at once, and do not each wait for a server that is away.
//! Only a probe connects again.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisError, TlsCertificates};
use tokio::sync::OnceCell;

use super::script::{Command, Operand, Refusal, invoke};
use crate::certificates::read_authorities;
use crate::error::{Result, StoreError};

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Connection {
    client: Client,
    state: Mutex<State>,
    /// Makes the calls that come before any probe share one attempt to connect.
    first_attempt: OnceCell<()>,
}

#[derive(Clone)]
enum State {
    Untried,
    Open(MultiplexedConnection),
    Failed(String),
}

impl Connection {
    /// Checks the settings, and does not connect yet. Blocks.
    pub fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let unusable = |why: String| StoreError::Setting { key: "redis", why };
        if url.ends_with("#insecure") {
            let why = "its certificate is always checked; put a private authority's in `ca_file`";
            return Err(unusable(why.into()));
        }
        // The library takes the process's default, and there is none until one is set.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = match ca_file {
            Some(file) if url.starts_with("rediss:") => {
                let root_cert = Some(read_authorities(file)?);
                Client::build_with_tls(url, TlsCertificates { client_tls: None, root_cert })
            }
            _ => Client::open(url),
        };
        Ok(Self {
            client: client.map_err(|error| unusable(error.to_string()))?,
            state: Mutex::new(State::Untried),
            first_attempt: OnceCell::new(),
        })
    }

    pub fn outage(&self) -> Option<String> {
        match &*self.state.lock() {
            State::Failed(why) => Some(StoreError::Redis(why.clone()).to_string()),
            State::Untried | State::Open(_) => None,
        }
    }

    pub async fn run(&self, command: Command, operands: &[Operand]) -> Result<Option<Refusal>> {
        // A failure is kept in the state. The box keeps this rare path out of every call's future.
        let connect = || async { drop(Box::pin(self.check_or_connect()).await) };
        self.first_attempt.get_or_init(connect).await;
        let state = self.state.lock().clone();
        match state {
            State::Open(mut open) => {
                invoke(&mut open, command, operands).await.map_err(|error| self.fail(&error))
            }
            State::Failed(why) => Err(StoreError::Redis(why)),
            State::Untried => Err(StoreError::Closed),
        }
    }

    pub async fn probe(&self) -> Result<()> {
        self.check_or_connect().await?;
        // It may have been set already.
        let _ = self.first_attempt.set(());
        Ok(())
    }

    async fn check_or_connect(&self) -> Result<()> {
        let state = self.state.lock().clone();
        if let State::Open(mut open) = state
            && try_write(&mut open).await.is_ok()
        {
            return Ok(());
        }
        let open = self.connect().await.map_err(|error| self.fail(&error))?;
        if let State::Failed(_) = self.set_state(State::Open(open)) {
            tracing::info!("Redis can be used again");
        }
        Ok(())
    }

    async fn connect(&self) -> Result<MultiplexedConnection, RedisError> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let mut open = self.client.get_multiplexed_async_connection_with_config(&config).await?;
        try_write(&mut open).await?;
        Ok(open)
    }

    fn fail(&self, error: &RedisError) -> StoreError {
        let mut why = format!("cannot be used: {error}");
        if why.contains("UnknownIssuer") {
            why.push_str("; a private authority's certificate belongs in `ca_file` of `[store]`");
        }
        let before = self.set_state(State::Failed(why.clone()));
        if !matches!(before, State::Failed(_)) {
            tracing::error!("Redis {why}");
        }
        StoreError::Redis(why)
    }

    /// Returns the state before.
    fn set_state(&self, state: State) -> State {
        std::mem::replace(&mut self.state.lock(), state)
    }
}

/// A server that is full, or is only a copy, would still answer a ping.
async fn try_write(connection: &mut MultiplexedConnection) -> Result<(), RedisError> {
    invoke(connection, Command::Take, &[Operand::probe()]).await?;
    Ok(())
}
