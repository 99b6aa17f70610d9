//! `toolgate add`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn pets() -> String {
    let get = |tag| json!({ "get": { "tags": [tag] } });
    description(json!({ "/pets": get("pets"), "/users": get("users"), "/odd": { "get": { "tags": ["pets"], "parameters": [{ "$ref": "#/no" }] } } })).to_string()
}

#[test]
fn one_command_in_an_empty_folder_gives_tools_that_work() {
    let (mut d, service) = (Deployment::new(), Service::agreeing());
    std::fs::remove_file(d.path("gateway.toml")).unwrap();
    d.set_env("TOKEN", "hush-hush");
    d.write("my \"specs\"/pets.json", pets());
    let options = [
        "--base-url",
        &service.url,
        "--include",
        "tag:pets",
        "--header",
        "Authorization: Bearer ${TOKEN}",
    ];
    let added = d
        .run(&[&["add", "shop", "--openapi", "my \"specs\"/pets.json"], &options[..]].concat())
        .exits(0);
    let tokens = &d.tools()["namespaces"][0]["tokens"];
    assert_contains(
        &added.stdout,
        &format!("Wrote namespaces/shop.toml: 1 tool, 1 skipped, about {tokens} tokens."),
    );
    assert_contains(
        &added.stdout,
        "shop__get_odd: GET /odd is skipped: the reference `#/no` leads nowhere",
    );
    let file = d.read("namespaces/shop.toml");
    assert!(
        file.contains(r#"spec = "../my \"specs\"/pets.json""#) && !file.contains("hush"),
        "{file}"
    );
    assert_eq!(outcome(&d.call("shop__get_pets", json!({}))), "ok");
    assert_eq!(service.last().header("authorization"), "Bearer hush-hush");

    assert_contains(
        &d.run(&["add", "Shop", "--url", &service.url]).exits(1).stderr,
        "namespaces/shop.toml exists",
    );
    assert_eq!(d.read("namespaces/shop.toml"), file);
}

#[test]
fn mcp_commands_and_urls_are_added_too_and_a_running_gateway_picks_them_up() {
    let d = Deployment::new();
    let remote = d.scripted("remote", Transport::Http, "", json!({}));
    std::fs::remove_dir_all(d.path("namespaces")).unwrap();
    let (gateway, url) = (d.serve(), format!("http://127.0.0.1:{}/mcp", remote.port));
    let program = scripted_binary().to_str().unwrap();
    let added = d
        .run(&[
            "add",
            "local",
            "--json",
            "--env",
            "MODE=a=b",
            "--exclude",
            "write",
            "--",
            program,
            "peers/remote",
        ])
        .exits(0)
        .json();
    assert_eq!((&added["tools"], &added["file"]), (&json!(1), &json!("namespaces/local.toml")));
    assert_contains(&d.read("namespaces/local.toml"), r#"env = { MODE = "a=b" }"#);
    let added = d.run(&["add", "far", "--url", &url, "--header", "X-Api-Key: hush-hush"]).exits(0);
    assert_contains(&added.stdout, "the file holds a credential");
    assert_eq!(
        d.path("namespaces/far.toml").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    until("the tools are served", || {
        names(&gateway.modern().list()) == ["far__read", "far__write", "local__read"]
    });
}

#[test]
fn what_does_not_work_is_not_written() {
    let d = Deployment::new();
    d.write("pets.json", pets());
    for (args, code, why) in [
        (&["add", "../x", "--openapi", "pets.json"][..], 2, "cannot name a namespace"),
        (&["add", "a"], 2, "--openapi"),
        (
            &["add", "a", "--openapi", "pets.json", "--header", "hush-hush"],
            2,
            "--header 'NAME: VALUE'",
        ),
        (&["add", "a", "--openapi", "gone.json"], 1, "gone.json"),
        (
            &["add", "a", "--openapi", "pets.json", "--base-url", "localhost"],
            1,
            "`base_url` is not an HTTP URL",
        ),
        (
            &["add", "a", "--openapi", "pets.json", "--include", "tag:none"],
            1,
            "`tag:none` matches no operation",
        ),
        (&["add", "a", "--", "no-such-program"], 1, "was not found"),
    ] {
        let stderr = d.run(args).exits(code).stderr;
        assert!(stderr.contains(why) && !stderr.contains("hush"), "{stderr}");
        assert!(!d.path("namespaces/a.toml").exists() && !d.path("gateway.lock").exists());
    }
    assert_contains(
        &d.run(&["add", "a", "--force", "--", "no-such-program"]).exits(0).stdout,
        "was not found",
    );
    assert_contains(&d.read("namespaces/a.toml"), "no-such-program");
}
