//! Collectors for the gateway to export to, and the reading of what they get.

use std::io::Read;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::support::*;

/// In OTLP's JSON form, whatever it came in.
pub fn decode(received: &Received) -> Value {
    let mut body = received.body.clone();
    if received.header("content-encoding") == "gzip" {
        body.clear();
        flate2::read::GzDecoder::new(&received.body[..]).read_to_end(&mut body).unwrap();
    }
    match received.header("content-type") {
        "application/json" => serde_json::from_slice(&body).unwrap(),
        _ if is_metrics(received) => json!(ExportMetricsServiceRequest::decode(&body[..]).unwrap()),
        _ => json!(ExportTraceServiceRequest::decode(&body[..]).unwrap()),
    }
}

pub fn is_metrics(received: &Received) -> bool {
    received.target.contains("metrics")
}

/// The value of one of the attributes of a resource or a data point.
pub fn attribute(holder: &Value, key: &str) -> Value {
    let pair = holder["attributes"].as_array().unwrap().iter().find(|pair| pair["key"] == key);
    pair.map_or(Value::Null, |pair| pair["value"]["stringValue"].clone())
}

pub fn metric_in(export: &Value, name: &str) -> Value {
    let all = export["resourceMetrics"][0]["scopeMetrics"][0]["metrics"].as_array().unwrap();
    all.iter().find(|metric| metric["name"] == name).unwrap_or_else(|| panic!("{all:#?}")).clone()
}

/// A collector that speaks gRPC, and takes everything.
pub struct GrpcCollector {
    pub port: u16,
    /// Each body is the message, without gRPC's framing.
    received: Arc<Mutex<Vec<Received>>>,
    _runtime: tokio::runtime::Runtime,
}

impl GrpcCollector {
    pub fn start(tls: Option<tokio_rustls::TlsAcceptor>) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let received = Arc::default();
        let journal = Arc::clone(&received);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let journal = Arc::clone(&journal);
                match &tls {
                    None => _ = tokio::spawn(Self::serve(stream, journal)),
                    Some(tls) => {
                        if let Ok(stream) = tls.accept(stream).await {
                            tokio::spawn(Self::serve(stream, journal));
                        }
                    }
                }
            }
        });
        Self { port, received, _runtime: runtime }
    }

    /// As `localhost`. Also returns its authority's certificate.
    pub fn with_tls() -> (Self, String) {
        let (leaf, key, authority) = tunnel::certificate();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![leaf.der().clone()], key.serialize_der().try_into().unwrap())
            .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        (Self::start(Some(Arc::new(config).into())), authority)
    }

    async fn serve(
        stream: impl AsyncRead + AsyncWrite + Unpin,
        journal: Arc<Mutex<Vec<Received>>>,
    ) {
        let mut connection = h2::server::handshake(stream).await.unwrap();
        while let Some(Ok((request, mut respond))) = connection.accept().await {
            let journal = Arc::clone(&journal);
            tokio::spawn(async move {
                let received = Self::read(request).await;
                journal.lock().unwrap().push(received);
                let head = http::Response::builder().header("content-type", "application/grpc");
                let mut reply = respond.send_response(head.body(()).unwrap(), false).unwrap();
                let empty_message = vec![0; 5];
                reply.send_data(empty_message.into(), false).unwrap();
                let status = (http::HeaderName::from_static("grpc-status"), 0.into());
                reply.send_trailers(http::HeaderMap::from_iter([status])).unwrap();
            });
        }
    }

    async fn read(request: http::Request<h2::RecvStream>) -> Received {
        let (head, mut stream) = request.into_parts();
        let mut framed = Vec::new();
        while let Some(Ok(chunk)) = stream.data().await {
            stream.flow_control().release_capacity(chunk.len()).unwrap();
            framed.extend(chunk);
        }
        let mut received = Received {
            method: head.method.to_string(),
            target: head.uri.path().into(),
            headers: Default::default(),
            body: framed.split_off(5),
        };
        for (name, value) in &head.headers {
            let name = name.as_str().replace("grpc-encoding", "content-encoding");
            assert_eq!(received.headers.insert(name, value.to_str().unwrap().into()), None);
        }
        received
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

/// Each with its attributes as members.
pub fn spans_in(export: &Value) -> Vec<Value> {
    let flat = |mut span: Value| {
        for pair in span["attributes"].take().as_array().unwrap() {
            span[pair["key"].as_str().unwrap()] =
                pair["value"].as_object().unwrap().values().next().unwrap().clone();
        }
        span
    };
    export["resourceSpans"][0]["scopeSpans"][0]["spans"]
        .as_array()
        .unwrap()
        .iter()
        .cloned()
        .map(flat)
        .collect()
}

pub fn spans(collector: &Service) -> Vec<Value> {
    collector.received().iter().flat_map(|received| spans_in(&decode(received))).collect()
}
