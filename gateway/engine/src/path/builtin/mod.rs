//! The gateway's own tools. They reach no upstream, so they are answered here and then settled like
//! any call. `toolgate__call_tool` is only an envelope, which `identify` opens.

mod artifact;
mod search;

use std::sync::Arc;

use search::Query;
use toolgate_catalog::{Builtin, View};
use toolgate_core::{Code, Stage};
use toolgate_policy::Effect;
use toolgate_wire::call::MAX_NAME_BYTES;
use toolgate_wire::json::Object;
use toolgate_wire::result::text_result;
use toolgate_wire::text::{excerpt, printable};

use crate::call::{Call, Draft, Failure};
use crate::notices::Recipient;
use crate::path::shape::{Shaped, offload};

const BAD_ENVELOPE: &str = "Give the tool's `name`, put its arguments in `arguments`, and add \
    nothing else. Nothing was sent.";
const ALL_IS_WELL: &str = "Nothing is withheld or down now. If a tool is still missing, tell the \
    user to reconnect this server.";
const MAX_CAUSE_BYTES: usize = 1000;

pub async fn answer(call: &Call<'_>, draft: &mut Draft, own: Builtin) -> Result<Shaped, Failure> {
    if let Some(defect) = &call.defect {
        return Err(invalid(defect.to_string()));
    }
    draft.entry.detail.effect = Some(Effect::Read);
    let room = call.store().wait_for_room().await;
    room.map_err(|cause| Failure::store_unavailable(Stage::Record, cause))?;
    let arguments = call.arguments.as_deref().unwrap_or("{}");
    let text = match own {
        Builtin::ReadArtifact => return artifact::read(call, draft, arguments).await,
        // One that could be opened has become the call inside it.
        Builtin::Call => return Err(invalid(BAD_ENVELOPE)),
        Builtin::Describe => describe(call, &*view(call).await?, arguments)?,
        Builtin::Connect | Builtin::Down | Builtin::Withheld => notices(call).await?,
        Builtin::Search => {
            let view = view(call).await?;
            let query = Query::read(arguments)?;
            offload(move || query.run(&view)).await?
        }
    };
    draft.entry.detail.result_bytes = Some(text.len());
    Ok(Shaped::of_builtin(text_result(&text, call.era)))
}

/// The tools that the caller can see.
async fn view(call: &Call<'_>) -> Result<Arc<View>, Failure> {
    call.engine.first_listings().await;
    call.engine.list_as(&call.identity, &call.endpoint).await;
    let view = call.engine.view(&call.identity, &call.endpoint).await;
    view.map_err(|cause| Failure::store_unavailable(Stage::Resolve, cause))
}

/// The notices as they stand now, for a client that has listed one and may not list again.
async fn notices(call: &Call<'_>) -> Result<String, Failure> {
    call.engine.list_as(&call.identity, &call.endpoint).await;
    let suspensions = call.engine.suspensions.seen_by(&call.identity).await;
    let suspensions =
        suspensions.map_err(|cause| Failure::store_unavailable(Stage::Resolve, cause))?;
    let snapshot = call.engine.snapshot();
    let recipient =
        Recipient::new(call.engine, &snapshot, &call.identity, &call.endpoint, &suspensions);
    let mut lines = Vec::from_iter(recipient.notices().into_iter().map(|notice| notice.text));
    if recipient.is_local() {
        for (name, cause) in recipient.outages() {
            let cause = call.secrets().redact(&cause.message);
            lines.push(format!("{name}: {}", printable(&excerpt(&cause, MAX_CAUSE_BYTES))));
        }
    }
    Ok(if lines.is_empty() { ALL_IS_WELL.to_owned() } else { lines.join("\n") })
}

fn describe(call: &Call<'_>, view: &View, arguments: &str) -> Result<String, Failure> {
    let name = with_only(arguments, &["name"]).and_then(|arguments| arguments.string("name"));
    let Some(name) = name.filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len())) else {
        return Err(invalid("Give the tool's `name`, and nothing else."));
    };
    match view.find(&name) {
        Some(tool) => Ok(view.definition(tool, call.era).into_owned()),
        None => Err(invalid("No tool has this name. Search for one first.")),
    }
}

/// `json` as an object, if it has none but the `allowed` members.
fn with_only<'a>(json: &'a str, allowed: &[&str]) -> Option<Object<'a>> {
    let object = Object::parse(json).ok()?;
    let has_no_others = object.members().all(|(key, _)| allowed.contains(&key));
    has_no_others.then_some(object)
}

fn invalid(why: impl Into<String>) -> Failure {
    Failure::refused(Stage::Validate, Code::ArgsInvalid, why)
}
