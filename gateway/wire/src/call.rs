//! The params of `tools/call`, split into what the gateway judges and what it only carries.

use crate::elicitation::Answer;
use crate::json::{JsonError, Object, ObjectWriter};
use crate::meta;

pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_KEY_BYTES: usize = 256;
pub const MAX_RUN_BYTES: usize = 128;

#[derive(Debug, Default)]
pub struct CallParams {
    pub name: String,
    /// JSON text of any type, not yet judged.
    pub arguments: Option<String>,
    pub run: Option<String>,
    pub idempotency_key: Option<String>,
    /// JSON text.
    pub progress_token: Option<String>,
    /// The state and answer, if the call repeats one that was met with a question.
    pub answer: Option<(String, Answer)>,
    pub passthrough: Passthrough,
}

/// Members that the gateway does not know, which reach the upstream as they came.
#[derive(Debug, Default, Clone)]
pub struct Passthrough {
    pub params: ObjectWriter,
    pub meta: ObjectWriter,
}

/// A call that was refused on sight, with as much of it as could be read.
#[derive(Debug)]
pub struct BadCall {
    pub params: CallParams,
    pub defect: Defect,
}

#[derive(Debug, thiserror::Error)]
pub enum Defect {
    #[error("The call needs a tool's name, as a string of up to {MAX_NAME_BYTES} bytes.")]
    NoName,
    #[error("The call's params or `_meta` cannot be read: {0}.")]
    Unreadable(JsonError),
    #[error("The call's key {0:?} could be taken for {1:?}. Remove it, or correct its case.")]
    LookAlikeKey(String, &'static str),
    #[error("A run must be a string of 1 to {MAX_RUN_BYTES} bytes, with no control characters.")]
    BadRun,
    #[error("An idempotency key must be a string of 1 to {MAX_KEY_BYTES} bytes.")]
    BadKey,
}

pub fn is_run_name(text: &str) -> bool {
    (1..=MAX_RUN_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl CallParams {
    pub(crate) fn read(
        params: &Object<'_>,
        meta: &Object<'_>,
        flaw: Option<JsonError>,
    ) -> Result<Self, Box<BadCall>> {
        let name = params.string("name").filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()));
        let mut call = Self {
            name: name.unwrap_or_default().into_owned(),
            arguments: params.get("arguments").map(str::to_owned),
            run: meta.string(meta::RUN).filter(|run| is_run_name(run)).map(Into::into),
            idempotency_key: meta
                .string(meta::IDEMPOTENCY_KEY)
                .filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()))
                .map(Into::into),
            progress_token: meta.present(meta::PROGRESS_TOKEN).map(str::to_owned),
            answer: Answer::in_retry(params),
            passthrough: Passthrough::default(),
        };
        let mut defect = flaw.map(Defect::Unreadable);
        for (key, json) in params.members() {
            match key {
                "name" | "arguments" | "_meta" => {}
                // These belong to exchanges with the gateway, never with the upstream.
                "task" | "inputResponses" | "requestState" => {}
                _ => {
                    defect = defect.or_else(|| look_alike(key));
                    call.passthrough.params.raw(key, json);
                }
            }
        }
        call.passthrough.meta.extend(meta.members().filter(|(key, _)| !meta::is_per_hop(key)));
        if call.name.is_empty() {
            defect = Some(Defect::NoName);
        } else if call.run.is_none() && meta.present(meta::RUN).is_some() {
            defect = Some(Defect::BadRun);
        } else if call.idempotency_key.is_none() && meta.present(meta::IDEMPOTENCY_KEY).is_some() {
            defect = Some(Defect::BadKey);
        }
        match defect {
            Some(defect) => Err(Box::new(BadCall { params: call, defect })),
            None => Ok(call),
        }
    }
}

/// Go's JSON reader ignores case, so such a server would let `Name` override the judged `name`.
fn look_alike(key: &str) -> Option<Defect> {
    let folded = key.to_uppercase();
    let known =
        ["name", "arguments", "_meta"].into_iter().find(|k| k.eq_ignore_ascii_case(&folded));
    known.map(|known| Defect::LookAlikeKey(key.to_owned(), known))
}
