//! The signed token that tells an upstream who is calling, and the keys that check it.
//!
//! The signing key is derived from `encryption_key`. So all replicas have it without sharing
//! anything further, the database never holds it, and it is rotated with that key.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::agreement::{ECDH_P256, PrivateKey};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use toolgate_config::{GATEWAY_NAME, Signing};
use toolgate_wire::digest::sha256_hex;

const LIFETIME: Duration = Duration::from_secs(300);
const SALT: &[u8] = b"toolgate signing 1";
const KEY_ID_DIGITS: usize = 16;
/// The length of a P-256 scalar, and of each coordinate of a point.
const FIELD_BYTES: usize = 32;

#[derive(Debug, thiserror::Error)]
#[error("no token can be signed with `encryption_key`; choose another key")]
pub struct SigningError;

impl From<Unspecified> for SigningError {
    fn from(_: Unspecified) -> Self {
        Self
    }
}

struct SigningKey {
    id: String,
    private: EncodingKey,
    /// The public point, as SEC 1 writes it: a tag, and then both coordinates.
    point: Vec<u8>,
}

impl SigningKey {
    fn derive(secret: &str) -> Result<Self, SigningError> {
        let mut scalar = [0; FIELD_BYTES];
        let extracted = Salt::new(HKDF_SHA256, SALT).extract(secret.as_bytes());
        extracted.expand(&[b"ES256"], HKDF_SHA256)?.fill(&mut scalar)?;
        // The library works out a scalar's point only for key agreement, on the same curve.
        let private =
            PrivateKey::from_private_key(&ECDH_P256, &scalar).map_err(Unspecified::from)?;
        let point = private.compute_public_key()?.as_ref().to_vec();
        let algorithm = &ECDSA_P256_SHA256_FIXED_SIGNING;
        let pair = EcdsaKeyPair::from_private_key_and_public_key(algorithm, &scalar, &point);
        let document = pair.map_err(Unspecified::from)?.to_pkcs8v1()?;
        Ok(Self {
            id: sha256_hex(&point).chars().take(KEY_ID_DIGITS).collect(),
            private: EncodingKey::from_ec_der(document.as_ref()),
            point,
        })
    }

    fn public_jwk(&self) -> Value {
        let coordinates = self.point.get(1..).unwrap_or_default().chunks(FIELD_BYTES);
        let mut coordinates = coordinates.map(|bytes| URL_SAFE_NO_PAD.encode(bytes));
        json!({
            "kty": "EC",
            "crv": "P-256",
            "use": "sig",
            "alg": "ES256",
            "kid": self.id,
            "x": coordinates.next(),
            "y": coordinates.next(),
        })
    }
}

/// The JSON Web Key Set for these values of `encryption_key`.
pub fn published_keys(secrets: &[String]) -> Result<Value, SigningError> {
    let keys = secrets.iter().map(|secret| Ok(SigningKey::derive(secret)?.public_jwk()));
    Ok(json!({ "keys": keys.collect::<Result<Vec<_>, SigningError>>()? }))
}

/// A token for `principal` or, with `None`, for the gateway itself.
pub fn sign(
    signing: &Signing,
    principal: Option<&str>,
    groups: &[String],
    now: SystemTime,
) -> Result<String, SigningError> {
    let key = SigningKey::derive(&signing.secret)?;
    let issued = now.duration_since(UNIX_EPOCH).map_err(|_| SigningError)?;
    let claims = json!({
        "iss": signing.issuer,
        "aud": signing.audience,
        "sub": principal.unwrap_or(GATEWAY_NAME),
        "groups": groups,
        "gateway": principal.is_none(),
        "iat": issued.as_secs(),
        "exp": (issued + LIFETIME).as_secs(),
    });
    let header = Header { kid: Some(key.id), ..Header::new(Algorithm::ES256) };
    jsonwebtoken::encode(&header, &claims, &key.private).map_err(|_| SigningError)
}
