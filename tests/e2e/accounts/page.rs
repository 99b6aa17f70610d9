//! A person's own page, on two gateways behind one address.

use super::team::{BASE, OWN, Team, connect, overview};
use super::*;

/// Begins to connect, and returns the first address on the way that has `part` in it.
fn connect_until(browser: &mut Browser, namespace: &str, part: &str) -> String {
    overview(browser);
    connect(&mut browser.clone().stopping_at(part), namespace).location().into()
}

#[test]
fn each_person_connects_from_their_link_acts_as_themselves_and_disconnects() {
    let service = OAuthService::new(Manner::Standard);
    let team = Team::with_notes(2, &service);
    for user in ["ann", "bob"] {
        let mut browser = team.browser(user);
        let page = browser.open(&team.link(user, "notes__who"));
        page.assert(200, &format!("Signed in as {user} Service notes, at {}", service.http.url));
        let mut leaving = browser.stopping_at("/account/callback");
        let callback = leaving.submit(&page, "Connect", &[]).location();
        leaving.route("example.com", &team.gateways[1].address);
        leaving.open(callback.as_str()).assert(200, "You have connected notes");
    }
    assert_eq!(
        ["ann", "bob"].map(|user| text(&team.call(user, "notes__who")).to_owned()),
        ["ann", "bob"]
    );
    let clients = service.state().clients.clone();
    let web = clients.values().filter(|client| client["application_type"] == "web");
    assert_eq!(each(web, "redirect_uris"), [json!([format!("{BASE}/account/callback/notes")])]);

    let mut ann = team.browser("ann");
    let page = overview(&mut ann);
    page.assert(200, "notes Connected");
    page.assert(200, &format!("claude mcp add --transport http toolgate {BASE}/mcp"));
    assert!(!page.body.contains("-token-") && !is_in_state_folder(&team.d, "-token-"));
    ann.submit(&page, "Disconnect", &[]).assert(200, "the service has revoked the login");
    team.link("ann", "notes__who");
    assert_eq!(text(&team.call("bob", "notes__who")), "bob");
    let state = service.state();
    let mut tokens = state.access_tokens.values().chain(state.refresh_tokens.values());
    assert!(tokens.all(|user| user != "ann"));
    let event = json!({ "namespace": "notes", "principal": "ann" });
    assert!(team.d.events("logged_in", 3).contains(&event));
    assert_eq!(team.d.events("logged_out", 1), [event]);
}

#[test]
fn a_link_or_an_address_that_is_passed_on_attaches_nothing() {
    let service = OAuthService::new(Manner::Standard);
    let team = Team::with_notes(1, &service);
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| team.browser(user));
    let page = bob.open(&team.link("ann", "notes__who"));
    page.assert(403, "made for someone else, and you are signed in as bob");
    assert!(!page.body.contains("<form"));

    // Bob authorizes at Ann's address, with or without a session, and she gets hold of his code.
    for mut victim in [bob.clone(), team.browser("bob")] {
        let page = victim.open(&connect_until(&mut ann, "notes", "/authorize"));
        page.assert(403, "Nothing was connected");
        ann.open(page.url.as_str()).assert(403, "Nothing was connected");
    }
    // Her own code is of no use in his session, nor in another of hers.
    let mut ann_elsewhere = team.browser("ann");
    overview(&mut ann_elsewhere);
    for other in [&mut bob, &mut ann_elsewhere] {
        let callback = connect_until(&mut ann, "notes", "/account/callback");
        other.open(&callback).assert(403, "Nothing was connected");
    }
    let late = connect_until(&mut ann, "notes", "/account/callback");
    let age =
        "UPDATE auth_records SET expires_at = expires_at - 600e6 WHERE kind = 'pending_login'";
    assert_eq!(governance(&team.d).execute(age, []).unwrap(), 1);
    ann.open(&late).assert(403, "Nothing was connected");

    let page = ann.open(&format!("{BASE}/account/connect/notes"));
    let mut form = page.form("Connect");
    bob.post(&form, "https://example.com").assert(403, "nothing was done");
    ann.post(&form, "https://other.example").assert(403, "nothing was done");
    form.set("csrf_token", "");
    ann.post(&form, "https://example.com").assert(403, "nothing was done");
    assert_eq!(accounts(&team.d), ["notes shared connected"]);
    assert_eq!(service.grants("authorization_code").len(), 1);

    let callback = connect_until(&mut ann, "notes", "/account/callback");
    ann.open(&callback).assert(200, "You have connected notes");
    ann.open(&callback).assert(403, "Nothing was connected");
}

