//! The official conformance suite, with the gateway as the server and as the client.

use std::process::Command;

use crate::support::peers::{Node, serve_conformance_fixture};
use crate::support::*;

const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";

/// The suite's exit status and report.
fn suite(node: &Node, d: &Deployment, args: &[&str]) -> (bool, String) {
    let mut suite = Command::new(&node.program);
    suite.arg(node.modules.join("@modelcontextprotocol/conformance/dist/index.js")).args(args);
    let output = suite.env_clear().envs(d.env.clone()).current_dir(d.root()).output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
    )
}

/// Of the server scenarios that `version` requires, exactly `failing` fail and `passing` many pass.
fn serve(upstream: &str, version: &str, passing: usize, failing: &[&str]) {
    let (d, port) = (Deployment::new(), unused_port());
    let Some((node, _server)) = Node::find().zip(serve_conformance_fixture(port)) else { return };
    d.namespace("fixture", format!("{TRUSTED}\nprefix = ''\n[mcp]\nurl = 'http://127.0.0.1:{port}/mcp'\nprotocol = '{upstream}'"));
    let gateway = d.serve();
    let (passed, report) =
        suite(&node, &d, &["server", "--url", &gateway.url(), "--requirements", version]);

    let (all, unscored) =
        report.split_once("=== SUMMARY ===").unwrap().1.split_once("Not scored").unwrap();
    let scored = |mark| {
        let names =
            all.lines().filter_map(|line| Some(line.strip_prefix(mark)?.split_once(':')?.0));
        Vec::from_iter(names.filter(|name| !unscored.contains(&format!(" {name} ("))))
    };
    assert_eq!(
        (scored("✓ ").len(), &scored("✗ ")[..], passed),
        (passing, failing, failing.is_empty()),
        "{report}"
    );
    gateway.stop();
    d.run(&["ledger", "verify"]).exits(0);
}

#[test]
fn legacy_server_scenarios() {
    serve(LEGACY, LEGACY, 30, &[]);
}

#[test]
fn modern_server_scenarios() {
    serve(MODERN, MODERN, 37, &[]);
}

/// The fixture's tools for these work in one era only.
#[test]
fn server_scenarios_across_eras() {
    serve(
        MODERN,
        LEGACY,
        26,
        &[
            "tools-call-sampling",
            "tools-call-elicitation",
            "elicitation-sep1034-defaults",
            "elicitation-sep1330-enums",
        ],
    );
    let failing = [
        "basic-elicitation",
        "basic-sampling",
        "basic-list-roots",
        "request-state",
        "multiple-input-requests",
        "multi-round",
        "non-tool-request",
        "result-type",
        "tampered-state",
        "capability-check",
    ];
    serve(
        LEGACY,
        MODERN,
        27,
        &failing.map(|name| format!("input-required-result-{name}")).each_ref().map(String::as_str),
    );
}

fn call(version: &str, scenarios: &[&str]) {
    let Some(node) = Node::find() else { return };
    let driver = project_root().join("tests/peers/conformance-client.ts");
    for scenario in scenarios {
        let d = Deployment::new();
        let client =
            format!("{:?} {driver:?} {:?} {:?}", node.program, toolgate_binary(), d.root());
        let (passed, report) = suite(
            &node,
            &d,
            &["client", "--command", &client, "--scenario", scenario, "--spec-version", version],
        );
        assert!(passed, "{scenario}: {report}");
    }
}

#[test]
fn legacy_client_scenarios() {
    call(LEGACY, &["initialize", "tools_call", "sse-retry", "elicitation-sep1034-client-defaults"]);
}

#[test]
fn modern_client_scenarios() {
    call(
        MODERN,
        &[
            "tools_call",
            "request-metadata",
            "http-standard-headers",
            "http-custom-headers",
            "http-invalid-tool-headers",
            "json-schema-ref-no-deref",
            "sep-2322-client-request-state",
        ],
    );
}

/// Those that the suite's own list requires.
fn oauth_scenarios(version: &str, count: usize) {
    let Some(node) = Node::find() else { return };
    let list =
        node.modules.join(format!("@modelcontextprotocol/conformance/requirements/{version}.yaml"));
    let list = std::fs::read_to_string(list).unwrap();
    let scenarios = Vec::from_iter(
        list.lines()
            .filter_map(|line| line.strip_prefix("  - "))
            .filter(|name| name.starts_with("auth/")),
    );
    assert_eq!(scenarios.len(), count);
    call(version, &scenarios);
}

#[test]
fn legacy_oauth_scenarios() {
    oauth_scenarios(LEGACY, 14);
}

#[test]
fn modern_oauth_scenarios() {
    oauth_scenarios(MODERN, 25);
}
