//! Resources: found among many upstreams, and governed like any call.

use crate::support::peers::Node;
use crate::support::*;

pub fn shelf(name: &str, uris: &[&str]) -> Value {
    json!({ "name": name, "resources": Vec::from_iter(uris.iter().map(|uri| json!({ "uri": uri, "name": "A page" }))) })
}

#[track_caller]
fn contents(response: &Value) -> &str {
    response["result"]["contents"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"))
}

fn uris(client: &Client) -> Vec<Value> {
    each(
        client.request("resources/list", json!({}))["result"]["resources"].as_array().unwrap(),
        "uri",
    )
}

fn reading(raw: Value) -> Value {
    let mut script = shelf("a", &["x://a"]);
    script["results"] =
        json!({ "resources/read": raw.as_str().map_or_else(|| raw.to_string(), Into::into) });
    script
}

#[test]
fn uris_stay_as_they_are_unless_they_collide_and_each_leads_to_its_own_upstream() {
    let d = Deployment::new();
    let (mut first, mut second) =
        (shelf("a", &["x://same", "x://only-a"]), shelf("b", &["x://same"]));
    first["templates"] = json!([{ "uriTemplate": "t://{id}", "name": "T" }, { "uriTemplate": "own://{id}", "name": "Own" }]);
    (second["templates"], second["modern"]) =
        (json!([{ "uriTemplate": "t://{id}", "name": "T" }]), true.into());
    d.scripted("a", Transport::Stdio, TRUSTED, first);
    let b = d.scripted("b", Transport::Http, TRUSTED, second);
    let gateway = d.serve();
    for client in [gateway.modern(), gateway.legacy()] {
        assert_eq!(uris(&client), ["x://only-a", "toolgate://a/x://same", "toolgate://b/x://same"]);
        let templates =
            client.request("resources/templates/list", json!({}))["result"]["resourceTemplates"]
                .take();
        assert_eq!(
            each(templates.as_array().unwrap(), "uriTemplate"),
            ["own://{id}", "toolgate://a/t://{id}", "toolgate://b/t://{id}"]
        );
        for (uri, expected) in [
            ("x://only-a", "a x://only-a"),
            ("toolgate://b/x://same", "b x://same"),
            ("own://7", "a own://7"),
            ("toolgate://b/t://7", "b t://7"),
        ] {
            let response = client.read(uri);
            assert_eq!(
                (contents(&response), &response["result"]["contents"][0]["uri"]),
                (expected, &json!(uri))
            );
        }
        let code = if client.session.is_some() { -32002 } else { -32602 };
        for uri in ["x://same", "t://7", "nowhere://", "toolgate://c/x://same"] {
            assert_error(&client.read(uri), code, "Resource not found");
            assert_eq!(client.read(uri)["error"]["data"], json!({ "uri": uri }));
        }
    }
    assert_eq!(b.received("resources/read")[0]["headers"]["mcp-name"], "x://same");
    let alone = gateway.modern().at("/mcp/b");
    assert_eq!(
        (uris(&alone), contents(&alone.read("x://same"))),
        (vec![json!("x://same")], "b x://same")
    );
    assert_eq!(contents(&alone.read("toolgate://a/x://same")), "b toolgate://a/x://same");
}

#[test]
fn a_link_in_a_result_is_readable_from_the_upstream_that_gave_it() {
    let d = Deployment::new();
    d.scripted("a", Transport::Stdio, TRUSTED, shelf("a", &["x://of-a"]));
    d.scripted("b", Transport::Stdio, TRUSTED, shelf("b", &["x://of-b"]));
    let gateway = d.serve();
    let client = gateway.modern();
    uris(&client);
    let linked = |uri: &str| {
        let blocks = json!([{ "type": "resource_link", "uri": uri, "name": "n" }, { "type": "resource", "resource": { "uri": uri, "text": "t" } }]);
        let content =
            client.call("b__read", answering(json!({ "content": blocks })))["result"]["content"]
                .take();
        assert_eq!(content[0]["uri"], content[1]["resource"]["uri"]);
        content[0]["uri"].as_str().unwrap().to_owned()
    };
    for uri in ["x://of-b", "x://of-a", "x://unlisted", "toolgate://a/x://of-a"] {
        assert_eq!(contents(&client.read(&linked(uri))), format!("b {uri}"));
    }
    assert_eq!(
        [linked("x://of-b"), linked("https://example.com/")],
        ["x://of-b", "https://example.com/"]
    );
}

#[test]
fn rules_judge_a_read_however_its_uri_is_spelt_and_the_ledger_has_it() {
    let d = Deployment::new();
    d.policy(
        "[[rule]]\nid = 'vault'\nuris = ['file:///vault/*']\naction = 'deny'\n\
         [[rule]]\nid = 'no-dotenv'\ntools = ['a__*']\n\
         when = 'has(args.path) && args.path.endsWith(\".env\")'\naction = 'deny'\n\
         [[test]]\nname = 'vault'\ntool = 'a__resources/read'\n\
         args = { uri = 'file:///vault/x' }\nexpect = 'deny'",
    );
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        shelf("a", &["file:///vault/key", "file:///readme"]),
    );
    let gateway = d.serve();
    let client = gateway.modern();
    assert_eq!(uris(&client), ["file:///readme"]);
    let denied = [
        "file:///vault/key",
        "toolgate://a/file:///vault/key",
        "FILE://localhost/.//%76ault/a/b?x",
        "file:///app/%2Eenv#top",
    ];
    for uri in denied {
        assert_error(&client.read(uri), -31000, "policy_denied:resources/read:call_id=");
    }
    assert_error(
        &client.request("resources/read", json!({ "uri": "file:///readme", "URI": denied[0] })),
        -32602,
        "args_invalid:",
    );
    for uri in ["file:///a/../vault/key", "file:///a?/%2e%2E/vault/key", "file:///app/.env\u{1}"] {
        assert_error(&gateway.legacy().read(uri), -32602, "args_invalid:");
    }
    assert!(upstream.received("resources/read").is_empty());
    assert_eq!(
        text(&client.call("a__read", json!({ "uri": denied[0] }))),
        r#"{"uri":"file:///vault/key"}"#,
        "`uris` is not about tools"
    );
    assert_eq!(contents(&client.read("file:///readme")), "a file:///readme");

    let ledger = d.ledger_of(10);
    assert_eq!([&ledger[0]["rule"], &ledger[3]["rule"]], ["vault", "no-dotenv"]);
    assert_eq!(
        [
            &ledger[9]["tool"],
            &ledger[9]["effect"],
            &ledger[9]["state"],
            &ledger[9]["arguments"]["uri"]
        ],
        ["a__resources/read", "read", "succeeded", "file:///readme"]
    );
    d.run(&["check"]).exits(0);
    d.run(&["policy", "test"]).exits(0);
    d.policy("[[rule]]\nid = 'idle'\nuris = ['file:///my%20vault/*']\naction = 'deny'");
    let report = d.run(&["check"]).exits(1);
    assert_contains(&(report.stdout + &report.stderr), "can match no URI");
}

