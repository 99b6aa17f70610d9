//! How a client finds the server and names itself, and where its code may go.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::scene::*;
use crate::support::*;

const METADATA: &str = "GET /.well-known/oauth-authorization-server";

#[test]
fn the_metadata_is_wherever_clients_look_and_goes_when_the_server_is_turned_off() {
    let Scene { d, provider, gateway } = &Scene::new("");
    for request in [
        METADATA,
        "GET /.well-known/oauth-authorization-server/tools",
        "GET /tools/.well-known/oauth-authorization-server",
        "GET /.well-known/openid-configuration/tools",
        "GET /tools/.well-known/openid-configuration",
    ] {
        let document = gateway.http(request, &[], "").json();
        assert_eq!(document["issuer"], BASE, "{request}");
        assert_eq!(document["token_endpoint"], format!("{BASE}/oauth/token"));
        assert_eq!(document["code_challenge_methods_supported"], json!(["S256"]));
        assert_eq!(document["jwks_uri"].is_string(), request.contains("openid"));
    }
    assert_eq!(gateway.http(&format!("{METADATA}/other"), &[], "").status, 404);
    let resource = gateway.http("GET /.well-known/oauth-protected-resource/mcp", &[], "").json();
    assert_eq!(resource["authorization_servers"], json!([BASE]));

    d.configure(&settings_for(provider, "authorization_server = false"));
    until("it is turned off", || gateway.http(METADATA, &[], "").status == 404);
    assert_eq!(gateway.http("POST /oauth/register", &[], "{}").status, 404);
}

#[test]
fn only_addresses_that_are_safe_for_a_code_can_be_registered() {
    let scene = Scene::new("");
    for uri in [
        "http://127.0.0.1:33418/client",
        "http://[::1]/callback",
        "https://vscode.dev/redirect",
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "com.example.app:/callback?from=app",
    ] {
        let back = scene.app_with("Editor", uri).allow(&mut scene.browser("cleo"));
        let separator = if uri.contains('?') { '&' } else { '?' };
        assert!(back.headers["location"].starts_with(&format!("{uri}{separator}code=")), "{uri}");
    }
    let long = format!("https://example.com/{}", "a".repeat(500));
    for uri in [
        "http://example.com/callback",
        "http://localhost.example.com/",
        "http://localhost:80@example.com/",
        "https://good.example\\@example.com/",
        "https://*.example.com/",
        "https://example.com/#part",
        "https:example.com",
        "JavaScript:alert(1)",
        "data:text/html,hello",
        "file:///tmp/x",
        "/callback",
        &long,
    ] {
        let (status, answer) = scene.register(json!({ "redirect_uris": [REDIRECT, uri] }));
        assert_eq!((status, &answer["error"]), (400, &json!("invalid_redirect_uri")), "{uri}");
    }
    let service = json!({ "redirect_uris": [REDIRECT], "grant_types": ["client_credentials"] });
    let many = json!({ "redirect_uris": vec![REDIRECT; 21] });
    for metadata in [json!([]), json!({}), json!({ "redirect_uris": [1] }), service, many] {
        assert_eq!(scene.register(metadata).0, 400);
    }
}

#[test]
fn a_redirect_must_be_exactly_as_declared_except_for_a_loopback_port() {
    let scene = Scene::new("");
    let open = |app: &App, uri| {
        scene.browser("cleo").open(&app.authorize_url(&[("redirect_uri", uri)])).status
    };
    let native = scene.app_with("Editor", "http://localhost/client");
    let web = scene.app_with("Site", "https://app.example.com/client");
    assert_eq!([open(&native, REDIRECT), open(&native, ""), open(&web, &web.redirect)], [200; 3]);
    for uri in [
        "http://127.0.0.1:3118/client",
        "http://localhost:3118/client/",
        "http://localhost:3118/client?x=1",
        "http://localhost:3118/x/../client",
        "http://localhost:3118@example.com/client",
        "http://localhost:99999/client",
    ] {
        assert_eq!(open(&native, uri), 400, "{uri}");
    }
    for uri in ["https://app.example.com:444/client", "https://APP.example.com/client"] {
        assert_eq!(open(&web, uri), 400, "{uri}");
    }
    let twice = format!("{}&redirect_uri=https://example.com/", web.authorize_url(&[]));
    scene.browser("cleo").open(&twice).assert(400, "given twice");
    let forged = App { id: web.id.replacen("tgc_e", "tgc_f", 1), ..web };
    scene.browser("cleo").open(&forged.authorize_url(&[])).assert(400, "invalid_client");
}

