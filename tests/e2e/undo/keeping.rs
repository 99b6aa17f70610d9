//! What is kept of the files that a call names, and what the ledger says of them.

use super::*;

#[test]
fn the_ledger_has_the_hashes_and_only_the_owner_has_the_content() {
    let d = deployment(&[("a", "earlier words")]);
    let entry = write(&d, "a", "later");
    let file = &entry["files"][0];
    assert_eq!(entry["files"].as_array().unwrap().len(), 1);
    assert_eq!(file["path"], json!(d.path("work/a")));
    assert_eq!(file["before"]["hash"], hash("earlier words"));
    assert_eq!(file["after"]["hash"], hash("later"));
    let copies = holding(&d, "earlier words");
    assert_eq!(copies, [d.path(".toolgate/undo").join(&hash("earlier words")[7..])]);
    assert_eq!([mode(&copies[0]), mode(copies[0].parent().unwrap())], [0o600, 0o700]);

    let changed = format!("changed {}", d.path("work/a").display());
    for command in
        [["trace", "show", id(&entry)], ["trace", "show", "job"], ["ledger", "changes", "job"]]
    {
        assert_contains(&d.run(&command).exits(0).stdout, &changed);
    }
}

#[test]
fn a_call_that_fails_is_undone_too() {
    let d = deployment(&[("a", "1")]);
    let arguments = r#"{"path": "a", "content": "half"}"#;
    d.run(&["call", "fs__write_and_fail", "--run", "job", "--args", arguments]).exits(1);
    assert_eq!(d.read("work/a"), "half");
    undo(&d, "job").exits(0);
    assert_eq!(d.read("work/a"), "1");
}

#[test]
fn naming_a_file_leaves_no_trace_of_it_and_never_blocks() {
    let d = deployment(&[("private", "not for the caller")]);
    d.upstream("a", TRUSTED);
    let made = std::process::Command::new("mkfifo").arg(d.path("work/pipe")).status();
    assert!(made.unwrap().success());
    std::os::unix::fs::symlink("loop", d.path("work/loop")).unwrap();
    let long = "x".repeat(300);
    let paths = ["work/private", "work/pipe", "work/loop", "work", "work/private/below", &long];
    let entry = call(&d, "a__write", json!({ "paths": paths, "file": ".toolgate/ledger.db" }));
    assert_eq!((entry.get("files"), &entry["state"]), (None, &json!("succeeded")));
    assert_eq!(holding(&d, "not for the caller"), [""; 0].map(PathBuf::from));
}

#[test]
fn reads_remote_calls_and_refused_calls_keep_nothing() {
    let d = deployment(&[("a", "1")]);
    d.upstream("local", TRUSTED);
    let _remote = d.scripted("remote", Transport::Http, TRUSTED, json!({}));
    let arguments = json!({ "path": d.path("work/a") });
    call(&d, "local__read", arguments.clone());
    call(&d, "remote__write", arguments.clone());
    d.policy("[[rule]]\nid = 'no'\ntools = ['local__write']\naction = 'ask'");
    assert_eq!(outcome(&d.call("local__write", arguments)), "approval_required");
    assert!(!d.path(".toolgate/undo").exists() && !d.path(".toolgate/undo.id").exists());
}

#[test]
fn a_call_that_the_store_turns_away_leaves_no_copy() {
    let d = deployment(&[("a", "first"), ("b", "second words")]);
    d.policy("[[limit]]\nid = 'one'\ntools = ['fs__write']\nrate = '1/h'");
    write(&d, "a", "2");
    let refused = d.call("fs__write", json!({ "path": "b", "content": "2" }));
    assert_eq!(outcome(&refused), "rate_limited");
    assert_eq!(d.ledger()[1].get("files"), None);
    assert!(holding(&d, "second words").is_empty());
}

