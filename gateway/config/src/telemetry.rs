//! `[telemetry]`, over the standard `OTEL_*` variables.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::endpoint::{read_headers, read_url};
use crate::field::Field;
use crate::table::{Reader, Table};
use crate::{Capture, Diagnostic, HttpEndpoint};

const TRACES_PATH: &str = "/v1/traces";

/// Where and how traces are exported.
#[derive(Debug, Clone, PartialEq)]
pub struct Telemetry {
    pub endpoint: HttpEndpoint,
    pub is_json: bool,
    pub is_gzipped: bool,
    pub timeout: Duration,
    pub delay: Duration,
    /// In calls.
    pub queue: usize,
    pub batch: usize,
    /// The share of traces that is kept, unless the caller's choice is followed.
    pub ratio: f64,
    pub follows_parent: bool,
    /// The most that a span may show.
    pub capture: Capture,
    pub resource: Vec<(String, String)>,
}

/// Other programs read these too, so one that cannot be used is only a warning.
struct Variables<'a>(&'a Reader);

impl Variables<'_> {
    /// `name` is without `OTEL_`. In the exporter's, one for traces comes before one for all signals.
    fn read<T>(&self, name: &str, help: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let names =
            [name.replace("OTLP_", "OTLP_TRACES_"), name.into()].map(|name| format!("OTEL_{name}"));
        let (name, text) = names.into_iter().find_map(|name| {
            std::env::var(&name)
                .ok()
                .filter(|text| !text.trim().is_empty())
                .map(|text| (name, text))
        })?;
        let parsed = parse(text.trim());
        if parsed.is_none() {
            self.0.report(
                Diagnostic::warning(format!(
                    "the variable `{name}` cannot be used, and is ignored"
                ))
                .help(help),
            );
        }
        parsed
    }

    fn word(&self, name: &str) -> String {
        self.read(name, "", |text| Some(text.to_ascii_lowercase())).unwrap_or_default()
    }

    fn one_of(&self, name: &str, known: &[&'static str]) -> Option<&'static str> {
        self.read(name, &format!("use one of {}", known.join(", ")), |text| {
            known.iter().copied().find(|word| word.eq_ignore_ascii_case(text))
        })
    }

    fn number(&self, name: &str, default: u32) -> u32 {
        self.read(name, "write a whole number from 1 to 1000000", |text| {
            text.parse().ok().filter(|n| (1..=1_000_000).contains(n))
        })
        .unwrap_or(default)
    }

    fn pairs(&self, name: &str) -> Vec<(String, String)> {
        let pair = |text: &str| {
            let (key, value) = text.split_once('=')?;
            Some((
                key.trim().to_owned(),
                percent_encoding::percent_decode_str(value.trim()).decode_utf8().ok()?.into_owned(),
            ))
        };
        self.read(name, "write KEY=VALUE,KEY=VALUE", |text| {
            text.split(',').filter(|part| !part.trim().is_empty()).map(pair).collect()
        })
        .unwrap_or_default()
    }

    fn url(&self) -> Option<Uri> {
        let is_exact = std::env::var("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .is_ok_and(|url| !url.trim().is_empty());
        let is_usable = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|host| !host.as_str().contains('@'))
        };
        let url =
            self.read("EXPORTER_OTLP_ENDPOINT", "write it like http://127.0.0.1:4318", |text| {
                text.parse().ok().filter(is_usable)
            })?;
        if is_exact { Some(url) } else { with_path(&url) }
    }

    fn headers(&self) -> HeaderMap {
        let header = |(name, value): (String, String)| {
            self.0.keep_secret(
                value
                    .rsplit(' ')
                    .next()
                    .filter(|_| toolgate_core::is_credential_name(&name))
                    .unwrap_or_default(),
            );
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        self.pairs("EXPORTER_OTLP_HEADERS").into_iter().filter_map(header).collect()
    }
}

fn with_path(base: &Uri) -> Option<Uri> {
    let (path, query) = (
        base.path().trim_end_matches('/').trim_end_matches(TRACES_PATH),
        base.query().map(|query| format!("?{query}")),
    );
    format!(
        "{}://{}{path}{TRACES_PATH}{}",
        base.scheme_str()?,
        base.authority()?,
        query.unwrap_or_default()
    )
    .parse()
    .ok()
}

impl Telemetry {
    /// `None` if nothing is to be exported.
    pub(crate) fn read(table: Option<Table<'_>>, reader: &Reader) -> Option<Self> {
        let (mut url, mut own_headers, mut ca_file, mut capture) = (None, None, None, None);
        if let Some(mut table) = table {
            url = table.take("otlp").and_then(read_url);
            own_headers = table
                .take("headers")
                .and_then(Field::table)
                .map(|table| read_headers(&table, |_| false));
            ca_file = table.take("ca_file").and_then(Field::path);
            capture = table.take("capture").and_then(Capture::read);
            table.finish(&[]);
        }
        let variables = Variables(reader);
        let exporters = variables.word("TRACES_EXPORTER");
        if variables.word("SDK_DISABLED") == "true"
            || !(exporters.is_empty() || exporters.contains("otlp"))
        {
            return None;
        }
        let is_own = url.is_some();
        let by_default =
            || (!exporters.is_empty()).then(|| Uri::from_static("http://localhost:4318/v1/traces"));
        let url =
            url.as_ref().and_then(with_path).or_else(|| variables.url()).or_else(by_default)?;
        if !is_own && variables.word("EXPORTER_OTLP_PROTOCOL") == "grpc" {
            let help =
                "set `otlp` in `[telemetry]` to the collector's HTTP port, which is usually 4318";
            reader.report(
                Diagnostic::warning(
                    "no traces are exported, as the `OTEL_*` variables ask for gRPC",
                )
                .help(help),
            );
            return None;
        }
        let mut headers = variables.headers();
        headers.extend(own_headers.unwrap_or_default());
        let ca_file = ca_file
            .or_else(|| variables.read("EXPORTER_OTLP_CERTIFICATE", "", |path| Some(path.into())));
        let samplers = [
            "always_on",
            "always_off",
            "traceidratio",
            "parentbased_always_on",
            "parentbased_always_off",
            "parentbased_traceidratio",
        ];
        let sampler =
            variables.one_of("TRACES_SAMPLER", &samplers).unwrap_or("parentbased_always_on");
        let ratio = match sampler.trim_start_matches("parentbased_") {
            "traceidratio" => {
                variables.read("TRACES_SAMPLER_ARG", "write a number from 0 to 1", |text| {
                    text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio))
                })
            }
            "always_off" => Some(0.0),
            _ => None,
        };
        let mut resource = variables.pairs("RESOURCE_ATTRIBUTES");
        resource.extend(
            variables.read("SERVICE_NAME", "", |name| Some(("service.name".into(), name.into()))),
        );
        let millis = |name, default| Duration::from_millis(variables.number(name, default).into());
        let queue = variables.number("BSP_MAX_QUEUE_SIZE", 8192) as usize;
        Some(Self {
            endpoint: HttpEndpoint { url, headers, ca_file },
            is_json: variables.one_of("EXPORTER_OTLP_PROTOCOL", &["http/protobuf", "http/json"])
                == Some("http/json"),
            is_gzipped: variables.one_of("EXPORTER_OTLP_COMPRESSION", &["gzip", "none"])
                == Some("gzip"),
            timeout: millis("EXPORTER_OTLP_TIMEOUT", 10_000),
            delay: millis("BSP_SCHEDULE_DELAY", 1000),
            batch: queue.min(variables.number("BSP_MAX_EXPORT_BATCH_SIZE", 256) as usize),
            ratio: ratio.unwrap_or(1.0),
            follows_parent: sampler.starts_with("parentbased_"),
            capture: capture.unwrap_or(Capture::Full),
            queue,
            resource,
        })
    }
}
