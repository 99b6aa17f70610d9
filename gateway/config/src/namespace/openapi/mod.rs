//! `[openapi]`: a service, and where the description is that its tools are made from.
//!
//! The description is not opened here. The adapter reads it, like any upstream's list of tools.

mod credentials;
mod filter;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub use credentials::Credential;
pub use filter::{Operation, OperationFilter};
use http::{HeaderMap, HeaderName, Uri};
use serde_json::{Value, json};
use toolgate_core::is_credential_name;

use crate::endpoint::{Headers, read_caller_headers, split_headers};
use crate::namespace::delegation::{CredentialsIn, OwnCredentialKeys};
use crate::namespace::top_level_keys;
use crate::oauth::{ExchangeKeys, OpenApiOAuthKeys};
use crate::reader::types::{NonEmptyList, Size, TableOf, Word, string_schema};
use crate::reader::{Field, Key, Keys, Required, ValueType, keys};
use crate::{CallerSettings, Gateway, HttpEndpoint, OAuth, PerPrincipal};

keys! {
    /// An OpenAPI service.
    pub struct OpenApiKeys<'a> {
        /// The service's description: a path or a URL.
        spec: Required<Spec>,
        /// In place of the description's servers, base path included.
        base_url: Uri,
        /// The folder that references may lead into. By default the description's own.
        root: PathBuf,
        /// In place of the defaults of the description's server.
        server_variables: TableOf<Word>,
        /// Sent with every request.
        headers: Headers,
        /// Added to every URL.
        query: TableOf<QueryValue>,
        /// PEM certificates to trust besides the system's.
        ca_file: PathBuf,
        /// Credentials, by the name of a security scheme.
        auth: TableOf<Credential>,
        /// Only these operations: NAME, tag:TAG, method:GET, /PATH or GET /PATH, with globs.
        include: NonEmptyList<OperationFilter>,
        /// Not these operations.
        exclude: NonEmptyList<OperationFilter>,
        /// Send an Idempotency-Key with each write: true, or another header's name.
        idempotency_key: IdempotencyHeader,
        /// The service honours that key, so any write may be retried.
        retry_keyed: bool = false,
        /// Skip operations without x-agentkit. With "operation", the document's does not count.
        require_agentkit: AgentkitLevel,
        /// The largest response that is read.
        max_message: Size = 64 << 20,
        /// Credentials for one principal, or under "*" for all others.
        principals: TableOf<OwnCredentialKeys<'a>>,
        exchange: ExchangeKeys<'a>,
        oauth: OpenApiOAuthKeys<'a>,
    }
}

#[derive(PartialEq, Eq)]
pub struct OpenApi {
    pub spec: Spec,
    /// The folder that references may lead into, in place of the description's own.
    pub root: Option<PathBuf>,
    /// Replaces all the description's servers.
    pub base_url: Option<Uri>,
    pub server_variables: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub query: BTreeMap<String, String>,
    pub ca_file: Option<PathBuf>,
    /// Credentials by the name of a security scheme.
    pub auth: BTreeMap<String, Credential>,
    /// The operations that become tools. Empty for all.
    pub include: Vec<OperationFilter>,
    pub exclude: Vec<OperationFilter>,
    pub idempotency_header: Option<HeaderName>,
    /// The service honours `idempotency_header`, so any write may be retried.
    pub retry_keyed: bool,
    pub required_marking: AgentkitLevel,
    pub max_message_bytes: usize,
    pub principals: PerPrincipal,
    /// From `[openapi.oauth]` or `[openapi.exchange]`.
    pub oauth: Option<Arc<OAuth>>,
}

// Many of the fields can hold credentials.
impl fmt::Debug for OpenApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OpenApi(..)")
    }
}

/// Where an API's description is.
#[derive(PartialEq, Eq)]
pub enum Spec {
    File(PathBuf),
    Url(Uri),
}

/// Where `x-agentkit` stands, from the furthest from an operation to the nearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AgentkitLevel {
    Nowhere,
    Document,
    Operation,
}

impl OpenApi {
    /// The service itself, if `base_url` names it.
    pub fn endpoint(&self) -> Option<HttpEndpoint> {
        let url = self.base_url.clone()?;
        Some(HttpEndpoint { url, headers: HeaderMap::new(), ca_file: self.ca_file.clone() })
    }

