//! No id opens unless it was sealed for its principal, and none passes for one of another kind.

#![no_main]

use std::time::SystemTime;

use toolgate_engine::TaskId;
use toolgate_server::Session;
use toolgate_store::Seal;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let seal = Seal::new([7; 32]);
    let session = |id: &str, principal| Session::open(id, &seal, principal, SystemTime::UNIX_EPOCH);
    let task = |id: &str, principal| TaskId::open(id, &seal, principal);
    assert!(session(text, "ann").is_none() && task(text, "ann").is_none());

    // Signing the input takes it past the signature, to the parsers behind that.
    let signed = seal.close(text, "ann");
    assert!(session(&signed, "bob").is_none() && task(&signed, "bob").is_none());
    if let Some(opened) = session(&signed, "ann") {
        assert!(task(&signed, "ann").is_none());
        assert_eq!(session(&opened.sealed(&seal, "ann"), "ann"), Some(opened));
    }
    let own = TaskId { tool: text.into(), call: String::new(), id: text.into() };
    assert_eq!(task(&own.sealed(&seal, "ann"), "ann").unwrap().id, text);
});
