//! OAuth toward upstreams, by `toolgate login`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use base64::Engine;
use sha2::Digest;

use crate::support::*;

/// An authorization server whose refresh tokens work once, and an MCP server that takes its latest
/// access token.
struct Remote {
    issuer: Service,
    server: Service,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Of the tokens that are good.
    serial: usize,
    is_revoked: bool,
    challenge: String,
    scope: String,
    /// In place of the true addresses, by their keys in the metadata.
    steered: Value,
}

/// A modern server with one tool, which answers with the header that it was sent.
pub fn echo_credential(request: &Received) -> Reply {
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let credential = request.header("authorization");
    let result = json!({ "supportedVersions": ["2026-07-28"], "tools": [tool("who", json!({}))], "content": [{ "type": "text", "text": credential }] });
    Reply::json(200, json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}

impl State {
    fn address(&self, key: &str, own: String) -> Value {
        self.steered.get(key).cloned().unwrap_or(own.into())
    }

    fn authorize(&mut self, request: &Received) -> Reply {
        let (own, fields) = (format!("http://{}", request.header("host")), form(&request.text()));
        match request.target.split('?').next().unwrap() {
            "/.well-known/oauth-authorization-server" => {
                let endpoints =
                    ["authorization_endpoint", "token_endpoint", "registration_endpoint"]
                        .map(|key| (key, self.address(key, format!("{own}/{key}"))));
                let about =
                    [("issuer", json!(own)), ("code_challenge_methods_supported", json!(["S256"]))];
                Reply::json(200, Value::from_iter(endpoints.into_iter().chain(about)))
            }
            "/registration_endpoint" => Reply::json(
                201,
                json!({ "client_id": "registered", "client_secret": "client-secret" }),
            ),
            "/authorization_endpoint" => {
                let query = form(&request.target);
                (self.challenge, self.scope) =
                    (query["code_challenge"].clone(), query["scope"].clone());
                Reply::new(302, "", "").with(
                    "location",
                    &format!("{}?code=the-code&state={}", query["redirect_uri"], query["state"]),
                )
            }
            _ => {
                let proof = fields.get("code_verifier").map(|own| {
                    base64::engine::general_purpose::URL_SAFE_NO_PAD
                        .encode(sha2::Sha256::digest(own))
                });
                if proof.as_ref() != Some(&self.challenge)
                    && fields.get("refresh_token") != Some(&format!("refresh-{}", self.serial))
                {
                    return Reply::json(
                        400,
                        json!({ "error": "invalid_grant", "error_description": request.text() }),
                    );
                }
                (self.serial, self.is_revoked) = (self.serial + 1, false);
                Reply::json(
                    200,
                    json!({ "access_token": format!("access-{}", self.serial), "refresh_token": format!("refresh-{}", self.serial), "expires_in": 3600 }),
                )
            }
        }
    }

    fn serve(&self, request: &Received, issuer: &str) -> Reply {
        let own = format!("http://{}", request.header("host"));
        if request.target == "/about" {
            return Reply::json(
                200,
                json!({ "resource": format!("{own}/mcp"), "authorization_servers": [self.address("issuer", issuer.into())] }),
            );
        } else if self.is_revoked
            || request.header("authorization") != format!("Bearer access-{}", self.serial)
        {
            return Reply::new(401, "", "").with(
                "www-authenticate",
                &format!(
                    r#"Bearer resource_metadata={}, scope="read""#,
                    self.address("about", format!("{own}/about"))
                ),
            );
        } else if request.text().contains("needs-write") && !self.scope.contains("write") {
            return Reply::new(403, "", "")
                .with("www-authenticate", r#"Bearer error="insufficient_scope", scope="write""#);
        }
        echo_credential(request)
    }
}

impl Remote {
    fn new(d: &Deployment, settings: &str) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let (of_issuer, of_server) = (Arc::clone(&state), Arc::clone(&state));
        let issuer = Service::new(move |request| of_issuer.lock().unwrap().authorize(request));
        let name = issuer.url.clone();
        let server = Service::new(move |request| of_server.lock().unwrap().serve(request, &name));
        d.namespace("a", format!("{TRUSTED}\n[mcp]\nurl = '{}/mcp'\n{settings}", server.url));
        Self { issuer, server, state }
    }

    fn refreshes(&self) -> usize {
        self.issuer
            .received()
            .iter()
            .filter(|request| request.text().contains("grant_type=refresh_token"))
            .count()
    }

    fn last_credential(&self) -> String {
        self.server.last().header("authorization").into()
    }
}

fn visit(url: &str) -> HttpResponse {
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    HttpResponse::fetch(address, &format!("GET /{path}"), &[], "")
}

/// Acts as the person and the browser. With `pastes`, the browser is on another machine.
fn log_in(d: &Deployment, options: &[&str], pastes: bool) {
    let mut login = Process(
        d.command(&[&["login", "a"], options].concat())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut said = BufReader::new(login.0.stderr.take().unwrap());
    let url =
        (&mut said).lines().map(Result::unwrap).find(|line| line.starts_with("http")).unwrap();
    let back = visit(&url).headers["location"].clone();
    if pastes {
        writeln!(login.0.stdin.as_mut().unwrap(), " {back} ").unwrap();
    } else {
        assert_eq!(
            [visit(&back.replace("state=", "state=x")).status, visit(&back).status],
            [400, 200]
        );
    }
    let mut rest = String::new();
    said.read_to_string(&mut rest).unwrap();
    assert_eq!(login.exit_code(), Some(0), "{rest}");
}

fn stored(d: &Deployment) -> Vec<Value> {
    d.run(&["accounts", "list", "--json"]).exits(0).json_lines()
}

#[test]
fn a_login_reaches_a_running_gateway_is_kept_encrypted_and_never_leaves() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let remote = Remote::new(&d, "");
    let gateway = d.serve();
    gateway.wait_for_log("an operator can run `toolgate login a`");
    log_in(&d, &[], false);
    let ann = gateway.modern().with_key("ann-key");
    until("the login is taken up", || outcome(&ann.call("a__who", json!({}))) == "ok");
    assert_eq!(
        (text(&ann.call("a__who", json!({}))), &*remote.last_credential()),
        ("Bearer [redacted-by-toolgate]", "Bearer access-1")
    );
    assert_eq!(
        form(&remote.issuer.last().text())["resource"],
        format!("{}/mcp", remote.server.url)
    );

    assert_eq!(each(&stored(&d), "state"), ["connected"]);
    for secret in ["access-1", "refresh-1", "client-secret"] {
        assert!(!crate::accounts::is_in_state_folder(&d, secret), "{secret}");
    }
    assert!(!format!("{}{}", json!(d.ledger()), gateway.stop()).contains("access-1"));
    assert!(
        remote.server.received().iter().all(|request| !format!("{request:?}").contains("ann-key"))
    );
    d.run(&["login", "a", "--forget"]).exits(0);
    assert!(stored(&d).is_empty());
    assert_contains(text(&d.call("a__who", json!({}))), "toolgate login a");
}

#[test]
fn a_running_gateway_drops_a_login_that_is_deleted() {
    let d = Deployment::new();
    let _remote = Remote::new(&d, "");
    log_in(&d, &[], true);
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("a__who", json!({}))), "ok");
    d.run(&["login", "a", "--forget"]).exits(0);
    assert_contains(text(&gateway.modern().call("a__who", json!({}))), "toolgate login a");
}

