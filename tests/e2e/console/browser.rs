//! Operators at work in a browser. With `TOOLGATE_SCREENSHOTS=FOLDER` the scripts keep pictures.

use super::own_console;
use crate::approvers::staff;
use crate::support::peers::{Node, chromium};
use crate::support::*;

const ASK_ABOUT_MONEY: &str = "
    [[rule]]
    id = 'payments'
    tools = ['shop__pay']
    action = 'ask'
    [[rule]]
    id = 'wires'
    tools = ['shop__wire']
    action = 'ask'
    approvers = ['finance']
    quorum = 2
";

/// With PostgreSQL, the agent's calls are held by another replica than the console's.
fn two_operators_decide_at_once(d: &Deployment, has_replicas: bool) {
    let Some((node, browser)) = Node::find().zip(chromium()) else { return };
    let base = format!("http://127.0.0.1:{}/ops/gate", unused_port());
    staff(d, &format!("approvals.wait = '5m'\nadmin.public_url = '{base}'"));
    let settings = format!("{TRUSTED}\nmcp.isolation = 'shared'");
    let mut tools = ["pay", "wire", "note"].map(|name| tool(name, json!({}))).to_vec();
    tools.push(tool("look", json!({ "readOnlyHint": true })));
    let script = json!({ "tools": tools, "modern": true, "subscription": "held" });
    let shop = d.scripted("shop", Transport::Stdio, &settings, script);
    d.upstream("depot", &settings);
    d.policy(ASK_ABOUT_MONEY);
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    let replica = has_replicas.then(|| d.serve());
    let plan = json!({
        "browser": browser,
        "base": base,
        "admin": gateway.admin_address(),
        "mcp": replica.as_ref().unwrap_or(&gateway).url(),
        "script": d.path("peers/shop/script.json"),
    });
    node.run_script("console-decisions.ts", d, &plan);

    let amount = |call: &Value| call["json"]["params"]["arguments"]["amount"].as_u64();
    let mut paid = Vec::from_iter(shop.calls().iter().filter_map(amount));
    paid.sort_unstable();
    assert_eq!(paid, [101, 102, 103, 104, 105, 9999], "each is paid once");
    let approvals = d.events("approved", 4);
    assert_eq!(each(&approvals, "ruling"), ["once", "time", "once", "once"]);
    assert_eq!(d.events("pin_approved", 1).len(), 1);
}

#[test]
fn two_operators_decide_at_once_on_sqlite() {
    two_operators_decide_at_once(&Deployment::new(), false);
}

#[test]
fn two_operators_decide_at_once_on_postgresql() {
    let Some(postgres) = Postgres::new() else { return };
    two_operators_decide_at_once(&Deployment::sharing(&postgres.url(), None), true);
}

#[test]
fn a_developer_reads_what_an_agent_has_done_in_a_console_of_its_own() {
    let Some((node, browser)) = Node::find().zip(chromium()) else { return };
    let d = crate::undo::deployment(&[]);
    d.configure("approvals.wait = '5m'");
    d.upstream("a", "trust = 'reviewed'");
    d.upstream("idle", TRUSTED);
    d.namespace("broken", "mcp.command = ['no-such-program']");
    d.policy(
        "[[rule]]\nid = 'no-dotenv'\nwhen = 'has(args.path) && args.path == \".env\"'\n\
         action = 'deny'",
    );
    let gateway = d.serve();
    gateway.modern().list();
    let (_console, link) = own_console(&d);
    let plan = json!({
        "browser": browser,
        "link": link,
        "token": d.read(".toolgate/admin.token"),
        "mcp": gateway.url(),
        "gate": d.path("peers/a/gate"),
        "toolgate": toolgate_binary(),
    });
    node.run_script("console-reading.ts", &d, &plan);
}
