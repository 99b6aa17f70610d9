//! The params of `tools/call` and of the other [`Method`]s that go to an upstream.
//!
//! They are split in two: what the gateway checks ([`CallParams`]), and what it only forwards
//! ([`Passthrough`]). Invalid params are still read as far as possible ([`BadCall`]), so that the
//! refusal can be recorded like any other call.

use http::{HeaderName, HeaderValue};

use crate::elicitation::{self, UserAnswer};
use crate::json::{JsonError, Object, ObjectWriter};
use crate::trace::{self, Hop, TraceContext};
use crate::{Method, meta};

pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_URI_BYTES: usize = 8192;
pub const MAX_KEY_BYTES: usize = 256;
pub const MAX_RUN_BYTES: usize = 128;

/// The parts of a call that the gateway acts on.
#[derive(Debug, Default)]
pub struct CallParams {
    pub method: Method,
    /// What the call is about: a tool's or a prompt's name, a resource's URI, or a task's id.
    pub name: String,
    /// The arguments as JSON text of any type. They have not been validated.
    pub arguments: Option<String>,
    /// The run that `_meta` assigns the call to.
    pub run: Option<String>,
    pub idempotency_key: Option<String>,
    /// The client's `progressToken`, as JSON text.
    pub progress_token: Option<String>,
    /// The request state and the user's answer, if this retries a call that the gateway answered
    /// with an approval question.
    pub answer: Option<(String, UserAnswer)>,
    /// The `requestState` that the client was given with `input_required`.
    pub state: Option<String>,
    /// The `inputResponses` as JSON text, without the answer to the gateway's own question.
    pub input_responses: Option<String>,
    pub passthrough: Passthrough,
    /// The trace context from `_meta`.
    pub context: Option<TraceContext>,
    /// How the call reached the gateway. `None` unless a client sent it.
    pub hop: Option<Hop>,
}

/// Members that the gateway does not know, which reach the upstream as they came.
#[derive(Debug, Default, Clone)]
pub struct Passthrough {
    pub params: ObjectWriter,
    pub meta: ObjectWriter,
    /// The `Mcp-Param-*` headers.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// The trace context of the current attempt. It replaces any in `meta`.
    pub context: Option<TraceContext>,
}

impl Passthrough {
    /// The `_meta` to send upstream: `meta`, with `context` as its trace context.
    pub fn traced_meta(&self) -> ObjectWriter {
        let Some(context) = &self.context else { return self.meta.clone() };
        let original = self.meta.clone().finish();
        let original = Object::parse_valid(&original).unwrap_or_default();
        let mut meta = ObjectWriter::default();
        meta.extend(
            original.members().filter(|(key, _)| !matches!(*key, trace::PARENT | trace::STATE)),
        );
        for (key, value) in context.fields() {
            meta.string(key, &value);
        }
        meta
    }
}

/// A call with invalid params, and as much of it as could be read.
#[derive(Debug)]
pub struct BadCall {
    pub params: CallParams,
    pub defect: CallParamsError,
}

