//! Upstreams that list their pins and answer with recorded results. All else on a call's path is real.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use toolgate_adapter::{
    Adapter, Connection, Event, Offer, SendOutcome, ToolCall, UpstreamError, async_trait,
};
use toolgate_catalog::{Catalog, Lock, canonical_name, pinned_tools};
use toolgate_config::{Config, Namespace, RecordedResult};
use toolgate_engine::AdapterFactory;
use toolgate_wire::Era;
use toolgate_wire::result::tool_error;
use toolgate_wire::text::excerpt;

use super::judge::has;

#[derive(Clone)]
pub struct Recorded(Arc<Shelf>);

struct Shelf {
    lock: Lock,
    /// Each under its tool's canonical name, with whether it has been given.
    results: Mutex<Vec<(RecordedResult, bool)>>,
    misses: Mutex<Vec<String>>,
}

#[derive(Clone)]
struct StandIn {
    namespace: String,
    shelf: Arc<Shelf>,
}

impl Recorded {
    /// Also turns `config` into one that touches nothing but the folder `state`.
    pub fn new(config: &mut Config, lock: &Lock, results: &[RecordedResult], state: &Path) -> Self {
        let gateway = &mut config.gateway;
        (gateway.state, gateway.stores, gateway.frozen, gateway.telemetry) =
            (state.into(), Default::default(), true, None);
        (gateway.approvals.wait, gateway.approvals.webhook) = (Duration::ZERO, None);
        let catalog = Catalog::build(config, lock, &HashMap::new(), &Catalog::default());
        let shelved = |result: &RecordedResult| {
            let tool = catalog
                .tool(&result.tool)
                .map_or(&result.tool, |tool| &tool.canonical_name)
                .clone();
            (RecordedResult { tool, ..result.clone() }, false)
        };
        Self(Arc::new(Shelf {
            lock: lock.clone(),
            results: Mutex::new(results.iter().map(shelved).collect()),
            misses: Mutex::default(),
        }))
    }

    pub fn adapters(&self) -> AdapterFactory {
        let shelf = Arc::clone(&self.0);
        Box::new(move |namespace: &Namespace| {
            Some(Box::new(StandIn { namespace: namespace.name.clone(), shelf: Arc::clone(&shelf) }))
        })
    }

    /// A failure for each call that had no result.
    pub fn misses(&self) -> Vec<String> {
        self.0.misses.lock().clone()
    }
}

#[async_trait]
impl Adapter for StandIn {
    async fn connect(&self) -> Result<Arc<dyn Connection>, UpstreamError> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Connection for StandIn {
    fn describe(&self) -> String {
        "recorded results".into()
    }

    async fn list(&self) -> Result<Offer, UpstreamError> {
        let pins =
            self.shelf.lock.namespaces.get(&self.namespace).into_iter().flat_map(pinned_tools);
        Ok(Offer::of_tools(pins.map(|(_, pin)| pin.definition.json.to_string()).collect()))
    }

    /// Those that fit are given in order, and the last of them from then on.
    async fn call(&self, call: ToolCall<'_>) -> SendOutcome {
        if !call.gate.pass().await {
            return SendOutcome::NotSent(UpstreamError::unavailable("it was given up on"));
        }
        let (tool, json) =
            (canonical_name(&self.namespace, call.name), call.arguments.unwrap_or("{}"));
        let (arguments, mut results) =
            (serde_json::from_str(json).unwrap_or_default(), self.shelf.results.lock());
        let fitting = results.iter_mut().filter(|(result, _)| {
            result.tool == tool && result.args.as_ref().is_none_or(|wanted| has(&arguments, wanted))
        });
        let Some((recorded, is_given)) =
            fitting.reduce(|earlier, later| if earlier.1 { later } else { earlier })
        else {
            self.shelf
                .misses
                .lock()
                .push(format!("no result is recorded for {tool} with {}", excerpt(json, 300)));
            return SendOutcome::Answered(Ok(tool_error(
                "No result is recorded for this call.",
                Era::Legacy,
            )));
        };
        *is_given = true;
        SendOutcome::Answered(Ok(recorded.result.clone()))
    }

    async fn next_event(&self) -> Event {
        std::future::pending().await
    }

    fn is_lost(&self) -> bool {
        false
    }

    async fn close(&self) {}
}
