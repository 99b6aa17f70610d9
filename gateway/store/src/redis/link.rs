//! The connection to Redis. Once it has failed, calls are told so at once, until a probe gets through.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisError, Script, TlsCertificates};

use crate::StoreError;
use crate::error::Outcome;
use crate::postgres::authorities;

/// With the version of the counters' format.
const PREFIX: &str = "toolgate:1:";
const PATIENCE: Duration = Duration::from_secs(2);
pub const PLACE: &str = "running";

static METERS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("meters.lua")));

/// A counter, and what the script needs to know of it.
#[derive(Clone)]
pub struct Operand {
    key: String,
    kind: &'static str,
    max: i64,
    span: i64,
    subject: String,
    /// See [`Meter::is_allowance`](toolgate_policy::Meter::is_allowance).
    pub is_allowance: bool,
}

impl Operand {
    pub fn new(key: &str, kind: &'static str, max: i64, span: i64, subject: String) -> Self {
        Self { key: format!("{PREFIX}{key}"), kind, max, span, subject, is_allowance: false }
    }

    pub fn is_place(&self) -> bool {
        self.kind == PLACE
    }
}

pub struct Link {
    client: Client,
    /// `None` until it has been tried.
    state: Mutex<Option<Result<MultiplexedConnection, String>>>,
    first_try: tokio::sync::OnceCell<()>,
}

impl Link {
    pub fn new(url: &str, ca_file: Option<&Path>) -> Outcome<Self> {
        let unusable = |why: String| StoreError::Setting { key: "redis", why };
        if url.ends_with("#insecure") {
            return Err(unusable(
                "its certificate is always checked; put a private authority's in `ca_file`".into(),
            ));
        }
        // The library takes the process's default, and there is none until one is set.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = match ca_file.filter(|_| url.starts_with("rediss:")) {
            Some(file) => Client::build_with_tls(
                url,
                TlsCertificates { client_tls: None, root_cert: Some(authorities(file)?) },
            ),
            None => Client::open(url),
        };
        Ok(Self {
            client: client.map_err(|error| unusable(error.to_string()))?,
            state: Mutex::default(),
            first_try: Default::default(),
        })
    }

    pub fn outage(&self) -> Option<String> {
        Some(StoreError::Redis(self.state.lock().as_ref()?.as_ref().err()?.clone()).to_string())
    }

    /// Returns the index of the counter that is exceeded, and the wait.
    pub async fn run(
        &self,
        operation: &str,
        operands: &[Operand],
    ) -> Outcome<Option<(usize, i64)>> {
        self.first_try.get_or_init(|| async { drop(Box::pin(self.renew()).await) }).await;
        let state = self.state.lock().clone();
        let mut connection = state.ok_or(StoreError::Closed)?.map_err(StoreError::Redis)?;
        invoke(&mut connection, operation, operands).await.map_err(|error| self.fail(&error))
    }

    pub async fn probe(&self) -> Outcome<()> {
        self.renew().await.inspect(|()| drop(self.first_try.set(())))
    }

    async fn renew(&self) -> Outcome<()> {
        // It writes, as a server that is full or is only a copy would still answer a ping.
        let trial = [Operand::new("probe", "rate", i32::MAX.into(), 1, String::new())];
        let held = self.state.lock().clone();
        if let Some(Ok(mut connection)) = held
            && invoke(&mut connection, "take", &trial).await.is_ok()
        {
            return Ok(());
        }
        let patience = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        let connect = async {
            let mut connection =
                self.client.get_multiplexed_async_connection_with_config(&patience).await?;
            invoke(&mut connection, "take", &trial).await.map(|_| connection)
        };
        let connection = connect.await.map_err(|error| self.fail(&error))?;
        if let Some(Err(_)) = self.state.lock().replace(Ok(connection)) {
            tracing::info!("Redis can be used again");
        }
        Ok(())
    }

    fn fail(&self, error: &RedisError) -> StoreError {
        let advice = if error.to_string().contains("UnknownIssuer") {
            "; a private authority's certificate belongs in `ca_file` of `[store]`"
        } else {
            ""
        };
        let why = format!("cannot be used: {error}{advice}");
        if !matches!(self.state.lock().replace(Err(why.clone())), Some(Err(_))) {
            tracing::error!("Redis {why}");
        }
        StoreError::Redis(why)
    }
}

async fn invoke(
    connection: &mut MultiplexedConnection,
    operation: &str,
    operands: &[Operand],
) -> Result<Option<(usize, i64)>, RedisError> {
    let mut call = METERS.arg(operation);
    for Operand { key, kind, max, span, subject, .. } in operands {
        call.key(key).arg(kind).arg(max).arg(span).arg(subject);
    }
    call.invoke_async(connection).await
}
