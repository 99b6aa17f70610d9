//! What a client may send, read into a form that outlives the bytes it came in.

use crate::call::{BadCall, CallParams};
use crate::elicitation::{self, Answer};
use crate::json::{JsonError, Object};
use crate::meta;
use crate::rpc::{INVALID_PARAMS, Malformed, Message};

/// A client's name goes into every ledger row and into its session id.
const MAX_CLIENT_CHARS: usize = 64;

#[derive(Debug)]
pub enum Incoming {
    Request(Box<Request>),
    /// The client no longer wants the request with this id.
    Cancelled(String),
    /// A legacy client's response to the gateway's question with this id.
    Answer(String, Answer),
    /// Any other notification.
    Ignored,
}

#[derive(Debug)]
pub struct Request {
    /// JSON text.
    pub id: String,
    pub method: String,
    pub stated: Stated,
    pub kind: Kind,
}

/// What a request's `_meta` says about its sender.
#[derive(Debug, Default)]
pub struct Stated {
    pub version: Option<String>,
    pub client: Option<String>,
    pub has_capabilities: bool,
    /// From the capabilities here or, in `initialize`, from those in its params.
    pub can_elicit: bool,
}

#[derive(Debug)]
pub enum Kind {
    Initialize {
        version: Option<String>,
        client: Option<String>,
    },
    Discover,
    Ping,
    SetLogLevel,
    ListTools {
        has_cursor: bool,
    },
    /// A call that cannot be read is still a call: it is refused and recorded like any other.
    CallTool(Result<CallParams, Box<BadCall>>),
    Listen {
        to_tools: bool,
    },
    Unsupported,
}

impl Incoming {
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        match Message::parse(text)? {
            Message::Request { id, method, params } => Request::read(id, &method, params)
                .map(|request| Self::Request(Box::new(request)))
                .map_err(|error| {
                    Malformed::new(id, INVALID_PARAMS, format!("Bad params: {error}"))
                }),
            Message::Notification { method, params: Some(params) }
                if method == "notifications/cancelled" =>
            {
                let id = Object::parse(params).ok().and_then(|params| params.get("requestId"));
                Ok(id.map_or(Self::Ignored, |id| Self::Cancelled(id.to_owned())))
            }
            Message::Notification { .. } => Ok(Self::Ignored),
            Message::Response { id, answer } => {
                Ok(Self::Answer(id.to_owned(), answer.map_or(Answer::None, Answer::read)))
            }
        }
    }
}

impl Request {
    fn read(id: &str, method: &str, params: Option<&str>) -> Result<Self, JsonError> {
        let object = |json: Option<_>| json.map(Object::parse_with_duplicates).transpose();
        let mut misshapen = None;
        let mut object = |json| {
            object(json).map_err(|error| misshapen = Some(error)).ok().flatten().unwrap_or_default()
        };
        let params = object(params);
        let meta = object(params.present("_meta"));
        let duplicate = params.duplicate().or_else(|| meta.duplicate());
        let flaw = misshapen.or(duplicate.map(|key| JsonError::DuplicateKey(key.to_owned())));
        let kind = match (method, flaw) {
            ("tools/call", flaw) => Kind::CallTool(CallParams::read(&params, &meta, flaw)),
            (_, Some(flaw)) => return Err(flaw),
            ("initialize", _) => Kind::Initialize {
                version: params.string("protocolVersion").map(Into::into),
                client: params.object("clientInfo").as_ref().and_then(client_label),
            },
            ("server/discover", _) => Kind::Discover,
            ("ping", _) => Kind::Ping,
            ("logging/setLevel", _) => Kind::SetLogLevel,
            ("tools/list", _) => Kind::ListTools {
                has_cursor: params.string("cursor").is_some_and(|cursor| !cursor.is_empty()),
            },
            ("subscriptions/listen", _) => {
                let wanted = params.object("notifications").unwrap_or_default();
                Kind::Listen { to_tools: wanted.get("toolsListChanged") == Some("true") }
            }
            _ => Kind::Unsupported,
        };
        let capabilities = match kind {
            Kind::Initialize { .. } => params.object("capabilities"),
            _ => meta.object(meta::CLIENT_CAPABILITIES),
        };
        let stated = Stated {
            can_elicit: capabilities.as_ref().is_some_and(elicitation::is_supported),
            version: meta.string(meta::PROTOCOL_VERSION).map(Into::into),
            client: meta.object(meta::CLIENT_INFO).as_ref().and_then(client_label),
            has_capabilities: meta
                .get(meta::CLIENT_CAPABILITIES)
                .is_some_and(|c| c.starts_with('{')),
        };
        Ok(Self { id: id.to_owned(), method: method.to_owned(), stated, kind })
    }
}

/// `name/version`, as the client reports them.
fn client_label(info: &Object<'_>) -> Option<String> {
    let mut label = info.string("name")?.into_owned();
    if let Some(version) = info.string("version") {
        label.extend(["/", &version]);
    }
    if let Some((end, _)) = label.char_indices().nth(MAX_CLIENT_CHARS) {
        label.truncate(end);
    }
    Some(label)
}
