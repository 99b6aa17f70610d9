use serde_json::json;

use crate::Folder;
use crate::protocol::{Reply, handle};

pub fn serve(folder: &Folder) {
    let script = folder.script();
    if let Some(banner) = script["banner"].as_str() {
        println!("{banner}");
    }
    if let Some(file) = script["start_when"].as_str() {
        folder.wait_for(file);
    }
    let mut is_first_call = true;
    for line in std::io::stdin().lines().map_while(Result::ok) {
        folder.record(json!({ "message": line }));
        let asks_for_roots = match script["roots"].as_str() {
            Some("late") if line.contains("tools/call") => std::mem::take(&mut is_first_call),
            Some("late") => line.contains("notifications/roots/list_changed"),
            _ if line.contains("notifications/initialized") => script["roots"].is_string(),
            Some("follows") => line.contains("notifications/roots/list_changed"),
            _ => false,
        };
        if asks_for_roots {
            println!("{}", json!({ "jsonrpc": "2.0", "id": "roots", "method": "roots/list" }));
        }
        let (folder, is_call) =
            (folder.clone(), line.contains("tools/call") || line.contains("subscriptions/listen"));
        let answering = std::thread::spawn(move || {
            if let Reply::Message(reply) =
                handle(&folder, &line, &mut |message| println!("{message}"))
            {
                println!("{reply}");
            }
        });
        if !is_call {
            answering.join().unwrap();
        }
    }
    if script["stubborn"] == true {
        folder.wait_for("never");
    }
}
