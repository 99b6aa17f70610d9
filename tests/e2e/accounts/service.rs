//! A service with many users: an authorization server, an MCP server at `/mcp`, and an API at
//! `/who`. Its refresh tokens work once. It shares no OAuth code with the gateway.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::support::*;

pub const METADATA: &str = "/.well-known/oauth-authorization-server";
/// The client that an operator has registered.
pub const CLIENT: &str = "client_id = 'gateway'\nclient_secret = 'secret-of-gateway'\n";

type Fields = HashMap<String, String>;

pub struct OAuthService {
    pub http: Service,
    state: Arc<Mutex<State>>,
    /// A test holds this to keep requests for tokens from being answered.
    pub token_gate: Arc<Mutex<()>>,
}

/// Whose ways it has.
#[derive(Default, Clone, Copy, PartialEq)]
pub enum Manner {
    #[default]
    Standard,
    /// A client may ask only for the scopes that it has registered.
    PythonSdk,
    /// It refuses any `resource`.
    Entra,
    /// It gives a refresh token only for `access_type=offline`.
    Google,
    /// It has no metadata, takes the secret only in the form, refuses under HTTP 200, and gives
    /// tokens that neither expire nor can be refreshed.
    GitHub,
}

#[derive(Default)]
pub struct State {
    pub manner: Manner,
    /// Members of its metadata, in place of the usual ones. Null removes one.
    pub metadata: Value,
    /// Further documents, by their paths.
    pub documents: HashMap<String, Value>,
    /// What each client has registered, by its id.
    pub clients: HashMap<String, Value>,
    /// Each token's user.
    pub access_tokens: HashMap<String, String>,
    pub refresh_tokens: HashMap<String, String>,
    /// Each code's user, and the request that it was given for.
    codes: HashMap<String, (String, Fields)>,
    serial: usize,
}

impl OAuthService {
    pub fn new(manner: Manner) -> Self {
        let state = Arc::new(Mutex::new(State { manner, ..State::default() }));
        let token_gate = Arc::new(Mutex::new(()));
        let shared_state = Arc::clone(&state);
        let shared_gate = Arc::clone(&token_gate);
        let http = Service::new(move |request| {
            if request.target == "/token" {
                drop(shared_gate.lock());
            }
            shared_state.lock().unwrap().answer(request)
        });
        Self { http, state, token_gate }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Makes it the MCP server of a namespace. `settings` are keys of `[mcp.oauth]`.
    pub fn serve_as(&self, d: &Deployment, name: &str, settings: &str) {
        let url = &self.http.url;
        d.namespace(name, format!("{TRUSTED}\nmcp.url = '{url}/mcp'\n[mcp.oauth]\n{settings}"));
    }

    /// Makes it the namespace `api`. `settings` are keys of `[openapi.oauth]`.
    pub fn serve_as_api(&self, d: &Deployment, settings: &str) {
        let paths = json!({ "/who": { "get": { "operationId": "who" } } });
        d.api(&description(paths), &self.http.url, &format!("[openapi.oauth]\n{settings}"));
    }

    /// The keys that take the place of discovery.
    pub fn endpoints(&self) -> String {
        let url = &self.http.url;
        format!("authorization_url = '{url}/authorize'\ntoken_url = '{url}/token'\n")
    }

    /// The query or the form of each request for `path`.
    pub fn requests_to(&self, path: &str) -> Vec<Fields> {
        let all = self.http.received().into_iter();
        all.filter(|request| path_of(request) == path).map(|request| fields(&request)).collect()
    }

    pub fn grants(&self, grant_type: &str) -> Vec<Fields> {
        let all = self.requests_to("/token").into_iter();
        all.filter(|fields| fields["grant_type"] == grant_type).collect()
    }
}

impl State {
    /// Gives `user` an access token and a refresh token.
    pub fn issue(&mut self, user: &str) -> [String; 2] {
        self.serial += 1;
        let tokens = ["access", "refresh"].map(|kind| format!("{kind}-token-{}", self.serial));
        self.access_tokens.insert(tokens[0].clone(), user.into());
        self.refresh_tokens.insert(tokens[1].clone(), user.into());
        tokens
    }

    fn answer(&mut self, request: &Received) -> Reply {
        let own = format!("http://{}", request.header("host"));
        let path = path_of(request);
        if let Some(document) = self.documents.get(path) {
            return Reply::json(200, document);
        }
        match path {
            "/mcp" | "/who" => self.serve(request, &own),
            "/authorize" => self.authorize(request),
            "/token" => self.grant(request),
            "/revoke" => {
                let token = &fields(request)["token"];
                self.access_tokens.remove(token);
                self.refresh_tokens.remove(token);
                Reply::new(200, "", "")
            }
            _ if self.manner == Manner::GitHub => Reply::new(404, "", ""),
            METADATA => Reply::json(200, self.describe(&own)),
            "/resource" => {
                let resource = format!("{own}/mcp");
                Reply::json(200, json!({ "resource": resource, "authorization_servers": [own] }))
            }
            _ if request.method == "POST" => {
                self.serial += 1;
                let id = format!("client-{}", self.serial);
                self.clients.insert(id.clone(), serde_json::from_slice(&request.body).unwrap());
                Reply::json(201, json!({ "client_id": id, "token_endpoint_auth_method": "none" }))
            }
            _ => Reply::new(404, "", ""),
        }
    }

