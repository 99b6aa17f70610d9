//! Traces and metrics. Both are made from a call's ledger record once it has ended, so the path of
//! a call only notes times, and a collector, `trace show` and the console cannot disagree.

mod export;
mod ids;
mod metrics;
mod otlp;
mod spans;
mod timeline;

pub use export::Exporter;
pub use ids::{attempt_span, call_of_trace, check_span, own_context};
pub use metrics::{Gauge, Metrics};
pub use otlp::to_json as otlp_json;
pub use prometheus::Error as MetricsError;
pub use spans::{MAX_PAYLOAD_BYTES, Payload, Traced, UpstreamAddress};
pub use timeline::{Part, PartKind, step_json, timeline};
