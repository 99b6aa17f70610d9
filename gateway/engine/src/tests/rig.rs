//! An engine on a real store, whose upstreams are fakes in this process.

use std::fs;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use toolgate_adapter::{
    Adapter, Connection, ConnectionEvent, ErrorKind, Offer, Relay, SendOutcome, ToolCall,
    UpstreamError, async_trait,
};
use toolgate_catalog::Endpoint;
use toolgate_config::Purpose;
use toolgate_store::Store;
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;

use crate::{CallRequest, Caller, Engine, Origin, Prompter, Reply, Settled};

/// What the fakes have been asked to do.
#[derive(Default)]
pub struct Seen {
    pub connects: Mutex<Vec<Instant>>,
    pub listings: AtomicUsize,
    pub calls: Mutex<Vec<Instant>>,
    /// Runs once, while a fake has the next call.
    pub during_next_call: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

/// An upstream with one tool, `t`. It behaves as its namespace's name says.
#[derive(Clone)]
struct Fake {
    name: String,
    seen: Arc<Seen>,
}

#[async_trait]
impl Adapter for Fake {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        self.seen.connects.lock().push(Instant::now());
        match self.name.as_str() {
            "dead" => return Err(UpstreamError::unavailable("no")),
            "slow" => sleep(Duration::from_secs(60)).await,
            _ => {}
        }
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for Fake {
    fn describe(&self) -> String {
        self.name.clone()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        self.seen.listings.fetch_add(1, Ordering::Relaxed);
        let tool = json!({
            "name": "t",
            "inputSchema": { "type": "object" },
            "annotations": { "readOnlyHint": self.name != "writer", "destructiveHint": false },
        });
        Ok(Offer::of_tools(vec![tool.to_string()]))
    }

    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        if self.name == "closed" {
            return SendOutcome::NotSent(UpstreamError::new(ErrorKind::Rejected, "no"));
        }
        assert!(call.gate.pass().await);
        self.seen.calls.lock().push(Instant::now());
        if let Some(action) = self.seen.during_next_call.lock().take() {
            action();
        }
        match self.name.as_str() {
            "quick" | "writer" => SendOutcome::Answered(Ok("{}".into())),
            "failing" => SendOutcome::Unknown(UpstreamError::unavailable("no")),
            "busy" => SendOutcome::Refused(UpstreamError {
                retry_after: Some(Duration::from_secs(12)),
                ..UpstreamError::new(ErrorKind::Busy, "later")
            }),
            // These report progress every 20 s if they are asked to.
            name @ ("building" | "endless") => {
                for _ in 0..if name == "building" { 200 } else { usize::MAX } {
                    sleep(Duration::from_secs(20)).await;
                    call.progress.iter().for_each(|report| report(r#"{"progress":1}"#));
                }
                SendOutcome::Answered(Ok("{}".into()))
            }
            "resting" => SendOutcome::Refused(UpstreamError {
                retry_after: Some(Duration::from_secs(600)),
                ..UpstreamError::new(ErrorKind::Busy, "later")
            }),
            _ => pending().await,
        }
    }

    async fn next_event(&self) -> ConnectionEvent {
        let lifetime = match self.name.as_str() {
            "crashing" => 1,
            "steady" => 40,
            _ => pending().await,
        };
        sleep(Duration::from_secs(lifetime)).await;
        ConnectionEvent::Lost(UpstreamError::unavailable("crashed"))
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}

pub struct Rig {
    pub engine: Arc<Engine>,
    pub store: Store,
    pub seen: Arc<Seen>,
    _folder: TempDir,
}

impl Rig {
    pub async fn new(namespaces: &[&str]) -> Self {
        Self::with_policy(namespaces, "").await
    }

    pub async fn with_policy(namespaces: &[&str], policy: &str) -> Self {
        Self::with_files(namespaces, policy, "").await
    }

    /// Each of `namespaces` is a name, and then any lines of further settings. `gateway` is the
    /// text of `gateway.toml`.
    pub async fn with_files(namespaces: &[&str], policy: &str, gateway: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path();
        fs::create_dir(root.join("namespaces")).unwrap();
        fs::create_dir(root.join("policies")).unwrap();
        fs::write(root.join("gateway.toml"), gateway).unwrap();
        fs::write(root.join("policies/p.toml"), policy).unwrap();
        for namespace in namespaces {
            let (name, settings) = namespace.split_once('\n').unwrap_or((namespace, ""));
            let text = format!("trust = 'trusted'\nmcp.command = ['unused']\n{settings}");
            fs::write(root.join(format!("namespaces/{name}.toml")), text).unwrap();
        }
        let config = toolgate_config::load(root, Purpose::Run).config;
        let store = Store::open(&config.gateway).await.unwrap();

        let seen = Arc::new(Seen::default());
        let shared = Arc::clone(&seen);
        let engine = Engine::start(
            Arc::new(config),
            store.clone(),
            Box::new(move |namespace, _| {
                Some(Box::new(Fake { name: namespace.name.clone(), seen: Arc::clone(&shared) }))
            }),
        );
        Self { engine: engine.unwrap(), store, seen, _folder: folder }
    }

    /// Calls a tool in the run `r`.
    pub async fn settle(&self, name: &str, idempotency_key: Option<&str>) -> Settled {
        self.engine.call(Self::request(name, idempotency_key)).await
    }

    pub fn request(name: &str, idempotency_key: Option<&str>) -> CallRequest {
        let caller = Caller {
            principal: "local".into(),
            client: None,
            era: Era::Legacy,
            endpoint: Endpoint::default(),
            named_run: Some("r".into()),
            session_run: None,
        };
        let params = CallParams {
            name: name.into(),
            idempotency_key: idempotency_key.map(String::from),
            ..CallParams::default()
        };
        CallRequest {
            caller,
            params: Ok(params),
            origin: Origin::Client,
            cancel: CancellationToken::new(),
            progress: None,
            prompter: Prompter::None,
            relay: Relay::default(),
            memory: None,
        }
    }

    /// The reply to a call, and how many seconds it took.
    pub async fn call(&self, name: &str) -> (String, u64) {
        self.make(Self::request(name, None)).await
    }

    pub async fn make(&self, request: CallRequest) -> (String, u64) {
        let began = Instant::now();
        let Reply::Result(result) = self.engine.call(request).await.reply else {
            panic!("no result")
        };
        (result, began.elapsed().as_secs())
    }

    /// How many calls have reached an upstream.
    pub fn sent(&self) -> usize {
        self.seen.calls.lock().len()
    }

    /// The seconds between one connection and the next.
    pub fn gaps(&self) -> Vec<f64> {
        let connects = self.seen.connects.lock();
        connects.windows(2).map(|pair| (pair[1] - pair[0]).as_secs_f64()).collect()
    }
}