    pub(crate) fn read(keys: OpenApiKeys<'_>, gateway: &Gateway) -> Option<Self> {
        let spec = keys.spec.read();
        let base_url = keys.base_url.read();
        let root = keys.root.read();
        let server_variables = read_map(&keys.server_variables);
        let (headers, personal_headers) =
            split_headers(read_caller_headers(keys.headers.read(), |_| false));
        let query = read_map(&keys.query);
        let ca_file = keys.ca_file.read();
        let auth = read_map(&keys.auth);
        let include = keys.include.read().unwrap_or_default();
        let exclude = keys.exclude.read().unwrap_or_default();
        let idempotency_header = keys.idempotency_key.read().flatten();
        let retry_keyed = keys.retry_keyed.read_checked(|retries, field| {
            if retries && idempotency_header.is_none() {
                let problem = "goes only with `idempotency_key`";
                return field.reject(problem, "add that, or remove this");
            }
            Some(retries)
        });
        let required_marking = keys.require_agentkit.read().unwrap_or(AgentkitLevel::Nowhere);
        let max_message_bytes = keys.max_message.read();
        let common = CallerSettings { headers: personal_headers, ..CallerSettings::default() };
        let taken_in = CredentialsIn::Headers(base_url.as_ref());
        let principals =
            PerPrincipal::read(keys.table, &keys.principals, common, taken_in, gateway);
        let exchange = keys.exchange.read().map(|table| OAuth::read_exchange(table, gateway));
        let login = keys.oauth.read().map(OAuth::read_openapi);
        if keys.exchange.is_given() {
            keys.oauth.report("cannot stand beside `exchange`", "keep one");
        }
        keys.key_check()
            .misplaced(&["url"], "the description is `spec`, and the service is `base_url`")
            .below_top_level(top_level_keys())
            .run();
        Some(Self {
            spec: spec?,
            root,
            base_url,
            server_variables,
            headers,
            query,
            ca_file,
            auth,
            include,
            exclude,
            idempotency_header,
            retry_keyed,
            required_marking,
            max_message_bytes,
            principals,
            oauth: exchange.or(login).map(Arc::new),
        })
    }
}

fn read_map<'a, T: ValueType<'a>>(key: &Key<'a, TableOf<T>>) -> BTreeMap<String, T::Value> {
    let entries = key.read().into_iter().flatten();
    entries.filter_map(|entry| Some((entry.field.key.trim().to_owned(), entry.read()?))).collect()
}

impl ValueType<'_> for Spec {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        if field.word()?.contains("://") {
            field.read::<Uri>().map(Self::Url)
        } else {
            field.read::<PathBuf>().map(Self::File)
        }
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A query parameter's value. It is kept secret if it comes from a variable, or if the parameter is
/// named like a credential.
pub struct QueryValue;

impl ValueType<'_> for QueryValue {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let expanded = field.expanded()?;
        let value = expanded.text.trim();
        if is_credential_name(field.key) || !expanded.inserted.is_empty() {
            credentials::keep_secret_in_urls(field, value);
        }
        Some(value.to_owned())
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// A header's name, `true` for `Idempotency-Key`, or `false` for none.
pub struct IdempotencyHeader;

impl ValueType<'_> for IdempotencyHeader {
    type Value = Option<HeaderName>;

    fn read(field: Field<'_>) -> Option<Self::Value> {
        if !field.value().is_str() {
            let is_sent = field.read::<bool>()?;
            return Some(is_sent.then_some(HeaderName::from_static("idempotency-key")));
        }
        match HeaderName::try_from(field.word()?) {
            Ok(name) => Some(Some(name)),
            Err(_) => field.reject("cannot name a header", "write `true`, or the header's name"),
        }
    }

    fn schema() -> Value {
        json!({ "type": ["boolean", "string"] })
    }
}

impl ValueType<'_> for AgentkitLevel {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        if field.value().is_str() {
            return field.keyword("operation").map(|()| Self::Operation);
        }
        Some(if field.read::<bool>()? { Self::Document } else { Self::Nowhere })
    }

    fn schema() -> Value {
        json!({ "enum": [true, false, "operation"] })
    }
}
