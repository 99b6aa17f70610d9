//! An upstream's log messages, between any two eras.

use super::*;

#[test]
fn a_log_message_on_a_pipe_that_principals_share_goes_to_none_of_them() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    d.upstream("shared", &format!("{TRUSTED}\nmcp.isolation = 'shared'"));
    d.upstream("own", TRUSTED);
    let gateway = d.serve();
    let ann = gateway.modern().with_key("ann-key").initialized("2025-11-25");
    let kind = |tool| {
        ann.start_call(tool, json!({ "log": { "info": 1 } })).response().headers["content-type"]
            .clone()
    };
    assert_eq!(
        [kind("shared__read"), kind("own__read")],
        ["application/json", "text/event-stream"]
    );
}

#[test]
fn each_caller_gets_the_log_messages_of_its_own_calls_from_its_own_level() {
    for (modern, transport) in KINDS {
        let d = Deployment::new();
        let upstream = d.scripted("a", transport, TRUSTED, json!({ "modern": modern }));
        let gateway = d.serve();
        let logs = |client: &Client, meta: Value| {
            let params = json!({ "name": "a__read", "arguments": { "log": { "debug": 1, "error": 2 } }, "_meta": meta });
            let mut stream = client.send("tools/call", params, &[]).response();
            Vec::from_iter(
                std::iter::from_fn(|| stream.next_event())
                    .filter_map(|event| event["params"]["data"].as_u64()),
            )
        };
        let (quiet, other) = (gateway.legacy(), gateway.legacy());
        assert_eq!(
            quiet.request("logging/setLevel", json!({ "level": "error" }))["result"],
            json!({})
        );
        assert_error(
            &quiet.request("logging/setLevel", json!({ "level": "loud" })),
            -32602,
            "`level` must",
        );
        assert_eq!((logs(&quiet, json!({})), logs(&other, json!({}))), (vec![2], vec![1, 2]));
        assert!(logs(&gateway.modern(), json!({})).is_empty());
        for client in [gateway.modern(), gateway.modern().eliciting()] {
            assert_eq!(
                logs(&client, json!({ "io.modelcontextprotocol/logLevel": "warning" })),
                [2]
            );
        }
        let told =
            if modern { &upstream.calls()[0] } else { &upstream.received("logging/setLevel")[0] };
        assert_contains(told["message"].as_str().unwrap(), r#"evel":"error""#);
    }
}
