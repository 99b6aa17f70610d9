//! What a server's `WWW-Authenticate` says about bearer tokens.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

#[derive(Debug, Default)]
pub struct Challenge {
    pub metadata: Option<String>,
    pub scope: Option<String>,
    pub lacks_scope: bool,
}

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Option<Self> {
        let values =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let mut challenges =
            values.flat_map(|value| http_auth::ChallengeParser::new(value).map_while(Result::ok));
        let bearer =
            challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))?;
        let param = |name| {
            bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.to_unescaped())
        };
        Some(Self {
            metadata: param("resource_metadata"),
            scope: param("scope"),
            lacks_scope: param("error").as_deref() == Some("insufficient_scope"),
        })
    }
}
