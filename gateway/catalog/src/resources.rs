//! Which namespace a URI belongs to. A URI stays as it is unless that could lead to another
//! namespace, and then it is qualified: `toolgate://NAMESPACE/URI`, which is always readable.

use std::collections::HashMap;
use std::sync::Arc;

use toolgate_wire::json::Object;

use crate::Listing;

const QUALIFIED: &str = "toolgate://";
/// Hosts know an MCP App by its scheme, so it keeps that.
const APP: &str = "ui://";
const QUALIFIED_APP: &str = "ui://toolgate.";

/// A resource or a template, as its upstream lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ListedResource {
    pub uri: String,
    pub json: String,
}

/// The resources and templates of one upstream, each in order of URI.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ResourceListing {
    pub resources: Vec<ListedResource>,
    pub templates: Vec<ListedResource>,
}

impl ResourceListing {
    pub(crate) fn new(resources: Vec<String>, templates: Vec<String>) -> Self {
        let read = |all: Vec<String>, key| {
            let listed = |json: String| {
                let members =
                    Object::parse(&json).ok().filter(|members| members.string("name").is_some())?;
                Some(ListedResource { uri: members.string(key)?.into_owned(), json: json.clone() })
            };
            let mut all = Vec::from_iter(all.into_iter().filter_map(listed));
            all.sort_by(|a, b| a.uri.cmp(&b.uri));
            all.dedup_by(|a, b| a.uri == b.uri);
            all
        };
        Self { resources: read(resources, "uri"), templates: read(templates, "uriTemplate") }
    }

    fn claims(&self, uri: &str) -> bool {
        self.resources.binary_search_by(|listed| listed.uri.as_str().cmp(uri)).is_ok()
            || self.templates.iter().any(|template| uri.starts_with(stem(&template.uri)))
    }

    /// Whether it claims any URI that begins with `start`.
    fn claims_under(&self, start: &str) -> bool {
        let next = self.resources.partition_point(|listed| listed.uri.as_str() < start);
        self.resources.get(next).is_some_and(|listed| listed.uri.starts_with(start))
            || self
                .templates
                .iter()
                .map(|template| stem(&template.uri))
                .any(|other| other.starts_with(start) || start.starts_with(other))
    }
}

/// What all of a template's URIs begin with.
fn stem(template: &str) -> &str {
    template.split('{').next().unwrap_or_default()
}

/// Routes URIs to namespaces. A namespace is an index into those that the catalog was built from.
#[derive(Debug, Default)]
pub struct Resources {
    names: Vec<String>,
    listings: Vec<(usize, Arc<Listing>)>,
    /// The MCP Apps of pinned tools, which their servers need not list.
    apps: HashMap<String, Vec<usize>>,
}

impl Resources {
    pub(crate) fn new(names: Vec<String>) -> Self {
        Self { names, ..Self::default() }
    }

    pub(crate) fn add_listing(&mut self, namespace: usize, listing: &Arc<Listing>) {
        if listing.resources.is_some() {
            self.listings.push((namespace, Arc::clone(listing)));
        }
    }

    pub(crate) fn add_app(&mut self, namespace: usize, uri: &str) {
        self.apps.entry(uri.to_owned()).or_default().push(namespace);
    }

    /// The listing of each namespace that has resources.
    pub fn by_namespace(&self) -> impl Iterator<Item = (usize, &ResourceListing)> + Clone {
        self.listings
            .iter()
            .filter_map(|(namespace, listing)| Some((*namespace, listing.resources.as_ref()?)))
    }

    pub fn is_app(&self, namespace: usize, uri: &str) -> bool {
        uri.starts_with(APP) && self.apps.get(uri).is_some_and(|owners| owners.contains(&namespace))
    }

    fn claimants<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = usize> + 'a {
        let listing = self
            .by_namespace()
            .filter(move |(_, resources)| resources.claims(uri))
            .map(|(namespace, _)| namespace);
        listing.chain(self.apps.get(uri).into_iter().flatten().copied())
    }

    /// The namespace of a client's URI, and the upstream's own URI. A URI that no namespace claims
    /// is routed only if just one has resources.
    pub fn route(&self, uri: &str) -> Option<(usize, String)> {
        if let Some(found) = self.unqualified(uri) {
            return Some(found);
        }
        let mut candidates = Vec::from_iter(self.claimants(uri));
        if candidates.is_empty() {
            candidates.extend(self.by_namespace().map(|(namespace, _)| namespace));
        }
        let first = *candidates.first()?;
        candidates.iter().all(|namespace| *namespace == first).then(|| (first, uri.to_owned()))
    }

    /// The qualified URI that clients must use, if `uri` could lead to another namespace.
    pub fn renamed(&self, namespace: usize, uri: &str) -> Option<String> {
        let is_contested =
            self.unqualified(uri).is_some() || self.claimants(uri).any(|other| other != namespace);
        is_contested.then(|| self.qualified(namespace, uri))
    }

    /// Like [`renamed`](Self::renamed), for a link in a result, which must lead back to its
    /// namespace even if that does not list it. A client fetches a web address by itself.
    pub fn renamed_link(&self, namespace: usize, uri: &str) -> Option<String> {
        let is_readable = self.by_namespace().any(|(own, _)| own == namespace)
            && !uri.starts_with("https://")
            && !uri.starts_with("http://");
        self.renamed(namespace, uri).or_else(|| {
            (is_readable && self.route(uri).is_none()).then(|| self.qualified(namespace, uri))
        })
    }

    pub fn renamed_template(&self, namespace: usize, template: &str) -> Option<String> {
        let is_contested = self
            .by_namespace()
            .any(|(other, resources)| other != namespace && resources.claims_under(stem(template)));
        is_contested
            .then(|| self.qualified(namespace, template))
            .or_else(|| self.renamed(namespace, template))
    }

    fn qualified(&self, namespace: usize, uri: &str) -> String {
        let name = self.names.get(namespace).map_or("", String::as_str);
        match uri.strip_prefix(APP) {
            Some(rest) => format!("{QUALIFIED_APP}{name}/{rest}"),
            None => format!("{QUALIFIED}{name}/{uri}"),
        }
    }

    fn unqualified(&self, uri: &str) -> Option<(usize, String)> {
        let (scheme, rest) = uri
            .strip_prefix(QUALIFIED_APP)
            .map(|rest| (APP, rest))
            .or(uri.strip_prefix(QUALIFIED).map(|rest| ("", rest)))?;
        let (name, own) = rest.split_once('/')?;
        Some((self.names.iter().position(|known| known == name)?, format!("{scheme}{own}")))
    }
}
