//! Calls that are generated from the listed schemas, judged by Prism, an independent validator.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::support::peers::Node;

const PASSED: &str = "The request passed the validation rules";
const FAILED: &str = "Request did not pass the validation rules";

/// Returns how many calls Prism accepted, having asserted that it refused none.
fn judge(node: &Node, spec: &Path, settings: &str) -> usize {
    let (d, port) = (Deployment::new(), unused_port());
    let mut prism = Command::new(&node.program);
    prism
        .arg(node.modules.join("@stoplight/prism-cli/dist/index.js"))
        .args(["mock", "--port", &port.to_string()])
        .arg(spec);
    let _prism = Process(
        prism.env_clear().stdout(File::create(d.path("prism.log")).unwrap()).spawn().unwrap(),
    );
    d.namespace("api", format!("{TRUSTED}\nretries = 0\n[openapi]\nspec = {spec:?}\nbase_url = 'http://127.0.0.1:{port}'\n{settings}"));
    d.run(&["lock"]).exits(0);
    let gateway = d.serve();
    let tools = gateway.modern().list();
    d.write("tools.json", tools.to_string());
    let mut generator = Command::new(&node.program);
    let generated = generator
        .arg(project_root().join("tests/peers/generate.ts"))
        .stdin(File::open(d.path("tools.json")).unwrap())
        .output()
        .unwrap();
    assert!(generated.status.success(), "{}", String::from_utf8_lossy(&generated.stderr));
    until("Prism listens", || d.read("prism.log").contains("Prism is listening"));

    let calls: Vec<Value> = serde_json::from_slice(&generated.stdout).unwrap();
    let is_sent = |call: &&Value| {
        outcome(&gateway.modern().call(call["name"].as_str().unwrap(), call["arguments"].clone()))
            != "args_invalid"
    };
    let sent = Vec::from_iter(calls.iter().filter(is_sent));
    let log = eventually("Prism has logged every request", || {
        Some(d.read("prism.log"))
            .filter(|log| log.matches("Request received").count() == sent.len())
    });
    let entries = log.split("Request received").skip(1).zip(&sent);
    let refused = Vec::from_iter(
        entries
            .filter(|(entry, _)| !entry.contains(PASSED) || entry.contains(FAILED))
            .map(|(entry, call)| format!("{call}{entry}")),
    );
    assert!(refused.is_empty(), "{} of {}:\n{}", refused.len(), sent.len(), refused.join("\n"));
    // The generator misses some constraints, and the gateway refuses those calls itself.
    assert!(sent.len() * 10 >= calls.len() * 9, "{} of {}", sent.len(), calls.len());
    sent.len()
}

#[test]
fn prism_accepts_the_calls_that_the_example_leads_to() {
    let Some(node) = Node::find() else { return };
    assert_eq!(
        judge(
            &node,
            &project_root().join("examples/tasks.yaml"),
            "auth.bearerAuth.token = 'hush-hush'"
        ),
        12
    );
}

#[test]
fn prism_accepts_the_calls_that_real_descriptions_lead_to() {
    let Some((node, corpus)) = Node::find().zip(peers::corpus("openapi")) else { return };
    let basic =
        |scheme: &str| format!("auth.{scheme} = {{ username = 'ann', password = 'hush-hush' }}");
    let descriptions = [
        (
            "swagger-petstore.yaml",
            "auth = { petstore_auth.token = 'hush-hush', api_key.key = 'hush-hush' }".into(),
        ),
        ("oai-petstore-separate/spec/swagger.yaml", String::new()),
        ("gitea.json", basic("BasicAuth") + "\ninclude = 'tag:issue'"),
        // Prism does not read a repeated field of a form as a list, which is how Twilio takes one.
        (
            "twilio-api-v2010.yaml",
            basic("accountSid_authToken")
                + "\nexclude = ['Create{Call,CallRecording,Message,Participant}', 'UpdateConnectApp']",
        ),
    ];
    let accepted: usize = descriptions
        .iter()
        .map(|(file, settings)| judge(&node, &corpus.join(file), settings))
        .sum();
    assert!(accepted > 800, "{accepted}");
}
