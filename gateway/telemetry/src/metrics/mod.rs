//! The metrics of this process, for Prometheus and, if asked, for OTLP.
//!
//! Every label's value comes from the configuration, the catalog or a fixed list, and never from a
//! caller, so a caller cannot make the series grow.

mod instruments;

use std::collections::HashSet;

use instruments::{Counter, Histogram, Instruments};
use parking_lot::RwLock;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};
use tokio_util::sync::CancellationToken;
use toolgate_config::Telemetry;
use toolgate_core::{AttemptOutcome, CallRecord, CallState, Code, Stage};
use toolgate_policy::Action;

use crate::export::MetricsExport;
use crate::timeline::stages;

/// An upstream can rename its tools without end.
const MAX_TOOLS: usize = 10_000;
const UNKNOWN: &str = "(unknown)";
const BYTES_PER_TOKEN: usize = 4;
/// OpenTelemetry's buckets for MCP, and two below them.
const UPSTREAM_BUCKETS: [f64; 16] =
    [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const GATEWAY_BUCKETS: [f64; 13] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.0, 10.0];

pub struct Metrics {
    registry: Registry,
    export: Option<MetricsExport>,
    /// The tools that have a label of their own.
    tools: RwLock<HashSet<String>>,
    calls: Counter<3>,
    denials: Counter<2>,
    retries: Counter<1>,
    switches: Counter<1>,
    tokens_saved: Counter<1>,
    gateway_time: Histogram,
    upstream_time: Histogram,
    approval_time: Histogram,
}

/// A value that is read at each scrape. One whose name ends in `_total` is a counter.
pub struct Gauge {
    pub name: &'static str,
    pub help: &'static str,
    /// Each value with its namespace, if it is about one.
    pub values: Vec<(Option<String>, f64)>,
}

impl Metrics {
    /// Fails only if a name here is not one that Prometheus takes. If `telemetry` exports metrics,
    /// this must be called within the runtime, and [`Self::run`] must be spawned.
    pub fn new(telemetry: Option<&Telemetry>) -> prometheus::Result<Self> {
        let collector = telemetry.and_then(|telemetry| telemetry.metrics.as_ref());
        let export = collector.and_then(MetricsExport::start);
        let registry = new_registry()?;
        let make =
            Instruments { registry: &registry, meter: export.as_ref().map(MetricsExport::meter) };
        Ok(Self {
            calls: make.counter("calls", "Calls that have ended.", ["tool", "state", "code"])?,
            denials: make.counter(
                "denials",
                "Refused calls, by the rule or limit that decided.",
                ["code", "rule"],
            )?,
            retries: make.counter("retries", "Attempts after a call's first.", ["tool"])?,
            switches: make.counter(
                "switches",
                "Calls of a tool as another's fallback.",
                ["tool"],
            )?,
            tokens_saved: make.counter(
                "tokens_saved",
                "Tokens that output budgets kept from models, at 4 bytes each.",
                ["tool"],
            )?,
            gateway_time: make.histogram(
                "gateway.duration",
                "A call's time outside dispatch and approval.",
                "namespace",
                &GATEWAY_BUCKETS,
            )?,
            upstream_time: make.histogram(
                "upstream.duration",
                "The time of each attempt that was sent.",
                "tool",
                &UPSTREAM_BUCKETS,
            )?,
            approval_time: make.histogram(
                "approval.wait",
                "How long calls were held for a person.",
                "namespace",
                &UPSTREAM_BUCKETS,
            )?,
            tools: RwLock::default(),
            registry,
            export,
        })
    }

    /// Waits for `stop` and then exports once more. Ends at once if metrics are not exported.
    pub fn run(&self, stop: CancellationToken) -> impl Future<Output = ()> + use<> {
        let export = self.export.clone();
        async move {
            if let Some(export) = export {
                export.run(stop).await;
            }
        }
    }

