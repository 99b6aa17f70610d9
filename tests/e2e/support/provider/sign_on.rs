//! The mock provider's side of OpenID Connect. It has one client, and asks for no password: it
//! signs on whom a [`Browser`](crate::support::Browser) names, and otherwise `cleo`.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Provider, SigningKey, changed, encode, form};
use crate::support::{ENCRYPTED, Received, Reply};

const CLIENT_ID: &str = "toolgate";

/// Where the provider puts a person's claims, beside `sub`.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ClaimsIn {
    #[default]
    IdToken,
    Userinfo,
    /// The access token is then a JWT for the audience `gateway`. Otherwise it is opaque.
    AccessToken,
}

#[derive(Default)]
pub struct Quirks {
    pub claims_in: ClaimsIn,
    /// Changes to the discovery document. Null removes a member.
    pub metadata: Value,
    /// Changes to each ID token.
    pub id_token: Value,
    /// Changes to each answer of the userinfo endpoint.
    pub userinfo: Value,
    /// Changes to each answer of the token endpoint, such as `{ "refresh_token": null }`.
    pub tokens: Value,
    /// Changes to the query that the browser is sent back with.
    pub callback: Value,
    /// These paths answer 503.
    pub down: Vec<&'static str>,
    /// The client's secret is taken only in the form, whatever the metadata says.
    pub wants_posted_secret: bool,
}

#[derive(Default)]
pub struct Accounts {
    quirks: Quirks,
    claims: HashMap<String, Value>,
    /// The query of the request that each unused code answered, with its `user`.
    codes: HashMap<String, HashMap<String, String>>,
    /// Whose each token is. A refresh token works once.
    access_tokens: HashMap<String, String>,
    refresh_tokens: HashMap<String, String>,
}

impl Provider {
    pub const CLIENT_SECRET: &str = "the-secret-of-the-gateways-client";

    /// An encryption key, and `[auth]` with the gateway's client, which further keys can follow.
    pub fn sign_on_settings(&self) -> String {
        let client =
            format!("client_id = '{CLIENT_ID}'\nclient_secret = '{}'", Self::CLIENT_SECRET);
        format!("{ENCRYPTED}{}{client}\n", self.settings())
    }

    /// Gives a person these claims from now on. Anyone else has an empty list of `groups`.
    pub fn set_claims(&self, user: &str, claims: Value) {
        self.accounts.lock().unwrap().claims.insert(user.into(), claims);
    }

    pub fn set_quirks(&self, quirks: Quirks) {
        self.accounts.lock().unwrap().quirks = quirks;
    }

    /// Revokes a person's tokens.
    pub fn end_logins_of(&self, user: &str) {
        let mut accounts = self.accounts.lock().unwrap();
        accounts.access_tokens.retain(|_, owner| owner != user);
        accounts.refresh_tokens.retain(|_, owner| owner != user);
    }

    /// The query or the form of each request for `path`.
    pub fn requests_to(&self, path: &str) -> Vec<HashMap<String, String>> {
        let all = self.service.received().into_iter();
        all.filter(|request| path_of(request) == path).map(|request| fields(&request)).collect()
    }
}

impl Accounts {
    pub(super) fn answer(&mut self, request: &Received, key: &SigningKey) -> Reply {
        let issuer = format!("http://{}", request.header("host"));
        match path_of(request) {
            path if self.quirks.down.contains(&path) => Reply::new(503, "", ""),
            "/.well-known/openid-configuration" => Reply::json(200, self.metadata(&issuer)),
            "/authorize" => self.authorize(request, &issuer),
            "/token" => match self.spend_grant(request) {
                Ok(grant) => Reply::json(200, self.issue(&grant, &issuer, key)),
                Err(error) => Reply::json(400, json!({ "error": error })),
            },
            "/userinfo" => self.userinfo(request),
            _ => Reply::new(404, "", ""),
        }
    }

