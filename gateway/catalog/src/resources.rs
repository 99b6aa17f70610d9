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
#[derive(Debug, PartialEq, Eq)]
pub struct Listed {
    pub uri: String,
    pub json: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shelf {
    pub resources: Vec<Listed>,
    pub templates: Vec<Listed>,
}

impl Shelf {
    pub(crate) fn new(resources: Vec<String>, templates: Vec<String>) -> Self {
        let read = |all: Vec<String>, key| {
            let listed = |json: String| {
                let members =
                    Object::parse(&json).ok().filter(|members| members.string("name").is_some())?;
                Some(Listed { uri: members.string(key)?.into_owned(), json: json.clone() })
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

    /// Whether it claims any URI that begins so.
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

/// Namespaces are indexes into those that the catalog was built from.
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
        self.listings.extend(listing.shelf.is_some().then(|| (namespace, Arc::clone(listing))));
    }

    pub(crate) fn add_app(&mut self, namespace: usize, uri: &str) {
        self.apps.entry(uri.to_owned()).or_default().push(namespace);
    }

    pub fn shelves(&self) -> impl Iterator<Item = (usize, &Shelf)> + Clone {
        self.listings
            .iter()
            .filter_map(|(namespace, listing)| Some((*namespace, listing.shelf.as_ref()?)))
    }

    pub fn is_app(&self, namespace: usize, uri: &str) -> bool {
        uri.starts_with(APP) && self.apps.get(uri).is_some_and(|owners| owners.contains(&namespace))
    }

    fn claimants<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = usize> + 'a {
        let listing = self
            .shelves()
            .filter(move |(_, shelf)| shelf.claims(uri))
            .map(|(namespace, _)| namespace);
        listing.chain(self.apps.get(uri).into_iter().flatten().copied())
    }

    /// The namespace of a client's URI, and what the upstream calls it. One that nobody claims can
    /// only be meant for a namespace if no other has resources.
    pub fn route(&self, uri: &str) -> Option<(usize, String)> {
        if let Some(found) = self.unqualified(uri) {
            return Some(found);
        }
        let mut candidates = Vec::from_iter(self.claimants(uri));
        if candidates.is_empty() {
            candidates.extend(self.shelves().map(|(namespace, _)| namespace));
        }
        let first = *candidates.first()?;
        candidates.iter().all(|namespace| *namespace == first).then(|| (first, uri.to_owned()))
    }

    /// What clients must call a namespace's URI, if they cannot call it the same.
    pub fn renamed(&self, namespace: usize, uri: &str) -> Option<String> {
        let is_contested =
            self.unqualified(uri).is_some() || self.claimants(uri).any(|other| other != namespace);
        is_contested.then(|| self.qualified(namespace, uri))
    }

    /// The same for a link, which must also lead back where nobody lists it. A client fetches an
    /// address on the web by itself.
    pub fn renamed_link(&self, namespace: usize, uri: &str) -> Option<String> {
        let is_readable = self.shelves().any(|(own, _)| own == namespace)
            && !uri.starts_with("https://")
            && !uri.starts_with("http://");
        self.renamed(namespace, uri).or_else(|| {
            (is_readable && self.route(uri).is_none()).then(|| self.qualified(namespace, uri))
        })
    }

    pub fn renamed_template(&self, namespace: usize, template: &str) -> Option<String> {
        let is_contested = self
            .shelves()
            .any(|(other, shelf)| other != namespace && shelf.claims_under(stem(template)));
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
