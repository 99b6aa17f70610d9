//! A request to change a file shows as a diff, and shows nobody what they should not see.

use super::filesystem_server::serve_files;
use super::*;
use crate::keys::{add, key};
use crate::support::peers::{Node, chromium};

const TEXT: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";
const ASK_THE_USER: &str = "[[rule]]\nid = 'mine'\naction = 'ask'\napprover = 'user'\n";

/// A server `a` that works in `work/`, and whose every call needs approval.
fn asking(files: &[(&str, &str)]) -> Deployment {
    let d = deployment(files);
    d.upstream("a", "");
    let command = [scripted_binary().to_owned(), d.path("peers/a")];
    // The script's folder is in a variable, or it would be the folder that the server works on.
    d.write("start.sh", "exec \"$1\" \"$SCRIPT\"");
    let start = format!("['sh', '../start.sh', {:?}]", command[0]);
    d.namespace(
        "a",
        format!("[mcp]\ncommand = {start}\ncwd = '../work'\nenv.SCRIPT = {:?}", command[1]),
    );
    d.policy(ASK_THE_USER);
    d
}

#[track_caller]
fn request(d: &Deployment, client: &Client, tool: &str, arguments: Value) -> Value {
    assert_eq!(outcome(&client.call(tool, arguments)), "approval_required");
    d.requests().pop().unwrap()
}

/// The diff below the two lines that name the file.
#[track_caller]
fn hunks(request: &Value) -> &str {
    request["diff"].as_str().unwrap().splitn(3, '\n').nth(2).unwrap()
}

