//! The envelope and the splicing: our readers of JSON agree with serde_json, and lose nothing.

#![no_main]

use serde_json::Value;
use toolgate_wire::json::{self, Object, Tree, parse_strict};
use toolgate_wire::request::Incoming;
use toolgate_wire::result::ToolResult;
use toolgate_wire::{Era, rpc};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rpc::id_from_edges(bytes, bytes, &["result", "method"])
        .inspect(|id| assert!(json::is_valid(id)));
    let Ok(text) = str::from_utf8(bytes) else { return };
    for message in rpc::batch(text).unwrap_or(vec![text]) {
        match Incoming::parse(message) {
            Ok(Incoming::Request(request)) => {
                assert!(json::is_valid(&rpc::response(&request.id, "{}")))
            }
            Err(refusal) => assert!(json::is_valid(&refusal.response())),
            Ok(_) => {}
        }
    }
    if !json::is_valid(text) {
        return;
    }
    let text = text.trim();
    if let Ok(result) = ToolResult::parse(text) {
        let forms = [
            result.adapted(Era::Legacy),
            result.adapted(Era::Modern),
            Some(result.annotated("k", "v", Some("n"))),
        ];
        assert!(forms.iter().flatten().all(|form| json::is_valid(form)));
    }
    let Ok(value) = parse_strict(text) else { return };
    let is_same = |json: &str| assert_eq!(serde_json::from_str::<Value>(json).unwrap(), value);
    is_same(&json::single_line(text.to_owned()));
    json::replace_strings(text, |token| Some(json::quote(&json::as_str(token).unwrap())))
        .inspect(|json| is_same(json));
    Tree::parse(text).iter().for_each(|tree| is_same(&tree.compact()));
    if let Some(members) = value.as_object() {
        let (checked, quick) = (Object::parse(text).unwrap(), Object::parse_valid(text).unwrap());
        assert_eq!(Vec::from_iter(checked.members()), Vec::from_iter(quick.members()));
        members.iter().take(3).for_each(|(key, own)| {
            is_same(
                &quick
                    .replacing(key, checked.get(key).filter(|_| !own.is_null()).unwrap_or("null")),
            )
        });
    }
});
