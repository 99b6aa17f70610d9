//! Sessions on the MCP listener's pages.

use super::*;

#[test]
fn a_sign_on_is_finished_once_by_the_browser_that_began_it_on_any_gateway() {
    let team = Team::new("");
    let mut cleo = Browser::of("cleo").stopping_at("/oauth/callback");
    let [first_tab, second_tab] = [(); 2].map(|()| team.sign_in(&mut cleo).location());
    assert_eq!(count_records(&team.d), 0, "a stranger's visit leaves nothing behind");

    let mut dev = Browser::of("dev");
    dev.open(first_tab.as_str()).assert(400, "not begun in this browser");
    assert!(!is_signed_in(&dev, &team.gateway));

    let other = team.d.serve();
    cleo.route(&team.gateway.address, &other.address);
    let mut copy = cleo.clone();
    for tab in [&first_tab, &second_tab] {
        cleo.open(tab.as_str()).assert(200, "signed in as cleo");
    }
    copy.open(first_tab.as_str()).assert(403, "invalid_grant");
    let [session] = &cleo.cookies[..] else { panic!("{:?}", cleo.cookies) };
    assert_contains(&session.line, "HttpOnly; SameSite=Lax");
    assert_eq!(team.d.events("signed_in", 2)[0]["principal"], "cleo");

    let logs = other.stop() + &team.gateway.stop();
    assert!(!logs.contains(&session.value) && !logs.contains(Provider::CLIENT_SECRET));
}

#[test]
fn signing_in_leads_nowhere_but_to_the_site() {
    let team = Team::new("");
    let mut cleo = team.signed_in("cleo");
    let mut lands_at = |next: &str| {
        let next = String::from_iter(url::form_urlencoded::byte_serialize(next.as_bytes()));
        let page = cleo.send("GET", &team.site(&format!("/signin?next={next}")), &[], "");
        page.location().to_string()
    };
    assert_eq!(lands_at("/account/x?for=a.b"), team.site("/account/x?for=a.b"));
    for next in [
        "https://example.com/account",
        "//example.com/account",
        "@example.com/account",
        "/\\example.com",
        "/account/%2E%2e/../x",
        "/account\r\nx: y",
    ] {
        assert_eq!(lands_at(next), team.site("/account"), "{next}");
    }
}

#[test]
fn a_form_needs_its_own_sessions_token_and_the_sites_origin() {
    let team = Team::new("");
    let mut cleo = team.signed_in("cleo");
    let page = cleo.open(&team.site("/signout"));
    let form = page.form("Sign out");
    let of_another_session = team.signed_in("cleo").open(&team.site("/signout")).form("Sign out");
    cleo.post(&of_another_session, &team.site("")).assert(403, "not from your present session");
    for origin in ["http://127.0.0.1:1", "https://example.com", "null"] {
        cleo.post(&form, origin).assert(403, "from another site");
    }
    assert!(is_signed_in(&cleo, &team.gateway));

    let copy = cleo.clone();
    cleo.submit(&page, "Sign out", &[]).assert(200, "Signed out");
    assert!(cleo.cookies.is_empty() && !is_signed_in(&copy, &team.gateway));
    assert_eq!(team.d.events("signed_out", 1)[0]["principal"], "cleo");
}

#[test]
fn a_session_ends_for_good_at_suspension_and_at_expiry() {
    let team = Team::new("");
    let other = team.d.serve();
    let [cleo, dev] = ["cleo", "dev"].map(|user| team.signed_in(user));
    assert!(is_signed_in(&cleo, &other));
    let slip = team.d.run(&["suspend", "principal", "cloe"]).exits(1);
    assert_contains(&slip.stderr, "did you mean `cleo`");

    team.d.run(&["suspend", "principal", "cleo"]).exits(0);
    team.sign_in(&mut cleo.clone()).assert(403, "cleo is suspended");
    team.d.run(&["resume", "principal", "cleo"]).exits(0);
    assert_eq!([&cleo, &dev].map(|browser| is_signed_in(browser, &other)), [false, true]);

    team.d.age("auth_records", 11 * 60);
    assert!(is_signed_in(&dev, &other));
    team.d.age("auth_records", 61);
    assert!(!is_signed_in(&dev, &other));
}

#[test]
fn a_session_ends_when_names_come_to_mean_something_else() {
    let team = Team::new("");
    let cleo = team.signed_in("cleo");
    team.reconfigure("scopes = ['mcp']");
    assert!(is_signed_in(&cleo, &team.gateway));
    team.reconfigure("principal_claim = 'email'");
    assert!(!is_signed_in(&cleo, &team.gateway));
}

#[test]
fn a_key_signs_its_principal_in_until_it_is_revoked() {
    let d = Deployment::new();
    let provider = Provider::new();
    d.configure(&provider.settings());
    let [key, operators_key] = [&["ann"][..], &["ann", "--role", "admin"]]
        .map(|args| crate::keys::key(&crate::keys::add(&d, args)).to_owned());
    let gateway = d.serve();
    let mut ann = Browser::default();
    let page = ann.open(&format!("http://{}/signin?next=/signout", gateway.address));
    for wrong in ["guess", &operators_key, &provider.token(json!({}))] {
        ann.submit(&page, "Sign in", &[("key", wrong)]).assert(403, "not known");
    }
    assert_eq!(d.events("login_failed", 3).len(), 3);
    let mut forged = page.form("Sign in");
    forged.set("key", &key);
    ann.post(&forged, "https://example.com").assert(403, "from another site");

    ann.submit(&page, "Sign in", &[("key", &format!(" {key}\n"))]).assert(200, "signed in as ann");
    d.run(&["keys", "revoke", "ann"]).exits(0);
    assert!(!is_signed_in(&ann, &gateway));
}

#[test]
fn behind_a_proxy_the_site_keeps_to_its_prefix_and_its_cookie_opens_no_tools() {
    let d = Deployment::new();
    let provider = Provider::new();
    let base = "https://example.com/tools";
    d.configure(&format!("public_url = '{base}'\n{}", provider.sign_on_settings()));
    let gateway = d.serve();
    let mut cleo = Browser::of("cleo");
    cleo.route("example.com", &gateway.address);
    let page = cleo.open(&format!("{base}/signin?next=/signout"));
    page.assert(200, "signed in as cleo");
    assert_eq!(page.url.as_str(), format!("{base}/signout"));
    let asked = provider.requests_to("/authorize").remove(0);
    assert_eq!(asked["redirect_uri"], format!("{base}/oauth/callback"));
    assert_contains(&cleo.cookies[0].line, "Secure; Path=/tools");

    let mcp = format!("{base}/mcp");
    assert_eq!(cleo.send("POST", &mcp, &[], "{}").status, 401);
    assert_eq!(cleo.send("POST", &mcp, &[("origin", "https://other.example")], "{}").status, 403);
    assert_eq!(gateway.status_with(&cleo.cookies[0].value), 401);
    cleo.submit(&page, "Sign out", &[]).assert(200, "Signed out");
}
