//! `[telemetry]`, and the `OTEL_*` variables that the OpenTelemetry SDK leaves to its caller.
//!
//! The SDK reads the endpoints, headers, compression, sampler, resource and batching for itself.
//! It does not decide whether to export at all, and it knows nothing of private certificate
//! authorities or of our secrets. The protocol and the timeout are read here too, because the
//! exporter is given our own HTTP client.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use http::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;
use toolgate_core::is_credential_name;

use crate::endpoint::{read_headers, read_url};
use crate::field::Field;
use crate::table::{Reader, Table};
use crate::{Capture, Diagnostic};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// What is exported by OTLP. At least one of `traces` and `metrics` is set.
#[derive(Debug, Clone, PartialEq)]
pub struct Telemetry {
    pub traces: Option<Collector>,
    pub metrics: Option<Collector>,
    /// The most that a span may show.
    pub capture: Capture,
}

/// Where one signal goes, and how.
#[derive(Clone, PartialEq)]
pub struct Collector {
    /// The whole URL, from the table. Without one, the SDK takes it from the variables.
    pub url: Option<String>,
    pub protocol: OtlpProtocol,
    /// The table's headers, which replace any of the same name from the variables.
    pub headers: HeaderMap,
    /// Certificates to trust besides the system's.
    pub ca_file: Option<PathBuf>,
    /// The limit on one export, with its retries.
    pub timeout: Duration,
}

// Its URL and headers can hold credentials.
impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Collector(..)")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OtlpProtocol {
    #[default]
    HttpProtobuf,
    HttpJson,
    Grpc,
}

impl OtlpProtocol {
    const ALL: [Self; 3] = [Self::HttpProtobuf, Self::HttpJson, Self::Grpc];

    fn as_str(self) -> &'static str {
        match self {
            Self::HttpProtobuf => "http/protobuf",
            Self::HttpJson => "http/json",
            Self::Grpc => "grpc",
        }
    }

    fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|protocol| protocol.as_str().eq_ignore_ascii_case(text))
    }
}

impl Telemetry {
    /// `None` if nothing is to be exported.
    pub(crate) fn read(table: Option<Table<'_>>, reader: &Reader) -> Option<Self> {
        let keys = table.map(Keys::read).unwrap_or_default();
        if variable("OTEL_SDK_DISABLED").is_some_and(|text| text.eq_ignore_ascii_case("true")) {
            return None;
        }
        let telemetry = Self {
            traces: keys.exports_traces().then(|| keys.collector(Signal::Traces, reader)),
            metrics: keys.exports_metrics().then(|| keys.collector(Signal::Metrics, reader)),
            capture: keys.capture.unwrap_or(Capture::Full),
        };
        (telemetry.traces.is_some() || telemetry.metrics.is_some()).then_some(telemetry)
    }
}

/// The table as it is written.
#[derive(Default)]
struct Keys {
    otlp: Option<Uri>,
    protocol: Option<OtlpProtocol>,
    metrics: Option<bool>,
    headers: Option<HeaderMap>,
    ca_file: Option<PathBuf>,
    capture: Option<Capture>,
}

impl Keys {
    fn read(mut table: Table<'_>) -> Self {
        let keys = Self {
            otlp: table.take("otlp").and_then(read_url),
            protocol: table
                .take("protocol")
                .and_then(|field| field.one_of(&OtlpProtocol::ALL, OtlpProtocol::as_str)),
            metrics: table.take("metrics").and_then(Field::boolean),
            headers: table
                .take("headers")
                .and_then(Field::table)
                .map(|headers| read_headers(&headers, |_| false)),
            ca_file: table.take("ca_file").and_then(Field::path),
            capture: table.take("capture").and_then(Capture::read),
        };
        table.finish(&[]);
        keys
    }

    fn exports_traces(&self) -> bool {
        let has_endpoint = self.otlp.is_some() || Signal::Traces.option("ENDPOINT").is_some();
        Signal::Traces.asks_for_otlp().unwrap_or(has_endpoint)
    }

    /// An endpoint for all signals is not enough, as many collectors take only traces.
    fn exports_metrics(&self) -> bool {
        let has_endpoint = variable("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT").is_some();
        self.metrics.or_else(|| Signal::Metrics.asks_for_otlp()).unwrap_or(has_endpoint)
    }

