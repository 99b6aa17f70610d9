//! `[openapi]`: a service, and the description that its tools are made from.

mod credentials;
mod filter;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub use credentials::Credential;
pub use filter::{Operation, OperationFilter};
use http::{HeaderMap, HeaderName, Uri};

use toolgate_core::is_credential_name;

use crate::endpoint::{read_headers, read_url};
use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::table::Table;
use crate::{Gateway, OAuth, PerPrincipal};

#[derive(PartialEq, Eq)]
pub struct OpenApi {
    pub spec: Spec,
    /// The folder that references may lead into, in place of the description's own.
    pub root: Option<PathBuf>,
    /// In place of all the description's servers.
    pub base_url: Option<Uri>,
    pub server_variables: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub query: BTreeMap<String, String>,
    pub ca_file: Option<PathBuf>,
    /// By the name of a security scheme.
    pub auth: BTreeMap<String, Credential>,
    /// Empty for all.
    pub include: Vec<OperationFilter>,
    pub exclude: Vec<OperationFilter>,
    pub idempotency_header: Option<HeaderName>,
    /// The service honours that header.
    pub retry_keyed: bool,
    pub required_marking: Marking,
    pub max_message_bytes: usize,
    pub principals: PerPrincipal,
    pub exchange: Option<Arc<OAuth>>,
}

// It holds credentials.
impl fmt::Debug for OpenApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OpenApi(..)")
    }
}

#[derive(PartialEq, Eq)]
pub enum Spec {
    File(PathBuf),
    Url(Uri),
}

/// Where `x-agentkit` stands, from the furthest from an operation to the nearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Marking {
    Nowhere,
    Document,
    Operation,
}

impl OpenApi {
    pub(crate) fn read(mut table: Table<'_>, gateway: &Gateway) -> Option<Self> {
        let spec = table.require("spec").and_then(read_spec);
        let base_url = table.take("base_url").and_then(read_url);
        let root = table.take("root").and_then(Field::path);
        let server_variables = entries(table.take("server_variables"), Field::word);
        let headers = table.take("headers").and_then(Field::table);
        let query = entries(table.take("query"), query_value);
        let ca_file = table.take("ca_file").and_then(Field::path);
        let auth = entries(table.take("auth"), Credential::read);
        let [include, exclude] = ["include", "exclude"]
            .map(|key| table.take(key).map(OperationFilter::list).unwrap_or_default());
        let idempotency_key = table.take("idempotency_key");
        let idempotency_header = idempotency_key.and_then(read_idempotency_header);
        let retry_keyed = table.take("retry_keyed").and_then(|field| match field.boolean()? {
            true if idempotency_header.is_none() => {
                field.reject("goes only with `idempotency_key`", "add that, or remove this")
            }
            retries => Some(retries),
        });
        let required_marking = table.take("require_agentkit").and_then(read_marking);
        let max_message_bytes = table.take("max_message").and_then(Field::size);
        let principals = PerPrincipal::read(table.take("principals"), false, gateway);
        let exchange = table
            .take("exchange")
            .and_then(Field::table)
            .map(|own| Arc::new(OAuth::read_exchange(own, gateway)));
        table.misplaced(&["url"], "the description is `spec`, and the service is `base_url`");
        table.finish(TOP_KEYS);
        Some(Self {
            headers: headers.map(|table| read_headers(&table, |_| false)).unwrap_or_default(),
            spec: spec?,
            principals,
            exchange,
            root,
            base_url,
            server_variables,
            query,
            ca_file,
            auth,
            include,
            exclude,
            idempotency_header,
            retry_keyed: retry_keyed.unwrap_or_default(),
            required_marking: required_marking.unwrap_or(Marking::Nowhere),
            max_message_bytes: max_message_bytes.unwrap_or(64 << 20),
        })
    }
}

fn entries<'a, T>(
    table: Option<Field<'a>>,
    read: impl Fn(Field<'a>) -> Option<T>,
) -> BTreeMap<String, T> {
    let fields = table.and_then(Field::table).into_iter().flat_map(|table| table.fields());
    fields.filter_map(|field| Some((field.key.trim().to_owned(), read(field)?))).collect()
}

fn read_spec(field: Field<'_>) -> Option<Spec> {
    if field.word()?.contains("://") {
        read_url(field).map(Spec::Url)
    } else {
        field.path().map(Spec::File)
    }
}

fn query_value(field: Field<'_>) -> Option<String> {
    let expanded = field.expanded()?;
    let value = expanded.text.trim();
    if is_credential_name(field.key) || !expanded.inserted.is_empty() {
        credentials::keep_secret(field, value);
    }
    Some(value.to_owned())
}

fn read_idempotency_header(field: Field<'_>) -> Option<HeaderName> {
    if !field.value().is_str() {
        return field.boolean()?.then_some(HeaderName::from_static("idempotency-key"));
    }
    let name = HeaderName::try_from(field.word()?).ok();
    name.or_else(|| field.reject("cannot name a header", "write `true`, or the header's name"))
}

fn read_marking(field: Field<'_>) -> Option<Marking> {
    if field.value().is_str() {
        return field.one_of(&[Marking::Operation], |_| "operation");
    }
    field.boolean()?.then_some(Marking::Document)
}
