//! Upstreams that are called with each principal's own credential, or with the gateway's client.

use crate::login::echo_credential;
use crate::support::*;

fn who(gateway: &Gateway, key: &str, tool: &str) -> Value {
    gateway.modern().with_key(key).call(tool, json!({ "env": true }))
}

fn callers(service: &Service) -> Vec<String> {
    let calls = service.received().into_iter().filter(|request| {
        request.text().contains("tools/call") || request.target.starts_with("/who")
    });
    calls.map(|request| request.header("authorization").to_owned()).collect()
}

fn service_at(d: &Deployment, service: &Service, settings: &str) {
    let operation = json!({ "operationId": "who", "parameters": [{ "name": "env", "in": "query", "schema": {} }] });
    d.api(&description(json!({ "/who": { "get": operation } })), &service.url, settings);
}

/// Grants a token that names its grant or, for an exchange, the subject and its signature's start.
fn token_endpoint() -> Service {
    Service::new(|request| {
        let fields = form(&request.text());
        let signature =
            fields.get("subject_token").map(|token| &token.rsplit('.').next().unwrap()[..8]);
        match request.header("authorization") {
            "Basic Z3c6c2VjcmV0LW9mLWd3" => Reply::json(
                200,
                json!({ "access_token": format!("token-{}", signature.unwrap_or("of-gateway")), "expires_in": 600 }),
            ),
            _ => Reply::json(
                401,
                json!({ "error": "invalid_client", "error_description": request.text() }),
            ),
        }
    })
}

#[test]
fn each_kind_of_upstream_gets_its_callers_own_static_credential_and_no_other() {
    let (d, remote, api) = (Deployment::new(), Service::new(echo_credential), Service::agreeing());
    d.configure(&format!("{ANN_AND_BOB}[principals.cy]\nkey = 'cy-key'"));
    let headers = |source| {
        format!(
            "{source}.headers.Authorization = 'Bearer shared-one'\n{source}.principals.ann.headers.Authorization = 'Bearer of-ann-1'\n{source}.principals.bob = {{}}"
        )
    };
    d.namespace("remote", format!("{TRUSTED}\nmcp.url = '{}'\n{}", remote.url, headers("mcp")));
    service_at(&d, &api, &headers("openapi"));
    d.upstream("child", &format!("{TRUSTED}\nmcp.env.WHO = 'anyone'\nmcp.principals = {{ ann.env.WHO = 'ann', '*' = {{}} }}"));
    d.namespace("cmd", format!("{TRUSTED}\n[command]\nprincipals.ann.env.WHO = 'ann'\n[command.tools.who]\nargv = ['printenv', 'WHO']\ninput_schema.properties.env = {{}}"));
    let gateway = d.serve();
    for (tool, service) in [("remote__who", &remote), ("api__who", &api)] {
        let responses =
            ["ann-key", "bob-key", "ann-key", "cy-key"].map(|key| who(&gateway, key, tool));
        assert_eq!(responses.each_ref().map(outcome), ["ok", "ok", "ok", "policy_denied"]);
        assert_eq!(callers(service), ["Bearer of-ann-1", "Bearer shared-one", "Bearer of-ann-1"]);
        assert!(!json!(responses).to_string().contains("of-ann-1"));
    }
    assert_contains(text(&who(&gateway, "ann-key", "child__read")), r#""WHO":"ann""#);
    assert_contains(text(&who(&gateway, "cy-key", "child__read")), r#""WHO":"anyone""#);
    assert_eq!(text(&who(&gateway, "ann-key", "cmd__who")).trim(), "ann");
    assert_contains(text(&who(&gateway, "bob-key", "cmd__who")), "has no credential for you");
}

#[test]
fn client_credentials_are_fetched_once_and_a_refusal_hides_the_secret() {
    let (d, remote, tokens) = (Deployment::new(), Service::new(echo_credential), token_endpoint());
    let configure = |secret: &str| {
        let oauth = format!(
            "grant = 'client_credentials'\nclient_id = 'gw'\nclient_secret = '{secret}'\nscopes = ['a', 'b']\ntoken_url = '{}'",
            tokens.url
        );
        d.namespace(
            "a",
            format!("{TRUSTED}\nmcp.url = '{}/mcp'\n[mcp.oauth]\n{oauth}", remote.url),
        );
    };
    configure("secret-of-gw");
    let gateway = d.serve();
    (0..3).for_each(|_| {
        assert_eq!(text(&who(&gateway, "", "a__who")), "Bearer [redacted-by-toolgate]")
    });
    assert_eq!(
        (callers(&remote), tokens.received().len()),
        (vec!["Bearer token-of-gateway".to_owned(); 3], 1)
    );
    let fields = form(&tokens.last().text());
    assert_eq!([&fields["scope"], &fields["resource"]], ["a b", &format!("{}/mcp", remote.url)]);

    configure("wrong-secret");
    let refusal = d.call("a__who", json!({}));
    assert!(
        text(&refusal).contains("invalid_client") && !text(&refusal).contains("wrong-secret"),
        "{refusal}"
    );
}

#[test]
fn an_exchange_lets_the_upstream_see_the_real_user_and_never_the_token_that_was_brought() {
    let (d, provider, tokens) = (Deployment::new(), Provider::new(), token_endpoint());
    let (remote, api) = (Service::new(echo_credential), Service::agreeing());
    d.configure(&format!("{ANN_AND_BOB}{}", provider.settings()));
    let client = format!(
        "client_id = 'gw'\nclient_secret = 'secret-of-gw'\naudience = 'upstream'\ntoken_url = '{}'",
        tokens.url
    );
    d.namespace(
        "remote",
        format!("{TRUSTED}\nmcp.url = '{}'\n[mcp.oauth]\ngrant = 'exchange'\n{client}", remote.url),
    );
    service_at(&d, &api, &format!("[openapi.exchange]\n{client}"));
    let gateway = d.serve();
    let [cleo, dev, renewed] = [("cleo", 1), ("dev", 2), ("cleo", 3)]
        .map(|(name, n)| provider.token(json!({ "sub": name, "jti": n })));
    let order = [&cleo, &dev, &cleo, &renewed];
    for (tool, service) in [("remote__who", &remote), ("api__who", &api)] {
        assert_eq!(order.map(|token| outcome(&who(&gateway, token, tool))), ["ok"; 4]);
        assert_eq!(
            callers(service),
            order.map(|token| format!("Bearer token-{}", &token.rsplit('.').next().unwrap()[..8]))
        );
        assert!(service.received().iter().all(|request| !format!("{request:?}").contains(&cleo)));
        assert_contains(text(&who(&gateway, "ann-key", tool)), "needs you to sign in with a token");
    }
    let exchanges = Vec::from_iter(
        tokens
            .received()
            .iter()
            .map(|request| form(&request.text()))
            .filter(|fields| fields.contains_key("subject_token")),
    );
    assert_eq!(
        (exchanges.len(), &exchanges[0]["subject_token"], &*exchanges[0]["audience"]),
        (6, &cleo, "upstream")
    );
    assert_eq!(exchanges[0]["grant_type"], "urn:ietf:params:oauth:grant-type:token-exchange");
}
