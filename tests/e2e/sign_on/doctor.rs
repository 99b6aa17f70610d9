//! `doctor` tries the provider.

use super::*;

#[test]
fn doctor_names_the_first_step_that_fails_and_the_redirect_uris() {
    let d = Deployment::new();
    let provider = Provider::new();
    let admin = "[admin]\npublic_url = 'https://console.example.com'";
    let settings = format!(
        "public_url = 'https://example.com/tools/'\n{}{admin}",
        provider.sign_on_settings()
    );
    d.configure(&settings);
    let sound = d.run(&["doctor"]).exits(0).stdout;
    let steps = "✓ discovery  ✓ issuer  ✓ keys  ✓ pkce  ✓ endpoints  ✓ client";
    assert_contains(&sound, steps);
    for base in ["https://example.com/tools", "https://console.example.com"] {
        assert_contains(&sound, &format!("Redirect URI to register: {base}/oauth/callback"));
    }

    let failing_step = || d.run(&["doctor", "--json"]).exits(1).json()["provider"]["step"].take();
    let metadata = |metadata| Quirks { metadata, ..Quirks::default() };
    let down = |path| Quirks { down: vec![path], ..Quirks::default() };
    let not_https = format!("ftp://127.0.0.1:{}/token", unused_port());
    for (quirks, step) in [
        (down("/.well-known/openid-configuration"), "discovery"),
        (metadata(json!({ "issuer": format!("{}/", provider.service.url) })), "issuer"),
        (metadata(json!({ "jwks_uri": format!("{}/gone", provider.service.url) })), "keys"),
        (metadata(json!({ "code_challenge_methods_supported": ["plain"] })), "pkce"),
        (metadata(json!({ "token_endpoint": not_https })), "endpoints"),
        (down("/token"), "client"),
    ] {
        provider.set_quirks(quirks);
        assert_eq!(failing_step(), step);
    }
    provider.set_quirks(Quirks::default());
    d.configure(&settings.replace(Provider::CLIENT_SECRET, "a-stale-secret"));
    let refused = d.run(&["doctor"]).exits(1).stdout;
    assert_contains(&refused, "invalid_client\n  Fix: check `client_id` and `client_secret`");

    d.configure(&provider.settings());
    assert_contains(&d.run(&["doctor"]).exits(0).stdout, "lets no MCP client register itself");
}
