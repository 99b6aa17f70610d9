//! The official conformance suite's client scenarios, with the gateway as the client.

use std::process::Command;

use crate::support::peers::Node;
use crate::support::*;

/// Each scenario comes with a check that it is known to fail, if there is one.
fn run(version: &str, scenarios: &[(&str, Option<&str>)]) {
    let Some(node) = Node::find() else { return };
    let driver = project_root().join("tests/peers/conformance-client.ts");
    for (scenario, known_failure) in scenarios {
        let d = Deployment::new();
        let client =
            format!("{:?} {driver:?} {:?} {:?}", node.program, toolgate_binary(), d.root());
        let mut suite = Command::new(&node.program);
        suite.arg(node.modules.join("@modelcontextprotocol/conformance/dist/index.js"));
        suite.args([
            "client",
            "--command",
            &client,
            "--scenario",
            scenario,
            "--spec-version",
            version,
        ]);
        let output = suite.env_clear().envs(d.env.clone()).current_dir(d.root()).output().unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.success(), known_failure.is_none(), "{scenario}: {report}");
        let failures = Vec::from_iter(report.lines().filter(|line| line.contains("FAILURE")));
        assert!(
            known_failure
                .is_none_or(|check| !failures.is_empty()
                    && failures.iter().all(|line| line.contains(check))),
            "{scenario}: {report}"
        );
    }
}

#[test]
fn legacy_client_scenarios() {
    run("2025-11-25", &[("initialize", None), ("tools_call", None), ("sse-retry", None)]);
}

#[test]
fn modern_client_scenarios() {
    run(
        "2026-07-28",
        &[
            ("tools_call", None),
            ("request-metadata", None),
            ("http-standard-headers", None),
            // It sends null for a boolean, which the gateway refuses as `args_invalid`.
            ("http-custom-headers", Some("client-omit-null")),
            ("http-invalid-tool-headers", None),
            ("json-schema-ref-no-deref", None),
        ],
    );
}