    fn collector(&self, signal: Signal, reader: &Reader) -> Collector {
        if let Some(headers) = signal.option("HEADERS") {
            keep_credentials_secret(&headers.text, reader);
        }
        let protocol = self.protocol.unwrap_or_else(|| self.inherited_protocol(signal, reader));
        let millis = signal.option("TIMEOUT").and_then(|timeout| {
            timeout.parse(reader, "write a number of milliseconds above 0", |text| {
                text.parse::<std::num::NonZeroU32>().ok()
            })
        });
        let inherited_ca_file = || signal.option("CERTIFICATE").map(|path| path.text.into());
        Collector {
            url: self.otlp.as_ref().map(|base| signal.url(base, protocol)),
            protocol,
            headers: self.headers.clone().unwrap_or_default(),
            ca_file: self.ca_file.clone().or_else(inherited_ca_file),
            timeout: millis.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.get().into())),
        }
    }

    fn inherited_protocol(&self, signal: Signal, reader: &Reader) -> OtlpProtocol {
        let protocol = signal.option("PROTOCOL").and_then(|protocol| {
            protocol.parse(reader, "use http/protobuf, http/json or grpc", OtlpProtocol::parse)
        });
        match protocol {
            // gRPC has a port of its own, so this variable is about some other address than `otlp`.
            Some(OtlpProtocol::Grpc) if self.otlp.is_some() => OtlpProtocol::default(),
            other => other.unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy)]
enum Signal {
    Traces,
    Metrics,
}

impl Signal {
    fn in_variables(self) -> &'static str {
        match self {
            Self::Traces => "TRACES",
            Self::Metrics => "METRICS",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Traces => "/v1/traces",
            Self::Metrics => "/v1/metrics",
        }
    }

    /// Whether `OTEL_TRACES_EXPORTER` or `OTEL_METRICS_EXPORTER` names OTLP, if it is set.
    fn asks_for_otlp(self) -> Option<bool> {
        let exporters = variable(&format!("OTEL_{}_EXPORTER", self.in_variables()))?;
        Some(exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")))
    }

    /// One of the exporter's options: the variable for this signal, or else the one for all.
    fn option(self, option: &str) -> Option<Variable> {
        let names = [
            format!("OTEL_EXPORTER_OTLP_{}_{option}", self.in_variables()),
            format!("OTEL_EXPORTER_OTLP_{option}"),
        ];
        names.into_iter().find_map(|name| Some(Variable { text: variable(&name)?, name }))
    }

    /// Over HTTP each signal has a path under `base`, which may already end in the one for traces.
    fn url(self, base: &Uri, protocol: OtlpProtocol) -> String {
        let base = base.to_string();
        if protocol == OtlpProtocol::Grpc {
            return base;
        }
        let (address, query) = base.split_at(base.find('?').unwrap_or(base.len()));
        let address = address.trim_end_matches('/').trim_end_matches(Self::Traces.path());
        format!("{address}{}{query}", self.path())
    }
}

/// An environment variable that is set.
struct Variable {
    name: String,
    text: String,
}

impl Variable {
    /// Other programs read these variables too, so one that cannot be used is only a warning.
    fn parse<T>(&self, reader: &Reader, help: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(&self.text);
        if parsed.is_none() {
            let message = format!("the variable `{}` cannot be used, and is ignored", self.name);
            reader.report(Diagnostic::warning(message).help(help));
        }
        parsed
    }
}

/// By OpenTelemetry's rule, an empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    let text = std::env::var(name).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// `headers` is written `NAME=VALUE,NAME=VALUE`, with percent-encoded values.
fn keep_credentials_secret(headers: &str, reader: &Reader) {
    for (name, value) in headers.split(',').filter_map(|pair| pair.split_once('=')) {
        if is_credential_name(name.trim()) {
            let value = percent_decode_str(value.trim()).decode_utf8_lossy();
            let without_scheme = value.rsplit_once(' ').map_or(&*value, |(_, token)| token);
            reader.keep_secret(without_scheme);
        }
    }
}
