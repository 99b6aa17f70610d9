//! Tells the operator's chat rooms and services what has happened.
//!
//! Notifications are made from the ledger, never from a call's path. So no call waits for one, a
//! restart loses none, and it does not matter which process wrote the entry.
//!
//! Each destination has an [`Outbox`](outbox::Outbox) in the store: its place in the ledger, and
//! the notices that it has yet to get. Every process has a [`Sender`] for each destination, and one
//! task that watches the ledger and wakes them. A sender leases the outbox for one attempt only, so
//! any process can take over from one that has ended. If a process dies between a post and its
//! record, the message is sent again under the same `webhook-id`.

mod message;
mod notice;
mod outbox;
mod post;
mod sender;

use std::time::{Duration, SystemTime};

use notice::Notice;
use outbox::Outbox;
use parking_lot::Mutex;
use sender::Sender;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use toolgate_config::{Config, Destination};
use toolgate_core::{Secrets, cpu_heavy};
use toolgate_store::{EntryQuery, Store, StoreError};

/// How often the ledger is read. A held call waits for a person, who should hear of it at once.
const WATCH_INTERVAL: Duration = Duration::from_millis(400);
/// How long a process that is ending goes on sending.
const CLOSING_GRACE: Duration = Duration::from_secs(5);
/// How long it then has to give its leases back.
const RELEASE_GRACE: Duration = Duration::from_secs(1);
const BACKLOG_POLL: Duration = Duration::from_millis(5);
const REGISTER_TIMEOUT: Duration = Duration::from_secs(5);

/// A process's part in sending notifications. It does nothing while there is no destination.
pub struct Notifier {
    store: Store,
    lifecycle: Lifecycle,
    tasks: TaskTracker,
    current: Mutex<Generation>,
}

/// The tasks that were started for one configuration.
#[derive(Default)]
struct Generation {
    names: Vec<String>,
    retired: CancellationToken,
}

/// The steps in which a process stops sending.
#[derive(Clone)]
struct Lifecycle {
    started_at: SystemTime,
    /// Senders send what is due, and end.
    closing: CancellationToken,
    /// They give up the attempt that is under way.
    cut_off: CancellationToken,
    /// They are dropped.
    stopped: CancellationToken,
}

/// What messages are made with, beside their destination.
#[derive(Clone)]
struct Context {
    store: Option<Store>,
    secrets: Secrets,
    public_console: Option<String>,
}

/// How a destination's notifications are getting through.
#[derive(Debug, Default, Serialize)]
pub struct DeliveryStatus {
    pub name: String,
    /// The messages that have been made and not delivered. More may be waiting in the ledger.
    pub waiting: usize,
    /// Why the latest attempt failed, if it did.
    pub problem: Option<String>,
    /// The messages that have been given up since the last that arrived.
    pub given_up: usize,
}

impl Notifier {
    /// Gives each new destination its place at the ledger's end. A process awaits this before it
    /// writes anything, or its first entries could count as history.
    pub async fn register(store: &Store, config: &Config) {
        for destination in config.gateway.destinations() {
            let name = &destination.name;
            let problem = match timeout(REGISTER_TIMEOUT, Outbox::open(store, name)).await {
                Ok(Ok(_)) => continue,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the store did not answer in time".to_owned(),
            };
            tracing::warn!(destination = name, "notifications cannot begin yet: {problem}");
        }
    }

    pub fn start(store: &Store, config: &Config) -> Self {
        let lifecycle = Lifecycle {
            started_at: SystemTime::now(),
            closing: CancellationToken::new(),
            cut_off: CancellationToken::new(),
            stopped: CancellationToken::new(),
        };
        let tasks = TaskTracker::new();
        let notifier = Self { store: store.clone(), lifecycle, tasks, current: Mutex::default() };
        notifier.replace_tasks(config);
        notifier
    }

    /// Goes on with the destinations of `config`. Blocks.
    pub(crate) fn reload(&self, config: &Config) {
        let earlier = self.replace_tasks(config);
        let names = self.current.lock().names.clone();
        if names == earlier {
            return;
        }
        let update = async {
            Self::register(&self.store, config).await;
            // A destination that comes back later is a new one.
            for name in earlier.iter().filter(|name| !names.contains(name)) {
                if let Err(error) = self.store.records::<Outbox>().remove(name).await {
                    tracing::warn!(
                        destination = name,
                        "its outbox stays until it expires: {error}"
                    );
                }
            }
        };
        cpu_heavy(|| Handle::current().block_on(update));
    }

