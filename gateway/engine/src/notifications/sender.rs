//! Moves one destination's notices from the ledger to its outbox, and from there to it.

use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolgate_config::{Destination, MessageFormat, Receiver};
use toolgate_core::Event;
use toolgate_store::{CursorError, EntryQuery, Store, StoreError, Stored};

use super::notice::{self, Notice};
use super::outbox::Outbox;
use super::post::{self, PostFailure};
use super::{Context, Lifecycle};

/// With nothing to send, the outbox's place is still moved on, so that pruning does not pass it.
const IDLE_INTERVAL: Duration = Duration::from_secs(60);
const LEASE_POLL: Duration = Duration::from_millis(250);
const STORE_RETRY: Duration = Duration::from_secs(2);
/// How long a process that is ending waits for a destination that has hung before.
const HUNG_GRACE: Duration = Duration::from_millis(500);
/// A service's queue takes few entries at a time, so a larger page would be read in vain.
const SERVICE_PAGE: u32 = 100;

pub struct Sender {
    pub store: Store,
    pub context: Context,
    pub lifecycle: Lifecycle,
    pub destination: Destination,
    pub receiver: Receiver,
}

/// What is left to do after a step.
enum Next {
    Now,
    /// Another process is sending to a destination that works. It may end before it has seen this
    /// process's entries.
    AfterOther,
    After(Duration),
}

impl Sender {
    pub async fn run(self, mut woken: watch::Receiver<()>, retired: CancellationToken) {
        let Lifecycle { closing, cut_off, .. } = &self.lifecycle;
        let mut was_store_failing = false;
        while !retired.is_cancelled() && !cut_off.is_cancelled() {
            let is_last = closing.is_cancelled();
            woken.mark_unchanged();
            let step = self.step().await;
            if let (Err(error), false) = (&step, was_store_failing) {
                let destination = &self.destination.name;
                tracing::warn!(destination, "notifications wait for the store: {error}");
            }
            was_store_failing = step.is_err();
            match step.unwrap_or(Next::After(STORE_RETRY)) {
                Next::Now => {}
                Next::AfterOther => sleep(LEASE_POLL).await,
                Next::After(_) if is_last => return,
                Next::After(wait) => tokio::select! {
                    () = sleep(wait) => {}
                    Ok(()) = woken.changed() => {}
                    () = closing.cancelled() => {}
                    () = retired.cancelled() => {}
                },
            }
        }
    }

    fn is_chat(&self) -> bool {
        self.destination.format != MessageFormat::Json
    }

    /// Queues what is new, and makes one attempt if one is due.
    async fn step(&self) -> Result<Next, StoreError> {
        let mut stored = Outbox::open(&self.store, &self.destination.name).await?;
        if stored.value.is_leased(SystemTime::now()) {
            let is_failing = stored.value.is_failing();
            return Ok(if is_failing { Next::After(LEASE_POLL) } else { Next::AfterOther });
        }
        let before = stored.value.clone();
        let Collected { has_more, gap } = self.collect(&mut stored.value).await?;
        let now = SystemTime::now();
        let wait = stored.value.due_in(now);
        // A chat room's next page may hold a request, which goes first.
        let is_due = wait == Some(Duration::ZERO) && !(has_more && self.is_chat());
        let notice = if is_due { stored.value.lease(now, self.is_chat()) } else { None };
        let has_changed = stored.value != before || Outbox::needs_renewal(&stored, now);
        if has_changed && !Outbox::save(&self.store, &mut stored).await? {
            return Ok(Next::Now);
        }
        if let Some(problem) = gap {
            self.report_loss(&[], problem);
        }
        match notice {
            Some(notice) => self.attempt(stored, &notice).await.map(|()| Next::Now),
            None if has_more => Ok(Next::Now),
            None => Ok(Next::After(wait.unwrap_or(IDLE_INTERVAL))),
        }
    }