    pub fn describe(&self, own: &str) -> Value {
        let mut metadata = json!({
            "issuer": own,
            "authorization_endpoint": format!("{own}/authorize"),
            "token_endpoint": format!("{own}/token"),
            "revocation_endpoint": format!("{own}/revoke"),
            "registration_endpoint": format!("{own}/register"),
            "code_challenge_methods_supported": ["S256"],
        });
        let members = metadata.as_object_mut().unwrap();
        members.extend(self.metadata.as_object().cloned().unwrap_or_default());
        members.retain(|_, value| !value.is_null());
        metadata
    }

    fn serve(&self, request: &Received, own: &str) -> Reply {
        let token = request.header("authorization").trim_start_matches("Bearer ");
        let Some(user) = self.access_tokens.get(token) else {
            let challenge = format!(r#"Bearer resource_metadata="{own}/resource", scope="read""#);
            return Reply::new(401, "", "").with("www-authenticate", &challenge);
        };
        if request.text().contains("needs-write") {
            let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
            return Reply::new(403, "", "").with("www-authenticate", challenge);
        }
        if path_of(request) == "/who" {
            return Reply::new(200, "text/plain", user.clone());
        }
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let result = json!({
            "supportedVersions": ["2026-07-28"],
            "tools": [tool("who", json!({}))],
            "content": [{ "type": "text", "text": user }],
        });
        Reply::json(200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    }

    /// Whoever the browser is agrees at once.
    fn authorize(&mut self, request: &Received) -> Reply {
        let asked = fields(request);
        let registered = self.clients.get(&asked["client_id"]);
        let is_its_own = |client: &Value| client["redirect_uris"][0] == asked["redirect_uri"];
        if asked["client_id"] != "gateway" && !registered.is_some_and(is_its_own) {
            return Reply::new(400, "text/plain", "There is no such client.");
        }
        let outcome = match self.manner {
            Manner::PythonSdk if registered.unwrap()["scope"] != asked["scope"] => {
                "error=invalid_scope".to_owned()
            }
            Manner::Entra if asked.contains_key("resource") => {
                "error=invalid_request&error_description=AADSTS9010010".to_owned()
            }
            _ => {
                self.serial += 1;
                let code = format!("code-{}", self.serial);
                self.codes.insert(code.clone(), (request.header("x-user").into(), asked.clone()));
                format!("code={code}")
            }
        };
        Reply::redirect(
            302,
            &format!("{}?{outcome}&state={}", asked["redirect_uri"], asked["state"]),
        )
    }

    fn grant(&mut self, request: &Received) -> Reply {
        let sent = fields(request);
        let manner = self.manner;
        let refuse = |status, code| {
            let status = if manner == Manner::GitHub { 200 } else { status };
            Reply::json(status, json!({ "error": code }))
        };
        if !self.knows_client(request, &sent) {
            let is_github = manner == Manner::GitHub;
            return refuse(
                401,
                if is_github { "incorrect_client_credentials" } else { "invalid_client" },
            );
        }
        if manner == Manner::Entra && sent.contains_key("resource") {
            return refuse(400, "invalid_target");
        }
        let mut is_offline = manner != Manner::GitHub;
        let user = match &*sent["grant_type"] {
            "authorization_code" => self.codes.remove(&sent["code"]).and_then(|(user, asked)| {
                is_offline &= manner != Manner::Google || asked.contains_key("access_type");
                let proof = URL_SAFE_NO_PAD.encode(Sha256::digest(&sent["code_verifier"]));
                let is_same = proof == asked["code_challenge"]
                    && sent["redirect_uri"] == asked["redirect_uri"];
                is_same.then_some(user)
            }),
            "refresh_token" => self.refresh_tokens.remove(&sent["refresh_token"]),
            "client_credentials" => Some("the gateway".into()),
            "urn:ietf:params:oauth:grant-type:jwt-bearer" => Some("the caller".into()),
            _ => return refuse(400, "unsupported_grant_type"),
        };
        let Some(user) = user else { return refuse(400, "invalid_grant") };
        let [access_token, refresh_token] = self.issue(&user);
        let mut answer = json!({ "access_token": access_token });
        if manner != Manner::GitHub {
            answer["expires_in"] = json!(3600);
        }
        if is_offline {
            answer["refresh_token"] = json!(refresh_token);
        }
        Reply::json(200, answer)
    }

    fn knows_client(&self, request: &Received, sent: &Fields) -> bool {
        let basic = format!("Basic {}", STANDARD.encode("gateway:secret-of-gateway"));
        (request.header("authorization") == basic && self.manner != Manner::GitHub)
            || sent.get("client_secret").is_some_and(|secret| secret == "secret-of-gateway")
            || sent.get("client_id").is_some_and(|id| self.clients.contains_key(id))
    }
}

fn path_of(request: &Received) -> &str {
    request.target.split('?').next().unwrap()
}

fn fields(request: &Received) -> Fields {
    if request.method == "GET" { form(&request.target) } else { form(&request.text()) }
}
