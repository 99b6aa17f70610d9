//! Hands each call's finished spans to the SDK's batch processor.
//!
//! The processor drops single spans when its queue is full, and does not say how many. So room is
//! reserved here first, for all of a call's spans or for none, and given back as a batch leaves
//! the queue. The queue then never overflows, and each call that is dropped is counted.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use opentelemetry::trace::{SpanKind, TraceContextExt};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{
    BatchConfig, BatchConfigBuilder, BatchSpanProcessor, Config, SamplingDecision, ShouldSample,
    SpanData, SpanExporter, SpanProcessor,
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use toolgate_config::Telemetry;
use toolgate_wire::trace::TraceContext;

use super::delivery::Delivery;
use super::transport;
use crate::spans::{is_call_span, span_context};
use crate::{Traced, otlp};

const DEFAULT_QUEUE_SPANS: usize = 8192;
/// The SDK allocates the whole queue at once.
const MAX_QUEUE_SPANS: usize = 1_000_000;
const DEFAULT_BATCH_SPANS: usize = 512;
const DEFAULT_DELAY_MS: usize = 1000;

/// Exports the traces of calls.
pub struct Exporter {
    pub settings: Telemetry,
    sampler: Box<dyn ShouldSample>,
    processor: BatchSpanProcessor,
    queue: Arc<QueueAccount>,
    delivery: Arc<Delivery>,
}

/// What the processor does not tell about its queue.
#[derive(Debug)]
struct QueueAccount {
    /// A permit for each span that the queue has room for.
    room: Semaphore,
    dropped_calls: AtomicU64,
}

impl Exporter {
    /// `None` if traces are not exported. Settings that cannot be used are logged, and do not stop
    /// the gateway. Must be called within the runtime, and may block to read certificates.
    pub fn new(settings: Telemetry) -> Option<Arc<Self>> {
        let collector = settings.traces.as_ref()?;
        let delivery = Delivery::new("traces", collector.timeout);
        let otlp = transport::span_exporter(collector, &delivery)
            .inspect_err(|error| tracing::error!("no traces are exported: {error}"))
            .ok()?;

        let capacity = stated("OTEL_BSP_MAX_QUEUE_SIZE").unwrap_or(DEFAULT_QUEUE_SPANS);
        let capacity = capacity.min(MAX_QUEUE_SPANS);
        let queue = Arc::new(QueueAccount {
            room: Semaphore::new(capacity),
            dropped_calls: AtomicU64::new(0),
        });
        let exporter =
            CountingExporter { otlp, queue: Arc::clone(&queue), delivery: Arc::clone(&delivery) };
        let mut processor = BatchSpanProcessor::new(exporter, batching(capacity));
        processor.set_resource(&otlp::resource(Resource::builder_empty()));
        let sampler = Config::default().sampler;
        Some(Arc::new(Self { settings, sampler, processor, queue, delivery }))
    }

    /// Whether the call with this context is to be exported. If it `has_parent`, the context's
    /// flag is the caller's choice.
    pub fn samples(&self, context: &TraceContext, has_parent: bool) -> bool {
        let parent = has_parent
            .then(|| opentelemetry::Context::new().with_remote_span_context(span_context(context)));
        let trace = context.trace.into();
        let sampled =
            self.sampler.should_sample(parent.as_ref(), trace, "", &SpanKind::Server, &[], &[]);
        sampled.decision == SamplingDecision::RecordAndSample
    }

    /// Queues the call's spans, or drops them if the queue is full. It never waits.
    pub fn add(&self, call: Traced) {
        let spans = call.spans();
        let wanted = u32::try_from(spans.len()).unwrap_or(u32::MAX);
        let Ok(room) = self.queue.room.try_acquire_many(wanted) else {
            self.queue.dropped_calls.fetch_add(1, Ordering::Relaxed);
            return;
        };
        room.forget();
        for span in spans {
            self.processor.on_end(span);
        }
    }

    /// The number of calls whose spans no collector has taken.
    pub fn dropped(&self) -> u64 {
        self.queue.dropped_calls.load(Ordering::Relaxed)
    }

    /// Waits for `stop`, and then exports what is left.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let delivery = Arc::clone(&self.delivery);
        delivery.flush_at(stop, move || self.processor.shutdown()).await;
    }
}

/// The SDK reads these variables too, but has other defaults, and takes a zero at its word.
fn batching(capacity: usize) -> BatchConfig {
    let size = stated("OTEL_BSP_MAX_EXPORT_BATCH_SIZE").unwrap_or(DEFAULT_BATCH_SPANS);
    let delay = stated("OTEL_BSP_SCHEDULE_DELAY").unwrap_or(DEFAULT_DELAY_MS);
    BatchConfigBuilder::default()
        .with_max_queue_size(capacity)
        .with_max_export_batch_size(size)
        .with_scheduled_delay(Duration::from_millis(delay as u64))
        .build()
}

/// The variable's value, if it is a number above zero.
fn stated(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok().map(NonZeroUsize::get)
}

/// The OTLP exporter, as the processor's thread calls it.
#[derive(Debug)]
struct CountingExporter {
    otlp: opentelemetry_otlp::SpanExporter,
    queue: Arc<QueueAccount>,
    delivery: Arc<Delivery>,
}

impl SpanExporter for CountingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.queue.room.add_permits(batch.len());
        let calls = batch.iter().filter(|span| is_call_span(span)).count();
        let result = self.delivery.block_on(self.otlp.export(batch));
        if result.is_err() {
            self.queue.dropped_calls.fetch_add(calls as u64, Ordering::Relaxed);
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
