//! Descriptions as files and URLs, and how far their references may lead.

use std::sync::{Arc, Mutex};

use super::*;

const MAIN: &str = "openapi: 3.0.0
paths:
  /near: { $ref: 'parts/my%20paths.yaml#/~1near' }
  /outside: { post: { requestBody: { $ref: '../private.yaml' } } }
  /linked: { post: { requestBody: { $ref: 'link.yaml' } } }
  /remote: { post: { requestBody: { $ref: 'REMOTE/private.yaml' } } }
  /nested: { post: { requestBody: { content: { application/json: { schema: { properties: { a: { $ref: '../private.yaml' } } } } } } } }
components: { schemas: { Name: { type: string, maxLength: 3 } } }
";
const PATHS: &str = "/near:
  post:
    requestBody: { content: { application/json: { schema: { $ref: '#/Node' } } } }
Node: { properties: { name: { $ref: '../main.yaml#/components/schemas/Name' }, next: { $ref: 'node.json' } } }
";
const NODE: &str = r#"{"$ref": "my%20paths.yaml#/Node"}"#;
const PRIVATE: &str =
    "content: { application/json: { schema: { properties: { private_word: {} } } } }";

#[test]
fn references_between_files_stay_under_the_descriptions_folder_or_the_root() {
    let (d, service) = (Deployment::new(), Service::agreeing());
    d.write("specs/main.yaml", MAIN.replace("REMOTE", &service.url));
    for (file, text) in [
        ("specs/parts/my paths.yaml", PATHS),
        ("specs/parts/node.json", NODE),
        ("private.yaml", PRIVATE),
    ] {
        d.write(file, text);
    }
    std::os::unix::fs::symlink("../private.yaml", d.path("specs/link.yaml")).unwrap();
    let settings = format!(
        "{TRUSTED}\n[openapi]\nspec = '../specs/main.yaml'\nbase_url = '{}'\n",
        service.url
    );
    d.namespace("api", &settings);
    let report = d.tools();
    assert_eq!(names(&report["tools"]), ["api__post_near"]);
    for tool in ["post_outside", "post_linked", "post_nested"] {
        assert_contains(
            reason(&report, tool),
            "outside the description's folder; `root` can name a wider one",
        );
    }
    assert_contains(reason(&report, "post_remote"), "cannot refer to a URL");
    assert!(service.received().is_empty() && !report.to_string().contains("private_word"));
    assert!(!d.read("gateway.lock").contains(d.root().to_str().unwrap()));
    assert_eq!(
        outcome(&d.call("api__post_near", json!({ "next": { "next": { "name": "ann" } } }))),
        "ok"
    );
    assert_eq!(
        outcome(&d.call("api__post_near", json!({ "next": { "next": { "name": "anna" } } }))),
        "args_invalid"
    );

    std::fs::remove_file(d.path("gateway.lock")).unwrap();
    d.namespace("api", settings + "root = '..'");
    d.run(&["lock"]);
    assert_eq!(names(&d.tools()["tools"]).len(), 4);
}

