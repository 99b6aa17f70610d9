//! How the gateway names itself in OTLP, and spans as OTLP's JSON.

use std::sync::LazyLock;

use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceBuilder, ResourceDetector};
use percent_encoding::percent_decode_str;

use crate::Traced;

const NAME: &str = "toolgate";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub static SCOPE: LazyLock<InstrumentationScope> =
    LazyLock::new(|| InstrumentationScope::builder(NAME).with_version(VERSION).build());

/// Our name and version and whatever `defaults` holds, under what `OTEL_RESOURCE_ATTRIBUTES` and
/// `OTEL_SERVICE_NAME` say.
pub fn resource(defaults: ResourceBuilder) -> Resource {
    // The specification has these values percent-encoded, and the SDK does not decode them.
    let stated = EnvResourceDetector::new().detect();
    let stated = stated.iter().map(|(key, value)| {
        let decoded = percent_decode_str(&value.as_str()).decode_utf8_lossy().into_owned();
        KeyValue::new(key.clone(), decoded)
    });
    let stated_name = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    defaults
        .with_service_name(NAME)
        .with_attribute(KeyValue::new("service.version", VERSION))
        .with_attributes(stated)
        .with_attributes(stated_name.map(|name| KeyValue::new("service.name", name)))
        .build()
}

/// The calls' spans, as a collector takes them at `/v1/traces`.
pub fn to_json(calls: &[Traced]) -> serde_json::Result<String> {
    let spans = calls.iter().flat_map(Traced::spans).collect();
    let resource = resource(Resource::builder_empty());
    let resource_spans = group_spans_by_resource_and_scope(spans, &(&resource).into());
    serde_json::to_string(&ExportTraceServiceRequest { resource_spans })
}
