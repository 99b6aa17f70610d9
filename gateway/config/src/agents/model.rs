//! `[model]`: the OpenAI-compatible chat endpoint that runs agents.

use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use http::header::AUTHORIZATION;
use serde_json::{Map, Value};

use crate::HttpEndpoint;
use crate::endpoint::{read_headers, read_url};
use crate::field::Field;
use crate::table::Table;

#[derive(Debug, Clone)]
pub struct ModelSettings {
    /// Its URL is what comes before `/chat/completions`.
    pub endpoint: Option<HttpEndpoint>,
    pub name: String,
    /// In place of the endpoint.
    pub script: Option<PathBuf>,
    pub context_tokens: usize,
    pub max_output_tokens: usize,
    pub timeout: Duration,
    /// Further members of each request.
    pub options: Map<String, Value>,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            endpoint: None,
            name: "default".into(),
            script: None,
            context_tokens: 32_000,
            max_output_tokens: 4000,
            timeout: Duration::from_secs(120),
            options: Map::new(),
        }
    }
}

impl ModelSettings {
    pub(crate) fn read(mut table: Table<'_>) -> Self {
        let default = Self::default();
        let mut headers = table
            .take("headers")
            .and_then(Field::table)
            .map(|all| read_headers(&all, |_| false))
            .unwrap_or_default();
        headers.extend(table.take("key").and_then(read_key).map(|key| (AUTHORIZATION, key)));
        let (url, ca_file) =
            (table.take("url").and_then(read_url), table.take("ca_file").and_then(Field::path));
        let context_tokens = table
            .take("context_tokens")
            .and_then(|field| field.count_in(256..=10_000_000))
            .unwrap_or(default.context_tokens);
        let option = |field: Field<'_>| match field.key {
            "model" | "messages" | "tools" | "stream" | "n" => {
                field.reject("is set by the gateway itself", "remove it")
            }
            key => Some((key.to_owned(), field.json()?)),
        };
        let settings = Self {
            endpoint: url.map(|url| HttpEndpoint { url, headers, ca_file }),
            name: table.take("name").and_then(Field::word).unwrap_or(default.name),
            script: table.take("script").and_then(Field::path),
            max_output_tokens: table
                .take("max_output_tokens")
                .and_then(|field| field.count_in(1..=context_tokens - 1))
                .unwrap_or(default.max_output_tokens.min(context_tokens / 4)),
            timeout: table.take("timeout").and_then(Field::duration).unwrap_or(default.timeout),
            options: table
                .take("options")
                .and_then(Field::table)
                .into_iter()
                .flat_map(|all| all.fields())
                .filter_map(option)
                .collect(),
            context_tokens,
        };
        table.finish(&[]);
        settings
    }
}

fn read_key(field: Field<'_>) -> Option<HeaderValue> {
    let key = field.word()?;
    field.reader.keep_secret(&key);
    let mut value = HeaderValue::try_from(format!("Bearer {key}"))
        .ok()
        .or_else(|| field.reject("holds a line break or control character", "remove it"))?;
    value.set_sensitive(true);
    Some(value)
}