    fn metadata(&self, issuer: &str) -> Value {
        let document = json!({
            "issuer": issuer,
            "jwks_uri": format!("{issuer}/keys"),
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "userinfo_endpoint": format!("{issuer}/userinfo"),
            "scopes_supported": ["openid", "profile", "email", "groups", "offline_access"],
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        changed(document, &self.quirks.metadata)
    }

    fn authorize(&mut self, request: &Received, issuer: &str) -> Reply {
        let mut query = fields(request);
        if query["client_id"] != CLIENT_ID || query["code_challenge_method"] != "S256" {
            return Reply::new(400, "text/plain", "unknown client, or no PKCE");
        }
        let known = self.metadata(issuer)["scopes_supported"].take();
        let is_known = |scope: &str| known.as_array().is_none_or(|all| all.contains(&scope.into()));
        let code = random();
        let outcome = if query["scope"].split(' ').all(is_known) {
            json!({ "code": code })
        } else {
            json!({ "error": "invalid_scope" })
        };
        let answer = changed(outcome, &json!({ "state": query["state"], "iss": issuer }));
        let mut back = Url::parse(&query["redirect_uri"]).unwrap();
        for (name, value) in changed(answer, &self.quirks.callback).as_object().unwrap() {
            back.query_pairs_mut().append_pair(name, value.as_str().unwrap());
        }
        query.insert("user".into(), request.headers.get("x-user").map_or("cleo", |own| own).into());
        self.codes.insert(code, query);
        Reply::redirect(302, back.as_str())
    }

    fn spend_grant(&mut self, request: &Received) -> Result<Grant, &'static str> {
        let form = fields(request);
        let field = |name| form.get(name).map_or("", String::as_str);
        let basic = STANDARD.encode(format!("{CLIENT_ID}:{}", Provider::CLIENT_SECRET));
        let has_basic = request.header("authorization") == format!("Basic {basic}");
        let has_posted =
            field("client_id") == CLIENT_ID && field("client_secret") == Provider::CLIENT_SECRET;
        if !(has_posted || has_basic && !self.quirks.wants_posted_secret) {
            return Err("invalid_client");
        }
        if field("grant_type") == "refresh_token" {
            let user = self.refresh_tokens.remove(field("refresh_token")).ok_or("invalid_grant")?;
            return Ok(Grant { user, nonce: None, is_offline: true });
        }
        let mut asked = self.codes.remove(field("code")).ok_or("invalid_grant")?;
        let challenge = encode(Sha256::digest(field("code_verifier")));
        if asked["code_challenge"] != challenge || asked["redirect_uri"] != field("redirect_uri") {
            return Err("invalid_grant");
        }
        let is_offline = asked["scope"].contains("offline_access")
            || asked.get("access_type").is_some_and(|kind| kind == "offline");
        Ok(Grant { user: asked["user"].clone(), nonce: asked.remove("nonce"), is_offline })
    }

    fn issue(&mut self, grant: &Grant, issuer: &str, key: &SigningKey) -> Value {
        let user = &grant.user;
        let jwt = |place, own: Value| {
            let common = json!({ "iss": issuer, "exp": Provider::now() + 600, "jti": random() });
            changed(changed(self.claims_at(place, user), &common), &own)
        };
        let id_claims = jwt(ClaimsIn::IdToken, json!({ "aud": CLIENT_ID, "nonce": grant.nonce }));
        let access_token = if self.quirks.claims_in == ClaimsIn::AccessToken {
            key.sign(jwt(ClaimsIn::AccessToken, json!({ "aud": "gateway" })))
        } else {
            random()
        };
        self.access_tokens.insert(access_token.clone(), user.clone());
        let refresh_token = grant.is_offline.then(random);
        self.refresh_tokens.extend(refresh_token.clone().map(|token| (token, user.clone())));
        let answer = json!({
            "access_token": access_token,
            "token_type": "Bearer",
            "expires_in": 600,
            "refresh_token": refresh_token,
            "id_token": key.sign(changed(id_claims, &self.quirks.id_token)),
        });
        changed(answer, &self.quirks.tokens)
    }

    fn userinfo(&self, request: &Received) -> Reply {
        let token = request.header("authorization").trim_start_matches("Bearer ");
        let Some(user) = self.access_tokens.get(token) else { return Reply::new(401, "", "") };
        Reply::json(200, changed(self.claims_at(ClaimsIn::Userinfo, user), &self.quirks.userinfo))
    }

    fn claims_at(&self, place: ClaimsIn, user: &str) -> Value {
        let subject = json!({ "sub": user });
        if place != self.quirks.claims_in {
            return subject;
        }
        changed(subject, self.claims.get(user).unwrap_or(&json!({ "groups": [] })))
    }
}

struct Grant {
    user: String,
    nonce: Option<String>,
    is_offline: bool,
}

fn path_of(request: &Received) -> &str {
    request.target.split('?').next().unwrap()
}

fn fields(request: &Received) -> HashMap<String, String> {
    if request.method == "GET" { form(&request.target) } else { form(&request.text()) }
}

fn random() -> String {
    ulid::Ulid::generate().to_string()
}
