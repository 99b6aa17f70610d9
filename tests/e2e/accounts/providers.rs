//! Logins from a terminal, at mocks of authorization servers as they really are.

use super::service::METADATA;
use super::*;

fn deployment_for(service: &OAuthService, settings: &str) -> Deployment {
    let d = Deployment::new();
    service.serve_as(&d, "notes", settings);
    d
}

fn who(d: &Deployment) -> String {
    text(&d.call("notes__who", json!({}))).to_owned()
}

#[test]
fn a_client_registers_its_scopes_except_where_that_costs_the_default_ones() {
    let python = OAuthService::new(Manner::PythonSdk);
    python.state().metadata = json!({ "scopes_supported": ["read", "offline_access"] });
    log_in(&deployment_for(&python, ""), "notes").exits(0);
    let asked = python.requests_to("/authorize").remove(0);
    assert_eq!([&asked["scope"], &asked["prompt"]], ["offline_access read", "consent"]);

    let keycloak = OAuthService::new(Manner::Standard);
    let endpoint = format!("{}/clients-registrations/openid-connect", keycloak.http.url);
    keycloak.state().metadata = json!({ "registration_endpoint": endpoint });
    log_in(&deployment_for(&keycloak, ""), "notes").exits(0);
    assert_eq!(each(keycloak.state().clients.values(), "scope"), [Value::Null]);
}

#[test]
fn entra_is_asked_for_no_resource_and_returns_to_localhost() {
    let entra = OAuthService::new(Manner::Entra);
    let refusal = log_in(&deployment_for(&entra, CLIENT), "notes").exits(1);
    assert_contains(&refusal.stderr, "AADSTS9010010; set `resource`");

    let settings = format!("{CLIENT}resource = false\nredirect_host = 'localhost'");
    let d = deployment_for(&entra, &settings);
    log_in(&d, "notes").exits(0);
    let redirect_uri = &entra.requests_to("/authorize")[1]["redirect_uri"];
    assert!(redirect_uri.starts_with("http://localhost:"), "{redirect_uri}");
    entra.state().access_tokens.clear();
    assert_eq!(who(&d), "operator");

    let url = &entra.http.url;
    let settings =
        format!("{CLIENT}grant = 'client_credentials'\nissuer = '{url}'\nresource = false");
    assert_eq!(who(&deployment_for(&entra, &settings)), "the gateway");
}

#[test]
fn entra_exchanges_a_token_on_behalf_of_its_caller() {
    let entra = OAuthService::new(Manner::Entra);
    let provider = Provider::new();
    let url = &entra.http.url;
    let settings = format!(
        "{CLIENT}grant = 'exchange'\non_behalf_of = true\ntoken_url = '{url}/token'\n\
         scopes = ['api://notes/read']"
    );
    let d = deployment_for(&entra, &settings);
    d.configure(&provider.settings());
    let token = provider.token(json!({}));
    let gateway = d.serve();
    assert_eq!(
        text(&gateway.modern().with_key(&token).call("notes__who", json!({}))),
        "the caller"
    );
    assert_eq!(entra.grants("client_credentials")[0]["scope"], "api://notes/.default");
    let sent = entra.grants("urn:ietf:params:oauth:grant-type:jwt-bearer").remove(0);
    assert_eq!(
        ["assertion", "requested_token_use", "scope"].map(|name| &*sent[name]),
        [&*token, "on_behalf_of", "api://notes/read"]
    );
}

#[test]
fn a_login_without_a_refresh_token_says_so_and_a_parameter_gets_one() {
    let google = OAuthService::new(Manner::Google);
    let login = log_in(&deployment_for(&google, CLIENT), "notes").exits(0);
    assert_contains(&login.stderr, "No refresh token came, so this login ends at");

    let d =
        deployment_for(&google, &format!("{CLIENT}authorization_params.access_type = 'offline'"));
    assert!(!log_in(&d, "notes").exits(0).stderr.contains("No refresh token"));
    google.state().access_tokens.clear();
    assert_eq!(who(&d), "operator");
}

