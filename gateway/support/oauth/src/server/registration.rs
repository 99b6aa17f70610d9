//! Dynamic client registration (RFC 7591), which stores nothing.
//!
//! Anyone may register, so the `client_id` itself carries the registration, under the store's seal.
//! The seal's key is not the encryption key, so a rotation of that leaves clients registered.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolgate_core::Digest;

use super::client::{self, DeclaredClient, Sender};
use super::tokens::random_text;
use super::{AuthorizationServer, Client, ClientCredentials, Destination, ErrorCode, OAuthError};

const ID_PREFIX: &str = "tgc_";
/// A `client_id` must fit in a URL, beside the other parameters of a request.
const MAX_URIS_BYTES: usize = 1500;
const MAX_URIS: usize = 20;
const PUBLIC: &str = "none";
const SECRET_METHODS: [&str; 2] = ["client_secret_basic", "client_secret_post"];
const UNKNOWN_CLIENT: &str = "this gateway has not registered the client; \
    remove the server from the client and add it again";

/// What a `client_id` holds. It is a stored format, with short names to keep the id short.
#[derive(Serialize, Deserialize)]
struct Registration {
    #[serde(rename = "n")]
    name: String,
    #[serde(rename = "r")]
    redirect_uris: Vec<String>,
    /// The hash of a random secret. It also makes the id unlike any other, so that a consent is to
    /// one installation of a program.
    #[serde(rename = "h")]
    secret_hash: String,
    /// The client was told that secret, and must send it.
    #[serde(rename = "c")]
    is_confidential: bool,
}

impl AuthorizationServer {
    /// Answers a client's `metadata` with its registration.
    pub fn register(&self, metadata: &Value) -> Result<Value, OAuthError> {
        if !metadata.is_object() {
            return Err(ErrorCode::InvalidClientMetadata.because("the body must be a JSON object"));
        }
        check_grant_types(metadata)?;
        let asked_method = metadata.get("token_endpoint_auth_method").and_then(Value::as_str);
        // RFC 7591 lets the server choose in place of a method that it lacks.
        let method = asked_method.filter(|asked| SECRET_METHODS.contains(asked)).unwrap_or(PUBLIC);
        let secret = random_text()?;
        let registration = Registration {
            name: client::name_in(metadata),
            redirect_uris: read_redirect_uris(metadata)?,
            secret_hash: hash_of(&secret),
            is_confidential: method != PUBLIC,
        };
        let body = URL_SAFE_NO_PAD.encode(json!(registration).to_string());
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut answer = json!({
            "client_id": self.store.seal().close(&format!("{ID_PREFIX}{body}"), ""),
            "client_id_issued_at": now.as_secs(),
            "client_name": registration.name,
            "redirect_uris": registration.redirect_uris,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if let Some(members) = answer.as_object_mut()
            && registration.is_confidential
        {
            members.insert("client_secret".into(), secret.into());
            members.insert("client_secret_expires_at".into(), 0.into());
        }
        Ok(answer)
    }

    pub(super) fn registered_client(&self, id: &str) -> Result<DeclaredClient, OAuthError> {
        let Registration { name, redirect_uris, is_confidential, .. } = self.registration(id)?;
        let client = Client { key: client::key_of(id), name, publisher: None, is_confidential };
        Ok(DeclaredClient { client, redirect_uris })
    }

    /// Checks the secret of a client that has one. A metadata document is not fetched for this: it
    /// was checked when its client's grant was made.
    pub(super) fn authenticate(&self, sent: &ClientCredentials) -> Result<Sender, OAuthError> {
        let Some(id) = &sent.id else { return Ok(Sender(None)) };
        if !super::documents::is_url(id) {
            let registration = self.registration(id)?;
            // Hashes are compared, so the time that it takes says nothing of the secret.
            let sent_hash = sent.secret.as_deref().map(hash_of);
            if registration.is_confidential && sent_hash != Some(registration.secret_hash) {
                return Err(ErrorCode::InvalidClient.because("the secret is missing or wrong"));
            }
        }
        Ok(Sender(Some(client::key_of(id))))
    }

    fn registration(&self, id: &str) -> Result<Registration, OAuthError> {
        let read = || {
            let body = self.store.seal().open(id, "")?.strip_prefix(ID_PREFIX)?;
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(body).ok()?).ok()
        };
        read().ok_or_else(|| ErrorCode::InvalidClient.because(UNKNOWN_CLIENT))
    }
}

fn hash_of(secret: &str) -> String {
    URL_SAFE_NO_PAD.encode(Digest::of(secret).0)
}

/// A client may list grants that the gateway lacks, as VS Code does the device code.
fn check_grant_types(metadata: &Value) -> Result<(), OAuthError> {
    match metadata.get("grant_types").and_then(Value::as_array) {
        Some(listed) if !listed.iter().any(|grant| grant == "authorization_code") => {
            let why = "`grant_types` must have authorization_code; a service uses a key instead";
            Err(ErrorCode::InvalidClientMetadata.because(why))
        }
        _ => Ok(()),
    }
}

fn read_redirect_uris(metadata: &Value) -> Result<Vec<String>, OAuthError> {
    let invalid = |why: &str| ErrorCode::InvalidRedirectUri.because(why);
    let uris = client::redirect_uris_in(metadata)
        .ok_or_else(|| invalid("`redirect_uris` must be a list of one or more URIs"))?;
    if uris.len() > MAX_URIS || uris.iter().map(String::len).sum::<usize>() > MAX_URIS_BYTES {
        return Err(invalid("register at most 20 redirect URIs, of 1500 bytes in all"));
    }
    for uri in &uris {
        Destination::of(uri).map_err(|why| invalid(&why.to_string()))?;
    }
    Ok(uris)
}
