//! A provider's public keys. They are fetched again when they are old, or when a token names one
//! that is not among them, but never so often that a stranger could make the gateway flood it.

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
use crate::fetch::Fetcher;
use crate::rejected;

const FRESH: Duration = Duration::from_secs(300);
/// While the provider is away.
const USABLE: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_secs(2);
const MAX_KEYS: usize = 100;

pub struct Key {
    pub id: Option<String>,
    pub algorithm: Option<String>,
    pub material: DecodingKey,
}

#[derive(Default)]
pub struct KeySet {
    known: Mutex<Option<(Arc<[Key]>, Instant)>>,
    /// The last attempt, and how it failed.
    attempt: tokio::sync::Mutex<Option<(Instant, Option<UpstreamError>)>>,
}

impl KeySet {
    pub async fn keys(
        &self,
        id: Option<&str>,
        fetch: impl Future<Output = Result<Vec<Key>, UpstreamError>>,
    ) -> Result<Arc<[Key]>, UpstreamError> {
        let younger_than = |age| {
            self.known.lock().clone().filter(|(_, at)| at.elapsed() < age).map(|(keys, _)| keys)
        };
        let has_it =
            |keys: &Arc<[Key]>| id.is_none() || keys.iter().any(|key| key.id.as_deref() == id);
        if let Some(keys) = younger_than(FRESH).filter(has_it) {
            return Ok(keys);
        }
        let asked = Instant::now();
        let mut attempt = match (self.attempt.try_lock(), younger_than(USABLE).filter(has_it)) {
            (Ok(attempt), _) => attempt,
            (Err(_), Some(keys)) => return Ok(keys),
            (Err(_), None) => self.attempt.lock().await,
        };
        let last = attempt.as_ref().map(|(at, _)| *at);
        // A token with a new key waits for its turn, since turning it away would end a good login.
        if last.is_none_or(|at| at < asked) {
            tokio::time::sleep_until(last.map_or(asked, |at| at + PAUSE)).await;
            *attempt = Some((Instant::now(), None));
            let failure = fetch
                .await
                .map(|keys| *self.known.lock() = Some((keys.into(), Instant::now())))
                .err();
            failure
                .iter()
                .for_each(|cause| tracing::warn!("the provider's keys cannot be fetched: {cause}"));
            *attempt = Some((Instant::now(), failure));
        }
        match (younger_than(USABLE), attempt.as_ref().and_then(|(_, failure)| failure.clone())) {
            (Some(keys), failure) if failure.is_none() || has_it(&keys) => Ok(keys),
            (_, failure) => {
                Err(failure.unwrap_or_else(|| UpstreamError::unavailable("they are being fetched")))
            }
        }
    }
}

pub async fn fetch(
    Provider { issuer, jwks_url, ca_file, .. }: &Provider,
) -> Result<Vec<Key>, UpstreamError> {
    let fetcher = Fetcher::new(
        [issuer.as_str()].into_iter().chain(jwks_url.as_ref().map(Url::as_str)),
        &[],
        ca_file.clone(),
    );
    let url = match jwks_url {
        Some(url) => url.clone(),
        None => discovery::parse(
            "jwks_uri",
            discovery::issuer(&fetcher, issuer).await?.jwks_uri.as_deref(),
        )?,
    };
    let document = fetcher.first([url]).await.map_err(|cause| {
        rejected(cause.message.replace("add its host to `allow_hosts`", "set `jwks_url`"))
    })?;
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
    let jwk: Jwk = serde_json::from_value(json.clone()).ok().filter(|_| is_for_signing)?;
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
    async fn keys_are_fetched_when_old_or_unknown_at_a_bounded_rate_and_outlast_an_outage_for_an_hour()
     {
        let (set, began) = (KeySet::default(), Instant::now());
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
