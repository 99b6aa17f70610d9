//! What agents have done: `ledger runs`, `report`, and finding calls again.

use crate::approvers::staff;
use crate::support::*;

const POLICY: &str = "
    [[rule]]
    id = 'no-dotenv'
    when = 'has(args.path) && args.path == \".env\"'
    action = 'deny'
    reason = 'It holds credentials.'
    [[rule]]
    id = 'payments'
    tools = ['crm__write']
    when = 'has(args.amount)'
    action = 'ask'
";

/// The run `edit` changes files, and the run `sell` changes records.
fn busy_day() -> (Deployment, Gateway) {
    let d = crate::undo::deployment(&[("kept.md", "one\n"), ("gone.md", "x")]);
    d.upstream("crm", TRUSTED);
    d.upstream("idle", TRUSTED);
    d.policy(POLICY);
    let gateway = d.serve();
    let edit = gateway.modern().in_run("edit");
    for (path, content) in
        [("new.md", "a"), ("new.md", "b"), ("kept.md", "two\n"), ("kept.md", "one\n")]
    {
        edit.call("fs__write", json!({ "path": path, "content": content }));
    }
    edit.call("fs__remove", json!({ "paths": ["gone.md"] }));
    edit.call("fs__write", json!({ "path": ".env", "content": "" }));
    let sell = gateway.modern().in_run("sell");
    sell.call("crm__write", json!({ "customer": 7 }));
    sell.call("crm__write", json!({ "amount": 9 }));
    d.rule_on_request("approve", &["--by", "ann"]);
    sell.call("crm__write", json!({ "amount": 9 }));
    sell.call("crm__write", json!({ "amount": 10 }));
    sell.call("crm__write", json!({ "is_error": "Customer 8 is\nlocked by Bob" }));
    d.ledger_of(11);
    (d, gateway)
}

#[test]
fn a_report_says_what_was_changed_asked_refused_and_never_used() {
    let (d, _gateway) = busy_day();
    let report = d.run(&["report", "--since", "yesterday", "--json"]).exits(0).json();
    let list = |key: &str, field| each(report[key].as_array().unwrap(), field);
    assert_eq!([&report["calls"], &report["runs"], &report["left_out"]], [11, 2, 0]);
    assert_eq!(list("files", "change"), ["removed", "put back", "created"]);
    assert_eq!(list("files", "calls"), [1, 2, 2]);
    assert_eq!(list("changes", "tool"), ["crm__write"]);
    let changed = each(report["changes"][0]["latest"].as_array().unwrap(), "gist");
    assert_eq!(changed, ["customer=7", "amount=9"]);
    assert_eq!(list("asked", "answer"), ["approved", "unanswered"]);
    assert_eq!(list("refused", "rule"), ["no-dotenv"]);
    assert_eq!(list("failed", "code"), ["tool_error"]);

    let costs = d.tools()["namespaces"].take();
    let idle = report["namespaces"].as_array().unwrap().iter().find(|it| it["name"] == "idle");
    let idle = idle.unwrap();
    assert_eq!([&idle["calls"], &idle["unused_tokens"]], [&json!(0), &costs[2]["tokens"]]);
    let text = d.run(&["report", "--since", "yesterday"]).exits(0).stdout;
    for line in [
        "11 calls in 2 runs since ",
        "crm__write: approved by operator:ann; rule payments",
        "fs__write: 1 call; policy_denied; rule no-dotenv: It holds credentials.",
        "idle: the whole server, 2 tools, ",
        "crm: 1 of 2 tools, ",
    ] {
        assert_contains(&text, line);
    }
}

#[test]
fn runs_are_listed_with_what_they_did() {
    let (d, _gateway) = busy_day();
    let runs = d.run(&["ledger", "runs", "--json"]).exits(0).json_lines();
    assert_eq!(each(&runs, "run"), ["edit", "sell"]);
    let summaries = ["changed gone.md, kept.md, new.md", "called crm__write ×2"];
    assert_eq!(each(&runs, "summary"), summaries);
    let counts = ["calls", "changes", "asked", "refused", "failed"].map(|key| each(&runs, key));
    assert_eq!(json!(counts), json!([[6, 5], [5, 2], [0, 2], [1, 0], [0, 1]]));
    let latest = d.run(&["ledger", "runs", "--limit", "1"]).exits(0).stdout;
    assert!(!latest.contains("edit") && latest.contains("There are older runs"), "{latest}");
    assert_contains(&Deployment::new().run(&["ledger", "runs"]).exits(0).stdout, "No runs match.");
}

