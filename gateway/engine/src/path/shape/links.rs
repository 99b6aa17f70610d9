//! Makes the URIs in a result lead back to the namespace that it came from.

use toolgate_catalog::Catalog;
use toolgate_wire::Method;
use toolgate_wire::json::{Object, as_str, each_child, pointer, quote, splice};

use crate::call::Call;
use crate::path::validate::Outbound;

pub struct Links {
    /// Set for a read, whose own URI goes back to the caller as the caller wrote it.
    requested: Option<RequestedUri>,
}

struct RequestedUri {
    of_upstream: String,
    of_caller: String,
}

impl Links {
    /// `None` at a namespace's own endpoint, where URIs need no namespace in them.
    pub fn for_call(call: &Call<'_>, outbound: &Outbound) -> Option<Self> {
        if call.endpoint.namespace.is_some() {
            return None;
        }
        let requested = requested_uri(outbound)
            .map(|of_upstream| RequestedUri { of_upstream, of_caller: call.name.clone() });
        Some(Self { requested })
    }

    /// `None` if no URI in `result` has to change.
    pub fn rewrite(&self, result: &str, catalog: &Catalog, namespace: usize) -> Option<String> {
        memchr::memmem::find(result.as_bytes(), b"\"resource")?;
        let edit = |block| {
            let written = uri_in(block)?;
            let new = self.for_caller(&as_str(written)?, catalog, namespace)?;
            Some((written, quote(&new)))
        };
        let mut edits = Vec::new();
        each_child(pointer(result, "/content")?, |_, block| edits.extend(edit(block)));
        splice(result, edits)
    }

    /// `None` if the caller knows `uri` as it is.
    fn for_caller(&self, uri: &str, catalog: &Catalog, namespace: usize) -> Option<String> {
        match &self.requested {
            Some(requested) if requested.of_upstream == uri => {
                (requested.of_caller != uri).then(|| requested.of_caller.clone())
            }
            _ => catalog.resources.renamed_link(namespace, uri),
        }
    }
}

/// The JSON string that holds the URI of a link or an embedded resource.
fn uri_in(block: &str) -> Option<&str> {
    let block = Object::parse_valid(block).ok()?;
    match &*block.string("type")? {
        "resource_link" => block.get("uri"),
        "resource" => pointer(block.get("resource")?, "/uri"),
        _ => None,
    }
}

/// The URI of a read, as the upstream knows it.
pub fn requested_uri(outbound: &Outbound) -> Option<String> {
    if outbound.tool().method != Method::ReadResource {
        return None;
    }
    as_str(pointer(outbound.arguments()?, "/uri")?).map(Into::into)
}
