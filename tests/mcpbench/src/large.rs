//! One 50 MB result through a fresh gateway, while another caller keeps making small calls.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::process::Process;
use crate::{Flags, META_VERSION, MODERN, Result, procfs};

const CORES: &str = "0,1";
const BYTES: usize = 50_000_000;
const MAX_TIME: Duration = Duration::from_secs(1);
const MAX_MEMORY_RATIO: f64 = 4.0;
const ROUNDS: usize = 3;

/// The members of a result of about [`BYTES`]. Each kind has a key in it, so redaction has to copy
/// it.
pub fn result_fields(kind: &str) -> String {
    let (key, mut size) = (format!("AKIA{}", "Z7".repeat(8)), 0);
    let item = |n: usize| match kind {
        "text" => format!(r"2026-01-31T09:00:00Z INFO request {n} served in {} ms\n", n % 97),
        "json-text" => format!(r#"{{\"id\":{n},\"name\":\"user {n}\",\"tags\":[\"a\",\"b\"]}},"#),
        _ => format!(r#"{{"id":{n},"name":"user {n}","tags":["a","b"]}},"#),
    };
    let is_short = |item: &String| {
        size += item.len();
        size <= BYTES
    };
    let items: String = (0..).map(item).take_while(is_short).collect();
    match kind {
        "text" => format!(r#""content":[{{"type":"text","text":"{items}{key}"}}]"#),
        "json-text" => format!(r#""content":[{{"type":"text","text":"[{items}\"{key}\"]"}}]"#),
        _ => format!(r#""content":[],"structuredContent":{{"rows":[{items}"{key}"]}}"#),
    }
}

pub fn run(args: &[String]) -> Result<()> {
    let (flags, me) = (Flags::parse(args, &["--toolgate"])?, std::env::current_exe()?);
    let toolgate = flags.get::<PathBuf>("--toolgate")?.unwrap_or(me.with_file_name("toolgate"));
    println!(
        "| Result | Redaction | ms | Peak MB | × its size | Slowest other call, ms |\n|---|---|--:|--:|--:|--:|"
    );
    let (bystander, mut is_met) = (start_upstream(&me, &[])?, true);
    for (label, kind, limit, expected) in [
        ("A log as text", "text", "64MiB", "toolgate__read_artifact"),
        ("JSON as text", "json-text", "64MiB", "toolgate__read_artifact"),
        ("Structured content", "structured", "64MiB", "toolgate__read_artifact"),
        ("Over a `max_message` of 16 MiB", "text", "16MiB", "output_too_large"),
    ] {
        let upstream = start_upstream(&me, &["--large", kind])?;
        for (redaction, policy) in [("none", ""), ("keys", "[[redact]]\nid = 'keys'")] {
            let round =
                |_| measure(&toolgate, [upstream.port, bystander.port], [limit, policy], expected);
            let rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
            let [ms, peak, slowest] = [0, 1, 2].map(|column| {
                let mut values: Vec<f64> = rounds.iter().map(|round| round[column]).collect();
                values.sort_by(f64::total_cmp);
                values[ROUNDS / 2]
            });
            let ratio = peak / BYTES as f64;
            println!(
                "| {label} | {redaction} | {ms:.0} | {:.0} | {ratio:.1} | {slowest:.0} |",
                peak / 1e6
            );
            is_met &= ms < MAX_TIME.as_millis() as f64 && ratio < MAX_MEMORY_RATIO;
        }
    }
    if is_met {
        Ok(())
    } else {
        Err(format!("missed: under {MAX_TIME:?} and {MAX_MEMORY_RATIO}× its size").into())
    }
}

fn start_upstream(me: &Path, options: &[&str]) -> Result<Process> {
    Process::start(CORES, me, |command, port| {
        command
            .args(["upstream", "--listen", &format!("127.0.0.1:{port}")])
            .args(options)
            .stderr(Stdio::null());
        Ok(())
    })
}

/// The milliseconds of the call, the gateway's peak bytes, and the milliseconds of the slowest
/// other call.
fn measure(
    toolgate: &Path,
    upstreams: [u16; 2],
    [limit, policy]: [&str; 2],
    expected: &str,
) -> Result<[f64; 3]> {
    let folder = tempfile::tempdir_in(toolgate.parent().ok_or("no folder")?)?;
    let gateway = Process::start(CORES, toolgate, |command, port| {
        ["namespaces", "policies"]
            .iter()
            .try_for_each(|name| fs::create_dir(folder.path().join(name)))?;
        fs::write(folder.path().join("gateway.toml"), format!("listen = '127.0.0.1:{port}'"))?;
        fs::write(folder.path().join("policies/keys.toml"), policy)?;
        for (name, port) in ["a", "b"].iter().zip(upstreams) {
            let namespace = format!(
                "trust = 'trusted'\nmcp = {{ url = 'http://127.0.0.1:{port}/mcp', max_message = '{limit}' }}"
            );
            fs::write(folder.path().join(format!("namespaces/{name}.toml")), namespace)?;
        }
        command.args(["serve", "--log-level", "off", "-c"]).arg(folder.path());
        Ok(())
    })?;
    ["a__echo", "b__echo"]
        .iter()
        .try_for_each(|tool| call(gateway.port, tool, "small").map(drop))?;

    let is_done = AtomicBool::new(false);
    let (ms, slowest) = std::thread::scope(|scope| {
        let bystander = scope.spawn(|| {
            let mut slowest = 0.0_f64;
            while !is_done.load(Ordering::SeqCst) {
                slowest = slowest.max(call(gateway.port, "b__echo", "small")?);
                std::thread::sleep(Duration::from_millis(5));
            }
            Result::Ok(slowest)
        });
        let ms = call(gateway.port, "a__large", expected);
        is_done.store(true, Ordering::SeqCst);
        (ms, bystander.join().unwrap_or_else(|_| Err("the other caller panicked".into())))
    });
    Ok([ms?, procfs::usage(gateway.child.id().into())?.peak_rss_kib as f64 * 1024.0, slowest?])
}

/// Returns its milliseconds.
fn call(port: u16, tool: &str, expected: &str) -> Result<f64> {
    let meta = json!({ META_VERSION: MODERN, "io.modelcontextprotocol/clientCapabilities": {} });
    let params = json!({ "name": tool, "arguments": { "text": "small" }, "_meta": meta });
    let body =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let head = format!(
        "content-type: application/json\r\nmcp-protocol-version: {MODERN}\r\nmcp-method: tools/call\r\nmcp-name: {tool}"
    );
    let request = format!(
        "POST /mcp HTTP/1.0\r\nhost: localhost\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (began, mut stream, mut response) =
        (Instant::now(), TcpStream::connect(("127.0.0.1", port))?, String::new());
    stream.write_all(request.as_bytes())?;
    stream.read_to_string(&mut response)?;
    if !response.contains(expected) {
        return Err(format!("{tool} answered {response:.500}").into());
    }
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}
