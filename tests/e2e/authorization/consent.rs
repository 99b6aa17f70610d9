//! Consent to a client: it comes before the provider, cannot be forged, and can be taken back.

use super::scene::*;
use crate::support::*;

#[test]
fn nothing_reaches_the_provider_or_the_store_until_the_person_has_allowed_the_client() {
    let scene = Scene::new("");
    let app = scene.app_with("<b>Edi\u{202e}tor</b>", REDIRECT);
    let mut browser = scene.browser("cleo");
    let form = browser.open(&app.authorize_url(&[]));
    for part in ["<b>Editor</b>", "Not verified", REDIRECT, "your own computer", "offline_access"] {
        form.assert(200, part);
    }
    assert!(!form.body.contains("<b>"));
    assert_contains(&form.headers["content-security-policy"], "frame-ancestors 'none'");
    assert!(browser.cookies.iter().all(|cookie| cookie.name.ends_with("-form")));

    let denied = query(&browser.submit(&form, "Deny", &[]).location());
    assert_eq!(
        [&denied["error"], &denied["state"], &denied["iss"]],
        ["access_denied", STATE, BASE]
    );
    assert_eq!((scene.provider.requests_to("/authorize").len(), scene.rows()), (0, 0));

    let allowed = query(&browser.submit(&form, "Allow", &[]).location());
    assert_eq!([&allowed["state"], &allowed["iss"]], [STATE, BASE]);
    app.redeem(&allowed["code"], &[]).unwrap();
    let asked = &scene.provider.requests_to("/authorize")[0];
    assert!(asked["state"] != STATE && asked["code_challenge"] != CHALLENGE);
    assert_eq!(scene.d.events("client_authorized", 1)[0]["principal"], "cleo");
}

#[test]
fn neither_a_form_nor_a_trip_to_the_provider_can_be_passed_to_another_browser() {
    let scene = Scene::new("");
    let app = scene.app_with("Editor", "https://app.example.com/client");
    let mut sender = scene.browser("dev").stopping_at("/authorize");
    let mut victim = scene.browser("cleo");
    let senders_form = sender.open(&app.authorize_url(&[]));
    victim.submit(&senders_form, "Allow", &[]).assert(403, "not shown in this browser");
    let own_form = victim.open(&app.authorize_url(&[]));
    victim.submit(&senders_form, "Allow", &[]).assert(403, "not shown in this browser");
    victim.post(&own_form.form("Allow"), "https://app.example.com").assert(403, "another site");

    let at_provider = sender.submit(&senders_form, "Allow", &[]).location();
    victim.open(at_provider.as_str()).assert(400, "not begun in this browser");
    assert_eq!(scene.rows(), 0);
}

#[test]
fn a_consent_is_remembered_only_for_its_person_its_client_and_its_address() {
    let scene = Scene::new("");
    let app = scene.app();
    let mut cleo = scene.browser("cleo");
    app.sign_in(&mut cleo);
    assert!(query(&cleo.open(&app.authorize_url(&[])).location()).contains_key("code"));
    for url in [
        scene.app().authorize_url(&[]),
        app.authorize_url(&[("redirect_uri", "http://localhost:3119/client")]),
        app.authorize_url(&[("resource", &format!("{BASE}/mcp/a"))]),
        app.authorize_url(&[("prompt", "login consent")]),
    ] {
        cleo.open(&url).assert(200, "Allow this client?");
    }
    // The browser is still the first person's at the gateway, and another's at the provider.
    let mut dev = scene.browser("dev");
    dev.cookies = cleo.cookies;
    dev.open(&app.authorize_url(&[])).assert(200, "Allow this client?");
    assert_eq!(each(&scene.d.events("client_authorized", 2), "principal"), ["cleo", "cleo"]);
}

#[test]
fn a_bad_request_goes_back_to_a_program_on_loopback_but_redirects_to_no_site() {
    let scene = Scene::new("");
    let native = scene.app();
    let web = scene.app_with("Site", "https://app.example.com/client");
    let mut browser = scene.browser("cleo");
    for (change, error) in [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge", "short"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://example.com/tools/mcp"), "invalid_target"),
        (("resource", "https://mcp.example.com/toolshed/mcp"), "invalid_target"),
    ] {
        let back = query(&browser.open(&native.authorize_url(&[change])).location());
        assert_eq!([&back["error"], &back["state"], &back["iss"]], [error, STATE, BASE]);
        browser.open(&web.authorize_url(&[change])).assert(400, error);
    }
    for path in ["", "/mcp/", "/mcp/a?search", "/agents/a/mcp"] {
        let resource = format!("HTTPS://MCP.example.com/tools{path}");
        assert_eq!(browser.open(&web.authorize_url(&[("resource", &resource)])).status, 200);
    }
}

#[test]
fn the_longest_state_gets_through_and_the_client_hears_of_a_refusal_at_the_provider() {
    let scene = Scene::new("");
    let app = scene.app_with(&"n".repeat(500), &format!("{REDIRECT}/{}", "a".repeat(480)));
    let mut browser = scene.browser("cleo");
    let state = "s".repeat(1024);
    let form = browser.open(&app.authorize_url(&[("state", &state)]));
    assert_eq!(query(&browser.submit(&form, "Allow", &[]).location())["state"], state);
    browser
        .open(&app.authorize_url(&[("state", &format!("{state}s"))]))
        .assert(400, "state must be");

    let callback = json!({ "code": null, "error": "access_denied" });
    scene.provider.set_quirks(Quirks { callback, ..Quirks::default() });
    let back = query(&app.allow(&mut browser).location());
    assert_eq!([&back["error"], &back["state"]], ["access_denied", STATE]);
}

#[test]
fn a_person_sees_and_revokes_their_own_clients_and_nobody_elses() {
    let scene = Scene::new("");
    let editor = scene.app();
    let other = scene.app_with("Notebook", REDIRECT);
    let mut cleo = scene.browser("cleo");
    let mut dev = scene.browser("dev");
    let first = editor.sign_in(&mut cleo);
    let second = editor.sign_in(&mut cleo);
    let kept = other.sign_in(&mut cleo);
    let devs = editor.sign_in(&mut dev);
    let account = format!("{BASE}/account");
    assert!(!dev.open(&account).text().contains("Notebook"));
    let page = cleo.open(&account);
    assert_eq!(page.text().matches("Editor").count(), 1);
    dev.submit(&page, "Revoke Editor", &[]).assert(403, "nothing was done");

    let statuses =
        || [&first, &second, &kept, &devs].map(|own| scene.gateway.status_with(&own.access));
    assert_eq!(statuses(), [200; 4]);
    let page = cleo.submit(&page, "Revoke Editor", &[]);
    assert!(page.text().contains("Notebook") && !page.text().contains("Editor"));
    assert_eq!(statuses(), [401, 401, 200, 200]);
    cleo.open(&editor.authorize_url(&[])).assert(200, "Allow this client?");
    assert_eq!(each(&scene.d.events("client_revoked", 1), "reason"), ["user"]);
}
