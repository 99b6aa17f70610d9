//! The admin API's errors.

use http::StatusCode;
use serde_json::json;
use toolgate_catalog::LockError;
use toolgate_store::StoreError;

use crate::http::reply::{self, Response};

pub struct Problem(pub StatusCode, pub String);

/// JSON text.
pub type Answer = Result<String, Problem>;

pub fn not_found(words: impl Into<String>) -> Problem {
    Problem(StatusCode::NOT_FOUND, words.into())
}

pub fn bad_request(words: impl Into<String>) -> Problem {
    Problem(StatusCode::BAD_REQUEST, words.into())
}

pub fn conflict(words: impl Into<String>) -> Problem {
    Problem(StatusCode::CONFLICT, words.into())
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<LockError> for Problem {
    fn from(error: LockError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<Problem> for Response {
    fn from(Problem(status, words): Problem) -> Self {
        reply::json(status, json!({ "error": words }).to_string())
    }
}
