//! Finds the host in an operand.

use url::Url;

use super::Effects;
use crate::Connection;
use crate::value::Value;

/// `operand` if it is a URL of another machine, without a prefix such as pip's `git+`.
pub fn url_of(operand: &Value) -> Option<Value> {
    let (scheme, _) = operand.known_start().split_once("://")?;
    let start = scheme.rfind(['+', '@', ' ']).map_or(0, |at| at + 1);
    let scheme = scheme.get(start..)?;
    let is_scheme = !scheme.is_empty() && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    (is_scheme && !scheme.eq_ignore_ascii_case("file")).then(|| operand.after(start))
}

pub fn with_scheme(scheme: &str, address: &Value) -> Value {
    let mut url = Value::known(format!("{scheme}://"));
    url.push(address);
    url
}

/// The URL of the host, and the path there, of `user@host:path`.
pub fn remote_of(operand: &Value) -> Option<(Value, Value)> {
    let colon = operand.text.find("]:").map(|at| at + 1).or_else(|| operand.text.find(':'))?;
    let host = operand.slice(0..colon);
    // One letter is a drive.
    let is_host =
        host.text.len() > 1 && !host.text.contains(['/', '{', ' ']) || host.text.ends_with('}');
    is_host.then(|| (with_scheme("ssh", &host), operand.after(colon + 1)))
}

/// The URL in an operand that is one, or is like `user@host:path`.
pub fn remote_url_of(operand: &Value) -> Option<Value> {
    url_of(operand).or_else(|| Some(remote_of(operand)?.0))
}

/// Reports a connection to `url` that sends `texts`. A host that is wholly unknown is left out.
pub fn connect(effects: &mut Effects, url: &Value, texts: &[Value], uploads: bool) {
    /// The connections of one command that repeat all that it sends.
    const MAX_WITH_TEXTS: usize = 8;
    let Some(host) = host_of(url) else { return };
    let has_room = effects.connections.len() < MAX_WITH_TEXTS;
    let sends_unknown =
        url.gap.is_some() || texts.iter().any(|text| !has_room || text.gap.is_some());
    effects.connections.push(Connection {
        host,
        url: url.text.clone(),
        texts: texts.iter().take_while(|_| has_room).map(|text| text.text.clone()).collect(),
        uploads: uploads || sends_unknown,
    });
}

fn host_of(url: &Value) -> Option<String> {
    let start = url.text.find("://")? + "://".len();
    let rest = url.after(start);
    // A slash within a substitution does not end the host.
    let is_in_gap = |at: &usize| rest.gap.as_ref().is_some_and(|gap| gap.contains(at));
    let ends = rest.text.match_indices(['/', '?', '#']).map(|(at, _)| at);
    let end = { ends }.find(|at| !is_in_gap(at)).unwrap_or(rest.text.len());
    let user_end = rest.text.get(..end)?.rfind('@').map_or(0, |at| at + 1);
    let address = rest.slice(user_end..end);
    if address.gap == Some(0..address.text.len()) {
        return None;
    }
    // As an `http` URL, the host is normalised whatever the scheme, so `0x7f.1` is `127.0.0.1`.
    let parsed =
        Url::parse(&format!("http://{}", address.text)).ok().filter(|_| address.gap.is_none());
    let host = match parsed.as_ref().and_then(Url::host_str) {
        Some(host) => host.to_owned(),
        None => address.text.split(':').next()?.to_lowercase(),
    };
    Some(host.trim_end_matches('.').to_owned()).filter(|host| !host.is_empty())
}
