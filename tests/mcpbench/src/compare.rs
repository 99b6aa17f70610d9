//! toolgate beside nginx, in front of the same upstream. The proxy under test has one core, and
//! the upstream and the load share another. Rounds are interleaved, since only ratios within one
//! run mean anything on a shared machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::process::{Process, pinned};
use crate::{Flags, LEGACY, MODERN, Result, procfs};

const PROXY_CORE: &str = "0";
const OTHER_CORE: &str = "1";
const BASELINE: &str = include_str!("../../../policies/baseline.toml");
const MAX_READ_RATIO: f64 = 4.0;
const MAX_IDLE_MB: f64 = 25.0;

struct Case<'a> {
    label: &'static str,
    proxy: &'a Process,
    tool: &'static str,
    era: &'static str,
    reports: Vec<Value>,
}

pub fn run(args: &[String]) -> Result<()> {
    let flags = Flags::parse(args, &["--toolgate", "--rounds", "--duration", "--connections"])?;
    let me = std::env::current_exe()?;
    let toolgate = flags.get::<PathBuf>("--toolgate")?.unwrap_or(me.with_file_name("toolgate"));
    let (rounds, duration) =
        (flags.get("--rounds")?.unwrap_or(5), flags.get("--duration")?.unwrap_or(3.0));
    let connections: usize = flags.get("--connections")?.unwrap_or(32);
    // Beside the binary, because /tmp may be in memory, where a sync costs nothing.
    let scratch = tempfile::tempdir_in(me.parent().ok_or("no folder")?)?;

    let upstream = Process::start(OTHER_CORE, &me, |command, port| {
        command.args(["upstream", "--listen", &format!("127.0.0.1:{port}")]).stderr(Stdio::null());
        Ok(())
    })?;
    let nginx = start_nginx(scratch.path(), upstream.port)?;
    let start = |folder, log_level, policy| {
        start_toolgate(&toolgate, &scratch.path().join(folder), upstream.port, log_level, policy)
    };
    let (quiet, logging) = (start("quiet", "warn", "")?, start("logging", "info", "")?);
    let baseline = BASELINE.replace("50/s", "1000000/s");
    let governed = start("governed", "warn", &baseline)?;
    std::thread::sleep(Duration::from_secs(2));
    let idle_mb = procfs::usage(logging.child.id().into())?.rss_kib as f64 * 1024.0 / 1e6;

    let mut cases = Vec::new();
    for era in [LEGACY, MODERN] {
        let case = |label, proxy, tool| Case { label, proxy, tool, era, reports: Vec::new() };
        cases.extend([
            case("nginx", &nginx, "echo"),
            case("toolgate, read", &quiet, "echo"),
            case("toolgate, read, a log line each", &logging, "echo"),
            case("toolgate, read, the baseline policy", &governed, "echo"),
            case("toolgate, write", &quiet, "write"),
        ]);
    }
    for round in 1..=rounds {
        eprintln!("round {round} of {rounds}");
        for case in &mut cases {
            case.measure(&me, connections, duration)?;
        }
    }
    let worst_read = print_table(&cases)?;
    println!("\nidle: {idle_mb:.1} MB resident");

    let calls =
        |case: &Case<'_>| case.reports.iter().filter_map(|r| r["calls"].as_u64()).sum::<u64>();
    let measured = cases.iter().filter(|case| std::ptr::eq(case.proxy, &quiet)).map(calls).sum();
    check_ledger(&toolgate, &scratch.path().join("quiet"), measured)?;
    time_replay(
        &toolgate,
        &scratch.path().join("quiet"),
        &scratch.path().join("governed/policies"),
    )?;
    if worst_read >= MAX_READ_RATIO || idle_mb >= MAX_IDLE_MB {
        return Err(format!(
            "missed: a read under {MAX_READ_RATIO}× nginx, idle under {MAX_IDLE_MB} MB"
        )
        .into());
    }
    Ok(())
}

