//! Prometheus metrics of this process. Every label's value comes from the configuration, the
//! catalog or a fixed list, and never from a caller.

use std::collections::HashSet;

use parking_lot::RwLock;
use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, TextEncoder,
};
use toolgate_core::{AttemptOutcome, CallRecord, CallState, Code, Stage};
use toolgate_policy::Action;

use crate::timeline::stages;

/// An upstream can rename its tools without end.
const MAX_TOOLS: usize = 10_000;
const BYTES_PER_TOKEN: usize = 4;
/// OpenTelemetry's for MCP, and two below them.
const UPSTREAM_BUCKETS: [f64; 16] =
    [0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const GATEWAY_BUCKETS: [f64; 13] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.0, 10.0];

pub struct Metrics {
    registry: Registry,
    tools: RwLock<HashSet<String>>,
    calls: IntCounterVec,
    denials: IntCounterVec,
    retries: IntCounterVec,
    switches: IntCounterVec,
    tokens_saved: IntCounterVec,
    gateway_time: HistogramVec,
    upstream_time: HistogramVec,
    approval_time: HistogramVec,
}

/// A value that is read at each scrape. One whose name ends in `_total` is a counter.
pub struct Gauge {
    pub name: &'static str,
    pub help: &'static str,
    /// Each with its namespace, if it is about one.
    pub values: Vec<(Option<String>, f64)>,
}

fn registered<T: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<T>,
) -> prometheus::Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}

impl Metrics {
    /// It fails only if a name here is not one that Prometheus takes.
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("toolgate".into()), None)?;
        let counter = |name: &str, help: &str, labels: &[&str]| {
            registered(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let histogram = |name: &str, help: &str, label, buckets: &[f64]| {
            registered(
                &registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), &[label]),
            )
        };
        Ok(Self {
            calls: counter("calls_total", "Calls that have ended.", &["tool", "state", "code"])?,
            denials: counter(
                "denials_total",
                "Refused calls, by the rule or limit that decided.",
                &["code", "rule"],
            )?,
            retries: counter("retries_total", "Attempts after a call's first.", &["tool"])?,
            switches: counter(
                "switches_total",
                "Calls of a tool as another's fallback.",
                &["tool"],
            )?,
            tokens_saved: counter(
                "tokens_saved_total",
                "Tokens that output budgets kept from models, at 4 bytes each.",
                &["tool"],
            )?,
            gateway_time: histogram(
                "gateway_duration_seconds",
                "A call's time outside dispatch and approval.",
                "namespace",
                &GATEWAY_BUCKETS,
            )?,
            upstream_time: histogram(
                "upstream_duration_seconds",
                "The time of each attempt that was sent.",
                "tool",
                &UPSTREAM_BUCKETS,
            )?,
            approval_time: histogram(
                "approval_wait_seconds",
                "How long calls were held for a person.",
                "namespace",
                &UPSTREAM_BUCKETS,
            )?,
            tools: RwLock::default(),
            registry,
        })
    }

    /// `tool` is its name in the catalog, if it has one.
    pub fn count(&self, call: &CallRecord, tool: Option<&str>) {
        let (detail, code) = (&call.detail, call.code.map_or("", Code::as_str));
        let namespace = tool.and_then(|tool| Some(tool.split_once("__")?.0)).unwrap_or("(unknown)");
        let (tool, seconds) =
            (tool.map_or("(unknown)", |tool| self.label(tool)), |us: u64| us as f64 / 1e6);
        self.calls.with_label_values(&[tool, call.state.as_str(), code]).inc();
        if call.state == CallState::Refused {
            let rule = detail
                .limit
                .as_ref()
                .or(detail.rule.as_ref().filter(|_| detail.decision != Some(Action::Allow)));
            self.denials.with_label_values(&[code, rule.map_or("", String::as_str)]).inc();
        }
        let own = detail.attempts.iter().filter(|attempt| attempt.call.is_none());
        let saved = detail
            .result_bytes
            .zip(detail.shown_bytes)
            .map_or(0, |(all, shown)| all.saturating_sub(shown));
        let counts = [
            (&self.retries, own.clone().skip(1).count()),
            (&self.switches, detail.fallback_for.iter().len()),
            (&self.tokens_saved, saved / BYTES_PER_TOKEN),
        ];
        for (counter, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            counter.with_label_values(&[tool]).inc_by(count as u64);
        }
        for attempt in own.filter(|attempt| attempt.outcome != AttemptOutcome::NotSent) {
            self.upstream_time.with_label_values(&[tool]).observe(seconds(attempt.duration_us));
        }
        let time_in = |stage| {
            stages(call)
                .filter(|part| part.is_stage(stage))
                .map(|part| part.duration_us)
                .sum::<u64>()
        };
        let held = time_in(Stage::Approval);
        if held > 0 {
            self.approval_time.with_label_values(&[namespace]).observe(seconds(held));
        }
        let own_time =
            detail.duration_us.unwrap_or_default().saturating_sub(held + time_in(Stage::Dispatch));
        self.gateway_time.with_label_values(&[namespace]).observe(seconds(own_time));
    }

    fn label<'a>(&self, tool: &'a str) -> &'a str {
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

    /// The text format.
    pub fn render(&self, gauges: Vec<Gauge>) -> prometheus::Result<String> {
        let now = Registry::new_custom(Some("toolgate".into()), None)?;
        for Gauge { name, help, values } in gauges {
            let labels = Vec::from_iter(
                values.first().and_then(|(namespace, _)| namespace.as_ref()).map(|_| "namespace"),
            );
            let mut values = values.iter().map(|(namespace, value)| (namespace.as_slice(), *value));
            if name.ends_with("_total") {
                let counter = registered(&now, CounterVec::new(Opts::new(name, help), &labels))?;
                values.try_for_each(|(labels, value)| {
                    counter.get_metric_with_label_values(labels).map(|one| one.inc_by(value))
                })?;
            } else {
                let gauge = registered(&now, GaugeVec::new(Opts::new(name, help), &labels))?;
                values.try_for_each(|(labels, value)| {
                    gauge.get_metric_with_label_values(labels).map(|one| one.set(value))
                })?;
            }
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), now.gather()].concat())
    }
}