    /// Counts a call that has ended. `tool` is its name in the catalog, if it has one.
    pub fn count(&self, call: &CallRecord, tool: Option<&str>) {
        let parts = tool.and_then(|tool| tool.split_once("__"));
        let namespace = parts.map_or(UNKNOWN, |(namespace, _)| namespace);
        let tool = tool.map_or(UNKNOWN, |tool| self.tool_label(tool));
        self.count_outcome(call, tool);
        self.count_attempts(call, tool);
        self.count_time(call, namespace);
    }

    fn count_outcome(&self, call: &CallRecord, tool: &str) {
        let detail = &call.detail;
        let code = call.code.map_or("", Code::as_str);
        self.calls.add(1, [tool, call.state.as_str(), code]);
        if call.state == CallState::Refused {
            let rule = match &detail.limit {
                Some(limit) => Some(limit),
                // A rule that allowed the call is not why it was refused.
                None if detail.decision == Some(Action::Allow) => None,
                None => detail.rule.as_ref(),
            };
            self.denials.add(1, [code, rule.map_or("", String::as_str)]);
        }
        if let (Some(whole), Some(shown)) = (detail.result_bytes, detail.shown_bytes) {
            self.tokens_saved.add(whole.saturating_sub(shown) / BYTES_PER_TOKEN, [tool]);
        }
    }

    fn count_attempts(&self, call: &CallRecord, tool: &str) {
        // A fallback is a call of its own, and is counted as one.
        let attempts = call.detail.attempts.iter().filter(|attempt| attempt.call.is_none());
        self.retries.add(attempts.clone().skip(1).count(), [tool]);
        for attempt in attempts.filter(|attempt| attempt.outcome != AttemptOutcome::NotSent) {
            self.upstream_time.record(attempt.duration_us, tool);
        }
        if call.detail.fallback_for.is_some() {
            self.switches.add(1, [tool]);
        }
    }

    fn count_time(&self, call: &CallRecord, namespace: &str) {
        let time_in = |stage| -> u64 {
            stages(call).filter(|part| part.is_stage(stage)).map(|part| part.duration_us).sum()
        };
        let held = time_in(Stage::Approval);
        if held > 0 {
            self.approval_time.record(held, namespace);
        }
        let whole = call.detail.duration_us.unwrap_or_default();
        self.gateway_time.record(whole.saturating_sub(held + time_in(Stage::Dispatch)), namespace);
    }

    fn tool_label<'a>(&self, tool: &'a str) -> &'a str {
        if self.tools.read().contains(tool) {
            return tool;
        }
        let mut tools = self.tools.write();
        if tools.len() >= MAX_TOOLS {
            return "(other)";
        }
        tools.insert(tool.into());
        tool
    }

    /// All metrics, and `gauges`, in Prometheus's text format.
    pub fn render(&self, gauges: Vec<Gauge>) -> prometheus::Result<String> {
        let current = new_registry()?;
        for gauge in &gauges {
            gauge.register(&current)?;
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), current.gather()].concat())
    }
}

impl Gauge {
    fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        let is_by_namespace = matches!(self.values.first(), Some((Some(_), _)));
        let labels: &[&str] = if is_by_namespace { &["namespace"] } else { &[] };
        let options = Opts::new(self.name, self.help);
        if self.name.ends_with("_total") {
            let counter = CounterVec::new(options, labels)?;
            for (namespace, value) in &self.values {
                counter.get_metric_with_label_values(namespace.as_slice())?.inc_by(*value);
            }
            registry.register(Box::new(counter))
        } else {
            let gauge = GaugeVec::new(options, labels)?;
            for (namespace, value) in &self.values {
                gauge.get_metric_with_label_values(namespace.as_slice())?.set(*value);
            }
            registry.register(Box::new(gauge))
        }
    }
}

fn new_registry() -> prometheus::Result<Registry> {
    Registry::new_custom(Some("toolgate".into()), None)
}
