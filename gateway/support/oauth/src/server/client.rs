//! What the gateway knows of a client, however it has named itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolgate_core::Digest;
use toolgate_wire::text::{head, is_hidden};

use super::{ErrorCode, OAuthError};

const MAX_NAME_BYTES: usize = 100;
const UNNAMED: &str = "An unnamed client";

/// A client, as its consents and grants store it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Client {
    /// The hash of its `client_id`, which can be long.
    pub key: String,
    /// What it calls itself.
    pub name: String,
    /// The host of its metadata document. `None` if it has registered, which anyone can do under
    /// any name.
    pub publisher: Option<String>,
    /// It was given a secret when it registered.
    pub(super) is_confidential: bool,
}

/// A client with the redirect URIs that it has declared.
#[derive(Clone)]
pub(super) struct DeclaredClient {
    pub client: Client,
    pub redirect_uris: Vec<String>,
}

/// What a request to the token or the revocation endpoint says of its client.
#[derive(Default)]
pub struct ClientCredentials {
    pub id: Option<String>,
    pub secret: Option<String>,
}

/// The key of the client that a request has shown itself to be from, if it has named one.
pub(super) struct Sender(pub Option<String>);

impl Sender {
    /// A public client's id is no secret, so nothing is lost if it leaves that out.
    pub fn check_is(&self, client: &Client) -> Result<(), OAuthError> {
        match &self.0 {
            Some(key) if *key == client.key => Ok(()),
            Some(_) => Err(ErrorCode::InvalidGrant.because("it was issued to another client")),
            None if client.is_confidential => {
                Err(ErrorCode::InvalidClient.because("send the client's id and secret"))
            }
            None => Ok(()),
        }
    }
}

pub(super) fn key_of(client_id: &str) -> String {
    Digest::of(client_id).hex()
}

/// The `client_name` of a client's metadata, short, and without characters that could disguise it.
pub(super) fn name_in(metadata: &Value) -> String {
    let given = metadata.get("client_name").and_then(Value::as_str).unwrap_or_default();
    let words = Vec::from_iter(given.split_whitespace()).join(" ");
    let visible = words.replace(|c: char| c.is_control() || is_hidden(c), "");
    match head(&visible, MAX_NAME_BYTES).trim() {
        "" => UNNAMED.to_owned(),
        name => name.to_owned(),
    }
}

/// The `redirect_uris` of a client's metadata. `None` unless it is a list of one or more strings.
pub(super) fn redirect_uris_in(metadata: &Value) -> Option<Vec<String>> {
    let listed = metadata.get("redirect_uris")?.as_array().filter(|all| !all.is_empty())?;
    listed.iter().map(|uri| uri.as_str().map(String::from)).collect()
}