#[test]
fn trust_limits_suspensions_and_allow_lists_hold_for_reads() {
    let d = Deployment::new();
    d.policy(
        "[[rule]]\nid = 'only-tools'\ntools = ['listed__*', '!listed__read']\naction = 'deny'\n\
         [[limit]]\nid = 'one'\ntools = ['limited__*']\nrate = '1/h'",
    );
    for (name, settings) in
        [("untrusted", ""), ("listed", TRUSTED), ("limited", TRUSTED), ("paused", TRUSTED)]
    {
        d.scripted(name, Transport::Stdio, settings, shelf(name, &[&format!("x://{name}")]));
    }
    let gateway = d.serve();
    let client = gateway.modern();
    assert_eq!(uris(&client), ["x://limited", "x://paused", "x://untrusted"]);
    assert_error(&client.read("x://listed"), -32602, "Resource not found");
    assert_error(&client.read("x://untrusted"), -31000, "approval_required:");
    d.rule_on_request("approve", &[]);
    assert_eq!(contents(&client.read("x://untrusted")), "untrusted x://untrusted");
    assert_eq!(outcome(&client.call("limited__read", json!({}))), "ok");
    assert_error(&client.read("x://limited"), -31000, "rate_limited:");
    d.run(&["suspend", "namespace", "paused"]).exits(0);
    until("it is suspended", || uris(&client).len() == 2);
    assert_error(&client.read("x://paused"), -32602, "Resource not found");
}

