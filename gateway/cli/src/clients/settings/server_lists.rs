//! Lists that allow or deny whole servers by name, command or URL, such as `deniedMcpServers`.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::wildcard;
use crate::clients::ServerEntry;

static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\$\{(?<name>[A-Za-z0-9_]+)(:-(?<default>[^}]*))?\}").ok());

#[derive(Debug, Deserialize)]
pub enum ServerMatcher {
    #[serde(rename = "serverName")]
    Name(String),
    #[serde(rename = "serverCommand")]
    Command(Vec<String>),
    #[serde(rename = "serverUrl")]
    Url(String),
    /// A name by itself.
    #[serde(untagged)]
    Plain(String),
}

impl ServerMatcher {
    pub fn matches(&self, entry: &ServerEntry) -> bool {
        match self {
            Self::Name(name) | Self::Plain(name) => *name == entry.name,
            Self::Command(words) => {
                let args = entry.settings.get("args").and_then(Value::as_array);
                let own =
                    entry.settings.get("command").into_iter().chain(args.into_iter().flatten());
                own.filter_map(Value::as_str).map(expand).eq(words.iter().map(|word| expand(word)))
            }
            Self::Url(pattern) => {
                entry.url().is_some_and(|url| url_matches(&expand(pattern), &expand(url)))
            }
        }
    }
}

/// A name admits a server only if the list has no command, or no URL, to judge its kind by.
pub fn is_allowed(list: &[&ServerMatcher], entry: &ServerEntry) -> bool {
    let is_remote = entry.url().is_some();
    let is_of_its_kind = |matcher: &ServerMatcher| match matcher {
        ServerMatcher::Name(_) | ServerMatcher::Plain(_) => false,
        ServerMatcher::Command(_) => !is_remote,
        ServerMatcher::Url(_) => is_remote,
    };
    let names_count = !list.iter().any(|matcher| is_of_its_kind(matcher));
    list.iter().any(|matcher| (names_count || is_of_its_kind(matcher)) && matcher.matches(entry))
}

/// The host's case and its last dot do not count, and a pattern without a path takes any path.
fn url_matches(pattern: &str, url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return wildcard::matches(pattern, url) };
    let (scheme, rest) = pattern.split_once("://").unwrap_or(("*", pattern));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, "*"));
    let authority = authority.to_ascii_lowercase().replace(".:", ":");

    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let mut spellings =
        Vec::from_iter(url.port_or_known_default().map(|port| format!("{host}:{port}")));
    if url.port().is_none() {
        spellings.push(host.into());
    }
    let own_path = url.path().trim_start_matches('/');
    let with_query = format!("{own_path}?{}", url.query().unwrap_or_default());
    wildcard::matches(&scheme.to_ascii_lowercase(), url.scheme())
        && spellings.iter().any(|own| wildcard::matches(authority.trim_end_matches('.'), own))
        && (wildcard::matches(path, own_path) || wildcard::matches(path, &with_query))
}

/// The client compares both sides with their variables expanded.
fn expand(text: &str) -> String {
    let Some(variable) = &*VARIABLE else { return text.into() };
    let value = |found: &Captures<'_>| {
        let part = |name| found.name(name).map(|part| part.as_str());
        let set = part("name").and_then(|name| std::env::var(name).ok());
        set.or(part("default").map(Into::into)).unwrap_or_else(|| found.get_match().as_str().into())
    };
    variable.replace_all(text, value).into_owned()
}