#[test]
fn a_login_that_ends_after_its_owner_is_offboarded_is_not_kept() {
    let service = OAuthService::new(Manner::Standard);
    let team = Team::new(1, |d| service.serve_as(d, "notes", OWN));
    let mut ann = team.browser("ann");
    let callback = connect_until(&mut ann, "notes", "/account/callback");
    let gate = service.token_gate.lock().unwrap();
    let coming_back = std::thread::spawn(move || ann.open(&callback));
    until("the code is sent", || !service.grants("authorization_code").is_empty());
    team.d.run(&["offboard", "ann"]).exits(0);
    drop(gate);
    coming_back.join().unwrap().assert(403, "your access has just ended");
    assert!(accounts(&team.d).is_empty() && service.state().refresh_tokens.is_empty());
}

#[test]
fn the_code_of_one_service_is_never_taken_to_another() {
    let [honest, other] = [(); 2].map(|()| OAuthService::new(Manner::Standard));
    let team = Team::new(1, |d| {
        honest.serve_as(d, "honest", &format!("{OWN}{CLIENT}"));
        other.serve_as(d, "registered", OWN);
        other.serve_as(d, "configured", &format!("{OWN}{CLIENT}"));
    });
    let mut ann = team.browser("ann");
    // The other service sends the browser on to the honest one, with its own `state`.
    let mut mixed_up = |namespace| {
        let own = form(&connect_until(&mut ann, namespace, "/authorize"));
        let callback = connect_until(&mut ann, "honest", "/account/callback");
        assert!(callback.starts_with(&format!("{BASE}/account/callback/honest?")));
        (ann.clone(), callback.replace(&form(&callback)["state"], &own["state"]))
    };
    for namespace in ["registered", "configured"] {
        let (mut browser, callback) = mixed_up(namespace);
        browser.open(&callback).assert(403, "Nothing was connected");
    }
    let (mut browser, callback) = mixed_up("configured");
    let callback = callback.replace("/honest?", "/configured?");
    let page = browser.open(&format!("{callback}&iss={}", honest.http.url));
    page.assert(400, "does not say that it is from");
    assert!(other.requests_to("/token").is_empty());
}

#[test]
fn a_server_cannot_have_a_new_users_login_send_the_clients_secret_elsewhere() {
    let [service, other] = [(); 2].map(|()| OAuthService::new(Manner::Standard));
    let team = Team::new(1, |d| {
        service.serve_as(d, "notes", &format!("{OWN}{CLIENT}"));
    });
    connect(&mut team.browser("bob"), "notes").assert(200, "You have connected notes");
    let resource = format!("{}/mcp", service.http.url);
    let moved = json!({ "resource": resource, "authorization_servers": [other.http.url] });
    service.state().documents.insert("/resource".into(), moved);
    connect(&mut team.browser("ann"), "notes").assert(400, "if that is right, set issuer");
    assert!(other.requests_to("/authorize").is_empty());
}

#[test]
fn the_page_names_no_hidden_service_and_no_call_of_anyone_else() {
    let service = Service::new(crate::login::echo_credential);
    let team = Team::new(1, |d| {
        for name in ["notes", "payroll"] {
            let header = "mcp.headers.Authorization = 'Bearer ${principal:token}'";
            d.namespace(name, format!("{TRUSTED}\nmcp.url = '{}'\n{header}", service.url));
        }
        d.policy(
            "[[rule]]\nid = 'no'\ntools = ['payroll__*']\nprincipals = ['ann']\naction = 'deny'",
        );
    });
    team.call("ann", "<b>ann</b>");
    team.call("bob", "payroll__who");
    team.d.ledger_of(2);
    let mut ann = team.browser("ann");
    for page in [overview(&mut ann), ann.open(&format!("{BASE}/account/calls?principal=bob"))] {
        page.assert(200, "<b>ann</b> refused");
        assert!(!page.body.contains("payroll") && !page.body.contains("<b>"), "{}", page.text());
    }
    let [hidden, absent] =
        ["payroll", "absent"].map(|name| ann.open(&format!("{BASE}/account/connect/{name}")));
    assert_eq!((hidden.status, &hidden.body), (404, &absent.body));
    let mut form = ann.open(&format!("{BASE}/account/connect/notes")).form("Connect");
    form.action = hidden.url;
    form.set("token", "a-personal-token");
    assert_eq!(ann.post(&form, "https://example.com").status, 404);
    overview(&mut team.browser("bob")).assert(200, "payroll Not connected");
}

#[test]
fn a_principal_with_a_key_sees_only_what_its_contracts_reach() {
    let service = OAuthService::new(Manner::Standard);
    let d = Deployment::new();
    d.configure("[principals.bot]\nkey = 'bot-key'\nagents = ['reader']");
    d.agent("reader", "instructions: Read.\ntools: [notes__who]\n");
    for name in ["notes", "payroll"] {
        service.serve_as(&d, name, OWN);
        log_in(&d, name).exits(0);
    }
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    let mut browser = Browser::of("bot");
    let sign_in = browser.open(&format!("http://{}/account", gateway.address));
    let page = browser.submit(&sign_in, "key", &[("key", "bot-key")]);
    page.assert(200, "notes Not connected");
    page.assert(200, "/mcp/agents/reader --header");
    assert!(!page.body.contains("payroll") && !page.body.contains("bot-key"));
}

