//! Extractors that fail with an [`ApiError`], and a response of JSON that is text already.

use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toolgate_core::Holder;
use toolgate_wire::{headers, text};
use url::form_urlencoded;

use super::SharedAdmin;
use super::error::ApiError;

const NOT_STRINGS: &str =
    "The body must be empty, or a JSON object whose members are strings or lists of strings";

/// A body of JSON, whatever its `Content-Type` says. An empty one stands for `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<SharedAdmin> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, admin: &SharedAdmin) -> Result<Self, ApiError> {
        let body = admin.bodies.read(request.into_body(), Holder::Sole).await?;
        let json = text::decode(&body.bytes).map_err(unusable_body)?;
        let members = if json.is_empty() { Ok(Map::new()) } else { serde_json::from_str(&json) };
        match members {
            Ok(members) if members.values().all(is_text) => {
                serde_json::from_value(members.into()).map(Self).map_err(unusable_body)
            }
            _ => Err(ApiError::bad_request(NOT_STRINGS)),
        }
    }
}

fn is_text(member: &Value) -> bool {
    member.is_string() || member.as_array().is_some_and(|all| all.iter().all(Value::is_string))
}

fn unusable_body(why: impl std::fmt::Display) -> ApiError {
    ApiError::bad_request(format!("The body cannot be used: {why}"))
}

/// The query's parameters, all of them strings. One that is empty counts as left out, which is how
/// a form sends a blank field.
pub struct QueryParams<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<SharedAdmin> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, _: &SharedAdmin) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let given = Value::from_iter(pairs.filter(|(_, value)| !value.is_empty()));
        serde_json::from_value(given)
            .map(Self)
            .map_err(|why| ApiError::bad_request(format!("The query cannot be used: {why}")))
    }
}

pub struct PathParams<T>(pub T);

impl<T: DeserializeOwned + Send> FromRequestParts<SharedAdmin> for PathParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, admin: &SharedAdmin) -> Result<Self, ApiError> {
        match Path::from_request_parts(head, admin).await {
            Ok(Path(params)) => Ok(Self(params)),
            Err(rejection) => Err(ApiError::new(rejection.status(), rejection.body_text())),
        }
    }
}

/// JSON that holds a call's arguments. It stays text, so that they keep every digit.
pub struct JsonText(pub String);

impl IntoResponse for JsonText {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, headers::JSON)], self.0).into_response()
    }
}