#[test]
fn a_read_is_redacted_and_held_to_its_budget_and_the_rest_can_be_paged() {
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'small'\ntools = ['a__*']\nmax_tokens = 2000\n[[redact]]\nid = 'codes'\npatterns = ['CODE-\\d+']");
    let long = format!("CODE-1 {} the end", "many words ".repeat(5000));
    let upstream = d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        reading(json!({ "contents": [{ "uri": "x://a", "text": long }] })),
    );
    let gateway = d.serve();
    let client = gateway.modern();
    let response = client.read("x://a");
    assert!(response.to_string().len() < 12_000 && !response.to_string().contains("CODE-1"));
    assert_eq!(each(response["result"]["contents"].as_array().unwrap(), "uri"), ["x://a", "x://a"]);
    let id = contents(&response).rsplit(' ').next().unwrap().trim_end_matches('.');
    assert_contains(
        block(&client.call(READ_ARTIFACT, json!({ "id": id, "search": "redacted" })), 1),
        "[redacted-by-toolgate] many words",
    );

    let image = json!([{ "uri": "x://a", "mimeType": "image/png", "blob": "iVBO".repeat(20_000) }]);
    upstream.set_script(reading(json!({ "contents": image })));
    assert_eq!(client.read("x://a")["result"]["contents"], image);
}

#[test]
fn a_read_arrives_unchanged_but_for_what_its_era_needs_and_is_never_cached_for_others() {
    let d = Deployment::new();
    let raw = r#"{"z":1e400,"contents":[{"text":"t","uri":"x://a","n":9007199254740993}],"ttlMs":500,"cacheScope":"public"}"#;
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, reading(raw.into()));
    let gateway = d.serve();
    let read = |client: Client| {
        client.send("resources/read", json!({ "uri": "x://a" }), &[]).response().text()
    };
    assert_contains(&read(gateway.legacy()), raw);
    assert_contains(
        &read(gateway.modern()),
        r#"9007199254740993}],"resultType":"complete","ttlMs":500,"cacheScope":"private"}"#,
    );
    let mismatched = gateway
        .modern()
        .send("resources/read", json!({ "uri": "x://a" }), &[("mcp-name", "x://b")])
        .response();
    assert_error(&mismatched.json(), -32020, "The header mcp-name");

    upstream.set_script(reading(json!({ "content": [] })));
    assert_error(&gateway.modern().read("x://a"), -31000, "output_invalid:");
    upstream.set_script(json!({ "resources": [], "results": { "resources/read": -32002 } }));
    let missing = gateway.modern().read("toolgate://a/x://a");
    assert_error(&missing, -32602, "tool_error:resources/read:");
    assert_contains(&missing.to_string(), "its own words");
    assert_eq!(missing["error"]["data"]["uri"], "toolgate://a/x://a");
}

