//! From starting the process to its first list of tools, and its memory when idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::deployment::{self, CREDENTIAL, Deployment, Setup};
use super::{Bench, Verdict, median};
use crate::client::{Client, Target, Way};
use crate::pipe::Pipe;
use crate::{LEGACY, Result, procfs};

const ROUNDS: usize = 15;
/// Two medians of the same thing differ by about this much.
const NOISE: f64 = 1.1;

pub fn measure(bench: &Bench) -> Result<Vec<Verdict>> {
    let (usual, (large, _)) =
        (Deployment::new(bench, "start", bench.usual())?, bench.with_large_ledger()?);
    let piped = Deployment::new(bench, "start-stdio", Setup { upstream: None, ..bench.usual() })?;
    let (runtime, mut times) = (crate::runtime()?, [const { Vec::new() }; 3]);
    for _ in 0..ROUNDS {
        times[0].push(runtime.block_on(over_http(&usual))?);
        times[1].push(runtime.block_on(over_stdio(&piped))?);
        times[2].push(runtime.block_on(over_http(&large))?);
    }
    let [http, stdio, large] = times.map(median);
    let process = usual.serve()?;
    runtime.block_on(list(Way::http(&usual.url(), [CREDENTIAL])?))?;
    std::thread::sleep(Duration::from_secs(3));
    let idle = procfs::usage(process.child.id().into())?.rss_kib as f64 * 1024.0 / 1e6;
    Ok(vec![
        Verdict {
            work: "start to listed tools".into(),
            target: "< 50 ms",
            measured: format!("{http:.0} ms over HTTP, {stdio:.0} ms over stdio"),
            is_met: http.max(stdio) < 50.0,
        },
        Verdict {
            work: "the same with a large ledger".into(),
            target: "no slower, within 10%",
            measured: format!("{:.2}×", large / http),
            is_met: large <= http * NOISE,
        },
        Verdict {
            work: "idle".into(),
            target: "< 25 MB",
            measured: format!("{idle:.1} MB"),
            is_met: idle < 25.0,
        },
    ])
}

/// The memory of eight gateways on stdio, as a developer has one for each server or window. Each has
/// passed a result of 20 KB.
pub fn windows(bench: &Bench) -> Result<Vec<Verdict>> {
    let runtime = crate::runtime()?;
    let mut verdicts = Vec::new();
    for (name, policy, target, most) in [
        ("as shipped", deployment::baseline(), "< 120 MB", 120.0),
        ("with a budget in tokens", deployment::policy(3), "< 300 MB", 300.0),
    ] {
        let setup = Setup { upstream: None, policy, ..bench.usual() };
        let deployment = Deployment::new(bench, &name.replace(' ', "-"), setup)?;
        let megabytes = runtime.block_on(eight_together(&deployment))?;
        verdicts.push(Verdict {
            work: format!("eight gateways together, {name}"),
            target,
            measured: format!("{megabytes:.0} MB"),
            is_met: megabytes < most,
        });
    }
    Ok(verdicts)
}

async fn eight_together(deployment: &Deployment) -> Result<f64> {
    let mut pipes = Vec::new();
    for number in 0..8 {
        let pipe = Pipe::start(&deployment.stdio_command())?;
        let way = Way::Pipe(Arc::clone(&pipe));
        let bytes = Some(20_000);
        let target = Target { way, era: LEGACY.into(), tool: "blob".into(), bytes, list: None };
        let mut client = Client::open(Arc::new(target), number).await?;
        client.list().await?;
        client.call().await?;
        pipes.push(pipe);
    }
    let kib = pipes.iter().map(|pipe| procfs::proportional_kib(pipe.pid)).sum::<Result<u64>>()?;
    for pipe in pipes {
        pipe.close().await?;
    }
    Ok(kib as f64 * 1024.0 / 1e6)
}

async fn list(way: Way) -> Result<()> {
    let target =
        Target { way, era: LEGACY.into(), tool: String::new(), bytes: None, list: Some(100) };
    Client::open(Arc::new(target), 0).await?.call().await.map(drop)
}

async fn over_http(deployment: &Deployment) -> Result<f64> {
    let (began, _process) = (Instant::now(), deployment.serve()?);
    list(Way::http(&deployment.url(), [CREDENTIAL])?).await?;
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}

async fn over_stdio(deployment: &Deployment) -> Result<f64> {
    let (began, pipe) = (Instant::now(), Pipe::start(&deployment.stdio_command())?);
    list(Way::Pipe(Arc::clone(&pipe))).await?;
    let ms = began.elapsed().as_secs_f64() * 1000.0;
    pipe.close().await.map(|()| ms)
}
