//! Makes the URIs in a result lead back to the namespace that it came from.

use toolgate_catalog::Tool;
use toolgate_wire::Method;
use toolgate_wire::json::{Object, as_str, each_child, pointer, quote, splice};

use crate::path::Call;

/// `None` if none has to change.
pub fn redirected(call: &Call<'_>, tool: &Tool, result: &str) -> Option<String> {
    let detail = &call.entry.detail;
    // A fallback's result, and a replayed one, have been through here.
    if call.endpoint.namespace.is_some()
        || detail.answered_by.is_some()
        || detail.replay_of.is_some()
    {
        return None;
    }
    memchr::memmem::find(result.as_bytes(), b"\"resource")?;
    let snapshot = call.engine.snapshot();
    let namespace = snapshot.config.index_of(&tool.policy.tool.namespace)?;
    let (requested, mut edits) = (requested_uri(call), Vec::new());
    let renamed = |block| {
        let block = Object::parse_valid(block).ok()?;
        let written = match &*block.string("type")? {
            "resource_link" => block.get("uri")?,
            "resource" => pointer(block.get("resource")?, "/uri")?,
            _ => return None,
        };
        let own = as_str(written)?;
        let new = match requested.as_deref() {
            Some(requested) if requested == own => {
                Some(call.params.name.clone()).filter(|name| name != requested)
            }
            _ => snapshot.catalog.resources.renamed_link(namespace, &own),
        };
        Some((written, quote(&new?)))
    };
    each_child(pointer(result, "/content")?, |_, block| edits.extend(renamed(block)));
    splice(result, edits)
}

/// Of a read, as the upstream knows it.
pub fn requested_uri(call: &Call<'_>) -> Option<String> {
    let arguments =
        call.arguments.as_deref().filter(|_| call.params.method == Method::ReadResource)?;
    as_str(pointer(arguments, "/uri")?).map(Into::into)
}
