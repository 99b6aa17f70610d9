//! Real Claude Code and Cline. Each test plays the model, and judges what the agent hands it.

mod hooks;
pub mod launch;
pub mod model;

use std::path::Path;

use launch::{Kind, isolated};
use model::{Model, last_result};

use crate::support::*;

const POLICY: &str = r#"
    rule = [
        { id = "no", action = "deny", reason = "Not on Fridays.", when = "has(args.friday)" },
        { id = "ask", action = "ask", tools = ["a__write"] },
    ]
    output = [{ id = "small", max_tokens = 500 }]
"#;

/// The word that follows `lead`.
#[track_caller]
fn after<'a>(text: &'a str, lead: &str) -> &'a str {
    let rest = text.split_once(lead).unwrap_or_else(|| panic!("no {lead:?} in {text}")).1;
    rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').next().unwrap()
}

fn works_through_the_gateway(kind: Kind, binary: &Path, over_http: bool) {
    let d = Deployment::new();
    d.write(
        "gateway.toml",
        format!("listen = '127.0.0.1:{}'\napprovals.wait = '50s'", unused_port()),
    );
    d.policy(POLICY);
    let mut rows = tool("rows", json!({ "readOnlyHint": true }));
    rows["outputSchema"] = json!({
        "type": "object",
        "required": ["rows"],
        "additionalProperties": false,
        "properties": { "rows": { "type": "array" } },
    });
    let tools = [tool("read", json!({ "readOnlyHint": true })), tool("write", json!({})), rows];
    let upstream = d.scripted("a", Transport::Stdio, TRUSTED, json!({ "tools": tools }));
    d.run(&["lock"]).exits(0);

    let (gateway, model) = (over_http.then(|| d.serve()), Model::new());
    let _agent = kind.start(binary, &d, model.url(), gateway.as_ref().map(Gateway::url).as_deref());
    let turn =
        || model.turn().unwrap_or_else(|| panic!("the agent is silent:\n{}", d.read("agent.log")));
    let call = |tool, arguments| {
        model.call(kind.name_of(tool), arguments);
        last_result(&turn())
    };

    let offered = turn()["tools"].to_string();
    for tool in ["a__read", "a__rows", "a__write", READ_ARTIFACT] {
        assert_contains(&offered, &format!(r#""name":"{}""#, kind.name_of(tool)));
    }
    assert_contains(&call("a__read", saying("héllo")), "héllo");

    let denial = call("a__read", json!({ "friday": true }));
    assert_contains(&denial, "Not on Fridays.");
    assert_eq!(d.entry(after(&denial, "policy_denied:a__read:call_id="))["state"], "refused");

    let rows = Vec::from_iter((0..400).map(|n| format!("row{n}")));
    let notice =
        call("a__rows", answering(json!({ "content": [], "structuredContent": { "rows": rows } })));
    assert!(!notice.contains("row200"), "{notice}");
    let id = after(&notice, &format!("{READ_ARTIFACT}, id "));
    let mut pages = vec![call(READ_ARTIFACT, json!({ "id": id }))];
    while let Some(page) = pages.last().filter(|page| page.contains("with offset ")) {
        let offset: u64 = after(page, "with offset ").parse().unwrap();
        pages.push(call(READ_ARTIFACT, json!({ "id": id, "offset": offset })));
    }
    let seen = rows
        .iter()
        .filter(|row| pages.iter().any(|page| page.split(['"', '\\']).any(|word| word == *row)));
    // A page can end within a row.
    assert!(pages.len() > 1 && rows.len() - seen.count() < pages.len(), "{pages:?}");

    let before = upstream.calls().len();
    model.call(kind.name_of("a__write"), saying("written"));
    until("approval is requested", || !d.requests().is_empty());
    assert_eq!(upstream.calls().len(), before);
    d.rule_on_request("approve", &[]);
    assert_contains(&last_result(&turn()), "written");
    assert_eq!(upstream.calls().len(), before + 1);

    if let Some(gateway) = gateway {
        gateway.stop();
        let _restarted = d.serve();
        assert_contains(&call("a__read", saying("still here")), "still here");
    }
}

/// Each client has a size of its own, over which it would cut a page or move it to a file.
fn sees_all_of_each_page(kind: Kind, binary: &Path) {
    let d = Deployment::new();
    d.policy("[[output]]\nid = 'wide'\nmax_tokens = 40000");
    let upstream = d.upstream("a", TRUSTED);
    let file = String::from_iter((0..20_000).map(|n| format!("row{n} \"é\"\n")));
    let tools = json!([tool("read", json!({ "readOnlyHint": true }))]);
    upstream.set_script(json!({ "tools": tools, "fault": saying(&file) }));
    d.run(&["lock"]).exits(0);

    let model = Model::new();
    let _agent = kind.start(binary, &d, model.url(), None);
    let turn =
        || model.turn().unwrap_or_else(|| panic!("the agent is silent:\n{}", d.read("agent.log")));
    turn();
    model.call(kind.name_of("a__read"), json!({}));
    let preview = last_result(&turn());
    assert!(
        preview.contains("[omitted-by-toolgate: ") && preview.contains("row19999"),
        "{preview}"
    );
    let id = after(&preview, &format!("{READ_ARTIFACT}, id "));
    model.call(kind.name_of(READ_ARTIFACT), json!({ "id": id }));
    let page = last_result(&turn());
    let end: usize = after(&page, "with offset ").parse().unwrap();
    let mut rows = file[..end].lines().filter_map(|line| Some(line.split_once(' ')?.0));
    assert!(end > 3000 && rows.all(|row| page.contains(&format!("{row} "))), "{page}");
}

#[test]
fn claude_code_sees_all_of_each_page() {
    isolated(Kind::ClaudeCode, |binary| sees_all_of_each_page(Kind::ClaudeCode, binary));
}

#[test]
fn cline_sees_all_of_each_page() {
    isolated(Kind::Cline, |binary| sees_all_of_each_page(Kind::Cline, binary));
}

#[test]
fn claude_code_over_http() {
    isolated(Kind::ClaudeCode, |binary| works_through_the_gateway(Kind::ClaudeCode, binary, true));
}

#[test]
fn claude_code_over_stdio() {
    isolated(Kind::ClaudeCode, |binary| works_through_the_gateway(Kind::ClaudeCode, binary, false));
}

#[test]
fn cline_over_http() {
    isolated(Kind::Cline, |binary| works_through_the_gateway(Kind::Cline, binary, true));
}

#[test]
fn cline_over_stdio() {
    isolated(Kind::Cline, |binary| works_through_the_gateway(Kind::Cline, binary, false));
}
