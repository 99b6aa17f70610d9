//! A gateway behind a proxy's path prefix, and a client that signs in there.

use std::collections::HashMap;

use url::{Url, form_urlencoded};

use crate::support::*;

pub const HOST: &str = "mcp.example.com";
pub const BASE: &str = "https://mcp.example.com/tools";
/// No test connects to it: a browser stops at the redirect.
pub const REDIRECT: &str = "http://localhost:3118/client";
/// The example of RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
pub const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
pub const STATE: &str = "a b&c=\"é\"";

pub struct Scene {
    pub d: Deployment,
    pub provider: Provider,
    pub gateway: Gateway,
}

/// An MCP client, which talks to one replica.
#[derive(Clone)]
pub struct App {
    pub address: String,
    pub id: String,
    pub redirect: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tokens {
    pub access: String,
    pub refresh: String,
    pub expires_in: u64,
}

/// What the token endpoint has answered. An error is its status and its code.
pub type Answer = Result<Tokens, String>;

pub fn refused(error: &str) -> Answer {
    Err(error.into())
}

/// `settings` stand at the end of `[auth]`.
pub fn settings_for(provider: &Provider, settings: &str) -> String {
    format!("public_url = '{BASE}'\n{}{settings}", provider.sign_on_settings())
}

impl Scene {
    pub fn new(settings: &str) -> Self {
        Self::with(Deployment::new(), settings)
    }

    pub fn with(d: Deployment, settings: &str) -> Self {
        let provider = Provider::new();
        d.configure(&settings_for(&provider, settings));
        let gateway = d.serve();
        Self { d, provider, gateway }
    }

    pub fn browser(&self, user: &str) -> Browser {
        let mut browser = Browser::of(user).stopping_at("/client");
        browser.route(HOST, &self.gateway.address);
        browser
    }

    pub fn register(&self, metadata: Value) -> (u16, Value) {
        let response = self.gateway.http("POST /oauth/register", &[], &metadata.to_string());
        (response.status, response.json())
    }

    pub fn app(&self) -> App {
        self.app_with("Editor", REDIRECT)
    }

    #[track_caller]
    pub fn app_with(&self, name: &str, redirect: &str) -> App {
        let (status, answer) =
            self.register(json!({ "client_name": name, "redirect_uris": [redirect] }));
        assert_eq!(status, 201, "{answer}");
        self.app_named(answer["client_id"].as_str().unwrap(), redirect)
    }

    pub fn app_named(&self, id: &str, redirect: &str) -> App {
        App { address: self.gateway.address.clone(), id: id.into(), redirect: redirect.into() }
    }

    /// A new client, signed in as `user`.
    #[track_caller]
    pub fn signed_in(&self, user: &str) -> (App, Tokens) {
        let app = self.app();
        let tokens = app.sign_in(&mut self.browser(user));
        (app, tokens)
    }

    pub fn governance(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.d.path(".toolgate/governance.db")).unwrap()
    }

    pub fn rows(&self) -> i64 {
        let db = self.governance();
        let sql = "SELECT count(*) FROM auth_records WHERE kind <> 'recorded_settings'";
        db.query_row(sql, [], |row| row.get(0)).unwrap()
    }
}

impl App {
    pub fn via(&self, gateway: &Gateway) -> Self {
        Self { address: gateway.address.clone(), ..self.clone() }
    }

    /// The address of a good request, with `changes`. An empty value leaves a parameter out.
    pub fn authorize_url(&self, changes: &[(&str, &str)]) -> String {
        let resource = format!("{BASE}/mcp");
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", &self.redirect),
            ("state", STATE),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("resource", &resource),
        ];
        format!("{BASE}/oauth/authorize?{}", encode(&usual, changes))
    }

    /// Consents, and returns the redirect to the client.
    #[track_caller]
    pub fn allow(&self, browser: &mut Browser) -> Page {
        let form = browser.open(&self.authorize_url(&[("prompt", "consent")]));
        browser.submit(&form, "Allow", &[])
    }

    #[track_caller]
    pub fn code(&self, browser: &mut Browser) -> String {
        query(&self.allow(browser).location()).remove("code").expect("no code")
    }

    #[track_caller]
    pub fn sign_in(&self, browser: &mut Browser) -> Tokens {
        self.redeem(&self.code(browser), &[]).unwrap()
    }

    pub fn redeem(&self, code: &str, changes: &[(&str, &str)]) -> Answer {
        let usual = [
            ("grant_type", "authorization_code"),
            ("client_id", &self.id),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", &self.redirect),
        ];
        read_answer(self.post("token", &[], &encode(&usual, changes)))
    }

    pub fn refresh(&self, tokens: &Tokens) -> Answer {
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &self.id),
            ("refresh_token", &tokens.refresh),
        ];
        read_answer(self.post("token", &[], &encode(&form, &[])))
    }

    pub fn revoke(&self, token: &str) -> u16 {
        self.post("revoke", &[], &encode(&[("client_id", &self.id), ("token", token)], &[])).status
    }

    pub fn post(&self, endpoint: &str, headers: &[(&str, &str)], form: &str) -> HttpResponse {
        let headers = [headers, &[("content-type", "application/x-www-form-urlencoded")]].concat();
        HttpResponse::fetch(&self.address, &format!("POST /tools/oauth/{endpoint}"), &headers, form)
    }
}

pub fn read_answer(response: HttpResponse) -> Answer {
    let status = response.status;
    assert_eq!(response.headers["cache-control"], "no-store");
    let body = response.json();
    let text = |key: &str| body[key].as_str().unwrap().to_owned();
    if status != 200 {
        return Err(format!("{status} {}", text("error")));
    }
    let expires_in = body["expires_in"].as_u64().unwrap();
    Ok(Tokens { access: text("access_token"), refresh: text("refresh_token"), expires_in })
}

pub fn query(url: &Url) -> HashMap<String, String> {
    url.query_pairs().into_owned().collect()
}

pub fn encode(usual: &[(&str, &str)], changes: &[(&str, &str)]) -> String {
    let kept = usual.iter().filter(|(name, _)| changes.iter().all(|(own, _)| own != name));
    let pairs = kept.chain(changes).filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
