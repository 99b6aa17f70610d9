//! A server that asks for roots as it starts gets its client's, unless an operator named its
//! folder.

use crate::support::*;

fn server<'a>(d: &'a Deployment, habit: &str, may_widen: bool) -> Upstream<'a> {
    let widen = if may_widen {
        format!("mcp.roots_may_widen = [{:?}]", d.path("peers/u"))
    } else {
        String::new()
    };
    d.scripted("u", Transport::Stdio, &format!("{TRUSTED}\n{widen}"), json!({ "roots": habit }))
}

fn roots(uris: &[&str]) -> Value {
    json!({ "roots": Vec::from_iter(uris.iter().map(|uri| json!({ "uri": uri }))) })
}

/// What the process that took the latest call had last been told before it.
fn roots_at_latest_call(upstream: &Upstream) -> Value {
    let mut journal = upstream.journal();
    let message = |entry: &Value| -> Value {
        serde_json::from_str(entry["message"].as_str().unwrap_or("null")).unwrap()
    };
    let call = journal.iter().rposition(|entry| message(entry)["method"] == "tools/call").unwrap();
    let pid = journal[call]["pid"].clone();
    journal.truncate(call);
    let mut own = journal.iter().filter(|entry| entry["pid"] == pid).map(message);
    own.rfind(|message| message["id"] == "roots").unwrap()["result"].take()
}

/// Makes a write as a legacy client that has these roots.
fn write_with(client: &mut StdioClient, uris: &[&str]) -> Value {
    client.send(1, "tools/call", json!({ "name": "u__write" }));
    loop {
        let message = client.next();
        match message["method"].as_str() {
            Some("roots/list") => client.write(
                json!({ "jsonrpc": "2.0", "id": message["id"], "result": roots(uris) }).to_string(),
            ),
            Some(_) => {}
            None => return message,
        }
    }
}

fn client_with_roots(d: &Deployment) -> StdioClient {
    let mut client = d.stdio();
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "roots": {} } });
    client.request("initialize", hello);
    client
}

#[test]
fn a_server_has_its_clients_roots_at_each_call() {
    let d = Deployment::new();
    let upstream = server(&d, "follows", true);
    let mut client = client_with_roots(&d);
    for uris in
        [&["file:///project"][..], &["file:///project"], &["file:///project", "file:///added"]]
    {
        assert_eq!(outcome(&write_with(&mut client, uris)), "ok");
        assert_eq!(roots_at_latest_call(&upstream), roots(uris));
    }
    assert_eq!(upstream.received("notifications/roots/list_changed").len(), 2);
    assert_eq!((upstream.starts().len(), upstream.calls().len()), (1, 3));
    let hello = &upstream.received("initialize")[0]["json"]["params"];
    assert_eq!(hello["capabilities"]["roots"], json!({ "listChanged": true }));
}

#[test]
fn a_server_that_asks_only_once_is_started_anew_but_not_under_the_client_that_is_using_it() {
    let d = Deployment::new();
    let upstream = server(&d, "once", true);
    let mut client = client_with_roots(&d);
    for uris in [["file:///project"], ["file:///other"]] {
        assert_eq!(outcome(&write_with(&mut client, &uris)), "ok");
        assert_eq!(roots_at_latest_call(&upstream), roots(&["file:///project"]));
    }
    assert_eq!((upstream.starts().len(), upstream.calls().len()), (2, 2));
}

#[test]
fn clients_that_share_a_server_do_not_work_in_each_others_folders() {
    let d = Deployment::new();
    let upstream = server(&d, "follows", true);
    let gateway = d.serve();
    let modern = gateway.modern().declaring(json!({ "roots": {} }));
    for uri in ["file:///one", "file:///two"] {
        let asked = modern.call("u__write", json!({}))["result"].take();
        let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let again = json!({ "name": "u__write", "arguments": {}, "requestState": asked["requestState"], "inputResponses": { key: roots(&[uri]) } });
        assert_eq!(outcome(&modern.request("tools/call", again)), "ok");
        assert_eq!(roots_at_latest_call(&upstream), roots(&[uri]));
    }
    assert_eq!(outcome(&gateway.legacy().call("u__write", json!({}))), "ok");
    let own = format!("file://{}", d.path("peers/u").canonicalize().unwrap().display());
    assert_eq!(roots_at_latest_call(&upstream), roots(&[&own]));
}

