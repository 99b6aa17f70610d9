//! Counters and histograms that are declared and recorded once, for both Prometheus and OTLP.
//!
//! An instrument has OpenTelemetry's form of name. Its Prometheus name is the one that a collector
//! would derive: `gateway.duration` is `toolgate_gateway_duration_seconds`.

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};

/// Makes instruments.
pub struct Instruments<'a> {
    pub registry: &'a Registry,
    /// Present if metrics are exported by OTLP.
    pub meter: Option<Meter>,
}

/// A counter with `N` labels.
pub struct Counter<const N: usize> {
    labels: [&'static str; N],
    prometheus: IntCounterVec,
    otlp: Option<opentelemetry::metrics::Counter<u64>>,
}

/// A histogram of durations, with one label.
pub struct Histogram {
    label: &'static str,
    prometheus: HistogramVec,
    otlp: Option<opentelemetry::metrics::Histogram<f64>>,
}

impl Instruments<'_> {
    pub fn counter<const N: usize>(
        &self,
        name: &str,
        help: &'static str,
        labels: [&'static str; N],
    ) -> prometheus::Result<Counter<N>> {
        let options = Opts::new(format!("{}_total", name.replace('.', "_")), help);
        let prometheus = IntCounterVec::new(options, &labels)?;
        self.registry.register(Box::new(prometheus.clone()))?;
        let otlp = self.meter.as_ref().map(|meter| {
            meter.u64_counter(format!("toolgate.{name}")).with_description(help).build()
        });
        Ok(Counter { labels, prometheus, otlp })
    }

    /// `buckets` are upper bounds in seconds.
    pub fn histogram(
        &self,
        name: &str,
        help: &'static str,
        label: &'static str,
        buckets: &[f64],
    ) -> prometheus::Result<Histogram> {
        let options = HistogramOpts::new(format!("{}_seconds", name.replace('.', "_")), help);
        let prometheus = HistogramVec::new(options.buckets(buckets.into()), &[label])?;
        self.registry.register(Box::new(prometheus.clone()))?;
        let otlp = self.meter.as_ref().map(|meter| {
            meter
                .f64_histogram(format!("toolgate.{name}"))
                .with_description(help)
                .with_unit("s")
                .with_boundaries(buckets.into())
                .build()
        });
        Ok(Histogram { label, prometheus, otlp })
    }
}

impl<const N: usize> Counter<N> {
    /// Adding nothing makes no series.
    pub fn add(&self, amount: usize, values: [&str; N]) {
        if amount == 0 {
            return;
        }
        self.prometheus.with_label_values(&values).inc_by(amount as u64);
        if let Some(otlp) = &self.otlp {
            let pairs = self.labels.into_iter().zip(values);
            let attributes = pairs.map(|(label, value)| KeyValue::new(label, value.to_owned()));
            otlp.add(amount as u64, &Vec::from_iter(attributes));
        }
    }
}

impl Histogram {
    pub fn record(&self, duration_us: u64, value: &str) {
        let seconds = duration_us as f64 / 1e6;
        self.prometheus.with_label_values(&[value]).observe(seconds);
        if let Some(otlp) = &self.otlp {
            otlp.record(seconds, &[KeyValue::new(self.label, value.to_owned())]);
        }
    }
}
