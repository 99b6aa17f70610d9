//! `${principal}`.

use super::*;
use crate::support::peers::Node;

/// Names that a provider may give, with their spellings.
const NAMES: [(&str, &str); 9] = [
    ("first.last+x@example.com", "first.last+x@example.com"),
    ("auth0|42", "auth0%7C42"),
    ("auth0%7C42", "auth0%257C42"),
    ("../../etc/passwd", "%2E%2E%2F..%2Fetc%2Fpasswd"),
    ("..", "%2E%2E"),
    ("--config=x", "%2D%2Dconfig%3Dx"),
    ("a; rm $(b) ${HOME}", "a%3B%20rm%20%24%28b%29%20%24%7BHOME%7D"),
    ("Zoë", "Zo%C3%AB"),
    ("_toolgate", "%5Ftoolgate"),
];

#[test]
fn a_name_is_one_harmless_word_in_a_header_a_variable_an_argument_and_a_fixed_value() {
    let d = Deployment::new();
    let provider = Provider::new();
    d.configure(&provider.settings());
    let remote = Service::new(|request| echo_header(request, "x-user"));
    server_at(&d, &remote, "mcp.headers.X-User = 'user ${principal}'");
    let api = Service::agreeing();
    service_at(&d, &api, "openapi.headers.X-User = '${principal}'");
    let plain =
        d.upstream("plain", &format!("{TRUSTED}\ntools.read.fixed.file = '/${{principal}}'"));
    let command = "[command]\nenv.WHO = '${principal}'\n[command.tools.who]\n\
        argv = ['sh', '-c', 'echo $WHO $1', 'sh', '${principal}.txt']";
    d.namespace("cmd", format!("{TRUSTED}\n{command}"));
    let gateway = d.serve();

    for (name, spelling) in NAMES {
        let token = provider.token(json!({ "sub": name }));
        assert_eq!(text(&call_as(&gateway, &token, "remote__who")), format!("user {spelling}"));
        let client = gateway.modern().with_key(&token);
        client.call("api__who", json!({ "X-User": "someone else" }));
        assert_eq!(api.last().header("x-user"), spelling);
        let echoed = call_as(&gateway, &token, "cmd__who");
        assert_eq!(text(&echoed).trim(), format!("{spelling} {spelling}.txt"));
        client.call("plain__read", json!({ "file": "/another" }));
        let arguments = plain.calls().pop().unwrap()["json"]["params"]["arguments"].take();
        assert_eq!(arguments, json!({ "file": format!("/{spelling}") }));
    }
    d.policy("[[rule]]\nid = 'x'\ntools = ['*']\nwhen = 'args.file == \"/x\"'\naction = 'deny'");
    let explain = ["policy", "explain", "plain__read", "--principal", "x", "--group", "", "--json"];
    assert_eq!(d.run(&explain).json()["decision"], "deny");
    assert_eq!(remote.received()[0].header("x-user"), "user _toolgate");
}

#[test]
fn each_user_of_a_real_server_has_a_folder_of_their_own() {
    let Some(node) = Node::find() else { return };
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let root = d.root().canonicalize().unwrap();
    for name in ["ann", "bob"] {
        d.write(&format!("homes/{name}/note"), format!("of {name}"));
    }
    // The gateway's own name has no folder, so the server starts only for a caller.
    let folder = root.join("homes/${principal}");
    let command = json!([node.program, node.server("filesystem"), folder]);
    d.namespace("files", format!("{TRUSTED}\nmcp.command = {command}"));
    let gateway = d.serve();
    let read = |key: &str, owner: &str| {
        let path = root.join(format!("homes/{owner}/note"));
        gateway.modern().with_key(key).call("files__read_text_file", json!({ "path": path }))
    };
    assert_eq!(text(&read("ann-key", "ann")), "of ann");
    assert_eq!(text(&read("bob-key", "bob")), "of bob");
    assert_contains(text(&read("bob-key", "ann")), "Access denied");
    let listed = each(gateway.modern().with_key("bob-key").list().as_array().unwrap(), "name");
    assert!(!listed.contains(&DOWN.into()), "{listed:?}");
}

#[test]
fn a_reference_to_the_caller_is_refused_where_it_would_leak_or_go_stale() {
    let d = Deployment::new();
    for (settings, problem) in [
        ("mcp.url = 'https://${principal}.example.com'", "cannot hold `${principal}`"),
        ("mcp.command = ['${principal}']", "cannot hold `${principal}`"),
        ("mcp.command = ['x', '${principal:token}']", "other users can see arguments"),
        ("mcp.command = ['x']\nmcp.env.A = '${principal:jwt}'", "would outlive it"),
        ("mcp.command = ['x']\nmcp.env.A = '${principal:email}'", "the caller has only"),
        ("mcp.url = 'https://a.example'\nmcp.headers.A = '${principal:jwt}'", "`encryption_key`"),
        ("openapi.spec = 'a.json'\nopenapi.headers.A = '${principal:token}'", "needs `base_url`"),
        ("token_help = 'Ask.'\nmcp.command = ['x']", "goes only with `${principal:token}`"),
    ] {
        d.namespace("a", settings);
        let output = d.run(&["check"]).exits(1);
        assert_contains(&(output.stdout + &output.stderr), problem);
    }
}

#[test]
fn a_tool_that_differs_for_a_caller_says_so_unless_only_their_own_path_differs() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let described = |name: &str, description: String| {
        let mut definition = tool(name, json!({}));
        definition["description"] = description.into();
        definition
    };
    let root = d.root().canonicalize().unwrap();
    for name in ["_toolgate", "ann"] {
        let folder = root.join(name);
        let mut tools = vec![
            described("path", format!("Works in {}.", folder.display())),
            described("words", format!("Searches the workspace of {name}.")),
        ];
        if name == "_toolgate" {
            tools.push(described("missing", "Manages members.".into()));
        }
        d.write(&format!("{name}/script.json"), json!({ "tools": tools }).to_string());
    }
    let command = json!([scripted_binary(), root.join("${principal}")]);
    d.namespace("child", format!("{TRUSTED}\nmcp.command = {command}"));
    let gateway = d.serve();
    let call = |tool| call_as(&gateway, "ann-key", tool);
    assert_eq!(outcome(&call("child__path")), "ok");
    assert_contains(text(&call("child__words")), "defines this tool otherwise for you");
    assert_contains(text(&call("child__missing")), "does not offer this tool to you");

    d.namespace("child", format!("{TRUSTED}\non_drift = 'pinned'\nmcp.command = {command}"));
    gateway.wait_for_log("reloaded the configuration");
    assert_eq!(outcome(&call("child__words")), "ok");
}
