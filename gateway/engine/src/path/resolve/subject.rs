//! For a request that calls no tool: from its prompt, URI or task to what stands in for one.
//!
//! The upstream's own names are put into the arguments here, as those are what policy judges.

use std::sync::Arc;

use toolgate_catalog::{Tool, resource_arguments};
use toolgate_core::{Code, Stage};
use toolgate_policy::Location;
use toolgate_wire::Method;
use toolgate_wire::json::{Object, ObjectWriter, quote};

use super::lookup::{Addressee, Lookup};
use crate::call::{Call, Draft, Failure};
use crate::task_id::TaskId;

const AMBIGUOUS_URI: &str =
    "The URI has a `..` step or a control character. Write it without. Nothing was sent.";

/// What a request is about, in its upstream's terms.
struct Subject<'a> {
    /// The prompt, the reader of the resource, or the tool that began the task.
    source: &'a Arc<Tool>,
    arguments: String,
}

pub fn find<'a>(
    lookup: &'a Lookup,
    call: &Call<'_>,
    draft: &mut Draft,
) -> Result<Option<Addressee<'a>>, Failure> {
    let snapshot = &lookup.snapshot;
    let given = Object::parse(call.arguments.as_deref().unwrap_or("{}")).unwrap_or_default();
    let subject = match call.method {
        Method::CallTool | Method::GetPrompt => {
            return Ok(snapshot.catalog.prompt(lookup.only, &call.name).map(Addressee::plain));
        }
        Method::ReadResource if Location::is_ambiguous(&call.name) => {
            return Err(Failure::refused(Stage::Resolve, Code::ArgsInvalid, AMBIGUOUS_URI));
        }
        Method::ReadResource => resource(lookup, &call.name),
        Method::Complete => completion(lookup, &given, &call.name),
        Method::GetTask | Method::UpdateTask | Method::CancelTask => {
            task(lookup, &given, call, draft)
        }
    };
    let Some(Subject { source, arguments }) = subject else { return Ok(None) };
    draft.note_arguments(call, &arguments);
    // A resource's reader is the stand-in itself, which is checked like any tool.
    if call.method != Method::ReadResource {
        lookup.pass.check_visible(draft, &source.policy)?;
    }
    Ok(snapshot.method(source.namespace, call.method).map(|tool| Addressee {
        tool,
        task_tool: call.method.is_task_method().then_some(source),
        translated: Some(arguments),
    }))
}

fn resource<'a>(lookup: &'a Lookup, uri: &str) -> Option<Subject<'a>> {
    let (source, own_uri) = lookup.snapshot.reader(lookup.only, uri)?;
    Some(Subject { source, arguments: resource_arguments(&own_uri).to_string() })
}

/// The `ref` is written anew, so that it holds nothing that was not judged.
fn completion<'a>(lookup: &'a Lookup, given: &Object<'_>, name: &str) -> Option<Subject<'a>> {
    let kind = given.object("ref")?.string("type")?;
    let mut reference = ObjectWriter::default();
    reference.string("type", &kind);
    let source = match &*kind {
        "ref/prompt" => {
            let prompt = lookup.snapshot.catalog.prompt(lookup.only, name)?;
            reference.string("name", prompt.upstream_name());
            prompt
        }
        "ref/resource" => {
            let (reader, own_uri) = lookup.snapshot.reader(lookup.only, name)?;
            if reader.policy.denies_uri(&lookup.pass.principal, &own_uri) {
                return None;
            }
            reference.string("uri", &own_uri);
            reader
        }
        _ => return None,
    };
    Some(Subject { source, arguments: given.replacing("ref", &reference.finish()) })
}

fn task<'a>(
    lookup: &'a Lookup,
    given: &Object<'_>,
    call: &Call<'_>,
    draft: &mut Draft,
) -> Option<Subject<'a>> {
    let task = TaskId::open(&call.name, call.store().seal(), call.principal())?;
    let source = lookup.snapshot.catalog.canonical(&task.tool)?;
    draft.entry.detail.task_of = Some(task.call);
    Some(Subject { source, arguments: given.replacing("taskId", &quote(&task.id)) })
}
