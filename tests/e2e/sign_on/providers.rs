//! Signing on at mocks of what providers document, and at providers that answer wrongly.

use super::*;
use crate::authorization::scene::Scene;

#[test]
fn claims_are_found_wherever_the_provider_keeps_them() {
    let team = Team::new("principal_claim = 'email'\ngroups_claim = 'realm_access.roles'");
    let places =
        [("a", ClaimsIn::IdToken), ("b", ClaimsIn::Userinfo), ("c", ClaimsIn::AccessToken)];
    for (user, claims_in) in places {
        let email = format!("{user}@example.com");
        let claims = json!({ "email": email, "realm_access": { "roles": [user] } });
        team.provider.set_claims(user, claims);
        team.provider.set_quirks(Quirks { claims_in, ..Quirks::default() });
        team.sign_in(&mut Browser::of(user)).assert(200, &email);
        assert_eq!(team.last_seen(&email)["groups"], json!([user]));
    }
    team.provider.set_claims("d", json!({ "email": "a@example.com", "email_verified": false }));
    team.sign_in(&mut Browser::of("d")).assert(403, "no usable claim email");
}

#[test]
fn only_scopes_that_the_provider_has_are_asked_for() {
    let team = Team::new("");
    // As Entra ID's: no `groups` scope, no word of PKCE, and no `iss` on the way back.
    team.provider.set_quirks(Quirks {
        metadata: json!({
            "scopes_supported": ["openid", "profile", "email", "offline_access"],
            "code_challenge_methods_supported": null,
            "authorization_response_iss_parameter_supported": null,
        }),
        callback: json!({ "iss": null }),
        wants_posted_secret: true,
        ..Quirks::default()
    });
    team.signed_in("cleo");
    team.reconfigure("sign_on_scopes = ['email']");
    team.signed_in("cleo");
    let asked = team.provider.requests_to("/authorize");
    assert_eq!([&asked[0]["scope"], &asked[1]["scope"]], ["openid profile email", "openid email"]);
    assert!(!asked[0].contains_key("prompt"));
}

#[test]
fn a_refresh_token_is_asked_for_in_each_providers_own_way() {
    let like_google = json!({ "scopes_supported": ["openid", "email", "profile"] });
    let like_entra = json!({ "cloud_instance_name": "microsoftonline.com" });
    for (metadata, expected) in [
        (json!({}), [None, Some("consent")]),
        (like_google, [Some("offline"), Some("consent")]),
        (like_entra, [None, None]),
    ] {
        let scene = Scene::new("");
        scene.provider.set_quirks(Quirks { metadata, ..Quirks::default() });
        let (app, tokens) = scene.signed_in("cleo");
        let asked = scene.provider.requests_to("/authorize").remove(0);
        let extras = ["access_type", "prompt"].map(|name| asked.get(name).map(String::as_str));
        assert_eq!(extras, expected);
        app.refresh(&tokens).unwrap();
        let last = scene.provider.requests_to("/token").pop().unwrap();
        assert_eq!(last["grant_type"], "refresh_token");
    }
}

#[test]
fn a_refresh_that_says_nothing_of_groups_keeps_them_only_if_they_were_in_the_id_token() {
    for (claims_in, expected) in
        [(ClaimsIn::IdToken, json!(["ops"])), (ClaimsIn::Userinfo, json!([]))]
    {
        let scene = Scene::new("groups_optional = true");
        scene.provider.set_quirks(Quirks { claims_in, ..Quirks::default() });
        scene.provider.set_claims("cleo", json!({ "groups": ["ops"] }));
        let (app, tokens) = scene.signed_in("cleo");
        scene.provider.set_claims("cleo", json!({}));
        let without_id_token = json!({ "id_token": null });
        scene.provider.set_quirks(Quirks {
            claims_in,
            tokens: without_id_token,
            ..Quirks::default()
        });
        app.refresh(&tokens).unwrap();
        let tools = scene.d.run(&["tools", "--json", "--principal", "cleo"]).exits(0).json();
        assert_eq!(tools["principal"]["groups"], expected);
    }
}

#[test]
fn an_answer_is_refused_for_each_thing_that_can_be_wrong_with_it() {
    let team = Team::new("groups_optional = true\n[principals.ann]\nkey = 'ann-key'");
    let id_token = |id_token| Quirks { id_token, ..Quirks::default() };
    let callback = |callback| Quirks { callback, ..Quirks::default() };
    let tokens = |tokens| Quirks { tokens, ..Quirks::default() };
    let at_userinfo = || Quirks { claims_in: ClaimsIn::Userinfo, ..Quirks::default() };
    let forged = Provider::new().token(team.provider.claims(json!({ "aud": "toolgate" })));
    let cases = [
        (id_token(json!({ "nonce": "another" })), 403, "claim nonce"),
        (id_token(json!({ "aud": "another" })), 403, "another audience"),
        (id_token(json!({ "aud": ["toolgate", "x"], "azp": "x" })), 403, "another audience"),
        (id_token(json!({ "iss": "https://other.example" })), 403, "another issuer"),
        (id_token(json!({ "exp": Provider::now() - 60 })), 403, "expired"),
        (id_token(json!({ "sub": "ann" })), 403, "kept for a principal with a key"),
        (id_token(json!({ "sub": "local" })), 403, "kept for a principal"),
        (tokens(json!({ "id_token": forged })), 403, "not signed by"),
        (tokens(json!({ "id_token": null })), 403, "no ID token"),
        (callback(json!({ "iss": "https://other.example" })), 403, "does not say that it is from"),
        (callback(json!({ "iss": null })), 403, "does not say that it is from"),
        (callback(json!({ "code": null, "error": "<i>no</i>" })), 403, "refused: <i>no</i>"),
        (Quirks { userinfo: json!({ "sub": "dev" }), ..at_userinfo() }, 403, "different people"),
        (Quirks { down: vec!["/userinfo"], ..at_userinfo() }, 503, "userinfo endpoint"),
        (Quirks { down: vec!["/token"], ..Quirks::default() }, 503, "HTTP 503"),
    ];
    let count = cases.len();
    for (quirks, status, why) in cases {
        team.provider.set_quirks(quirks);
        let mut cleo = Browser::of("cleo");
        team.sign_in(&mut cleo).assert(status, why);
        assert!(cleo.cookies.is_empty(), "{why}");
    }
    assert_eq!(team.d.events("login_failed", count).len(), count);
    assert_eq!(count_records(&team.d), 0);
}

#[test]
fn a_client_needs_an_encryption_key_and_its_settings_need_a_client() {
    let d = Deployment::new();
    let auth = "[auth]\nissuer = 'https://login.example.com'\naudience = 'gateway'";
    for (setting, problem) in [
        ("client_id = 'toolgate'", "needs `encryption_key`"),
        ("client_secret = 'some-secret'", "goes only with `client_id`"),
    ] {
        d.configure(&format!("{auth}\n{setting}"));
        let output = d.run(&["check"]).exits(1);
        assert_contains(&(output.stdout + &output.stderr), problem);
    }
}
