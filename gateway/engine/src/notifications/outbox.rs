//! What one destination has yet to get, as all processes share it.
//!
//! Notices move from the ledger into a short queue, and leave that when they have been delivered
//! or given up. While the queue is full a service's notices wait in the ledger, so it gets every
//! one. A chat room's are counted instead, since nobody reads a thousand messages and a request
//! must not wait behind them.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use toolgate_config::Topic;
use toolgate_store::{AuthRecord, Cursor, Store, StoreError, Stored};
use toolgate_wire::digest::sha256_hex;
use toolgate_wire::text::head;

use super::DeliveryStatus;
use super::notice::{Notice, SUMMARY};
use super::post::{self, FailureKind, PostFailure};

/// An outbox that no process has tended for this long is forgotten.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
const RENEWAL: Duration = Duration::from_secs(24 * 3600);
/// Outlasts an attempt.
const LEASE: Duration = post::TIMEOUT.saturating_add(Duration::from_secs(5));

/// The most notices in a service's queue, or of one topic in a chat room's.
const MAX_QUEUED: usize = 25;
const MAX_REMEMBERED_DRIFTS: usize = 1024;
const DIGEST_DIGITS: usize = 12;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(900);
/// A notice that has failed this often lets the others go first, as the fault may be in itself.
const TRIES_IN_TURN: u32 = 8;
/// A notice of this age is given up when an attempt fails.
const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    /// The entries up to here have been queued, or were not wanted.
    pub cursor: Cursor,
    queue: Vec<Queued>,
    /// The latest notices about drift. Each process records the drift that it finds, at each start,
    /// and one notice of that is enough.
    drifts: VecDeque<KnownDrift>,
    /// A process is making an attempt, and has until then.
    leased_until: Option<SystemTime>,
    retry_at: Option<SystemTime>,
    /// The attempts that have failed in a row.
    failures: u32,
    problem: Option<String>,
    /// The latest attempt got no answer.
    is_silent: bool,
    given_up: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Queued {
    notice: Notice,
    failures: u32,
}

/// `item` and `change` are short digests, as the whole outbox is written for each message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct KnownDrift {
    item: String,
    event: String,
    change: String,
}

impl KnownDrift {
    fn is_end(&self) -> bool {
        matches!(self.event.as_str(), "released" | "pin_approved")
    }
}

impl AuthRecord for Outbox {
    const KIND: &'static str = "outbox";
    const IS_SECRET: bool = false;
}

impl Outbox {
    /// The outbox of the destination `name`. A new one begins at the ledger's end.
    pub async fn open(store: &Store, name: &str) -> Result<Stored<Self>, StoreError> {
        let records = store.records();
        loop {
            if let Some(stored) = records.get(name).await? {
                return Ok(stored);
            }
            let outbox = Self { cursor: store.reader().position().await?, ..Self::default() };
            let mut stored = Stored::new(name, "", outbox, Some(SystemTime::now() + LIFETIME));
            if records.add(&mut stored).await? {
                return Ok(stored);
            }
        }
    }

    /// False if another process has changed it since it was read.
    pub async fn save(store: &Store, stored: &mut Stored<Self>) -> Result<bool, StoreError> {
        stored.expires = Some(SystemTime::now() + LIFETIME);
        store.records().replace(stored).await
    }

    pub fn needs_renewal(stored: &Stored<Self>, now: SystemTime) -> bool {
        stored.expires.is_some_and(|expires| expires + RENEWAL < now + LIFETIME)
    }

    pub fn status(&self) -> DeliveryStatus {
        DeliveryStatus {
            waiting: self.queue.len(),
            problem: self.problem.clone(),
            given_up: self.given_up,
            ..DeliveryStatus::default()
        }
    }

    pub fn is_full(&self, is_chat: bool) -> bool {
        !is_chat && self.queue.len() >= MAX_QUEUED
    }

    /// Whether it has room enough to be worth reading a page of the ledger for.
    pub fn is_running_low(&self, is_chat: bool) -> bool {
        is_chat || self.queue.len() <= MAX_QUEUED / 2
    }

    pub fn add(&mut self, notice: Notice, topic: Topic, is_chat: bool) {
        if topic == Topic::Drift && !self.is_new_drift(&notice) {
            return;
        }
        if !is_chat {
            self.queue.push(Queued { notice, failures: 0 });
            return;
        }
        // That a tool is withheld says that it has drifted.
        if notice.event == "quarantined" {
            let tool = notice.text("tool");
            self.queue
                .retain(|old| old.notice.event != "drifted" || old.notice.text("tool") != tool);
        }
        let is_on_topic = |queued: &Queued| queued.notice.topic() == Some(topic);
        let is_summary =
            |queued: &&mut Queued| queued.notice.event == SUMMARY && is_on_topic(queued);
        if let Some(Queued { notice: summary, .. }) = self.queue.iter_mut().find(is_summary) {
            let count = summary.number("count").unwrap_or_default() + 1;
            summary.members.insert("count".into(), count.into());
            return;
        }
        let is_flood = self.queue.iter().filter(|queued| is_on_topic(queued)).count() >= MAX_QUEUED;
        let notice = if is_flood { Notice::summary(topic, notice) } else { notice };
        self.queue.push(Queued { notice, failures: 0 });
    }

