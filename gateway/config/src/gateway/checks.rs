//! `[checks.NAME]`: a service of the operator's, which is asked about calls and results.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use serde_json::Value;
use toolgate_core::CheckPoint;
use toolgate_policy::{Action, CHECK_PREFIX, Principal, Rule, ToolFacts};

use crate::endpoint::{Headers, read_headers};
use crate::policies::scope::MatcherKeys;
use crate::policies::terms::TermsKeys;
use crate::policies::{RuleMode, as_written};
use crate::reader::types::{Choice, Deferred, NonEmptyList, OneOf, Time, Word};
use crate::reader::{Flatten, Keys, Required, keys};
use crate::{HttpEndpoint, NAME_RULE, PolicyOrigin, SigningSecret, is_valid_name};

/// Where AuthZEN has a decision point take its requests, unless it says otherwise.
const EVALUATION_PATH: &str = "/access/v1/evaluation";
const ONLY_FOR_AUTHZEN: &str = r#"goes only with `protocol = "authzen"`"#;

keys! {
    /// A service that is asked about calls and results.
    pub struct CheckKeys<'a> {
        /// Where it takes a POST.
        url: Required<Uri>,
        matchers: Flatten<MatcherKeys<'a>>,
        /// What it is shown. By default ["call"].
        on: NonEmptyList<OneOf<CheckPoint>>,
        /// The form of requests and answers.
        protocol: OneOf<Protocol> = Protocol::Toolgate,
        /// How long it has to answer.
        timeout: Time<1, 1> = Duration::from_secs(5),
        /// Go on without a verdict when it gives none.
        fail_open: bool = false,
        /// In audit mode its verdicts are recorded and not enforced.
        mode: OneOf<RuleMode> = RuleMode::Enforce,
        /// Signs each request, as Standard Webhooks specifies.
        secret: SigningSecret,
        /// Sent with every request.
        headers: Headers,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
        terms: Flatten<TermsKeys<'a>>,
        /// For AuthZEN, the type of the subject.
        subject_type: Word = "user".into(),
        /// For AuthZEN, the subject's property that holds the caller's groups.
        groups_property: Word = "groups".into(),
        /// For AuthZEN, the type of the resource.
        resource_type: Word = "tool".into(),
        /// For AuthZEN, the name of the action. By default the method, such as "tools/call".
        action_name: Word,
    }
}

#[derive(Debug)]
pub struct Check {
    pub name: String,
    pub endpoint: HttpEndpoint,
    pub secret: Option<SigningSecret>,
    /// `None` for toolgate's own form.
    pub authzen: Option<AuthzenNames>,
    pub timeout: Duration,
    pub fails_open: bool,
    /// The calls that it sees, its mode, and who answers when it asks. Its id is `check:NAME`.
    pub rule: Rule,
    pub origin: PolicyOrigin,
    /// Its table as it was written, for the record of changes. It has nothing that may be secret.
    pub written: Value,
    points: Vec<CheckPoint>,
}

/// What a decision point's own policies call things.
#[derive(Debug)]
pub struct AuthzenNames {
    pub subject_type: String,
    pub groups_property: String,
    pub resource_type: String,
    pub action: Option<String>,
}

impl Check {
    /// Whether it is shown this caller's calls of `tool`, or their results.
    pub fn sees(&self, point: CheckPoint, tool: &ToolFacts, caller: &Principal) -> bool {
        self.points.contains(&point)
            && self.rule.scope.tool_mismatch(tool).is_none()
            && self.rule.scope.caller_mismatch(caller).is_none()
    }
}

/// In order of name, which is the order in which they are asked.
pub fn read_checks<'a>(entries: Option<Vec<Deferred<'a, CheckKeys<'a>>>>) -> Vec<Arc<Check>> {
    let mut checks = Vec::from_iter(entries.iter().flatten().filter_map(read_check).map(Arc::new));
    checks.sort_by(|a, b| a.name.cmp(&b.name));
    checks
}

fn read_check<'a>(entry: &Deferred<'a, CheckKeys<'a>>) -> Option<Check> {
    let name = entry.field.key;
    if !is_valid_name(name) {
        entry.field.report_key(format!("`{name}` cannot name a check"), NAME_RULE);
    }
    let keys = entry.read()?;
    let url = keys.url.read();
    let mut origin = PolicyOrigin::new(keys.table.place(), &keys.table);
    let rule = Rule {
        id: format!("{CHECK_PREFIX}{name}"),
        scope: keys.matchers.read(&mut origin),
        uris: None,
        when: None,
        action: Action::Ask,
        reason: None,
        terms: keys.terms.read(true),
        is_audit: keys.mode.read() == RuleMode::Audit,
    };
    let points = keys.on.read().unwrap_or_else(|| vec![CheckPoint::Call]);
    let authzen = read_authzen(&keys);
    let timeout = keys.timeout.read();
    let fails_open = keys.fail_open.read();
    let secret = keys.secret.read();
    let is_reserved = |name: &str| name.starts_with("webhook-") || name == "x-request-id";
    let headers = read_headers(keys.headers.read(), is_reserved);
    let ca_file = keys.ca_file.read();
    keys.check_keys();
    let url = if authzen.is_some() { evaluation_url(url?) } else { url? };
    Some(Check {
        name: name.to_owned(),
        written: without_secrets(as_written(entry.field.value())),
        endpoint: HttpEndpoint { url, headers, ca_file },
        secret,
        authzen,
        timeout,
        fails_open,
        rule,
        origin,
        points,
    })
}

/// Of a URL, only the part before the path is kept. Variables are not expanded here.
fn without_secrets(mut table: Value) -> Value {
    if let Some(members) = table.as_object_mut() {
        members.retain(|key, _| !matches!(key.as_str(), "secret" | "headers"));
        if let Some(Value::String(url)) = members.get_mut("url") {
            let end = url.match_indices(['/', '?']).nth(2).map_or(url.len(), |(index, _)| index);
            url.truncate(end);
        }
    }
    table
}

fn read_authzen(keys: &CheckKeys<'_>) -> Option<AuthzenNames> {
    let is_authzen = keys.protocol.read() == Protocol::Authzen;
    let help = "add that, or remove this";
    let names = AuthzenNames {
        subject_type: keys.subject_type.only_if(is_authzen, ONLY_FOR_AUTHZEN, help).read(),
        groups_property: keys.groups_property.only_if(is_authzen, ONLY_FOR_AUTHZEN, help).read(),
        resource_type: keys.resource_type.only_if(is_authzen, ONLY_FOR_AUTHZEN, help).read(),
        action: keys.action_name.only_if(is_authzen, ONLY_FOR_AUTHZEN, help).read(),
    };
    is_authzen.then_some(names)
}

/// A URL without a path is the decision point's own, and any other is its endpoint's.
fn evaluation_url(url: Uri) -> Uri {
    if url.path_and_query().is_some_and(|path| path != "/") {
        return url;
    }
    let mut parts = url.clone().into_parts();
    parts.path_and_query = Some(http::uri::PathAndQuery::from_static(EVALUATION_PATH));
    Uri::from_parts(parts).unwrap_or(url)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Toolgate,
    Authzen,
}

impl Choice for Protocol {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("toolgate", Self::Toolgate), ("authzen", Self::Authzen)]
    }
}

impl Choice for CheckPoint {
    fn choices() -> Vec<(&'static str, Self)> {
        [Self::Call, Self::Result].map(|point| (point.as_str(), point)).into()
    }
}
