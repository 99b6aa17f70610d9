//! An MCP server that misbehaves on request, and keeps a journal of all that it receives.
//!
//! `scripted FOLDER` serves stdio, and `scripted FOLDER PORT` serves HTTP and prints its port. It
//! shares no code with the gateway. FOLDER holds `journal`, the files that calls wait for, and
//! `script.json`, which is read anew for every message:
//!
//! | key | |
//! |---|---|
//! | `tools` | definitions; one given as a string is raw JSON text |
//! | `prompts`, `instructions` | definitions, or `"broken"` for an error; text for the handshake |
//! | `resources`, `templates` | definitions. A read answers with `name` and the URI |
//! | `results` | by method: raw JSON text to answer with, or an error's code |
//! | `subscription` | `"held"` announces a change whenever the script changes, `"closed"` ends at once; else it is refused |
//! | `modern` | speaks only 2026-07-28, instead of only the `initialize` era |
//! | `page`, `endless` | tools on a page; the last page leads back to the first |
//! | `unlistable` | answers `tools/list` with an error |
//! | `probe` | `"silent"` or `"exit"`: how a legacy server meets `server/discover` |
//! | `start_when` | a file that must exist before anything is read from stdin |
//! | `banner`, `stubborn` | a first line for stdout; ignores the end of stdin |
//! | `roots` | asks for roots as it starts: `"once"`, or `"follows"` to ask again at each change; `"late"` begins with the first call |
//! | `fault` | arguments that stand in for those of every call, of the `first` few, or of a `percent` |
//! | `stream` | answers HTTP with event streams |
//!
//! A call does what its arguments say (see `tools.rs`), and otherwise echoes them.

mod http;
mod protocol;
mod questions;
mod stdio;
mod tools;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;

#[derive(Clone)]
struct Folder(PathBuf);

impl Folder {
    fn script(&self) -> Value {
        serde_json::from_str(&fs::read_to_string(self.0.join("script.json")).unwrap()).unwrap()
    }

    fn record(&self, mut entry: Value) {
        entry["pid"] = std::process::id().into();
        let journal = fs::File::options().create(true).append(true).open(self.0.join("journal"));
        journal.unwrap().write_all(format!("{entry}\n").as_bytes()).unwrap();
    }

    /// Calls `announce` after each change of the script, for as long as that says it worked.
    fn hold_subscription(&self, mut announce: impl FnMut(Value) -> bool) {
        let mut known = self.script();
        self.record(serde_json::json!({ "event": "subscribed" }));
        while known["subscription"] == "held" {
            std::thread::sleep(Duration::from_millis(10));
            let before = std::mem::replace(&mut known, self.script());
            let list = ["prompts", "resources"]
                .into_iter()
                .find(|list| before[list] != known[list])
                .unwrap_or("tools");
            if before != known
                && !announce(
                    serde_json::json!({ "jsonrpc": "2.0", "method": format!("notifications/{list}/list_changed") }),
                )
            {
                return;
            }
        }
    }

    fn wait_for(&self, file: &str) {
        while !self.0.join(file).exists() {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn main() {
    // A test's cap on memory is meant for the gateway, and not for its children.
    let cap = getrlimit(Resource::Data);
    setrlimit(Resource::Data, Rlimit { current: cap.maximum, ..cap }).unwrap();
    let args: Vec<String> = std::env::args().collect();
    let folder = Folder(args[1].clone().into());
    folder.record(serde_json::json!({ "event": "started" }));
    // Whatever becomes of the test, this does not outlive its folder.
    let watched = folder.0.clone();
    std::thread::spawn(move || {
        while watched.exists() {
            std::thread::sleep(Duration::from_millis(200));
        }
        std::process::exit(0);
    });
    match args.get(2) {
        Some(port) => http::serve(&folder, port.parse().unwrap()),
        None => stdio::serve(&folder),
    }
}