#[test]
fn metadata_that_names_another_issuer_says_what_to_set() {
    let service = OAuthService::new(Manner::Standard);
    let url = &service.http.url;
    let usual = service.state().describe(url);
    let resource = format!("{url}/mcp");
    let named = json!({ "resource": resource, "authorization_servers": [format!("{url}/all")] });
    service.state().documents.insert("/resource".into(), named);
    let scoped = format!("{METADATA}/all");

    // Entra's, for all tenants.
    let template = json!({ "issuer": format!("{url}/{{tenantid}}/v2.0") });
    service.state().documents.insert(scoped.clone(), template);
    let refusal = log_in(&deployment_for(&service, ""), "notes").exits(1);
    assert_contains(&refusal.stderr, "set `issuer` to that, with your tenant's id");

    // Atlassian's, which alone offers registration.
    service.state().documents.insert(scoped, usual);
    service.state().metadata = json!({ "registration_endpoint": null });
    let refusal = log_in(&deployment_for(&service, ""), "notes").exits(1);
    assert_contains(&refusal.stderr, &format!("{url}; if that is right, set `issuer` to it"));
    let d = deployment_for(&service, &format!("issuer = '{url}'"));
    log_in(&d, "notes").exits(0);
    assert_eq!(who(&d), "operator");

    // Another host cannot speak for the issuer.
    let issuer = OAuthService::new(Manner::Standard);
    issuer.state().metadata = json!({ "registration_endpoint": null });
    service.state().documents.get_mut(&format!("{METADATA}/all")).unwrap()["issuer"] =
        json!(issuer.http.url);
    let d = deployment_for(&service, &format!("issuer = '{}'", issuer.http.url));
    assert_contains(&log_in(&d, "notes").exits(1).stderr, "takes no registration");
}

#[test]
fn an_openapi_service_takes_a_shared_login_from_its_issuer() {
    let service = OAuthService::new(Manner::Standard);
    let d = Deployment::new();
    service.serve_as_api(&d, &format!("{CLIENT}issuer = '{}'", service.http.url));
    assert_contains(text(&d.call("api__who", json!({}))), "toolgate login api");
    log_in(&d, "api").exits(0);
    service.state().access_tokens.clear();
    assert_contains(text(&d.call("api__who", json!({}))), "operator");
    assert!(service.requests_to("/token").iter().all(|sent| !sent.contains_key("resource")));
}

#[test]
fn settings_that_cannot_make_a_login_are_refused() {
    let service = OAuthService::new(Manner::Standard);
    let d = Deployment::new();
    for (settings, problem) in [
        (CLIENT.to_owned(), "does not say where to log in"),
        (service.endpoints(), "client_id"),
        (format!("{CLIENT}token_url = 'https://example.com'"), "needs `authorization_url`"),
        ("issuer = 'https://example.com'\nresource = ''".into(), "write `false`"),
        ("issuer = 'https://example.com'\nauthorization_params.state = 'x'".into(), "`state`"),
    ] {
        service.serve_as_api(&d, &settings);
        assert_contains(&d.run(&["check", "--json"]).exits(1).stdout, problem);
    }
}

#[test]
fn adding_a_server_that_wants_a_login_logs_in_unless_nobody_is_there() {
    let service = OAuthService::new(Manner::Standard);
    let d = Deployment::new();
    let url = format!("{}/mcp", service.http.url);
    let add = ["add", "notes", "--url", &url, "--trust", "trusted"];
    assert_contains(&d.run(&add).exits(1).stderr, "`--no-browser` prints the address");
    assert!(service.state().clients.is_empty());

    let add = |more: &[&str]| authorizing(d.command(&[&add, more].concat()), "operator");
    add(&["--no-browser", "--include", "nothing"]).exits(1);
    assert!(accounts(&d).is_empty() && !d.path("namespaces/notes.toml").exists());
    assert_eq!(add(&["--no-browser", "--json"]).exits(0).json()["tools"], 1);
    assert_eq!(who(&d), "operator");

    let keyed = Service::new(|_| Reply::new(401, "", "").with("www-authenticate", "Bearer"));
    let refusal = d.run(&["add", "keyed", "--url", &keyed.url, "--no-browser"]).exits(1);
    assert_contains(&refusal.stderr, "HTTP 401");
    assert!(!refusal.stderr.contains("it wants a login"));
}
