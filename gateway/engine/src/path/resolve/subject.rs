//! For a request that calls no tool: from its prompt, URI or task to what stands in for one.

use std::sync::Arc;

use toolgate_catalog::{Tool, resource_arguments};
use toolgate_policy::Location;
use toolgate_wire::Method;
use toolgate_wire::json::{Object, ObjectWriter, quote};

use super::{Look, Outages};
use crate::failure::{Code, Ends, Failure, Stage};
use crate::path::Call;
use crate::path::authorize::check_visible;
use crate::task_id::TaskId;

/// Also puts the upstream's own names into the arguments, as those are what policy judges.
pub fn find<'l>(look: &'l Look, call: &mut Call<'_>) -> Result<Option<&'l Arc<Tool>>, Failure> {
    let (snapshot, name, given) =
        (&look.snapshot, call.params.name.clone(), call.arguments.clone());
    let given = Object::parse(given.as_deref().unwrap_or("{}")).unwrap_or_default();
    let (source, arguments) = match call.params.method {
        Method::CallTool | Method::GetPrompt => {
            return Ok(snapshot.catalog.prompt(look.only, &name));
        }
        Method::ReadResource if Location::is_ambiguous(&name) => {
            return Err(Stage::Resolve.refuses(
                Code::ArgsInvalid,
                "The URI has a `..` step or a control character. Write it without. Nothing was sent.",
            ));
        }
        Method::ReadResource => {
            let Some((reader, own)) = snapshot.reader(look.only, &name) else { return Ok(None) };
            (reader, resource_arguments(&own).to_string())
        }
        Method::Complete => {
            let Some((source, reference)) = referent(look, &given, &name) else { return Ok(None) };
            (source, given.replacing("ref", &reference))
        }
        Method::GetTask | Method::UpdateTask | Method::CancelTask => {
            let task = TaskId::open(&name, &call.engine.store.seal, &call.entry.principal);
            let Some((source, task)) =
                task.and_then(|task| Some((snapshot.catalog.canonical(&task.tool)?, task)))
            else {
                return Ok(None);
            };
            (call.task_tool, call.entry.detail.task_of) =
                (Some(Arc::clone(source)), Some(task.call));
            (source, given.replacing("taskId", &quote(&task.id)))
        }
    };
    call.arguments = Some(arguments.as_str().into());
    call.entry.arguments = Some(call.engine.secrets.redact_json(arguments));
    if call.params.method != Method::ReadResource {
        check_visible(call, &snapshot.config, &source.policy, &look.principal, &look.suspensions)?;
    }
    Ok(snapshot.method(source.namespace, call.params.method))
}

/// What a completion is for, and its `ref` for the upstream, with nothing in it that was not judged.
fn referent<'l>(look: &'l Look, given: &Object<'_>, name: &str) -> Option<(&'l Arc<Tool>, String)> {
    let kind = given.object("ref")?.string("type")?;
    let (source, key, own) = match &*kind {
        "ref/prompt" => look
            .snapshot
            .catalog
            .prompt(look.only, name)
            .map(|prompt| (prompt, "name", prompt.upstream_name().to_owned()))?,
        "ref/resource" => {
            let found = look.snapshot.reader(look.only, name);
            found
                .filter(|(reader, own)| !reader.policy.denies_uri(&look.principal, own))
                .map(|(reader, own)| (reader, "uri", own))?
        }
        _ => return None,
    };
    Some((source, ObjectWriter::default().string("type", &kind).string(key, &own).finish()))
}

/// Gives its `owner` the chance to come up or, where it has none yet, all that are starting.
pub async fn wait(call: &Call<'_>, look: &Look, owner: Option<usize>) -> Result<Outages, Failure> {
    let waited = async {
        let Some((index, upstream)) =
            owner.and_then(|index| Some((index, look.snapshot.upstreams.get(index)?)))
        else {
            look.snapshot.starting_attempts().await;
            return Outages::new();
        };
        upstream.live().await.err().map(|cause| (index, cause)).into_iter().collect()
    };
    call.unless_interrupted(waited).await.map_err(|interrupt| interrupt.at(Stage::Resolve))
}

pub fn unknown() -> Failure {
    let message = "No one namespace has this, or it is withheld.";
    Stage::Resolve.refuses(Code::UnknownTool, message).hidden()
}
