//! One stream of calls and events, and its cursors.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use super::*;

fn spawn(d: &Deployment, options: &[&str]) -> Process {
    let mut command = d.command(&[&["ledger", "stream"], options].concat());
    Process(command.stdout(Stdio::piped()).spawn().unwrap())
}

fn lines_of(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A write that ends uncertain and is resolved, a refusal, and a suspension.
fn eventful() -> Deployment {
    let d = Deployment::new();
    d.configure("[principals.local]\ngroups = ['ops']");
    d.upstream("a", TRUSTED);
    d.call("a__write", json!({ "exit": 1 }));
    let id = d.ledger()[0]["id"].take();
    d.run(&["ledger", "resolve", id.as_str().unwrap(), "--as", "failed"]).exits(0);
    refuse(&d, &["nothing"]);
    d.run(&["suspend", "principal", "local"]).exits(0);
    d
}

#[test]
fn every_entry_is_a_line_from_whose_cursor_the_rest_follows() {
    let d = eventful();
    let all = stream(&d, &[]);
    assert_eq!(each(&all, "entry"), Vec::from_iter((1..=all.len()).map(Value::from)));
    for (index, line) in all.iter().enumerate() {
        assert_eq!(stream(&d, &["--after", cursor(line)]), all[index + 1..]);
    }
    let writes = stream(&d, &["--tool", "a__*", "--kind", "call"]);
    assert_eq!(each(&writes, "state"), ["started", "uncertain", "failed"]);
    assert_eq!(each(&writes, "arguments"), vec![json!({ "exit": 1 }); 3]);
    assert_eq!(stream(&d, &["--limit", "2"]), all[..2]);

    let found = |options: &[&str]| {
        let name = |line: &Value| line.get("event").unwrap_or(&line["state"]).clone();
        Vec::from_iter(stream(&d, options).iter().map(name))
    };
    assert_eq!(found(&["--event", "suspended"]), ["suspended"]);
    assert_eq!(found(&["--event", "suspended", "--state", "refused"]), ["refused", "suspended"]);
    assert_eq!(found(&["--code", "unknown_tool", "--group", "ops"]), ["refused"]);
    assert_eq!(
        found(&["--principal", "local", "--kind", "event"]),
        ["principal_changed", "suspended"]
    );
    assert_eq!(
        found(&["--since", all.last().unwrap()["written_at"].as_str().unwrap()]),
        ["suspended"]
    );
    assert!(found(&["--group", "op"]).is_empty() && found(&["--after", "now"]).is_empty());
    d.run(&["ledger", "stream", "--kind", "call", "--event", "suspended"]).exits(2);
    let listed = |group| d.run(&["ledger", "list", "--json", "--group", group]).json_lines().len();
    assert_eq!([listed("ops"), listed("op")], [2, 0]);
}

#[test]
fn a_cursor_that_would_leave_a_gap_is_an_error_that_says_why() {
    let d = Deployment::new();
    refuse(&d, &["a", "b", "c", "d", "e"]);
    let all = stream(&d, &[]);
    let problem = |d: &Deployment, cursor: &str| {
        let output = d.run(&["ledger", "stream", "--after", cursor]).exits(1);
        (output.json_lines().len(), output.stderr)
    };
    let offered = |message: &str| message.split_whitespace().last().unwrap().to_owned();
    d.run(&["ledger", "stream", "--after", "3"]).exits(2);

    let other = Deployment::new();
    assert_contains(&problem(&other, cursor(&all[0])).1, "beyond the end");
    refuse(&other, &["a"]);
    assert_contains(&problem(&other, cursor(&all[0])).1, "from another ledger");

    roll_back(&d, 4);
    assert_contains(&problem(&d, cursor(&all[4])).1, "beyond the end");
    prune_before(&d, &all[2]);
    assert_contains(&problem(&d, cursor(&all[4])).1, "restored or rewritten");
    let (printed, message) = problem(&d, cursor(&all[0]));
    assert_contains(&message, "have been pruned");
    assert_eq!((printed, offered(&message)), (0, cursor(&all[1]).to_owned()));
    assert_eq!(stream(&d, &["--after", cursor(&all[1])]), stream(&d, &[]));

    d.database().execute("DELETE FROM entries WHERE seq = 4", []).unwrap();
    let (printed, message) = problem(&d, cursor(&all[1]));
    assert_contains(&message, "missing, and were not pruned");
    assert_eq!(printed, 1);
    assert_eq!(each(&stream(&d, &["--after", &offered(&message)]), "event"), ["pruned"]);
}

#[test]
fn a_cursor_file_moves_past_what_does_not_match_and_is_for_one_stream() {
    let d = Deployment::new();
    let options = ["--cursor-file", "cursor", "--tool", "wanted"];
    let mut follower = spawn(&d, &[&options[..], &["--follow"]].concat());
    refuse(&d, &["wanted", "other", "other"]);
    let all = stream(&d, &[]);
    until("the cursor is at the end", || {
        std::fs::read_to_string(d.path("cursor")).is_ok_and(|text| text.trim() == cursor(&all[2]))
    });
    let second = d.run(&[&["ledger", "stream"], &options[..]].concat()).exits(1);
    assert_contains(&second.stderr, "another `ledger stream` is using it");
    signal(follower.0.id(), Signal::TERM);
    assert_eq!(follower.exit_code(), Some(0));
    let mut printed = String::new();
    follower.0.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    assert_eq!(lines_of(&printed), all[..1]);

    prune_before(&d, &all[2]);
    refuse(&d, &["wanted"]);
    d.write("cursor", format!("\u{feff}{}\r\n", cursor(&all[2])));
    assert_eq!(each(&stream(&d, &options), "entry"), [5]);
    assert!(stream(&d, &options).is_empty());
    d.write("cursor", "notes");
    d.run(&[&["ledger", "stream"], &options[..]].concat()).exits(1);
    assert_eq!(d.read("cursor"), "notes");
}

#[test]
fn a_file_that_was_left_in_mid_line_or_rotated_gets_each_entry_once() {
    let d = Deployment::new();
    append_events(&d, ticks(3));
    for format in ["jsonl", "ocsf"] {
        let kept = format!("{format}.cursor");
        let options = ["--format", format, "-o", format, "--cursor-file", &kept];
        let whole = d.run(&["ledger", "stream", "--format", format]).stdout;
        stream(&d, &[&options[..], &["--limit", "1"]].concat());
        // A kill has come after the second line and half of the third, before the cursor was saved.
        d.write(format, &whole[..whole.len() - 20]);
        stream(&d, &options);
        assert_eq!(d.read(format), whole);
        std::fs::remove_file(d.path(format)).unwrap();
        append_events(&d, ticks(1));
        stream(&d, &options);
        assert_eq!(d.read(format).lines().count(), 1);
    }
    d.write("notes", "Mine, with no line break");
    d.run(&["ledger", "stream", "-o", "notes"]).exits(1);
    assert_eq!(d.read("notes"), "Mine, with no line break");
}

#[test]
#[cfg(target_os = "linux")]
fn lines_that_a_dead_reader_left_in_the_pipe_are_written_again() {
    // The first fills the pipe, and the second leaves the follower waiting for more.
    for count in [1200, 5] {
        let d = Deployment::new();
        append_events(&d, ticks(count));
        let mut follower = spawn(&d, &["--follow", "--cursor-file", "cursor"]);
        let reader = BufReader::with_capacity(1, follower.0.stdout.take().unwrap());
        assert_eq!(reader.lines().take(2).count(), 2);
        assert_eq!(follower.exit_code(), Some(0));
        let rest = each(&stream(&d, &["--cursor-file", "cursor"]), "entry");
        assert_eq!(rest, Vec::from_iter((3..=count).map(Value::from)));
    }
}

#[test]
fn events_have_filters_and_a_limit_of_0_is_all_of_them() {
    let d = Deployment::new();
    let about_ann = Event::now("signed_in", json!({ "principal": "ann" }));
    let drift = Event::now("drifted", json!({ "name": "a__read", "drift": "changed" }));
    append_events(&d, [about_ann, drift].into_iter().chain(ticks(1100)));
    let events = |options: &[&str]| {
        d.run(&[&["ledger", "events", "--json"], options].concat()).exits(0).json_lines()
    };
    assert_eq!([events(&[]).len(), events(&["--limit", "0"]).len()], [50, 1102]);
    assert_eq!(events(&["--limit", "1"])[0]["detail"]["n"], 1099);
    for filter in [["--event", "signed_in,signed_out"], ["--principal", "ann"]] {
        assert_eq!(each(&events(&filter), "event"), ["signed_in"]);
    }
    assert_eq!(each(&events(&["--tool", "a__*"]), "event"), ["drifted"]);
    assert_eq!(d.run(&["ledger", "events", "--until", "1h"]).stdout, "No events match.\n");
}

#[test]
fn the_api_pages_and_waits_and_shows_a_team_only_its_own_calls() {
    let d = Deployment::new();
    d.configure(&format!("admin.teams = ['ops']\n{ANN_AND_BOB}"));
    let lead = crate::keys::add(&d, &["lead", "--group", "ops", "--role", "viewer"]);
    let gateway = d.serve();
    let token = d.read(".toolgate/admin.token");
    let get =
        |key: &str, query: &str| gateway.admin(key.trim(), &format!("GET /api/stream?{query}"), "");
    let page = |key: &str, query: &str| {
        let response = get(key, query);
        assert_eq!(response.status, 200);
        let [next, more] =
            ["cursor", "more"].map(|name| response.headers[&format!("toolgate-{name}")].clone());
        (lines_of(&response.text()), next, more == "true")
    };
    let (none, now, _) = page(&token, "after=now");
    assert!(none.is_empty());
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| page(&token, &format!("after={now}&wait=30s&principal=ann")));
        for key in ["bob-key", "ann-key"] {
            gateway.modern().with_key(key).call("nothing", json!({}));
        }
        assert_eq!(each(&waiting.join().unwrap().0, "principal"), ["ann"]);
    });

    let all = stream(&d, &[]);
    let (first, next, has_more) = page(&token, "limit=2");
    let (rest, end, has_still_more) = page(&token, &format!("limit=0&after={next}"));
    assert_eq!(([first, rest].concat(), has_more, has_still_more), (all.clone(), true, false));
    assert_eq!(page(&token, "event=none"), (vec![], end, false));
    assert_eq!(page(&token, "format=ocsf&principal=bob&kind=call").0[0]["class_uid"], 6003);

    let lead = crate::keys::key(&lead);
    assert_eq!(each(&page(lead, "").0, "principal"), ["ann"]);
    for query in ["principal=bob", "kind=event", "event=key_added", "group=other"] {
        assert!(page(lead, query).0.is_empty(), "{query}");
    }
    prune_before(&d, all.last().unwrap());
    let pruned = format!("after={}", cursor(&all[0]));
    for (query, status) in
        [(&*pruned, 410), ("after=99:0123456789abcdef", 409), ("after=9", 400), ("wait=1h", 400)]
    {
        assert_eq!(get(&token, query).status, status, "{query}");
    }
}

