//! The gateway's own tools, which are answered here. `toolgate__call_tool` is only an envelope: the
//! call inside it takes the ordinary path under its own name.

mod artifact;
mod search;

pub(crate) use artifact::MAX_ARTIFACT_READS;
use search::{search, search_arguments};
use toolgate_catalog::Builtin;
use toolgate_wire::Method;
use toolgate_wire::call::MAX_NAME_BYTES;
use toolgate_wire::json::Object;
use toolgate_wire::result::text_result;

use super::Call;
use super::shape::{Shaped, aside};
use crate::failure::{Code, Ends, Failure, Stage};

/// Returns the tool if it is to be answered here, which an envelope is when it cannot be opened.
pub(super) fn intercept(call: &mut Call<'_>) -> Option<Builtin> {
    let builtin = Builtin::named(&call.params.name)
        .filter(|_| call.params.method == Method::CallTool)
        .filter(|builtin| {
            *builtin == Builtin::ReadArtifact || call.engine.snapshot().is_search(&call.endpoint)
        })?;
    let envelope =
        call.arguments.clone().filter(|_| builtin == Builtin::Call && call.defect.is_none());
    let envelope = envelope.as_deref().and_then(|json| members(json, &["name", "arguments"]));
    let Some((envelope, name)) =
        envelope.as_ref().and_then(|envelope| Some((envelope, tool_name(envelope)?)))
    else {
        return Some(builtin);
    };
    let (secrets, arguments) = (&call.engine.secrets, envelope.present("arguments"));
    call.entry.tool = secrets.redact(&name).into_owned();
    call.entry.arguments = arguments.map(|json| secrets.redact_json(json.to_owned()));
    call.entry.detail.arguments_bytes = arguments.map_or(0, str::len);
    call.entry.detail.via = Some(builtin.name().into());
    call.params.name = name;
    call.arguments = arguments.map(Into::into);
    call.given_arguments.clone_from(&call.arguments);
    Builtin::named(&call.params.name).filter(|inner| *inner == Builtin::ReadArtifact)
}

pub(super) async fn answer(call: &mut Call<'_>, builtin: Builtin) -> Result<Shaped, Failure> {
    let (engine, invalid) =
        (call.engine, |why: &str| Stage::Validate.refuses(Code::ArgsInvalid, why));
    if let Some(defect) = &call.defect {
        return Err(invalid(&defect.to_string()));
    }
    call.entry.detail.effect = Some(toolgate_policy::Effect::Read);
    engine.store.ledger.admit().await.map_err(|cause| Stage::Record.lacks_state(cause))?;
    if builtin != Builtin::ReadArtifact {
        engine.first_listings().await;
    }
    let view = engine
        .view(&call.identity, &call.endpoint)
        .await
        .map_err(|cause| Stage::Resolve.lacks_state(cause))?;
    let arguments = call.arguments.as_deref().unwrap_or("{}");
    let text = match builtin {
        Builtin::ReadArtifact => return artifact::read(call).await,
        Builtin::Call => {
            return Err(invalid(
                "Give the tool's `name`, put its arguments in `arguments`, and add nothing else. Nothing was sent.",
            ));
        }
        Builtin::Describe => {
            let name = members(arguments, &["name"])
                .as_ref()
                .and_then(tool_name)
                .ok_or_else(|| invalid("Give the tool's `name`, and nothing else."))?;
            let tool = view
                .find(&name)
                .ok_or_else(|| invalid("No tool has this name. Search for one first."))?;
            view.definition(tool, call.era).into_owned()
        }
        Builtin::Search => {
            let (chars, matches) = (Builtin::MAX_QUERY_CHARS, Builtin::MAX_MATCHES);
            let (query, limit) = search_arguments(arguments).ok_or_else(|| invalid(&format!("Give a `query` of 1 to {chars} characters, and at most a `limit` from 1 to {matches}.")))?;
            aside(move || search(&view, &query, limit)).await?
        }
    };
    call.entry.detail.result_bytes = Some(text.len());
    Ok(Shaped { result: text_result(&text, call.era), error: None })
}

fn members<'a>(json: &'a str, allowed: &[&str]) -> Option<Object<'a>> {
    Object::parse(json)
        .ok()
        .filter(|object| object.members().all(|(key, _)| allowed.contains(&key)))
}

fn tool_name(arguments: &Object<'_>) -> Option<String> {
    arguments
        .string("name")
        .filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()))
        .map(Into::into)
}