#[test]
fn a_folder_that_an_operator_named_is_never_widened() {
    let d = Deployment::new();
    let upstream = server(&d, "follows", false);
    let mut client = client_with_roots(&d);
    assert_eq!(outcome(&write_with(&mut client, &["file:///"])), "ok");
    let question = json!({ "questions": { "r": { "method": "roots/list", "params": {} } } });
    assert_contains(text(&client.call("u__read", question)), "roots_may_widen");
    let hello = &upstream.received("initialize")[0]["json"]["params"];
    assert_eq!(hello["capabilities"].get("roots"), None);
    assert!(!Value::from(upstream.journal()).to_string().contains("file:///"));
}

#[test]
fn a_folder_in_a_list_or_a_script_counts_and_one_that_cannot_be_seen_is_not_widened_either() {
    for (script, env, is_told) in [
        ("exec SERVER peers/u", "", false),
        ("cd peers; exec SERVER $0", "ALLOWED = 'nowhere,peers'", false),
        ("exec SERVER $(cat which)", "OUT = './made/later'", false),
        ("exec SERVER $(cat which)", "", true),
    ] {
        let d = Deployment::new();
        let upstream = server(&d, "follows", false);
        d.write("which", "peers/u");
        let script = script.replace("SERVER", scripted_binary().to_str().unwrap());
        d.namespace(
            "u",
            format!("{TRUSTED}\n[mcp]\ncommand = ['sh', '-c', {script:?}, 'u']\nenv = {{ {env} }}"),
        );
        assert_eq!(outcome(&write_with(&mut client_with_roots(&d), &["file:///"])), "ok");
        let hello = &upstream.received("initialize")[0]["json"]["params"];
        assert_eq!(hello["capabilities"]["roots"].is_object(), is_told, "{script} {env}");
        assert!(!Value::from(upstream.journal()).to_string().contains("file:///"));
    }
}

#[test]
fn a_server_that_keeps_one_clients_roots_is_restarted_for_the_next() {
    for habit in ["once", "follows"] {
        let d = Deployment::new();
        let upstream = server(&d, habit, false);
        d.write("which", "peers/u");
        let script = format!("exec {} $(cat which)", scripted_binary().display());
        d.namespace(
            "u",
            format!("{TRUSTED}\nmcp.command = ['sh', '-c', {script:?}]\nmcp.follow_roots = true"),
        );
        let gateway = d.serve();
        let first = gateway.modern().declaring(json!({ "roots": {} })).initialized("2025-11-25");
        let mut stream = first.start_call("u__write", json!({})).response();
        while let Some(question) =
            stream.next_event().filter(|event| event["method"] == "roots/list")
        {
            first.answer(&question, roots(&["file:///first"]));
        }
        assert_eq!(roots_at_latest_call(&upstream), roots(&["file:///first"]));
        assert_eq!(outcome(&gateway.legacy().call("u__write", json!({}))), "ok");
        let pids = each(&upstream.calls(), "pid");
        assert!(pids[0] != pids[1] && roots_at_latest_call(&upstream) == roots(&[]), "{habit}");
    }
}

#[test]
fn a_request_for_roots_that_outlasts_the_call_which_it_crossed_is_made_up_for() {
    let d = Deployment::new();
    let upstream = server(&d, "late", true);
    let mut client = client_with_roots(&d);
    client.send(7, "tools/call", json!({ "name": "u__read" }));
    while client.next().get("result").is_none() {}
    until("the server is answered", || {
        each(&upstream.journal(), "message")
            .iter()
            .any(|line| line.to_string().contains("roots\\\":["))
    });
    assert_eq!(outcome(&write_with(&mut client, &["file:///work"])), "ok");
    assert_eq!(roots_at_latest_call(&upstream), roots(&["file:///work"]));
}

#[test]
fn narrowing_an_imported_servers_folder_confines_it() {
    let m = super::machine::Machine::new();
    let mut files = m.server("files");
    files["env"]["ALLOWED"] = json!(".");
    m.write("a/.mcp.json", json!({ "mcpServers": { "files": files } }));
    m.folder("a/docs");
    let is_told_of_roots = || {
        let journal = m.0.read("peers/files/journal");
        journal.lines().rfind(|line| line.contains("initialize\\\"")).unwrap().contains("roots")
    };
    m.run("a", &["import"]).exits(0);
    assert!(is_told_of_roots());
    let file = "a/namespaces/files.toml";
    m.0.write(file, m.0.read(file).replace(r#"ALLOWED = ".""#, r#"ALLOWED = "docs""#));
    m.run("a", &["tools"]).exits(0);
    assert!(!is_told_of_roots());
}
