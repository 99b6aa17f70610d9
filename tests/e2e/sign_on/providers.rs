//! Providers as they are. All but oidc-provider are mocks of what their makers document.

use super::*;
use crate::support::peers::Node;

#[test]
fn oidc_provider_signs_a_person_in() {
    let Some(node) = Node::find() else { return };
    let d = Deployment::new();
    let base = "http://gateway.example";
    let provider = RealProvider::start(&node, &[base], json!({ "cleo": ["ops"] }));
    d.configure(&format!("public_url = '{base}'\n{}", provider.sign_on_settings()));
    let gateway = d.serve();
    let mut cleo = Browser::default();
    cleo.route("gateway.example", &gateway.address);
    let page = cleo.open(&format!("{base}/signin?next=/signout"));
    provider.sign_in(&mut cleo, page, "cleo").assert(200, "signed in as cleo");
}