#[test]
fn a_pasted_token_is_checked_and_goes_only_to_the_server_that_it_was_given_for() {
    let [first, second] = [(); 2].map(|()| Service::new(crate::login::echo_credential));
    let point_at = |d: &Deployment, service: &Service| {
        let header = "mcp.headers.Authorization = 'Bearer ${principal:token}'";
        let help = "token_help = 'Make one under <Settings>.'";
        d.namespace("notes", format!("{TRUSTED}\n{help}\nmcp.url = '{}'\n{header}", service.url));
    };
    let team = Team::new(1, |d| point_at(d, &first));
    let mut ann = team.browser("ann");
    let page = ann.open(&team.link("ann", "notes__who"));
    page.assert(200, "Make one under <Settings>.");
    let long = "x".repeat(9000);
    for bad in [" ", "short", "one-line\r\nX-Other: header", "tökens-are-ascii", &long] {
        let refusal = ann.submit(&page, "Connect", &[("token", bad)]);
        refusal.assert(400, "Nothing was connected: the token");
        assert!(!refusal.body.contains("X-Other"));
    }
    ann.submit(&page, "Connect", &[("token", " a-personal-token\n")])
        .assert(200, "notes Connected");
    assert_eq!(outcome(&team.call("ann", "notes__who")), "ok");
    assert_eq!(first.last().header("authorization"), "Bearer a-personal-token");
    assert!(!is_in_state_folder(&team.d, "a-personal-token"));

    point_at(&team.d, &second);
    until("the new server is in force", || overview(&mut ann).text().contains("Not connected"));
    team.link("ann", "notes__who");
    assert!(!format!("{:?}", second.received()).contains("a-personal-token"));
    assert_eq!(accounts(&team.d), ["notes ann unused"]);
}

#[test]
fn a_login_that_has_ended_or_lacks_a_scope_is_mended_by_its_owner() {
    let service = OAuthService::new(Manner::Standard);
    let team = Team::with_notes(1, &service);
    let [mut ann, mut bob] = ["ann", "bob"].map(|user| team.browser(user));
    connect(&mut ann, "notes");
    connect(&mut bob, "notes");
    assert_eq!(text(&team.call("ann", "notes__who")), "ann");
    service.state().access_tokens.retain(|_, user| user != "ann");
    service.state().refresh_tokens.retain(|_, user| user != "ann");
    team.link("ann", "notes__who");
    overview(&mut ann).assert(200, "notes Needs connecting again");
    assert_eq!(text(&team.call("bob", "notes__who")), "bob");
    connect(&mut ann, "notes");
    assert_eq!(text(&team.call("ann", "notes__who")), "ann");

    let refusal = team.call_with("ann", "notes__who", json!({ "it": "needs-write" }));
    assert_failure(&refusal, "account_required", "notes__who");
    assert_contains(text(&refusal), "`write`");
    assert_eq!(text(&team.call("ann", "notes__who")), "ann");
    connect(&mut ann, "notes");
    assert_eq!(service.requests_to("/authorize").pop().unwrap()["scope"], "read write");

    // A service that has forgotten the gateway's client never sends the browser back.
    service.state().clients.clear();
    connect(&mut bob, "notes").assert(400, "There is no such client");
    connect(&mut bob, "notes").assert(200, "You have connected notes");
}

#[test]
fn a_service_like_github_is_connected_by_its_endpoints() {
    let service = OAuthService::new(Manner::GitHub);
    let settings = format!("{OWN}{CLIENT}{}scopes = ['repo']", service.endpoints());
    let team = Team::new(1, |d| service.serve_as_api(d, &settings));
    let mut ann = team.browser("ann");
    let callback = connect_until(&mut ann, "api", "/account/callback");
    ann.open(&callback.replace("code=", "code=x")).assert(400, "invalid_grant");
    let callback = connect_until(&mut ann, "api", "/account/callback");
    let page = ann.open(&format!("{callback}&iss={}/login/oauth", service.http.url));
    page.assert(200, "You have connected api");
    assert_contains(text(&team.call("ann", "api__who")), "ann");
    assert!(!format!("{:?}", service.http.received()).contains("resource"));

    // One refusal does not cost a login that nothing can renew.
    let tokens = std::mem::take(&mut service.state().access_tokens);
    team.link("ann", "api__who");
    overview(&mut ann).assert(200, "api Needs connecting again");
    service.state().access_tokens = tokens;
    assert_contains(text(&team.call("ann", "api__who")), "ann");
    let page = overview(&mut ann);
    page.assert(200, "api Connected");
    ann.submit(&page, "Disconnect", &[]).assert(200, "The service has not revoked it");
}
