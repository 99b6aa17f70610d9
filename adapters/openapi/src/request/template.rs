//! The parts of a URL that no argument chooses: the server, and the text of the path.

use toolgate_config::{OpenApi, Spec};
use url::Url;

use crate::plan::ServerTemplate;

#[derive(Debug, thiserror::Error)]
pub enum NoServer {
    #[error("the description does not say where the service is; set `base_url`")]
    Relative,
    #[error(
        "the description's server has the variable `{0}`; set it in `server_variables`, \
         or set `base_url`"
    )]
    Variable(String),
    #[error("the description's server `{0}` is not an HTTP URL; set `base_url`")]
    Unusable(String),
}

pub enum TemplatePart<'a> {
    Text(&'a str),
    Variable(&'a str, Extent<'a>),
}

/// How much of a path a variable stands for, by the way that its template writes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent<'a> {
    Segment,
    /// Any number of segments.
    Segments,
    /// The segments of a pattern, as in Google's `{name=projects/*/files/**}`.
    Pattern(&'a str),
}

/// Reads what stands between braces. To span segments, RFC 6570 writes `+name`, Amazon `name+`,
/// ASP.NET `*name`, Go `name...`, Starlette `name:path`, and Java's frameworks `name:.*`.
///
/// The name is pinned, as part of the tool's schema. It keeps whatever follows it but `+` and `*`.
fn variable(text: &str) -> TemplatePart<'_> {
    let text = text.trim_matches(' ');
    let name = text.trim_matches(['+', '*', ' ']);
    let kind = text.split_once(':').map(|(_, kind)| kind.trim());
    let is_spanning =
        name != text || text.ends_with("...") || matches!(kind, Some("path" | ".*" | ".+" | "*"));
    let extent = match text.split_once('=') {
        Some((_, pattern)) if pattern.contains('*') => Extent::Pattern(pattern),
        _ if is_spanning => Extent::Segments,
        _ => Extent::Segment,
    };
    TemplatePart::Variable(name, extent)
}

pub fn parts(mut template: &str) -> Vec<TemplatePart<'_>> {
    let mut parts = Vec::new();
    while let Some((text, (name, rest))) =
        template.split_once('{').and_then(|(text, rest)| Some((text, rest.split_once('}')?)))
    {
        parts.extend([TemplatePart::Text(text), variable(name)]);
        template = rest;
    }
    parts.push(TemplatePart::Text(template));
    parts
}

pub fn variables(template: &str) -> Vec<&str> {
    let named = |part| if let TemplatePart::Variable(name, _) = part { Some(name) } else { None };
    parts(template).into_iter().filter_map(named).collect()
}

/// The template that a key of `paths` stands for, or `None` if it has `..` or an unclosed brace.
/// A fragment is dropped: descriptions add one only to repeat a path.
pub fn of_key(key: &str) -> Option<String> {
    let key = key.split('#').next().unwrap_or_default().trim();
    let path = key.split('?').next().unwrap_or_default();
    let has_parent_segment = path
        .to_ascii_lowercase()
        .replace("%2e", ".")
        .split(['/', '\\'])
        .any(|segment| segment == "..");
    let has_unclosed_brace = parts(key)
        .iter()
        .any(|part| matches!(part, TemplatePart::Text(text) if text.contains('{')));
    if has_parent_segment || has_unclosed_brace {
        None
    } else if key.is_empty() || key.starts_with(['/', '?']) {
        Some(key.to_owned())
    } else {
        Some(format!("/{key}"))
    }
}

/// Rewrites `:id` as `{id}`. Some keys write a declared variable the way their router does.
pub fn with_braces(template: &str, declared: &[&str]) -> String {
    let braced = |segment: &str| match segment.strip_prefix(':') {
        Some(name) if declared.contains(&name) => format!("{{{name}}}"),
        _ => segment.to_owned(),
    };
    Vec::from_iter(template.split('/').map(braced)).join("/")
}

/// Removes the query parameters that a key spells out and that are `declared` as well.
pub fn without_declared(template: &str, declared: &[&str]) -> String {
    let Some((path, query)) = template.split_once('?') else { return template.to_owned() };
    let is_declared = |pair: &str| {
        pair.contains('{') && declared.contains(&pair.split('=').next().unwrap_or_default())
    };
    let is_kept = |pair: &&str| !pair.is_empty() && !is_declared(pair);
    match Vec::from_iter(query.split('&').filter(is_kept)).join("&") {
        rest if rest.is_empty() => path.to_owned(),
        rest => format!("{path}?{rest}"),
    }
}

/// The query parameters that the configuration or the path itself gives a value.
pub fn fixed_query_names<'a>(api: &'a OpenApi, template: &'a str) -> impl Iterator<Item = &'a str> {
    let written = [
        api.base_url.as_ref().and_then(http::Uri::query),
        template.split_once('?').map(|(_, query)| query),
    ];
    let written = written
        .into_iter()
        .flatten()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.split('=').next());
    written.chain(api.query.keys().map(String::as_str))
}

pub fn fixed_cookie_names(api: &OpenApi) -> impl Iterator<Item = &str> {
    let cookies = api
        .headers
        .get(http::header::COOKIE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    cookies.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.0.trim()))
}

/// The URL that an operation's path is joined to.
pub fn base(api: &OpenApi, server: Option<&ServerTemplate>) -> Result<Url, NoServer> {
    if let Some(url) = &api.base_url {
        return absolute(&url.to_string(), None);
    }
    let mut url = String::new();
    for part in parts(server.map_or("/", |server| &server.url)) {
        url.push_str(match part {
            TemplatePart::Text(text) => text,
            TemplatePart::Variable(name, _) => {
                let value = api.server_variables.get(name).or_else(|| server?.variables.get(name));
                value.ok_or_else(|| NoServer::Variable(name.to_owned()))?
            }
        });
    }
    let spec =
        if let Spec::Url(spec) = &api.spec { Url::parse(&spec.to_string()).ok() } else { None };
    let is_bare_host = !url.contains("://")
        && url.split('/').next().is_some_and(|start| start.trim_matches('.').contains('.'));
    if is_bare_host || (url.starts_with("//") && spec.is_none()) {
        url = format!("https://{}", url.trim_start_matches('/'));
    }
    absolute(&url, spec.as_ref())
}

/// Resolves `url` against `base`. It must come to an HTTP URL with no user or password.
pub fn absolute(url: &str, base: Option<&Url>) -> Result<Url, NoServer> {
    match Url::options().base_url(base).parse(url) {
        Ok(url)
            if matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none() =>
        {
            Ok(url)
        }
        Err(url::ParseError::RelativeUrlWithoutBase) => Err(NoServer::Relative),
        _ => Err(NoServer::Unusable(toolgate_wire::text::excerpt(url, 200).into_owned())),
    }
}
