//! The Access Evaluation API of OpenID AuthZEN 1.0, with the gateway as the enforcement point.
//!
//! The call's data is among the resource's properties, as not every decision point shows a
//! request's `context` to its policies. The standard knows only true and false. To ask or to
//! rewrite, a decision point permits, with an answer in our own form under `context.toolgate`.

use serde_json::{Map, json};
use toolgate_config::AuthzenNames;
use toolgate_core::{CheckPoint, cpu_bound};
use toolgate_wire::json::{Object, ObjectWriter, as_array, as_str};

use super::{Answer, CheckError, Inquiry, Verdict, own_form};

const OBLIGATIONS: &str = "its decision comes with obligations, which the gateway cannot meet";

pub fn request(
    inquiry: &Inquiry,
    names: &AuthzenNames,
    on: CheckPoint,
    result: Option<&str>,
) -> String {
    let caller = &inquiry.caller;
    let mut of_subject = Map::new();
    if caller.missing_groups_claim.is_none() {
        of_subject.insert(names.groups_property.clone(), json!(caller.groups));
    }
    let subject =
        json!({ "type": names.subject_type, "id": caller.name, "properties": of_subject });
    let action = json!({ "name": names.action.as_deref().unwrap_or(inquiry.method.as_str()) });
    let context = json!({
        "call_id": inquiry.call_id,
        "run": inquiry.run,
        "client": inquiry.caller_client,
    });

    let tool = own_form::describe_tool(&inquiry.tool).to_string();
    let mut properties = ObjectWriter::default();
    properties.extend(Object::parse_valid(&tool).unwrap_or_default().members());
    properties.string("on", on.as_str());
    let resource = ObjectWriter::default()
        .string("type", &names.resource_type)
        .string("id", &inquiry.tool.name)
        .raw("properties", &own_form::with_data(properties, inquiry, result))
        .finish();
    ObjectWriter::default()
        .raw("subject", &subject.to_string())
        .raw("action", &action.to_string())
        .raw("resource", &resource)
        .raw("context", &context.to_string())
        .finish()
}

pub fn read(json: &str, on: CheckPoint) -> Result<Answer, CheckError> {
    let answer = cpu_bound(json.len(), || Object::parse(json)).map_err(|_| CheckError::NotJson)?;
    let context = match answer.present("context") {
        Some(json) => Object::parse(json).map_err(|_| CheckError::NotJson)?,
        None => Object::default(),
    };
    let is_empty_list = |json| as_array(json).is_some_and(|list| list.is_empty());
    let has_obligations = context.present("obligations").is_some_and(|json| !is_empty_list(json));
    match answer.get("decision") {
        Some("false") => Ok(Answer { verdict: Verdict::Refuse, reason: reason_in(&context) }),
        Some("true") if has_obligations => {
            Ok(Answer { verdict: Verdict::Refuse, reason: Some(OBLIGATIONS.to_owned()) })
        }
        Some("true") => match context.present("toolgate") {
            Some(own) => own_form::read(own, on),
            None => Ok(Answer { verdict: Verdict::Pass, reason: None }),
        },
        _ => Err(CheckError::NoDecision),
    }
}

/// The standard leaves reasons to each decision point. Its examples have `reason_user`, as texts by
/// language or code, beside a `reason_admin` that is not for the caller.
fn reason_in(context: &Object<'_>) -> Option<String> {
    let reason = context.present("reason_user").or(context.present("reason"))?;
    if let Some(text) = as_str(reason) {
        return Some(text.into_owned());
    }
    let texts = Object::parse(reason).ok()?;
    texts.members().find_map(|(_, text)| as_str(text)).map(Into::into)
}
