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

use crate::endpoint::{Headers, read_headers};
use crate::reader::types::{Choice, OneOf};
use crate::reader::{Keys, Reader, defaults, keys};
use crate::{Capture, Diagnostic, Environment};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

keys! {
    /// The export of traces and metrics. The standard OTEL_* variables work too.
    pub struct TelemetryKeys<'a> {
        /// A collector's OTLP address.
        otlp: Uri,
        /// How the collector is spoken to.
        protocol: OneOf<OtlpProtocol> = OtlpProtocol::default(),
        /// Whether metrics are exported too.
        metrics: bool = false,
        /// Sent with every export.
        headers: Headers,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
        /// The most that a span may show.
        capture: OneOf<Capture> = Capture::Full,
    }
}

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

impl Choice for OtlpProtocol {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![
            ("http/protobuf", Self::HttpProtobuf),
            ("http/json", Self::HttpJson),
            ("grpc", Self::Grpc),
        ]
    }
}

impl Telemetry {
    /// `None` if nothing is to be exported.
    pub(crate) fn read(keys: Option<TelemetryKeys<'_>>, reader: &Reader<'_>) -> Option<Self> {
        let table = keys.map(TableSettings::read).unwrap_or_default();
        let environment = reader.environment;
        let disabled = variable("OTEL_SDK_DISABLED", environment);
        if disabled.is_some_and(|text| text.eq_ignore_ascii_case("true")) {
            return None;
        }
        let telemetry = Self {
            traces: table
                .exports_traces(environment)
                .then(|| table.collector(Signal::Traces, reader)),
            metrics: table
                .exports_metrics(environment)
                .then(|| table.collector(Signal::Metrics, reader)),
            capture: table.capture,
        };
        (telemetry.traces.is_some() || telemetry.metrics.is_some()).then_some(telemetry)
    }
}

/// What `[telemetry]` itself says. The variables decide what it leaves as `None`.
struct TableSettings {
    otlp: Option<Uri>,
    protocol: Option<OtlpProtocol>,
    metrics: Option<bool>,
    headers: HeaderMap,
    ca_file: Option<PathBuf>,
    capture: Capture,
}

impl Default for TableSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl TableSettings {
    fn read(keys: TelemetryKeys<'_>) -> Self {
        let settings = Self {
            otlp: keys.otlp.read(),
            protocol: keys.protocol.key.read(),
            metrics: keys.metrics.key.read(),
            headers: read_headers(keys.headers.read(), |_| false),
            ca_file: keys.ca_file.read(),
            capture: keys.capture.read(),
        };
        keys.check_keys();
        settings
    }

    fn exports_traces(&self, environment: &dyn Environment) -> bool {
        let has_endpoint =
            self.otlp.is_some() || Signal::Traces.option("ENDPOINT", environment).is_some();
        Signal::Traces.asks_for_otlp(environment).unwrap_or(has_endpoint)
    }

    /// An endpoint for all signals is not enough, as many collectors take only traces.
    fn exports_metrics(&self, environment: &dyn Environment) -> bool {
        let has_endpoint = variable("OTEL_EXPORTER_OTLP_METRICS_ENDPOINT", environment).is_some();
        self.metrics.or_else(|| Signal::Metrics.asks_for_otlp(environment)).unwrap_or(has_endpoint)
    }

    fn collector(&self, signal: Signal, reader: &Reader<'_>) -> Collector {
        if let Some(headers) = signal.option("HEADERS", reader.environment) {
            keep_credentials_secret(&headers.text, reader);
        }
        let protocol = self.protocol.unwrap_or_else(|| self.inherited_protocol(signal, reader));
        let millis = signal.option("TIMEOUT", reader.environment).and_then(|timeout| {
            timeout.parse(reader, "write a number of milliseconds above 0", |text| {
                text.parse::<std::num::NonZeroU32>().ok()
            })
        });
        let inherited_ca_file =
            || signal.option("CERTIFICATE", reader.environment).map(|path| path.text.into());
        Collector {
            url: self.otlp.as_ref().map(|base| signal.url(base, protocol)),
            protocol,
            headers: self.headers.clone(),
            ca_file: self.ca_file.clone().or_else(inherited_ca_file),
            timeout: millis.map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.get().into())),
        }
    }

    fn inherited_protocol(&self, signal: Signal, reader: &Reader<'_>) -> OtlpProtocol {
        let protocol = signal.option("PROTOCOL", reader.environment).and_then(|protocol| {
            protocol.parse(reader, "use http/protobuf, http/json or grpc", OtlpProtocol::named)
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
    fn variable_infix(self) -> &'static str {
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
    fn asks_for_otlp(self, environment: &dyn Environment) -> Option<bool> {
        let exporters = variable(&format!("OTEL_{}_EXPORTER", self.variable_infix()), environment)?;
        Some(exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")))
    }

    /// One of the exporter's options: the variable for this signal, or else the one for all.
    fn option(self, option: &str, environment: &dyn Environment) -> Option<Variable> {
        let names = [
            format!("OTEL_EXPORTER_OTLP_{}_{option}", self.variable_infix()),
            format!("OTEL_EXPORTER_OTLP_{option}"),
        ];
        names
            .into_iter()
            .find_map(|name| Some(Variable { text: variable(&name, environment)?, name }))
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
    fn parse<T>(&self, reader: &Reader<'_>, help: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(&self.text);
        if parsed.is_none() {
            let message = format!("the variable `{}` cannot be used, and is ignored", self.name);
            reader.report(Diagnostic::warning(message).help(help));
        }
        parsed
    }
}

/// By OpenTelemetry's rule, an empty variable counts as unset.
fn variable(name: &str, environment: &dyn Environment) -> Option<String> {
    let text = environment.variable(name)?;
    let text = text.trim();
    (!text.is_empty()).then(|| text.to_owned())
}

/// `headers` is written `NAME=VALUE,NAME=VALUE`, with percent-encoded values.
fn keep_credentials_secret(headers: &str, reader: &Reader<'_>) {
    for (name, value) in headers.split(',').filter_map(|pair| pair.split_once('=')) {
        if is_credential_name(name.trim()) {
            let value = percent_decode_str(value.trim()).decode_utf8_lossy();
            let without_scheme = value.rsplit_once(' ').map_or(&*value, |(_, token)| token);
            reader.keep_secret(without_scheme);
        }
    }
}
