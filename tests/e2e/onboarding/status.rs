//! `status`.

use crate::support::*;

fn states(status: &Value) -> Vec<Value> {
    each(status["namespaces"].as_array().unwrap(), "state")
}

#[test]
fn it_shows_what_is_running_down_withheld_waiting_and_stopped() {
    let d = Deployment::new();
    let changing = d.upstream("a", "trust = 'reviewed'");
    let spare = d.upstream("c", TRUSTED);
    d.run(&["lock"]).exits(0);
    changing.set_script(json!({ "tools": [tool("write", json!({})), tool("new", json!({}))] }));
    d.namespace("b", "mcp.command = ['no-such-server']");
    let status = || d.run(&["status", "--json"]).exits(0).json();
    assert_eq!(states(&status()), ["not running"; 3]);

    let mut clients = ["a", "b"].map(|name| d.stdio_with(&["--namespace", name]));
    clients[0].initialize("2025-11-25");
    assert_eq!(outcome(&clients[0].call("write", json!({}))), "approval_required");
    d.run(&["suspend", "namespace", "c"]).exits(0);
    let said = eventually("the gateways have reported", || {
        let said = d.run(&["status"]).exits(0).stdout;
        (said.contains("a__new: ") && said.contains("b: the program")).then_some(said)
    });
    let request = d.requests()[0]["id"].as_str().unwrap().to_owned();
    let running = format!("process {} serves a on stdio", clients[0].process.0.id());
    for part in [&running, "toolgate lock diff", &format!("{request}  a__write"), "the namespace c"]
    {
        assert_contains(&said, part);
    }
    assert_eq!(spare.starts().len(), 1, "only `lock` has started it");

    // Dropping a client kills its gateway, which then says nothing more.
    drop(clients);
    assert_eq!(
        (states(&status()), &status()["gateways"]),
        (vec![json!("not running"); 3], &json!([]))
    );
}

#[test]
fn it_shows_a_gateway_that_serves_http_and_files_that_it_has_refused() {
    let d = Deployment::new();
    let _upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    d.policy("[[rule");
    let status = eventually("the gateway has refused the file", || {
        let status = d.run(&["status", "--json"]).exits(0).json();
        (status["gateways"][0]["reload_failure"].is_string() && states(&status) == ["up"])
            .then_some(status)
    });
    assert_eq!(
        (&status["gateways"][0]["url"], &status["namespaces"][0]["tools"]),
        (&json!(gateway.url()), &json!(2))
    );
}
