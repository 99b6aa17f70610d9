//! A client's roots, for a legacy server that asks for them outside any call.
//!
//! Such a server asks as it starts, when no client is there to answer, and keeps what it is told.
//! So it gets the roots that were last known, at first none. Before each call the caller is asked
//! for its own, which is the only way to learn a modern client's. If they differ, the server is
//! told of a change and asks again. A server that asks only once is started anew, unless this same
//! client has been using it, which would then lose its state there.
//!
//! A connection has one set of roots at a time, so a change waits for the calls that are running.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, RwLock, RwLockReadGuard};
use tokio::time::{Instant, sleep_until, timeout};
use toolgate_adapter::{ErrorKind, Relay, UpstreamError};
use toolgate_config::Mcp;
use toolgate_wire::abilities::LIST_ROOTS;
use toolgate_wire::input::Input;
use toolgate_wire::json::ObjectWriter;
use toolgate_wire::{ClientCapabilities, Version, rpc};
use url::Url;

use crate::peer::Peer;

const CHANGED: &str = "notifications/roots/list_changed";
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server has to ask again, once it has read of a change.
const ASK_AGAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// Servers look at the folders before they adopt them, and nothing says when they are done.
const ADOPTION_TIME: Duration = Duration::from_millis(300);

/// What outlasts a connection.
pub struct KnownRoots {
    /// The namespace lets its server have its callers' roots outside their calls.
    are_followed: bool,
    /// Those of the latest caller.
    latest: Mutex<Vec<Value>>,
    /// The folders that the server was started with.
    own: Vec<Value>,
}

impl KnownRoots {
    pub fn new(settings: &Mcp) -> Self {
        let urls =
            settings.own_folders.iter().filter_map(|folder| Url::from_file_path(folder).ok());
        let own = urls.map(|url| json!({ "uri": url.as_str() })).collect();
        Self { are_followed: settings.follows_roots, latest: Mutex::default(), own }
    }
}

/// One connection's roots.
pub struct Roots {
    known: Arc<KnownRoots>,
    /// `None` until the server has asked outside a call.
    given: Arc<Mutex<Option<GivenRoots>>>,
    asked: Notify,
    /// Read by each running call, and written for a change.
    in_use: RwLock<()>,
    /// `None` until the server has taken a call.
    last_caller: Mutex<Option<LastCaller>>,
}

struct LastCaller {
    client: Option<Arc<str>>,
}

struct GivenRoots {
    roots: Vec<Value>,
    at: Instant,
}

impl Roots {
    pub fn new(known: Arc<KnownRoots>) -> Self {
        Self {
            known,
            given: Arc::default(),
            asked: Notify::new(),
            in_use: RwLock::default(),
            last_caller: Mutex::default(),
        }
    }

    pub fn are_followed(&self) -> bool {
        self.known.are_followed
    }

    /// Whether the server has asked outside a call, and so keeps its roots from call to call.
    pub fn are_kept(&self) -> bool {
        self.given.lock().is_some()
    }

    pub fn kept(&self) -> KeptRoots {
        KeptRoots { known: Arc::clone(&self.known), given: Arc::clone(&self.given) }
    }

    /// Says that an [`answer`](KeptRoots::answer) is on its way to the server.
    pub fn note_answered(&self) {
        self.asked.notify_waiters();
    }

