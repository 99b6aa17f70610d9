//! What `toolgate undo` puts back, and what it leaves.

use std::io::{Read, Write};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use super::*;

#[test]
fn a_run_is_undone_whole_and_so_is_the_undo() {
    let files = [("a.txt", "one"), ("old/run.sh", "#!/bin/sh"), ("old/deep/b", "b"), ("gone", "g")];
    let d = deployment(&files);
    let work = d.path("work");
    set_mode(&work.join("old/run.sh"), 0o750);
    set_mode(&work.join("old/deep"), 0o700);
    fs::write(work.join("old/image"), [0, 159, 146, 150]).unwrap();
    symlink("deep/b", work.join("old/link")).unwrap();
    let before = tree(&work);

    write(&d, "a.txt", "two");
    write(&d, "a.txt", "three");
    write(&d, "made/for/it.txt", "new");
    call(&d, "fs__make_executable", json!({ "file": "a.txt" }));
    call(&d, "fs__move", json!({ "from": "old", "to": "new" }));
    write(&d, "new/deep/b", "edited after the move");
    call(&d, "fs__remove", json!({ "paths": ["gone", "new/deep"] }));
    // A file takes the place of a folder, and a folder that of a file.
    write(&d, "old", "a file now");
    write(&d, "gone/inside", "a folder now");
    let after = tree(&work);

    let output = undo(&d, "job").exits(0).stdout;
    assert_eq!(tree(&work), before, "{output}");
    let first = d.ledger().pop().unwrap();
    assert_contains(&output, &format!("To undo this: toolgate undo {}", id(&first)));
    assert_eq!((&first["tool"], &first["undoes"]), (&json!("toolgate__undo"), &json!("job")));
    assert_eq!(first["state"], "succeeded");

    let again = undo(&d, "job").exits(0).stdout;
    assert_contains(&again, &format!("It is already undone, by {}.", id(&first)));
    assert_eq!(d.ledger().pop().unwrap(), first);

    undo(&d, &id(&first).to_lowercase()).exits(0);
    assert_eq!(tree(&work), after);
    undo(&d, "job").exits(0);
    assert_eq!(tree(&work), before);
    d.run(&["ledger", "verify"]).exits(0);
    d.run(&["policy", "replay"]).exits(0);
}

#[test]
fn one_call_is_undone_alone_unless_a_later_one_has_built_on_it() {
    let d = deployment(&[("a", "1"), ("b", "1")]);
    let first = write(&d, "a", "2");
    write(&d, "b", "2");
    let last = write(&d, "a", "3");
    assert_contains(&undo(&d, id(&first)).exits(1).stdout, "a: it has changed since");
    assert_eq!(d.read("work/a"), "3");
    undo(&d, id(&last)).exits(0);
    undo(&d, id(&first)).exits(0);
    assert_eq!([d.read("work/a"), d.read("work/b")], ["1", "2"]);

    // What someone writes again after an undo is theirs, though it is what the call wrote.
    d.write("work/a", "3");
    undo(&d, "job").exits(0);
    assert_eq!([d.read("work/a"), d.read("work/b")], ["3", "1"]);
}

