//! A call's arguments as an HTTP request, without I/O and without credentials.

mod body;
mod guard;
mod path;
pub mod routes;
mod style;
pub mod template;

use guard::NameGuard;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use path::expand;
use routes::Routes;
use style::Pair;
use toolgate_config::OpenApi;
use toolgate_wire::json::Tree;
use toolgate_wire::text::{excerpt, percent_encode};
use url::Url;

use crate::media;
use crate::plan::{ArgumentLocation, RequestPlan, Slot, Style};

/// Most servers refuse a far shorter one.
const MAX_URL_BYTES: usize = 60_000;

/// Why arguments that fit their schema still cannot be sent.
#[derive(Debug, thiserror::Error)]
pub enum ArgumentError {
    #[error("`{0}` cannot be empty, or have `.` or `..` as a step, since it is part of a path")]
    Segment(String),
    #[error("`{0}` must have the form `{1}`, since it is part of a path")]
    Pattern(String, String),
    #[error("The arguments make the path of another operation. Call this service's tool `{0}`")]
    OtherTool(String),
    #[error("The arguments make the path of another operation, which is not offered as a tool")]
    OtherOperation,
    #[error("`{0}` holds a line break or another character that a header cannot")]
    Control(String),
    #[error("An item of `{0}` holds {1:?}, which is what separates its items")]
    Delimiter(String, &'static str),
    #[error(
        "The key `{}` would take the place of another argument, or of one that the gateway sets",
        excerpt(.0, 100)
    )]
    Taken(String),
    #[error(
        r#"`{0}` is not a file. Give its bytes in Base64, or an object such as {{"text": "…"}}"#
    )]
    File(String),
    #[error("`{0}` holds a character that {1}, the charset of this body, does not have")]
    Charset(String, &'static str),
    #[error("The arguments make a URL of more than {MAX_URL_BYTES} bytes")]
    TooLong,
    #[error("The arguments cannot be read")]
    Unreadable,
}

#[derive(Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: bytes::Bytes,
}

/// One argument of a call.
#[derive(Clone, Copy)]
struct CallArgument<'a> {
    argument: &'a str,
    slot: &'a Slot,
    value: &'a Tree,
    /// The plan has a slot for it.
    is_declared: bool,
}

impl CallArgument<'_> {
    /// Its name in the request.
    fn name(&self) -> &str {
        self.slot.name.as_deref().unwrap_or(self.argument)
    }
}

impl HttpRequest {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: HeaderMap::new(), body: bytes::Bytes::new() }
    }

    pub fn build(
        api: &OpenApi,
        plan: &RequestPlan,
        base: &Url,
        routes: &Routes,
        arguments: &str,
    ) -> Result<Self, ArgumentError> {
        let arguments = Tree::parse(arguments).map_err(|_| ArgumentError::Unreadable)?;
        let plain = Slot::default();
        let given = Vec::from_iter(arguments.members().iter().map(|(argument, value)| {
            let slot = plan.arguments.get(argument);
            CallArgument {
                argument,
                slot: slot.unwrap_or(&plain),
                value,
                is_declared: slot.is_some(),
            }
        }));
        let guard = NameGuard { api, plan };
        let (path, query) = plan.path.split_once('?').unwrap_or((&plan.path, ""));
        let mut request = Self::get(base.clone());
        request.method = plan.method.parse().map_err(|_| ArgumentError::Unreadable)?;
        // It is set as a path, so nothing in it can be read as a host or a query.
        let path = expand(path, &given)?;
        routes.check(plan, base, &path)?;
        request.url.set_path(&format!("{}{}", base.path().trim_end_matches('/'), path.text));
        request.add_query(&expand(query, &given)?.text);
        for one in given.iter().filter(|one| !one.value.is_null()) {
            request.add(one, &guard)?;
        }
        api.query.iter().for_each(|(name, value)| request.add_pair(name, value));
        if request.url.as_str().len() > MAX_URL_BYTES {
            return Err(ArgumentError::TooLong);
        }
        let accept = format!("{}, */*;q=0.5", plan.accept.as_deref().unwrap_or(media::JSON));
        request.set_header(ACCEPT, &accept, "Accept")?;
        if let Some(body) = &plan.body
            && let Some(content) = body::write(body, &given, &guard)?
        {
            request.set_header(CONTENT_TYPE, &content.media, "Content-Type")?;
            request.body = content.bytes.into();
        }
        Ok(request)
    }

    /// Adds an argument that goes in the query, a header or a cookie.
    fn add(&mut self, one: &CallArgument<'_>, guard: &NameGuard<'_>) -> Result<(), ArgumentError> {
        let CallArgument { argument, slot, value, .. } = *one;
        let name = one.name();
        match slot.place {
            ArgumentLocation::Querystring if slot.media.is_some() => {
                self.add_query(&style::inline(name, slot, value, percent_encode)?)
            }
            ArgumentLocation::Query | ArgumentLocation::Querystring => {
                let pairs = style::pairs(name, slot, value, style::encoder(slot))?;
                self.add_query(&query_text(&guard.checked(one, pairs)?));
            }
            ArgumentLocation::Header => {
                let header = HeaderName::try_from(name).map_err(|_| ArgumentError::Unreadable)?;
                let text = style::inline(name, slot, value, str::to_owned)?;
                self.set_header(header, &text, argument)?;
            }
            ArgumentLocation::Cookie => {
                let encode =
                    if slot.style() == Style::Cookie { str::to_owned } else { percent_encode };
                let pairs = style::pairs(name, slot, value, encode)?;
                for pair in guard.checked(one, pairs)? {
                    // Some servers also end a cookie at a space.
                    if pair.value.contains([';', ' ', '\t']) {
                        return Err(ArgumentError::Control(argument.to_owned()));
                    }
                    self.add_cookie(&format!("{}={}", percent_encode(&pair.name), pair.value))
                        .ok_or_else(|| ArgumentError::Control(argument.to_owned()))?;
                }
            }
            ArgumentLocation::Path | ArgumentLocation::Field | ArgumentLocation::Body => {}
        }
        Ok(())
    }

    fn set_header(
        &mut self,
        name: HeaderName,
        text: &str,
        argument: &str,
    ) -> Result<(), ArgumentError> {
        let value = HeaderValue::from_bytes(text.as_bytes())
            .map_err(|_| ArgumentError::Control(argument.to_owned()))?;
        self.headers.insert(name, value);
        Ok(())
    }

    fn add_query(&mut self, encoded: &str) {
        match self.url.query().filter(|query| !query.is_empty()) {
            _ if encoded.is_empty() => {}
            Some(query) => self.url.set_query(Some(&format!("{query}&{encoded}"))),
            None => self.url.set_query(Some(encoded)),
        }
    }

    pub fn add_pair(&mut self, name: &str, value: &str) {
        self.add_query(&format!("{}={}", percent_encode(name), percent_encode(value)));
    }

    /// `None` if no header can hold it.
    pub fn add_cookie(&mut self, cookie: &str) -> Option<()> {
        let before = self
            .headers
            .get(http::header::COOKIE)
            .map(|before| [before.as_bytes(), b"; "].concat());
        let all =
            HeaderValue::from_bytes(&[&before.unwrap_or_default(), cookie.as_bytes()].concat())
                .ok()?;
        self.headers.insert(http::header::COOKIE, all);
        Some(())
    }
}

fn query_text(pairs: &[Pair]) -> String {
    Vec::from_iter(
        pairs.iter().map(|pair| format!("{}={}", percent_encode(&pair.name), pair.value)),
    )
    .join("&")
}