    /// Reads one page of the ledger into the outbox.
    async fn collect(&self, outbox: &mut Outbox) -> Result<Collected, StoreError> {
        if !outbox.is_running_low(self.is_chat()) {
            return Ok(Collected::default());
        }
        let filter = notice::filter(&self.destination.topics);
        let mut query = EntryQuery::after(Some(outbox.cursor.clone()), filter);
        if !self.is_chat() {
            query.limit = SERVICE_PAGE;
        }
        let page = match self.store.reader().entries(query).await {
            Err(StoreError::Cursor(error)) => return self.pass_gap(outbox, error).await,
            other => other?,
        };
        for found in page.entries {
            match found.entry.parse() {
                Ok(entry) => self.offer(outbox, Notice::of(entry, &self.context.secrets)),
                Err(error) => tracing::warn!("nobody is notified of an entry: {error}"),
            }
            if outbox.is_full(self.is_chat()) {
                outbox.cursor = found.cursor;
                return Ok(Collected::default());
            }
        }
        outbox.cursor = page.cursor;
        Ok(Collected { has_more: page.has_more, gap: None })
    }

    fn offer(&self, outbox: &mut Outbox, notice: Option<Notice>) {
        if let Some(notice) = notice
            && let Some(topic) = notice.topic()
            && self.destination.wants(topic, &notice.rules())
        {
            outbox.add(notice, topic, self.is_chat());
        }
    }

    async fn pass_gap(
        &self,
        outbox: &mut Outbox,
        error: CursorError,
    ) -> Result<Collected, StoreError> {
        let (cursor, problem) = match error {
            CursorError::Pruned { oldest } => (oldest, "entries were pruned before they were read"),
            CursorError::Missing { next } => (next, "entries are missing from the ledger"),
            CursorError::BeyondEnd | CursorError::Foreign | CursorError::Malformed => {
                (self.store.reader().position().await?, "the ledger has been restored or replaced")
            }
        };
        outbox.cursor = cursor;
        Ok(Collected { has_more: true, gap: Some(problem) })
    }

    /// Posts `notice`, under the lease that `stored` has.
    async fn attempt(&self, mut stored: Stored<Outbox>, notice: &Notice) -> Result<(), StoreError> {
        let Lifecycle { started_at, closing, cut_off, .. } = &self.lifecycle;
        let is_hopeless = stored.value.has_hung_since_before(*started_at);
        let impatience = async {
            closing.cancelled().await;
            sleep(HUNG_GRACE).await;
        };
        let format = self.destination.format;
        let outcome = tokio::select! {
            outcome = post::send(&self.context, format, &self.receiver, notice) => outcome,
            () = impatience, if is_hopeless => Err(PostFailure::silence()),
            () = cut_off.cancelled() => Err(PostFailure::silence()),
        };
        let lost = stored.value.settle(notice, &outcome, SystemTime::now());
        let is_saved = Outbox::save(&self.store, &mut stored).await?;
        if let Err(PostFailure { problem, .. }) = &outcome {
            let destination = &self.destination.name;
            tracing::warn!(destination, event = notice.event, "the webhook failed: {problem}");
            if is_saved && !lost.is_empty() {
                self.report_loss(&lost, problem);
            }
        }
        Ok(())
    }

    /// `lost` is empty if it is not known what was.
    fn report_loss(&self, lost: &[Notice], problem: &str) {
        let destination = &self.destination.name;
        tracing::error!(destination, "notifications are given up: {problem}");
        let entries = Vec::from_iter(lost.iter().map(|notice| &notice.message_id));
        let detail = json!({ "destination": destination, "entries": entries, "problem": problem });
        self.store.append_event(Event::now("notification_failed", detail));
    }
}

#[derive(Default)]
struct Collected {
    /// The ledger has further entries, and the outbox has room for them.
    has_more: bool,
    /// Why some entries could not be read, if any could not.
    gap: Option<&'static str>,
}
