//! A legacy server learns what its client can answer once, when a session opens, and many choose by
//! that whether to ask or to do without. So over HTTP there is a session for each set of abilities
//! that callers have. The first declares all that the namespace allows, and so lists the most.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use toolgate_adapter::{
    Connection, ConnectionEvent, ErrorKind, Offer, Progress, SendOutcome, ToolCall, UpstreamError,
    async_trait,
};
use toolgate_wire::ClientCapabilities;
use toolgate_wire::json::{Object, ObjectWriter};

use crate::connection::McpConnection;
use crate::connector::Connector;
use crate::handshake;
use crate::transport::TransportContext;

pub struct Sessions {
    connector: Arc<Connector>,
    first: Arc<McpConnection>,
    /// The further sessions, by the bits of their abilities.
    others: Mutex<BTreeMap<u8, Arc<ExtraSession>>>,
    opening: tokio::sync::Mutex<()>,
    /// The server has shown that it takes no second session.
    is_single_session: AtomicBool,
}

struct ExtraSession {
    connection: Arc<McpConnection>,
    /// The session has announced a change, which may have been to its own lists alone.
    has_own_lists: Arc<AtomicBool>,
    _forwarding: AbortOnDropHandle<()>,
}

impl ExtraSession {
    /// Its changes and its loss are reported as those of the `first` session.
    fn new(connection: Arc<McpConnection>, first: Arc<TransportContext>) -> Self {
        let has_own_lists = Arc::<AtomicBool>::default();
        let forward = forward_events(Arc::clone(&connection), Arc::clone(&has_own_lists), first);
        Self {
            connection,
            has_own_lists,
            _forwarding: AbortOnDropHandle::new(tokio::spawn(forward)),
        }
    }
}

async fn forward_events(
    from: Arc<McpConnection>,
    has_changed: Arc<AtomicBool>,
    to: Arc<TransportContext>,
) {
    loop {
        match from.next_event().await {
            ConnectionEvent::Changed => has_changed.store(true, Ordering::Relaxed),
            ConnectionEvent::Lost(cause) => return to.lose(cause),
        }
        to.announce_change();
    }
}

impl Sessions {
    pub fn new(connector: Arc<Connector>, first: McpConnection) -> Self {
        let is_single_session = connector.second_session_ends_first.swap(false, Ordering::Relaxed);
        Self {
            connector,
            first: Arc::new(first),
            others: Mutex::default(),
            opening: tokio::sync::Mutex::default(),
            is_single_session: is_single_session.into(),
        }
    }

    fn others(&self) -> Vec<Arc<ExtraSession>> {
        self.others.lock().values().cloned().collect()
    }

    fn declared_for(&self, caller: ClientCapabilities) -> ClientCapabilities {
        self.first.peer.context.declared & (caller | ClientCapabilities::APPS)
    }

    fn find(&self, declared: ClientCapabilities) -> Option<Arc<McpConnection>> {
        let own = self.others.lock().get(&declared.0).map(|other| Arc::clone(&other.connection));
        let shares = declared == self.first.peer.context.declared
            || self.is_single_session.load(Ordering::Relaxed);
        own.or_else(|| shares.then(|| Arc::clone(&self.first)))
    }

    async fn session(
        &self,
        caller: ClientCapabilities,
    ) -> Result<Arc<McpConnection>, UpstreamError> {
        let declared = self.declared_for(caller);
        match self.find(declared) {
            Some(session) => Ok(session),
            None => Box::pin(self.open(declared)).await,
        }
    }

    async fn open(
        &self,
        declared: ClientCapabilities,
    ) -> Result<Arc<McpConnection>, UpstreamError> {
        let _turn = self.opening.lock().await;
        if let Some(session) = self.find(declared) {
            return Ok(session);
        }
        // If the server has restarted, its tools must be listed again before any is called.
        self.check_first().await?;
        let peer = self.connector.open(declared).await?;
        let agreed = handshake::agree(&peer, Some(self.first.agreement.version)).await;
        // Some servers drop a session for the next.
        if let Err(cause) = self.check_first().await {
            self.connector.second_session_ends_first.store(agreed.is_ok(), Ordering::Relaxed);
            peer.transport.close().await;
            return Err(cause);
        }
        let agreement = match agreed {
            Ok(agreement) => agreement,
            Err(cause) if cause.kind == ErrorKind::Busy => return Err(cause),
            Err(_) => {
                self.is_single_session.store(true, Ordering::Relaxed);
                return Ok(Arc::clone(&self.first));
            }
        };
        let connection = Arc::new(McpConnection::new(peer, agreement).await);
        let other =
            ExtraSession::new(Arc::clone(&connection), Arc::clone(&self.first.peer.context));
        self.others.lock().insert(declared.0, Arc::new(other));
        Ok(connection)
    }

    /// Pings the first session, and fails if it is gone.
    async fn check_first(&self) -> Result<(), UpstreamError> {
        let McpConnection { peer, agreement, .. } = &*self.first;
        peer.ask("ping", Some(agreement.version), ObjectWriter::default()).await;
        if peer.context.is_lost() {
            Err(UpstreamError { kind: ErrorKind::Stale, ..peer.context.lost().await })
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Connection for Sessions {
    fn describe(&self) -> String {
        self.first.describe()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let mut offer = self.first.list().await?;
        for other in
            self.others().iter().filter(|other| other.has_own_lists.load(Ordering::Relaxed))
        {
            let Offer { tools, prompts, resources, .. } = other.connection.list().await?;
            add_new(&mut offer.tools, tools, "name");
            if let (Ok(known), Ok(more)) = (&mut offer.prompts, prompts) {
                add_new(known, more, "name");
            }
            if let (Some([known, known_templates]), Some([more, more_templates])) =
                (&mut offer.resources, resources)
            {
                add_new(known, more, "uri");
                add_new(known_templates, more_templates, "uriTemplate");
            }
        }
        Ok(offer)
    }

    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        match self.session(call.relay.abilities).await {
            Ok(session) => session.call(call).await,
            Err(cause) => SendOutcome::NotSent(cause),
        }
    }

    async fn subscribe(&self, wanted: Vec<(String, ClientCapabilities)>, updated: Progress) {
        let mut placed = Vec::new();
        for (uri, caller) in wanted {
            placed.extend(self.session(caller).await.ok().map(|session| (session, (uri, caller))));
        }
        for session in self.others().iter().map(|other| &other.connection).chain([&self.first]) {
            let own = placed
                .iter()
                .filter(|(place, _)| Arc::ptr_eq(place, session))
                .map(|(_, one)| one.clone());
            session.subscribe(own.collect(), Arc::clone(&updated)).await;
        }
    }

    async fn next_event(&self) -> ConnectionEvent {
        self.first.next_event().await
    }

    fn is_lost(&self) -> bool {
        self.first.is_lost() || self.others.lock().values().any(|other| other.connection.is_lost())
    }

    async fn close(&self) {
        self.first.close().await;
        for other in self.others() {
            other.connection.close().await;
        }
    }
}

/// Adds the definitions whose member `key` is not among the `known` ones.
fn add_new(known: &mut Vec<String>, more: Vec<String>, key: &str) {
    let name = |json: &String| Object::parse(json).ok()?.string(key).map(String::from);
    let names: HashSet<_> = known.iter().map(name).collect();
    known.extend(more.into_iter().filter(|json| !names.contains(&name(json))));
}