#[test]
fn a_follower_of_replicas_gets_an_entry_that_commits_after_a_later_one() {
    let Some(postgres) = Postgres::new() else { return };
    let d = Deployment::sharing(&postgres.url(), None);
    d.configure(&format!("{SIGNING}{ANN_AND_BOB}"));
    d.upstream("a", TRUSTED);
    let gateways = [d.serve(), d.serve()];
    let _follower = spawn(&d, &["--follow", "-o", "feed"]);
    // The entry of this tool holds its chain, uncommitted, until the table has a row.
    postgres.sql(
        "SET search_path = toolgate;
         CREATE TABLE released ();
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             WHILE NOT EXISTS (SELECT FROM released) LOOP PERFORM pg_sleep(0.01); END LOOP;
             RETURN NULL;
         END $$;
         CREATE TRIGGER hold AFTER INSERT ON entries FOR EACH ROW WHEN (NEW.tool = 'early')
             EXECUTE FUNCTION hold()",
    );
    gateways[0].modern().with_key("bob-key").call("early", json!({}));
    let sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    until("the first chain is held", || postgres.sql(sleeping).trim() == "1");
    let ann = gateways[1].modern().with_key("ann-key");
    assert_eq!(outcome(&ann.call("a__write", json!({ "text": "nul\0" }))), "ok");
    let fed = || std::fs::read_to_string(d.path("feed")).unwrap_or_default();
    until("the later call is fed", || fed().contains("succeeded"));
    postgres.sql("INSERT INTO toolgate.released DEFAULT VALUES");
    until("the earlier call is fed", || fed().contains("early") && fed().ends_with('\n'));
    ann.initialized("2025-11-25").call("nul\0", json!({}));
    d.ledger_of(3);
    for gateway in gateways {
        gateway.stop();
    }

    let all = stream(&d, &[]);
    until("all is fed", || fed().matches('\n').count() >= all.len());
    let sorted = |lines: &[Value]| {
        let mut hashes = Vec::from_iter(lines.iter().map(|line| line["hash"].to_string()));
        hashes.sort();
        hashes
    };
    assert_eq!(sorted(&lines_of(&fed())), sorted(&all));
    assert!(cursor(all.last().unwrap()).contains(','));
    let mut one_by_one = Vec::new();
    while let [line] = &stream(&d, &["--cursor-file", "cursor", "--limit", "1"])[..] {
        one_by_one.push(line.clone());
    }
    assert_eq!(one_by_one, all);
    assert_eq!(each(&stream(&d, &["--group", "ops"]), "principal"), ["ann"; 3]);
    assert_eq!(d.run(&["ledger", "list", "--json", "--group", "ops"]).json_lines().len(), 2);
    let about_bob = stream(&d, &["--principal", "bob", "--kind", "event"]);
    assert_eq!(each(&about_bob, "event"), ["principal_added", "key_added"]);

    prune_before(&d, all.iter().rfind(|line| line["kind"] == "call").unwrap());
    assert_contains(&d.run(&["ledger", "stream", "--after", cursor(&all[0])]).stderr, "pruned");
    make_key(&d);
    d.run(&["ledger", "export", "--signed", "-o", "export"]).exits(0);
    d.run(&["ledger", "verify", "--export", "export", "--key", "ledger.pub"]).exits(0);
}
