//! toolgate beside its peers, in front of the same upstream. The proxy under test has one core, and
//! the upstream and the load share another.

mod cases;
mod cost;
mod deployment;
mod endurance;
mod hook;
mod peers;
mod scale;
mod start;
mod stores;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use deployment::{Deployment, Setup};
use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Process, free_port, pinned};
use crate::{Flags, Result};

const PROXY_CORE: &str = "0";
const OTHER_CORE: &str = "1";
const PARTS: [&str; 17] = [
    "read", "write", "latency", "result", "otlp", "tools", "ledger", "stdio", "variants", "peers",
    "stores", "start", "hook", "streams", "soak", "scale", "windows",
];
/// Those that the upstream has anyway.
const OWN_TOOLS: usize = 5;

struct Bench {
    flags: Flags,
    me: PathBuf,
    toolgate: PathBuf,
    /// With 100 tools.
    upstream: Process,
    scratch: TempDir,
}

struct Verdict {
    work: String,
    target: &'static str,
    measured: String,
    is_met: bool,
}

pub fn run(args: &[String]) -> Result<()> {
    let known = "--toolgate --only --rounds --duration --soak --rows --fastmcp --stores \
        --peer --upstream-port";
    let (flags, me) =
        (Flags::parse(args, &Vec::from_iter(known.split(' ')))?, std::env::current_exe()?);
    if let Some(part) =
        flags.all("--only").flat_map(|parts| parts.split(',')).find(|part| !PARTS.contains(part))
    {
        return Err(format!("--only takes {}, not {part}", PARTS.join(", ")).into());
    }
    let bench = Bench {
        toolgate: std::path::absolute(
            flags.get("--toolgate")?.unwrap_or(me.with_file_name("toolgate")),
        )?,
        upstream: upstream(&me, flags.get("--upstream-port")?.map_or_else(free_port, Ok)?, 100)?,
        // Beside the binary, because /tmp may be in memory, where a sync costs nothing.
        scratch: tempfile::tempdir_in(me.parent().ok_or("no folder")?)?,
        flags,
        me,
    };
    let mut verdicts = cost::measure(&bench)?;
    type Part = fn(&Bench) -> Result<Vec<Verdict>>;
    for (name, part) in [
        ("start", start::measure as Part),
        ("windows", start::windows),
        ("scale", scale::measure),
        ("hook", hook::measure),
        ("streams", endurance::streams),
        ("soak", endurance::soak),
    ] {
        if bench.wants(name) {
            eprintln!("{name}");
            verdicts.extend(part(&bench)?);
        }
    }
    println!("\n| Work | Target | Measured | |\n|---|---|---|---|");
    for Verdict { work, target, measured, is_met } in &verdicts {
        println!(
            "| {work} | {target} | {measured} | {} |",
            if *is_met { "met" } else { "**missed**" }
        );
    }
    match verdicts.iter().filter(|verdict| !verdict.is_met).count() {
        0 => Ok(()),
        missed => Err(format!("{missed} of the targets are missed").into()),
    }
}

fn upstream(me: &std::path::Path, port: u16, tools: usize) -> Result<Process> {
    Process::start_at(port, OTHER_CORE, me, |command, port| {
        command
            .args([
                "upstream",
                "--listen",
                &format!("127.0.0.1:{port}"),
                "--extra-tools",
                &(tools - OWN_TOOLS).to_string(),
            ])
            .stderr(Stdio::null());
        Ok(())
    })
}

impl Bench {
    fn wants(&self, part: &str) -> bool {
        let mut only = self.flags.all("--only").flat_map(|parts| parts.split(',')).peekable();
        only.peek().is_none() || only.any(|wanted| wanted == part)
    }

    /// What `init` and `import` write.
    fn usual(&self) -> Setup {
        Setup {
            policy: deployment::baseline(),
            upstream: Some(self.upstream.port),
            trust: "guarded",
            gateway: String::new(),
            namespace: "",
            files: Vec::new(),
        }
    }

    /// With the number of its entries. It is filled only once.
    fn with_large_ledger(&self) -> Result<(Deployment, u64)> {
        let (rows, is_new) = (
            self.flags.get("--rows")?.unwrap_or(5_000_000),
            !self.scratch.path().join("ledger").exists(),
        );
        let deployment = Deployment::new(self, "ledger", self.usual())?;
        if is_new {
            eprintln!("filling a ledger");
            crate::ledger::fill(&deployment.folder.join(".toolgate"), rows)?;
        }
        Ok((deployment, rows.into()))
    }

    fn load(&self, options: &[String], more: &str) -> Command {
        let mut command = pinned(OTHER_CORE, &self.me);
        command
            .arg("load")
            .args(options)
            .args(more.split_whitespace())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

/// The options of `load` that lead to a running gateway.
fn way_to(deployment: &Deployment, process: &Process) -> Vec<String> {
    [
        "--url",
        &deployment.url(),
        "--pid",
        &process.child.id().to_string(),
        "--header",
        deployment::CREDENTIAL,
    ]
    .map(String::from)
    .into()
}

fn report(load: std::process::Child) -> Result<Value> {
    let output = load.wait_with_output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// The ledger entries that a load must have left.
fn entries(report: &Value) -> u64 {
    let count = |key| report[key].as_u64().unwrap_or(0);
    let each = match report["tool"].as_str() {
        Some("write") => 2,
        Some("none") => 0,
        _ => 1,
    };
    count("echoed") * each + count("pushed_back")
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