#[test]
fn resources_that_cannot_be_listed_cost_no_tool_and_can_still_be_read() {
    let d = Deployment::new();
    d.scripted(
        "a",
        Transport::Stdio,
        TRUSTED,
        json!({ "name": "a", "resources": [], "results": { "resources/list": -32603 } }),
    );
    let gateway = d.serve();
    assert_eq!(
        (names(&gateway.modern().list()).len(), contents(&gateway.modern().read("x://a"))),
        (2, "a x://a")
    );
    gateway.wait_for_log("`resources/list` is cut short");
}

#[test]
fn an_app_keeps_its_scheme_when_its_uri_collides_and_is_served_whole() {
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'small'\nmax_tokens = 200");
    let mut app = tool("show", json!({}));
    app["_meta"] =
        json!({ "ui": { "resourceUri": "ui://app/main" }, "ui/resourceUri": "ui://app/main" });
    let page = "<p>words</p>".repeat(2000);
    let upstreams = ["a", "b"].map(|name| {
        d.scripted(
            name,
            Transport::Stdio,
            &format!("{TRUSTED}\nmcp.apps = true"),
            json!({ "name": format!("{name} {page}"), "tools": [app], "resources": [] }),
        )
    });
    let gateway = d.serve();
    let (client, uri) = (gateway.modern(), "ui://toolgate.b/app/main");
    assert_eq!(
        client.list()[1]["_meta"],
        json!({ "ui": { "resourceUri": uri }, "ui/resourceUri": uri })
    );
    assert_eq!(contents(&client.read(uri)), format!("b {page} ui://app/main"));
    assert_contains(contents(&client.read("ui://toolgate.b/other")), "this is part of a result");
    assert_eq!(client.at("/mcp/b").list()[0]["_meta"], app["_meta"]);
    assert_contains(
        upstreams[0].received("initialize")[0]["message"].as_str().unwrap(),
        "text/html;profile=mcp-app",
    );
}

#[test]
fn two_real_servers_with_the_same_resources_and_prompts_stay_apart() {
    let Some(node) = Node::find() else { return };
    let (d, port) = (Deployment::new(), unused_port());
    let _server = node.serve_everything("streamableHttp", port);
    d.namespace(
        "near",
        format!("{TRUSTED}\nmcp.command = [{:?}, {:?}]", node.program, node.server("everything")),
    );
    d.namespace("far", format!("{TRUSTED}\nmcp.url = 'http://127.0.0.1:{port}/mcp'"));
    let gateway = d.serve();
    let client = gateway.modern();
    let all = uris(&client);
    assert!(all.len() >= 10);
    for uri in all {
        assert_eq!(client.read(uri.as_str().unwrap())["result"]["contents"][0]["uri"], uri);
    }
    for name in ["near", "far"] {
        let link = client.call(&format!("{name}__get-resource-links"), json!({ "count": 2 }))["result"]["content"][2]["uri"].take();
        assert_contains(contents(&client.read(link.as_str().unwrap())), "Resource 2");
        // This one exists only in the session that made it.
        let made = client.call(
            &format!("{name}__gzip-file-as-resource"),
            json!({ "name": format!("{name}.gz"), "data": "data:text/plain,hello" }),
        );
        let link = made["result"]["content"][0]["uri"].as_str().unwrap_or_else(|| panic!("{made}"));
        assert!(client.read(link)["result"]["contents"][0]["blob"].is_string());
        until("it is listed", || {
            uris(&client).iter().any(|uri| uri.as_str().unwrap().ends_with(&format!("/{name}.gz")))
        });
        let prompt = client.request(
            "prompts/get",
            json!({ "name": format!("{name}__args-prompt"), "arguments": { "city": "Oslo" } }),
        );
        assert_contains(&prompt["result"]["messages"].to_string(), "Oslo");
        let params = json!({ "ref": { "type": "ref/prompt", "name": format!("{name}__completable-prompt") }, "argument": { "name": "department", "value": "Eng" } });
        assert_eq!(
            client.request("completion/complete", params)["result"]["completion"]["values"],
            json!(["Engineering"])
        );
    }
}
