//! Builds the SDK's OTLP exporters, over HTTP or gRPC. What is not set here, they take from the
//! `OTEL_EXPORTER_OTLP_*` variables.

use std::sync::Arc;

use opentelemetry_otlp::{
    ExporterBuildError, MetricExporter, Protocol, SpanExporter, WithExportConfig, WithHttpConfig,
    WithTonicConfig,
};
use tonic::Request;
use tonic::metadata::MetadataMap;
use tonic::transport::ClientTlsConfig;
use toolgate_adapter::UpstreamError;
use toolgate_config::{Collector, OtlpProtocol};

use super::delivery::Delivery;
use super::http::CollectorClient;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Tls(#[from] UpstreamError),
    /// The SDK's own message is left out, as it quotes the URL, which can hold a credential.
    #[error("the collector's address cannot be used; write it like http://127.0.0.1:4318")]
    Address(#[from] ExporterBuildError),
}

pub fn span_exporter(
    collector: &Collector,
    delivery: &Arc<Delivery>,
) -> Result<SpanExporter, SetupError> {
    let builder = SpanExporter::builder();
    Ok(match collector.protocol {
        OtlpProtocol::Grpc => over_grpc(builder.with_tonic(), collector)?.build()?,
        _ => over_http(builder.with_http(), collector, delivery).build()?,
    })
}

pub fn metric_exporter(
    collector: &Collector,
    delivery: &Arc<Delivery>,
) -> Result<MetricExporter, SetupError> {
    let builder = MetricExporter::builder();
    Ok(match collector.protocol {
        OtlpProtocol::Grpc => over_grpc(builder.with_tonic(), collector)?.build()?,
        _ => over_http(builder.with_http(), collector, delivery).build()?,
    })
}

fn over_http<B>(builder: B, collector: &Collector, delivery: &Arc<Delivery>) -> B
where
    B: WithExportConfig + WithHttpConfig,
{
    let client = CollectorClient::new(collector.clone(), Arc::clone(delivery));
    addressed(builder, collector).with_http_client(client)
}

/// Reads certificates, so it blocks. They are used only if the address is not `http://`.
fn over_grpc<B>(builder: B, collector: &Collector) -> Result<B, SetupError>
where
    B: WithExportConfig + WithTonicConfig,
{
    let anchors = toolgate_http::trust_anchors(collector.ca_file.as_deref())?;
    // An interceptor, because the variables' headers would win over `with_metadata`.
    let own_headers = collector.headers.clone();
    let add_headers = move |mut request: Request<()>| {
        let mut headers = std::mem::take(request.metadata_mut()).into_headers();
        headers.extend(own_headers.clone());
        *request.metadata_mut() = MetadataMap::from_headers(headers);
        Ok(request)
    };
    Ok(addressed(builder, collector)
        .with_tls_config(ClientTlsConfig::new().trust_anchors(anchors))
        .with_interceptor(add_headers))
}

fn addressed<B: WithExportConfig>(builder: B, collector: &Collector) -> B {
    let protocol = match collector.protocol {
        OtlpProtocol::HttpProtobuf => Protocol::HttpBinary,
        OtlpProtocol::HttpJson => Protocol::HttpJson,
        OtlpProtocol::Grpc => Protocol::Grpc,
    };
    let builder = builder.with_protocol(protocol).with_timeout(collector.timeout);
    match &collector.url {
        Some(url) => builder.with_endpoint(url),
        None => builder,
    }
}
