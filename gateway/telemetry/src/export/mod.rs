//! Export by OTLP, through the OpenTelemetry SDK.
//!
//! The SDK queues, batches, encodes and retries, on one thread for each signal that is exported.
//! With export off none of this is built, so there is no thread and a call does no work for it.
//! Whatever a collector does, no call waits for it, and shutdown waits at most three seconds.

mod delivery;
mod http;
mod metrics;
mod traces;
mod transport;

pub use metrics::MetricsExport;
pub use traces::Exporter;