#[test]
fn a_client_that_asks_for_a_secret_must_send_it_in_either_way() {
    let scene = Scene::new("");
    let method = "client_secret_basic";
    let (_, answer) = scene
        .register(json!({ "redirect_uris": [REDIRECT], "token_endpoint_auth_method": method }));
    let [id, secret] = ["client_id", "client_secret"].map(|key| answer[key].as_str().unwrap());
    let app = scene.app_named(id, REDIRECT);
    let code = app.code(&mut scene.browser("cleo"));
    for change in [("client_secret", ""), ("client_secret", "wrong"), ("client_id", "")] {
        assert_eq!(app.redeem(&code, &[change]), refused("401 invalid_client"));
    }
    let tokens = app.redeem(&code, &[("client_secret", secret)]).unwrap();
    assert_eq!(app.refresh(&tokens), refused("401 invalid_client"));
    let basic = format!("Basic {}", STANDARD.encode(format!("{id}:{secret}")));
    let form = encode(&[("grant_type", "refresh_token"), ("refresh_token", &tokens.refresh)], &[]);
    read_answer(app.post("token", &[("authorization", &basic)], &form)).unwrap();
}

#[test]
fn a_registration_and_a_sign_in_outlast_a_rotation_of_the_encryption_key() {
    let mut scene = Scene::new("");
    let (app, tokens) = scene.signed_in("cleo");
    let old = ENCRYPTED.trim().split_once(" = ").unwrap().1;
    let new = "'another-key-of-at-least-32-characters'";
    let file = scene.d.read("gateway.toml");
    let mut restart_with = |keys: &str| {
        scene.d.write("gateway.toml", file.replace(old, keys));
        scene.gateway = scene.d.serve();
        app.via(&scene.gateway)
    };
    let tokens = restart_with(&format!("[{new}, {old}]")).refresh(&tokens).unwrap();
    let tokens = restart_with(new).refresh(&tokens).unwrap();
    // With the key lost, the client is told to sign in again, and can.
    let app = restart_with(old);
    assert_eq!(app.refresh(&tokens), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&tokens.access), 401);
    app.sign_in(&mut scene.browser("cleo"));
}

/// Serves a document like Claude Code's at any path, with the fault that the path names.
fn publisher() -> Service {
    Service::new(|request| {
        let mut document = json!({
            "client_id": format!("http://{}{}", request.header("host"), request.target),
            "client_name": "Claude Code",
            "redirect_uris": ["http://localhost/client", "javascript:alert(1)"],
        });
        match &*request.target {
            "/moved" => return Reply::redirect(302, "/good"),
            "/uncached" => return Reply::json(200, document).with("cache-control", "no-store"),
            "/other" => document["client_id"] = "https://example.com/client.json".into(),
            "/signing" => document["token_endpoint_auth_method"] = "private_key_jwt".into(),
            "/large" => document["padding"] = "a".repeat(2 << 20).into(),
            _ => {}
        }
        Reply::json(200, document)
    })
}

#[test]
fn a_metadata_document_names_its_client_and_is_fetched_as_often_as_it_asks() {
    let scene = Scene::new("clients.allow_hosts = ['127.0.0.1']");
    let site = publisher();
    let app_at = |path| scene.app_named(&format!("{}{path}", site.url), REDIRECT);
    let open = |path, changes| scene.browser("cleo").open(&app_at(path).authorize_url(changes));
    let form = open("/good", &[]);
    form.assert(200, "Claude Code wants");
    form.assert(200, "Published by 127.0.0.1");
    let app = app_at("/good");
    let tokens = app.sign_in(&mut scene.browser("cleo"));
    assert_eq!(app_at("/second").refresh(&tokens), refused("400 invalid_grant"));
    assert_eq!(scene.gateway.status_with(&app.refresh(&tokens).unwrap().access), 200);
    assert_eq!(site.received().len(), 1);
    assert_eq!([open("/uncached", &[]).status, open("/uncached", &[]).status], [200; 2]);
    assert_eq!(site.received().len(), 3);

    open("/good", &[("redirect_uri", "https://example.com/")]).assert(400, "has not declared");
    open("/good", &[("redirect_uri", "javascript:alert(1)")]).assert(400, "no application");
    open("/other", &[]).assert(400, "that URL as its client_id");
    open("/signing", &[]).assert(400, "other than none");
    for path in ["/moved", "/large"] {
        open(path, &[]).assert(400, "cannot be fetched");
    }
    for path in ["/", "/x/../good", "/good#part"] {
        open(path, &[]).assert(400, "normal form");
    }
}

#[test]
fn no_document_is_fetched_from_a_private_host_or_once_documents_are_turned_off() {
    let scene = Scene::new("");
    let site = publisher();
    let open = |origin: &str| {
        let app = scene.app_named(&format!("{origin}/good"), REDIRECT);
        scene.browser("cleo").open(&app.authorize_url(&[]))
    };
    let secure = site.url.replace("http:", "https:");
    for origin in [&site.url, &secure, &secure.replace("127.0.0.1", "localhost")] {
        open(origin).assert(400, "is private or not https");
    }
    let off = "[auth.clients]\nallow_hosts = ['127.0.0.1']\nmetadata_documents = false";
    scene.d.configure(&settings_for(&scene.provider, off));
    until("they are not offered", || {
        let metadata = scene.gateway.http(METADATA, &[], "").json();
        metadata["client_id_metadata_document_supported"] == false
    });
    open(&site.url).assert(400, "register instead");
    assert!(site.received().is_empty());
}