/// Returns the highest ratio of a read to nginx.
fn print_table(cases: &[Case<'_>]) -> Result<f64> {
    println!(
        "| Proxy | Protocol | Calls/s | CPU µs/call | × nginx | Peak MiB |\n|---|---|--:|--:|--:|--:|"
    );
    let (mut nginx_cpu, mut worst_read) = (f64::NAN, 0.0_f64);
    for case in cases {
        let cpu = case.median("cpu_us_per_call")?;
        if case.label == "nginx" {
            nginx_cpu = cpu;
        }
        let (rate, peak, ratio) =
            (case.median("calls_per_s")?, case.median("peak_rss_mib")?, cpu / nginx_cpu);
        println!(
            "| {} | {} | {rate:.0} | {cpu:.1} | {ratio:.1} | {peak:.0} |",
            case.label, case.era
        );
        if case.tool == "echo" {
            worst_read = worst_read.max(ratio);
        }
    }
    Ok(worst_read)
}

/// The speed counts only if the calls were recorded.
fn check_ledger(toolgate: &Path, folder: &Path, measured: u64) -> Result<()> {
    let output =
        Command::new(toolgate).args(["ledger", "verify", "--json", "-c"]).arg(folder).output()?;
    let report: Value = serde_json::from_slice(&output.stdout)?;
    match report["entries"].as_u64() {
        Some(entries) if report["ok"] == true && entries >= measured => {
            println!(
                "ledger: intact, with {entries} entries for {measured} measured calls and the warm-ups"
            );
            Ok(())
        }
        _ => Err(format!("the ledger does not hold the {measured} calls: {report}").into()),
    }
}

fn time_replay(toolgate: &Path, folder: &Path, draft: &Path) -> Result<()> {
    let (mut command, began, mut peak_kib) = (Command::new(toolgate), Instant::now(), 0);
    command.args(["policy", "replay", "--json", "--policies"]).arg(draft).arg("-c").arg(folder);
    let mut replay = command.stdout(Stdio::piped()).spawn()?;
    while replay.try_wait()?.is_none() {
        peak_kib =
            procfs::usage(replay.id().into()).map_or(peak_kib, |usage| usage.rss_kib.max(peak_kib));
        std::thread::sleep(Duration::from_millis(10));
    }
    let report: Value = serde_json::from_slice(&replay.wait_with_output()?.stdout)?;
    if report["unchanged"] != report["calls"] {
        return Err(format!("the replay did not judge every call: {report}").into());
    }
    println!(
        "replay: {} calls in {:.1?}, at most {} MiB resident",
        report["calls"],
        began.elapsed(),
        peak_kib / 1024
    );
    Ok(())
}

impl Case<'_> {
    fn measure(&mut self, me: &Path, connections: usize, duration: f64) -> Result<()> {
        let output = pinned(OTHER_CORE, me)
            .args(["load", "--url", &format!("http://127.0.0.1:{}/mcp", self.proxy.port)])
            .args(["--tool", self.tool, "--era", self.era, "--warmup", "0.5"])
            .args(["--connections", &connections.to_string(), "--duration", &duration.to_string()])
            .args(["--pid", &self.proxy.child.id().to_string()])
            .output()?;
        if !output.status.success() {
            return Err(
                format!("{}: {}", self.label, String::from_utf8_lossy(&output.stderr)).into()
            );
        }
        self.reports.push(serde_json::from_slice(&output.stdout)?);
        Ok(())
    }

    fn median(&self, key: &str) -> Result<f64> {
        let mut values: Vec<f64> =
            self.reports.iter().filter_map(|report| report[key].as_f64()).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().ok_or_else(|| format!("no {key} was measured").into())
    }
}

/// A blind keep-alive hop, in one process.
fn start_nginx(folder: &Path, upstream: u16) -> Result<Process> {
    Process::start(PROXY_CORE, Path::new("nginx"), |command, port| {
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temp;"));
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
             http {{
               access_log off; keepalive_requests 1000000000; {}
               upstream mcp {{ server 127.0.0.1:{upstream}; keepalive 256; keepalive_requests 1000000000; }}
               server {{
                 listen 127.0.0.1:{port};
                 location / {{ proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection \"\"; }}
               }}
             }}",
            temp_paths.join(" ")
        );
        fs::write(folder.join("nginx.conf"), config)?;
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
        Ok(())
    })
}

fn start_toolgate(
    toolgate: &Path,
    folder: &Path,
    upstream: u16,
    log_level: &str,
    policy: &str,
) -> Result<Process> {
    Process::start(PROXY_CORE, toolgate, |command, port| {
        fs::create_dir_all(folder.join("namespaces"))?;
        fs::create_dir_all(folder.join("policies"))?;
        fs::write(folder.join("policies/policy.toml"), policy)?;
        fs::write(folder.join("gateway.toml"), format!("listen = \"127.0.0.1:{port}\""))?;
        let namespace = format!(
            "trust = \"trusted\"\nprefix = \"\"\n[mcp]\nurl = \"http://127.0.0.1:{upstream}/mcp\""
        );
        fs::write(folder.join("namespaces/bench.toml"), namespace)?;
        command.args(["serve", "--log-level", log_level, "-c"]).arg(folder);
        command.stderr(File::create(folder.join("log"))?);
        Ok(())
    })
}