    /// Returns the names of the destinations before.
    fn replace_tasks(&self, config: &Config) -> Vec<String> {
        let destinations = config.gateway.destinations();
        let retired = CancellationToken::new();
        let names = destinations.iter().map(|destination| destination.name.clone()).collect();
        let next = Generation { names, retired: retired.clone() };
        let earlier = std::mem::replace(&mut *self.current.lock(), next);
        earlier.retired.cancel();

        let (wake, woken) = watch::channel(());
        let mut reachable = Vec::new();
        for destination in destinations {
            let Some(receiver) = destination.receiver.clone() else { continue };
            reachable.push(destination.clone());
            let sender = Sender {
                store: self.store.clone(),
                context: Context::new(config, Some(&self.store)),
                lifecycle: self.lifecycle.clone(),
                destination,
                receiver,
            };
            let sending = sender.run(woken.clone(), retired.clone());
            self.tasks.spawn(self.lifecycle.stopped.clone().run_until_cancelled_owned(sending));
        }
        if !reachable.is_empty() {
            let watching = watch_ledger(self.store.clone(), reachable, wake);
            let watching = retired.run_until_cancelled_owned(watching);
            self.tasks.spawn(self.lifecycle.closing.clone().run_until_cancelled_owned(watching));
        }
        earlier.names
    }

    /// Sends what is due, this process's last entries included, for at most a few seconds. The rest
    /// is left to the next process. The store must still be open.
    pub async fn close(&self) {
        self.tasks.close();
        if self.tasks.is_empty() {
            return;
        }
        let finish = async {
            while self.store.backlog() > 0 && self.store.outage().is_none() {
                sleep(BACKLOG_POLL).await;
            }
            self.lifecycle.closing.cancel();
            self.tasks.wait().await;
        };
        if timeout(CLOSING_GRACE, finish).await.is_err() {
            self.lifecycle.closing.cancel();
            self.lifecycle.cut_off.cancel();
            let _ = timeout(RELEASE_GRACE, self.tasks.wait()).await;
        }
        self.lifecycle.stopped.cancel();
    }
}

/// Wakes the senders whenever the ledger has gained an entry that one of them may want.
async fn watch_ledger(store: Store, destinations: Vec<Destination>, wake: watch::Sender<()>) {
    let topics = Vec::from_iter(destinations.into_iter().flat_map(|own| own.topics));
    let reader = store.reader();
    let mut seen = None;
    loop {
        let mut has_news = true;
        if let Some(after) = seen.take() {
            let query = EntryQuery::after(Some(after), notice::filter(&topics));
            if let Ok(page) = reader.entries(EntryQuery { limit: 1, ..query }).await
                && page.entries.is_empty()
            {
                seen = Some(page.cursor);
                has_news = false;
            }
        }
        // Senders read from their own places, and report a store that fails.
        if has_news {
            seen = reader.position().await.ok();
            wake.send_replace(());
        }
        sleep(WATCH_INTERVAL).await;
    }
}

impl Context {
    fn new(config: &Config, store: Option<&Store>) -> Self {
        let public_console = config.gateway.admin.base().map(String::from);
        Self { store: store.cloned(), secrets: config.secrets.clone(), public_console }
    }

    /// The console's public address, or else that of one which is running on this state folder.
    fn console(&self) -> Option<String> {
        let running = || cpu_heavy(|| self.store.as_ref()?.announced_admin());
        self.public_console.clone().or_else(running)
    }
}

/// Posts a test message, once and past the outbox. The error says why it did not arrive.
pub async fn send_test_message(
    config: &Config,
    store: Option<&Store>,
    destination: &Destination,
) -> Result<(), String> {
    let Some(receiver) = &destination.receiver else {
        return Err("a variable or a file that it needs is missing here".into());
    };
    let context = Context::new(config, store);
    let sent = post::send(&context, destination.format, receiver, &Notice::test()).await;
    sent.map_err(|failure| failure.problem)
}

pub async fn delivery_statuses(
    config: &Config,
    store: &Store,
) -> Result<Vec<DeliveryStatus>, StoreError> {
    let mut statuses = Vec::new();
    for Destination { name, .. } in config.gateway.destinations() {
        let outbox = store.records::<Outbox>().get(&name).await?;
        let status = outbox.map(|stored| stored.value.status()).unwrap_or_default();
        statuses.push(DeliveryStatus { name, ..status });
    }
    Ok(statuses)
}
