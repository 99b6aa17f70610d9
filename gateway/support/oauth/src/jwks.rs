//! A provider's public keys.
//!
//! They are fetched again when they are old, or when a token names one that is not among them. At
//! most one fetch runs, and at most one begins every two seconds, so that a stranger's tokens
//! cannot make the gateway flood the provider. While the provider is away, the last keys serve for
//! an hour.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::Jwk;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;
use toolgate_adapter::UpstreamError;
use toolgate_core::Provider;
use url::Url;

use crate::discovery;
use crate::fetch::{ALLOW_HOST, Fetcher};
use crate::rejected;

const FRESH: Duration = Duration::from_secs(300);
/// How long keys serve while the provider is away.
const USABLE: Duration = Duration::from_secs(3600);
/// The least time between two fetches.
const PAUSE: Duration = Duration::from_secs(2);
const MAX_KEYS: usize = 100;

pub struct Key {
    pub id: Option<String>,
    pub algorithm: Option<String>,
    pub material: DecodingKey,
}

#[derive(Default)]
pub struct KeySet {
    known: Mutex<Option<FetchedKeys>>,
    /// Locked for as long as a fetch runs.
    last_fetch: tokio::sync::Mutex<Option<LastFetch>>,
}

struct FetchedKeys {
    keys: Arc<[Key]>,
    at: Instant,
}

struct LastFetch {
    at: Instant,
    failure: Option<UpstreamError>,
}

impl KeySet {
    /// The keys to check a token with. `id` is the one that it names. `fetch` is run if need be.
    pub async fn keys(
        &self,
        id: Option<&str>,
        fetch: impl Future<Output = Result<Vec<Key>, UpstreamError>>,
    ) -> Result<Arc<[Key]>, UpstreamError> {
        let has_key =
            |keys: &Arc<[Key]>| id.is_none() || keys.iter().any(|key| key.id.as_deref() == id);
        if let Some(keys) = self.younger_than(FRESH).filter(has_key) {
            return Ok(keys);
        }
        let asked_at = Instant::now();
        let mut last_fetch = match self.last_fetch.try_lock() {
            Ok(last_fetch) => last_fetch,
            Err(_) => match self.younger_than(USABLE).filter(has_key) {
                Some(keys) => return Ok(keys),
                None => self.last_fetch.lock().await,
            },
        };
        let last_at = last_fetch.as_ref().map(|last| last.at);
        if last_at.is_none_or(|at| at < asked_at) {
            // A token with a new key waits, since turning it away would end a good login.
            tokio::time::sleep_until(last_at.map_or(asked_at, |at| at + PAUSE)).await;
            // Noted first, so that a fetch counts even if its caller goes away.
            *last_fetch = Some(LastFetch { at: Instant::now(), failure: None });
            let failure = self.keep(fetch.await).err();
            *last_fetch = Some(LastFetch { at: Instant::now(), failure });
        }
        let failure = last_fetch.as_ref().and_then(|last| last.failure.clone());
        match self.younger_than(USABLE) {
            Some(keys) if failure.is_none() || has_key(&keys) => Ok(keys),
            _ => {
                Err(failure.unwrap_or_else(|| UpstreamError::unavailable("they are being fetched")))
            }
        }
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<[Key]>> {
        let known = self.known.lock();
        known.as_ref().filter(|known| known.at.elapsed() < age).map(|known| Arc::clone(&known.keys))
    }

    fn keep(&self, fetched: Result<Vec<Key>, UpstreamError>) -> Result<(), UpstreamError> {
        let keys = fetched.inspect_err(|cause| {
            tracing::warn!("the provider's keys cannot be fetched: {cause}")
        })?;
        *self.known.lock() = Some(FetchedKeys { keys: keys.into(), at: Instant::now() });
        Ok(())
    }
}

/// Reaches the hosts that `[auth]` names, wherever they are, and other hosts if they are public.
pub fn fetcher(provider: &Provider) -> Fetcher {
    let Provider { issuer, jwks_url, ca_file, allow_hosts, .. } = provider;
    let named = [issuer.as_str()].into_iter().chain(jwks_url.as_ref().map(Url::as_str));
    Fetcher::new(named, allow_hosts, ca_file.clone())
}

pub async fn fetch(provider: &Provider) -> Result<Vec<Key>, UpstreamError> {
    let Provider { issuer, jwks_url, .. } = provider;
    let fetcher = fetcher(provider);
    let url = match jwks_url {
        Some(url) => url.clone(),
        None => {
            let metadata = discovery::issuer(&fetcher, issuer).await?;
            discovery::parse("jwks_uri", metadata.jwks_uri.as_deref())?
        }
    };
    let document = fetcher
        .first([url])
        .await
        .map_err(|cause| rejected(cause.message.replace(ALLOW_HOST, "set `jwks_url`")))?;
    let keys = document
        .as_ref()
        .and_then(|document| document.get("keys")?.as_array())
        .ok_or_else(|| rejected("it publishes no key set"))?;
    // A key of a kind that is unknown here costs only itself.
    Ok(keys.iter().filter_map(read_key).take(MAX_KEYS).collect())
}

fn read_key(json: &Value) -> Option<Key> {
    let member = |key| json.get(key).and_then(Value::as_str).map(String::from);
    let is_for_signing =
        member("use").is_none_or(|purpose| purpose == "sig") && member("kty")? != "oct";
    if !is_for_signing {
        return None;
    }
    let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
    Some(Key {
        id: member("kid"),
        algorithm: member("alg"),
        material: DecodingKey::from_jwk(&jwk).ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(id: &str) -> Result<Vec<Key>, UpstreamError> {
        Ok(vec![Key {
            id: Some(id.into()),
            algorithm: None,
            material: DecodingKey::from_ed_der(&[0; 32]),
        }])
    }

    #[tokio::test(start_paused = true)]
    async fn keys_are_refetched_at_a_bounded_rate_and_outlast_an_outage_for_an_hour() {
        let set = KeySet::default();
        let began = Instant::now();
        let first = async |id, answer| {
            set.keys(Some(id), async { answer }).await.map(|keys| keys[0].id.clone().unwrap())
        };
        assert_eq!(first("a", published("a")).await.unwrap(), "a");
        tokio::time::advance(Duration::from_millis(1)).await;
        assert_eq!(first("a", published("b")).await.unwrap(), "a");
        assert_eq!(
            (first("b", published("b")).await.unwrap(), began.elapsed().as_secs()),
            ("b".into(), PAUSE.as_secs())
        );
        tokio::time::advance(FRESH).await;
        assert_eq!(first("b", published("c")).await.unwrap(), "c", "a key that is withdrawn ends");
        tokio::time::advance(FRESH).await;
        assert_eq!(first("c", Err(rejected("away"))).await.unwrap(), "c");
        tokio::time::advance(USABLE).await;
        assert_eq!(first("c", Err(rejected("away"))).await, Err(rejected("away")));
    }
}