/// Why a call's params are invalid.
#[derive(Debug, thiserror::Error)]
pub enum CallParamsError {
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

/// Whether `text` is valid as the name of a run.
pub fn is_run_name(text: &str) -> bool {
    (1..=MAX_RUN_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl CallParams {
    /// Whether the call brings a request state other than that of the gateway's approval question.
    pub fn resumes(&self) -> bool {
        self.state.is_some() && self.answer.is_none()
    }

    /// `parse_error` is what went wrong in parsing `params` or `meta`, if anything did.
    pub(crate) fn read(
        method: Method,
        params: &Object<'_>,
        meta: &Object<'_>,
        parse_error: Option<JsonError>,
    ) -> Result<Self, Box<BadCall>> {
        let responses = if method.may_ask() { params.object("inputResponses") } else { None };
        let responses = responses.unwrap_or_default();
        let upstream_responses = || responses.members().filter(|(key, _)| *key != elicitation::KEY);
        let mut input_responses = ObjectWriter::default();
        input_responses.extend(upstream_responses());

        let mut call = Self {
            method,
            name: read_subject(method, params).unwrap_or_default(),
            arguments: read_arguments(method, params),
            state: params
                .present("requestState")
                .map(|json| crate::json::as_str(json).unwrap_or(json.into()).into_owned()),
            input_responses: (!input_responses.is_empty()).then(|| input_responses.finish()),
            run: meta.string(meta::RUN).filter(|run| is_run_name(run)).map(Into::into),
            idempotency_key: meta
                .string(meta::IDEMPOTENCY_KEY)
                .filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()))
                .map(Into::into),
            progress_token: meta.present(meta::PROGRESS_TOKEN).map(str::to_owned),
            answer: UserAnswer::in_retry(params),
            passthrough: Passthrough::default(),
            context: meta.string(trace::PARENT).and_then(|parent| {
                TraceContext::parse(&parent, meta.string(trace::STATE).as_deref())
            }),
            hop: None,
        };
        let mut defect = parse_error.map(CallParamsError::Unreadable);
        for (key, json) in params.members() {
            if !is_known_param(method, key) {
                defect = defect.or_else(|| look_alike(method, key));
                call.passthrough.params.raw(key, json);
            }
        }
        call.passthrough.meta.extend(meta.members().filter(|(key, _)| !meta::is_per_hop(key)));
        if call.name.is_empty() {
            defect = Some(match method {
                Method::CallTool => CallParamsError::NoName,
                _ => CallParamsError::NoSubject(method.subject().unwrap_or("ref")),
            });
        } else if call.run.is_none() && meta.present(meta::RUN).is_some() {
            defect = Some(CallParamsError::BadRun);
        } else if call.idempotency_key.is_none() && meta.present(meta::IDEMPOTENCY_KEY).is_some() {
            defect = Some(CallParamsError::BadKey);
        } else if upstream_responses().any(|(_, json)| !json.starts_with('{')) {
            defect = Some(CallParamsError::BadResponses);
        }
        match defect {
            Some(defect) => Err(Box::new(BadCall { params: call, defect })),
            None => Ok(call),
        }
    }
}

/// The name, URI or task id that the call is about. `None` if it is missing, empty or too long.
fn read_subject(method: Method, params: &Object<'_>) -> Option<String> {
    let subject = match method.subject() {
        Some(key) => params.string(key)?,
        // A completion names its prompt or resource template within `ref`.
        None => {
            let reference = params.object("ref")?;
            reference.string("name").or(reference.string("uri"))?
        }
    };
    let max_bytes = if method.members().is_some() { MAX_URI_BYTES } else { MAX_NAME_BYTES };
    (1..=max_bytes).contains(&subject.len()).then(|| subject.into_owned())
}

/// The `arguments` member or, for a method without one, an object of the params that serve as such.
fn read_arguments(method: Method, params: &Object<'_>) -> Option<String> {
    let Some(keys) = method.members() else { return params.get("arguments").map(str::to_owned) };
    let arguments = params.members().filter(|(key, _)| keys.contains(key));
    Some(ObjectWriter::default().extend(arguments).finish())
}

/// Whether the gateway handles this member of the params itself, instead of passing it through.
fn is_known_param(method: Method, key: &str) -> bool {
    match key {
        "name" | "arguments" | "_meta" => true,
        // These belong to exchanges with the gateway, never with the upstream.
        "task" | "inputResponses" | "requestState" => true,
        _ => method.members().is_some_and(|keys| keys.contains(&key)),
    }
}

/// Refuses a key that differs from a known one only in case. Go's JSON reader ignores case, so a
/// server written in Go would let `Name` override the `name` that the gateway checked.
fn look_alike(method: Method, key: &str) -> Option<CallParamsError> {
    let folded = key.to_uppercase();
    let known = ["name", "arguments", "_meta"]
        .iter()
        .chain(method.members().unwrap_or_default())
        .copied()
        .find(|known| known.eq_ignore_ascii_case(&folded));
    known.map(|known| CallParamsError::LookAlikeKey(key.to_owned(), known))
}