#[test]
fn many_calls_in_several_processes_refresh_a_rotating_token_once() {
    let d = Deployment::new();
    let remote = Remote::new(&d, "");
    log_in(&d, &[], true);
    let gateways = [d.serve(), d.serve()];
    let all_call = || {
        let calls = Vec::from_iter(
            (0..10).map(|n| gateways[n % 2].modern().start_call("a__who", json!({ "n": n }))),
        );
        calls.into_iter().for_each(|call| assert_eq!(outcome(&call.response().json()), "ok"));
    };
    all_call();
    for round in 1..=2 {
        remote.state.lock().unwrap().is_revoked = true;
        all_call();
        assert_eq!(remote.refreshes(), round);
    }
}

#[test]
fn a_login_that_has_ended_says_so_and_its_refresh_token_is_neither_shown_nor_tried_again() {
    let d = Deployment::new();
    let remote = Remote::new(&d, "");
    log_in(&d, &[], false);
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("a__who", json!({}))), "ok");
    remote.state.lock().unwrap().serial = 7;
    for _ in 0..3 {
        let response = gateway.modern().call("a__who", json!({}));
        assert_failure(&response, "upstream_unavailable", "a__who");
        assert!(
            text(&response).contains("toolgate login a") && !text(&response).contains("refresh-1"),
            "{response}"
        );
    }
    assert_eq!(remote.refreshes(), 1);
    log_in(&d, &[], false);
    until("the new login is taken up", || {
        outcome(&gateway.modern().call("a__who", json!({}))) == "ok"
    });
}

#[test]
fn the_next_login_asks_for_a_scope_that_was_missed() {
    let d = Deployment::new();
    let remote = Remote::new(&d, "");
    log_in(&d, &[], false);
    let gateway = d.serve();
    let write = || gateway.modern().call("a__who", json!({ "it": "needs-write" }));
    assert_contains(text(&write()), "toolgate login a");
    log_in(&d, &[], false);
    assert_eq!(
        (outcome(&write()), &*remote.state.lock().unwrap().scope),
        ("ok".into(), "read write")
    );
}

#[test]
fn each_principal_can_have_a_login_of_its_own() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let remote = Remote::new(&d, "oauth.per_principal = true");
    log_in(&d, &[], false);
    let gateway = d.serve();
    gateway.modern().with_key("ann-key").list();
    log_in(&d, &["--principal", "ann"], false);
    let call = |key| gateway.modern().with_key(key).call("a__who", json!({}));
    assert_eq!(
        (outcome(&call("ann-key")), remote.last_credential()),
        ("ok".into(), "Bearer access-2".into())
    );
    assert_failure(&call("bob-key"), "account_required", "a__who");
}

/// The other address is a second listener of this test's own.
#[cfg(target_os = "linux")]
#[test]
fn discovery_cannot_be_steered_to_a_private_address_that_was_not_configured() {
    let inside = Service::at("127.0.0.2", |_| Reply::json(200, "{}"));
    for key in
        ["about", "issuer", "authorization_endpoint", "token_endpoint", "registration_endpoint"]
    {
        for url in [
            inside.url.clone(),
            inside.url.replace("http://127.0.0.2", "https://[::ffff:127.0.0.2]"),
            inside.url.replace("127.0.0.2", "0x7f.2"),
        ] {
            let d = Deployment::new();
            let remote = Remote::new(&d, "");
            remote.state.lock().unwrap().steered = json!({ key: url });
            assert_contains(
                &d.run(&["login", "a"]).exits(1).stderr,
                "add its host to `allow_hosts`",
            );
        }
    }
    assert!(inside.received().is_empty());
    let d = Deployment::new();
    let remote = Remote::new(&d, "oauth.allow_hosts = ['127.0.0.2']");
    remote.state.lock().unwrap().steered = json!({ "about": inside.url });
    d.run(&["login", "a"]).exits(1);
    assert_eq!(inside.received().len(), 1);
}
