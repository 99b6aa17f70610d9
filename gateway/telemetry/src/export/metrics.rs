//! Sends the metrics to a collector at intervals, by the SDK's periodic reader.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{SdkMeterProvider, Temporality};
use tokio_util::sync::CancellationToken;
use toolgate_config::Collector;
use ulid::Ulid;

use super::delivery::Delivery;
use super::transport;
use crate::otlp;

#[derive(Clone)]
pub struct MetricsExport {
    provider: SdkMeterProvider,
    delivery: Arc<Delivery>,
}

impl MetricsExport {
    /// `None`, and a line in the log, if the settings cannot be used. Must be called within the
    /// runtime, and may block to read certificates.
    pub fn start(collector: &Collector) -> Option<Self> {
        let delivery = Delivery::new("metrics", collector.timeout);
        let otlp = transport::metric_exporter(collector, &delivery)
            .inspect_err(|error| tracing::error!("no metrics are exported: {error}"))
            .ok()?;
        // Each process counts its own calls, so a collector must be able to tell them apart.
        let instance = KeyValue::new("service.instance.id", Ulid::generate().to_string());
        let provider = SdkMeterProvider::builder()
            .with_resource(otlp::resource(Resource::builder_empty().with_attribute(instance)))
            .with_periodic_exporter(RuntimeExporter { otlp, delivery: Arc::clone(&delivery) })
            .build();
        Some(Self { provider, delivery })
    }

    pub fn meter(&self) -> Meter {
        self.provider.meter_with_scope(otlp::SCOPE.clone())
    }

    /// Waits for `stop`, and then exports once more.
    pub async fn run(self, stop: CancellationToken) {
        let Self { provider, delivery } = self;
        delivery.flush_at(stop, move || provider.shutdown()).await;
    }
}

/// The OTLP exporter, as the reader's thread calls it.
struct RuntimeExporter {
    otlp: opentelemetry_otlp::MetricExporter,
    delivery: Arc<Delivery>,
}

impl PushMetricExporter for RuntimeExporter {
    async fn export(&self, metrics: &ResourceMetrics) -> OTelSdkResult {
        self.delivery.block_on(self.otlp.export(metrics))
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.otlp.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.otlp.shutdown_with_timeout(timeout)
    }

    fn temporality(&self) -> Temporality {
        self.otlp.temporality()
    }
}
