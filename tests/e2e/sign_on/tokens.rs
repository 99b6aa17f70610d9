//! Bearer tokens as hosted providers write them, in mocks, and the ways that lead to them.

use super::*;

const BASE: &str = "https://example.com/tools";

fn status_at(gateway: &Gateway, path: &str, token: &str) -> u16 {
    gateway.modern().at(path).with_key(token).send("tools/list", json!({}), &[]).response().status
}

#[test]
fn a_scope_is_asked_for_by_its_long_name_and_granted_by_its_short_one() {
    let d = Deployment::new();
    let provider = Provider::new();
    let scopes = "scopes = ['api://app/mcp.access']\napp_roles = ['Mcp.Daemon']";
    d.configure(&format!("{}{scopes}", provider.settings()));
    let gateway = d.serve();
    let challenge = || gateway.http("POST /mcp", &[], "{}").headers["www-authenticate"].clone();
    assert_contains(&challenge(), r#"scope="api://app/mcp.access""#);
    for (claims, status) in [
        (json!({ "scp": "User.Read mcp.access" }), 200),
        (json!({ "scope": "api://app/mcp.access" }), 200),
        (json!({ "roles": ["Mcp.Daemon"] }), 200),
        (json!({ "scp": "access" }), 403),
        (json!({ "roles": ["mcp.access"] }), 403),
        (json!({ "scp": "other", "roles": ["Mcp.Daemon"] }), 403),
    ] {
        assert_eq!(gateway.status_with(&provider.token(claims.clone())), status, "{claims}");
    }

    let scopes = "scopes = ['mcp']\nadvertised_scopes = ['api://app/.default', 'offline_access']";
    d.configure(&format!("{}{scopes}", provider.settings()));
    d.events("reloaded", 1);
    assert_contains(&challenge(), r#"scope="api://app/.default offline_access""#);
    assert_eq!(gateway.status_with(&provider.token(json!({ "scp": "mcp" }))), 200);
}

#[test]
fn someone_with_too_many_groups_for_a_token_is_held_only_to_rules_about_groups() {
    let d = Deployment::new();
    let provider = Provider::new();
    d.configure(&format!("{}groups_optional = true", provider.settings()));
    d.upstream("a", TRUSTED);
    d.policy("[[rule]]\nid = 'no'\ntools = ['a__write']\ngroups = ['temps']\naction = 'deny'");
    let gateway = d.serve();
    let outcomes = |claims: Value| {
        let client = gateway.modern().with_key(&provider.token(claims));
        ["a__read", "a__write"].map(|tool| outcome(&client.call(tool, json!({}))))
    };
    assert_eq!(outcomes(json!({})), ["ok", "ok"]);
    assert_eq!(outcomes(json!({ "hasgroups": true })), ["ok", "unknown"]);
    assert_eq!(outcomes(json!({ "_claim_names": { "groups": "src1" } })), ["ok", "unknown"]);
}

#[test]
fn an_id_token_is_no_access_token_unless_the_operator_says_so() {
    let d = Deployment::new();
    let provider = Provider::new();
    d.configure(&provider.settings());
    let gateway = d.serve();
    for (claims, status) in [
        (json!({ "at_hash": "x" }), 401),
        (json!({ "typ": "ID" }), 401),
        (json!({ "token_use": "id" }), 401),
        (json!({ "tid": "t", "ver": "2.0" }), 401),
        (json!({ "tid": "t", "ver": "2.0", "azp": "daemon" }), 200),
        (json!({ "typ": "Bearer", "nonce": "n" }), 200),
    ] {
        assert_eq!(gateway.status_with(&provider.token(claims.clone())), status, "{claims}");
    }
    d.configure(&format!("{}accept_id_tokens = true", provider.settings()));
    d.events("reloaded", 1);
    assert_eq!(gateway.status_with(&provider.token(json!({ "at_hash": "x" }))), 200);
}

#[test]
fn each_endpoint_is_a_resource_whose_token_opens_no_other() {
    let d = Deployment::new();
    let provider = Provider::new();
    let auth = format!("[auth]\nissuer = '{}'", provider.service.url);
    let admin = "[admin]\naudience = 'admin'\nroles = { ops = 'admin' }";
    d.configure(&format!("public_url = '{BASE}'\n{auth}\n{admin}"));
    d.upstream("a", TRUSTED);
    d.agent("x", "tools: a__read");
    let gateway = d.serve();
    let well_known = "/.well-known/oauth-protected-resource";
    let paths = ["/mcp", "/mcp/?search", "/mcp/a", "/mcp/agents/x", "/agents/x/mcp"];
    for path in paths {
        let refusal = gateway.http(&format!("POST /tools{path}"), &[], "{}");
        let pointer = format!(r#"resource_metadata="{BASE}{well_known}{path}""#);
        assert_contains(&refusal.headers["www-authenticate"], &pointer);
        for place in [format!("/tools{well_known}{path}"), format!("{well_known}/tools{path}")] {
            let metadata = gateway.http(&format!("GET {place}"), &[], "").json();
            assert_eq!(metadata["resource"], format!("{BASE}{path}"));
        }
    }

    let opened = |audience: &str| {
        let token = provider.token(json!({ "aud": format!("{BASE}{audience}") }));
        paths.map(|path| status_at(&gateway, path, &token))
    };
    assert_eq!([opened("/mcp"), opened("/mcp/?search")], [[200; 5]; 2]);
    assert_eq!(opened("/mcp/a"), [401, 401, 200, 401, 401]);
    assert_eq!(opened("/mcp/agents/x"), [401, 401, 401, 200, 200]);
    assert_eq!([opened(""), opened("/mcpx"), opened(".example/mcp")], [[401; 5]; 3]);
    let for_both = json!({ "aud": ["admin", format!("{BASE}/mcp/a")], "groups": ["ops"] });
    assert_eq!(gateway.admin(&provider.token(for_both), "GET /api/me", "").status, 401);
}

#[test]
fn the_metadata_names_the_gateway_as_authorization_server_unless_told_otherwise() {
    let team = Team::new("scopes = ['mcp']");
    let metadata =
        || team.gateway.http("GET /.well-known/oauth-protected-resource", &[], "").json();
    let own = metadata();
    assert_eq!(own["authorization_servers"], json!([team.site("")]));
    assert_eq!(own.get("scopes_supported"), None);
    team.reconfigure("authorization_server = false");
    assert_eq!(metadata()["authorization_servers"], json!([team.provider.service.url]));
}

#[test]
fn a_forwarded_address_may_have_a_port() {
    let d = Deployment::new();
    d.configure(&format!("proxies = ['127.0.0.1', '10.0.0.0/8']\n{ANN_AND_BOB}"));
    let gateway = d.serve();
    for hops in ["192.0.2.1:5000, 10.0.0.1:443", "[2001:db8::1]:5000", "[2001:db8::2]"] {
        let headers = [("authorization", "Bearer guess"), ("x-forwarded-for", hops)];
        assert_eq!(gateway.http("POST /mcp", &headers, "{}").status, 401);
    }
    let addresses = each(&d.events("login_failed", 3), "address");
    assert_eq!(addresses, ["192.0.2.1", "2001:db8::1", "2001:db8::2"]);
}