#[test]
fn what_someone_else_has_changed_stays_and_the_rest_is_put_back() {
    let names = ["after", "between", "deleted", "linked", "plain", "sub/file", "made-private"];
    let d = deployment(&names.map(|name| (name, "original")));
    for name in names.iter().chain(&["created", "folder/created"]) {
        write(&d, name, "agent");
    }
    d.write("work/between", "user");
    write(&d, "between", "agent again");
    d.write("work/after", "user");
    d.write("work/created", "user");
    d.write("work/folder/own", "user");
    fs::remove_file(d.path("work/deleted")).unwrap();
    set_mode(&d.path("work/made-private"), 0o600);
    // Both links lead to a file with the very content that the call left.
    d.write("elsewhere/file", "agent");
    fs::remove_file(d.path("work/linked")).unwrap();
    symlink(d.path("elsewhere/file"), d.path("work/linked")).unwrap();
    fs::remove_dir_all(d.path("work/sub")).unwrap();
    symlink(d.path("elsewhere"), d.path("work/sub")).unwrap();

    let report = d.run(&["undo", "job", "--yes", "--json"]).exits(1).json();
    let left = report["left"].as_array().unwrap();
    let name = |file: &Value| file["path"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let names = Vec::from_iter(left.iter().map(name));
    assert_eq!(names, ["after", "between", "created", "deleted", "folder", "linked", "file"]);
    let earlier = left[0]["earlier_content"].as_str().unwrap();
    assert_eq!(fs::read_to_string(earlier).unwrap(), "original");
    for file in ["after", "between", "created", "folder/own"] {
        assert_eq!(d.read(&format!("work/{file}")), "user");
    }
    assert_eq!([d.read("work/plain"), d.read("work/made-private")], ["original"; 2]);
    assert_eq!(mode(&d.path("work/made-private")), 0o600);
    assert_eq!(d.read("elsewhere/file"), "agent");
    assert!(d.path("work/linked").is_symlink());
    assert!(!d.path("work/deleted").exists() && !d.path("work/folder/created").exists());
    assert_eq!(d.entry(id(&report))["state"], "failed");
}

#[test]
fn a_moved_file_stays_where_it_is_if_it_cannot_be_moved_back() {
    let d = deployment(&[("notes", "precious"), ("large", &"x".repeat(5000))]);
    d.configure("undo.max_file = '4KB'");
    (0..1001).for_each(|n| d.write(&format!("work/many/{n}"), ""));
    for name in ["notes", "large", "many"] {
        call(&d, "fs__move", json!({ "from": name, "to": format!("{name}-moved") }));
    }
    d.write("work/notes", "other notes");
    let before = tree(&d.path("work"));
    let output = undo(&d, "job").exits(1).stdout;
    assert_eq!(tree(&d.path("work")), before);
    assert_contains(&output, "notes-moved: it may have been moved from ");
    assert_contains(&output, "large: it was not kept, as it is larger than `max_file`");
    assert_contains(&output, "many: it was not kept, as the folder holds over 1000 entries");
}

#[test]
fn a_removed_file_comes_back_to_a_folder_that_is_gone_but_not_through_a_link() {
    let d = deployment(&[("gone/a", "a"), ("linked/b", "b")]);
    call(&d, "fs__remove", json!({ "paths": ["gone/a", "linked/b"] }));
    fs::remove_dir(d.path("work/gone")).unwrap();
    fs::rename(d.path("work/linked"), d.path("elsewhere")).unwrap();
    symlink(d.path("elsewhere"), d.path("work/linked")).unwrap();
    assert_contains(&undo(&d, "job").exits(1).stdout, "linked is no longer a folder");
    assert_eq!(d.read("work/gone/a"), "a");
    assert!(!d.path("elsewhere/b").exists());
}

#[test]
fn a_write_through_a_link_is_undone_in_the_file_that_it_reached() {
    let d = deployment(&[("real", "one")]);
    symlink("real", d.path("work/link")).unwrap();
    symlink("missing", d.path("work/dangling")).unwrap();
    let before = tree(&d.path("work"));
    write(&d, "link", "two");
    write(&d, "dangling", "new");
    call(&d, "fs__remove", json!({ "paths": ["link"] }));
    undo(&d, "job").exits(0);
    assert_eq!(tree(&d.path("work")), before);
}

#[test]
fn a_damaged_copy_is_never_written() {
    let d = deployment(&[("a", "the original")]);
    write(&d, "a", "two");
    fs::write(&holding(&d, "the original")[0], "tampered").unwrap();
    assert_contains(&undo(&d, "job").exits(1).stdout, "is damaged");
    assert_eq!(d.read("work/a"), "two");
}

/// Runs `undo job` at a terminal, and does `meanwhile` before it gives `answer`.
fn at_a_terminal(d: &Deployment, meanwhile: impl FnOnce(), answer: &str) -> String {
    let mut terminal = Command::new("python3");
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(toolgate_binary());
    terminal.args(["undo", "job"]).current_dir(d.root());
    let mut child = Process(terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut screen = child.0.stdout.take().unwrap();
    let mut shown = Vec::new();
    while !shown.ends_with(b"[y/N] ") {
        let mut byte = [0];
        screen.read_exact(&mut byte).unwrap();
        shown.extend(byte);
    }
    meanwhile();
    writeln!(child.0.stdin.as_mut().unwrap(), "{answer}").unwrap();
    screen.read_to_end(&mut shown).unwrap();
    String::from_utf8(shown).unwrap()
}

#[test]
fn nothing_changes_without_a_yes_nor_what_changed_while_it_asked() {
    let d = deployment(&[("a", "1"), ("b", "1")]);
    write(&d, "a", "2");
    write(&d, "b", "2");
    let unasked = d.run(&["undo", "job"]).exits(2);
    assert_contains(&unasked.stdout, &format!("restore   {}", d.path("work/a").display()));
    assert_contains(&unasked.stderr, "add --yes");
    let plan = d.run(&["undo", "job", "--json"]).exits(2).json();
    assert_eq!((&plan["id"], &plan["files"][0]["to"]["hash"]), (&Value::Null, &json!(hash("1"))));
    assert_contains(&at_a_terminal(&d, || {}, ""), "Nothing was changed.");
    assert_eq!([d.read("work/a"), d.read("work/b")], ["2", "2"]);
    assert_eq!(d.ledger().len(), 2);

    let shown = at_a_terminal(&d, || d.write("work/a", "user"), "y");
    assert_contains(&shown, "Put 1 path back, and left 1.");
    assert_eq!([d.read("work/a"), d.read("work/b")], ["user", "1"]);
    assert_contains(&undo(&d, "other").exits(1).stderr, "the ledger has no call or run other");
}

#[test]
fn it_says_what_it_cannot_undo_and_offers_compensations_without_making_them() {
    let d = deployment(&[("a", "1")]);
    let compensate =
        "tools.write.compensate = { tool = 'shop__write', args = { cancel = 'order' } }";
    let shop = d.scripted("shop", Transport::Http, &format!("{TRUSTED}\n{compensate}"), json!({}));
    write(&d, "a", "2");
    let order = call(&d, "shop__write", json!({ "order": 7 }));
    let output = undo(&d, "job").exits(0).stdout;
    assert_eq!(d.read("work/a"), "1");
    assert_contains(&output, "Cannot undo calls that changed no file on this machine");
    assert_contains(&output, &format!("{}  shop__write  {{\"order\":7}}", id(&order)));
    let offer = r#"toolgate call shop__write --args '{"cancel":7}' --run=job --compensates"#;
    assert_contains(&output, offer);
    assert_eq!(shop.calls().len(), 1);
    undo(&d, id(&order)).exits(1);

    d.run(&["call", "shop__write", "--run=job", "--compensates", id(&order)]).exits(0);
    let output = undo(&d, "job").exits(0).stdout;
    assert!(!output.contains("shop__write"), "{output}");
}

#[test]
fn a_replica_leaves_the_files_of_another_alone() {
    let Some(postgres) = Postgres::new() else { return };
    let mut d = deployment(&[("a", "1")]);
    d.store = format!("store.postgres = '{}'", postgres.url());
    d.configure("");
    write(&d, "a", "2");
    write(&d, "new", "2");
    let other = Deployment::sharing(&postgres.url(), None);
    assert_contains(&undo(&other, "job").exits(1).stdout, "files are on another machine");
    assert_eq!([d.read("work/a"), d.read("work/new")], ["2", "2"]);
    undo(&d, "job").exits(0);
    assert_eq!(d.read("work/a"), "1");
    assert_contains(&undo(&d, "job").exits(0).stdout, "already undone");
}