    fn is_new_drift(&mut self, notice: &Notice) -> bool {
        let Some(tool) = notice.text("tool") else { return true };
        let digest = |text: &str| head(&sha256_hex(text.as_bytes()), DIGEST_DIGITS).to_owned();
        let item = digest(tool);
        let change = digest(notice.text("hash").unwrap_or_default());
        let drift = KnownDrift { item, event: notice.event.clone(), change };
        // The end of a drift makes its return news, and the other way round.
        self.drifts.retain(|known| known.item != drift.item || known.is_end() == drift.is_end());
        if self.drifts.contains(&drift) {
            return false;
        }
        if self.drifts.len() >= MAX_REMEMBERED_DRIFTS {
            self.drifts.pop_front();
        }
        self.drifts.push_back(drift);
        true
    }

    /// A lease that is longer than any was taken by another clock, or before this one was set back.
    pub fn is_leased(&self, now: SystemTime) -> bool {
        self.leased_until.is_some_and(|until| now < until && until < now + 2 * LEASE)
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    /// Whether the destination hangs, and all that is waiting for it happened before `time`.
    pub fn has_hung_since_before(&self, time: SystemTime) -> bool {
        self.is_silent && self.queue.iter().all(|queued| queued.notice.at < time)
    }

    /// How long until the next attempt is due. `None` if there is nothing to send.
    pub fn due_in(&self, now: SystemTime) -> Option<Duration> {
        if self.queue.is_empty() {
            return None;
        }
        let wait = self.retry_at.and_then(|time| time.duration_since(now).ok());
        Some(wait.filter(|wait| *wait <= 2 * MAX_RETRY_AFTER).unwrap_or_default())
    }

    /// Takes the lease, and returns the notice to send under it. A chat room gets what comes in
    /// floods after all else.
    pub fn lease(&mut self, now: SystemTime, is_chat: bool) -> Option<Notice> {
        let next = self.queue.iter().min_by_key(|queued| {
            let can_flood = matches!(queued.notice.topic(), Some(Topic::Drift | Topic::Denials));
            (queued.failures / TRIES_IN_TURN, is_chat && can_flood)
        })?;
        self.leased_until = Some(now + LEASE);
        Some(next.notice.clone())
    }

    /// Gives the lease back after the attempt at `sent`, and returns the notices that are given up.
    pub fn settle(
        &mut self,
        sent: &Notice,
        outcome: &Result<(), PostFailure>,
        now: SystemTime,
    ) -> Vec<Notice> {
        let is_sent = |queued: &Queued| queued.notice == *sent;
        self.leased_until = None;
        self.retry_at = None;
        self.problem = outcome.as_ref().err().map(|failure| failure.problem.clone());
        self.is_silent = outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Silent);
        let asked_wait = match outcome.as_ref().map_err(|failure| failure.kind) {
            Ok(()) => {
                self.failures = 0;
                self.given_up = 0;
                self.queue.retain(|queued| !is_sent(queued));
                return Vec::new();
            }
            Err(FailureKind::Refused) => {
                self.failures = 0;
                return self.give_up(is_sent);
            }
            Err(FailureKind::Passing(wait)) => wait.unwrap_or_default().min(MAX_RETRY_AFTER),
            Err(FailureKind::Silent) => Duration::ZERO,
        };
        let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(self.failures));
        self.retry_at = Some(now + backoff.min(MAX_BACKOFF).max(asked_wait));
        self.failures = self.failures.saturating_add(1);
        for queued in self.queue.iter_mut().filter(|queued| is_sent(queued)) {
            queued.failures = queued.failures.saturating_add(1);
        }
        self.give_up(|queued| queued.notice.at + MAX_AGE < now)
    }

    fn give_up(&mut self, is_lost: impl Fn(&Queued) -> bool) -> Vec<Notice> {
        let lost = self.queue.extract_if(.., |queued| is_lost(queued));
        let lost = Vec::from_iter(lost.map(|queued| queued.notice));
        self.given_up += lost.len();
        lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_slow_down_and_a_message_that_keeps_failing_lets_the_next_pass() {
        let now = SystemTime::now();
        let notices = [Notice::test(), Notice::test()];
        let mut outbox = Outbox::default();
        for notice in &notices {
            outbox.add(notice.clone(), Topic::Requests, false);
        }
        let failure = Err(PostFailure::silence());
        let mut waits = Vec::new();
        for _ in 0..TRIES_IN_TURN {
            assert_eq!(outbox.lease(now, false).as_ref(), notices.first());
            assert!(outbox.is_leased(now) && !outbox.is_leased(now + LEASE));
            assert!(outbox.settle(&notices[0], &failure, now).is_empty());
            waits.push(outbox.due_in(now).unwrap().as_secs());
        }
        assert_eq!(waits, [1, 2, 4, 8, 16, 32, 60, 60]);
        assert_eq!(outbox.lease(now, false).as_ref(), notices.last());
    }
}
