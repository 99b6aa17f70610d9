//! The command line itself. Having a test here also makes `cargo test` build the binary that the
//! end-to-end tests run.

use std::process::Command;

#[test]
fn wrong_usage_exits_with_2_and_says_what_was_wrong() {
    let cases: [(&[&str], &str); 4] = [
        (&["toolz"], "a similar subcommand exists: 'tools'"),
        (&["call"], "<TOOL>"),
        (&["lock", "approve"], "<NAME>"),
        (&["ledger", "list", "--limit", "many"], "invalid value 'many'"),
    ];
    for (args, expected) in cases {
        let output = Command::new(env!("CARGO_BIN_EXE_toolgate")).args(args).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{args:?}");
        assert!(output.stdout.is_empty() && stderr.contains(expected), "{args:?}: {stderr}");
    }
}
