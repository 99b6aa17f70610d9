//! `[openapi.auth.SCHEME]`: what satisfies one of a description's security schemes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use serde_json::Value;
use toolgate_wire::text::percent_encode;

use crate::namespace::top_level_keys;
use crate::program::warn_of_bare_variable;
use crate::reader::types::{NonEmptyList, Word, string_schema};
use crate::reader::{Field, Keys, ValueType, keys};

const FORMS: &str = "give `key`; or `token`; or `username` and `password`; \
    or `client_id` and `client_secret`";

keys! {
    /// One credential.
    struct CredentialKeys<'a> {
        /// An API key.
        key: SecretText,
        /// A bearer token.
        token: SecretText,
        /// For basic authentication.
        username: Word,
        /// For basic authentication.
        password: SecretText,
        /// For OAuth client credentials.
        client_id: Word,
        /// For OAuth client credentials.
        client_secret: SecretText,
        /// In place of the description's.
        token_url: Uri,
        /// In place of those that each operation names.
        scopes: NonEmptyList<Word>,
    }
}

#[derive(PartialEq, Eq)]
pub enum Credential {
    /// An API key or a bearer token.
    Token(String),
    /// `user:password` in Base64.
    Basic(String),
    /// An OAuth client, for the client credentials grant.
    Client { id: String, secret: String, token_url: Option<Uri>, scopes: Option<Vec<String>> },
}

impl ValueType<'_> for Credential {
    type Value = Self;

    fn read(field: Field<'_>) -> Option<Self> {
        let keys = field.read::<CredentialKeys>()?;
        let misspelt = keys.key_check().below_top_level(top_level_keys()).run();
        let has_basic_keys = keys.username.is_given() || keys.password.is_given();
        let is_whole_client = keys.client_id.is_given() && keys.client_secret.is_given();
        let has_client_keys = keys.client_id.is_given()
            || keys.client_secret.is_given()
            || keys.token_url.is_given()
            || keys.scopes.is_given();
        match [keys.key.is_given(), keys.token.is_given(), has_basic_keys, has_client_keys] {
            [true, false, false, false] => keys.key.read().map(Self::Token),
            [false, true, false, false] => keys.token.read().map(Self::Token),
            [false, false, true, false] if keys.username.is_given() => read_basic(&keys),
            [false, false, false, true] if is_whole_client => read_client(&keys),
            _ => {
                if misspelt.is_empty() {
                    let message = format!("`{}` does not hold one credential", field.key);
                    field.report_key(message, FORMS);
                }
                None
            }
        }
    }

    fn schema() -> Value {
        CredentialKeys::table_schema()
    }
}

fn read_basic(keys: &CredentialKeys<'_>) -> Option<Credential> {
    let pair = if keys.password.is_given() {
        let username = keys.username.read();
        let password = keys.password.read();
        format!("{}:{}", username?, password?)
    } else {
        // Some services take a key as the user's name.
        format!("{}:", keys.username.field()?.read::<SecretText>()?)
    };
    let encoded = STANDARD.encode(pair);
    keys.table.reader.keep_secret(&encoded);
    Some(Credential::Basic(encoded))
}

fn read_client(keys: &CredentialKeys<'_>) -> Option<Credential> {
    let id = keys.client_id.read();
    let secret = keys.client_secret.read();
    let scopes = keys.scopes.read();
    let token_url = keys.token_url.read();
    Some(Credential::Client { id: id?, secret: secret?, token_url, scopes })
}

/// A string that can stand in a header, and is kept secret.
struct SecretText;

impl ValueType<'_> for SecretText {
    type Value = String;

    fn read(field: Field<'_>) -> Option<String> {
        let value = field.word()?;
        warn_of_bare_variable(field, &value);
        if value.contains(char::is_control) {
            return field.reject("holds a line break or control character", "remove it");
        }
        keep_secret_in_urls(field, &value);
        // The value may begin with a scheme, as in `token TOKEN`.
        if let Some((_, token)) = value.split_once(' ') {
            keep_secret_in_urls(field, token);
        }
        Some(value)
    }

    fn schema() -> Value {
        string_schema()
    }
}

/// Keeps `value` secret both as it is and percent-encoded, since services echo their URLs.
pub fn keep_secret_in_urls(field: Field<'_>, value: &str) {
    field.reader.keep_secret(value);
    field.reader.keep_secret(&percent_encode(value));
}
