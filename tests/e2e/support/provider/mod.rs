//! An identity provider that publishes its keys, signs whatever a test wants, and signs people on.
//! It shares no JWT code with the gateway.

mod sign_on;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
    RsaPublicKeyComponents,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use self::sign_on::Accounts;
pub use self::sign_on::{ClaimsIn, Quirks};
use super::{Reply, Service};

pub struct Provider {
    pub service: Service,
    published: Arc<Mutex<Vec<Value>>>,
    key: Arc<Mutex<SigningKey>>,
    accounts: Arc<Mutex<Accounts>>,
}

struct SigningKey {
    id: String,
    pair: EcdsaKeyPair,
}

impl SigningKey {
    fn new(id: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self { id: id.into(), pair }
    }

    fn sign(&self, claims: Value) -> String {
        let sign =
            |text: &[u8]| self.pair.sign(&SystemRandom::new(), text).unwrap().as_ref().to_vec();
        Provider::signed(json!({ "alg": "ES256", "kid": self.id }), claims, sign)
    }
}

/// `object` with the members of `changes`. Null removes one.
fn changed(mut object: Value, changes: &Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().cloned().unwrap_or_default());
    members.retain(|_, value| !value.is_null());
    object
}

/// The pairs of a query or a form.
pub fn form(text: &str) -> HashMap<String, String> {
    url::form_urlencoded::parse(text.rsplit('?').next().unwrap().as_bytes()).into_owned().collect()
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

impl Provider {
    pub fn new() -> Self {
        let published = Arc::new(Mutex::new(Vec::new()));
        let keys = Arc::clone(&published);
        let key = Arc::new(Mutex::new(SigningKey::new("")));
        let accounts = Arc::<Mutex<Accounts>>::default();
        let shared_key = Arc::clone(&key);
        let shared_accounts = Arc::clone(&accounts);
        let service = Service::new(move |request| match &*request.target {
            "/keys" => Reply::json(200, json!({ "keys": *keys.lock().unwrap() })),
            _ => shared_accounts.lock().unwrap().answer(request, &shared_key.lock().unwrap()),
        });
        let mut provider = Self { service, published, key, accounts };
        provider.rotate("first");
        provider
    }

    /// From now on it signs with a new key, and publishes only that, beside one of an unknown kind.
    pub fn rotate(&mut self, id: &str) {
        let mut key = self.key.lock().unwrap();
        *key = SigningKey::new(id);
        let (x, y) = key.pair.public_key().as_ref()[1..].split_at(32);
        *self.published.lock().unwrap() = vec![
            json!({ "kty": "new", "kid": "odd" }),
            json!({ "kty": "EC", "crv": "P-256", "kid": id, "x": encode(x), "y": encode(y) }),
        ];
    }

    /// `[auth]`, which further keys can follow.
    pub fn settings(&self) -> String {
        format!("[auth]\nissuer = '{}'\naudience = 'gateway'\n", self.service.url)
    }

    pub fn now() -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
    }

    /// Those of a good token, with `changes`. Null removes one.
    pub fn claims(&self, changes: Value) -> Value {
        let issuer = &self.service.url;
        let good =
            json!({ "iss": issuer, "aud": "gateway", "sub": "cleo", "exp": Self::now() + 600 });
        changed(good, &changes)
    }

    pub fn token(&self, changes: Value) -> String {
        self.key.lock().unwrap().sign(self.claims(changes))
    }

    /// Also publishes its key.
    pub fn rsa_token(&self) -> String {
        let key = RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
        let RsaPublicKeyComponents::<Vec<u8>> { n, e } = key.public_key().into();
        self.published.lock().unwrap().push(json!({ "kty": "RSA", "kid": "rsa", "use": "sig", "alg": "RS256", "n": encode(n), "e": encode(e) }));
        Self::signed(json!({ "alg": "RS256", "kid": "rsa" }), self.claims(json!({})), |text| {
            let mut signature = vec![0; key.public_modulus_len()];
            key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text, &mut signature).unwrap();
            signature
        })
    }

    pub fn signed(header: Value, claims: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
        let text = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        format!("{text}.{}", encode(sign(text.as_bytes())))
    }
}
