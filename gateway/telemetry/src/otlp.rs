//! OTLP's messages.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans};

use crate::Traced;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}

pub fn texts<const N: usize>(
    all: [(&str, Option<&str>); N],
) -> impl Iterator<Item = KeyValue> + use<N> {
    all.map(|(key, text)| Some(attribute(key, Value::StringValue(text?.into()))))
        .into_iter()
        .flatten()
}

pub fn numbers<const N: usize>(all: [(&str, Option<usize>); N]) -> impl Iterator<Item = KeyValue> {
    all.into_iter()
        .filter_map(|(key, number)| Some(attribute(key, Value::IntValue(number?.try_into().ok()?))))
}

pub fn request(calls: &[Traced], resource: &[(String, String)]) -> ExportTraceServiceRequest {
    let mut spans = Vec::with_capacity(4 * calls.len());
    calls.iter().for_each(|call| call.add_spans(&mut spans));
    let mut about = BTreeMap::from([("service.name", "toolgate"), ("service.version", VERSION)]);
    about.extend(resource.iter().map(|(key, value)| (key.as_str(), value.as_str())));
    let attributes =
        about.into_iter().flat_map(|(key, value)| texts([(key, Some(value))])).collect();
    let scope = InstrumentationScope {
        name: "toolgate".into(),
        version: VERSION.into(),
        ..Default::default()
    };
    ExportTraceServiceRequest {
        resource_spans: vec![ResourceSpans {
            resource: Some(Resource { attributes, ..Resource::default() }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        }],
    }
}

/// As a collector takes it at `/v1/traces`.
pub fn to_json(calls: &[Traced], resource: &[(String, String)]) -> String {
    serde_json::to_string(&request(calls, resource)).unwrap_or_default()
}