    /// Gives the server the caller's roots. They stay until the guard is dropped.
    pub async fn follow(
        &self,
        peer: &Peer,
        version: Version,
        caller: &Relay,
    ) -> Result<RwLockReadGuard<'_, ()>, UpstreamError> {
        let wanted = self.of_caller(caller).await?;
        let mut in_use = self.in_use.read().await;
        if !self.are(&wanted) {
            drop(in_use);
            let alone = self.in_use.write().await;
            if !self.are(&wanted) {
                self.change(peer, version, wanted, caller).await?;
            }
            in_use = alone.downgrade();
        }
        if let Some(adopted) = self.time_of_adoption() {
            sleep_until(adopted).await;
        }
        *self.last_caller.lock() = Some(LastCaller { client: caller.client.clone() });
        Ok(in_use)
    }

    fn are(&self, wanted: &[Value]) -> bool {
        self.given.lock().as_ref().is_some_and(|given| given.roots == wanted)
    }

    /// `None` if that has passed.
    fn time_of_adoption(&self) -> Option<Instant> {
        let given = self.given.lock();
        let given = given.as_ref().filter(|given| !given.roots.is_empty())?;
        Some(given.at + ADOPTION_TIME).filter(|adopted| *adopted > Instant::now())
    }

    async fn of_caller(&self, caller: &Relay) -> Result<Vec<Value>, UpstreamError> {
        let roots = ask(caller).await?;
        if roots.is_empty() && !self.are(&[]) {
            return Ok(self.known.own.clone());
        }
        Ok(roots)
    }

    async fn change(
        &self,
        peer: &Peer,
        version: Version,
        roots: Vec<Value>,
        caller: &Relay,
    ) -> Result<(), UpstreamError> {
        // Servers take an empty list for no change.
        let is_ignored = roots.is_empty();
        let is_same_client = self
            .last_caller
            .lock()
            .as_ref()
            .is_some_and(|last| last.client.is_some() && last.client == caller.client);
        self.known.latest.lock().clone_from(&roots);
        let given = GivenRoots { roots, at: Instant::now() };
        let earlier = self.given.lock().replace(given);
        // A call that is cancelled here must leave the change to the next one.
        let mut undo = Undo { roots: self, earlier };

        let asked = self.asked.notified();
        peer.transport.notify(rpc::notification(CHANGED, "{}"), version).await;
        let ping = || peer.ask("ping", Some(version), ObjectWriter::default());
        let _ = timeout(PING_TIMEOUT, ping()).await;
        let has_asked = timeout(ASK_AGAIN_TIMEOUT, asked).await.is_ok();
        if has_asked && !is_ignored {
            let _ = timeout(PING_TIMEOUT, ping()).await;
        } else if !is_same_client {
            let cause = UpstreamError::unavailable("it is restarting, to be given the roots");
            peer.context.lose(cause.clone());
            return Err(cause);
        }
        undo.earlier = None;
        if let Some(given) = &mut *self.given.lock() {
            given.at = Instant::now();
        }
        Ok(())
    }
}

/// Answers a server that asks outside a call.
pub struct KeptRoots {
    known: Arc<KnownRoots>,
    given: Arc<Mutex<Option<GivenRoots>>>,
}

impl KeptRoots {
    /// The result of its request. From then on it counts as keeping its roots.
    pub fn answer(&self) -> String {
        let mut given = self.given.lock();
        let given = given.get_or_insert_with(|| GivenRoots {
            roots: self.known.latest.lock().clone(),
            at: Instant::now(),
        });
        json!({ "roots": given.roots }).to_string()
    }
}

/// Puts the earlier roots back on record, unless they are taken out first.
struct Undo<'a> {
    roots: &'a Roots,
    earlier: Option<GivenRoots>,
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        if let Some(earlier) = self.earlier.take() {
            *self.roots.given.lock() = Some(earlier);
        }
    }
}

/// The caller's roots. It has none if it cannot be asked, or answers with an error of its own.
async fn ask(caller: &Relay) -> Result<Vec<Value>, UpstreamError> {
    if !caller.abilities.has(ClientCapabilities::ROOTS) {
        return Ok(Vec::new());
    }
    let question = Input { key: "roots".into(), method: LIST_ROOTS.into(), params: "{}".into() };
    let Ok(answers) = caller.ask(vec![question]) else { return Ok(Vec::new()) };
    match answers.await {
        Ok(answers) => {
            let result: Value = serde_json::from_str(&answers.concat()).unwrap_or_default();
            Ok(result.get("roots").and_then(Value::as_array).cloned().unwrap_or_default())
        }
        // The client has gone, and its call must not run in another's folders.
        Err(error) if error.code == rpc::GATEWAY_ERROR => {
            let cause = format!("it needs the client's roots: {}", error.message);
            Err(UpstreamError::new(ErrorKind::Rejected, cause))
        }
        Err(_) => Ok(Vec::new()),
    }
}
