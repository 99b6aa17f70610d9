//! The admin API's errors, and the status that each failure of an action gets.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::CONNECTION;
use http::{HeaderName, HeaderValue, StatusCode};
use serde::Serialize;
use toolgate_ops::approvals::RulingError;
use toolgate_ops::calls::CallError;
use toolgate_ops::pins::PinError;
use toolgate_ops::policy::ExplainError;
use toolgate_ops::suspensions::SuspensionError;
use toolgate_store::StoreError;
use utoipa::ToSchema;

use crate::http::body::BodyError;
use crate::http::challenge::AuthChallenge;

pub struct ApiError {
    pub status: StatusCode,
    message: String,
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Error)]
pub struct ErrorBody {
    error: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), headers: Vec::new() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// For a parameter or a member of the body whose value is wrong.
    pub fn unusable(name: &str, help: impl std::fmt::Display) -> Self {
        Self::bad_request(format!("`{name}` cannot be used; {help}"))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(ErrorBody { error: self.message })).into_response();
        response.headers_mut().extend(self.headers);
        response
    }
}

impl From<AuthChallenge> for ApiError {
    /// The connection is closed, so that an unauthenticated client cannot hold it open.
    fn from(AuthChallenge { status, message, header }: AuthChallenge) -> Self {
        let close = (CONNECTION, HeaderValue::from_static("close"));
        Self { status, message, headers: header.into_iter().chain([close]).collect() }
    }
}

impl From<BodyError> for ApiError {
    fn from(error: BodyError) -> Self {
        Self::new(error.status(), error)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        let status = match error {
            CallError::NoSuchCall(_) => StatusCode::NOT_FOUND,
            CallError::OwnCall => StatusCode::FORBIDDEN,
            CallError::NotUncertain { .. } => StatusCode::CONFLICT,
            CallError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<ExplainError> for ApiError {
    fn from(error: ExplainError) -> Self {
        let status = match error {
            ExplainError::NoSuchTool(_)
            | ExplainError::NoSuchPrincipal(_)
            | ExplainError::NeverSeen(_) => StatusCode::NOT_FOUND,
            ExplainError::Lock(_) | ExplainError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<PinError> for ApiError {
    fn from(error: PinError) -> Self {
        let status = match error {
            PinError::ShortHash(_) => StatusCode::BAD_REQUEST,
            PinError::UnknownName { .. } | PinError::Unchanged(_) => StatusCode::NOT_FOUND,
            PinError::NotReviewed(_) | PinError::Frozen => StatusCode::CONFLICT,
            PinError::Unreachable { .. } | PinError::Lock(_) | PinError::Store(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}

impl From<RulingError> for ApiError {
    fn from(error: RulingError) -> Self {
        let status = match error {
            RulingError::NoRequest(_) => StatusCode::NOT_FOUND,
            RulingError::AlreadyDecided { .. }
            | RulingError::AlreadyVoted(_)
            | RulingError::StillOpen(_)
            | RulingError::CoversMore(_) => StatusCode::CONFLICT,
            RulingError::OwnRequest
            | RulingError::OnlyViewer
            | RulingError::NeedsAuthentication(_)
            | RulingError::NotAnApprover { .. }
            | RulingError::MayNotReject(_)
            | RulingError::TooWide(_) => StatusCode::FORBIDDEN,
            RulingError::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<SuspensionError> for ApiError {
    fn from(error: SuspensionError) -> Self {
        let status = match error {
            SuspensionError::UnknownName { .. }
            | SuspensionError::LikelyMisspelt { .. }
            | SuspensionError::NotSuspended(_) => StatusCode::NOT_FOUND,
            SuspensionError::Unlisted { .. } | SuspensionError::Store(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}
