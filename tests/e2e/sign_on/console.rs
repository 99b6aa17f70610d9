//! Sessions on the admin listener.

use super::*;
use crate::keys::{add, key};

const ROLES: &str = "[admin]\naudience = 'admin'\nroles = { ops = 'admin', audit = 'viewer' }";

/// A browser with the console open.
#[derive(Clone)]
struct Console {
    browser: Browser,
    base: String,
    csrf_token: String,
}

impl Console {
    #[track_caller]
    fn sign_on(mut browser: Browser, base: &str) -> Self {
        let page = browser.open(&format!("{base}/signin"));
        let token = page.url.fragment().and_then(|rest| rest.strip_prefix("csrf_token="));
        let csrf_token = token.unwrap_or_else(|| panic!("{}", page.text())).into();
        Self { browser, base: base.into(), csrf_token }
    }

    #[track_caller]
    fn paste(base: &str, credential: &str) -> Self {
        let mut browser = Browser::default();
        let bearer = format!("Bearer {credential}");
        let headers = [("authorization", &*bearer), ("origin", base)];
        let answer = browser.send("POST", &format!("{base}/signin"), &headers, "");
        let session: Value = serde_json::from_str(&answer.body).unwrap();
        let csrf_token = session["csrf_token"].as_str().expect(&answer.body).into();
        Self { browser, base: base.into(), csrf_token }
    }

    /// A request with the cookie and these headers alone.
    fn bare(&self, request: &str, headers: &[(&str, &str)]) -> Page {
        let (method, path) = request.split_once(' ').unwrap();
        self.browser.clone().send(method, &format!("{}{path}", self.base), headers, "")
    }

    fn api(&self, request: &str) -> Page {
        self.bare(request, &[("x-csrf-token", &self.csrf_token)])
    }
}

fn operator(team: &Team, user: &str, group: &str) -> Console {
    team.provider.set_claims(user, json!({ "groups": ["staff", group] }));
    Console::sign_on(Browser::of(user), &team.console(""))
}

