//! `[model]`: the OpenAI-compatible chat endpoint that runs agents.

use std::path::PathBuf;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Uri};
use serde_json::{Map, Value};

use crate::HttpEndpoint;
use crate::endpoint::{Headers, read_headers};
use crate::reader::types::{Count, JsonObject, Time, Word, string_schema};
use crate::reader::{Field, Keys, ValueType, defaults, keys};

const MAX_CONTEXT_TOKENS: usize = 10_000_000;
/// The members that the gateway sets in each request.
const RESERVED_OPTIONS: [&str; 5] = ["model", "messages", "tools", "stream", "n"];

keys! {
    /// The OpenAI-compatible chat endpoint that runs agents.
    pub struct ModelKeys<'a> {
        /// Sent with every request.
        headers: Headers,
        /// Sent as a bearer token.
        key: BearerKey,
        /// What comes before /chat/completions.
        url: Uri,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
        /// The model's window.
        context_tokens: Count<256, MAX_CONTEXT_TOKENS> = 32_000,
        /// The model's name.
        name: Word = "default".into(),
        /// A file of turns, in place of the endpoint.
        script: PathBuf,
        /// The room that is kept for each turn. It must be less than context_tokens, and by default
        /// is at most a quarter of that.
        max_output_tokens: Count<1, { MAX_CONTEXT_TOKENS - 1 }> = 4000,
        /// For one request.
        timeout: Time = Duration::from_secs(120),
        /// Further members of each request.
        options: RequestOptions,
    }
}

#[derive(Debug, Clone)]
pub struct ModelSettings {
    /// The endpoint's URL is what comes before `/chat/completions`.
    pub endpoint: Option<HttpEndpoint>,
    pub name: String,
    /// A file of scripted turns, which is used in place of the endpoint.
    pub script: Option<PathBuf>,
    pub context_tokens: usize,
    pub max_output_tokens: usize,
    pub timeout: Duration,
    /// Further members of each request.
    pub options: Map<String, Value>,
}

impl Default for ModelSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl ModelSettings {
    pub(crate) fn read(keys: ModelKeys<'_>) -> Self {
        let mut headers = read_headers(keys.headers.read(), |_| false);
        headers.extend(keys.key.read().map(|key| (AUTHORIZATION, key)));
        let url = keys.url.read();
        let ca_file = keys.ca_file.read();
        let context_tokens = keys.context_tokens.read();
        let settings = Self {
            endpoint: url.map(|url| HttpEndpoint { url, headers, ca_file }),
            name: keys.name.read(),
            script: keys.script.read(),
            context_tokens,
            max_output_tokens: read_max_output_tokens(&keys, context_tokens),
            timeout: keys.timeout.read(),
            options: keys.options.read().unwrap_or_default(),
        };
        keys.check_keys();
        settings
    }
}

/// The declared range and default are those of the largest window. They narrow with this one.
fn read_max_output_tokens(keys: &ModelKeys<'_>, context_tokens: usize) -> usize {
    let given = keys.max_output_tokens.key.field();
    let tokens = given.and_then(|field| field.count_in(1..=context_tokens - 1));
    tokens.unwrap_or(keys.max_output_tokens.default().min(context_tokens / 4))
}

/// A key that is kept secret, and read as the value of an `Authorization` header.
pub struct BearerKey;

impl ValueType<'_> for BearerKey {
    type Value = HeaderValue;

    fn read(field: Field<'_>) -> Option<HeaderValue> {
        let key = field.word()?;
        field.reader.keep_secret(&key);
        let Ok(mut value) = HeaderValue::try_from(format!("Bearer {key}")) else {
            return field.reject("holds a line break or control character", "remove it");
        };
        value.set_sensitive(true);
        Some(value)
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// The value of `options`.
pub struct RequestOptions;

impl ValueType<'_> for RequestOptions {
    type Value = Map<String, Value>;

    fn read(field: Field<'_>) -> Option<Self::Value> {
        let read_option = |option: Field<'_>| {
            if RESERVED_OPTIONS.contains(&option.key) {
                return option.reject("is set by the gateway itself", "remove it");
            }
            Some((option.key.to_owned(), option.json()?))
        };
        Some(field.table()?.fields().filter_map(read_option).collect())
    }

    fn schema() -> Value {
        JsonObject::schema()
    }
}