fn question(client: &Client, arguments: Value) -> String {
    let asked = client.call("a__write", arguments)["result"].take();
    asked["inputRequests"]["toolgate-approval"]["params"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn each_usual_shape_is_compared_with_the_file() {
    let d = asking(&[("a", TEXT), ("dos", "one\r\ntwo\r\n")]);
    let gateway = d.serve();
    let client = gateway.modern();
    let second = "@@ -1,5 +1,5 @@\n one\n-two\n+2\n three\n four\n five\n";
    for (arguments, expected) in [
        (json!({ "path": "a", "content": TEXT.replace("two", "2") }), second),
        (json!({ "path": "a", "edits": [{ "oldText": "two", "newText": "2" }] }), second),
        (json!({ "file_path": "a", "old_string": "two", "new_string": "2" }), second),
        (
            json!({ "path": "new", "content": "x" }),
            "@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n",
        ),
        (
            json!({ "path": "a", "content": "eight\n", "mode": "append" }),
            "@@ -5,3 +5,4 @@\n five\n six\n seven\n+eight\n",
        ),
        (
            json!({ "path": "dos", "old_str": "one\ntwo", "new_str": "one\n2" }),
            "@@ -1,2 +1,2 @@\n one\\r\n-two\\r\n+2\\r\n",
        ),
    ] {
        let request = request(&d, &client, "a__write", arguments.clone());
        assert_eq!((hunks(&request), &request["diff_notes"]), (expected, &json!([])));
        assert_eq!(request["arguments"], arguments);
    }
    let listed = d.run(&["approvals", "list"]).exits(0).stdout;
    let path = d.path("work/a");
    assert_contains(
        &listed,
        &format!("    +++ {}\n    @@ -1,5 +1,5 @@\n     one\n    -two\n    +2\n", path.display()),
    );
    assert_eq!(request(&d, &client, "a__write", json!({ "path": "a" })).get("diff"), None);

    d.write("work/a", "rewritten meanwhile");
    assert_contains(&d.requests()[0]["diff_notes"].to_string(), "has changed since");
}

#[test]
fn what_cannot_be_compared_is_shown_from_the_arguments_and_says_so() {
    let d = asking(&[("a", TEXT), ("binary", "\0"), ("large", &"x\n".repeat(600_000))]);
    let _remote = d.scripted("remote", Transport::Http, "", json!({}));
    let gateway = d.serve();
    let client = gateway.modern();
    let whole = "@@ the whole file @@\n+new\n";
    for (tool, arguments, expected) in [
        ("remote__write", json!({ "path": d.path("work/a"), "content": "new" }), whole),
        ("a__write", json!({ "path": "binary", "content": "new" }), whole),
        ("a__write", json!({ "path": "large", "content": "new" }), whole),
        (
            "a__write",
            json!({ "path": "a", "old": "absent", "new": "x" }),
            "@@ once @@\n-absent\n+x\n",
        ),
        ("a__write", json!({ "path": "a", "patch": "@@\n-two\n+2\n" }), "@@\n-two\n+2\n"),
        (
            "a__write",
            json!({ "path": "a", "content": "new", "start_line": 2 }),
            "@@ where the other arguments say @@\n+new\n",
        ),
    ] {
        let request = request(&d, &client, tool, arguments);
        assert_eq!(hunks(&request), expected);
        assert_contains(&request["diff_notes"].to_string(), "not compared with the file");
    }

    let content = "line\n".repeat(50_000);
    let request = request(&d, &client, "a__write", json!({ "path": "a", "content": content }));
    assert!(hunks(&request).len() < 70_000 && request["arguments"]["content"] == content);
    assert_contains(&request["diff_notes"].to_string(), "Lines that are not shown");
}

#[test]
fn no_file_is_shown_that_is_not_the_servers_to_work_on_nor_any_credential() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let settings = format!("name\nkey = {token}\nowner = EMP-1234\n");
    let d = asking(&[(".env", "CANARY"), (".ssh/config", "CANARY"), ("settings", &settings)]);
    d.policy(&format!("{ASK_THE_USER}[[redact]]\nid = 'staff'\npatterns = ['EMP-[0-9]+']"));
    d.write("outside", "CANARY");
    std::os::unix::fs::symlink("../outside", d.path("work/out")).unwrap();
    std::os::unix::fs::symlink(".env", d.path("work/harmless")).unwrap();
    let gateway = d.serve();
    let client = gateway.modern().eliciting();
    let outside = d.path("outside");
    let paths = [".env", ".ssh/config", "../outside", outside.to_str().unwrap(), "out", "harmless"];
    let mut shown = String::new();
    for path in paths.into_iter().chain(["settings"]) {
        shown += &question(&client, json!({ "path": path, "content": "\u{1b}[2J\r+forged\n" }));
    }
    shown += &d.run(&["approvals", "list"]).exits(0).stdout;
    for secret in ["CANARY", &token, "EMP-1234"] {
        assert!(!shown.contains(secret) && holding(&d, secret).is_empty(), "{secret} in {shown}");
    }
    assert_contains(&shown, "    -name\n");
    assert_contains(&shown, "Redacted text is not shown");
    assert_contains(&shown, "    +\\u{1b}[2J\\r+forged\n");
    assert!(!shown.contains(['\u{1b}', '\r']));
}

#[test]
fn the_files_text_reaches_only_those_who_may_rule() {
    let d = asking(&[("a", "earlier words\n")]);
    d.configure(ANN_AND_BOB);
    let [viewer, approver] = ["viewer", "approver"].map(|role| add(&d, &[role, "--role", role]));
    let gateway = d.serve();
    let arguments = json!({ "path": "a", "content": "new\n" });
    let ann = || gateway.modern().with_key("ann-key");
    let asked = question(&ann().eliciting(), arguments.clone());
    assert_contains(&asked, "Allow a__write? +1 -all in a\n+new\n");
    let list = |made| gateway.admin(key(made), "GET /api/approvals", "").text();
    for shown in [asked, ann().call("a__write", arguments).to_string(), list(&viewer)] {
        assert!(!shown.contains("earlier words"), "{shown}");
    }
    assert_contains(&list(&approver), r"-earlier words\n+new\n");
    assert_eq!(holding(&d, "earlier words").len(), 1);
}

#[test]
fn the_question_has_the_change_in_four_lines_and_hides_no_argument() {
    let d = asking(&[("a", TEXT)]);
    let gateway = d.serve();
    let client = gateway.modern().eliciting();
    let edits = json!([{ "oldText": "two\nthree", "newText": "2\n3" }]);
    assert_eq!(
        question(&client, json!({ "path": "a", "edits": edits })),
        format!(
            "Rule mine.\nAllow a__write? +2 -2 in a\n-two\n\
             +2 ⏎ -three ⏎ +3 ⏎ Arguments: path: \"a\", edits: {edits}"
        )
    );
    let path = format!("{}/a", "./".repeat(60));
    let asked = question(&client, json!({ "path": path, "edits": edits, "chmod": "777" }));
    let lines = Vec::from_iter(asked.lines());
    assert_eq!((lines.len(), lines[1].chars().count(), lines[2]), (4, 74, "chmod: \"777\""));
    assert!(lines[1].ends_with("/a") && lines[3].starts_with("-two ⏎ +2"), "{asked}");
}

#[test]
fn the_diff_is_what_the_filesystem_server_then_does() {
    let d = deployment(&[("notes.md", TEXT)]);
    d.write("notes.md", "beside the gateway");
    let Some(()) = serve_files(&d, &["work"], "trust = 'reviewed'") else { return };
    let gateway = d.serve();
    let client = gateway.legacy();
    let edits =
        json!([{ "oldText": "two", "newText": "2" }, { "oldText": "six\n", "newText": "" }]);
    let arguments = json!({ "path": "notes.md", "edits": edits });
    let request = request(&d, &client, "files__edit_file", arguments.clone());
    d.rule_on_request("approve", &[]);
    assert_contains(text(&client.call("files__edit_file", arguments)), hunks(&request));
    assert_contains(hunks(&request), "-six\n");
}

#[test]
fn the_console_shows_a_diff_and_a_calls_files_as_text() {
    let Some((node, browser)) = Node::find().zip(chromium()) else { return };
    let markup = "<img src=x onerror=alert(1)>";
    let d = asking(&[("a", TEXT)]);
    d.policy(&format!("{ASK_THE_USER}tools = ['a__*']"));
    let written = write(&d, markup, "new");
    let gateway = d.serve();
    request(&d, &gateway.modern(), "a__write", json!({ "path": "a", "old": "two", "new": markup }));
    let link = d.run(&["console", "--json"]).exits(0).json()["url"].take();
    let plan = json!({ "browser": browser, "link": link, "markup": markup, "call": written["id"] });
    node.run_script("console-files.ts", &d, &plan);
}
