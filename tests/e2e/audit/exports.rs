//! Signed exports, verified away from the gateway.

use aws_lc_rs::signature::Ed25519KeyPair;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;

/// Five refused calls, of which the first has been pruned, and the event of that.
fn pruned() -> Deployment {
    let d = Deployment::new();
    d.configure(SIGNING);
    make_key(&d);
    refuse(&d, &["old"]);
    let arguments = "{ \"to\":\n\"Zoë 日本 😀\", \"amount\": 9007199254740993 }";
    for tool in ["pay", "other", "pay", "pay"] {
        d.run(&["call", tool, "--args", arguments]);
    }
    prune_before(&d, &stream(&d, &[])[1]);
    d
}

fn export(d: &Deployment, options: &[&str]) -> Vec<String> {
    let output = d.run(&[&["ledger", "export", "--signed"], options].concat()).exits(0);
    output.stdout.lines().map(str::to_owned).collect()
}

/// Verifies in a folder that has only the export and the public key.
fn verify(d: &Deployment, export: impl AsRef<[u8]>, options: &[&str]) -> Output {
    let auditor = Deployment::new();
    std::fs::remove_file(auditor.path("gateway.toml")).unwrap();
    auditor.write("export", export);
    auditor.write("key", d.read("ledger.pub").replace('\n', "\r\n"));
    auditor.run(&[&["ledger", "verify", "--export", "export", "--key", "key"], options].concat())
}

/// The problems of the export that has these lines, with no ids in them.
fn problems(d: &Deployment, lines: &[&String]) -> Vec<String> {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let report = verify(d, text, &["--json"]).exits(1).json();
    let id = regex::Regex::new(r" \(\w{26}\)").unwrap();
    let without_ids = |problem: &Value| id.replace_all(problem.as_str().unwrap(), "").into_owned();
    report["problems"].as_array().unwrap().iter().map(without_ids).collect()
}

#[test]
fn it_verifies_by_itself_after_a_prune_and_whatever_a_tool_made_of_its_bytes() {
    let d = pruned();
    let lines = export(&d, &[]);
    let text = lines.join("\n");
    let head = d.run(&["ledger", "head", "--signed"]).exits(0).stdout;
    let report = verify(&d, &text, &["--head", &head]).exits(0).stdout;
    for part in ["intact: 5 entries", "It begins after the head 1:", "It holds 1 of the given"] {
        assert_contains(&report, part);
    }
    let windows = format!("\u{feff}{}\r\n\r\n", lines.join("\r\n"));
    verify(&d, Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes)), &[]).exits(0);
    let rewritten = |line: &String| serde_json::from_str::<Value>(line).unwrap().to_string();
    for variant in
        [windows, lines.join("\r"), Vec::from_iter(lines.iter().map(rewritten)).join("\n")]
    {
        verify(&d, variant, &[]).exits(0);
    }

    let later = export(&d, &["--after", cursor(&stream(&d, &[])[2])]).join("\n");
    assert_contains(&verify(&d, later, &[]).exits(0).stdout, "intact: 2 entries");
    let stranger = Deployment::new();
    stranger.configure(SIGNING);
    make_key(&stranger);
    assert_contains(&verify(&stranger, &text, &[]).exits(1).stdout, "it is the wrong key");
    verify(&d, "", &[]).exits(1);
}

#[test]
fn it_names_each_entry_that_was_edited_removed_moved_added_or_cut_off() {
    let d = pruned();
    let lines = export(&d, &[]);
    let [start, e2, e3, e4, e5, e6, end] = &lines[..] else { panic!("{lines:?}") };
    let foreign = &export(&d, &[])[2];
    let cheaper = &e3.replacen("9007199254740993", "9007199254740992", 1);
    let ambiguous = &e3.replacen(r#""tool":"#, r#""tool":"harmless","tool":"#, 1);
    let shorter = &end.replace(r#""entries":5"#, r#""entries":4"#);
    let no_start = "the export's first line is missing, so its start was cut off";
    let no_end = "the export's last line is missing, so its end was cut off";
    let cases: [(&[&String], &[&str]); 9] = [
        (&[start, e2, cheaper, e4, e5, e6, end], &["entry 3, on line 3, was edited"]),
        (&[start, e2, e5, e6, end], &["entries 3 to 4 are missing"]),
        (
            &[start, e2, e4, e3, e5, e6, end],
            &["entry 3, on line 4, was moved, or entry 4 was, which now comes before it"],
        ),
        (&[start, e2, cheaper, e3, e4, e5, e6, end], &["entry 3, on line 3, was added"]),
        (
            &[start, e2, e3, e3, e4, e5, e6, end, foreign],
            &["entry 3, on line 4, was added", "entry 3, on line 9, was added"],
        ),
        (&[e3, e4, e5, e6, end], &[no_start, "entry 2 is missing"]),
        (&[start, e2, e3, e4], &["entries 5 to 6 are missing", no_end]),
        (
            &[start, e2, e3, e4, e5, shorter],
            &["the export's last line, on line 6, was edited", "entry 6 is missing"],
        ),
        (
            &[start, e2, ambiguous, e4, e5, e6, end],
            &[
                "line 3 is no part of the export: it was added, damaged or cut short",
                "entry 3 is missing",
            ],
        ),
    ];
    for (lines, expected) in cases {
        assert_eq!(problems(&d, lines), expected);
    }

    let filtered = export(&d, &["--tool", "pay"]);
    let report = verify(&d, filtered.join("\n"), &[]).exits(0).stdout;
    assert_contains(&report, r#"only the entries that match {"tool":"pay"}"#);
    let [start, e2, e4, e5, end] = &filtered[..] else { panic!("{filtered:?}") };
    assert_eq!(problems(&d, &[start, e2, e5, end]), ["entry 4 is missing"]);
    assert_eq!(problems(&d, &[start, e2, e4, end]), ["entry 5 is missing"]);
}

#[test]
fn not_even_the_holder_of_the_key_can_show_other_than_what_the_chain_has() {
    let d = pruned();
    let der = STANDARD.decode(d.read("ledger.pem").lines().nth(1).unwrap()).unwrap();
    let key = Ed25519KeyPair::from_pkcs8(&der).unwrap();
    let lines = export(&d, &[]);
    // The first changes only what is read, and the second what is hashed too.
    for times in [1, 2] {
        let mut forged: Value =
            serde_json::from_str(&lines[2].replacen("other", "pay", times)).unwrap();
        forged.as_object_mut().unwrap().remove("signature");
        forged["signature"] = STANDARD.encode(key.sign(forged.to_string().as_bytes())).into();
        let forged = forged.to_string();
        let mut all = Vec::from_iter(&lines);
        all[2] = &forged;
        let expected = "entry 3 is signed, but is not what the ledger's chain of hashes has";
        assert_eq!(problems(&d, &all), [expected]);
    }

    d.database().execute("UPDATE entries SET principal = 'ann' WHERE seq = 4", []).unwrap();
    for filter in [&[][..], &["--tool", "pay"]] {
        let output = d.run(&[&["ledger", "export", "--signed", "-o", "export"], filter].concat());
        assert_contains(&output.exits(1).stderr, "has been altered: entry 4");
        assert!(!d.path("export").exists());
    }
}
