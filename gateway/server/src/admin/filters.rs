//! Reads the query parameters by which both the list of calls and the stream are filtered.

use std::time::SystemTime;

use toolgate_core::CallState;
use toolgate_store::parse_time;

use super::error::ApiError;

/// `name` is the parameter's.
pub fn time(name: &str, text: Option<&str>) -> Result<Option<SystemTime>, ApiError> {
    text.map(parse_time).transpose().map_err(|help| ApiError::unusable(name, help))
}

/// The words of a list with commas, in lower case.
pub fn words(list: Option<&str>) -> impl Iterator<Item = String> {
    let words = list.into_iter().flat_map(|list| list.split(','));
    words.map(|word| word.trim().to_ascii_lowercase())
}

pub fn states(words: impl Iterator<Item = String>) -> Result<Vec<CallState>, ApiError> {
    let unknown = || {
        let all = CallState::ALL.map(CallState::as_str).join(", ");
        ApiError::unusable("state", format!("use {all}"))
    };
    words.map(|word| CallState::parse(&word).ok_or_else(unknown)).collect()
}
