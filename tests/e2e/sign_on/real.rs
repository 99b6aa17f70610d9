//! Sign-on against oidc-provider, which keeps groups at its userinfo endpoint, issues opaque access
//! tokens, and gives a refresh token only after `prompt=consent`.

use crate::authorization::scene::{App, BASE, HOST, REDIRECT, query};
use crate::support::peers::{Node, chromium};
use crate::support::*;

#[test]
fn oidc_provider_signs_on_an_operator_in_a_real_browser_and_refreshes_a_client() {
    let Some((node, chromium)) = Node::find().zip(chromium()) else { return };
    let d = Deployment::new();
    let address = format!("127.0.0.1:{}", unused_port());
    let console = format!("http://{address}");
    let provider = RealProvider::start(&node, &[BASE, &console], json!({ "cleo": ["ops"] }));
    let admin = format!("[admin]\nlisten = '{address}'\nroles = {{ ops = 'admin' }}");
    d.configure(&format!("public_url = '{BASE}'\n{}{admin}", provider.sign_on_settings()));
    let report = d.run(&["doctor", "--json"]).exits(0).json();
    let registered = [BASE, &console].map(|base| format!("{base}/oauth/callback"));
    assert_eq!(report["provider"]["redirect_uris"], json!(registered));

    let gateway = d.serve();
    node.run_script("console-sign-on.ts", &d, &json!({ "browser": chromium, "base": console }));
    assert_eq!(d.events("signed_out", 1)[0]["principal"], "cleo");

    let metadata = json!({ "client_name": "Editor", "redirect_uris": [REDIRECT] }).to_string();
    let client = gateway.http("POST /oauth/register", &[], &metadata).json();
    let id = client["client_id"].as_str().unwrap().into();
    let app = App { address: gateway.address.clone(), id, redirect: REDIRECT.into() };
    let mut cleo = Browser::default().stopping_at("/client");
    cleo.route(HOST, &gateway.address);
    let at_provider = app.allow(&mut cleo);
    let back = provider.sign_in(&mut cleo, at_provider, "cleo").location();
    let first = app.redeem(&query(&back)["code"], &[]).unwrap();
    // The provider rotates its refresh token, so the second refresh needs what the first has kept.
    let third = app.refresh(&app.refresh(&first).unwrap()).unwrap();
    assert_eq!(gateway.status_with(&third.access), 200);
    // Only a gateway that asks the provider at each refresh notices that it is gone.
    drop(provider);
    assert_eq!(app.refresh(&third), Err("503 temporarily_unavailable".into()));
}