#[test]
fn today_and_yesterday_begin_at_local_midnight() {
    let mut d = Deployment::new();
    for (zone, time_in_utc) in [("AAA-5:30", "T18:30:00Z"), ("BBB8", "T08:00:00Z")] {
        d.set_env("TZ", zone);
        let report = d.run(&["report", "--since", "Yesterday", "--until", "today", "--json"]);
        let report = report.exits(0).json();
        let [since, until] = ["since", "until"].map(|key| report[key].as_str().unwrap());
        assert!(since.ends_with(time_in_utc) && until.ends_with(time_in_utc), "{report}");
        let midnight = chrono::DateTime::parse_from_rfc3339(until).unwrap();
        let age = std::time::SystemTime::from(midnight).elapsed().unwrap();
        assert!(since < until && age.as_secs() < 86_400 + 60, "{report}");
    }
}

fn calls_are_found_by_a_part_of_a_name_an_error_or_a_pasted_id(d: &Deployment) {
    d.offering("a", TRUSTED, &["getUser", "getUserRepos", "drop"]);
    let gateway = d.serve();
    let client = gateway.modern().in_run("0b7e6a52-93f1-4c0e-8d55-2f1c9a7d4e10");
    client.call("a__getUser", json!({ "login": "ann lee", "bio": "line\n".repeat(50) }));
    client.call("a__getUserRepos", json!({}));
    client.call("a__drop", json!({ "is_error": "Table is\nLOCKED by a Übersetzer" }));
    let id = d.ledger_of(3)[2]["id"].as_str().unwrap().to_owned();
    let token = d.run(&["console", "--json"]).exits(0).json()["url"].take();
    let token = gateway.admin(
        token.as_str().unwrap().rsplit('=').next().unwrap(),
        "POST /api/sessions",
        "",
    );
    let token = token.json()["token"].as_str().unwrap().to_owned();

    for (option, text, expected) in [
        ("tool", "user", &["a__getUser", "a__getUserRepos"][..]),
        ("tool", "a__getUser", &["a__getUser"]),
        ("tool", "a__getUserR", &["a__getUserRepos"]),
        ("error", "is locked by a übersetzer", &["a__drop"]),
        ("error", "MCP error: Table is LOCKED by a Übersetzer (retrying)", &["a__drop"]),
        ("error", "is unlocked", &[]),
    ] {
        let listed = d.run(&["ledger", "list", "--json", &format!("--{option}"), text]).exits(0);
        assert_eq!(each(&listed.json_lines(), "tool"), expected, "{text}");
        let query =
            url::form_urlencoded::Serializer::new(String::new()).append_pair(option, text).finish();
        let page = gateway.admin(&token, &format!("GET /api/calls?{query}"), "").json();
        assert_eq!(
            each(page["calls"].as_array().unwrap().iter().rev(), "tool"),
            expected,
            "{text}"
        );
    }
    assert_contains(&d.run(&["ledger", "list"]).stdout, r#"login="ann lee" bio=(50 lines)"#);

    let pasted = format!("01ARZ3NDEKTSV4RRFFQ69G5FAV was fine.\nBut ({}) broke", id.to_lowercase());
    assert_contains(&d.run(&["trace", "show", &pasted]).exits(0).stdout, "a__drop");
    for (text, kind) in [
        (pasted.as_str(), "call"),
        (&format!(r#"{{"log":"failed\n{id}"}}"#), "call"),
        ("Resume with --resume 0b7e6a52-93f1-4c0e-8d55-2f1c9a7d4e10.", "run"),
        ("repos", "tool"),
        ("table is locked", "error"),
    ] {
        let found = gateway.admin(&token, "POST /api/find", &json!({ "text": text }).to_string());
        assert_eq!(found.json()["kind"], kind, "{text}");
    }
}

#[test]
fn calls_are_found_again_on_sqlite() {
    calls_are_found_by_a_part_of_a_name_an_error_or_a_pasted_id(&Deployment::new());
}

#[test]
fn calls_are_found_again_on_postgresql() {
    let Some(postgres) = Postgres::new() else { return };
    let d = Deployment::sharing(&postgres.url(), None);
    calls_are_found_by_a_part_of_a_name_an_error_or_a_pasted_id(&d);
}

#[test]
fn a_calls_diff_and_result_are_redacted_and_only_for_those_who_may_read_them() {
    let before = "name = demo\nowner = ann@example.com\nmode = old\n";
    let d = crate::undo::deployment(&[("app.cfg", before)]);
    staff(&d, "capture = 'full'\nadmin.teams = ['support', 'sales']\nadmin.all_teams = ['audit']");
    d.policy("[[redact]]\nid = 'mail'\npatterns = ['\\w+@example\\.com']");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    let client = gateway.modern().with_key("helpdesk-key").in_run("job");
    client.call("fs__write", json!({ "path": "app.cfg", "content": "name = demo\n" }));
    client.call("a__read", json!({ "greeting": "hello" }));
    let ids = each(&d.ledger_of(2), "id");
    let get = |name: &str, path: &str| {
        gateway.admin(&format!("{name}-admin"), &format!("GET /api/{path}"), "")
    };
    let contents =
        |name, index: usize| get(name, &format!("calls/{}/contents", ids[index].as_str().unwrap()));

    let diff = contents("sue", 0).json()["diffs"][0]["diff"].take();
    assert_contains(diff.as_str().unwrap(), "-owner = [redacted-by-toolgate]\n-mode = old\n");
    assert!(!contents("vic", 0).text().contains("mode = old"));
    assert_contains(contents("sue", 1).json()["result"].as_str().unwrap(), "hello");
    assert_eq!(contents("vic", 1).json()["result"], Value::Null);

    let _running = client.start_call(
        "a__read",
        json!({ "wait": "never", "token": "sk-live-4eC39HqLyjWDarjtT1zdp7dc" }),
    );
    let ongoing = |name| get(name, "calls?run=job").json()["ongoing"].take();
    let running = eventually("it is listed", || ongoing("sue").get(0).cloned());
    let gist = running["gist"].as_str().unwrap();
    assert!(gist.contains("wait=never") && !gist.contains("4eC39"), "{gist}");
    // Sal is in another team.
    assert_eq!(contents("sal", 0).status, 404);
    assert_eq!(ongoing("sal"), json!([]));
    assert_eq!(get("sal", "runs?since=1h").json()["runs"], json!([]));
    assert_eq!(
        [get("sal", "report?since=1h"), get("sue", "report?since=1h")]
            .map(|it| it.json()["calls"].take()),
        [0, 3]
    );
    let found =
        gateway.admin("sal-admin", "POST /api/find", &json!({ "text": ids[0] }).to_string());
    assert_eq!(found.json()["kind"], "error");
}

#[test]
fn calls_that_wait_and_rulings_that_no_call_has_met_are_counted_too() {
    let d = Deployment::new();
    d.configure("approvals.wait = '50s'");
    d.upstream("crm", TRUSTED);
    d.policy(&format!("{POLICY}max_grant = 'run'"));
    let gateway = d.serve();
    let hold = |run: &str, amount: usize| {
        let held =
            gateway.modern().in_run(run).start_call("crm__write", json!({ "amount": amount }));
        until("it waits", || {
            d.requests()
                .iter()
                .any(|it| it["arguments"]["amount"] == amount && it["waiting_calls"] == 1)
        });
        held
    };
    drop(hold("gone", 1));
    d.ledger_of(1);
    d.rule_on_request("reject", &[]);
    let _granted = [hold("granted", 2), hold("granted", 3)];
    d.rule_on_request("approve", &["--for", "run"]);
    until("both have run", || {
        each(&d.ledger(), "state") == ["cancelled", "succeeded", "succeeded"]
    });
    let _held = hold("held", 4);

    let report = d.run(&["report", "--since", "1h", "--json"]).exits(0).json();
    let answers = each(report["asked"].as_array().unwrap(), "answer");
    assert_eq!(answers, ["rejected", "approved", "approved", "waiting"]);
    let runs = d.run(&["ledger", "runs", "--json"]).exits(0).json_lines();
    let counts = ["run", "asked", "waiting"].map(|key| each(&runs, key));
    assert_eq!(json!(counts), json!([["gone", "granted", "held"], [1, 2, 1], [0, 0, 1]]));
    let of_run = d.run(&["report", "--run", "held", "--json"]).exits(0).json();
    assert_eq!(each(of_run["namespaces"][0]["unused"].as_array().unwrap(), "name"), ["crm__read"]);
    assert_contains(
        &d.run(&["report", "--run", "nope"]).exits(1).stderr,
        "no call of the run nope",
    );
}