#[test]
fn paths_are_found_at_any_depth_and_in_any_spelling() {
    let names =
        ["nested", "uri file", "home", "sub/joined", "mapped.txt", "odd.md", "mentioned.md"];
    let mut d = deployment(&names.map(|name| (name, "1")));
    d.set_env("HOME", d.path("work").to_str().unwrap());
    let upstream = d.upstream("a", &format!("{TRUSTED}\nmcp.cwd = '../work'"));
    let gateway = d.serve();
    let arguments = json!({
        "wait": "go",
        "changes": [{ "target": { "filePath": "sub/../nested" } }],
        "uri": format!("file://{}/uri%20file", d.path("work").display()),
        "output_path": "~/home",
        "directory": "sub",
        "filename": "joined",
        "files": { "mapped.txt": "2" },
        "whatever": "odd.md",
        "message": "mentioned.md",
    });
    let pending = gateway.modern().in_run("job").start_call("a__write", arguments);
    upstream.wait_for_calls(1);
    names.iter().for_each(|name| d.write(&format!("work/{name}"), "2"));
    upstream.release("go");
    pending.response().json();
    undo(&d, "job").exits(0);
    let contents = names.map(|name| d.read(&format!("work/{name}")));
    assert_eq!(contents, ["1", "1", "1", "1", "1", "1", "2"]);
}

#[test]
fn the_oldest_contents_leave_the_quota_first() {
    let names = ["a", "b", "c", "d"];
    let d = deployment(&[("huge", &"h".repeat(60_000))]);
    d.configure("undo.quota = '50KB'");
    for name in names {
        d.write(&format!("work/{name}"), name.repeat(20_000));
        write(&d, name, "new");
    }
    let huge = write(&d, "huge", "new");
    assert_eq!(huge["files"][0]["not_kept"], "it is larger than the `quota` of `[undo]`");
    let kept: usize = tree(&d.path(".toolgate/undo")).values().map(|(_, text)| text.len()).sum();
    assert!(kept <= 50_000);
    assert_contains(&undo(&d, "job").exits(1).stdout, "has left the quota");
    assert_eq!(names.map(|name| d.read(&format!("work/{name}")).len()), [3, 3, 20_000, 20_000]);
}

#[test]
fn a_file_goes_back_as_far_as_its_contents_are_still_kept() {
    let d = deployment(&[("a", "first words")]);
    write(&d, "a", "second");
    let oldest = holding(&d, "first words").remove(0);
    let two_days_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(2 * 86_400);
    fs::File::open(&oldest).unwrap().set_modified(two_days_ago).unwrap();
    // Without this file, the next call looks through all that is kept.
    fs::remove_file(d.path(".toolgate/undo/usage")).unwrap();
    d.configure("undo.lifetime = '1d'");
    write(&d, "a", "third");
    assert!(!oldest.exists());
    assert_contains(&undo(&d, "job").exits(1).stdout, "has expired");
    assert_eq!(d.read("work/a"), "second");
}

#[test]
fn a_copy_that_cannot_be_written_does_not_stop_the_call() {
    let d = deployment(&[("a", "1")]);
    write(&d, "other", "1");
    d.write(".toolgate/undo", "in the way");
    let entry = write(&d, "a", "2");
    assert_contains(entry["files"][0]["not_kept"].as_str().unwrap(), "its copy cannot be written");
    assert_contains(&undo(&d, id(&entry)).exits(1).stdout, "it was not kept");
    assert_eq!(d.read("work/a"), "2");
}

#[test]
fn nothing_is_kept_where_nothing_is_to_be_and_no_credential_is_recorded() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    for (settings, name, reason) in [
        ("capture = 'none'", "telling-name", "`capture` is `none`"),
        ("undo.enabled = false", "a", "`[undo]` is not enabled"),
        ("", &token, "a path holds a credential"),
    ] {
        let d = deployment(&[(name, "earlier words")]);
        d.configure(settings);
        assert_eq!(write(&d, name, "later")["files_omitted"], reason);
        for text in ["earlier words", "telling-name", &token] {
            assert!(holding(&d, text).is_empty(), "{text}");
        }
        assert_contains(&undo(&d, "job").exits(1).stdout, reason);
    }
}

#[test]
fn processes_that_keep_the_same_content_at_once_all_get_it_back() {
    let names = Vec::from_iter((0..8).map(|n| format!("file-{n}")));
    let d = deployment(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "same"))));
    d.tools();
    std::thread::scope(|scope| {
        for (index, name) in names.iter().enumerate() {
            // Every other call leaves its file as it is, and so discards its copy.
            let d = &d;
            scope.spawn(move || write(d, name, ["same", "other"][index % 2]));
        }
    });
    undo(&d, "job").exits(0);
    assert!(names.iter().all(|name| d.read(&format!("work/{name}")) == "same"));
}
