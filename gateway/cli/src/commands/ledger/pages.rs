//! Reads the ledger's entries page by page, to its end or for as long as there are more.

use std::time::Duration;

use tokio::time::sleep;
use toolgate_config::Config;
use toolgate_store::{
    Cursor, CursorError, EntryFilter, EntryPage, EntryQuery, LedgerReader, MAX_PAGE_ENTRIES,
    StoreError,
};

use super::args::Start;
use crate::error::Error;

const POLL: Duration = Duration::from_millis(200);
/// The pause after PostgreSQL has failed a follower.
const RETRY: Duration = Duration::from_secs(2);

pub struct Pages<'a> {
    config: &'a Config,
    /// `None` until a gateway has made one.
    ledger: Option<LedgerReader>,
    /// Its `through` is `None` for a follower.
    query: EntryQuery,
    /// How many more entries are wanted.
    remaining: u64,
    is_at_end: bool,
}

/// `None` stands for the oldest entry.
pub async fn cursor_at(
    ledger: Option<&LedgerReader>,
    start: Option<Start>,
) -> Result<Option<Cursor>, Error> {
    Ok(match (start, ledger) {
        (None, _) => None,
        (Some(Start::Now), Some(ledger)) => Some(ledger.position().await?),
        (Some(Start::Now), None) => Some(Cursor::default()),
        (Some(Start::After(cursor)), None) if cursor != Cursor::default() => {
            return Err(StoreError::from(CursorError::BeyondEnd).into());
        }
        (Some(Start::After(cursor)), _) => Some(cursor),
    })
}

impl<'a> Pages<'a> {
    /// It stops where the ledger ends now, however fast that grows.
    pub async fn new(
        config: &'a Config,
        ledger: Option<LedgerReader>,
        start: Option<Start>,
        filter: EntryFilter,
    ) -> Result<Self, Error> {
        let after = cursor_at(ledger.as_ref(), start).await?;
        let through = cursor_at(ledger.as_ref(), Some(Start::Now)).await?;
        let query = EntryQuery { through, ..EntryQuery::after(after, filter) };
        Ok(Self { config, ledger, query, remaining: u64::MAX, is_at_end: false })
    }

    /// With `follow`, it waits for more at the ledger's end.
    pub fn following(mut self, follow: bool) -> Self {
        if follow {
            self.query.through = None;
        }
        self
    }

    /// It stops after `limit` entries, unless that is 0.
    pub fn limited_to(mut self, limit: u32) -> Self {
        if limit > 0 {
            self.remaining = limit.into();
        }
        self
    }

    /// The next page, which may be empty. Dropping the future loses no entry.
    pub async fn next(&mut self) -> Result<Option<EntryPage>, Error> {
        let is_following = self.query.through.is_none();
        loop {
            if self.remaining == 0 || (self.is_at_end && !is_following) {
                return Ok(None);
            }
            if self.is_at_end {
                sleep(POLL).await;
            }
            match self.read().await {
                Ok(Some(page)) => {
                    self.is_at_end = !page.has_more;
                    self.remaining -= page.entries.len() as u64;
                    self.query.after = Some(page.cursor.clone());
                    return Ok(Some(page));
                }
                Ok(None) => self.is_at_end = true,
                Err(error @ (StoreError::Postgres(_) | StoreError::Contended(_)))
                    if is_following =>
                {
                    tracing::warn!("the ledger cannot be read for now: {error}");
                    sleep(RETRY).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn read(&mut self) -> Result<Option<EntryPage>, StoreError> {
        if self.ledger.is_none() {
            self.ledger = LedgerReader::open(&self.config.gateway).await?;
        }
        let Some(ledger) = &self.ledger else { return Ok(None) };
        let limit = u32::try_from(self.remaining).unwrap_or(MAX_PAGE_ENTRIES);
        ledger.entries(EntryQuery { limit, ..self.query.clone() }).await.map(Some)
    }
}
