//! Decision points that speak OpenID AuthZEN.

use std::process::{Command, Stdio};

use super::*;

#[test]
fn cerbos_decides_by_the_manuals_policy() {
    let Some(program) = peers::cerbos() else { return };
    let d = Deployment::new();
    d.write("cerbos/tool.yaml", manual::example("checks", "cerbos/tool.yaml"));
    let address = format!("127.0.0.1:{}", unused_port());
    let mut server = Command::new(program);
    server.env_clear().env("CERBOS_NO_TELEMETRY", "1").current_dir(d.root()).args([
        "server",
        &format!("--set=server.httpListenAddr={address}"),
        &format!("--set=server.grpcListenAddr=127.0.0.1:{}", unused_port()),
        "--set=storage.driver=disk",
        "--set=storage.disk.directory=cerbos",
        "--set=telemetry.disabled=true",
    ]);
    let _server = Process(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let settings = manual::table(&manual::example("checks", "gateway.toml"), "checks.pdp");
    let settings = settings.replace("https://cerbos.example.com", &format!("http://{address}"));
    d.configure(&format!("{}{settings}", ANN_AND_BOB.replace("ops", "support")));
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let call = |key, tool, amount: u32| {
        outcome(&gateway.modern().with_key(key).call(tool, json!({ "amount": amount })))
    };

    until("Cerbos listens", || std::net::TcpStream::connect(&address).is_ok());
    until("Cerbos answers", || call("ann-key", "a__read", 501) != "check_unavailable");
    assert_eq!(call("ann-key", "a__write", 500), "ok");
    assert_eq!(call("ann-key", "a__write", 501), "policy_denied");
    assert_eq!(call("bob-key", "a__read", 1), "policy_denied");
    assert_eq!(sent(&upstream, "name"), ["read", "write"]);
}

#[test]
fn a_decisions_context_gives_reasons_obligations_and_further_verdicts() {
    let service = service(|question| question["resource"]["properties"]["arguments"].clone());
    let d = Deployment::new();
    let names = "protocol = 'authzen'\nsubject_type = 'identity'\naction_name = 'can_call'";
    d.configure(&check("pdp", &service, names));
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let reasons = json!({ "reason_admin": { "403": "C076" }, "reason_user": { "403": "Not you" } });
    for (decision, context, expected, words) in [
        (json!(true), json!({ "obligations": [], "other": 1 }), "ok", ""),
        (json!(false), reasons, "policy_denied", "check:pdp: Not you."),
        (json!(false), json!({ "toolgate": { "verdict": "pass" } }), "policy_denied", ""),
        (json!(true), json!({ "obligations": [{}] }), "policy_denied", "obligations"),
        (json!(true), json!({ "toolgate": { "verdict": "ask" } }), "approval_required", ""),
        (json!("true"), json!(null), "check_unavailable", "no `decision`"),
    ] {
        let answer = json!({ "decision": decision, "context": context });
        let response = gateway.modern().call("a__write", answer);
        assert_eq!(outcome(&response), expected);
        assert_contains(text(&response), words);
    }
    let last = service.last();
    assert_eq!(last.target, "/access/v1/evaluation");
    assert!(!last.header("x-request-id").is_empty());
    let subject = json!({ "type": "identity", "id": "local", "properties": { "groups": [] } });
    assert_eq!(question(&last)["subject"], subject);
    assert_eq!(question(&last)["action"], json!({ "name": "can_call" }));
}
