//! `doctor`.

use crate::support::*;

#[test]
fn it_names_the_step_at_which_each_upstream_breaks() {
    let d = Deployment::new();
    let (well, drifted) =
        (d.scripted("well", Transport::Http, "", json!({})), d.upstream("drifted", ""));
    d.run(&["lock"]).exits(0);
    let lock = d.read("gateway.lock");
    drifted.set_script(json!({ "tools": [tool("other", json!({}))] }));
    let (locked, website) = (
        Service::new(|_| Reply::json(401, "the-key is wrong")),
        Service::new(|_| Reply::new(200, "text/html", "<p>")),
    );
    let ((secure, _), closed) =
        (tunnel::tls(well.port), format!("http://127.0.0.1:{}", unused_port()));
    d.write("script", "");
    d.upstream("new", "");
    d.api(&description(json!({ "/x": { "get": {} } })), &closed, "");
    let broken = [
        ("missing", "mcp.command = ['no-such-program']".to_owned(), "command"),
        ("plain", "mcp.command = ['./script']".into(), "command"),
        ("unset", "mcp.command = ['${NOT_SET}']".into(), "variables"),
        ("exits", "mcp.command = ['sh', '-c', 'echo it needs a licence >&2']".into(), "handshake"),
        // No name has so long a label, so no name server is asked.
        ("nameless", format!("mcp.url = 'http://{}.invalid/mcp'", "a".repeat(70)), "dns"),
        ("closed", format!("mcp.url = '{closed}'"), "connection"),
        ("unknown", format!("mcp.url = 'https://localhost:{}/mcp'", secure.port), "tls"),
        (
            "locked",
            format!("mcp.url = '{}'\nmcp.headers.Authorization = 'Bearer the-key'", locked.url),
            "credentials",
        ),
        ("website", format!("mcp.url = '{}'", website.url), "handshake"),
    ];
    broken.iter().for_each(|(name, text, _)| d.namespace(name, text));

    let report = d.run(&["doctor", "--json"]).exits(1);
    let all = report.json()["upstreams"].take();
    let found = |name: &str| {
        all.as_array().unwrap().iter().find(|upstream| upstream["name"] == name).unwrap()
    };
    for (name, step) in broken
        .iter()
        .map(|(name, _, step)| (*name, *step))
        .chain([("drifted", "pins"), ("api", "connection")])
    {
        assert!(found(name)["step"] == step && found(name)["fix"].is_string(), "{}", found(name));
    }
    assert_contains(found("exits")["detail"].as_str().unwrap(), "it needs a licence");
    assert_eq!(
        found("well")["passed"],
        json!(["dns", "connection", "credentials", "handshake", "pins"])
    );
    assert!(
        !report.stdout.contains("the-key")
            && well.calls().is_empty()
            && d.read("gateway.lock") == lock
    );
    d.run(&["doctor", "well", "new"]).exits(0);
}