#[test]
fn groups_give_roles_by_the_configuration_in_force() {
    let team = Team::new(ROLES);
    let cleo = operator(&team, "cleo", "ops");
    let dev = operator(&team, "dev", "audit");
    cleo.api("GET /api/me").assert(200, r#"{"principal":"cleo","role":"admin"}"#);
    dev.api("PUT /api/suspensions/principal/cleo").assert(403, "yours is viewer");

    team.provider.set_claims("eli", json!({ "groups": ["<b>sales</b>"] }));
    let mut eli = Browser::of("eli");
    let refusal = eli.open(&team.console("/signin"));
    refusal.assert(403, "eli has no role in the console. Your groups are <b>sales</b>.");
    assert!(eli.cookies.is_empty());

    team.reconfigure("[admin]\nroles = { audit = 'approver' }");
    cleo.api("GET /api/me").assert(403, "has no role");
    dev.api("GET /api/me").assert(200, "approver");
}

#[test]
fn a_cookie_changes_nothing_without_its_token_and_the_consoles_origin() {
    let team = Team::new(ROLES);
    let cleo = operator(&team, "cleo", "ops");
    let other_token = operator(&team, "cleo", "ops").csrf_token;
    let sign_out = "DELETE /api/sessions";
    assert_eq!(cleo.bare("GET /api/me", &[]).status, 200);
    assert_eq!(cleo.bare(sign_out, &[]).status, 403);
    assert_eq!(cleo.bare(sign_out, &[("x-csrf-token", &other_token)]).status, 401);
    for foreign in [("origin", &*team.site("")), ("sec-fetch-site", "same-site")] {
        assert_eq!(cleo.bare(sign_out, &[("x-csrf-token", &cleo.csrf_token), foreign]).status, 403);
    }
    // Whoever has only the cookie cannot get the token with it, or make it a bearer credential.
    assert_eq!(cleo.bare("POST /signin", &[]).status, 401);
    let secret = &cleo.browser.cookies[0].value;
    for bearer in [secret.clone(), format!("console2.{secret}.{other_token}")] {
        assert_eq!(team.gateway.admin(&bearer, "GET /api/me", "").status, 401);
    }

    assert_eq!(cleo.api(sign_out).status, 200);
    assert_eq!(cleo.api("GET /api/me").status, 401);
}

#[test]
fn neither_listener_takes_the_others_session() {
    let team = Team::new(ROLES);
    let mut console = operator(&team, "cleo", "ops");
    let mut site = team.signed_in("cleo");
    assert!(!is_signed_in(&console.browser, &team.gateway));
    assert_eq!(site.send("GET", &team.console("/api/me"), &[], "").status, 401);

    std::mem::swap(&mut console.browser.cookies[0].value, &mut site.cookies[0].value);
    assert!(!is_signed_in(&site, &team.gateway));
    assert_eq!(console.bare("GET /api/me", &[]).status, 401);
    let of_an_agent = team.provider.token(json!({ "groups": ["ops"] }));
    assert_eq!(team.gateway.admin(&of_an_agent, "POST /signin", "").status, 401);
}

#[test]
fn a_pasted_credentials_session_needs_both_halves_and_ends_with_the_credential() {
    let team = Team::new(ROLES);
    let base = team.console("");
    let token = team.provider.token(json!({ "aud": "admin", "groups": ["audit"] }));
    let with_token = Console::paste(&base, &token);
    let operators_key = key(&add(&team.d, &["ann", "--role", "approver"])).to_owned();
    team.d.events("reloaded", 1);
    let with_key = Console::paste(&base, &operators_key);
    let owner = Console::paste(&base, team.d.read(".toolgate/admin.token").trim());
    for (console, role) in [(&with_token, "viewer"), (&with_key, "approver"), (&owner, "admin")] {
        console.api("GET /api/me").assert(200, role);
        assert_eq!(console.bare("GET /api/me", &[]).status, 401);
    }

    team.d.run(&["keys", "revoke", "ann"]).exits(0);
    // The token was good for ten minutes.
    team.d.age("auth_records", 11);
    let statuses = [with_token, with_key, owner].map(|console| console.api("GET /api/me").status);
    assert_eq!(statuses, [401, 401, 200]);
}

#[test]
fn a_suspension_ends_an_operators_session_on_every_gateway() {
    let team = Team::new(ROLES);
    let cleo = operator(&team, "cleo", "ops");
    let mut dev = operator(&team, "dev", "ops");
    let other = team.d.serve();
    dev.browser.route(team.gateway.admin_address(), other.admin_address());
    assert_eq!(dev.api("GET /api/me").status, 200);
    for method in ["PUT", "DELETE"] {
        assert_eq!(cleo.api(&format!("{method} /api/suspensions/principal/dev")).status, 200);
        assert_eq!(dev.api("GET /api/me").status, 401);
    }
}

#[test]
fn behind_a_proxy_the_console_signs_on_at_its_public_url_and_links_still_work() {
    let base = "https://example.com/console";
    let team = Team::new(&format!("{ROLES}\npublic_url = '{base}'"));
    team.provider.set_claims("cleo", json!({ "groups": ["ops"] }));
    let mut browser = Browser::of("cleo");
    browser.route("example.com", team.gateway.admin_address());
    assert_eq!(browser.open(base).url.as_str(), format!("{base}/"));
    // The proxy may pass the prefix on, or take it off.
    for url in [format!("{base}/console/main.js"), team.console("/console/main.js")] {
        assert_eq!(browser.open(&url).status, 200, "{url}");
    }
    let cleo = Console::sign_on(browser, base);
    cleo.api("GET /api/me").assert(200, "cleo");
    assert_contains(&cleo.browser.cookies[0].line, "Secure; Path=/console");

    let link = team.d.run(&["console", "--json"]).exits(0).json();
    let ticket = link["url"].as_str().unwrap().rsplit('=').next().unwrap();
    Console::paste(&team.console(""), ticket).api("GET /api/me").assert(200, "admin");
}
