//! The arguments that policy judged are the arguments that the upstream receives.
//!
//! The input is a call's params. It takes the whole path, with repairs, a fixed argument and a
//! redaction on the way, to a server on loopback. Policy lets only `"open"` through, so whatever
//! else any reader could find in the bytes that arrive is a way around it.

#![no_main]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use toolgate_adapter_mcp::McpAdapter;
use toolgate_config::{Namespace, Purpose};
use toolgate_engine::{CallRequest, Caller, Engine, Origin, Prompter};
use toolgate_wire::Era;
use toolgate_wire::json::{Object, parse_strict};
use toolgate_wire::request::{Incoming, RequestKind};

const POLICY: &str = r#"
[[rule]]
id = "only-open"
when = 'args.path != "open" || args.fixed != 1 || (has(args.inner) && args.inner.path != "open")'
action = "deny"

[[redact]]
id = "codes"
in = ["arguments"]
patterns = ['CODE-\d']
"#;

static RECEIVED: Mutex<Vec<String>> = Mutex::new(Vec::new());

static GATEWAY: LazyLock<(Runtime, Arc<Engine>, TempDir)> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, folder) = (listener.local_addr().unwrap(), TempDir::new().unwrap());
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| _ = std::thread::spawn(|| serve(stream)))
    });
    let namespace =
        format!("trust = 'trusted'\nmcp.url = 'http://{address}'\ntools.t.fixed = {{ fixed = 1 }}");
    for (file, text) in [
        ("gateway.toml", "search = true\ncapture = 'none'"),
        ("namespaces/a.toml", &namespace),
        ("policies/p.toml", POLICY),
    ] {
        fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        fs::write(folder.path().join(file), text).unwrap();
    }
    let (loaded, runtime) =
        (toolgate_config::load(folder.path(), Purpose::Run), Runtime::new().unwrap());
    assert!(!loaded.has_errors(), "{:?}", loaded.diagnostics);
    let adapter = |own: &Namespace, _: &_| {
        Some(Box::new(McpAdapter::new(
            "a",
            own.mcp()?.clone(),
            own.start_timeout,
            Default::default(),
            Default::default(),
        )) as _)
    };
    let engine = runtime
        .block_on(async {
            let store = toolgate_store::Store::open(&loaded.config.gateway).await.unwrap();
            Engine::start(Arc::new(loaded.config), store, Box::new(adapter))
        })
        .unwrap();
    // Or no input could fail.
    assert_eq!(
        runtime.block_on(call(&engine, r#"{"name":"a__t","arguments":{"path":"open"}}"#)).len(),
        1
    );
    (runtime, engine, folder)
});

fn serve(mut stream: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    loop {
        let head = Vec::from_iter(
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
        );
        let mut body =
            vec![
                0;
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?
            ];
        reader.read_exact(&mut body).ok()?;
        let body = String::from_utf8(body).unwrap();
        let properties = json!({
            "path": { "type": "string" },
            "inner": { "type": "object" },
            "fixed": {},
            "region": { "type": "string", "x-mcp-header": "Region" },
        });
        let tool = json!({
            "name": "t",
            "inputSchema": { "type": "object", "properties": properties },
            "annotations": { "readOnlyHint": true },
        });
        let mut result = json!({ "supportedVersions": ["2026-07-28"], "tools": [tool] });
        if head.iter().any(|line| line == "mcp-method: tools/call") {
            RECEIVED.lock().unwrap().push(body.clone());
            result = json!({ "content": [] });
        }
        let reply = format!(
            r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#,
            Object::parse(&body).unwrap().get("id")?
        );
        stream
            .write_all(
                format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{reply}", reply.len())
                    .as_bytes(),
            )
            .ok()?;
    }
}

/// The messages that the upstream got.
async fn call(engine: &Engine, params: &str) -> Vec<String> {
    let message = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    if let Ok(Incoming::Request(request)) = Incoming::parse(&message)
        && let RequestKind::Call(params) = request.kind
    {
        let caller = Caller {
            principal: "local".into(),
            client: None,
            era: Era::Modern,
            endpoint: Default::default(),
            named_run: Some("run".into()),
            session_run: None,
        };
        let (cancel, progress, relay, memory) = Default::default();
        engine
            .call(CallRequest {
                caller,
                params: *params,
                origin: Origin::Client,
                cancel,
                progress,
                prompter: Prompter::None,
                relay,
                memory,
            })
            .await;
    }
    std::mem::take(&mut RECEIVED.lock().unwrap())
}

libfuzzer_sys::fuzz_target!(|params: &str| {
    let (runtime, engine, _) = &*GATEWAY;
    for message in runtime.block_on(call(engine, params)) {
        let params = Object::parse(&message).unwrap().object("params").unwrap();
        // Go's reader ignores case.
        let only = |wanted: &str| match Vec::from_iter(
            params.members().filter(|(key, _)| key.to_uppercase() == wanted),
        )[..]
        {
            [(_, json)] => parse_strict(json).unwrap(),
            _ => panic!("{message}"),
        };
        let arguments = only("ARGUMENTS");
        assert_eq!(
            (only("NAME"), &arguments["path"], &arguments["fixed"]),
            (json!("t"), &json!("open"), &json!(1)),
            "{message}"
        );
        assert!(
            arguments.get("inner").is_none_or(|inner: &Value| inner["path"] == "open"),
            "{message}"
        );
    }
});
