//! Undo of what the reference filesystem server does.

use super::*;
use crate::support::peers::Node;

/// The server as `files`, on `folders`.
pub(super) fn serve_files(d: &Deployment, folders: &[&str], settings: &str) -> Option<()> {
    let node = Node::find()?;
    let mut command = vec![node.program.clone(), node.server("filesystem")];
    command.extend(folders.iter().map(|folder| d.path(folder)));
    d.namespace("files", format!("mcp.command = {command:?}\n{settings}"));
    Some(())
}

#[test]
fn all_that_its_tools_change_is_put_back() {
    let files =
        [("notes.md", "one\ntwo\n"), ("bin/run.sh", "echo\n"), ("caf\u{e9}.md", "composed")];
    let d = deployment(&files);
    set_mode(&d.path("work/bin/run.sh"), 0o755);
    // The server's working folder has a file of the same name, which it does not mean.
    d.write("notes.md", "beside the gateway");
    let Some(()) = serve_files(&d, &["work"], TRUSTED) else { return };
    let before = tree(&d.path("work"));
    let gateway = d.serve();
    let client = gateway.legacy().in_run("job");
    let edits = json!([{ "oldText": "two", "newText": "2" }]);
    for (tool, arguments) in [
        ("edit_file", json!({ "path": "notes.md", "edits": edits })),
        ("write_file", json!({ "path": d.path("work/bin/run.sh"), "content": "exit 1\n" })),
        ("write_file", json!({ "path": "cafe\u{301}.md", "content": "decomposed" })),
        ("create_directory", json!({ "path": "a/b/c" })),
        ("write_file", json!({ "path": "a/b/c/new.txt", "content": "" })),
        ("move_file", json!({ "source": "bin", "destination": "a/bin" })),
        ("move_file", json!({ "source": "notes.md", "destination": "a/b/notes.md" })),
    ] {
        assert_eq!(outcome(&client.call(&format!("files__{tool}"), arguments)), "ok");
    }
    let outside = json!({ "path": "../notes.md", "content": "" });
    assert_contains(text(&client.call("files__write_file", outside)), "Access denied");
    assert!(holding(&d, "beside the gateway").is_empty());

    let after = tree(&d.path("work"));
    let report = d.run(&["undo", "job", "--yes", "--json"]).exits(0).json();
    assert_eq!(tree(&d.path("work")), before);
    assert_eq!(report["cannot_undo"], json!([]));
    undo(&d, id(&report)).exits(0);
    assert_eq!(tree(&d.path("work")), after);
}

#[test]
fn a_relative_path_starts_from_the_clients_root_in_both_eras() {
    let d = deployment(&[("notes.md", "original")]);
    let settings = format!("{TRUSTED}\nmcp.follow_roots = true");
    let Some(()) = serve_files(&d, &[], &settings) else { return };
    let roots = json!({ "roots": [{ "uri": format!("file://{}", d.path("work").display()) }] });
    let write = |content: &str| {
        let arguments = json!({ "path": "notes.md", "content": content });
        json!({ "name": "files__write_file", "arguments": arguments })
    };

    let mut legacy = d.stdio();
    let capabilities = json!({ "roots": {} });
    let client = json!({ "name": "test", "version": "1" });
    let hello = json!({
        "protocolVersion": "2025-11-25",
        "capabilities": capabilities,
        "clientInfo": client,
    });
    legacy.request("initialize", hello);
    legacy.send(2, "tools/call", write("legacy"));
    loop {
        let message = legacy.next();
        if message["method"] == "roots/list" {
            legacy.write(
                json!({ "jsonrpc": "2.0", "id": message["id"], "result": roots }).to_string(),
            );
        } else if message.get("method").is_none() {
            break;
        }
    }
    assert_eq!(d.read("work/notes.md"), "legacy");
    undo(&d, id(&d.ledger()[0])).exits(0);
    assert_eq!(d.read("work/notes.md"), "original");

    let gateway = d.serve();
    let modern = gateway.modern().declaring(capabilities).in_run("job");
    let mut params = write("modern");
    loop {
        let result = modern.request("tools/call", params.clone())["result"].take();
        let Some(questions) = result["inputRequests"].as_object() else { break };
        params["requestState"] = result["requestState"].clone();
        params["inputResponses"] = questions.keys().map(|key| (key, roots.clone())).collect();
    }
    assert_eq!(d.read("work/notes.md"), "modern");
    undo(&d, "job").exits(0);
    assert_eq!(d.read("work/notes.md"), "original");
}
