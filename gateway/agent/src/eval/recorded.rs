//! Fake upstreams that list their pinned tools and answer with a case's recorded results.
//! Everything else on a call's path is real.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolgate_adapter::{
    Adapter, Connection, ConnectionEvent, Offer, SendOutcome, ToolCall, UpstreamError, async_trait,
};
use toolgate_catalog::{Catalog, Lock, canonical_name, pinned_tools};
use toolgate_config::{Config, Namespace, RecordedResult};
use toolgate_engine::AdapterFactory;
use toolgate_wire::Era;
use toolgate_wire::result::tool_error;
use toolgate_wire::text::excerpt;

use super::judge::json_contains;

#[derive(Clone)]
pub struct RecordedUpstreams(Arc<Recording>);

struct Recording {
    lock: Lock,
    results: Mutex<Vec<ResultSlot>>,
    misses: Mutex<Vec<String>>,
}

struct ResultSlot {
    /// Its `tool` is the canonical name.
    recorded: RecordedResult,
    is_used: bool,
}

#[derive(Clone)]
struct FakeUpstream {
    namespace: String,
    recording: Arc<Recording>,
}

impl RecordedUpstreams {
    /// Also turns `config` into one that touches nothing but the folder `state`.
    pub fn new(config: &mut Config, lock: &Lock, results: &[RecordedResult], state: &Path) -> Self {
        let gateway = &mut config.gateway;
        gateway.state = state.into();
        gateway.stores = Default::default();
        gateway.frozen = true;
        gateway.telemetry = None;
        gateway.approvals.wait = Duration::ZERO;
        gateway.approvals.webhook = None;
        gateway.notifications.clear();
        let catalog = Catalog::build(config, lock, &HashMap::new(), &Catalog::default());
        let slot = |result: &RecordedResult| {
            let tool = catalog
                .tool(&result.tool)
                .map_or(&result.tool, |tool| &tool.canonical_name)
                .clone();
            ResultSlot { recorded: RecordedResult { tool, ..result.clone() }, is_used: false }
        };
        Self(Arc::new(Recording {
            lock: lock.clone(),
            results: Mutex::new(results.iter().map(slot).collect()),
            misses: Mutex::default(),
        }))
    }

    pub fn adapters(&self) -> AdapterFactory {
        let recording = Arc::clone(&self.0);
        Box::new(move |namespace: &Namespace, _: &_| {
            Some(Box::new(FakeUpstream {
                namespace: namespace.name.clone(),
                recording: Arc::clone(&recording),
            }))
        })
    }

    /// A failure for each call that had no result.
    pub fn misses(&self) -> Vec<String> {
        self.0.misses.lock().clone()
    }
}

#[async_trait]
impl Adapter for FakeUpstream {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for FakeUpstream {
    fn describe(&self) -> String {
        "recorded results".into()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let pins =
            self.recording.lock.namespaces.get(&self.namespace).into_iter().flat_map(pinned_tools);
        Ok(Offer::of_tools(pins.map(|(_, pin)| pin.definition.json.to_string()).collect()))
    }

    /// The results that match a call are used in order, and the last of them from then on.
    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        if !call.gate.pass().await {
            return SendOutcome::NotSent(UpstreamError::unavailable("it was given up on"));
        }
        let tool = canonical_name(&self.namespace, call.name);
        let json = call.arguments.unwrap_or("{}");
        let arguments = serde_json::from_str(json).unwrap_or_default();
        let mut results = self.recording.results.lock();
        let matching = results.iter_mut().filter(|ResultSlot { recorded, .. }| {
            recorded.tool == tool
                && recorded.args.as_ref().is_none_or(|wanted| json_contains(&arguments, wanted))
        });
        let next = matching.reduce(|earlier, later| if earlier.is_used { later } else { earlier });
        let Some(slot) = next else {
            let miss = format!("no result is recorded for {tool} with {}", excerpt(json, 300));
            self.recording.misses.lock().push(miss);
            let error = tool_error("No result is recorded for this call.", Era::Legacy);
            return SendOutcome::Answered(Ok(error));
        };
        slot.is_used = true;
        SendOutcome::Answered(Ok(slot.recorded.result.clone()))
    }

    async fn next_event(&self) -> ConnectionEvent {
        std::future::pending().await
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}
