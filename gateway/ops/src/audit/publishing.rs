//! Publishes signed heads on the schedule of `[ledger.heads]`.
//!
//! Every process that serves runs a [`Publisher`]. They share one record of the latest turn, and a
//! process takes a turn by replacing that record, which only one can. A turn that fails is due
//! again within a minute. One whose process dies is not made up for, as the next head covers it.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use toolgate_config::{Config, HeadSchedule, HttpEndpoint};
use toolgate_core::{Event, cpu_heavy};
use toolgate_http::{Dialer, signed_post};
use toolgate_store::{AuthRecord, Cursor, Head, Store, StoreError, Stored};
use ulid::Ulid;

use super::heads::{self, HeadStanding};
use super::signing::{SigningError, SigningKey};

const RECORD_ID: &str = "latest";
const RETRY: Duration = Duration::from_secs(60);
const POST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error(transparent)]
    Signing(#[from] SigningError),
    #[error("cannot append to {}: {source}", file.display())]
    File { file: PathBuf, source: io::Error },
    #[error("the post to `url` failed: {0}")]
    Post(String),
}

/// The latest attempt to publish, by any process.
#[derive(Clone, Serialize, Deserialize)]
struct Turn {
    at: SystemTime,
    head: Cursor,
    has_failed: bool,
}

impl AuthRecord for Turn {
    const KIND: &'static str = "head_turn";
    const IS_SECRET: bool = false;
}

#[derive(Default)]
pub struct Publisher {
    /// The head that this process last signed. Unlike the shared record, it is out of the reach of
    /// whoever rewrites the database.
    signed: Option<Cursor>,
}

impl Turn {
    /// The time until the next turn, which is zero if that is due.
    fn wait(&self, every: Duration, now: SystemTime) -> Duration {
        let interval = if self.has_failed { every.min(RETRY) } else { every };
        match now.duration_since(self.at) {
            Ok(elapsed) => interval.saturating_sub(elapsed),
            // A clock that was far ahead must not put off every later turn.
            Err(ahead) if ahead.duration() > every => Duration::ZERO,
            Err(_) => interval,
        }
    }
}

impl Publisher {
    /// Publishes the head if a turn is due. Returns the time until one may be, if any is to come.
    pub async fn publish_if_due(
        &mut self,
        config: &Config,
        store: &Store,
    ) -> Result<Option<Duration>, StoreError> {
        let Some(schedule) = &config.gateway.signing.heads else { return Ok(None) };
        let latest = store.records::<Turn>().get(RECORD_ID).await?;
        let wait = latest.as_ref().map(|turn| turn.value.wait(schedule.every, SystemTime::now()));
        if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
            return Ok(Some(wait));
        }
        self.take_turn(config, schedule, store, latest).await?;
        Ok(Some(schedule.every.min(RETRY)))
    }

    /// Publishes the head unless that has been done, for a process that has written its last entry.
    pub async fn publish_last(&mut self, config: &Config, store: &Store) -> Result<(), StoreError> {
        let Some(schedule) = &config.gateway.signing.heads else { return Ok(()) };
        let end = store.reader().position().await?;
        loop {
            let latest = store.records::<Turn>().get(RECORD_ID).await?;
            let is_published = match latest.as_ref().map(|turn| &turn.value) {
                Some(turn) if !turn.has_failed && turn.head.has_reached(&end) => {
                    heads::standing(&store.reader(), &turn.head).await? != HeadStanding::Lost
                }
                _ => false,
            };
            if is_published || self.take_turn(config, schedule, store, latest).await? {
                return Ok(());
            }
        }
    }

    /// Returns false if another process has taken it.
    async fn take_turn(
        &mut self,
        config: &Config,
        schedule: &HeadSchedule,
        store: &Store,
        latest: Option<Stored<Turn>>,
    ) -> Result<bool, StoreError> {
        let records = store.records::<Turn>();
        let head = store.reader().head().await?;
        let earlier = latest.as_ref().map(|turn| turn.value.clone());
        let mut is_previous_lost = false;
        for previous in earlier.iter().map(|turn| &turn.head).chain(&self.signed) {
            is_previous_lost |=
                heads::standing(&store.reader(), previous).await? == HeadStanding::Lost;
        }
        let value = Turn { at: SystemTime::now(), head: Cursor::from(&head), has_failed: false };
        let mut turn = latest.unwrap_or_else(|| Stored::new(RECORD_ID, "", value.clone(), None));
        turn.value = value;
        let is_taken = match earlier {
            Some(_) => records.replace(&mut turn).await?,
            None => records.add(&mut turn).await?,
        };
        if !is_taken {
            return Ok(false);
        }
        if is_previous_lost {
            tracing::error!(
                "the ledger no longer holds the head that was last published: it was restored, \
                 shortened or rewritten"
            );
        }
        match publish(config, schedule, &head, is_previous_lost).await {
            Ok(()) => self.signed = Some(Cursor::from(&head)),
            Err(error) => {
                let problem = config.secrets.redact(&error.to_string()).into_owned();
                tracing::error!("the ledger's head was not published: {problem}");
                if !earlier.is_some_and(|turn| turn.has_failed) {
                    let detail = json!({ "problem": problem });
                    store.append_event(Event::now("head_not_published", detail));
                }
                turn.value.has_failed = true;
                records.replace(&mut turn).await?;
            }
        }
        Ok(true)
    }
}

