//! The params of `tools/call` and its like, split into what the gateway judges and what it only carries.

use http::{HeaderName, HeaderValue};

use crate::elicitation::{self, Answer};
use crate::json::{JsonError, Object, ObjectWriter};
use crate::trace::{self, Context, Hop};
use crate::{Method, meta};

pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_URI_BYTES: usize = 8192;
pub const MAX_KEY_BYTES: usize = 256;
pub const MAX_RUN_BYTES: usize = 128;

#[derive(Debug, Default)]
pub struct CallParams {
    pub method: Method,
    /// Or a URI, or the id of a task.
    pub name: String,
    /// JSON text of any type, not yet judged.
    pub arguments: Option<String>,
    pub run: Option<String>,
    pub idempotency_key: Option<String>,
    /// JSON text.
    pub progress_token: Option<String>,
    /// The state and answer, if the call repeats one that was met with a question.
    pub answer: Option<(String, Answer)>,
    /// The state that it was given with `input_required`.
    pub state: Option<String>,
    /// Its answers, but for that to the gateway's own question. JSON text.
    pub input_responses: Option<String>,
    pub passthrough: Passthrough,
    /// From `_meta`.
    pub context: Option<Context>,
    /// `None` unless a client sent it.
    pub hop: Option<Hop>,
}

/// Members that the gateway does not know, which reach the upstream as they came.
#[derive(Debug, Default, Clone)]
pub struct Passthrough {
    pub params: ObjectWriter,
    pub meta: ObjectWriter,
    /// `Mcp-Param-*`.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// The attempt's own, in place of any in `meta`.
    pub context: Option<Context>,
}

impl Passthrough {
    pub fn traced_meta(&self) -> ObjectWriter {
        let Some(context) = &self.context else { return self.meta.clone() };
        let (others, mut meta) = (self.meta.clone().finish(), ObjectWriter::default());
        meta.extend(
            Object::parse_valid(&others)
                .unwrap_or_default()
                .members()
                .filter(|(key, _)| ![trace::PARENT, trace::STATE].contains(key)),
        );
        for (key, value) in context.fields() {
            meta.string(key, &value);
        }
        meta
    }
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
    #[error("The request needs `{0}`, as a string of up to {MAX_URI_BYTES} bytes.")]
    NoSubject(&'static str),
    #[error("The call's params or `_meta` cannot be read: {0}.")]
    Unreadable(JsonError),
    #[error("The call's key {0:?} could be taken for {1:?}. Remove it, or correct its case.")]
    LookAlikeKey(String, &'static str),
    #[error("A run must be a string of 1 to {MAX_RUN_BYTES} bytes, with no control characters.")]
    BadRun,
    #[error("An idempotency key must be a string of 1 to {MAX_KEY_BYTES} bytes.")]
    BadKey,
    #[error("The `requestState` is unknown, used, expired, or that of another request.")]
    UnknownState,
    #[error("Each of `inputResponses` must be an object.")]
    BadResponses,
    #[error(
        "The gateway replica that held the state for this request has gone, and that state with it."
    )]
    ReplicaGone,
}

pub fn is_run_name(text: &str) -> bool {
    (1..=MAX_RUN_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl CallParams {
    /// Whether it brings a state that was not given with the gateway's own question.
    pub fn resumes(&self) -> bool {
        self.state.is_some() && self.answer.is_none()
    }

    pub(crate) fn read(
        method: Method,
        params: &Object<'_>,
        meta: &Object<'_>,
        flaw: Option<JsonError>,
    ) -> Result<Self, Box<BadCall>> {
        let reference =
            params.object("ref").filter(|_| method == Method::Complete).unwrap_or_default();
        let name = method.subject().map_or_else(
            || reference.string("name").or(reference.string("uri")),
            |key| params.string(key),
        );
        let max_bytes = if method.members().is_some() { MAX_URI_BYTES } else { MAX_NAME_BYTES };
        let own = |keys: &[&str]| {
            ObjectWriter::default()
                .extend(params.members().filter(|(key, _)| keys.contains(key)))
                .finish()
        };
        let responses =
            params.object("inputResponses").filter(|_| method.may_ask()).unwrap_or_default();
        let has_bad_response = responses
            .members()
            .any(|(key, json)| key != elicitation::KEY && !json.starts_with('{'));
        let mut responses = ObjectWriter::default()
            .extend(responses.members().filter(|(key, _)| *key != elicitation::KEY))
            .clone();
        let mut call = Self {
            method,
            name: name
                .filter(|name| (1..=max_bytes).contains(&name.len()))
                .unwrap_or_default()
                .into_owned(),
            arguments: method
                .members()
                .map(own)
                .or_else(|| params.get("arguments").map(str::to_owned)),
            state: params
                .present("requestState")
                .map(|json| crate::json::as_str(json).unwrap_or(json.into()).into_owned()),
            input_responses: (!responses.is_empty()).then(|| responses.finish()),
            run: meta.string(meta::RUN).filter(|run| is_run_name(run)).map(Into::into),
            idempotency_key: meta
                .string(meta::IDEMPOTENCY_KEY)
                .filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()))
                .map(Into::into),
            progress_token: meta.present(meta::PROGRESS_TOKEN).map(str::to_owned),
            answer: Answer::in_retry(params),
            passthrough: Passthrough::default(),
            context: meta
                .string(trace::PARENT)
                .and_then(|parent| Context::parse(&parent, meta.string(trace::STATE).as_deref())),
            hop: None,
        };
        let mut defect = flaw.map(Defect::Unreadable);
        for (key, json) in params.members() {
            match key {
                "name" | "arguments" | "_meta" => {}
                // These belong to exchanges with the gateway, never with the upstream.
                "task" | "inputResponses" | "requestState" => {}
                _ if method.members().is_some_and(|own| own.contains(&key)) => {}
                _ => {
                    defect = defect.or_else(|| look_alike(method, key));
                    call.passthrough.params.raw(key, json);
                }
            }
        }
        call.passthrough.meta.extend(meta.members().filter(|(key, _)| !meta::is_per_hop(key)));
        if call.name.is_empty() {
            defect = Some(match method {
                Method::CallTool => Defect::NoName,
                _ => Defect::NoSubject(method.subject().unwrap_or("ref")),
            });
        } else if call.run.is_none() && meta.present(meta::RUN).is_some() {
            defect = Some(Defect::BadRun);
        } else if call.idempotency_key.is_none() && meta.present(meta::IDEMPOTENCY_KEY).is_some() {
            defect = Some(Defect::BadKey);
        } else if has_bad_response {
            defect = Some(Defect::BadResponses);
        }
        match defect {
            Some(defect) => Err(Box::new(BadCall { params: call, defect })),
            None => Ok(call),
        }
    }
}

/// Go's JSON reader ignores case, so such a server would let `Name` override the judged `name`.
fn look_alike(method: Method, key: &str) -> Option<Defect> {
    let folded = key.to_uppercase();
    let known = ["name", "arguments", "_meta"]
        .iter()
        .chain(method.members().unwrap_or_default())
        .copied()
        .find(|k| k.eq_ignore_ascii_case(&folded));
    known.map(|known| Defect::LookAlikeKey(key.to_owned(), known))
}
