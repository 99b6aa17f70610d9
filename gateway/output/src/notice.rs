//! Tells the model that a result holds stand-ins, so that it does not take them for the user's
//! text.

use toolgate_wire::json::{Object, ObjectWriter, as_str_lossy, quote, splice, strings};
use toolgate_wire::result::{ToolResult, text_block};
use toolgate_wire::stand_in::{self, NOTICE_KEY, PAGE_NOTICE, PREVIEW_NOTICE, WARNING};

const ALTERED: &str = "toolgate: this result was altered.";
const UNFIT: &str = "toolgate: the call succeeded, so do not repeat it. Its result follows. It is \
    marked as an error only because it was altered, and no longer fits the tool's output schema.";

pub fn alteration_notice() -> String {
    format!(
        "{ALTERED} Each [...-by-toolgate] mark stands for redacted or omitted text. \
         {WARNING}; make a narrower edit."
    )
}

/// `result` with the notice, or `None` if it holds no stand-in or has a notice already.
///
/// Some clients show a model only the content, and some only the structured content, so both get
/// it.
pub fn with_alteration_notice(result: &str) -> Option<String> {
    if !stand_in::is_in_result(result) || has_notice(result) {
        return None;
    }
    let notice = alteration_notice();
    let parsed = ToolResult::parse(result).ok()?;
    let structured = parsed.structured().and_then(|json| Object::parse_valid(json).ok());
    let mut blocks = parsed.content();
    let notice_block = text_block(&notice);
    // A client falls back on the structured content when there are no blocks. It must still do so.
    if !blocks.is_empty() || parsed.structured().is_none() {
        blocks.push(&notice_block);
    }
    let mut annotated = parsed.without(&["content", "structuredContent"]);
    annotated.raw("content", &format!("[{}]", blocks.join(",")));
    if let Some(members) = structured {
        let mut object = ObjectWriter::default();
        object.extend(members.members().filter(|(key, _)| *key != NOTICE_KEY));
        annotated.raw("structuredContent", &object.string(NOTICE_KEY, &notice).finish());
    } else if let Some(not_an_object) = parsed.structured() {
        annotated.raw("structuredContent", not_an_object);
    }
    Some(annotated.finish())
}

/// `result` with the notice of its structured content moved out of its own member, for a schema
/// that admits no further one. `None` if there is no such member.
///
/// The notice goes to the end of the first string that holds a stand-in, as a model that is shown
/// only the structured content must still be warned.
pub fn with_notice_inlined(result: &ToolResult<'_>) -> Option<String> {
    let structured = Object::parse_valid(result.structured()?).ok()?;
    let notice = structured.string(NOTICE_KEY)?;
    let own = structured.members().filter(|(key, _)| *key != NOTICE_KEY);
    let own = ObjectWriter::default().extend(own).finish();
    let is_value = |token: &str| {
        let end = token.as_ptr().addr() - own.as_ptr().addr() + token.len();
        !own.get(end..).unwrap_or_default().trim_start().starts_with(':')
    };
    let altered = strings(&own).find(|token| stand_in::is_in_result(token) && is_value(token));
    let with_notice =
        |token| Some((token, quote(&format!("{}\n\n{notice}", as_str_lossy(token)?))));
    let inlined = splice(&own, altered.and_then(with_notice));
    let structured = inlined.as_deref().unwrap_or(&own);
    Some(result.without(&["structuredContent"]).raw("structuredContent", structured).finish())
}

/// `result` in the one form that a client does not check against the output schema: an error with
/// content only. The structured content becomes a last block.
pub fn as_error_without_structure(result: &ToolResult<'_>) -> String {
    let notice = text_block(UNFIT);
    let structured = result.structured().map(text_block);
    let mut blocks = vec![notice.as_str()];
    blocks.extend(result.content());
    blocks.extend(structured.as_deref());
    let mut error = result.without(&["content", "structuredContent", "isError"]);
    error.raw("content", &format!("[{}]", blocks.join(","))).raw("isError", "true").finish()
}

/// A notice begins a JSON string. The same words within a user's text do not count.
fn has_notice(result: &str) -> bool {
    [ALTERED, PREVIEW_NOTICE, PAGE_NOTICE]
        .iter()
        .any(|notice| result.contains(&format!(":\"{notice}")))
}
