//! How long a fresh gateway takes to serve each of some OpenAPI descriptions, and what it makes of
//! them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{Flags, LEGACY, Result, procfs};

const MIN_SHARE: f64 = 0.99;
const MAX_TOOL_BYTES: usize = 64_000;
const MAX_TIME: Duration = Duration::from_secs(2);
const MAX_MEMORY_BYTES: u64 = 300_000_000;
const ROUNDS: usize = 3;

struct Load {
    /// Of each tool, the smallest first.
    sizes: Vec<usize>,
    time: Duration,
    peak_bytes: u64,
    lock_bytes: u64,
}

pub fn run(args: &[String]) -> Result<()> {
    let flags = Flags::parse(args, &["--list", "--toolgate"])?;
    let beside = std::env::current_exe()?.with_file_name("toolgate");
    let toolgate = flags.get("--toolgate")?.unwrap_or(beside);
    let list = flags.get::<PathBuf>("--list")?.ok_or("--list is required")?.canonicalize()?;
    let text = fs::read_to_string(&list)?;
    let mut rows = text.lines().map(|row| Vec::from_iter(row.split('\t')));
    let header = rows.next().unwrap_or_default();
    let column = |name| {
        header.iter().position(|own| *own == name).ok_or(format!("the list has no column `{name}`"))
    };
    let (file, count) = (column("file")?, column("operations")?);

    println!(
        "| Description | Tools of operations | Median tool, bytes | Largest | Lock, KB | Load, ms | Peak MB |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let (mut all, mut operations, mut is_met) = (Vec::new(), 0, true);
    for row in rows {
        let mut loads = (0..ROUNDS)
            .map(|_| load(&toolgate, &list.with_file_name(row[file])))
            .collect::<Result<Vec<_>>>()?;
        loads.sort_by_key(|load| load.time);
        let Load { sizes, time, peak_bytes, lock_bytes } = loads.swap_remove(ROUNDS / 2);
        let name = row[file].split('/').next().unwrap_or_default();
        println!(
            "| {name} | {} | {} | {} | {} |",
            summary(&sizes, row[count].parse()?),
            lock_bytes / 1000,
            time.as_millis(),
            peak_bytes / 1_000_000
        );
        is_met &= time < MAX_TIME && peak_bytes < MAX_MEMORY_BYTES;
        operations += row[count].parse::<usize>()?;
        all.extend(sizes);
    }
    all.sort_unstable();
    println!("| All | {} | | | |", summary(&all, operations));
    is_met &=
        all.len() as f64 >= MIN_SHARE * operations as f64 && all.last() <= Some(&MAX_TOOL_BYTES);
    if is_met { Ok(()) } else { Err("a target is missed".into()) }
}

fn summary(sizes: &[usize], operations: usize) -> String {
    let at = |index| sizes.get(index).copied().unwrap_or_default();
    format!(
        "{} of {operations} | {} | {}",
        sizes.len(),
        at(sizes.len() / 2),
        at(sizes.len().saturating_sub(1))
    )
}

/// From the start of a process with no lock, until its client has the tools.
fn load(toolgate: &Path, description: &Path) -> Result<Load> {
    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("namespaces"))?;
    fs::write(folder.path().join("gateway.toml"), "")?;
    fs::write(
        folder.path().join("namespaces/api.toml"),
        format!("openapi.spec = {description:?}"),
    )?;
    let began = Instant::now();
    let mut command = Command::new(toolgate);
    command.args(["stdio", "--log-level", "off", "-c"]).arg(folder.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
    let mut lines = BufReader::new(stdout).lines();
    let mut ask = |method: &str, params: Value| -> Result<String> {
        writeln!(
            stdin,
            "{}",
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
        )?;
        Ok(lines
            .find(|line| !line.as_ref().is_ok_and(|line| line.contains("list_changed")))
            .ok_or("no answer")??)
    };
    ask(
        "initialize",
        json!({ "protocolVersion": LEGACY, "capabilities": {}, "clientInfo": { "name": "mcpbench" } }),
    )?;
    let answer = ask("tools/list", json!({}))?;
    let (time, usage) = (began.elapsed(), procfs::usage(child.id().into())?);
    drop(stdin);
    child.wait()?;

    let answer: Value = serde_json::from_str(&answer)?;
    let tools = answer["result"]["tools"].as_array().ok_or("no list")?.iter();
    let tools =
        tools.filter(|tool| tool["name"].as_str().is_some_and(|name| name.starts_with("api__")));
    let mut sizes = Vec::from_iter(tools.map(|tool| tool.to_string().len()));
    sizes.sort_unstable();
    let lock_bytes =
        fs::metadata(folder.path().join("gateway.lock")).map_or(0, |about| about.len());
    Ok(Load { sizes, time, peak_bytes: usage.peak_rss_kib * 1024, lock_bytes })
}
