//! `[openapi.auth.SCHEME]`: what satisfies one of a description's security schemes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use toolgate_wire::text::percent_encode;

use crate::Diagnostic;
use crate::endpoint::read_url;
use crate::field::Field;
use crate::namespace::TOP_KEYS;
use crate::program::warn_of_bare_variable;

#[derive(PartialEq, Eq)]
pub enum Credential {
    /// An API key or a bearer token.
    Token(String),
    /// `user:password` in Base64.
    Basic(String),
    Client {
        id: String,
        secret: String,
        token_url: Option<Uri>,
        scopes: Option<Vec<String>>,
    },
}

impl Credential {
    pub(crate) fn read(field: Field<'_>) -> Option<Self> {
        let mut table = field.table()?;
        let [key, token, username, password, id, secret, token_url, scopes] = [
            "key",
            "token",
            "username",
            "password",
            "client_id",
            "client_secret",
            "token_url",
            "scopes",
        ]
        .map(|key| table.take(key));
        let misspelt = table.finish(TOP_KEYS);
        let is_client = [id, secret, token_url, scopes].iter().any(Option::is_some);
        match (key, token, username, password, id.zip(secret)) {
            (Some(token), None, None, None, _) | (None, Some(token), None, None, _)
                if !is_client =>
            {
                hidden(token).map(Self::Token)
            }
            (None, None, Some(username), password, _) if !is_client => {
                // Some services take a key as the user's name.
                let (username, password) = match password {
                    Some(password) => (username.word(), hidden(password)),
                    None => (hidden(username), Some(String::new())),
                };
                let encoded = STANDARD.encode(format!("{}:{}", username?, password?));
                field.reader.keep_secret(&encoded);
                Some(Self::Basic(encoded))
            }
            (None, None, None, None, Some((id, secret))) => {
                let (id, secret) = (id.word(), hidden(secret));
                let scopes =
                    scopes.map(|all| all.list().into_iter().filter_map(Field::word).collect());
                Some(Self::Client {
                    token_url: token_url.and_then(read_url),
                    scopes,
                    id: id?,
                    secret: secret?,
                })
            }
            _ if !misspelt.is_empty() => None,
            _ => {
                let problem = Diagnostic::error(format!("`{}` does not hold one credential", field.key))
                    .help("give `key`; or `token`; or `username` and `password`; or `client_id` and `client_secret`");
                field.reader.report(problem.at(&field.key_place()));
                None
            }
        }
    }
}

fn hidden(field: Field<'_>) -> Option<String> {
    let value = field.word()?;
    warn_of_bare_variable(field, &value);
    if value.contains(char::is_control) {
        return field.reject("holds a line break or control character", "remove it");
    }
    keep_secret(field, &value);
    // Without its scheme, as in `token TOKEN`.
    value.split_once(' ').inspect(|(_, token)| keep_secret(field, token));
    Some(value)
}

/// Also as a URL spells it, since services echo their URLs.
pub fn keep_secret(field: Field<'_>, value: &str) {
    field.reader.keep_secret(value);
    field.reader.keep_secret(&percent_encode(value));
}
