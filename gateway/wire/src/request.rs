//! What a client may send, read into a form that outlives the bytes it came in.

use crate::call::{BadCall, CallParams};
use crate::json::{JsonError, Object, as_array, as_str};
use crate::rpc::{INVALID_PARAMS, Malformed, Message, RpcError};
use crate::{ClientCapabilities, Level, Method, meta};

/// A client's name goes into every ledger row and into its session id.
const MAX_CLIENT_CHARS: usize = 64;

/// A message from a client.
#[derive(Debug)]
pub enum Incoming {
    Request(Box<Request>),
    /// The client no longer wants the request with this id.
    Cancelled(String),
    /// A legacy client's response to the gateway's question with this id.
    Answer(String, Result<String, RpcError>),
    /// Any other notification.
    Ignored,
}

#[derive(Debug)]
pub struct Request {
    /// The JSON-RPC id, as JSON text.
    pub id: String,
    pub method: String,
    pub stated: RequestMeta,
    pub kind: RequestKind,
}

/// What a request's `_meta` says about its sender.
#[derive(Debug, Default)]
pub struct RequestMeta {
    pub version: Option<String>,
    /// The client's `name/version`.
    pub client: Option<String>,
    /// Whether `_meta` has a capabilities object, even an empty one.
    pub has_capabilities: bool,
    /// From the capabilities in `_meta` or, for `initialize`, from those in its params.
    pub abilities: ClientCapabilities,
    pub log_level: Option<Level>,
}

/// What a request asks for, with the params that the gateway needs.
#[derive(Debug)]
pub enum RequestKind {
    Initialize {
        version: Option<String>,
        client: Option<String>,
    },
    Discover,
    Ping,
    /// `None` for an unknown level.
    SetLogLevel(Option<Level>),
    List {
        what: ListKind,
        has_cursor: bool,
    },
    /// A call that cannot be read is still a call: it is refused and recorded like any other.
    Call(Box<Result<CallParams, Box<BadCall>>>),
    Subscribe(String),
    Unsubscribe(String),
    Listen(SubscriptionFilter),
    Unsupported,
}

/// One of the lists that a server offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ListKind {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl ListKind {
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => "tools/list",
            Self::Prompts => "prompts/list",
            Self::Resources => "resources/list",
            Self::Templates => "resources/templates/list",
        }
    }

    /// The member of the result that holds the list.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        }
    }

    /// The list's key in a subscription's filter, and the method that notifies of a change to it.
    pub fn announcement(self) -> (&'static str, &'static str) {
        match self {
            Self::Tools => ("toolsListChanged", "notifications/tools/list_changed"),
            Self::Prompts => ("promptsListChanged", "notifications/prompts/list_changed"),
            Self::Resources | Self::Templates => {
                ("resourcesListChanged", "notifications/resources/list_changed")
            }
        }
    }
}

/// The notifications that a modern client asks for with `subscriptions/listen`.
#[derive(Debug)]
pub struct SubscriptionFilter {
    pub lists: Vec<ListKind>,
    pub uris: Vec<String>,
}

impl SubscriptionFilter {
    fn read(wanted: &Object<'_>) -> Self {
        let lists = ListKind::ALL
            .into_iter()
            .filter(|list| wanted.get(list.announcement().0) == Some("true"));
        let uris = wanted.get("resourceSubscriptions").and_then(as_array).unwrap_or_default();
        Self {
            lists: lists.collect(),
            uris: uris.into_iter().filter_map(as_str).map(Into::into).collect(),
        }
    }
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
                Ok(Self::Answer(id.to_owned(), answer.map(Into::into)))
            }
        }
    }
}

impl Request {
    fn read(id: &str, method: &str, params: Option<&str>) -> Result<Self, JsonError> {
        let mut shape_error = None;
        let mut parse_object = |json: Option<_>| match json.map(Object::parse_with_duplicates) {
            Some(Ok(object)) => object,
            Some(Err(error)) => {
                shape_error = Some(error);
                Object::default()
            }
            None => Object::default(),
        };
        let params = parse_object(params);
        let meta = parse_object(params.present("_meta"));
        let duplicate = params.duplicate().or_else(|| meta.duplicate());
        let error = shape_error.or(duplicate.map(|key| JsonError::DuplicateKey(key.to_owned())));
        let kind = match (Method::parse(method), error) {
            (Some(method), error) => {
                RequestKind::Call(Box::new(CallParams::read(method, &params, &meta, error)))
            }
            (None, Some(error)) => return Err(error),
            (None, None) => RequestKind::read(method, &params),
        };
        let capabilities = match kind {
            RequestKind::Initialize { .. } => params.object("capabilities"),
            _ => meta.object(meta::CLIENT_CAPABILITIES),
        };
        let stated = RequestMeta {
            abilities: capabilities.as_ref().map(ClientCapabilities::read).unwrap_or_default(),
            log_level: meta.string(meta::LOG_LEVEL).and_then(|name| Level::parse(&name)),
            version: meta.string(meta::PROTOCOL_VERSION).map(Into::into),
            client: meta.object(meta::CLIENT_INFO).as_ref().and_then(client_label),
            has_capabilities: meta
                .get(meta::CLIENT_CAPABILITIES)
                .is_some_and(|json| json.starts_with('{')),
        };
        Ok(Self { id: id.to_owned(), method: method.to_owned(), stated, kind })
    }
}

impl RequestKind {
    fn read(method: &str, params: &Object<'_>) -> Self {
        let text = |key| params.string(key).unwrap_or_default().into_owned();
        match method {
            "initialize" => Self::Initialize {
                version: params.string("protocolVersion").map(Into::into),
                client: params.object("clientInfo").as_ref().and_then(client_label),
            },
            "server/discover" => Self::Discover,
            "ping" => Self::Ping,
            "logging/setLevel" => Self::SetLogLevel(Level::parse(&text("level"))),
            "resources/subscribe" => Self::Subscribe(text("uri")),
            "resources/unsubscribe" => Self::Unsubscribe(text("uri")),
            "subscriptions/listen" => Self::Listen(SubscriptionFilter::read(
                &params.object("notifications").unwrap_or_default(),
            )),
            _ => match ListKind::ALL.into_iter().find(|list| list.method() == method) {
                Some(what) => Self::List { what, has_cursor: !text("cursor").is_empty() },
                None => Self::Unsupported,
            },
        }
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
