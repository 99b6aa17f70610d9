//! Redaction of what a client's own tools return.

use super::session::*;
use crate::support::*;

const KEY: &str = "ghp_0123456789abcdefghijABCDEFGHIJ012345";
const STAND_IN: &str = "[redacted-by-toolgate]";

#[test]
fn a_key_is_taken_out_of_a_result_in_the_clients_own_form() {
    let d = project();
    let session = d.session("s1");
    let command = session.bash("git remote -v").passes();
    let answer = session.after(&command, printed(&format!("https://{KEY}@github.com/a/b")));
    let output = &answer["hookSpecificOutput"];
    assert_eq!(output["updatedToolOutput"], printed(&format!("https://{STAND_IN}@github.com/a/b")));
    assert_contains(output["additionalContext"].as_str().unwrap(), "Never write it back");

    let read = session.before("Read", json!({ "file_path": d.path("ci.sh") })).passes();
    let answer = session.after(&read, file_read(&format!("TOKEN={KEY}")));
    let expected = file_read(&format!("TOKEN={STAND_IN}"));
    assert_eq!(answer["hookSpecificOutput"]["updatedToolOutput"], expected);
    assert_eq!(each(&d.ledger(), "redacted"), vec![json!({ "credentials": 1 }); 2]);
}

#[test]
fn a_search_through_a_folder_does_not_show_the_values_in_its_dotenv_file() {
    let d = project();
    let session = d.session("s1");
    let search = session.bash("grep -rn DB_PASSWORD .").passes();
    let lines = |value: &str| {
        printed(&format!(
            "./.env:2:DB_PASSWORD={value}\napp/.env.local:DB_PASSWORD=\"{value}\"\n\
             ./.env.example:2:DB_PASSWORD=changeme\n./ci.env:1:DB_PASSWORD=test\n"
        ))
    };
    let answer = session.after(&search, lines("hunter2"));
    assert_eq!(answer["hookSpecificOutput"]["updatedToolOutput"], lines(STAND_IN));
}

#[test]
fn nor_does_a_search_that_leaves_out_the_files_names() {
    let d = project();
    let session = d.session("s1");
    let harmless = "PORT=3000\nAPI_KEY=$1\nTOKEN=<your token>\nKEYBOARD=dvorak-intl\n";
    let found = printed(&format!("DB_PASSWORD=hunter2hunter2\n{harmless}"));
    for command in ["grep -rh = .", "find . -type f | xargs cat"] {
        let answer = session.after(&session.bash(command).passes(), found.clone());
        let shown = &answer["hookSpecificOutput"]["updatedToolOutput"];
        assert_eq!(*shown, printed(&format!("{STAND_IN}\n{harmless}")));
    }
    assert!(!d.run(&["ledger", "export"]).exits(0).stdout.contains("hunter2"));
    session.works("Bash", json!({ "command": "cat .env.example" }), found);
    session.bash(&format!("grep -rnF '{STAND_IN}' .")).passes();
}

#[test]
fn an_output_that_cannot_be_replaced_is_recorded_as_such_and_without_its_key() {
    let d = project();
    let mut failure = d.session("s1").bash("./login.sh").passes().event;
    failure["hook_event_name"] = "PostToolUseFailure".into();
    failure["error"] = format!("Exit code 1\nbad token {KEY}").into();
    d.hook("claude-code", &failure).exits(0);
    let call = d.ledger().pop().unwrap();
    assert_eq!(call["unenforced"], json!(["redaction"]));
    assert!(!call.to_string().contains(KEY));
}

#[test]
fn a_stand_in_is_not_written_back() {
    let d = project();
    let session = d.session("s1");
    let path = d.path("ci.sh");
    for (tool, input) in [
        ("Write", json!({ "file_path": path, "content": format!("TOKEN={STAND_IN}") })),
        ("Edit", json!({ "file_path": path, "old_string": "a", "new_string": STAND_IN })),
        ("Bash", json!({ "command": format!("cat > ci.sh <<END\nTOKEN={STAND_IN}\nEND") })),
    ] {
        session.before(tool, input).gets("deny", "narrower edit");
    }
    session.before("Grep", json!({ "pattern": STAND_IN })).passes();
    session.before("Task", json!({ "prompt": format!("The token is {STAND_IN}.") })).passes();
}

#[test]
fn a_rule_that_would_redact_an_argument_refuses_the_call() {
    let d = project();
    d.policy("[[redact]]\nid = 'tickets'\nin = ['arguments']\npatterns = ['TICKET-[0-9]+']");
    d.session("s1").bash("echo TICKET-12").gets("deny", "rule tickets");
    assert!(!json!(d.ledger()).to_string().contains("TICKET-12"));
}