#[test]
fn a_description_at_a_url_reads_only_its_own_origin_and_is_read_again() {
    let (d, elsewhere) = (Deployment::new(), Service::agreeing());
    d.write("private.yaml", PRIVATE);
    let main = MAIN
        .replace("REMOTE", &elsewhere.url)
        .replace("link.yaml", &format!("file://{}", d.path("private.yaml").display()));
    let paths = Arc::new(Mutex::new(PATHS.to_owned()));
    let served = Arc::clone(&paths);
    let service = Service::new(move |request| match &*request.target {
        "/docs" => Reply::new(301, "", "").with("location", "/main.yaml"),
        "/main.yaml" => Reply::new(200, "text/plain", format!("{main}servers: [{{ url: /v9 }}]")),
        "/parts/my%20paths.yaml" => Reply::new(200, "", served.lock().unwrap().clone()),
        "/parts/node.json" => Reply::json(200, NODE),
        "/v9/near" => Reply::json(200, "{}"),
        _ => Reply::new(404, "", ""),
    });
    d.namespace("api", format!("{TRUSTED}\nrelist = '50ms'\n[openapi]\nspec = '{}/docs'\nheaders.authorization = 'Bearer hush-hush'", service.url));
    let gateway = d.serve();
    assert_eq!(outcome(&gateway.modern().call("api__post_near", json!({ "name": "ann" }))), "ok");
    let report = d.tools();
    for tool in ["post_remote", "post_linked"] {
        assert_contains(reason(&report, tool), "not on the description's own origin");
    }
    let with_credential = service
        .received()
        .into_iter()
        .filter(|request| !request.header("authorization").is_empty());
    assert_eq!(
        (Vec::from_iter(with_credential.map(|request| request.target)), elsewhere.received().len()),
        (vec!["/v9/near".to_owned()], 0)
    );

    *paths.lock().unwrap() = PATHS.replace("name:", "other:");
    until("the tool is withheld", || names(&gateway.modern().list()).is_empty());
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let d = Deployment::new();
    let yaml = "openapi: 3.0\npaths:\n  /a:\n    get: &get\n      description: |\n        One\n        twö\n    put:\n      <<: *get\n";
    d.namespace("api", "openapi = { spec = '../api.YML', base_url = 'http://127.0.0.1:1' }");
    d.write("api.YML", yaml);
    assert_eq!(listed(&d.tools()["tools"], "put_a")["description"], "One\ntwö\n\nPUT /a");
    let utf16 = Vec::from_iter(format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes));
    let json = "{\n\t\"openapi\": \"3.0.0\",\n\t\"paths\": {\"\\/a\": {\"get\": {\"description\": \"One\\ntw\\u00f6\"}, \"PUT\": {\"description\": \"One\\r\\ntwö\"},}}}";
    for bytes in [
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into_bytes(),
        format!("---\n{yaml}...\n").into(),
        utf16,
        json.into(),
    ] {
        d.write("api.YML", bytes);
        d.run(&["lock", "--check"]).exits(0);
    }
}

#[test]
fn what_is_no_description_is_named_and_costs_only_its_namespace() {
    let d = Deployment::new();
    d.upstream("other", TRUSTED);
    d.namespace("api", "openapi.spec = '../api.yaml'");
    assert_contains(
        &d.run(&["check"]).exits(1).stdout,
        "`spec` is relative to the namespace's file",
    );
    let bomb = String::from_iter(
        (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))),
    );
    for (bytes, why) in [
        (
            format!("a0: &a0 lol\n{bomb}paths: {{}}").into_bytes(),
            "aliases expand to more than 64 MiB",
        ),
        (
            format!("paths: {}{}", "[".repeat(200), "]".repeat(200)).into(),
            "nested more than 128 deep",
        ),
        ("[".repeat(100_000).into(), "neither JSON nor YAML"),
        (b"paths:\n  /caf\xe9: {}".into(), "line 2 is not UTF-8"),
        (b"paths: {\n  /a: 'open".into(), "line 2"),
        (b"<!DOCTYPE html><html></html>".into(), "not a page that shows it"),
    ] {
        d.write("api.yaml", bytes);
        assert_contains(&d.run(&["check"]).exits(1).stdout, why);
    }
    assert_eq!(names(&d.tools()["tools"]), ["other__read", "other__write"]);

    d.write("api.yaml", "paths: { /a: { get: {} } }");
    assert_contains(
        &d.run(&["check"]).exits(0).stdout,
        "does not say where the service is; set `base_url`",
    );
    d.run(&["lock"]).exits(0);
    d.namespace("api", "openapi = { spec = '../api.yaml', base_url = 'http://127.0.0.1:1' }");
    d.run(&["lock", "--check"]).exits(0);
}
