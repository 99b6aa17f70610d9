//! `toolgate__read_artifact`, and how long artifacts are kept.

use crate::support::*;

const SMALL: &str = "[[output]]\nid = 'o'\nmax_tokens = 400\n";

fn lines(count: usize) -> String {
    (1..=count).map(|n| format!("línea {n} \"漢\"\r\n")).collect()
}

fn read(client: &Client, id: &str, mut arguments: Value) -> Value {
    arguments["id"] = id.into();
    client.call(READ_ARTIFACT, arguments)
}

/// Follows each notice to the next page.
fn all_pages(client: &Client, id: &str, mut arguments: Value) -> String {
    let mut whole = String::new();
    loop {
        let page = read(client, id, arguments.clone());
        assert!(block(&page, 1).len() < 2400);
        whole += block(&page, 1);
        let Some((_, next)) = text(&page).split_once("with offset ") else { return whole };
        arguments["offset"] = next.trim_end_matches('.').parse::<u64>().unwrap().into();
    }
}

#[test]
fn it_is_read_by_page_lines_search_or_pointer_and_after_a_restart() {
    let d = Deployment::new();
    d.policy(SMALL);
    d.upstream("a", TRUSTED);
    let stored = format!(
        r#"{{"content":[{{"type":"text","text":{}}}], "structuredContent":{{"a/b":[0,{{"n":9007199254740993.10}}]}}}}"#,
        json!(lines(300))
    );
    let id = artifact_id(&d.serve().modern().call("a__read", json!({ "raw": stored })));
    let gateway = d.serve();
    let client = gateway.legacy();
    assert_eq!(all_pages(&client, &id, json!({})), lines(300));
    assert_eq!(all_pages(&client, &id, json!({ "part": "result" })), stored);
    assert_eq!(d.run(&["ledger", "artifact", &id]).exits(0).stdout.trim_end(), stored);
    assert_eq!(
        all_pages(&client, &id, json!({ "from_line": 2, "to_line": 200 })),
        lines(200).replacen(&lines(1), "", 1)
    );
    assert_eq!(
        block(&read(&client, &id, json!({ "search": "LÍNEA 250 " })), 1),
        format!("line 250, offset {}: línea 250 \"漢\"", lines(249).len())
    );
    assert_eq!(
        block(&read(&client, &id, json!({ "pointer": "/a~1b/1/n" })), 1),
        "9007199254740993.10"
    );
    for wrong in [
        json!({ "offset": 2 }),
        json!({ "offset": -1 }),
        json!({ "from_line": 301 }),
        json!({ "from_line": 0 }),
        json!({ "pointer": "/x" }),
        json!({ "block": 1 }),
        json!({ "search": "" }),
        json!({ "pgae": 1 }),
    ] {
        assert_failure(&read(&client, &id, wrong), "args_invalid", READ_ARTIFACT);
    }
    assert_eq!(
        outcome(&gateway.modern().at("/mcp/a?search").call(
            "toolgate__call_tool",
            json!({ "name": READ_ARTIFACT, "arguments": { "id": id } })
        )),
        "ok"
    );
}

#[test]
fn only_its_maker_reads_it_while_it_may_use_the_tool_and_reading_gathers_the_labels() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("a", "trust = 'trusted'\ntools.read.labels = ['private']");
    d.policy(&format!("{SMALL}[[rule]]\nid = 'r'\ntools = ['a__write']\nwhen = '\"private\" in run.labels'\naction = 'deny'"));
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    let id = artifact_id(&ann.call("a__read", saying(&lines(300))));
    for (client, id) in [(&bob, &*id), (&ann, "../seal.key")] {
        assert_contains(text(&read(client, id, json!({}))), "You have no artifact with this id");
    }
    let later = ann.clone().in_run("later");
    assert_eq!(
        [
            outcome(&later.call("a__write", json!({}))),
            outcome(&read(&later, &id, json!({}))),
            outcome(&later.call("a__write", json!({})))
        ],
        ["ok", "ok", "policy_denied"]
    );

    assert_eq!(artifact_id(&bob.call("a__read", saying(&lines(300)))), id);
    assert_eq!(
        (
            outcome(&read(&bob, &id, json!({}))),
            d.path(".toolgate/artifacts").read_dir().unwrap().count()
        ),
        ("ok".into(), 1)
    );
    d.run(&["suspend", "principal", "bob"]).exits(0);
    assert_eq!(outcome(&read(&bob, &id, json!({}))), "args_invalid");
    d.write(&format!(".toolgate/artifacts/{id}"), r#"{"content":[]}"#);
    assert_eq!(outcome(&read(&ann, &id, json!({}))), "args_invalid");
}

#[test]
fn artifacts_expire_and_the_quota_is_taken_from_whoever_holds_the_most() {
    let d = Deployment::new();
    d.configure(&format!("artifacts.quota = '100KB'\n{ANN_AND_BOB}"));
    d.policy(SMALL);
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let [ann, bob] = ["ann-key", "bob-key"].map(|key| gateway.modern().with_key(key));
    let make = |client: &Client, bytes: usize| client.call("a__read", json!({ "bytes": bytes }));
    let made = [(&bob, 20_000), (&ann, 30_000), (&ann, 30_001), (&ann, 30_002)]
        .map(|(client, bytes)| (client, artifact_id(&make(client, bytes))));
    let readable =
        || made.each_ref().map(|(client, id)| outcome(&read(client, id, json!({}))) == "ok");
    let files = || d.path(".toolgate/artifacts").read_dir().unwrap().count();
    assert_eq!((readable(), files()), ([true, false, true, true], 3));

    let too_large = make(&ann, 200_000);
    assert!(outcome(&too_large) == "ok" && text(&too_large).contains("not kept"));
    d.age("artifacts", 24 * 60);
    assert_eq!(readable(), [false; 4]);
    make(&ann, 10_000);
    assert_eq!(files(), 1);
}
