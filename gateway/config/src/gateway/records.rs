//! What is kept of calls: `capture`, `[artifacts]` and `[ledger]`.

use std::path::PathBuf;
use std::time::Duration;

use http::Uri;

use crate::endpoint::{Headers, read_headers};
use crate::reader::types::{Choice, Size, Time};
use crate::reader::{Keys, defaults, keys};
use crate::{Diagnostic, HttpEndpoint, SigningSecret};

/// An hour, so that `"6m"` for six months is an error and does not empty the ledger.
const MIN_RETENTION_MS: u64 = 3_600_000;

keys! {
    /// Whole results that are kept on disk.
    pub struct ArtifactKeys<'a> {
        /// How long each result is kept.
        lifetime: Time<1, 3650> = Duration::from_secs(24 * 3600),
        /// How much the results may take in all.
        quota: Size<1024> = 1 << 30,
    }
}

keys! {
    /// The record of calls.
    pub struct LedgerKeys<'a> {
        /// How long an entry is kept, such as "90d". Without it, for ever.
        retention: Time<MIN_RETENTION_MS, 36_500>,
        /// A PEM file with the private Ed25519 key that signs heads and exports.
        signing_key: PathBuf,
        /// Where signed heads are published, and how often.
        heads: HeadKeys<'a>,
    }
}

keys! {
    /// Where signed heads are published, and how often.
    pub struct HeadKeys<'a> {
        /// The time between two heads.
        every: Time<1000, 31> = Duration::from_secs(3600),
        /// A file that each head is appended to.
        file: PathBuf,
        /// A URL that each head is posted to.
        url: Uri,
        /// Signs each post, as Standard Webhooks specifies.
        secret: SigningSecret,
        /// Headers to send with each post.
        headers: Headers,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
    }
}

/// How the ledger is vouched for to others.
#[derive(Debug, Clone, Default)]
pub struct LedgerSigning {
    /// The key is not read with the configuration, as most commands need no access to it.
    pub key_file: Option<PathBuf>,
    pub heads: Option<HeadSchedule>,
}

#[derive(Debug, Clone)]
pub struct HeadSchedule {
    pub every: Duration,
    pub file: Option<PathBuf>,
    pub endpoint: Option<HttpEndpoint>,
    pub secret: Option<SigningSecret>,
}

/// How much of a call's data is recorded, from the least to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Capture {
    None,
    #[default]
    Arguments,
    Full,
}

impl Choice for Capture {
    fn choices() -> Vec<(&'static str, Self)> {
        vec![("none", Self::None), ("arguments", Self::Arguments), ("full", Self::Full)]
    }
}

#[derive(Debug, Clone, Copy)]
pub struct ArtifactSettings {
    pub lifetime: Duration,
    /// The bytes that all artifacts may take together.
    pub quota: usize,
}

impl Default for ArtifactSettings {
    fn default() -> Self {
        defaults(|table| Self::read(table.keys()))
    }
}

impl ArtifactSettings {
    pub(crate) fn read(keys: ArtifactKeys<'_>) -> Self {
        let settings = Self { lifetime: keys.lifetime.read(), quota: keys.quota.read() };
        keys.check_keys();
        settings
    }
}

/// The retention, and the signing.
pub(crate) fn read_ledger(keys: LedgerKeys<'_>) -> (Option<Duration>, LedgerSigning) {
    let retention = keys.retention.read();
    let key_file = keys.signing_key.read();
    if let Some(file) = &key_file {
        keys.table.reader.keep_secret_file(file.clone());
    }
    if !keys.signing_key.is_given() {
        let help = "name a file with that, and make it with `toolgate ledger key --new`";
        keys.heads.report("needs `signing_key` in `[ledger]`", help);
    }
    let heads = keys.heads.read().map(HeadSchedule::read);
    keys.check_keys();
    (retention, LedgerSigning { key_file, heads })
}

impl HeadSchedule {
    fn read(keys: HeadKeys<'_>) -> Self {
        if !keys.url.is_given() {
            let dependents = [keys.secret.field(), keys.headers.field(), keys.ca_file.field()];
            for field in dependents.into_iter().flatten() {
                field.report("goes only with `url`", "add that, or remove this");
            }
        }
        if !keys.url.is_given() && !keys.file.is_given() {
            let problem = Diagnostic::error("`[ledger.heads]` has nowhere to publish");
            keys.table.report(problem.help("add `file`, `url` or both"));
        }
        let headers = read_headers(keys.headers.read(), |name| name.starts_with("webhook-"));
        let ca_file = keys.ca_file.read();
        let schedule = Self {
            every: keys.every.read(),
            file: keys.file.read(),
            endpoint: keys.url.read().map(|url| HttpEndpoint { url, headers, ca_file }),
            secret: keys.secret.read(),
        };
        keys.check_keys();
        schedule
    }
}
