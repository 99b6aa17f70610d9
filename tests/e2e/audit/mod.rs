//! The ledger as an auditor and a SIEM get it.

mod changes;
mod exports;
mod heads;
mod ocsf;
mod stream;

use toolgate_core::Event;
use toolgate_store::Store;

use crate::support::*;

const SIGNING: &str = "ledger.signing_key = 'ledger.pem'\n";

fn stream(d: &Deployment, options: &[&str]) -> Vec<Value> {
    d.run(&[&["ledger", "stream"], options].concat()).exits(0).json_lines()
}

fn cursor(line: &Value) -> &str {
    line["cursor"].as_str().unwrap()
}

/// One refused call for each name.
fn refuse(d: &Deployment, tools: &[&str]) {
    tools.iter().for_each(|tool| drop(d.run(&["call", tool])));
}

/// Writes events through the store itself, which is quicker than causing them.
fn append_events(d: &Deployment, events: impl IntoIterator<Item = Event>) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = Store::open_folder(&d.path(".toolgate")).await.unwrap();
        events.into_iter().for_each(|event| store.append_event(event));
        store.close().await.unwrap();
    });
}

fn ticks(count: usize) -> impl Iterator<Item = Event> {
    (0..count).map(|n| Event::now("tick", json!({ "n": n })))
}

/// Makes the signing key, and keeps its public half in `ledger.pub`.
fn make_key(d: &Deployment) {
    d.write("ledger.pub", d.run(&["ledger", "key", "--new"]).exits(0).stdout);
}

/// Prunes all that was written before this line's entry.
fn prune_before(d: &Deployment, line: &Value) {
    d.run(&["ledger", "prune", "--before", line["written_at"].as_str().unwrap()]).exits(0);
}

/// Takes the ledger back to this entry, as a careful forger or a restore would.
fn roll_back(d: &Deployment, entry: i64) {
    let sql = format!(
        "DELETE FROM entries WHERE seq > {entry};
         UPDATE head SET (seq, hash) = (SELECT seq, hash FROM entries WHERE seq = {entry})"
    );
    d.database().execute_batch(&sql).unwrap();
    std::fs::remove_file(d.path(".toolgate/ledger.mark")).unwrap();
}
