//! From starting the process to its first list of tools, and its memory when idle.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::deployment::{CREDENTIAL, Deployment, Setup};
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