/// One destination is tried even if the other fails.
async fn publish(
    config: &Config,
    schedule: &HeadSchedule,
    head: &Head,
    is_previous_lost: bool,
) -> Result<(), PublishError> {
    let key = cpu_heavy(|| SigningKey::of(&config.gateway))?;
    let line = heads::sign(&key, head, is_previous_lost)?;
    let appended = schedule.file.iter().try_for_each(|file| {
        cpu_heavy(|| append(file, &line))
            .map_err(|source| PublishError::File { file: file.clone(), source })
    });
    if let Some(endpoint) = &schedule.endpoint {
        post(endpoint, schedule, line).await.map_err(PublishError::Post)?;
    }
    appended
}

/// Blocks.
fn append(file: &Path, line: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).open(file)?;
    let before = file.metadata()?;
    if let Err(error) = file.write_all(format!("{line}\n").as_bytes()) {
        // Half a line would spoil the next one too. If it stays, the verifier names it.
        let _ = file.set_len(before.len());
        return Err(error);
    }
    if before.is_file() { file.sync_all() } else { Ok(()) }
}

async fn post(
    endpoint: &HttpEndpoint,
    schedule: &HeadSchedule,
    line: String,
) -> Result<(), String> {
    let id = Ulid::generate().to_string();
    let request = signed_post(endpoint, &id, line, schedule.secret.as_ref());
    let exchange = async { toolgate_http::once(Dialer::new(endpoint).await?, request).await };
    match tokio::time::timeout(POST_TIMEOUT, exchange).await {
        Ok(Ok((response, _))) if response.status().is_success() => Ok(()),
        Ok(Ok((response, _))) => Err(format!("it answered {}", response.status())),
        Ok(Err(error)) => Err(error.message),
        Err(_) => Err("it did not answer in time".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_is_due_after_its_interval_sooner_after_a_failure_and_despite_a_wrong_clock() {
        let hour = Duration::from_secs(3600);
        let at = SystemTime::UNIX_EPOCH + 100 * hour;
        let turn = Turn { at, head: Cursor::default(), has_failed: false };
        assert_eq!(turn.wait(hour, at + hour / 4), 3 * hour / 4);
        assert_eq!(turn.wait(hour, at + hour), Duration::ZERO);
        assert_eq!(turn.wait(hour, at - RETRY), hour);
        assert_eq!(turn.wait(hour, at - 2 * hour), Duration::ZERO);
        assert_eq!(Turn { has_failed: true, ..turn }.wait(hour, at + RETRY), Duration::ZERO);
    }
}
