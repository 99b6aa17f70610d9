//! A configuration as the separate things whose changes are recorded. No value is a secret.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use toolgate_config::{Account, Config, LOCAL_PRINCIPAL, Role};
use toolgate_core::{Digest, Provider};
use toolgate_policy::Patterns;
use toolgate_wire::digest::sha256_hex;

use crate::keys::id_of;

/// Each thing's value by its name, which is `KIND:NAME`. A value is an object.
pub type Subjects = BTreeMap<String, Value>;

/// The principals, their keys, the roles of groups, and the identity provider.
pub fn of_access(config: &Config) -> Subjects {
    let gateway = &config.gateway;
    let mut subjects = Subjects::new();
    for account in gateway.principals.accounts() {
        subjects.extend(of_account(account));
    }
    for (group, role) in &gateway.admin.roles {
        subjects.insert(format!("role:{group}"), json!({ "role": role.as_str() }));
    }
    let admin = object([
        ("audience", json!(gateway.admin.audience)),
        ("teams", json!(gateway.admin.teams.as_ref().map(as_written))),
        ("all_teams", sorted(&gateway.admin.all_teams)),
    ]);
    if admin != json!({}) {
        subjects.insert("admin:".into(), admin);
    }
    if let Some(provider) = &gateway.principals.provider {
        subjects.insert("provider:".into(), of_provider(config, provider));
    }
    subjects
}

/// The principal, and each of its keys that could be read.
fn of_account(account: &Account) -> Subjects {
    let name = &account.principal.name;
    let mut principal = object([
        ("groups", sorted(&account.principal.groups)),
        ("role", json!(account.role.map(Role::as_str))),
    ]);
    // An empty list confines a principal to no contract at all.
    if let (Some(members), Some(agents)) = (principal.as_object_mut(), &account.agents) {
        members.insert("agents".into(), sorted(agents));
    }
    let mut subjects = Subjects::new();
    // Every gateway has `local`.
    if name != LOCAL_PRINCIPAL || principal != json!({}) {
        subjects.insert(principal_subject(name), principal);
    }
    for (keys, opens) in [(&account.keys, "tools"), (&account.admin_keys, "admin")] {
        for key in keys {
            let value = json!({ "principal": name, "key_id": id_of(key), "for": opens });
            subjects.insert(key_subject(key), value);
        }
    }
    subjects
}

pub fn principal_subject(name: &str) -> String {
    format!("principal:{name}")
}

pub fn key_subject(key: &Digest) -> String {
    subject_of_digest(&key.hex())
}

/// A key's id is short enough for someone to make another key that has it, so it will not do.
pub fn subject_of_digest(hex: &str) -> String {
    format!("key:{}", sha256_hex(hex.as_bytes()))
}

fn of_provider(config: &Config, provider: &Provider) -> Value {
    let sign_on = config.gateway.sign_on.as_ref();
    // The rest of a URL can hold a credential, and the rest of a path differs among replicas.
    let jwks_url = (provider.jwks_url.as_ref())
        .map(|url| format!("{}{}", url.origin().ascii_serialization(), url.path()));
    let ca_file = provider.ca_file.as_ref().and_then(|file| file.file_name()?.to_str());
    object([
        ("issuer", json!(provider.issuer)),
        ("audience", sorted(&provider.audiences)),
        ("algorithms", sorted(&provider.algorithms)),
        ("jwks_url", json!(jwks_url)),
        ("principal_claim", json!(provider.principal_claim)),
        ("groups_claim", json!(provider.groups_claim)),
        ("groups_optional", json!(provider.groups_optional)),
        ("scopes", sorted(&provider.scopes)),
        ("app_roles", sorted(&provider.app_roles)),
        ("accept_id_tokens", json!(provider.accepts_id_tokens)),
        ("ca_file", json!(ca_file)),
        ("allow_hosts", sorted(&provider.allow_hosts)),
        ("client_id", json!(sign_on.map(|own| &own.client_id))),
        ("authorization_server", json!(sign_on.map(|own| own.is_authorization_server))),
    ])
}

/// The rules, limits, budgets, redactions and checks, as they were written.
pub fn of_policy(config: &Config) -> Subjects {
    let subject = |(kind, table): &(&str, Value)| {
        let mut members = table.as_object()?.clone();
        let id = members.remove("id")?;
        let table = Value::from(members);
        // A redaction's pattern is often the very thing that is to be hidden.
        let value = match *kind {
            "redact" => json!({ "sha256": sha256_hex(table.to_string().as_bytes()) }),
            _ => table,
        };
        Some((format!("{kind}:{}", id.as_str()?.trim()), value))
    };
    let checks = config.gateway.checks.iter();
    let checks = checks.map(|check| (check.rule.id.clone(), check.written.clone()));
    config.policies.written.iter().filter_map(subject).chain(checks).collect()
}

/// Patterns serialise as two lists: the globs, and the exceptions.
fn as_written(patterns: &Patterns) -> Value {
    let lists = json!(patterns);
    let list = |index: usize| {
        let globs = lists.get(index).and_then(Value::as_array).into_iter().flatten();
        globs.filter_map(Value::as_str)
    };
    sorted(list(0).map(str::to_owned).chain(list(1).map(|glob| format!("!{glob}"))))
}

/// The order of a list means nothing, so a change of it is none.
fn sorted<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> Value {
    let mut words = Vec::from_iter(words.into_iter().map(|word| word.as_ref().to_owned()));
    words.sort_unstable();
    words.dedup();
    words.into()
}

/// An object without the members that are not set.
fn object<const N: usize>(members: [(&str, Value); N]) -> Value {
    members.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])).collect()
}
