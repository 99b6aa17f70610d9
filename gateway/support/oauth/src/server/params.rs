//! The parameters of a query or a form, read as RFC 6749 section 3.1 says.

use url::form_urlencoded;

use super::{ErrorCode, OAuthError};

/// A parameter without a value counts as left out.
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(encoded).into_owned();
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Fails if the parameter has two values, since two readers could each take another.
    pub fn optional(&self, name: &str) -> Result<Option<&str>, OAuthError> {
        let mut values = self.all(name);
        let first = values.next();
        if values.any(|other| Some(other) != first) {
            return Err(ErrorCode::InvalidRequest.because(format!("`{name}` is given twice")));
        }
        Ok(first)
    }

    pub fn required(&self, name: &str) -> Result<&str, OAuthError> {
        let missing = || ErrorCode::InvalidRequest.because(format!("`{name}` is missing"));
        self.optional(name)?.ok_or_else(missing)
    }
}
