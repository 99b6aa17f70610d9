//! Reads on a schedule, so that an outage and its end are found before a caller finds them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use toolgate_adapter::Relay;
use toolgate_catalog::{Endpoint, canonical_name};
use toolgate_config::{Canary, LOCAL_PRINCIPAL};
use toolgate_wire::Era;
use toolgate_wire::call::CallParams;
use ulid::Ulid;

use crate::call::{CallRequest, Caller, Origin, Prompter};
use crate::engine::Engine;
use crate::upstream::Lease;

const TICK: Duration = Duration::from_millis(250);

/// A namespace's latest canary.
struct LastCanary {
    began: Instant,
    task: JoinHandle<()>,
}

impl Engine {
    /// Starts the canaries, in a process that serves. They end when it begins to drain.
    pub fn start_canaries(self: &Arc<Self>) {
        let schedule = Arc::clone(self).schedule_canaries();
        self.canaries.spawn(self.stop_holding.clone().run_until_cancelled_owned(schedule));
    }

    async fn schedule_canaries(self: Arc<Self>) {
        let mut latest: HashMap<String, LastCanary> = HashMap::new();
        loop {
            sleep(TICK).await;
            let snapshot = self.snapshot();
            let namespaces = &snapshot.config.namespaces;
            latest.retain(|name, _| snapshot.config.namespace(name).is_some());
            for (namespace, upstream) in namespaces.iter().zip(&snapshot.upstreams) {
                let Some(canary) = &namespace.canary else { continue };
                // A canary must not wake an upstream that has been stopped for being idle.
                if !upstream.is_supervised || upstream.is_idle() {
                    continue;
                }
                let is_due = latest.get(&namespace.name).is_none_or(|last| {
                    last.began.elapsed() >= canary.every && last.task.is_finished()
                });
                if is_due && upstream.breaker.refusal().is_none() {
                    let call = Arc::clone(&self).canary(upstream.clone(), canary.clone());
                    let last =
                        LastCanary { began: Instant::now(), task: self.canaries.spawn(call) };
                    latest.insert(namespace.name.clone(), last);
                }
            }
        }
    }

    async fn canary(self: Arc<Self>, upstream: Lease, canary: Canary) {
        let caller = Caller {
            principal: LOCAL_PRINCIPAL.into(),
            client: Some("toolgate-canary".into()),
            era: Era::Modern,
            endpoint: Endpoint::default(),
            // In one run, the same call with the same answer would count as a loop.
            named_run: Some(format!("canary-{}", Ulid::generate())),
            session_run: None,
        };
        let name = canonical_name(&upstream.namespace.name, &canary.tool);
        let params = Ok(CallParams {
            name,
            arguments: Some(canary.arguments.to_string()),
            ..CallParams::default()
        });
        let request = CallRequest {
            caller,
            params,
            origin: Origin::Canary,
            cancel: self.stop_holding.child_token(),
            progress: None,
            prompter: Prompter::None,
            relay: Relay::default(),
            memory: None,
        };
        let succeeded = self.call(request).await.succeeded;
        *upstream.canary_passed.lock() = Some(succeeded);
    }
}
