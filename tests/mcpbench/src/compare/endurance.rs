//! Many open streams, a long time at full load, and more load than there is room for.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use super::deployment::{CREDENTIAL, Deployment, Setup};
use super::{Bench, Verdict, entries, median, report, way_to};
use crate::client::{Client, Target, Way};
use crate::{LEGACY, MODERN, Result, procfs};

const STREAMS: usize = 10_000;
const SAMPLES: u32 = 60;

fn megabytes(kib: u64) -> f64 {
    kib as f64 * 1024.0 / 1e6
}

pub fn streams(bench: &Bench) -> Result<Vec<Verdict>> {
    let [crowded, empty] =
        ["crowded", "empty"].map(|name| Deployment::new(bench, name, bench.usual()));
    let (crowded, empty, runtime) = (crowded?, empty?, crate::runtime()?);
    let processes = [crowded.serve()?, empty.serve()?];
    let ways = [way_to(&crowded, &processes[0]), way_to(&empty, &processes[1])];
    let open =
        runtime.block_on(async {
            let mut open = Vec::new();
            for (number, era) in [LEGACY, MODERN].into_iter().cycle().take(STREAMS).enumerate() {
                let target = Target {
                    way: Way::http(&crowded.url(), [CREDENTIAL])?,
                    era: era.into(),
                    tool: String::new(),
                    bytes: None,
                    list: None,
                };
                open.push(Client::open(Arc::new(target), number).await?.listen().await.map_err(
                    |error| format!("stream {number} (is `ulimit -n` 16384?): {error}"),
                )?);
            }
            Result::Ok(open)
        })?;
    let slow =
        bench.load(&ways[0], "--tool slow --connections 1000 --warmup 0 --duration 32").spawn()?;
    sleep(Duration::from_secs(3));
    let mut rounds = Vec::new();
    for _ in 0..7 {
        let [crowded, empty] = ways
            .each_ref()
            .map(|way| report(bench.load(way, "--duration 1.5 --warmup 0.3").spawn()?));
        rounds.push([crowded?, empty?]);
    }
    let ratio = |key| {
        median(rounds.iter().filter_map(|[crowded, empty]: &[Value; 2]| {
            Some(crowded[key].as_f64()? / empty[key].as_f64()?)
        }))
    };
    crowded.check_ledger(
        entries(&report(slow)?) + rounds.iter().map(|[own, _]| entries(own)).sum::<u64>(),
    )?;
    runtime.block_on(async { tokio::time::sleep(Duration::from_millis(100)).await });
    if !open.iter().all(|stream| stream.is_open()) {
        return Err("a stream was closed".into());
    }
    let (peak, p50, p99) = (
        megabytes(procfs::usage(processes[0].child.id().into())?.peak_rss_kib),
        ratio("p50_us"),
        ratio("p99_us"),
    );
    Ok(vec![
        Verdict {
            work: "10,000 streams and 1,000 slow calls".into(),
            target: "< 300 MB",
            measured: format!("{peak:.0} MB"),
            is_met: peak < 300.0,
        },
        Verdict {
            work: "other calls meanwhile".into(),
            target: "unaffected: latency ≤ 1.2×",
            measured: format!("p50 {p50:.2}×, p99 {p99:.2}×"),
            is_met: p50.max(p99) <= 1.2,
        },
    ])
}

pub fn soak(bench: &Bench) -> Result<Vec<Verdict>> {
    let seconds: u32 = bench.flags.get("--soak")?.unwrap_or(600);
    let deployment = Deployment::new(
        bench,
        "soak",
        Setup { namespace: "max_in_flight = 256\nmax_queue = 256", ..bench.usual() },
    )?;
    let process = deployment.serve()?;
    let (way, pid) = (way_to(&deployment, &process), process.child.id().into());
    let mixed = |options: &str| {
        let load = |tool, era| {
            bench.load(&way, &format!("--tool {tool} --era {era} --warmup 0 {options}")).spawn()
        };
        Result::Ok([load("echo", LEGACY)?, load("write", MODERN)?])
    };
    let (loads, mut sizes) =
        (mixed(&format!("--connections 32 --duration {seconds}"))?, Vec::new());
    for _ in 0..SAMPLES {
        sleep(Duration::from_secs(seconds.into()) / SAMPLES);
        // Not the resident size: unused pages of code leave it, which would hide a leak as large.
        sizes.push(megabytes(procfs::usage(pid)?.anonymous_kib));
    }
    let steady = loads.map(report).into_iter().collect::<Result<Vec<_>>>()?;
    let flood = mixed("--connections 2000 --duration 10 --overload true")?
        .map(report)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    deployment.check_ledger(steady.iter().chain(&flood).map(entries).sum())?;

    let [early, late] = [&sizes[6..12], &sizes[54..]].map(|tenth| median(tenth.iter().copied()));
    let sum = |reports: &[Value], key| {
        reports.iter().filter_map(|report| report[key].as_u64()).sum::<u64>()
    };
    let (refused, peak) = (sum(&flood, "pushed_back"), megabytes(procfs::usage(pid)?.peak_rss_kib));
    Ok(vec![
        Verdict {
            work: format!("{seconds} s of reads and writes at full load"),
            target: "heap and stacks grow by at most 10%; every call recorded",
            measured: format!(
                "{early:.1} MB, then {late:.1} MB; all {} calls",
                sum(&steady, "echoed")
            ),
            is_met: early > 0.0 && late <= early * 1.1,
        },
        Verdict {
            work: "then 4,000 callers for 512 places".into(),
            target: "pushes back; every call recorded",
            measured: format!(
                "{} served and {refused} refused, all recorded; {peak:.0} MB",
                sum(&flood, "echoed")
            ),
            is_met: refused > 0,
        },
    ])
}
